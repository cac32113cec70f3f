//! Going through the sealed batches of a stream, or of all streams.

use std::collections::{BTreeMap, btree_map};
use std::path::PathBuf;

use toolyard_store::{SegmentInfo, SegmentReader};

use crate::batch::Batch;
use crate::format::{Then, segment_name, span};
use crate::{Error, Journal};

/// A place in a stream, from which its sealed batches are read in order.
pub(crate) struct Cursor {
    pub stream: String,
    pub segment: u64,
    pub offset: u64,
    line: u64,
    pub is_closed: bool,
    /// The last reading found no such segment.
    pub is_missing: bool,
    /// The segment is open only while there is more to read, since there may be thousands of streams.
    open: Option<OpenSegment>,
}

struct OpenSegment {
    reader: Box<dyn SegmentReader>,
    page: Vec<u8>,
    /// How much of the page has gone into batches.
    taken: usize,
}

impl OpenSegment {
    /// Reads until the batch is complete, or the segment ends.
    async fn fill(&mut self, batch: &mut Batch) -> Result<(), Error> {
        loop {
            self.taken += batch.fill(&self.page[self.taken..]);
            if batch.is_complete() {
                return Ok(());
            }
            self.page = self.reader.read_page().await?;
            self.taken = 0;
            if self.page.is_empty() {
                return Ok(());
            }
        }
    }
}

impl Cursor {
    pub fn new(stream: &str, segment: u64) -> Self {
        Self {
            stream: stream.into(),
            segment,
            offset: 0,
            line: 1,
            is_closed: false,
            is_missing: false,
            open: None,
        }
    }

    pub fn path(&self, journal: &Journal) -> PathBuf {
        journal.files().place_of(&self.name())
    }

    fn name(&self) -> String {
        segment_name(&self.stream, self.segment)
    }

    /// Reads the next batch of this segment, and says whether it is sealed.
    pub async fn next_in_segment(&mut self, journal: &Journal, batch: &mut Batch) -> Result<bool, Error> {
        if self.open.is_none()
            && let Some(mut reader) = journal.files().open(&self.name()).await?
        {
            reader.seek(self.offset);
            self.open = Some(OpenSegment {
                reader,
                page: Vec::new(),
                taken: 0,
            });
        }
        self.is_missing = self.open.is_none();
        let Some(mut open) = self.open.take() else {
            return Ok(false);
        };
        batch.restart(self.line);
        open.fill(batch).await?;
        if batch.is_sealed() {
            self.offset += batch.bytes.len() as u64;
            self.line = batch.next_line();
            self.open = Some(open);
        }
        Ok(batch.is_sealed())
    }

    /// Reads the next sealed batch, passing over segments that are missing or cut short.
    pub async fn next(&mut self, journal: &Journal, last_segment: u64, batch: &mut Batch) -> Result<bool, Error> {
        loop {
            if self.next_in_segment(journal, batch).await? {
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
    pub async fn is_live(&self, journal: &Journal) -> Result<bool, Error> {
        Ok(journal.files().is_held(&self.name()).await?)
    }
}

/// Every sealed batch of a journal, stream by stream.
pub(crate) struct AllBatches<'a> {
    journal: &'a Journal,
    streams: btree_map::IntoIter<String, BTreeMap<u64, SegmentInfo>>,
    /// The stream that is being read, with its last segment.
    current: Option<(Cursor, u64)>,
    batch: Batch,
}

impl<'a> AllBatches<'a> {
    pub async fn of(journal: &'a Journal) -> Result<Self, Error> {
        Ok(Self {
            journal,
            streams: journal.segments().await?.into_iter(),
            current: None,
            batch: Batch::default(),
        })
    }

    pub async fn next(&mut self) -> Result<Option<&Batch>, Error> {
        loop {
            if let Some((cursor, last)) = &mut self.current
                && cursor.next(self.journal, *last, &mut self.batch).await?
            {
                return Ok(Some(&self.batch));
            }
            let Some((stream, segments)) = self.streams.next() else {
                return Ok(None);
            };
            let (first, last) = span(&segments);
            self.current = Some((Cursor::new(&stream, first), last));
        }
    }
}
