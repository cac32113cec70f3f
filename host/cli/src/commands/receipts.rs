use std::collections::VecDeque;
use std::io::{BufWriter, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;
use toolyard::journal::{self, Entry, Filter, Journal, Report, ToolMatcher};
use toolyard::{Globs, Home, Storage};

use crate::print::{inert, say};

const FOLLOW_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
#[command(
    after_help = "A TIME is 2027-01-31, 2027-01-31T09:00:00+01:00, now, or an age such as 90d. Without an offset it is UTC."
)]
pub enum Command {
    /// List entries, oldest first
    List(List),
    /// Check the journal, an export or a proof; exits 1 on any damage
    Verify(Verify),
    /// Print a proof of one call that anyone can check offline
    Prove {
        /// The request_id on its receipt
        id: String,
    },
    /// Print the public key and the signed heads, to keep elsewhere
    Checkpoint,
    /// Print a span of the journal that verifies by itself
    Export(Period),
    /// Record that you know of the damage that verify finds, so that the journal can be used again
    Acknowledge {
        /// What happened; verify shows it from now on
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Delete old entries; the rest still verifies
    Prune {
        /// Delete what was sealed before this
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        before: Timestamp,
    },
}

#[derive(clap::Args)]
pub struct Period {
    /// From this time on: a date, an RFC 3339 time, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    period: Period,
    /// Only calls by this user id
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    /// Only calls to this plugin
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only calls to tools that match
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only calls that ended this way
    #[arg(long, value_parser = ["ok", "error", "refused", "asked", "cancelled", "running", "unknown"])]
    outcome: Option<String>,
    /// Only entries of this kind, such as tool_call or key_added
    #[arg(long)]
    kind: Option<String>,
    /// Only the newest entries
    #[arg(long, short = 'n')]
    limit: Option<usize>,
    /// Go on printing entries as they are written
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON entry a line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Verify {
    /// Also check that the journal still holds all that this checkpoint saw
    #[arg(long, value_name = "FILE", group = "subject")]
    checkpoint: Option<PathBuf>,
    /// Check this export instead of the home's journal
    #[arg(long, value_name = "FILE", group = "subject")]
    export: Option<PathBuf>,
    /// Check this proof instead of the home's journal
    #[arg(long, value_name = "FILE", group = "subject")]
    proof: Option<PathBuf>,
    /// The key that must have signed it, in hex
    #[arg(long, value_name = "HEX")]
    public_key: Option<String>,
}

fn parse_time(text: &str) -> Result<Timestamp> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    let age = || {
        humantime::parse_duration(if text == "now" { "0s" } else { text })
            .ok()
            .and_then(|age| Timestamp::now().checked_sub(age).ok())
    };
    text.parse()
        .ok()
        .or_else(in_utc)
        .or_else(age)
        .context("give a date with the year first (2027-01-31), an RFC 3339 time, `now`, or an age such as 90d")
}

impl Command {
    pub async fn run(self, home: &Home) -> Result<ExitCode> {
        // The journal is opened only where it is needed, since a proof or an export is checked without any home.
        let journal = || Storage::open(home).map(|storage| storage.journal());
        match self {
            Self::Verify(verify) => return print_report(&verify.run(home).await?),
            Self::List(list) => list.run(&journal()?).await?,
            Self::Prove { id } => say!("{}", journal()?.prove(&id).await?),
            Self::Checkpoint => say!("{}", journal()?.checkpoint().await?),
            Self::Export(Period { since, until }) => journal()?.export(since, until, BufWriter::new(stdout())).await?,
            Self::Acknowledge { reason } => {
                for damage in journal()?.acknowledge(&reason).await? {
                    say!("ACKNOWLEDGED: {}", inert(&damage));
                }
            }
            Self::Prune { before } => {
                let storage = Storage::open(home)?;
                let pruned = storage.journal().prune(before, &storage).await?;
                say!("Deleted {} entries.", pruned.entries);
                if pruned.streams_in_use > 0 {
                    say!("Some older ones stay, in segments that running hosts are still writing.");
                }
                if pruned.streams_undated > 0 {
                    say!("Some stay whose age is not known, because the clock was wrong or their seals are damaged.");
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Verify {
    async fn run(self, home: &Home) -> Result<Report> {
        const LIMIT: u64 = 64 << 20;
        let read = |path: &Path| {
            let text = std::fs::File::open(path)
                .and_then(|file| std::io::read_to_string(std::io::Read::take(file, LIMIT + 1)))
                .with_context(|| path.display().to_string())?;
            anyhow::ensure!(
                text.len() as u64 <= LIMIT,
                "{} is larger than the limit of {} MiB",
                path.display(),
                LIMIT >> 20
            );
            Ok(text)
        };
        let key = self.public_key.as_deref();
        Ok(match (self.export, self.proof) {
            (Some(path), _) => journal::verify_export(&path, key)?,
            (_, Some(path)) => journal::verify_proof(&read(&path)?, key)?,
            _ => {
                let checkpoint = self.checkpoint.as_deref().map(read).transpose()?;
                Storage::open(home)?
                    .journal()
                    .verify(key, checkpoint.as_deref())
                    .await?
            }
        })
    }
}

fn print_report(report: &Report) -> Result<ExitCode> {
    for (label, lines) in [
        ("note", &report.notes),
        ("ACKNOWLEDGED", &report.acknowledged),
        ("DAMAGE", &report.damage),
    ] {
        for line in lines {
            say!("{label}: {}", inert(line));
        }
    }
    if !report.damage.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let verdict = if report.acknowledged.is_empty() {
        "OK"
    } else {
        "OK but for the acknowledged damage"
    };
    match &report.public_key {
        Some(key) => say!(
            "{verdict}: {} entries in {} streams, signed by {key}",
            report.entries,
            report.streams
        ),
        None => say!("OK: the journal is empty"),
    }
    Ok(ExitCode::SUCCESS)
}

impl List {
    async fn run(self, journal: &Journal) -> Result<()> {
        let Self {
            period: Period { since, until },
            caller,
            server,
            tool,
            outcome,
            kind,
            limit,
            follow,
            json,
        } = self;
        let tool = tool.map(|glob| Globs::new([glob])).transpose()?;
        let filter = Filter {
            since,
            until,
            kind,
            caller,
            server,
            outcome,
            tool: tool.map(|globs| ToolMatcher::new(move |name| globs.matches_name(name))),
        };

        let mut out = BufWriter::new(stdout());
        let print =
            |out: &mut dyn Write, entry: Entry| writeln!(out, "{}", if json { entry.json } else { describe(&entry) });
        if let Some(limit) = limit
            && !follow
        {
            let newest = journal.newest(&filter, "", limit).await?;
            for entry in newest.into_iter().rev() {
                print(&mut out, entry)?;
            }
            return Ok(out.flush()?);
        }
        let mut entries = if follow {
            journal.follow(filter).await?
        } else {
            journal.entries(filter).await?
        };
        if let Some(limit) = limit {
            let mut newest = VecDeque::new();
            while let Some(entry) = entries.next().await? {
                newest.push_back(entry);
                if newest.len() > limit {
                    newest.pop_front();
                }
            }
            for entry in newest {
                print(&mut out, entry)?;
            }
        }
        loop {
            while let Some(entry) = entries.next().await? {
                print(&mut out, entry)?;
            }
            out.flush()?;
            if !follow {
                return Ok(());
            }
            tokio::time::sleep(FOLLOW_PAUSE).await;
            entries.refresh().await?;
        }
    }
}

fn describe(entry: &Entry) -> String {
    let whole: Value = serde_json::from_str(&entry.json).unwrap_or_default();
    let text = |value: &Value| {
        if value.is_null() {
            String::new()
        } else {
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        }
    };
    let line = match &entry.outcome {
        Some(outcome) => {
            let [id, caller, action, tool] =
                ["request_id", "caller", "action", "tool"].map(|key| text(&whole["receipt"][key]));
            let effects = whole["receipt"]["effects"]
                .as_str()
                .filter(|effects| *effects != "none");
            let effects = effects
                .map(|effects| format!("(effects: {effects})  "))
                .unwrap_or_default();
            format!(
                "{id}  {outcome:9} {:12} {action:5}  {tool}  {effects}{}",
                if caller.is_empty() { "(anonymous)" } else { &caller },
                text(&whole["error"])
            )
        }
        None => {
            let details = ["name", "count", "now", "was", "callers", "reason", "made"].map(|key| text(&whole[key]));
            let details: Vec<String> = details.into_iter().filter(|detail| !detail.is_empty()).collect();
            format!("{}  {}", entry.kind, details.join(" "))
        }
    };
    inert(format!("{}  {line}", entry.at).trim_end())
}
