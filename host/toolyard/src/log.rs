//! The log that is kept in the home, since clients hide a stdio server's stderr.

mod backwards;

use std::fs::File;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_journal::clock;

use crate::config::Config;
use crate::error::Error;
use crate::home::Home;
use crate::masker::Masker;

/// The log is two files of this size at most.
const FILE_BYTES: u64 = 4 << 20;
const MAX_MESSAGE_CHARACTERS: usize = 8192;

/// One line of the log.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LogRecord {
    /// When, in RFC 3339.
    pub at: String,
    /// `debug`, `info`, `warn` or `error`.
    pub level: String,
    /// `host` for the host's own lines, `plugin` for a plugin's, `denial` for what one was refused, `call` for a
    /// call's own line, and `approval` for a call that waits for the operator.
    pub kind: String,
    /// The plugin that it concerns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The text.
    pub message: String,
    /// The call that it was logged in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// The trace that the call's client named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// On a call's own line, the members of its entry in the journal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<Box<serde_json::Value>>,
}

impl LogRecord {
    /// A record of this moment.
    pub fn now(level: &str, kind: Option<String>, server: Option<String>, message: &str) -> Self {
        let message = toolyard_protocol::json::excerpt(message, MAX_MESSAGE_CHARACTERS).to_owned();
        Self {
            at: clock::now(),
            level: level.to_lowercase(),
            kind: kind.unwrap_or_else(|| "host".into()),
            server,
            message,
            request_id: None,
            trace_id: None,
            call: None,
        }
    }
}

/// Which lines to show.
#[derive(Clone, Debug)]
pub struct LogFilter {
    /// Of this kind.
    pub kind: Option<String>,
    /// About this plugin.
    pub server: Option<String>,
    /// With each of these words in its message, level, kind, plugin or request id, in any case.
    pub contains: Option<String>,
    /// How many of the newest.
    pub limit: usize,
}

impl LogFilter {
    fn matcher(&self) -> impl Fn(&LogRecord) -> bool {
        let words = self.contains.as_deref().map(str::to_lowercase);
        move |record| {
            (self.server.is_none() || record.server == self.server)
                && self.kind.as_ref().is_none_or(|kind| record.kind == *kind)
                && words.as_deref().is_none_or(|words| has_the_words(record, words))
        }
    }
}

fn has_the_words(record: &LogRecord, in_lower_case: &str) -> bool {
    let fields = [
        Some(&record.message),
        Some(&record.level),
        Some(&record.kind),
        record.server.as_ref(),
        record.request_id.as_ref(),
    ];
    let text = fields
        .map(|field| field.map_or("", String::as_str))
        .join(" ")
        .to_lowercase();
    in_lower_case.split_whitespace().all(|word| text.contains(word))
}

/// A home's log, which several processes may add to at once.
#[derive(Debug)]
pub struct Log {
    home: Home,
    current: PathBuf,
    previous: PathBuf,
}

#[derive(Deserialize, Serialize)]
struct Line {
    #[serde(flatten)]
    record: LogRecord,
    /// The message with the config values masked that were in force when it was logged. They may have changed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    masked: Option<String>,
}

impl Log {
    /// A home's log. Its methods block.
    pub fn of(home: &Home) -> Self {
        let folder = home.data().join("logs");
        Self {
            home: home.clone(),
            current: folder.join("current.log"),
            previous: folder.join("previous.log"),
        }
    }

    /// Adds records, dropping the oldest if the log is full.
    pub fn append(&self, records: &[LogRecord]) -> Result<(), Error> {
        let config = Config::read(&self.home).unwrap_or_default();
        let mut maskers = std::collections::HashMap::new();
        let mut line = |record: &LogRecord| {
            // A line is masked only with its own plugin's values, or a plugin could learn another's by what is masked.
            let is_concerned =
                |name: &&crate::PluginName| record.server.as_ref().is_none_or(|server| ***name == **server);
            let tables = config
                .plugins
                .keys()
                .filter(is_concerned)
                .filter_map(|name| config.table_of(name));
            let private = tables
                .flat_map(|table| [table.get("config"), table.get("env")])
                .flatten();
            let masker = maskers
                .entry(record.server.clone())
                .or_insert_with(|| Masker::new(private, Vec::new()));
            let masked = Some(masker.mask(&record.message)).filter(|masked| *masked != record.message);
            serde_json::json!(Line {
                record: record.clone(),
                masked
            })
            .to_string()
                + "\n"
        };
        let mut append = || -> io::Result<()> {
            let mut file: File = disk::lock(&self.current)?;
            if file.metadata()?.len() >= FILE_BYTES {
                std::fs::rename(&self.current, &self.previous)?;
                file = disk::lock(&self.current)?;
            }
            let lines: String = records.iter().map(&mut line).collect();
            file.write_all(lines.as_bytes())
        };
        Ok(append().at(&self.current)?)
    }

    /// The newest records that the filter admits, oldest first.
    pub fn read(&self, filter: &LogFilter) -> Result<Vec<LogRecord>, Error> {
        self.newest(filter, |line| Some(line.record))
    }

    /// Like [`Self::read`], with masked messages. `prepare` can change or drop each record before the filter sees it.
    pub(crate) fn read_masked(
        &self,
        filter: &LogFilter,
        prepare: impl Fn(LogRecord) -> Option<LogRecord>,
    ) -> Result<Vec<LogRecord>, Error> {
        self.newest(filter, |Line { record, masked }| {
            prepare(LogRecord {
                message: masked.unwrap_or(record.message),
                ..record
            })
        })
    }

    fn newest(&self, filter: &LogFilter, prepare: impl Fn(Line) -> Option<LogRecord>) -> Result<Vec<LogRecord>, Error> {
        // The older file is opened first, so that no line comes twice if the files are rotated in between.
        let mut files = Vec::new();
        for path in [&self.previous, &self.current] {
            files.extend(
                disk::unless_missing(File::open(path))
                    .at(path)?
                    .map(|file| (path, file)),
            );
        }
        let mut records = Vec::new();
        let admits = filter.matcher();
        let mut visit = |line: &[u8]| {
            if records.len() == filter.limit {
                return ControlFlow::Break(());
            }
            let record = serde_json::from_slice(line).ok().and_then(&prepare);
            records.extend(record.filter(&admits));
            ControlFlow::Continue(())
        };
        for (path, file) in files.into_iter().rev() {
            if backwards::visit_lines(file, &mut visit).at(path)?.is_break() {
                break;
            }
        }
        records.reverse();
        Ok(records)
    }
}
