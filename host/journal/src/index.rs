//! The signed, chained list of streams, which shows when one is missing.

use std::collections::{BTreeMap, HashSet};

use ed25519_dalek::{SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::damage::Finding;
use crate::format::{FORMAT, INDEX, Position, Signed, hash_of_line, parse_exact, parse_public_key};
use crate::{Error, Journal, clock};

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
pub(crate) struct Index {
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
        let public_key = hex::encode(self.key.verifying_key());
        let prev = std::mem::take(&mut self.prev);
        let record = Record {
            format: FORMAT,
            at,
            public_key,
            prev,
            stream: stream.into(),
            start,
        };
        let line = serde_json::to_vec(&Signed::new(record, self.key)).expect("the journal's records are valid JSON");
        self.prev = hash_of_line(&line);
        self.lines.extend(line);
        self.lines.push(b'\n');
    }
}

impl Journal {
    pub(crate) async fn index_bytes(&self) -> Result<Vec<u8>, Error> {
        match self.files().open(INDEX).await? {
            Some(mut index) => Ok(index.read_at(0, u64::MAX).await?),
            None => Ok(Vec::new()),
        }
    }

    /// Records where each of these streams starts. This takes the only lock that streams share.
    pub(crate) async fn add_to_index(
        &self,
        key: &SigningKey,
        starts: &[(String, Option<Position>)],
    ) -> Result<(), Error> {
        let changed = || Error::Changed(self.files().place_of(INDEX));
        let mut writer = self.files().hold_replaceable(INDEX).await?;
        let mut reader = self.files().open(INDEX).await?.ok_or_else(changed)?;
        let tail_start = reader.size().saturating_sub(TAIL_BYTES);
        let tail = reader.read_at(tail_start, reader.size() - tail_start).await?;
        // What follows the last line break was torn by a crash.
        let whole = memchr::memrchr(b'\n', &tail).map_or(0, |end| end + 1);
        let prev = hash_of_line(tail[..whole].rsplit(|byte| *byte == b'\n').nth(1).unwrap_or_default());
        let mut chain = Chain {
            key,
            prev,
            lines: Vec::new(),
        };
        for (stream, start) in starts {
            chain.push(stream, start.clone(), clock::now());
        }
        if !starts.is_empty()
            && !writer
                .append(tail_start + whole as u64, chain.lines.into(), true)
                .await?
        {
            return Err(changed());
        }
        Ok(())
    }

    /// Writes the index anew, with one record for each stream and none for those in `gone`.
    pub(crate) async fn shrink_index(&self, key: &SigningKey, gone: &HashSet<String>) -> Result<(), Error> {
        let _hold = self.files().hold_replaceable(INDEX).await?;
        let before = self.index_bytes().await?;
        let index = self.read_index(Some(key.verifying_key())).await?;
        // The first line is the journal's identity, so it stays, and its stream must stay listed with it.
        let Some(first) = before.split_inclusive(|byte| *byte == b'\n').next() else {
            return Ok(());
        };
        let mut chain = Chain {
            key,
            prev: hash_of_line(&first[..first.len() - 1]),
            lines: first.into(),
        };
        for (place, (stream, at)) in index.began.iter().enumerate() {
            let start = &index.streams[stream];
            if place == 0 || start.is_some() || !gone.contains(stream) {
                chain.push(stream, start.clone(), at.clone());
            }
        }
        chain.push(
            FORGOTTEN,
            None,
            clock::now().max(index.forgotten_at.unwrap_or_default()),
        );
        if chain.lines.len() < before.len() {
            self.files().replace(INDEX, chain.lines).await?;
        }
        Ok(())
    }

    /// Reads and checks the index, against `key` or else the first key that it names.
    pub(crate) async fn read_index(&self, key: Option<VerifyingKey>) -> Result<Index, Error> {
        let path = self.files().place_of(INDEX);
        let bytes = self.index_bytes().await?;
        let mut index = Index {
            key,
            ..Index::default()
        };
        let mut prev = hash_of_line(b"");
        for (number, line) in bytes
            .split_inclusive(|byte| *byte == b'\n')
            .filter_map(|line| line.strip_suffix(b"\n"))
            .enumerate()
        {
            tokio::task::consume_budget().await;
            let expected = std::mem::replace(&mut prev, hash_of_line(line));
            let record = parse_exact::<Signed<Record>>(line);
            index.key = index
                .key
                .or_else(|| parse_public_key(&record.as_ref()?.body.public_key).ok());
            let problem = match record.filter(|record| index.key.is_some_and(|key| record.is_signed_by(&key))) {
                Some(Signed { body, .. }) if body.format != FORMAT => {
                    return Err(Error::NewerFormat(body.format));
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
            if let Some(problem) = problem {
                let evidence = [expected.as_bytes(), line].concat();
                index
                    .damage
                    .push(Finding::new(&path, Some(number as u64 + 1), problem, &evidence));
            }
        }
        Ok(index)
    }
}
