//! What the journal's files hold, and how it is signed.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Journal;
use super::merkle::Hash;
use crate::error::AtPath;
use crate::{Error, disk};

pub(super) const FORMAT: u32 = 1;
/// Bounds the memory that checking takes.
pub(super) const MAX_BATCH_ENTRIES: usize = 4096;
/// Entries start with `{"seq":`, so this tells seals apart without parsing.
pub(super) const SEAL_START: &[u8] = br#"{"kind":"seal""#;

/// Something with the host's signature over its canonical JSON (RFC 8785).
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Signed<T> {
    #[serde(flatten)]
    pub body: T,
    pub sig: String,
}

fn canonical(body: &impl Serialize) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(body).expect("the journal's records are valid JSON")
}

impl<T: Serialize> Signed<T> {
    pub fn new(body: T, key: &SigningKey) -> Self {
        Self { sig: hex::encode(key.sign(&canonical(&body)).to_bytes()), body }
    }

    pub fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        unhex(&self.sig)
            .is_some_and(|bytes| key.verify_strict(&canonical(&self.body), &Signature::from_bytes(&bytes)).is_ok())
    }
}

/// Reads lower-case hex, so that each value has one spelling.
pub(super) fn unhex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (hex::decode_to_slice(text, &mut bytes).is_ok() && hex::encode(bytes) == text).then_some(bytes)
}

pub(super) fn parse_public_key(text: &str) -> Result<VerifyingKey, Error> {
    let key = unhex(&text.trim().to_lowercase()).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
    key.ok_or_else(|| {
        Error::Invalid("a public key is 64 hex digits, as `toolyard receipts checkpoint` prints it".into())
    })
}

/// Where a batch stands in its stream.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Position {
    pub segment: u64,
    pub batch: u64,
    /// The `seq` of its first entry.
    pub first: u64,
    /// The hash of the seal before it.
    pub prev: String,
}

impl Position {
    pub fn start() -> Self {
        Self { segment: 1, batch: 1, first: 1, prev: hex::encode([0; 32]) }
    }
}

/// What follows a batch.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Then {
    More,
    /// The next segment, which exists before this is written.
    Rotate,
    Close,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "kind", rename = "seal")]
pub(super) struct Seal {
    pub format: u32,
    pub stream: String,
    #[serde(flatten)]
    pub position: Position,
    pub count: usize,
    pub at: String,
    pub root: String,
    pub then: Then,
}

impl Seal {
    pub fn next(&self) -> Position {
        let Position { segment, batch, first, .. } = self.position;
        Position {
            segment: segment.saturating_add((self.then == Then::Rotate).into()),
            batch: batch.saturating_add(1),
            first: first.saturating_add(self.count as u64),
            prev: hex::encode(Sha256::digest(canonical(self))),
        }
    }
}

/// A seal as a segment holds it.
#[derive(Deserialize, Serialize)]
pub(super) struct SealLine {
    #[serde(flatten)]
    pub seal: Signed<Seal>,
    /// The start of each leaf's hash. They prove nothing, but show which line was edited.
    pub marks: String,
}

pub(super) const MARK_DIGITS: usize = 4;

pub(super) fn marks(leaves: &[Hash]) -> String {
    hex::encode(leaves.iter().flat_map(|leaf| &leaf[..MARK_DIGITS / 2]).copied().collect::<Vec<u8>>())
}

/// Parses a line that must be exactly what the host would write, so that no edit goes unseen.
pub(super) fn parse_exact<T: for<'de> Deserialize<'de> + Serialize>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line).ok().filter(|parsed| serde_json::to_vec(parsed).is_ok_and(|again| again == line))
}

/// The segments on disk: for each stream, their numbers and sizes.
pub(super) type Segments = BTreeMap<String, BTreeMap<u64, u64>>;

impl Journal {
    pub(super) fn segment_path(&self, stream: &str, segment: u64) -> PathBuf {
        self.folder.join(format!("{stream}.{segment:06}.jsonl"))
    }

    pub(super) fn segments(&self) -> Result<Segments, Error> {
        let mut segments = Segments::new();
        let entries = match std::fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(segments),
            entries => entries.at(&self.folder)?,
        };
        for entry in entries {
            let entry = entry.at(&self.folder)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some((stream, number)) = name.strip_suffix(".jsonl").and_then(|stem| stem.split_once('.'))
                && let (Ok(number), Ok(metadata)) = (number.parse(), entry.metadata())
            {
                segments.entry(stream.to_owned()).or_default().insert(number, metadata.len());
            }
        }
        Ok(segments)
    }

    fn key_path(&self) -> PathBuf {
        self.home.data().join("signing.key")
    }

    pub(super) fn existing_key(&self) -> Result<Option<SigningKey>, Error> {
        let path = self.key_path();
        let parse = |text: String| {
            text.trim().strip_prefix("ed25519:").and_then(unhex).map(|seed| SigningKey::from_bytes(&seed))
        };
        let damaged =
            || Error::Journal(format!("has a damaged signing key, {}; restore it from a backup", path.display()));
        disk::read_text(&path).at(&path)?.map(|text| parse(text).ok_or_else(damaged)).transpose()
    }

    /// The host's key, made on first use.
    pub(super) fn signing_key(&self) -> Result<SigningKey, Error> {
        let _lock = self.home.lock("signing-key")?;
        if let Some(key) = self.existing_key()? {
            return Ok(key);
        }
        // Under a second key, the journal could never verify again.
        if self.index_path().metadata().is_ok_and(|index| index.len() > 0) {
            let (key, folder) = (self.key_path(), self.folder.display());
            return Err(Error::Journal(format!(
                "has lost its signing key, {}; restore it, or move {folder} away to start anew",
                key.display()
            )));
        }
        let seed: [u8; 32] = rand::random();
        disk::replace(&self.key_path(), format!("ed25519:{}\n", hex::encode(seed)).as_bytes()).at(&self.key_path())?;
        Ok(SigningKey::from_bytes(&seed))
    }
}
