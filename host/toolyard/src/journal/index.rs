//! The signed, chained list of streams, which shows when one is missing.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use ed25519_dalek::{SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Journal;
use super::format::{FORMAT, Position, Signed, parse_exact, parse_public_key};
use crate::error::AtPath;
use crate::{Error, clock, disk};

/// Longer than any two records.
const TAIL_BYTES: u64 = 4096;

#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename = "index")]
struct Record {
    format: u32,
    at: String,
    public_key: String,
    /// The hash of the line before.
    prev: String,
    stream: String,
    /// Where the stream now starts; nowhere, once all of it has been pruned.
    start: Option<Position>,
}

#[derive(Default)]
pub(super) struct Index {
    pub key: Option<VerifyingKey>,
    pub streams: BTreeMap<String, Option<Position>>,
    pub damage: Vec<String>,
}

fn link(previous_line: &[u8]) -> String {
    hex::encode(Sha256::digest(previous_line))
}

impl Journal {
    pub(super) fn index_path(&self) -> PathBuf {
        self.folder.join("index.jsonl")
    }

    /// The hash of the index's first line, which tells this journal from any other.
    pub(super) fn identity(&self) -> Option<String> {
        let first =
            io::BufRead::lines(io::BufReader::new(std::fs::File::open(self.index_path()).ok()?)).next()?.ok()?;
        Some(link(first.as_bytes()))
    }

    /// Records where each of these streams starts. This is the only lock that streams share.
    pub(super) fn add_to_index(&self, key: &SigningKey, starts: &[(String, Option<Position>)]) -> Result<(), Error> {
        let append = || -> io::Result<()> {
            let mut file = disk::lock(&self.index_path())?;
            let tail_start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            let mut tail = Vec::new();
            file.read_to_end(&mut tail)?;
            let whole = memchr::memrchr(b'\n', &tail).map_or(0, |end| end + 1);
            // What follows the last line break was torn by a crash.
            file.set_len(tail_start + whole as u64)?;
            let mut prev = link(tail[..whole].rsplit(|byte| *byte == b'\n').nth(1).unwrap_or_default());
            for (stream, start) in starts.iter().cloned() {
                let record = Record {
                    format: FORMAT,
                    at: clock::now(),
                    public_key: hex::encode(key.verifying_key()),
                    prev,
                    stream,
                    start,
                };
                let line = serde_json::to_vec(&Signed::new(record, key))?;
                prev = link(&line);
                file.write_all(&[&line[..], b"\n"].concat())?;
            }
            file.sync_data()?;
            disk::sync_folder(&self.folder)
        };
        append().at(&self.index_path())
    }

    /// Reads and checks the index, against `key` or else the first key that it names.
    pub(super) fn read_index(&self, key: Option<VerifyingKey>) -> Result<Index, Error> {
        let path = self.index_path();
        let bytes = if path.exists() { std::fs::read(&path).at(&path)? } else { Vec::new() };
        let mut index = Index { key, ..Index::default() };
        let mut prev = link(b"");
        for (number, line) in
            bytes.split_inclusive(|byte| *byte == b'\n').filter_map(|line| line.strip_suffix(b"\n")).enumerate()
        {
            let expected = std::mem::replace(&mut prev, link(line));
            let record = parse_exact::<Signed<Record>>(line);
            index.key = index.key.or_else(|| parse_public_key(&record.as_ref()?.body.public_key).ok());
            let problem = match record.filter(|record| index.key.is_some_and(|key| record.is_signed_by(&key))) {
                Some(Signed { body, .. }) if body.format != FORMAT => {
                    return Err(Error::Journal(format!(
                        "has format {}, which is newer than this release",
                        body.format
                    )));
                }
                Some(Signed { body, .. }) => {
                    index.streams.insert(body.stream, body.start);
                    (body.prev != expected).then_some("a line before this one was removed, edited or moved")
                }
                None => Some("this line was edited, or signed by another key"),
            };
            index.damage.extend(problem.map(|problem| format!("{}:{}: {problem}", path.display(), number + 1)));
        }
        Ok(index)
    }
}
