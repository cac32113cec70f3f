//! The one way that entries leave the journal.

use jiff::Timestamp;

use super::batch::{Batch, Cursor, span};
use super::format::segment_name;
use super::{Journal, Writer};
use crate::{Error, clock};

/// What pruning did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// How many entries were deleted.
    pub entries: u64,
    /// How many streams keep older entries, in the segment that a running host is writing.
    pub streams_in_use: usize,
}

impl Journal {
    /// Deletes the batches sealed before `before`. The rest still verifies.
    pub fn prune(&self, before: Timestamp) -> Result<Pruned, Error> {
        let _lock = self.home.lock_everywhere("prune")?;
        // Pruning must not be a way to make damage vanish.
        self.require_whole()?;
        let (before, segments, mut pruned) = (clock::format(before), self.segments()?, Pruned::default());
        let (mut starts, mut cuts, mut batch) = (Vec::new(), Vec::new(), Batch::default());
        for (stream, start) in self.read_index(None)?.streams {
            let Some(mut start) = start else {
                cuts.push((stream, u64::MAX, 0));
                continue;
            };
            let (first_batch, last) = (start.batch, segments.get(&stream).map_or(0, |segments| span(segments).1));
            let mut cursor = Cursor::new(&stream, start.segment);
            let (is_all_old, offset) = loop {
                let offset = cursor.offset;
                let is_live = offset == 0 && cursor.is_live(self)?;
                let seal =
                    cursor.next(self, last, &mut batch)?.then(|| batch.seal()).flatten().map(|line| line.seal.body);
                match seal {
                    Some(seal) if seal.at < before && !is_live => {
                        pruned.entries += seal.count as u64;
                        start = if seal.position.batch >= start.batch { seal.next() } else { start };
                    }
                    _ => {
                        pruned.streams_in_use += usize::from(seal.as_ref().is_some_and(|seal| seal.at < before));
                        break (seal.is_none() && !is_live, offset);
                    }
                }
            };
            cuts.push((stream.clone(), if is_all_old { u64::MAX } else { start.segment }, offset));
            if is_all_old || start.batch > first_batch {
                starts.push((stream, (!is_all_old).then_some(start)));
            }
        }

        // The index lets go first, so that a crash in between leaves a journal that verifies.
        if !starts.is_empty() {
            self.add_to_index(&self.signing_key()?, &starts)?;
        }
        for (stream, first_kept, offset) in cuts {
            for segment in segments.get(&stream).into_iter().flat_map(|segments| segments.keys()) {
                let name = segment_name(&stream, *segment);
                if *segment < first_kept {
                    self.with(&name, |shelf, name| shelf.remove(name))?;
                } else if *segment == first_kept && offset > 0 {
                    self.with(&name, |shelf, name| shelf.remove_start(name, offset))?;
                }
            }
        }
        if pruned.entries > 0 {
            let writer = Writer::start(self.clone())?;
            writer.append("pruned", |entry| _ = entry.value("before", &before).value("count", &pruned.entries));
            // What is in force was recorded in entries that may now be gone.
            super::changes::record_afresh(&self.home, &writer)?;
        }
        Ok(pruned)
    }
}
