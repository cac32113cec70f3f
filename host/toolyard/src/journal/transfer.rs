//! Copying a journal: into a backup, or into a cluster.

use std::io::{Read, SeekFrom};

use super::Journal;
use super::format::{Segments, segment_name};
use super::index::INDEX;
use crate::Error;
use crate::document::Document;

const PIECE_BYTES: u64 = 4 << 20;

impl Journal {
    /// A listing that no stream started or rotated during, so that each segment's size suits the next one's.
    fn steady_segments(&self) -> Result<Segments, Error> {
        let shape = |all: &Segments| -> Vec<_> {
            all.iter()
                .flat_map(|(stream, segments)| {
                    segments.iter().map(|(number, stored)| (stream.clone(), *number, stored.size > 0))
                })
                .collect()
        };
        loop {
            let (before, listing, after) = (self.segments()?, self.segments()?, self.segments()?);
            if shape(&before) == shape(&after) {
                return Ok(listing);
            }
        }
    }

    fn copy_file(&self, to: &Self, name: &str, contents: impl Read) -> Result<(), Error> {
        to.with(name, |shelf, name| {
            shelf.open(name)?.map_or(Ok(()), |_| shelf.remove(name))?;
            let (mut hold, mut contents, mut piece, mut at) = (shelf.hold(name)?, contents, Vec::new(), 0);
            while contents.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
                hold.append(at, &piece, false)?
                    .then_some(())
                    .ok_or_else(|| std::io::Error::other("it changed while it was being copied"))?;
                at += std::mem::take(&mut piece).len() as u64;
            }
            Ok(())
        })
    }

    fn copy_segments(&self, to: &Self, segments: &Segments) -> Result<(), Error> {
        for (stream, segments) in segments {
            for (number, stored) in segments {
                let name = segment_name(stream, *number);
                self.open(&name)?.map_or(Ok(()), |file| self.copy_file(to, &name, file.take(stored.size)))?;
            }
        }
        Ok(())
    }

    /// Copies the journal as it stands, damage and all, while hosts may be writing it. None may be pruning it.
    pub(crate) fn copy_into(&self, to: &Self) -> Result<(), Error> {
        // A stream is in the index before it has an entry, so it is in both of these or has none.
        let (index, segments) = loop {
            let (index, segments) = (self.index_bytes()?, self.steady_segments()?);
            if index == self.index_bytes()? {
                break (index, segments);
            }
        };
        self.copy_segments(to, &segments)?;
        if index.is_empty() { Ok(()) } else { self.copy_file(to, INDEX, &index[..]) }
    }

    /// Adds the streams of this journal to one that may have others, and returns how many entries they have.
    pub(crate) fn move_into(&self, to: &Self) -> Result<u64, Error> {
        let (report, mut streams) = (self.require_whole()?, self.read_index(None)?.streams);
        let Some(key) = self.existing_key()?.filter(|_| !streams.is_empty()) else { return Ok(0) };
        self.home.copy_document(Document::SigningKey, &to.home)?;
        if to.existing_key()?.is_none_or(|other| other != key) {
            return Err(Error::Journal(
                "of the cluster is signed by another key, so this home's cannot join it; copy \
                 one home, before any host starts"
                    .into(),
            ));
        }
        let _lock = to.home.lock_everywhere("prune")?;
        let (arrived, mut segments) = (to.read_index(None)?.streams, self.segments()?);
        streams.retain(|stream, _| !arrived.contains_key(stream));
        segments.retain(|stream, _| streams.contains_key(stream));
        self.copy_segments(to, &segments)?;
        let copies = to.segments()?;
        for (stream, segments) in &segments {
            for number in segments.keys() {
                let size = self.open(&segment_name(stream, *number))?.map(|mut file| file.seek(SeekFrom::End(0)).ok());
                if size.flatten() != copies.get(stream).and_then(|copies| copies.get(number)).map(|stored| stored.size)
                {
                    return Err(Error::Journal(format!("has a stream, {stream}, that did not arrive whole")));
                }
            }
        }
        let all = Vec::from_iter(streams);
        to.add_to_index(&key, &all)?;
        match to.require_whole()?.entries {
            count if count >= report.entries || !arrived.is_empty() => Ok(report.entries),
            count => Err(Error::Journal(format!("has {} entries, and {count} arrived", report.entries))),
        }
    }
}
