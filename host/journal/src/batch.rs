//! Reading batches, without verifying them.

use std::io::{self, BufRead};
use std::ops::Range;

use crate::format::{MAX_BATCH_ENTRIES, SEAL_START, SealLine, parse_exact};
use crate::merkle::{self, Hash};

const MAX_BATCH_BYTES: usize = 128 << 20;

/// The lines up to and including a seal, or up to the end of the file.
#[derive(Default)]
pub(crate) struct Batch {
    /// All the lines, as stored.
    pub bytes: Vec<u8>,
    entries: Vec<Range<usize>>,
    seal: Option<Range<usize>>,
    /// The number of the first line.
    pub line: u64,
    /// There are more lines than a batch can hold, and still no seal.
    pub is_overlong: bool,
}

impl Batch {
    /// Empties this batch, to read the one that starts on this line.
    pub fn restart(&mut self, line: u64) {
        self.bytes.clear();
        self.entries.clear();
        self.seal = None;
        self.line = line;
        self.is_overlong = false;
    }

    /// Takes lines from the start of `input` until the batch is complete, and returns how many bytes that was.
    pub fn fill(&mut self, input: &[u8]) -> usize {
        let mut taken = 0;
        while taken < input.len() && !self.is_complete() {
            let rest = &input[taken..];
            let line_end = memchr::memchr(b'\n', rest);
            let piece = line_end.map_or(rest, |end| &rest[..=end]);
            self.bytes.extend_from_slice(piece);
            taken += piece.len();
            // A line with no end goes on in the next input, or is torn, or is still being written.
            if line_end.is_some() {
                self.end_line();
            }
            // The limit is twice the most entries, so that a batch with lines added still reaches its seal.
            self.is_overlong = !self.is_sealed()
                && (self.entries.len() > 2 * MAX_BATCH_ENTRIES || self.bytes.len() >= MAX_BATCH_BYTES);
        }
        taken
    }

    fn end_line(&mut self) {
        let start = self.entries.last().map_or(0, |entry| entry.end + 1);
        let line = start..self.bytes.len() - 1;
        if self.bytes[start..].starts_with(SEAL_START) {
            self.seal = Some(line);
        } else {
            self.entries.push(line);
        }
    }

    /// Reads the next batch of a plain file in this one's place, and says whether it is sealed.
    pub fn read(&mut self, reader: &mut impl BufRead, line: u64) -> io::Result<bool> {
        self.restart(line);
        loop {
            let taken = self.fill(reader.fill_buf()?);
            reader.consume(taken);
            if taken == 0 {
                return Ok(self.is_sealed());
            }
        }
    }

    pub fn is_sealed(&self) -> bool {
        self.seal.is_some()
    }

    pub fn is_complete(&self) -> bool {
        self.is_sealed() || self.is_overlong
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
