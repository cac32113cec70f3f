//! The newest entries, read from the ends of the streams.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;

use memchr::memmem::Finder;
use regex::bytes::Regex;
use toolyard_store::{SegmentInfo, SegmentReader};

use crate::cursor::Cursor;
use crate::format::{SEAL_START, segment_name, span};
use crate::search::Words;
use crate::{Entry, Error, Filter, Journal, clock};

const BLOCK_BYTES: u64 = 256 << 10;
const REQUEST_ID_LENGTH: usize = 36;

/// What is looked for, and what has been found so far.
struct Search {
    admits: Box<dyn Fn(&Entry) -> bool + Send + Sync>,
    words: Words,
    /// A line is worth parsing only if it holds all of these, or is about a write.
    needles: Vec<Regex>,
    write: Finder<'static>,
    /// Each entry with its stream.
    found: Vec<(Entry, String)>,
}

/// Where the search stands in one stream, which it reads backwards.
struct StreamScan {
    stream: String,
    is_live: bool,
    /// The lines after the last seal do not count yet.
    has_seen_a_seal: bool,
    /// The writes whose outcomes have been seen, and whose beginnings have not.
    finished: HashSet<String>,
    /// The scan ends at this time, because enough newer entries have been found already.
    floor: Option<String>,
    /// The scan ends when this many entries have been found in all streams together.
    enough: usize,
}

impl Search {
    fn new(filter: &Filter, text: &str) -> Self {
        let names = filter
            .server
            .iter()
            .chain(&filter.caller)
            .map(|name| serde_json::json!(name).to_string());
        let outcome = filter
            .outcome
            .as_ref()
            .map(|outcome| format!(r#""outcome":"{outcome}""#));
        let exact = names.chain(outcome).chain(filter.request_id.clone());
        let exact = exact.filter_map(|needle| Regex::new(&regex::escape(&needle)).ok());
        let words = Words::new(text);
        Self {
            admits: Box::new(filter.matcher()),
            needles: exact.chain(words.needles()).collect(),
            words,
            write: Finder::new(r#""action":"write""#),
            found: Vec::new(),
        }
    }

    fn visit(&mut self, scan: &mut StreamScan, line: &[u8]) -> ControlFlow<()> {
        let Some(entry) = self.read(scan, line) else {
            return ControlFlow::Continue(());
        };
        let is_past_the_floor = scan.floor.as_ref().is_some_and(|floor| entry.at < *floor);
        if (self.admits)(&entry) && self.words.are_in(&entry) {
            self.found.push((entry, scan.stream.clone()));
        }
        if is_past_the_floor || self.found.len() >= scan.enough {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    /// The entry on this line, if it could be one that is wanted.
    fn read(&self, scan: &mut StreamScan, line: &[u8]) -> Option<Entry> {
        if line.starts_with(SEAL_START) {
            scan.has_seen_a_seal = true;
            return None;
        }
        let is_write = self.write.find(line).is_some();
        if !scan.has_seen_a_seal || !is_write && self.lacks_a_needle(line) {
            return None;
        }
        let entry = Entry::parse(line)?;
        let Some(id) = entry.request_id().filter(|_| is_write) else {
            return Some(entry);
        };
        if entry.kind != "begun" {
            scan.finished.insert(id.into());
            return Some(entry);
        }
        if scan.finished.remove(id) {
            return None;
        }
        Some(entry.unfinished(if scan.is_live { "running" } else { "unknown" }))
    }

    /// Visits whole lines from last to first.
    fn visit_lines(&mut self, scan: &mut StreamScan, lines: &[u8]) -> ControlFlow<()> {
        // One search of all the lines together costs far less than a search of each.
        if scan.has_seen_a_seal && self.lacks_a_needle(lines) && self.write.find(lines).is_none() {
            return ControlFlow::Continue(());
        }
        let mut line_end = lines.len();
        for newline in memchr::memrchr_iter(b'\n', lines) {
            self.visit(scan, &lines[newline + 1..line_end])?;
            line_end = newline;
        }
        self.visit(scan, &lines[..line_end])
    }

    fn lacks_a_needle(&self, bytes: &[u8]) -> bool {
        self.needles.iter().any(|needle| !needle.is_match(bytes))
    }

    /// Visits a segment's lines from last to first.
    async fn scan(&mut self, scan: &mut StreamScan, reader: &mut dyn SegmentReader) -> Result<ControlFlow<()>, Error> {
        let mut end = reader.size();
        let mut block_bytes = BLOCK_BYTES;
        while end > block_bytes {
            let start = end - block_bytes;
            let block = reader.read_at(start, block_bytes).await?;
            // What comes before the first newline ends a line that the next block holds whole.
            let Some(newline) = memchr::memchr(b'\n', &block) else {
                block_bytes *= 2;
                continue;
            };
            if self.visit_lines(scan, &block[newline + 1..]).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            end = start + newline as u64;
        }
        Ok(self.visit_lines(scan, &reader.read_at(0, end).await?))
    }
}

impl Journal {
    /// The call whose request id is `id`, or starts with it.
    pub async fn find(&self, id: &str) -> Result<Entry, Error> {
        let id = id.trim().to_lowercase();
        if id.is_empty() {
            return Err(Error::NoSuchCall(id));
        }
        let is_whole = id.len() >= REQUEST_ID_LENGTH;
        let filter = Filter {
            request_id: Some(id.clone()),
            ..Filter::default()
        };
        let mut found = self.newest(&filter, "", if is_whole { 1 } else { 2 }).await?;
        if found.len() > 1 {
            return Err(Error::SeveralCalls(id));
        }
        found.pop().ok_or(Error::NoSuchCall(id))
    }

    /// Up to `limit` entries that `filter` admits and that hold each word of `text`, newest first.
    pub async fn newest(&self, filter: &Filter, text: &str, limit: usize) -> Result<Vec<Entry>, Error> {
        let last_written = |segments: &BTreeMap<u64, SegmentInfo>| segments.values().map(|info| info.written).max();
        let mut streams = Vec::from_iter(self.segments().await?);
        streams.sort_by_cached_key(|(_, segments)| std::cmp::Reverse(last_written(segments)));
        let mut search = Search::new(filter, text);
        for (stream, segments) in streams {
            let floor = search
                .found
                .get(limit.saturating_sub(1))
                .map(|(entry, _)| entry.at.clone());
            if floor.is_some() && last_written(&segments).map(clock::format) < floor {
                break;
            }
            let highest = segments.keys().copied().max().unwrap_or(1);
            let is_live = Cursor::new(&stream, span(&segments).1).is_live(self).await?
                || Cursor::new(&stream, highest).is_live(self).await?;
            let enough = search.found.len() + limit;
            let mut scan = StreamScan {
                stream,
                is_live,
                has_seen_a_seal: false,
                finished: HashSet::new(),
                floor,
                enough,
            };
            for segment in segments.keys().rev() {
                if let Some(mut reader) = self.files().open(&segment_name(&scan.stream, *segment)).await?
                    && search.scan(&mut scan, &mut *reader).await?.is_break()
                {
                    break;
                }
            }
            // Ties go by stream, as they do when reading forwards.
            search
                .found
                .sort_by(|(a, a_stream), (b, b_stream)| (&b.at, b_stream).cmp(&(&a.at, a_stream)));
            search.found.truncate(limit);
        }
        Ok(search.found.into_iter().map(|(entry, _)| entry).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Writer;

    #[tokio::test]
    async fn a_search_finds_every_match_whatever_the_blocks_cut() {
        let home = tempfile::tempdir().unwrap();
        let journal = Journal::in_home(home.path());
        let writer = Writer::start(journal.clone()).unwrap();
        for number in 0..5_000_usize {
            // Some lines are longer than a block, and some blocks hold no match.
            let length = if number % 1_999 == 7 {
                3 * BLOCK_BYTES as usize
            } else {
                number % 700
            };
            let word = if number % 3 == 1 && !(2_500..4_000).contains(&number) {
                "wanted"
            } else {
                "other"
            };
            writer.append("note", |entry| {
                entry.text("word", word).text("padding", &*"x".repeat(length));
            });
        }
        writer.close().await;
        let mut all = journal
            .entries(Filter::default())
            .await
            .unwrap()
            .collect()
            .await
            .unwrap();
        all.retain(|entry| entry.json.contains("wanted"));
        let mut found = journal.newest(&Filter::default(), "wanted", 5_000).await.unwrap();
        found.reverse();
        let lines = |entries: Vec<Entry>| Vec::from_iter(entries.into_iter().map(|entry| entry.json));
        assert_eq!(all.len(), 1_167);
        assert!(lines(found) == lines(all));
    }
}
