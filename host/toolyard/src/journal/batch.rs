//! Reading batches, without judging them.

use std::io::{self, BufRead, BufReader, Read, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use super::Journal;
use super::format::{MAX_BATCH_ENTRIES, SEAL_START, SealLine, Then, parse_exact, segment_name};
use super::merkle::{self, Hash};
use super::shelf::{Reader, Stored};
use crate::Error;
use crate::error::AtPath;

const MAX_BATCH_BYTES: u64 = 128 << 20;

/// The lines up to and including a seal, or up to the end of the file.
#[derive(Default)]
pub(super) struct Batch {
    /// All of them, as stored.
    pub bytes: Vec<u8>,
    entries: Vec<Range<usize>>,
    seal: Option<Range<usize>>,
    /// The number of the first line.
    pub line: u64,
    /// There are more lines than a batch can hold, and still no seal.
    pub is_overlong: bool,
}

impl Batch {
    /// Reads the next batch in this one's place, and says whether it is sealed.
    pub fn read(&mut self, reader: &mut impl BufRead, line: u64) -> io::Result<bool> {
        self.bytes.clear();
        self.entries.clear();
        (self.seal, self.line, self.is_overlong) = (None, line, false);
        loop {
            let start = self.bytes.len();
            // Twice the most, so that a batch with lines added still reaches its seal.
            self.is_overlong = self.entries.len() > 2 * MAX_BATCH_ENTRIES || start as u64 >= MAX_BATCH_BYTES;
            if self.is_overlong
                || reader.by_ref().take(MAX_BATCH_BYTES - start as u64).read_until(b'\n', &mut self.bytes)? == 0
            {
                return Ok(false);
            }
            // A line with no end is torn, or still being written.
            let Some(text) = self.bytes[start..].strip_suffix(b"\n") else { return Ok(false) };
            let range = start..start + text.len();
            if text.starts_with(SEAL_START) {
                self.seal = Some(range);
                return Ok(true);
            }
            self.entries.push(range);
        }
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.entries.iter().map(|range| &self.bytes[range.clone()])
    }

    pub fn leaves(&self) -> Vec<Hash> {
        self.entries().map(merkle::leaf).collect()
    }

    pub fn seal_bytes(&self) -> &[u8] {
        self.seal.clone().map_or(&[], |range| &self.bytes[range])
    }

    pub fn seal(&self) -> Option<SealLine> {
        parse_exact(self.seal_bytes())
    }

    /// The number of the line after the last.
    pub fn next_line(&self) -> u64 {
        self.line + self.entries.len() as u64 + 1
    }
}

/// A place in a stream, from which its sealed batches are read in order.
pub(super) struct Cursor {
    pub stream: String,
    pub segment: u64,
    pub offset: u64,
    line: u64,
    pub is_closed: bool,
    /// The last reading found no such segment.
    pub is_missing: bool,
    /// Open only while there is more to read, since there may be thousands of streams.
    reader: Option<BufReader<Box<dyn Reader>>>,
}

impl Cursor {
    pub fn new(stream: &str, segment: u64) -> Self {
        Self { stream: stream.into(), segment, offset: 0, line: 1, is_closed: false, is_missing: false, reader: None }
    }

    pub fn path(&self, journal: &Journal) -> PathBuf {
        journal.place_of(&self.name())
    }

    fn name(&self) -> String {
        segment_name(&self.stream, self.segment)
    }

    /// Reads the next batch of this segment, and says whether it is sealed.
    pub fn next_in_segment(&mut self, journal: &Journal, batch: &mut Batch) -> Result<bool, Error> {
        if self.reader.is_none() {
            let mut file = journal.open(&self.name())?;
            file.iter_mut()
                .try_for_each(|file| file.seek(SeekFrom::Start(self.offset)).map(drop))
                .at(&self.path(journal))?;
            self.reader = file.map(|file| BufReader::with_capacity(64 << 10, file));
        }
        self.is_missing = self.reader.is_none();
        let Some(mut reader) = self.reader.take() else { return Ok(false) };
        let is_sealed = batch.read(&mut reader, self.line).or_else(|error| Err(error).at(&self.path(journal)))?;
        if is_sealed {
            (self.offset, self.line, self.reader) =
                (self.offset + batch.bytes.len() as u64, batch.next_line(), Some(reader));
        }
        Ok(is_sealed)
    }

    /// Reads the next sealed batch, passing over segments that are missing or cut short.
    pub fn next(&mut self, journal: &Journal, last_segment: u64, batch: &mut Batch) -> Result<bool, Error> {
        loop {
            if self.next_in_segment(journal, batch)? {
                match batch.seal().map(|line| line.seal.body.then) {
                    Some(Then::Rotate) => *self = Self::new(&self.stream, self.segment + 1),
                    then => self.is_closed = then == Some(Then::Close),
                }
                return Ok(true);
            }
            if self.segment >= last_segment {
                return Ok(false);
            }
            *self = Self::new(&self.stream, self.segment + 1);
        }
    }

    /// Whether a process is still writing this segment.
    pub fn is_live(&self, journal: &Journal) -> Result<bool, Error> {
        journal.with(&self.name(), |shelf, name| shelf.is_held(name))
    }
}

/// The first segment, and the last with anything in it.
pub(super) fn span(segments: &std::collections::BTreeMap<u64, Stored>) -> (u64, u64) {
    let first = segments.keys().next().copied().unwrap_or(1);
    (first, segments.iter().rfind(|(_, stored)| stored.size > 0).map_or(first, |(number, _)| *number))
}

impl Journal {
    /// Visits every sealed batch, stream by stream.
    pub(super) fn for_each_batch(&self, mut visit: impl FnMut(&Batch) -> Result<(), Error>) -> Result<(), Error> {
        let mut batch = Batch::default();
        for (stream, segments) in self.segments()? {
            let (first, last) = span(&segments);
            let mut cursor = Cursor::new(&stream, first);
            while cursor.next(self, last, &mut batch)? {
                visit(&batch)?;
            }
        }
        Ok(())
    }
}
