//! The one way that entries leave the journal.

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use toolyard_disk::{self as disk, AtPath};
use toolyard_store::{Reserve, blocking};

use crate::batch::Batch;
use crate::cursor::Cursor;
use crate::format::{Position, Segments, segment_name, span, started};
use crate::timeline::{EARLIEST, Timeline};
use crate::{Error, Journal, Report, Writer, clock};

/// The index lets go of this many streams at a time, so that on a full disk each round makes room for the next.
const STREAMS_IN_A_ROUND: usize = 100;

/// Journals all that is in force, such as keys and grants, since the entries that recorded it may be about to go.
#[async_trait]
pub trait StateRecorder: Sync {
    /// Why it can fail.
    type Error: From<Error> + Send;

    /// Appends the entries, and waits until they are stored.
    async fn record_afresh(&self, writer: &Writer) -> Result<(), Self::Error>;
}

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
    /// Whether the new start has yet to be recorded in the index.
    has_moved: bool,
    /// How many bytes go from the segment that it then starts in.
    offset: u64,
    entries: u64,
}

/// Decides what is old enough to go.
struct Planner<'a> {
    journal: &'a Journal,
    report: &'a Report,
    segments: &'a Segments,
    timeline: Timeline,
    before: Timestamp,
    pruned: Pruned,
}

impl Journal {
    /// Deletes the batches sealed before `before`, and the recordings that are as old. The rest still verifies.
    pub async fn prune<S: StateRecorder>(&self, before: Timestamp, state: &S) -> Result<Pruned, S::Error> {
        let _lock = self.hold_off_pruning().await?;
        // Pruning must not be a way to make damage vanish.
        let report = self.require_whole().await?;
        let index = self.read_index(None).await?;
        let segments = self.segments().await?;
        let timeline = Timeline::new(&index.began, Timestamp::now());
        let mut planner = Planner {
            journal: self,
            report: &report,
            segments: &segments,
            timeline,
            before,
            pruned: Pruned::default(),
        };
        let mut cuts = Vec::new();
        let mut gone = HashSet::new();
        let mut witnesses = Vec::new();
        for (place, (stream, _)) in index.began.iter().enumerate() {
            let cut = planner.cut(place, stream, index.streams[stream].clone()).await?;
            match cut.start {
                Some(_) => witnesses.push(&index.began[planner.timeline.witness(place)].0),
                None => {
                    gone.insert(stream.clone());
                }
            }
            planner.pruned.entries += cut.entries;
            cuts.push(cut);
        }
        // Acknowledged damage to the index can leave streams that it does not list.
        for stream in segments.keys() {
            if !index.streams.contains_key(stream)
                && let Some(cut) = planner.cut_unlisted(stream).await?
            {
                planner.pruned.entries += cut.entries;
                gone.insert(stream.clone());
                cuts.push(cut);
            }
        }
        // The next prune needs these streams' records to know which times it can believe.
        for witness in witnesses {
            gone.remove(witness);
        }
        if !index.began.is_empty() {
            let writer = Writer::start(self.clone())?;
            if planner.pruned.entries > 0 {
                writer.append("pruned", |entry| {
                    entry
                        .value("before", &clock::format(before))
                        .value("count", &planner.pruned.entries)
                        .optional("by", self.author.as_deref());
                });
            }
            let recorder = (planner.pruned.entries > 0).then_some(state);
            let done = self.carry_out(cuts, &segments, &gone, &writer, recorder).await;
            writer.close().await;
            done?;
        }
        self.erase(Some(before), None).await?;
        Ok(planner.pruned)
    }

    /// Makes the cuts. `state` is given only if entries will be deleted, and is then recorded afresh.
    async fn carry_out<S: StateRecorder>(
        &self,
        mut cuts: Vec<Cut>,
        segments: &Segments,
        gone: &HashSet<String>,
        writer: &Writer,
        state: Option<&S>,
    ) -> Result<(), S::Error> {
        let key = self.signing_key().await?;
        let record = || async {
            let Some(state) = state else { return Ok(()) };
            writer.sync().await?;
            state.record_afresh(writer).await
        };
        // The prune is on record before anything goes, unless there is no room for that until afterwards.
        let is_recorded = record().await.is_ok();

        // Whole streams go first, since cutting a segment takes room for a copy.
        cuts.sort_by_key(|cut| cut.start.is_some());
        for round in cuts.chunks(STREAMS_IN_A_ROUND) {
            // The index lets go first, so that a crash in between leaves a journal that verifies.
            let starts: Vec<_> = round
                .iter()
                .filter(|cut| cut.has_moved)
                .map(|cut| (cut.stream.clone(), cut.start.clone()))
                .collect();
            self.with_reserve(|| self.add_to_index(&key, &starts)).await?;
            for cut in round {
                self.delete(cut, segments).await?;
            }
        }
        if !is_recorded {
            self.on_reserve(Reserve::release).await;
            record().await?;
        }
        match self.shrink_index(&key, gone).await {
            // The next prune shrinks the index.
            Err(error) if error.is_full_disk() => {}
            shrunk => shrunk?,
        }
        self.on_reserve(Reserve::keep).await;
        Ok(())
    }

    async fn delete(&self, cut: &Cut, segments: &Segments) -> Result<(), Error> {
        let Some(segments) = segments.get(&cut.stream) else {
            return Ok(());
        };
        let first_kept = cut.start.as_ref().map_or(u64::MAX, |start| start.segment);
        for &segment in segments.keys() {
            let name = segment_name(&cut.stream, segment);
            if segment < first_kept {
                self.files().remove(&name).await?;
            } else if segment == first_kept && cut.offset > 0 {
                self.files().remove_start(&name, cut.offset).await?;
            }
        }
        Ok(())
    }

    /// Says whether something may be older than `before`, and no process of this home was told so within `period`.
    ///
    /// Pruning reads the whole journal, and clients start a host for each conversation.
    pub async fn claim_pruning(&self, before: Timestamp, period: Duration) -> Result<bool, Error> {
        let oldest = self.segments().await?.keys().filter_map(|stream| started(stream)).min();
        if oldest.is_none_or(|oldest| oldest >= clock::format(before)) {
            return Ok(false);
        }
        let path = self.home.lock_file("retention");
        blocking(move || {
            let age = path
                .metadata()
                .and_then(|stamp| stamp.modified())
                .ok()
                .and_then(|last| last.elapsed().ok());
            if age.is_some_and(|age| age < period) {
                return Ok(false);
            }
            disk::open_private(&path)
                .and_then(|stamp| stamp.set_modified(std::time::SystemTime::now()))
                .at(&path)?;
            Ok(true)
        })
        .await
    }
}

impl Planner<'_> {
    /// The first of a stream's segments that a process is still writing.
    async fn first_live_segment(&self, stream: &str, last: u64) -> Result<Option<u64>, Error> {
        // A writer holds its next segment before it lets go of the last.
        for segment in [last, last + 1, last + 2] {
            if Cursor::new(stream, segment).is_live(self.journal).await? {
                return Ok(Some(segment));
            }
        }
        Ok(None)
    }

    /// A stream that the index does not list has no place in the timeline, so it goes only when all of it is old.
    async fn cut_unlisted(&self, stream: &str) -> Result<Option<Cut>, Error> {
        let (first, last) = span(&self.segments[stream]);
        if self.report.acknowledging_streams.contains(stream) || self.first_live_segment(stream, last).await?.is_some()
        {
            return Ok(None);
        }
        let mut cursor = Cursor::new(stream, first);
        let mut batch = Batch::default();
        let mut entries = 0;
        while cursor.next(self.journal, last, &mut batch).await? {
            let sealed = self
                .report
                .seal_of(&batch)
                .and_then(|seal| seal.at.parse::<Timestamp>().ok());
            if !sealed.is_some_and(|at| at < self.before && self.timeline.is_believable(at, EARLIEST)) {
                return Ok(None);
            }
            entries += batch.entries().len() as u64;
        }
        Ok(Some(Cut {
            stream: stream.into(),
            start: None,
            has_moved: false,
            offset: 0,
            entries,
        }))
    }

    async fn cut(&mut self, place: usize, stream: &str, start: Option<Position>) -> Result<Cut, Error> {
        let mut cut = Cut {
            stream: stream.into(),
            start: start.clone(),
            has_moved: false,
            offset: 0,
            entries: 0,
        };
        // An acknowledgement stays for good, so that `verify` goes on reporting it.
        let Some(start) = start.filter(|_| !self.report.acknowledging_streams.contains(stream)) else {
            return Ok(cut);
        };
        let last = self
            .segments
            .get(stream)
            .map_or(0, |segments| span(segments).1)
            .max(start.segment);
        let live = self.first_live_segment(stream, last).await?;
        let mut cursor = Cursor::new(stream, start.segment);
        let mut batch = Batch::default();
        // `reached` runs ahead of `cut` by the last old batch, which must stay if undated ones follow it.
        let mut reached = cut.clone();
        let mut entries = 0;
        let mut floor = self.timeline.floor(place);
        let mut has_undated = false;
        while cursor.next(self.journal, last, &mut batch).await? {
            entries += batch.entries().len() as u64;
            let dated = self
                .report
                .seal_of(&batch)
                .and_then(|seal| Some((seal.at.parse::<Timestamp>().ok()?, seal)));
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
                reached.start = Some(seal.next());
                reached.has_moved = true;
            }
            reached.offset = cursor.offset;
            reached.entries = entries;
            floor = floor.max(at);
            has_undated = false;
        }
        let is_tail_old = !has_undated
            || self
                .timeline
                .next_believable(place, floor)
                .is_some_and(|at| at < self.before);
        if live.is_none() && is_tail_old {
            return Ok(Cut {
                start: None,
                has_moved: true,
                entries,
                ..cut
            });
        }
        self.pruned.streams_undated += usize::from(has_undated);
        Ok(if has_undated { cut } else { reached })
    }
}
