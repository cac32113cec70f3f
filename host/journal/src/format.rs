//! What the journal's files hold, and how it is signed.

use std::collections::BTreeMap;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toolyard_store::SegmentInfo;

use crate::merkle::Hash;
use crate::{Error, Recording};

pub(crate) const FORMAT: u32 = 1;
/// Bounds the memory that checking takes.
pub(crate) const MAX_BATCH_ENTRIES: usize = 4096;
/// Entries start with `{"seq":`, so this tells seals apart without parsing.
pub(crate) const SEAL_START: &[u8] = br#"{"kind":"seal""#;

/// Something with the host's signature over its canonical JSON (RFC 8785).
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Signed<T> {
    #[serde(flatten)]
    pub body: T,
    pub sig: String,
}

fn canonical(body: &impl Serialize) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(body).expect("the journal's records are valid JSON")
}

impl<T: Serialize> Signed<T> {
    pub fn new(body: T, key: &SigningKey) -> Self {
        Self {
            sig: hex::encode(key.sign(&canonical(&body)).to_bytes()),
            body,
        }
    }

    pub fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        unhex(&self.sig).is_some_and(|bytes| {
            key.verify_strict(&canonical(&self.body), &Signature::from_bytes(&bytes))
                .is_ok()
        })
    }
}

/// Reads lower-case hex, so that each value has one spelling.
pub(crate) fn unhex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (hex::decode_to_slice(text, &mut bytes).is_ok() && hex::encode(bytes) == text).then_some(bytes)
}

pub(crate) fn parse_public_key(text: &str) -> Result<VerifyingKey, Error> {
    let key = unhex(&text.trim().to_lowercase()).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
    key.ok_or(Error::InvalidPublicKey)
}

/// Where a batch stands in its stream.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Position {
    pub segment: u64,
    pub batch: u64,
    /// The `seq` of its first entry.
    pub first: u64,
    /// The hash of the seal before it.
    pub prev: String,
}

impl Position {
    pub fn start() -> Self {
        Self {
            segment: 1,
            batch: 1,
            first: 1,
            prev: hex::encode([0; 32]),
        }
    }
}

/// What follows a batch.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Then {
    More,
    /// The next segment, which exists before this is written.
    Rotate,
    Close,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "kind", rename = "seal")]
pub(crate) struct Seal {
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
        let Position {
            segment, batch, first, ..
        } = self.position;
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
pub(crate) struct SealLine {
    #[serde(flatten)]
    pub seal: Signed<Seal>,
    /// The start of each leaf's hash. They prove nothing, but show which line was edited.
    pub marks: String,
}

pub(crate) const MARK_DIGITS: usize = 4;

pub(crate) fn marks(leaves: &[Hash]) -> String {
    hex::encode(
        leaves
            .iter()
            .flat_map(|leaf| &leaf[..MARK_DIGITS / 2])
            .copied()
            .collect::<Vec<u8>>(),
    )
}

/// Parses a line that must be exactly what the host would write, so that no edit goes unseen.
pub(crate) fn parse_exact<T: for<'de> Deserialize<'de> + Serialize>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line)
        .ok()
        .filter(|parsed| serde_json::to_vec(parsed).is_ok_and(|again| again == line))
}

/// For each stream, its segments by number.
pub(crate) type Segments = BTreeMap<String, BTreeMap<u64, SegmentInfo>>;

pub(crate) fn segment_name(stream: &str, segment: u64) -> String {
    format!("{stream}.{segment:06}.jsonl")
}

/// The stream and the number in a segment's name.
pub(crate) fn parse_segment_name(name: &str) -> Option<(&str, u64)> {
    let (stream, number) = name.strip_suffix(".jsonl")?.split_once('.')?;
    Some((stream, number.parse().ok()?))
}

/// A stream's first segment, and its last with anything in it.
pub(crate) fn span(segments: &BTreeMap<u64, SegmentInfo>) -> (u64, u64) {
    let first = segments.keys().next().copied().unwrap_or(1);
    (
        first,
        segments
            .iter()
            .rfind(|(_, info)| info.size > 0)
            .map_or(first, |(number, _)| *number),
    )
}

/// How a stream's id spells the time that it started.
pub(crate) const ID_TIME: &str = "%Y%m%dT%H%M%SZ";

/// A time before every entry of the stream with this id.
pub(crate) fn started(stream: &str) -> Option<String> {
    let time = jiff::civil::DateTime::strptime(ID_TIME, stream.split('-').next()?).ok()?;
    Some(format!("{time}.000Z"))
}

/// The name of the file that lists every stream.
pub(crate) const INDEX: &str = "index.jsonl";

/// How a record of the index refers to the line before it.
pub(crate) fn hash_of_line(line: &[u8]) -> String {
    hex::encode(Sha256::digest(line))
}

/// Shows that one entry is under a seal, and shows no other.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename = "proof")]
pub(crate) struct Proof {
    pub format: u32,
    pub public_key: String,
    /// The line exactly as stored.
    pub entry: String,
    pub index: usize,
    pub path: Vec<String>,
    pub seal: Signed<Seal>,
    /// Only if the operator has asked for them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub recorded: BTreeMap<String, Recording>,
}

/// In an export, these lines follow the seal of the batch that has their call.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename = "recorded")]
pub(crate) struct RecordedLine {
    pub request_id: String,
    pub recorded: BTreeMap<String, Recording>,
}

pub(crate) const RECORDED_START: &[u8] = br#"{"kind":"recorded""#;

/// The newest seal of every stream.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename = "checkpoint")]
pub(crate) struct Checkpoint {
    pub format: u32,
    pub at: String,
    pub public_key: String,
    pub heads: Vec<Signed<Seal>>,
}

/// The last line of an export, which says what stands above it.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename = "export")]
pub(crate) struct Manifest {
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
pub(crate) fn later_span_name(seal: &Seal) -> String {
    format!("{}+{}", seal.stream, seal.position.batch)
}

#[derive(Deserialize, Serialize, PartialEq)]
pub(crate) struct Span {
    pub start: Position,
    /// Where the batch after the last would stand.
    pub end: Position,
}
