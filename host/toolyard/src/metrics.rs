//! Calls, errors and latency, counted as they happen, so that nothing has to read the journal.

mod history;
mod prometheus;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use history::Range;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::name::PluginName;

/// The upper ends of the bands of latency, in microseconds. A last band has none.
const BANDS: [u64; 15] = [
    100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    10_000_000,
];

#[derive(Clone, Copy, Default)]
struct Band {
    calls: u64,
    errors: u64,
    micros: u64,
}

impl Band {
    fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            errors: self.errors + other.errors,
            micros: self.micros + other.micros,
        }
    }
}

#[derive(Clone, Default)]
struct Tally([Band; BANDS.len() + 1]);

impl Tally {
    fn add(&mut self, index: usize, band: Band) {
        if let Some(sum) = self.0.get_mut(index) {
            *sum = sum.plus(band);
        }
    }

    fn total(&self) -> Band {
        self.0.iter().copied().fold(Band::default(), Band::plus)
    }

    /// Adds the metrics to `labels`. The 95th percentile is the mean of the band that it falls in.
    fn describe(&self, mut labels: Value) -> Value {
        let total = self.total();
        let mean_ms = |band: &Band| (band.calls > 0).then(|| (band.micros / band.calls) as f64 / 1000.0);
        labels["calls"] = total.calls.into();
        labels["errors"] = total.errors.into();
        labels["mean_ms"] = mean_ms(&total).into();
        labels["p95_ms"] = self.p95_band().and_then(mean_ms).into();
        labels
    }

    fn p95_band(&self) -> Option<&Band> {
        let total = self.total().calls;
        let mut seen = 0;
        for band in &self.0 {
            seen += band.calls;
            if seen * 100 >= total * 95 {
                return Some(band);
            }
        }
        None
    }
}

/// One tool's calls in this process.
#[derive(Default)]
struct Counted {
    ever: Tally,
    unsaved: Tally,
}

#[derive(Default)]
pub(crate) struct Metrics {
    tools: Mutex<HashMap<PluginName, HashMap<String, Counted>>>,
    has_unsaved: AtomicBool,
    pub counted: Notify,
    /// This lock is held while saving, so that whoever saves next finds the earlier metrics in the database.
    saving: tokio::sync::Mutex<()>,
}

impl Metrics {
    pub fn count(&self, server: &PluginName, tool: &str, is_error: bool, micros: u64) {
        let index = BANDS.partition_point(|end| *end < micros);
        let band = Band {
            calls: 1,
            errors: is_error.into(),
            micros,
        };
        let add = |counted: &mut Counted| {
            counted.ever.add(index, band);
            counted.unsaved.add(index, band);
        };
        let mut servers = self.tools.lock();
        match servers.get_mut(server).and_then(|tools| tools.get_mut(tool)) {
            Some(counted) => add(counted),
            None => add(servers
                .entry(server.clone())
                .or_default()
                .entry(tool.into())
                .or_default()),
        }
        if !self.has_unsaved.swap(true, Relaxed) {
            self.counted.notify_one();
        }
    }
}
