//! One process's stream: sealing batches and storing them.

use std::time::{Duration, Instant};

use bytes::Bytes;
use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use toolyard_protocol::json::write_value;
use toolyard_store::SegmentWriter;

use crate::format::{FORMAT, ID_TIME, MAX_BATCH_ENTRIES, Position, Seal, SealLine, Signed, Then, marks, segment_name};
use crate::{Error, Journal, clock, merkle};

const SEGMENT_BYTES: u64 = 64 << 20;
/// Pruning leaves alone the segment that is being written, so none stays open for long.
const SEGMENT_TIME: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Stream {
    journal: Journal,
    key: SigningKey,
    id: String,
    /// The position of the next batch to be sealed.
    position: Position,
    segment: Segment,
    /// The segment that takes over once the rotating seal is stored.
    next_segment: Option<Segment>,
    /// Batches that are not known to be stored. A try that failed may have stored them all the same,
    /// and someone may have read them, so they are never sealed anew.
    sealed: Vec<u8>,
    is_retry: bool,
    /// How many bytes of a failed write's entries are sealed already, and must be skipped in the retry.
    taken: usize,
}

struct Segment {
    writer: Box<dyn SegmentWriter>,
    length: u64,
    opened: Instant,
}

impl Segment {
    async fn create(journal: &Journal, stream: &str, number: u64) -> Result<Self, Error> {
        let writer = journal.files().hold(&segment_name(stream, number)).await?;
        Ok(Self {
            writer,
            length: 0,
            opened: Instant::now(),
        })
    }
}

impl Stream {
    pub async fn start(journal: &Journal, since: Timestamp) -> Result<Self, Error> {
        let key = journal.signing_key().await?;
        let id = format!("{}-{}", since.strftime(ID_TIME), hex::encode(rand::random::<[u8; 6]>()));
        // The file comes first: after a crash, an indexed stream with no file would look removed.
        let segment = Segment::create(journal, &id, 1).await?;
        if let Err(error) = journal
            .add_to_index(&key, &[(id.clone(), Some(Position::start()))])
            .await
        {
            if journal
                .read_index(None)
                .await
                .is_ok_and(|index| !index.streams.contains_key(&id))
            {
                _ = journal.files().remove(&segment_name(&id, 1)).await;
            }
            return Err(error);
        }
        Ok(Self {
            journal: journal.clone(),
            key,
            id,
            position: Position::start(),
            segment,
            next_segment: None,
            sealed: Vec::new(),
            is_retry: false,
            taken: 0,
        })
    }

    /// Numbers, seals and stores `entries`, which are JSON objects, one a line. After a failure, the
    /// next `entries` must start with the same ones. Says false if someone has removed or changed the segment.
    pub async fn write(&mut self, entries: &[u8], close: bool) -> Result<bool, Error> {
        if !self.store().await? {
            return Ok(false);
        }
        let is_full = self.segment.length >= SEGMENT_BYTES
            || self.segment.length > 0 && self.segment.opened.elapsed() >= SEGMENT_TIME;
        if is_full {
            self.next_segment = Some(Segment::create(&self.journal, &self.id, self.position.segment + 1).await?);
            self.seal(&[], Then::Rotate);
            if !self.store().await? {
                return Ok(false);
            }
        }
        let new = &entries[self.taken..];
        self.taken = entries.len();
        if close || !new.is_empty() {
            self.seal(new, if close { Then::Close } else { Then::More });
        }
        let is_in_place = self.store().await?;
        self.taken = 0;
        Ok(is_in_place)
    }

    async fn store(&mut self) -> Result<bool, Error> {
        if self.sealed.is_empty() {
            return Ok(true);
        }
        let sealed = Bytes::from(std::mem::take(&mut self.sealed));
        let appended = self
            .segment
            .writer
            .append(self.segment.length, sealed.clone(), self.is_retry)
            .await;
        // The store is done with the buffer, so this takes it back without a copy.
        self.sealed = sealed.into();
        self.is_retry = appended.is_err();
        let is_in_place = appended?;
        self.segment.length += self.sealed.len() as u64;
        self.sealed.clear();
        self.sealed.shrink_to(4 << 20);
        if let Some(next) = self.next_segment.take() {
            self.segment = next;
        }
        Ok(is_in_place)
    }

    fn seal(&mut self, entries: &[u8], last: Then) {
        let out = &mut self.sealed;
        let mut position = self.position.clone();
        let mut start = 0;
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
            let root = hex::encode(merkle::root(&leaves));
            let then = if is_last { last } else { Then::More };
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
            write_value(
                out,
                &SealLine {
                    seal: Signed::new(seal, &self.key),
                    marks: marks(&leaves),
                },
            );
            out.push(b'\n');
            if is_last {
                break;
            }
        }
        self.position = position;
    }
}
