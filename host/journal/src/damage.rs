//! Damage that the operator has acknowledged. It no longer blocks the journal's use, and is reported for good.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::batch::Batch;

pub(crate) const KIND: &str = "damage_acknowledged";

/// One piece of damage.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    /// Where it is and what it is.
    pub text: String,
    /// Stays the same when the home moves or the lines before it are pruned, and changes if the damage does.
    pub fingerprint: String,
}

impl Finding {
    pub fn new(file: &Path, line: Option<u64>, problem: impl Display, evidence: &[u8]) -> Self {
        let name = file.file_name().unwrap_or_default().display();
        let hash = Sha256::new()
            .chain_update(format!("{name}\n"))
            .chain_update(evidence)
            .finalize();
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Self {
            text: format!("{}{line}: {problem}", file.display()),
            fingerprint: hex::encode(&hash[..16]),
        }
    }
}

/// A `damage_acknowledged` entry.
#[derive(Debug, Deserialize)]
pub(crate) struct Acknowledgement {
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
        self.damage
            .iter()
            .map(|damage| format!("{damage} (acknowledged at {}: {})", self.at, self.reason))
    }
}
