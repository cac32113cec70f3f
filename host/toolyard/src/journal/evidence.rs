//! What the journal gives to others: proofs, checkpoints and exports.

use std::collections::BTreeMap;
use std::io::Write;

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::format::{FORMAT, Position, Seal, Signed};
use super::{Entry, Journal, merkle};
use crate::{Error, clock};

/// Shows that one entry is under a seal, and shows no other.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename = "proof")]
pub(super) struct Proof {
    pub format: u32,
    pub public_key: String,
    /// The line exactly as stored.
    pub entry: String,
    pub index: usize,
    pub path: Vec<String>,
    pub seal: Signed<Seal>,
}

/// The newest seal of every stream.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename = "checkpoint")]
pub(super) struct Checkpoint {
    pub format: u32,
    pub at: String,
    pub public_key: String,
    pub heads: Vec<Signed<Seal>>,
}

/// The last line of an export, which says what stands above it.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename = "export")]
pub(super) struct Manifest {
    pub format: u32,
    pub at: String,
    pub public_key: String,
    pub since: Option<String>,
    pub until: Option<String>,
    pub streams: BTreeMap<String, Span>,
    /// The journal's acknowledged damage, which is why a stream may have gaps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub acknowledged: Vec<String>,
}

/// The name in a manifest of a stream's span that starts after a gap, with this batch.
pub(super) fn later_span_name(seal: &Seal) -> String {
    format!("{}+{}", seal.stream, seal.position.batch)
}

#[derive(Deserialize, Serialize, PartialEq)]
pub(super) struct Span {
    pub start: Position,
    /// Where the batch after the last would stand.
    pub end: Position,
}

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("the journal's records are valid JSON")
}

impl Journal {
    fn required_key(&self) -> Result<SigningKey, Error> {
        self.existing_key()?.ok_or_else(|| {
            Error::Journal(format!(
                "in {} has no signing key; it gets one with its first entry",
                self.home.path().display()
            ))
        })
    }

    /// Fails on any damage. The caller keeps prunes out, since what one removes would look like damage.
    pub(super) fn require_whole(&self) -> Result<super::Report, Error> {
        self.verify_as_it_stands(None, None)?.unless_damaged()
    }

    /// A proof, as JSON, of the entry for the call with this request id.
    pub fn prove(&self, request_id: &str) -> Result<String, Error> {
        let request_id = request_id.trim().to_lowercase();
        let key = self.read_index(None)?.key;
        let finder = memchr::memmem::Finder::new(&request_id);
        let mut proof = None;
        // The last match wins, so a write's outcome is preferred to its beginning.
        self.for_each_batch(|batch| {
            let is_it = |line: &[u8]| {
                finder
                    .find(line)
                    .and_then(|_| Entry::parse(line))
                    .filter(|entry| entry.request_id() == Some(&request_id))
            };
            let found = finder.find(&batch.bytes).and_then(|_| {
                batch.entries().enumerate().filter_map(|(index, line)| Some((index, is_it(line)?))).last()
            });
            if let Some((index, entry)) = found
                && let (Some(line), Some(key)) = (batch.seal(), key)
            {
                let path = merkle::path(&batch.leaves(), index).iter().map(hex::encode).collect();
                proof = Some(Proof {
                    format: FORMAT,
                    public_key: hex::encode(key),
                    entry: entry.json,
                    index,
                    path,
                    seal: line.seal,
                });
            }
            Ok(())
        })?;
        let proof =
            pretty(&proof.ok_or_else(|| Error::Journal(format!("has no call with the request id `{request_id}`")))?);
        match super::verify_proof(&proof, None)?.damage.is_empty() {
            true => Ok(proof),
            false => Err(Error::Journal(
                "is damaged at that call, so it cannot be proved; `toolyard receipts verify` says how".into(),
            )),
        }
    }

    /// The public key and every stream's signed head, as JSON, to keep elsewhere.
    pub fn checkpoint(&self) -> Result<String, Error> {
        let key = self.signing_key()?;
        // Signing a damaged journal's heads would vouch for the damage.
        let report = self.verify(None, None)?.unless_damaged()?;
        let mut heads = BTreeMap::new();
        self.for_each_batch(|batch| {
            heads.extend(report.seal_of(batch).map(|seal| seal.stream).zip(batch.seal().map(|line| line.seal)));
            Ok(())
        })?;
        let checkpoint = Checkpoint {
            format: FORMAT,
            at: clock::now(),
            public_key: hex::encode(key.verifying_key()),
            heads: heads.into_values().collect(),
        };
        Ok(pretty(&Signed::new(checkpoint, &key)))
    }

    /// Writes every batch with an entry in the span, and then a signed list of them.
    pub fn export(&self, since: Option<Timestamp>, until: Option<Timestamp>, out: &mut dyn Write) -> Result<(), Error> {
        let key = self.required_key()?;
        // Signing a span of a damaged journal would vouch for the damage.
        let report = self.verify(None, None)?.unless_damaged()?;
        let (since, until) = (since.map(clock::format), until.map(clock::format));
        let failed = |error: std::io::Error| Error::Journal(format!("could not be exported: {error}"));
        let mut streams = BTreeMap::<String, Span>::new();
        let mut current_span = BTreeMap::<String, String>::new();
        self.for_each_batch(|batch| {
            let Some(seal) = report.seal_of(batch) else { return Ok(()) };
            let at =
                |line: Option<&[u8]>| line.and_then(Entry::parse).map_or_else(|| seal.at.clone(), |entry| entry.at);
            let is_early = since.as_ref().is_some_and(|since| at(batch.entries().last()) < *since);
            let is_late = until.as_ref().is_some_and(|until| at(batch.entries().next()) >= *until);
            if is_late {
                return Ok(());
            }
            // A span is one unbroken chain, even if the clock was set back in the middle of it.
            match current_span.get(&seal.stream).and_then(|name| streams.get_mut(name)) {
                Some(span) if span.end == seal.position => span.end = seal.next(),
                Some(span) if seal.position.batch < span.end.batch => return Ok(()),
                _ if is_early => return Ok(()),
                earlier => {
                    let name = if earlier.is_some() { later_span_name(&seal) } else { seal.stream.clone() };
                    current_span.insert(seal.stream.clone(), name.clone());
                    streams.insert(name, Span { end: seal.next(), start: seal.position });
                }
            }
            out.write_all(&batch.bytes).map_err(failed)
        })?;
        let manifest = Manifest {
            format: FORMAT,
            at: clock::now(),
            public_key: hex::encode(key.verifying_key()),
            since,
            until,
            streams,
            acknowledged: report.acknowledged,
        };
        writeln!(out, "{}", serde_json::json!(Signed::new(manifest, &key))).and_then(|()| out.flush()).map_err(failed)
    }
}
