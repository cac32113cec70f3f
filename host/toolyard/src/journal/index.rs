//! The signed, chained list of streams, which shows when one is missing.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, SeekFrom};

use ed25519_dalek::{SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Journal;
use super::format::{FORMAT, Position, Signed, parse_exact, parse_public_key};
use crate::{Error, clock};

pub(super) const INDEX: &str = "index.jsonl";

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
    pub(super) fn index_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.with(INDEX, |shelf, name| shelf.open(name)?.map(|mut file| file.read_to_end(&mut bytes)).transpose())?;
        Ok(bytes)
    }

    /// The hash of the index's first line, which tells this journal from any other.
    pub(super) fn identity(&self) -> Result<Option<String>, Error> {
        let first = self.with(INDEX, |shelf, name| {
            shelf.open(name)?.and_then(|file| BufReader::new(file).split(b'\n').next()).transpose()
        })?;
        Ok(first.map(|line| link(&line)))
    }

    /// Records where each of these streams starts. This is the only lock that streams share.
    pub(super) fn add_to_index(&self, key: &SigningKey, starts: &[(String, Option<Position>)]) -> Result<(), Error> {
        self.with(INDEX, |shelf, name| {
            let (mut hold, mut file) = (shelf.hold(name)?, shelf.open(name)?.ok_or(io::ErrorKind::NotFound)?);
            let tail_start = file.seek(SeekFrom::End(0))?.saturating_sub(TAIL_BYTES);
            let (mut tail, mut lines) = (Vec::new(), Vec::new());
            file.seek(SeekFrom::Start(tail_start))?;
            file.read_to_end(&mut tail)?;
            // What follows the last line break was torn by a crash.
            let whole = memchr::memrchr(b'\n', &tail).map_or(0, |end| end + 1);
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
                lines.extend(line.into_iter().chain([b'\n']));
            }
            let is_stored = lines.is_empty() || hold.append(tail_start + whole as u64, &lines, true)?;
            is_stored.then_some(()).ok_or_else(|| io::Error::other("it changed while it was being written"))
        })
    }

    /// Reads and checks the index, against `key` or else the first key that it names.
    pub(super) fn read_index(&self, key: Option<VerifyingKey>) -> Result<Index, Error> {
        let (path, bytes) = (self.place_of(INDEX), self.index_bytes()?);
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
