//! The newest entries, read from the ends of the streams.

use std::collections::HashSet;
use std::io::{self, Read, SeekFrom};

use super::batch::Cursor;
use super::format::{SEAL_START, segment_name};
use super::shelf::Reader;
use super::{Entry, Filter, Journal};

use crate::{Error, clock};

const BLOCK_BYTES: u64 = 256 << 10;

/// Hands over a file's lines from last to first, for as long as `visit` wants more.
fn lines_backwards(mut file: Box<dyn Reader>, mut visit: impl FnMut(&[u8]) -> bool) -> io::Result<bool> {
    let (mut end, mut carried) = (file.seek(SeekFrom::End(0))?, Vec::new());
    while end > 0 {
        let start = file.seek(SeekFrom::Start(end.saturating_sub(BLOCK_BYTES)))?;
        let mut block = Vec::with_capacity((end - start) as usize);
        file.by_ref().take(end - start).read_to_end(&mut block)?;
        block.append(&mut carried);
        let mut line_end = block.len();
        for newline in memchr::memrchr_iter(b'\n', &block) {
            if !visit(&block[newline + 1..line_end]) {
                return Ok(false);
            }
            line_end = newline;
        }
        block.truncate(line_end);
        (end, carried) = (start, block);
    }
    Ok(visit(&carried))
}

impl Journal {
    /// Up to `limit` entries that `filter` admits and that hold `text`, newest first.
    pub fn newest(&self, filter: &Filter, text: &str, limit: usize) -> Result<Vec<Entry>, Error> {
        let mut streams: Vec<_> = self
            .segments()?
            .into_iter()
            .map(|(stream, segments)| (segments.values().map(|stored| stored.written).max(), stream, segments))
            .collect();
        streams.sort_by_key(|(written, ..)| std::cmp::Reverse(*written));
        // What a line must hold to be worth parsing.
        let names = filter.server.iter().chain(&filter.caller).map(|name| serde_json::json!(name).to_string());
        let needles: Vec<_> =
            names.chain([text.into()]).map(|needle| memchr::memmem::Finder::new(&needle).into_owned()).collect();
        let outcome = filter.outcome.as_ref().map(|outcome| format!(r#""outcome":"{outcome}""#));
        let (is_write, admits, mut found) =
            (memchr::memmem::Finder::new(r#""action":"write""#), filter.matcher(), Vec::<(Entry, String)>::new());

        for (written, stream, segments) in streams {
            let floor = found.get(limit.saturating_sub(1)).map(|(entry, _)| entry.at.clone());
            let written = written.map(clock::format);
            if floor.is_some() && written < floor {
                break;
            }
            let is_live = Cursor::new(&stream, super::batch::span(&segments).1).is_live(self)?
                || Cursor::new(&stream, segments.keys().copied().max().unwrap_or(1)).is_live(self)?;
            let (mut is_sealed, mut finished, enough) = (false, HashSet::new(), found.len() + limit);
            let mut visit = |line: &[u8]| {
                is_sealed |= line.starts_with(SEAL_START);
                let is_candidate = needles.iter().all(|needle| needle.find(line).is_some())
                    && outcome.as_ref().is_none_or(|outcome| memchr::memmem::find(line, outcome.as_bytes()).is_some());
                let Some(entry) =
                    (is_sealed && !line.starts_with(SEAL_START) && (is_candidate || is_write.find(line).is_some()))
                        .then(|| Entry::parse(line))
                        .flatten()
                else {
                    return true;
                };
                let id = entry.request_id().map(str::to_owned).filter(|_| is_write.find(line).is_some());
                let entry = match id {
                    Some(id) if entry.kind == "begun" && finished.remove(&id) => return true,
                    Some(_) if entry.kind == "begun" => entry.unfinished(if is_live { "running" } else { "unknown" }),
                    id => {
                        finished.extend(id);
                        entry
                    }
                };
                let is_past_the_floor = floor.as_ref().is_some_and(|floor| entry.at < *floor);
                found.extend(
                    Some(entry)
                        .filter(|entry| admits(entry) && entry.json.contains(text))
                        .map(|entry| (entry, stream.clone())),
                );
                found.len() < enough && !is_past_the_floor
            };
            for segment in segments.keys().rev() {
                let read = |shelf: &dyn super::shelf::Shelf, name: &str| {
                    shelf.open(name)?.map_or(Ok(true), |file| lines_backwards(file, &mut visit))
                };
                if !self.with(&segment_name(&stream, *segment), read)? {
                    break;
                }
            }
            // Ties go by stream, as they do when reading forwards.
            found.sort_by(|(a, a_stream), (b, b_stream)| (&b.at, b_stream).cmp(&(&a.at, a_stream)));
            found.truncate(limit);
        }
        Ok(found.into_iter().map(|(entry, _)| entry).collect())
    }
}
