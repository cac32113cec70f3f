//! Entries from all streams, merged by time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Journal;
use super::batch::{Batch, Cursor, span};
use crate::{Error, Receipt, clock};

/// One entry of the journal.
#[derive(Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// When it was recorded, in RFC 3339.
    pub at: String,
    /// `tool_call`, `key_added` and so on.
    pub kind: String,
    /// For a call: `ok`, `error`, `refused`, `asked`, `cancelled`, `running` or `unknown`.
    pub outcome: Option<String>,
    /// For a call, its receipt.
    pub receipt: Option<Receipt>,
    /// The whole entry, as one line of JSON.
    #[serde(skip)]
    pub json: String,
}

impl Entry {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let json = str::from_utf8(line).ok()?;
        Some(Self { json: json.into(), ..serde_json::from_str(json).ok()? })
    }

    /// The id on the call's receipt.
    pub fn request_id(&self) -> Option<&str> {
        self.receipt.as_ref().map(|receipt| &*receipt.request_id)
    }

    /// A write that began and has no outcome, shown as the call that it was.
    pub(super) fn unfinished(self, outcome: &str) -> Self {
        let mut entry: Value = serde_json::from_str(&self.json).unwrap_or_default();
        (entry["kind"], entry["outcome"]) = (entry["of"].clone(), json!(outcome));
        entry.as_object_mut().map(|members| members.shift_remove("of"));
        Self::parse(entry.to_string().as_bytes()).unwrap_or(self)
    }
}

/// Which entries to show. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// At or after this time.
    pub since: Option<Timestamp>,
    /// Before this time.
    pub until: Option<Timestamp>,
    /// Of this kind.
    pub kind: Option<String>,
    /// By this user id.
    pub caller: Option<String>,
    /// To this server.
    pub server: Option<String>,
    /// To a tool that one of these matches.
    pub tool: Option<crate::Globs>,
    /// With this outcome.
    pub outcome: Option<String>,
}

impl Filter {
    pub(super) fn matcher(&self) -> impl Fn(&Entry) -> bool + Send + Sync + use<> {
        let (filter, since, until) = (self.clone(), self.since.map(clock::format), self.until.map(clock::format));
        let is = |wanted: &Option<String>, found: Option<&String>| wanted.is_none() || wanted.as_ref() == found;
        move |entry| {
            let receipt = entry.receipt.as_ref();
            since.as_ref().is_none_or(|since| entry.at >= *since)
                && until.as_ref().is_none_or(|until| entry.at < *until)
                && is(&filter.kind, Some(&entry.kind))
                && is(&filter.caller, receipt.and_then(|receipt| receipt.caller.as_ref()))
                && is(&filter.server, receipt.and_then(|receipt| receipt.server.as_ref()))
                && is(&filter.outcome, entry.outcome.as_ref())
                && filter
                    .tool
                    .as_ref()
                    .is_none_or(|globs| receipt.is_some_and(|receipt| globs.matches_name(&receipt.tool)))
        }
    }
}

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

struct Source {
    cursor: Cursor,
    last_segment: u64,
    ready: VecDeque<Entry>,
    begun: IndexMap<String, Entry>,
    is_done: bool,
}

impl Journal {
    /// The entries that `filter` admits.
    pub fn entries(&self, filter: Filter) -> Result<Entries, Error> {
        self.open_entries(filter, false)
    }

    /// Like [`Self::entries`], for use with [`Entries::refresh`]: a write that is still running
    /// is held back until it ends.
    pub fn follow(&self, filter: Filter) -> Result<Entries, Error> {
        self.open_entries(filter, true)
    }

    fn open_entries(&self, filter: Filter, is_following: bool) -> Result<Entries, Error> {
        let (since, admits) = (filter.since, Box::new(filter.matcher()));
        let (sources, by_stream, due, batch) = Default::default();
        let mut entries =
            Entries { journal: self.clone(), since, admits, is_following, sources, by_stream, due, batch };
        entries.refresh().map(|()| entries)
    }
}

impl Entries {
    /// Once the iterator has ended, looks for entries written since.
    pub fn refresh(&mut self) -> Result<(), Error> {
        self.due.clear();
        for (stream, segments) in self.journal.segments()? {
            let (mut first, last) = span(&segments);
            let index = *self.by_stream.entry(stream.clone()).or_insert(self.sources.len());
            if index == self.sources.len() {
                let is_too_old = |stored: &super::shelf::Stored| self.since.is_some_and(|since| stored.written < since);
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
                self.due.push(Reverse((super::stream::started(&stream).unwrap_or_default(), index)));
            }
        }
        Ok(())
    }

    /// Reads on until the source has an entry ready, or has no more.
    fn fill(&mut self, index: usize) -> Result<(), Error> {
        let source = &mut self.sources[index];
        while source.ready.is_empty() && !source.is_done {
            // Asked before reading, so that a writer found dead has nothing still to write.
            let is_live = (self.is_following || !source.begun.is_empty()) && source.cursor.is_live(&self.journal)?;
            if !source.cursor.next(&self.journal, source.last_segment, &mut self.batch)? {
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
                    Some(id) if entry.kind == "begun" => _ = source.begun.insert(id.into(), entry),
                    id => {
                        id.map(|id| source.begun.shift_remove(id));
                        source.ready.push_back(entry);
                    }
                }
            }
        }
        Ok(())
    }
}

impl Iterator for Entries {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Reverse((_, index)) = self.due.pop()?;
            let entry = self.sources[index].ready.pop_front();
            if let Err(error) = self.fill(index) {
                return Some(Err(error));
            }
            match self.sources[index].ready.front() {
                Some(next) => self.due.push(Reverse((next.at.clone(), index))),
                None => self.sources[index].ready.shrink_to_fit(),
            }
            if let Some(entry) = entry.filter(|entry| (self.admits)(entry)) {
                return Some(Ok(entry));
            }
        }
    }
}
