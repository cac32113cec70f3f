//! Copying a journal: into a backup, or into a cluster.

use toolyard_store::{Document, SegmentWriter};

use crate::format::{INDEX, Segments, segment_name};
use crate::{Error, Journal};

const PIECE_BYTES: u64 = 4 << 20;

/// Each segment, and whether it has anything in it.
fn shape(all: &Segments) -> Vec<(&String, u64, bool)> {
    let mut shape = Vec::new();
    for (stream, segments) in all {
        shape.extend(segments.iter().map(|(number, info)| (stream, *number, info.size > 0)));
    }
    shape
}

impl Journal {
    /// A listing that no stream started or rotated during, so that each segment's size suits the next one's.
    async fn steady_segments(&self) -> Result<Segments, Error> {
        loop {
            let before = self.segments().await?;
            let listing = self.segments().await?;
            let after = self.segments().await?;
            if shape(&before) == shape(&after) {
                return Ok(listing);
            }
        }
    }

    /// Makes an empty file, in place of any that an earlier try has left.
    async fn start_copy(&self, name: &str) -> Result<Box<dyn SegmentWriter>, Error> {
        if self.files().open(name).await?.is_some() {
            self.files().remove(name).await?;
        }
        Ok(self.files().hold(name).await?)
    }

    async fn add_to_copy(
        &self,
        name: &str,
        copy: &mut dyn SegmentWriter,
        at: u64,
        piece: Vec<u8>,
    ) -> Result<(), Error> {
        if !copy.append(at, piece.into(), false).await? {
            return Err(Error::Changed(self.files().place_of(name)));
        }
        Ok(())
    }

    /// Copies the first `size` bytes of a segment, if it is still there.
    async fn copy_segment(&self, target: &Self, name: &str, size: u64) -> Result<(), Error> {
        let Some(mut reader) = self.files().open(name).await? else {
            return Ok(());
        };
        let mut copy = target.start_copy(name).await?;
        let mut at = 0;
        loop {
            let piece = reader.read_at(at, PIECE_BYTES.min(size - at)).await?;
            let length = piece.len() as u64;
            if length == 0 {
                return Ok(());
            }
            target.add_to_copy(name, &mut *copy, at, piece).await?;
            at += length;
        }
    }

    async fn copy_segments(&self, target: &Self, segments: &Segments) -> Result<(), Error> {
        for (stream, segments) in segments {
            for (number, info) in segments {
                self.copy_segment(target, &segment_name(stream, *number), info.size)
                    .await?;
            }
        }
        Ok(())
    }

    /// Copies the journal as it stands, damage and all, while hosts may be writing it. None may be pruning it.
    pub async fn copy_into(&self, target: &Self) -> Result<(), Error> {
        // A stream is in the index before it has an entry, so every stream with entries is in both listings.
        let (index, segments) = loop {
            let index = self.index_bytes().await?;
            let segments = self.steady_segments().await?;
            if index == self.index_bytes().await? {
                break (index, segments);
            }
        };
        self.copy_segments(target, &segments).await?;
        if !index.is_empty() {
            let mut copy = target.start_copy(INDEX).await?;
            target.add_to_copy(INDEX, &mut *copy, 0, index).await?;
        }
        Ok(())
    }

    /// Adds the streams of this journal to one that may have others, and returns how many entries they have.
    pub async fn merge_into(&self, target: &Self) -> Result<u64, Error> {
        let expected = self.require_whole().await?.entries;
        let mut streams = self.read_index(None).await?.streams;
        let Some(key) = self.existing_key().await?.filter(|_| !streams.is_empty()) else {
            return Ok(0);
        };
        self.store.copy_document(Document::SigningKey, &*target.store).await?;
        if target.existing_key().await?.is_none_or(|other| other != key) {
            return Err(Error::OtherSigningKey);
        }
        let _lock = target.hold_off_pruning().await?;
        let already_there = target.read_index(None).await?.streams;
        let mut segments = self.segments().await?;
        streams.retain(|stream, _| !already_there.contains_key(stream));
        segments.retain(|stream, _| streams.contains_key(stream));
        self.copy_segments(target, &segments).await?;
        self.compare_sizes(&segments, &target.segments().await?).await?;
        target.add_to_index(&key, &Vec::from_iter(streams)).await?;
        let arrived = target.require_whole().await?.entries;
        if arrived < expected && already_there.is_empty() {
            return Err(Error::EntriesNotCopied { expected, arrived });
        }
        Ok(expected)
    }

    async fn compare_sizes(&self, originals: &Segments, copies: &Segments) -> Result<(), Error> {
        for (stream, segments) in originals {
            for number in segments.keys() {
                let size = self
                    .files()
                    .open(&segment_name(stream, *number))
                    .await?
                    .map(|reader| reader.size());
                if size
                    != copies
                        .get(stream)
                        .and_then(|copies| copies.get(number))
                        .map(|info| info.size)
                {
                    return Err(Error::StreamNotCopied(stream.clone()));
                }
            }
        }
        Ok(())
    }
}
