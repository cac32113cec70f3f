//! The one way that entries leave the journal.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use super::batch::{Batch, Cursor, span};
use super::changes::record_afresh;
use super::format::{Position, Segments, segment_name};
use super::timeline::{EARLIEST, Timeline};
use super::{Journal, Report, Writer};
use crate::error::AtPath;
use crate::{Error, clock, disk};

/// The index lets go of this many streams at a time, so that on a full disk each round makes room for the next.
const STREAMS_IN_A_ROUND: usize = 100;

/// What pruning did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// How many entries were deleted.
    pub entries: u64,
    /// How many streams keep older entries, in the segment that a running host is writing.
    pub streams_in_use: usize,
    /// How many streams keep entries whose age is not known, because the clock was wrong or their seals are damaged.
    pub streams_undated: usize,
}

/// What goes from the front of one stream.
#[derive(Clone)]
struct Cut {
    stream: String,
    /// Where the stream starts afterwards; nowhere, if all of it goes.
    start: Option<Position>,
    /// Whether the index has yet to be told that.
    has_moved: bool,
    /// How many bytes go from the segment that it then starts in.
    offset: u64,
    entries: u64,
}

/// Decides what is old enough to go.
struct Survey<'a> {
    journal: &'a Journal,
    report: &'a Report,
    segments: &'a Segments,
    timeline: Timeline,
    before: Timestamp,
    pruned: Pruned,
}

impl Journal {
    /// Deletes the batches sealed before `before`. The rest still verifies.
    pub fn prune(&self, before: Timestamp) -> Result<Pruned, Error> {
        let _lock = self.home.lock_everywhere("prune")?;
        // Pruning must not be a way to make damage vanish.
        let report = self.require_whole()?;
        let (index, segments) = (self.read_index(None)?, self.segments()?);
        let timeline = Timeline::new(&index.began, Timestamp::now());
        let mut survey =
            Survey { journal: self, report: &report, segments: &segments, timeline, before, pruned: Pruned::default() };
        let (mut cuts, mut gone, mut witnesses) = (Vec::new(), HashSet::new(), Vec::new());
        for (place, (stream, _)) in index.began.iter().enumerate() {
            let cut = survey.cut(place, stream, index.streams[stream].clone())?;
            match cut.start {
                Some(_) => witnesses.push(&index.began[survey.timeline.witness(place)].0),
                None => _ = gone.insert(stream.clone()),
            }
            survey.pruned.entries += cut.entries;
            cuts.push(cut);
        }
        // Acknowledged damage to the index can leave streams that it does not list.
        for stream in segments.keys().filter(|stream| !index.streams.contains_key(*stream)) {
            if let Some(cut) = survey.cut_unlisted(stream)? {
                survey.pruned.entries += cut.entries;
                gone.insert(stream.clone());
                cuts.push(cut);
            }
        }
        // The next prune needs these to know which times it can believe.
        for witness in witnesses {
            gone.remove(witness);
        }
        if !index.began.is_empty() {
            self.carry_out(cuts, &segments, &gone, before, survey.pruned.entries)?;
        }
        Ok(survey.pruned)
    }

    fn carry_out(
        &self,
        mut cuts: Vec<Cut>,
        segments: &Segments,
        gone: &HashSet<String>,
        before: Timestamp,
        entries: u64,
    ) -> Result<(), Error> {
        let (key, writer) = (self.signing_key()?, Writer::start(self.clone())?);
        // What is in force was recorded in entries that may be about to go.
        let record = || writer.sync_blocking().and_then(|()| record_afresh(&self.home, &writer));
        if entries > 0 {
            writer.append("pruned", |entry| _ = entry.value("before", &clock::format(before)).value("count", &entries));
        }
        // It is on record before anything goes, unless there is no room for that until afterwards.
        let is_recorded = entries == 0 || record().is_ok();

        // Whole streams go first, since cutting a segment takes room for a copy.
        cuts.sort_by_key(|cut| cut.start.is_some());
        for round in cuts.chunks(STREAMS_IN_A_ROUND) {
            // The index lets go first, so that a crash in between leaves a journal that verifies.
            let moved = round.iter().filter(|cut| cut.has_moved);
            let starts: Vec<_> = moved.map(|cut| (cut.stream.clone(), cut.start.clone())).collect();
            self.home.with_reserve(|| self.add_to_index(&key, &starts))?;
            round.iter().try_for_each(|cut| self.delete(cut, segments))?;
        }
        if !is_recorded {
            self.home.release_reserve();
            record()?;
        }
        match self.shrink_index(&key, gone) {
            // The next prune does it.
            Err(error) if error.is_full_disk() => {}
            shrunk => shrunk?,
        }
        self.home.keep_reserve();
        Ok(())
    }

    fn delete(&self, cut: &Cut, segments: &Segments) -> Result<(), Error> {
        let first_kept = cut.start.as_ref().map_or(u64::MAX, |start| start.segment);
        for segment in segments.get(&cut.stream).into_iter().flat_map(|segments| segments.keys()) {
            let name = segment_name(&cut.stream, *segment);
            if *segment < first_kept {
                self.with(&name, |shelf, name| shelf.remove(name))?;
            } else if *segment == first_kept && cut.offset > 0 {
                self.with(&name, |shelf, name| shelf.remove_start(name, cut.offset))?;
            }
        }
        Ok(())
    }

    /// Prunes, and returns how many entries went, unless some process of this home has done so within `period`.
    pub(crate) fn prune_if_due(&self, before: Timestamp, period: Duration) -> Result<u64, Error> {
        // Pruning reads the whole journal, and clients start a host for each conversation.
        let oldest = self.segments()?.keys().filter_map(|stream| super::stream::started(stream)).min();
        if oldest.is_none_or(|oldest| oldest >= clock::format(before)) {
            return Ok(0);
        }
        let path = self.home.data().join("locks/retention");
        let last = path.metadata().and_then(|stamp| stamp.modified()).ok().and_then(|last| last.elapsed().ok());
        if last.is_some_and(|age| age < period) {
            return Ok(0);
        }
        disk::open_append(&path).and_then(|stamp| stamp.set_modified(std::time::SystemTime::now())).at(&path)?;
        self.prune(before).map(|pruned| pruned.entries)
    }
}

impl Survey<'_> {
    /// The first of a stream's segments that a process is still writing.
    fn first_live_segment(&self, stream: &str, last: u64) -> Result<Option<u64>, Error> {
        // A writer holds its next segment before it lets go of the last.
        for segment in [last, last + 1, last + 2] {
            if Cursor::new(stream, segment).is_live(self.journal)? {
                return Ok(Some(segment));
            }
        }
        Ok(None)
    }

    /// Such a stream has no place among the others, so it goes only when all of it is old.
    fn cut_unlisted(&self, stream: &str) -> Result<Option<Cut>, Error> {
        let (first, last) = span(&self.segments[stream]);
        if self.report.acknowledging_streams.contains(stream) || self.first_live_segment(stream, last)?.is_some() {
            return Ok(None);
        }
        let (mut cursor, mut batch, mut entries) = (Cursor::new(stream, first), Batch::default(), 0);
        while cursor.next(self.journal, last, &mut batch)? {
            let sealed = self.report.seal_of(&batch).and_then(|seal| seal.at.parse::<Timestamp>().ok());
            if !sealed.is_some_and(|at| at < self.before && self.timeline.is_believable(at, EARLIEST)) {
                return Ok(None);
            }
            entries += batch.entries().len() as u64;
        }
        Ok(Some(Cut { stream: stream.into(), start: None, has_moved: false, offset: 0, entries }))
    }

    fn cut(&mut self, place: usize, stream: &str, start: Option<Position>) -> Result<Cut, Error> {
        let mut cut = Cut { stream: stream.into(), start: start.clone(), has_moved: false, offset: 0, entries: 0 };
        // An acknowledgement stays for good, so that `verify` goes on reporting it.
        let Some(start) = start.filter(|_| !self.report.acknowledging_streams.contains(stream)) else { return Ok(cut) };
        let last = self.segments.get(stream).map_or(0, |segments| span(segments).1).max(start.segment);
        let live = self.first_live_segment(stream, last)?;
        let (mut cursor, mut batch) = (Cursor::new(stream, start.segment), Batch::default());
        // `reached` runs ahead of `cut` by the last old batch, which must stay if undated ones follow it.
        let (mut reached, mut entries) = (cut.clone(), 0);
        let (mut floor, mut has_undated) = (self.timeline.floor(place), false);
        while cursor.next(self.journal, last, &mut batch)? {
            entries += batch.entries().len() as u64;
            let dated = self.report.seal_of(&batch).and_then(|seal| Some((seal.at.parse::<Timestamp>().ok()?, seal)));
            let Some((at, seal)) =
                dated.filter(|(at, seal)| seal.stream == stream && self.timeline.is_believable(*at, floor))
            else {
                has_undated = true;
                continue;
            };
            let is_live = live.is_some_and(|live| seal.position.segment >= live);
            if at >= self.before || is_live {
                self.pruned.streams_in_use += usize::from(at < self.before);
                self.pruned.streams_undated += usize::from(has_undated);
                return Ok(if has_undated { cut } else { reached });
            }
            cut = reached.clone();
            // A prune that was cut off leaves batches which the index has already let go.
            if seal.position.batch >= start.batch {
                (reached.start, reached.has_moved) = (Some(seal.next()), true);
            }
            (reached.offset, reached.entries) = (cursor.offset, entries);
            (floor, has_undated) = (floor.max(at), false);
        }
        let is_tail_old =
            !has_undated || self.timeline.next_believable(place, floor).is_some_and(|at| at < self.before);
        if live.is_none() && is_tail_old {
            return Ok(Cut { start: None, has_moved: true, entries, ..cut });
        }
        self.pruned.streams_undated += usize::from(has_undated);
        Ok(if has_undated { cut } else { reached })
    }
}
