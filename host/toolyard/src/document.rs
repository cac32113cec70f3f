//! The small texts that a home's processes share: files, or in a cluster, rows of its database.

use std::any::Any;
use std::path::PathBuf;

use crate::error::AtPath;
use crate::{Error, Home, disk};

#[derive(Clone, Copy)]
pub(crate) enum Document {
    Keys,
    Switches,
    /// What the journal last recorded of keys, config and plugins.
    Recorded,
    SigningKey,
    TokenKey,
    /// The keys that a host has seen expire.
    ExpiredKeys,
    /// Only in a cluster. Otherwise each process has its own.
    SealKey,
    /// Only in a cluster.
    Logins,
    /// Only in a cluster: the fingerprint of each part that `db copy` has brought.
    Copied,
}

/// Held across processes, and across a cluster, until it is dropped.
pub(crate) type Lock = Box<dyn Any + Send>;

impl Document {
    pub fn name(self) -> &'static str {
        ["keys", "switches", "recorded", "signing-key", "token-key", "expired-keys", "seal-key", "logins", "copied"]
            [self as usize]
    }

    pub fn file(self, home: &Home) -> PathBuf {
        let files = [
            "keys.json",
            "switches.json",
            "data/recorded.json",
            "data/signing.key",
            "data/host/token.key",
            "data/expired-keys.json",
        ];
        home.path().join(files.get(self as usize).unwrap_or(&self.name()))
    }
}

/// All of these block.
impl Home {
    /// Where a document is, for messages.
    pub(crate) fn place_of(&self, document: Document) -> PathBuf {
        if self.is_in_cluster() { format!("cluster:documents/{}", document.name()).into() } else { document.file(self) }
    }

    pub(crate) fn read(&self, document: Document) -> Result<Option<String>, Error> {
        match self.cluster()? {
            Some(cluster) => read_row(&cluster.session()?, document),
            None => disk::read_text(&document.file(self)).at(&document.file(self)),
        }
    }

    /// Hands `edit` the text, under a lock, and stores the text that it gives back, if any.
    pub(crate) fn edit<T>(
        &self,
        document: Document,
        edit: impl FnOnce(Option<String>) -> Result<(Option<String>, T), Error>,
    ) -> Result<T, Error> {
        let Some(cluster) = self.cluster()? else {
            let (_lock, path) = (self.lock(document.name())?, document.file(self));
            let before = self.read(document)?;
            let length = before.as_ref().map_or(0, String::len);
            let (text, value) = edit(before)?;
            match (text, document) {
                (None, _) => {}
                // Taking rights away, and recording that just once, must be possible on a full disk.
                (Some(text), Document::Keys) if text.len() < length => self.save(&path, &text)?,
                (Some(text), Document::Switches | Document::Recorded) => self.save(&path, &text)?,
                (Some(text), _) => disk::replace(&path, text.as_bytes()).at(&path)?,
            }
            return Ok(value);
        };
        let session = cluster.session()?;
        session.lock(document.name())?;
        let (text, value) = edit(read_row(&session, document)?)?;
        let store =
            "INSERT INTO documents VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET body = $2, version = DEFAULT
                     RETURNING pg_notify('toolyard', '')";
        text.map(|text| session.query(store, &[&document.name(), &text])).transpose().map(|_| value)
    }

    pub(crate) fn read_or_make(
        &self,
        document: Document,
        make: impl FnOnce() -> Result<String, Error>,
    ) -> Result<String, Error> {
        let make = |stored: Option<String>| {
            stored.map_or_else(|| make().map(|text| (Some(text.clone()), text)), |text| Ok((None, text)))
        };
        self.read(document)?.map_or_else(|| self.edit(document, make), Ok)
    }

    /// Gives `to` this home's document, unless it has its own.
    pub(crate) fn copy_document(&self, document: Document, to: &Self) -> Result<(), Error> {
        self.read(document)?.map_or(Ok(()), |text| to.read_or_make(document, || Ok(text)).map(drop))
    }

    pub(crate) fn lock_everywhere(&self, name: &str) -> Result<Lock, Error> {
        let Some(cluster) = self.cluster()? else { return Ok(Box::new(self.lock(name)?)) };
        let session = cluster.session()?;
        session.lock(name)?;
        Ok(Box::new(session))
    }
}

fn read_row(session: &crate::cluster::Session, document: Document) -> Result<Option<String>, Error> {
    Ok(session.query("SELECT body FROM documents WHERE name = $1", &[&document.name()])?.first().map(|row| row.get(0)))
}
