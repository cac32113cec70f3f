//! A call's arguments, result or error, kept beside the journal.
//!
//! The call's entry holds only a salted hash, so a recording can be proven, and can be erased without a trace.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The text of one part of a call, with the salt that binds it to its entry.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Recording {
    /// 32 hex digits.
    pub salt: String,
    /// JSON text.
    pub text: String,
}

impl Recording {
    /// Gives `text` a new salt.
    pub fn new(text: String) -> Self {
        Self {
            salt: hex::encode(rand::random::<[u8; 16]>()),
            text,
        }
    }

    /// What the call's entry holds of it.
    pub fn hash(&self) -> String {
        hex::encode(
            Sha256::new()
                .chain_update(&self.salt)
                .chain_update(&self.text)
                .finalize(),
        )
    }

    /// The salt has one length, or text could be moved into it.
    pub(crate) fn has_hash(&self, hash: Option<&String>) -> bool {
        self.salt.len() == 32 && hash == Some(&self.hash())
    }
}

/// What has become of a part that an entry says was recorded.
#[derive(Clone, Debug, PartialEq)]
pub enum Recorded {
    /// It is there, and matches the entry's hash.
    Kept(Recording),
    /// It was erased, or pushed out by newer ones.
    Gone,
    /// What is stored does not match the entry's hash.
    Altered,
}
