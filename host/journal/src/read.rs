//! Entries from all streams, merged by time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};

use indexmap::IndexMap;
use jiff::Timestamp;
use toolyard_store::SegmentInfo;

use crate::batch::Batch;
use crate::cursor::Cursor;
use crate::format::{span, started};
use crate::{Entry, Error, Filter, Journal};

/// The journal's sealed entries, oldest first. They are not verified.
pub struct Entries {
    journal: Journal,
    since: Option<Timestamp>,
    admits: Box<dyn Fn(&Entry) -> bool + Send + Sync>,
    is_following: bool,
    sources: Vec<Source>,
    by_stream: HashMap<String, usize>,
    /// Each source, under a time no later than its next entry's.
    due: BinaryHeap<Reverse<(String, usize)>>,
    batch: Batch,
}

impl std::fmt::Debug for Entries {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Entries")
            .field("journal", &self.journal)
            .finish_non_exhaustive()
    }
}

struct Source {
    cursor: Cursor,
    last_segment: u64,
    ready: VecDeque<Entry>,
    begun: IndexMap<String, Entry>,
    is_done: bool,
}

impl Journal {
    /// The entries that `filter` admits.
    pub async fn entries(&self, filter: Filter) -> Result<Entries, Error> {
        self.open_entries(filter, false).await
    }

    /// Like [`Self::entries`], for use with [`Entries::refresh`]: a write that is still running
    /// is held back until it ends.
    pub async fn follow(&self, filter: Filter) -> Result<Entries, Error> {
        self.open_entries(filter, true).await
    }

    async fn open_entries(&self, filter: Filter, is_following: bool) -> Result<Entries, Error> {
        let mut entries = Entries {
            journal: self.clone(),
            since: filter.since,
            admits: Box::new(filter.matcher()),
            is_following,
            sources: Vec::new(),
            by_stream: HashMap::new(),
            due: BinaryHeap::new(),
            batch: Batch::default(),
        };
        entries.refresh().await?;
        Ok(entries)
    }
}

impl Entries {
    /// Once [`Self::next`] has run out, looks for entries written since.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        self.due.clear();
        for (stream, segments) in self.journal.segments().await? {
            let (mut first, last) = span(&segments);
            let index = *self.by_stream.entry(stream.clone()).or_insert(self.sources.len());
            if index == self.sources.len() {
                let is_too_old = |info: &SegmentInfo| self.since.is_some_and(|since| info.written < since);
                while first < last && segments.get(&first).is_some_and(is_too_old) {
                    first += 1;
                }
                self.sources.push(Source {
                    cursor: Cursor::new(&stream, first),
                    last_segment: last,
                    ready: VecDeque::new(),
                    begun: IndexMap::new(),
                    is_done: false,
                });
            }
            self.sources[index].last_segment = last;
            if !self.sources[index].is_done {
                self.due.push(Reverse((started(&stream).unwrap_or_default(), index)));
            }
        }
        Ok(())
    }

    /// Reads on until the source has an entry ready, or has no more.
    async fn fill(&mut self, index: usize) -> Result<(), Error> {
        let source = &mut self.sources[index];
        while source.ready.is_empty() && !source.is_done {
            // This is checked before reading, so that a writer found dead has nothing still to write.
            let is_live =
                (self.is_following || !source.begun.is_empty()) && source.cursor.is_live(&self.journal).await?;
            if !source
                .cursor
                .next(&self.journal, source.last_segment, &mut self.batch)
                .await?
            {
                if !(is_live && self.is_following) {
                    source.ready = source
                        .begun
                        .drain(..)
                        .map(|(_, entry)| entry.unfinished(if is_live { "running" } else { "unknown" }))
                        .collect();
                }
                source.is_done = source.cursor.is_closed;
                break;
            }
            for entry in self.batch.entries().filter_map(Entry::parse) {
                match entry.request_id() {
                    Some(id) if entry.kind == "begun" => {
                        source.begun.insert(id.into(), entry);
                    }
                    Some(id) => {
                        source.begun.shift_remove(id);
                        source.ready.push_back(entry);
                    }
                    None => source.ready.push_back(entry),
                }
            }
        }
        Ok(())
    }

    /// The next entry, or none at the end.
    pub async fn next(&mut self) -> Result<Option<Entry>, Error> {
        while let Some(Reverse((_, index))) = self.due.pop() {
            let entry = self.sources[index].ready.pop_front();
            self.fill(index).await?;
            match self.sources[index].ready.front() {
                Some(next) => self.due.push(Reverse((next.at.clone(), index))),
                None => self.sources[index].ready.shrink_to_fit(),
            }
            if entry.as_ref().is_some_and(&self.admits) {
                return Ok(entry);
            }
        }
        Ok(None)
    }

    /// All the entries that are left.
    pub async fn collect(mut self) -> Result<Vec<Entry>, Error> {
        let mut all = Vec::new();
        while let Some(entry) = self.next().await? {
            all.push(entry);
        }
        Ok(all)
    }
}
