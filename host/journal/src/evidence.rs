//! What the journal gives to others: proofs, checkpoints and exports.

use std::collections::BTreeMap;
use std::io::Write;

use jiff::Timestamp;
use serde::Serialize;
use toolyard_store::records::Records;

use crate::batch::Batch;
use crate::cursor::AllBatches;
use crate::format::{Checkpoint, FORMAT, Manifest, Proof, RecordedLine, Signed, Span, later_span_name};
use crate::verify::verify_proof;
use crate::{Entry, Error, Journal, Recorded, Recording, clock, merkle, recording_table};

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("the journal's records are valid JSON")
}

/// The last entry in a batch for the call with this request id, and its place.
fn find_call(batch: &Batch, request_id: &str) -> Option<(usize, Entry)> {
    let finder = memchr::memmem::Finder::new(request_id);
    finder.find(&batch.bytes)?;
    let candidates = batch
        .entries()
        .enumerate()
        .filter(|(_, line)| finder.find(line).is_some());
    let entries = candidates.filter_map(|(index, line)| Some((index, Entry::parse(line)?)));
    entries
        .filter(|(_, entry)| entry.request_id() == Some(request_id))
        .last()
}

/// The recordings of a call that are still there.
async fn kept_of(records: &mut dyn Records, entry: &Entry) -> Result<BTreeMap<String, Recording>, Error> {
    let mut kept = BTreeMap::new();
    for (part, recorded) in recording_table::read(records, entry).await? {
        match recorded {
            Recorded::Kept(recording) => _ = kept.insert(part, recording),
            Recorded::Gone => {}
            Recorded::Altered => return Err(Error::AlteredRecording(entry.request_id().unwrap_or_default().into())),
        }
    }
    Ok(kept)
}

async fn export_recorded(records: &mut dyn Records, batch: &Batch, out: &mut impl Write) -> Result<(), Error> {
    let entries: Vec<Entry> = batch.entries().filter_map(Entry::parse).collect();
    for entry in entries.iter().filter(|entry| !entry.recorded.is_empty()) {
        let line = RecordedLine {
            request_id: entry.request_id().unwrap_or_default().into(),
            recorded: kept_of(records, entry).await?,
        };
        if !line.recorded.is_empty() {
            writeln!(out, "{}", serde_json::json!(line)).map_err(Error::Export)?;
        }
    }
    Ok(())
}

impl Journal {
    /// A proof, as JSON, of the entry for the call with this request id.
    pub async fn prove(&self, request_id: &str) -> Result<String, Error> {
        let request_id = request_id.trim().to_lowercase();
        let key = self.read_index(None).await?.key;
        let mut proof = None;
        let mut batches = AllBatches::of(self).await?;
        // The last match wins, so a write's outcome is preferred to its beginning.
        while let Some(batch) = batches.next().await? {
            if let Some((index, entry)) = find_call(batch, &request_id)
                && let (Some(line), Some(key)) = (batch.seal(), key)
            {
                proof = Some(Proof {
                    format: FORMAT,
                    public_key: hex::encode(key),
                    entry: entry.json,
                    index,
                    path: merkle::path(&batch.leaves(), index).iter().map(hex::encode).collect(),
                    seal: line.seal,
                    recorded: BTreeMap::new(),
                });
            }
        }
        let mut proof = proof.ok_or(Error::NoSuchCall(request_id))?;
        if let Some(entry) = Entry::parse(proof.entry.as_bytes()).filter(|_| self.shows_recorded) {
            proof.recorded = kept_of(&mut *self.store.read_records().await?, &entry).await?;
        }
        let proof = pretty(&proof);
        if !verify_proof(&proof, None)?.damage.is_empty() {
            return Err(Error::Unprovable);
        }
        Ok(proof)
    }

    /// The public key and every stream's signed head, as JSON, to keep elsewhere.
    pub async fn checkpoint(&self) -> Result<String, Error> {
        let key = self.signing_key().await?;
        // Signing a damaged journal's heads would vouch for the damage.
        let report = self.verify(None, None).await?.unless_damaged()?;
        let mut heads = BTreeMap::new();
        let mut batches = AllBatches::of(self).await?;
        while let Some(batch) = batches.next().await? {
            if let (Some(seal), Some(line)) = (report.seal_of(batch), batch.seal()) {
                heads.insert(seal.stream, line.seal);
            }
        }
        let checkpoint = Checkpoint {
            format: FORMAT,
            at: clock::now(),
            public_key: hex::encode(key.verifying_key()),
            heads: heads.into_values().collect(),
        };
        Ok(pretty(&Signed::new(checkpoint, &key)))
    }

    /// Writes every batch with an entry in the span, and then a signed list of them.
    pub async fn export(
        &self,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
        mut out: impl Write,
    ) -> Result<(), Error> {
        let key = self
            .existing_key()
            .await?
            .ok_or_else(|| Error::NoSigningKey(self.home.path().into()))?;
        // Signing a span of a damaged journal would vouch for the damage.
        let report = self.verify(None, None).await?.unless_damaged()?;
        let since = since.map(clock::format);
        let until = until.map(clock::format);
        let mut streams = BTreeMap::<String, Span>::new();
        let mut current_span = BTreeMap::<String, String>::new();
        let mut batches = AllBatches::of(self).await?;
        while let Some(batch) = batches.next().await? {
            let Some(seal) = report.seal_of(batch) else { continue };
            let at = |line: Option<&[u8]>| {
                line.and_then(Entry::parse)
                    .map_or_else(|| seal.at.clone(), |entry| entry.at)
            };
            let is_early = since.as_ref().is_some_and(|since| at(batch.entries().last()) < *since);
            let is_late = until.as_ref().is_some_and(|until| at(batch.entries().next()) >= *until);
            if is_late {
                continue;
            }
            // A span is one unbroken chain, even if the clock was set back in the middle of it.
            match current_span.get(&seal.stream).and_then(|name| streams.get_mut(name)) {
                Some(span) if span.end == seal.position => span.end = seal.next(),
                Some(span) if seal.position.batch < span.end.batch => continue,
                _ if is_early => continue,
                earlier => {
                    let name = if earlier.is_some() {
                        later_span_name(&seal)
                    } else {
                        seal.stream.clone()
                    };
                    current_span.insert(seal.stream.clone(), name.clone());
                    streams.insert(
                        name,
                        Span {
                            end: seal.next(),
                            start: seal.position,
                        },
                    );
                }
            }
            out.write_all(&batch.bytes).map_err(Error::Export)?;
            if self.shows_recorded {
                export_recorded(&mut *self.store.read_records().await?, batch, &mut out).await?;
            }
        }
        let manifest = Manifest {
            format: FORMAT,
            at: clock::now(),
            public_key: hex::encode(key.verifying_key()),
            since,
            until,
            streams,
            acknowledged: report.acknowledged,
        };
        writeln!(out, "{}", serde_json::json!(Signed::new(manifest, &key)))
            .and_then(|()| out.flush())
            .map_err(Error::Export)
    }
}
