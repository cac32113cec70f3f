//! One process's stream: sealing batches and storing them.

use std::time::{Duration, Instant};

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use toolyard_protocol::json::write_value;

use super::format::{FORMAT, MAX_BATCH_ENTRIES, Position, Seal, SealLine, Signed, Then, marks, segment_name};
use super::shelf::Hold;
use super::{Journal, merkle};
use crate::error::AtPath;
use crate::{Error, clock};

const SEGMENT_BYTES: u64 = 64 << 20;
/// Pruning leaves alone the segment that is being written, so none stays open for long.
const SEGMENT_TIME: Duration = Duration::from_secs(24 * 3600);
const ID_TIME: &str = "%Y%m%dT%H%M%SZ";

pub(super) struct Stream {
    journal: Journal,
    key: SigningKey,
    id: String,
    /// Of the next batch to be sealed.
    position: Position,
    segment: Segment,
    /// Takes over once the seal that says so is stored.
    next_segment: Option<Segment>,
    /// Batches that are not known to be stored. A try that failed may have stored them all the same,
    /// and someone may have read them, so they are never sealed anew.
    sealed: Vec<u8>,
    is_retry: bool,
    /// How much of the entries of a write that failed has been sealed.
    taken: usize,
}

struct Segment {
    name: String,
    hold: Box<dyn Hold>,
    length: u64,
    opened: Instant,
}

impl Segment {
    fn create(journal: &Journal, stream: &str, number: u64) -> Result<Self, Error> {
        let name = segment_name(stream, number);
        Ok(Self { hold: journal.with(&name, |shelf, name| shelf.hold(name))?, name, length: 0, opened: Instant::now() })
    }
}

/// A time before every entry of the stream with this id.
pub(super) fn started(stream: &str) -> Option<String> {
    let time = jiff::civil::DateTime::strptime(ID_TIME, stream.split('-').next()?).ok()?;
    Some(format!("{time}.000Z"))
}

impl Stream {
    pub fn start(journal: &Journal, since: Timestamp) -> Result<Self, Error> {
        let key = journal.signing_key()?;
        let id = format!("{}-{}", since.strftime(ID_TIME), hex::encode(rand::random::<[u8; 6]>()));
        // The file comes first: after a crash, an indexed stream with no file would look removed.
        let segment = Segment::create(journal, &id, 1)?;
        if let Err(error) = journal.add_to_index(&key, &[(id.clone(), Some(Position::start()))]) {
            if journal.read_index(None).is_ok_and(|index| !index.streams.contains_key(&id)) {
                _ = journal.with(&segment.name, |shelf, name| shelf.remove(name));
            }
            return Err(error);
        }
        let (next_segment, sealed, is_retry, taken) = Default::default();
        Ok(Self {
            journal: journal.clone(),
            key,
            id,
            position: Position::start(),
            segment,
            next_segment,
            sealed,
            is_retry,
            taken,
        })
    }

    /// Numbers, seals and stores `entries`, which are JSON objects, one a line. After a failure, the
    /// next `entries` must start with the same ones. Says false if someone has removed or changed the segment.
    pub fn write(&mut self, entries: &[u8], close: bool) -> Result<bool, Error> {
        if !self.store()? {
            return Ok(false);
        }
        let is_full = self.segment.length >= SEGMENT_BYTES
            || self.segment.length > 0 && self.segment.opened.elapsed() >= SEGMENT_TIME;
        if is_full {
            self.next_segment = Some(Segment::create(&self.journal, &self.id, self.position.segment + 1)?);
            self.seal(&[], Then::Rotate);
            if !self.store()? {
                return Ok(false);
            }
        }
        let new = &entries[std::mem::replace(&mut self.taken, entries.len())..];
        if close || !new.is_empty() {
            self.seal(new, if close { Then::Close } else { Then::More });
        }
        self.store().inspect(|_| self.taken = 0)
    }

    fn store(&mut self) -> Result<bool, Error> {
        let Segment { name, hold, length, .. } = &mut self.segment;
        if self.sealed.is_empty() {
            return Ok(true);
        }
        let is_retry = std::mem::replace(&mut self.is_retry, true);
        let is_in_place = hold
            .append(*length, &self.sealed, is_retry)
            .or_else(|error| Err(error).at(&self.journal.place_of(name)))?;
        (*length, self.is_retry) = (*length + self.sealed.len() as u64, false);
        self.sealed.clear();
        self.sealed.shrink_to(4 << 20);
        self.next_segment.take().into_iter().for_each(|next| self.segment = next);
        Ok(is_in_place)
    }

    fn seal(&mut self, entries: &[u8], last: Then) {
        let out = &mut self.sealed;
        let (mut position, mut start) = (self.position.clone(), 0);
        let mut ends = memchr::memchr_iter(b'\n', entries).peekable();
        loop {
            let mut leaves = Vec::new();
            for end in ends.by_ref().take(MAX_BATCH_ENTRIES) {
                let line_start = out.len();
                out.extend_from_slice(br#"{"seq":"#);
                write_value(out, &(position.first + leaves.len() as u64));
                out.push(b',');
                out.extend_from_slice(&entries[start + 1..end]);
                leaves.push(merkle::leaf(&out[line_start..]));
                out.push(b'\n');
                start = end + 1;
            }
            let is_last = ends.peek().is_none();
            let (root, then) = (hex::encode(merkle::root(&leaves)), if is_last { last } else { Then::More });
            let seal = Seal {
                format: FORMAT,
                stream: self.id.clone(),
                position,
                count: leaves.len(),
                at: clock::now(),
                root,
                then,
            };
            position = seal.next();
            write_value(out, &SealLine { seal: Signed::new(seal, &self.key), marks: marks(&leaves) });
            out.push(b'\n');
            if is_last {
                break;
            }
        }
        self.position = position;
    }
}
