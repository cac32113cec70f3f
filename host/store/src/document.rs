//! The small texts that a store keeps: files in a folder, or rows in a cluster's database.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::Error;

/// One of a store's texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Document {
    /// The keys that callers sign in with.
    Keys,
    /// What the admin tools have switched off or titled.
    Switches,
    /// What the journal last recorded of keys, config and plugins.
    Recorded,
    /// The key that signs the journal.
    SigningKey,
    /// The key that signs the host's own OAuth tokens.
    TokenKey,
    /// The keys that a host has seen expire.
    ExpiredKeys,
    /// The key that seals `requestState` in a cluster. Otherwise each host makes its own.
    SealKey,
    /// The roles and passwords that were made for a cluster.
    Logins,
    /// The fingerprint of each part of a home that has been copied into a cluster.
    Copied,
}

impl Document {
    /// The name of its row and of its lock.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Keys => "keys",
            Self::Switches => "switches",
            Self::Recorded => "recorded",
            Self::SigningKey => "signing-key",
            Self::TokenKey => "token-key",
            Self::ExpiredKeys => "expired-keys",
            Self::SealKey => "seal-key",
            Self::Logins => "logins",
            Self::Copied => "copied",
        }
    }

    /// Its file in the home at `root`.
    pub fn file_in(self, root: &Path) -> PathBuf {
        root.join(match self {
            Self::Keys => "keys.json",
            Self::Switches => "switches.json",
            Self::Recorded => "data/recorded.json",
            Self::SigningKey => "data/signing.key",
            Self::TokenKey => "data/host/token.key",
            Self::ExpiredKeys => "data/expired-keys.json",
            Self::SealKey | Self::Logins | Self::Copied => self.name(),
        })
    }
}

/// What a store can say of a document at once.
#[derive(Clone, Debug, PartialEq)]
pub enum LastKnown {
    /// It has never been read.
    Unread,
    /// Its text as it was last read, if it existed.
    Read(Option<String>),
}

/// A document that is locked for a change. Dropping this leaves the document as it was.
#[async_trait]
pub trait Edit: Send + Sync {
    /// Its text, if it exists.
    fn text(&self) -> Option<&str>;

    /// Replaces the text, all at once and durably.
    async fn save(self: Box<Self>, text: String) -> Result<(), Error>;
}
