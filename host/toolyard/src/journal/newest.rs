//! The newest entries, read from the ends of the streams.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use super::batch::Cursor;
use super::format::SEAL_START;
use super::{Entry, Filter, Journal};
use crate::error::AtPath;
use crate::{Error, clock};

const BLOCK_BYTES: u64 = 256 << 10;

/// Hands over a file's lines from last to first, for as long as `visit` wants more.
fn lines_backwards(mut file: File, mut visit: impl FnMut(&[u8]) -> bool) -> io::Result<bool> {
    let (mut end, mut carried) = (file.metadata()?.len(), Vec::new());
    while end > 0 {
        let start = file.seek(SeekFrom::Start(end.saturating_sub(BLOCK_BYTES)))?;
        let mut block = vec![0; (end - start) as usize];
        file.read_exact(&mut block)?;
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
        let written = |stream: &str, segment: u64| {
            self.segment_path(stream, segment).metadata().and_then(|metadata| metadata.modified()).ok()
        };
        let mut streams: Vec<_> = self
            .segments()?
            .into_iter()
            .map(|(stream, segments)| {
                (segments.keys().filter_map(|segment| written(&stream, *segment)).max(), stream, segments)
            })
            .collect();
        streams.sort_by_key(|(written, ..)| std::cmp::Reverse(*written));
        // What a line must hold to be worth parsing.
        let needles: Vec<_> = [Some(text), filter.server.as_deref(), filter.caller.as_deref()]
            .into_iter()
            .flatten()
            .map(memchr::memmem::Finder::new)
            .collect();
        let outcome = filter.outcome.as_ref().map(|outcome| format!(r#""outcome":"{outcome}""#));
        let (is_write, admits, mut found) =
            (memchr::memmem::Finder::new(r#""action":"write""#), filter.matcher(), Vec::<Entry>::new());

        for (written, stream, segments) in streams {
            let floor = found.get(limit.saturating_sub(1)).map(|entry| entry.at.clone());
            // A file's time can lag the clock a little.
            let written = written
                .and_then(|time| jiff::Timestamp::try_from(time + std::time::Duration::from_secs(2)).ok())
                .map(clock::format);
            if floor.is_some() && written < floor {
                break;
            }
            let is_live = segments.keys().any(|segment| Cursor::new(&stream, *segment).is_live(self));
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
                found.extend(Some(entry).filter(|entry| admits(entry) && entry.json.contains(text)));
                found.len() < enough && !is_past_the_floor
            };
            for segment in segments.keys().rev() {
                let path = self.segment_path(&stream, *segment);
                if !File::open(&path).and_then(|file| lines_backwards(file, &mut visit)).at(&path)? {
                    break;
                }
            }
            found.sort_by(|a, b| b.at.cmp(&a.at));
            found.truncate(limit);
        }
        Ok(found)
    }
}
