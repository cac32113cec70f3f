//! The signed, chained list of streams, which shows when one is missing.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, SeekFrom};

use ed25519_dalek::{SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Journal;
use super::damage::Finding;
use super::format::{FORMAT, Position, Signed, parse_exact, parse_public_key};
use crate::{Error, clock};

pub(super) const INDEX: &str = "index.jsonl";

/// Stands in a record for every stream that had been pruned whole by then, and is no longer listed.
const FORGOTTEN: &str = "*";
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
    /// Each stream with the time of its first record, in the order of those records.
    pub began: Vec<(String, String)>,
    /// When the records of pruned streams were last removed.
    forgotten_at: Option<String>,
    pub damage: Vec<Finding>,
}

impl Index {
    /// Whether a stream that had a seal at this time has been pruned whole, and taken off the list.
    pub fn has_forgotten(&self, stream: &str, sealed_at: &str) -> bool {
        !self.streams.contains_key(stream) && self.forgotten_at.as_deref().is_some_and(|at| sealed_at <= at)
    }
}

/// Signs records, each linked to the line before it.
struct Chain<'a> {
    key: &'a SigningKey,
    prev: String,
    lines: Vec<u8>,
}

impl Chain<'_> {
    fn push(&mut self, stream: &str, start: Option<Position>, at: String) {
        let (public_key, prev) = (hex::encode(self.key.verifying_key()), std::mem::take(&mut self.prev));
        let record = Record { format: FORMAT, at, public_key, prev, stream: stream.into(), start };
        let line = serde_json::to_vec(&Signed::new(record, self.key)).expect("the journal's records are valid JSON");
        self.prev = link(&line);
        self.lines.extend(line);
        self.lines.push(b'\n');
    }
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
    pub(crate) fn identity(&self) -> Result<Option<String>, Error> {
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
            let mut tail = Vec::new();
            file.seek(SeekFrom::Start(tail_start))?;
            file.read_to_end(&mut tail)?;
            // What follows the last line break was torn by a crash.
            let whole = memchr::memrchr(b'\n', &tail).map_or(0, |end| end + 1);
            let prev = link(tail[..whole].rsplit(|byte| *byte == b'\n').nth(1).unwrap_or_default());
            let mut chain = Chain { key, prev, lines: Vec::new() };
            for (stream, start) in starts {
                chain.push(stream, start.clone(), clock::now());
            }
            let is_stored = starts.is_empty() || hold.append(tail_start + whole as u64, &chain.lines, true)?;
            is_stored.then_some(()).ok_or_else(|| io::Error::other("it changed while it was being written"))
        })
    }

    /// Writes the index anew, with one record for each stream and none for those in `gone`.
    pub(super) fn shrink_index(&self, key: &SigningKey, gone: &HashSet<String>) -> Result<(), Error> {
        let _hold = self.with(INDEX, |shelf, name| shelf.hold(name))?;
        let (before, index) = (self.index_bytes()?, self.read_index(Some(key.verifying_key()))?);
        // The first line is the journal's identity, so it stays, and its stream must stay listed with it.
        let Some(first) = before.split_inclusive(|byte| *byte == b'\n').next() else { return Ok(()) };
        let mut chain = Chain { key, prev: link(&first[..first.len() - 1]), lines: first.into() };
        for (place, (stream, at)) in index.began.iter().enumerate() {
            let start = &index.streams[stream];
            if place == 0 || start.is_some() || !gone.contains(stream) {
                chain.push(stream, start.clone(), at.clone());
            }
        }
        chain.push(FORGOTTEN, None, clock::now().max(index.forgotten_at.unwrap_or_default()));
        if chain.lines.len() < before.len() {
            self.with(INDEX, |shelf, name| shelf.replace(name, &chain.lines))?;
        }
        Ok(())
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
                    let is_new = index.streams.insert(body.stream.clone(), body.start).is_none();
                    if body.stream == FORGOTTEN {
                        index.forgotten_at = Some(body.at);
                    } else if is_new {
                        index.began.push((body.stream, body.at));
                    }
                    (body.prev != expected).then_some("a line before this one was removed, edited or moved")
                }
                None => Some("this line was edited, or signed by another key"),
            };
            index.damage.extend(problem.map(|problem| {
                Finding::new(&path, Some(number as u64 + 1), problem, &[expected.as_bytes(), line].concat())
            }));
        }
        Ok(index)
    }
}
