//! Which of the journal's times can be believed, since a clock that was once wrong makes new entries look old.
//!
//! The order of the index and of each stream's batches is certain. A time that runs against that order
//! says nothing of an entry's age, and only a later time that fits the order does.

use jiff::{SignedDuration, Timestamp};

use crate::format::started;

/// Clocks are corrected by this much without having been wrong.
const TOLERANCE: SignedDuration = SignedDuration::from_mins(5);
/// The start of 2010. A clock that has lost its setting starts from an earlier year.
pub(crate) const EARLIEST: Timestamp = Timestamp::constant(1_262_304_000, 0);

pub(crate) struct Timeline {
    now: Timestamp,
    /// For each stream in the index's order, when it was listed.
    listed: Vec<Timestamp>,
    /// For each stream, the latest start up to its own, and the place of the stream that has it.
    floors: Vec<(Timestamp, usize)>,
}

impl Timeline {
    /// `began` is each stream's name and the time of its first record in the index.
    pub fn new(began: &[(String, String)], now: Timestamp) -> Self {
        let parse = |time: &str| time.parse().unwrap_or(Timestamp::MIN);
        let mut floor = (EARLIEST, 0);
        let mut floors = Vec::new();
        for (place, (stream, _)) in began.iter().enumerate() {
            let start = parse(&started(stream).unwrap_or_default());
            if (floor.0..=now).contains(&start) {
                floor = (start, place);
            }
            floors.push(floor);
        }
        Self {
            now,
            listed: began.iter().map(|(_, at)| parse(at)).collect(),
            floors,
        }
    }

    /// A time that no entry of the stream at this place can be older than.
    pub fn floor(&self, place: usize) -> Timestamp {
        self.floors[place].0
    }

    /// The place of the stream whose start gives [`Self::floor`] its value.
    pub fn witness(&self, place: usize) -> usize {
        self.floors[place].1
    }

    /// Whether `time` can be right for something that is known to have come after `floor`.
    pub fn is_believable(&self, time: Timestamp, floor: Timestamp) -> bool {
        time.duration_until(floor) <= TOLERANCE && self.now.duration_until(time) <= TOLERANCE
    }

    /// The first believable time at which a stream was listed after the one at this place.
    pub fn next_believable(&self, place: usize, floor: Timestamp) -> Option<Timestamp> {
        self.listed[place + 1..]
            .iter()
            .copied()
            .find(|time| *time >= floor && self.is_believable(*time, floor))
    }
}
