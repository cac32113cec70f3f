//! Damage that the operator has acknowledged. It no longer blocks the journal's use, and is reported for good.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::batch::Batch;
use super::checker::MAX_SHOWN;
use super::{Journal, Writer};
use crate::Error;

const KIND: &str = "damage_acknowledged";
const MAX_REASON_CHARACTERS: usize = 1000;

/// One piece of damage.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    /// Where it is and what it is.
    pub text: String,
    /// Stays the same when the home moves or the lines before it are pruned, and changes if the damage does.
    pub fingerprint: String,
}

impl Finding {
    pub fn new(file: &Path, line: Option<u64>, problem: impl Display, evidence: &[u8]) -> Self {
        let name = file.file_name().unwrap_or_default().display();
        let hash = Sha256::new().chain_update(format!("{name}\n")).chain_update(evidence).finalize();
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Self { text: format!("{}{line}: {problem}", file.display()), fingerprint: hex::encode(&hash[..16]) }
    }
}

/// A `damage_acknowledged` entry.
#[derive(Debug, Deserialize)]
pub(super) struct Acknowledgement {
    at: String,
    kind: String,
    reason: String,
    damage: Vec<String>,
    pub fingerprints: HashSet<String>,
}

impl Acknowledgement {
    pub fn all_in(batch: &Batch) -> Vec<Self> {
        if memchr::memmem::find(&batch.bytes, KIND.as_bytes()).is_none() {
            return Vec::new();
        }
        batch
            .entries()
            .filter_map(|line| serde_json::from_slice::<Self>(line).ok())
            .filter(|entry| entry.kind == KIND)
            .collect()
    }

    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.damage.iter().map(|damage| format!("{damage} (acknowledged at {}: {})", self.at, self.reason))
    }
}

impl Journal {
    /// Records that the operator knows of all the damage that there is now, and returns what that is.
    pub fn acknowledge(&self, reason: &str) -> Result<Vec<String>, Error> {
        if !(1..=MAX_REASON_CHARACTERS).contains(&reason.trim().chars().count()) {
            return Err(Error::Invalid(format!("give a reason of 1 to {MAX_REASON_CHARACTERS} characters")));
        }
        let _lock = self.home.lock_everywhere("prune")?;
        let findings = self.verify_as_it_stands(None, None)?.findings;
        if findings.is_empty() {
            return Err(Error::Journal("has no damage to acknowledge".into()));
        }
        // The entry may be handed to others, and must stay true when the home moves.
        let folder = self.place_of("").display().to_string();
        let shown = findings.iter().take(MAX_SHOWN).map(|finding| finding.text.trim_start_matches(&folder).to_owned());
        let damage: Vec<String> = shown.collect();
        let fingerprints: Vec<&str> = findings.iter().map(|finding| &*finding.fingerprint).collect();
        let writer = Writer::start(self.clone())?;
        writer.append(KIND, |entry| {
            entry.value("reason", reason.trim()).value("count", &findings.len());
            entry.value("damage", &damage).value("fingerprints", &fingerprints);
        });
        // On a full disk, pruning is the way out, and this is what pruning waits for.
        writer
            .sync_blocking()
            .or_else(|error| if self.home.release_reserve() { writer.sync_blocking() } else { Err(error) })?;
        Ok(damage)
    }
}
