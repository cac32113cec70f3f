//! One process's stream: sealing batches and getting them onto the disk.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use toolyard_protocol::json::write_value;

use super::format::{FORMAT, MAX_BATCH_ENTRIES, Position, Seal, SealLine, Signed, Then, marks};
use super::{Journal, merkle};
use crate::error::AtPath;
use crate::{Error, clock, disk};

const SEGMENT_BYTES: u64 = 64 << 20;
/// Pruning leaves alone the segment that is being written, so none stays open for long.
const SEGMENT_TIME: Duration = Duration::from_secs(24 * 3600);
const ID_TIME: &str = "%Y%m%dT%H%M%SZ";

pub(super) struct Stream {
    journal: Journal,
    key: SigningKey,
    id: String,
    position: Position,
    segment: Segment,
    buffer: Vec<u8>,
}

struct Segment {
    /// Locked, which tells readers that its writer is alive.
    file: File,
    length: u64,
    opened: Instant,
    /// A write failed, and may have left bytes past `length`.
    is_torn: bool,
}

impl Segment {
    fn create(journal: &Journal, stream: &str, number: u64) -> Result<Self, Error> {
        let path = journal.segment_path(stream, number);
        let file = disk::lock(&path).and_then(|file| disk::sync_folder(&journal.folder).map(|()| file)).at(&path)?;
        Ok(Self { file, length: 0, opened: Instant::now(), is_torn: false })
    }

    fn append(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        if std::mem::replace(&mut self.is_torn, true) {
            self.file.set_len(self.length)?;
        }
        self.file.write_all(bytes)?;
        self.file.sync_data()?;
        (self.length, self.is_torn) = (self.length + bytes.len() as u64, false);
        Ok(())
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
                _ = std::fs::remove_file(journal.segment_path(&id, 1));
            }
            return Err(error);
        }
        Ok(Self { journal: journal.clone(), key, id, position: Position::start(), segment, buffer: Vec::new() })
    }

    /// Whether what is written would still be found. Someone may have removed the file.
    pub fn is_in_place(&self) -> bool {
        let metadata = self.journal.segment_path(&self.id, self.position.segment).metadata();
        metadata.is_ok_and(|metadata| self.segment.is_torn || metadata.len() == self.segment.length)
    }

    /// Numbers, seals and syncs `entries`, which are JSON objects, one a line. On failure, none
    /// of them counts as written.
    pub fn write(&mut self, entries: &[u8], close: bool) -> Result<(), Error> {
        let is_full = self.segment.length >= SEGMENT_BYTES
            || self.segment.length > 0 && self.segment.opened.elapsed() >= SEGMENT_TIME;
        if is_full {
            let next = Segment::create(&self.journal, &self.id, self.position.segment + 1)?;
            self.write_batches(&[], Then::Rotate)?;
            self.segment = next;
        }
        self.write_batches(entries, if close { Then::Close } else { Then::More })
    }

    fn write_batches(&mut self, entries: &[u8], last: Then) -> Result<(), Error> {
        let out = &mut self.buffer;
        out.clear();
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
        self.segment.append(out).at(&self.journal.segment_path(&self.id, self.position.segment))?;
        out.clear();
        out.shrink_to(4 << 20);
        self.position = position;
        Ok(())
    }
}
