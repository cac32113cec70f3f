//! What the journal's files hold, and how it is signed.

use std::collections::BTreeMap;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Journal;
use super::merkle::Hash;
use super::shelf::Stored;
use crate::Error;
use crate::document::Document;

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

/// For each stream, its segments by number.
pub(super) type Segments = BTreeMap<String, BTreeMap<u64, Stored>>;

pub(super) fn segment_name(stream: &str, segment: u64) -> String {
    format!("{stream}.{segment:06}.jsonl")
}

impl Journal {
    pub(super) fn segments(&self) -> Result<Segments, Error> {
        let mut segments = Segments::new();
        for (name, stored) in self.with("", |shelf, _| shelf.list())? {
            if let Some((stream, number)) = name.strip_suffix(".jsonl").and_then(|stem| stem.split_once('.'))
                && let Ok(number) = number.parse()
            {
                segments.entry(stream.to_owned()).or_default().insert(number, stored);
            }
        }
        Ok(segments)
    }

    fn parse_key(&self, text: &str) -> Result<SigningKey, Error> {
        let place = self.home.place_of(Document::SigningKey);
        let key = text.trim().strip_prefix("ed25519:").and_then(unhex).map(|seed| SigningKey::from_bytes(&seed));
        key.ok_or_else(|| {
            Error::Journal(format!("has a damaged signing key, {}; restore it from a backup", place.display()))
        })
    }

    pub(super) fn existing_key(&self) -> Result<Option<SigningKey>, Error> {
        self.home.read(Document::SigningKey)?.map(|text| self.parse_key(&text)).transpose()
    }

    /// Fails if there is a journal, and no key to go on with it.
    pub(crate) fn check_key(&self) -> Result<(), Error> {
        if self.identity()?.is_some() && self.existing_key()?.is_none() { Err(self.lost_key()) } else { Ok(()) }
    }

    fn lost_key(&self) -> Error {
        let (key, folder) = (self.home.place_of(Document::SigningKey), self.place_of(""));
        let (key, folder) = (key.display(), folder.components().as_path().display());
        Error::Journal(format!("has lost its signing key, {key}; restore it, or move {folder} away to start anew"))
    }

    /// The host's key, made on first use.
    pub(super) fn signing_key(&self) -> Result<SigningKey, Error> {
        self.parse_key(&self.home.read_or_make(Document::SigningKey, || {
            // Under a second key, the journal could never verify again.
            if self.identity()?.is_some() {
                return Err(self.lost_key());
            }
            // A new cluster takes the key that this home had, so that its journal can still be copied in.
            let own = self.home.with_cluster(None).read(Document::SigningKey)?;
            Ok(own.unwrap_or_else(|| format!("ed25519:{}\n", hex::encode(rand::random::<[u8; 32]>()))))
        })?)
    }
}
