//! Calls, errors and latency, counted as they happen, so that nothing has to read the journal.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{Error, Home, PluginName};

/// The upper ends of the bands of latency, in microseconds. A last band has none.
const BANDS: [u64; 15] = [
    100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    10_000_000,
];
const MINUTE: i64 = 60;
const HOUR: i64 = 3600;
/// Each span that calls are summed over, and for how long those sums are kept.
const SPANS: [(i64, i64); 2] = [(MINUTE, 2 * HOUR), (HOUR, 31 * 24 * HOUR)];

#[derive(Clone, Copy, Default)]
struct Band {
    calls: u64,
    errors: u64,
    micros: u64,
}

impl Band {
    fn plus(self, other: Self) -> Self {
        Self { calls: self.calls + other.calls, errors: self.errors + other.errors, micros: self.micros + other.micros }
    }
}

#[derive(Clone, Default)]
struct Tally([Band; BANDS.len() + 1]);

impl Tally {
    fn add(&mut self, index: usize, band: Band) {
        self.0.get_mut(index).into_iter().for_each(|sum| *sum = sum.plus(band));
    }

    fn total(&self) -> Band {
        self.0.iter().copied().fold(Band::default(), Band::plus)
    }

    /// The figures, after `labels`. The 95th percentile is the mean of the band that it falls in.
    fn describe(&self, mut labels: Value) -> Value {
        let (total, mut seen) = (self.total(), 0);
        let mean_ms = |band: &Band| (band.calls > 0).then(|| (band.micros / band.calls) as f64 / 1000.0);
        let slow = self.0.iter().find(|band| {
            seen += band.calls;
            seen * 100 >= total.calls * 95
        });
        (labels["calls"], labels["errors"]) = (total.calls.into(), total.errors.into());
        (labels["mean_ms"], labels["p95_ms"]) = (mean_ms(&total).into(), slow.and_then(mean_ms).into());
        labels
    }
}

/// One tool's calls in this process.
#[derive(Default)]
struct Counted {
    ever: Tally,
    unsaved: Tally,
}

#[derive(Default)]
pub(crate) struct Figures {
    tools: Mutex<HashMap<PluginName, HashMap<String, Counted>>>,
    has_unsaved: AtomicBool,
    pub counted: Notify,
    /// Held while saving, so that whoever saves next finds the earlier figures in the database.
    saving: Mutex<()>,
}

/// How far back an overview goes.
#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
pub(crate) enum Range {
    #[serde(rename = "1h")]
    Hour,
    #[default]
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "7d")]
    Week,
    #[serde(rename = "30d")]
    Month,
}

impl Figures {
    pub fn count(&self, server: &PluginName, tool: &str, is_error: bool, micros: u64) {
        let (index, band) =
            (BANDS.partition_point(|end| *end < micros), Band { calls: 1, errors: is_error.into(), micros });
        let add = |counted: &mut Counted| {
            [&mut counted.ever, &mut counted.unsaved].into_iter().for_each(|tally| tally.add(index, band))
        };
        let mut servers = self.tools.lock();
        match servers.get_mut(server).and_then(|tools| tools.get_mut(tool)) {
            Some(counted) => add(counted),
            None => add(servers.entry(server.clone()).or_default().entry(tool.into()).or_default()),
        }
        if !self.has_unsaved.swap(true, Relaxed) {
            self.counted.notify_one();
        }
    }

    /// Adds what this process has counted to the home's figures. This blocks.
    pub fn save(&self, home: &Home) -> Result<(), Error> {
        let (_saving, mut rows) = (self.saving.lock(), Vec::new());
        if !self.has_unsaved.swap(false, Relaxed) {
            return Ok(());
        }
        for (server, tools) in self.tools.lock().iter_mut() {
            for (tool, counted) in tools {
                let bands =
                    std::mem::take(&mut counted.unsaved).0.into_iter().enumerate().filter(|(_, band)| band.calls > 0);
                rows.extend(bands.map(|(index, band)| (server.clone(), tool.clone(), index, band)));
            }
        }
        let now = Timestamp::now().as_second();
        let saved = home.edit_records("figures", |records| {
            let add = "INSERT INTO figures VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (span, start, server, tool, band)
                       DO UPDATE SET calls = figures.calls + ?6, errors = figures.errors + ?7, micros = figures.micros + ?8";
            for (span, kept) in SPANS {
                records.execute("DELETE FROM figures WHERE span = ?1 AND start < ?2", &[&span, &(now - kept)])?;
                for (server, tool, index, band) in &rows {
                    let [index, calls, errors, micros] = [*index as u64, band.calls, band.errors, band.micros].map(u64::cast_signed);
                    records.execute(add, &[&span, &(now - now % span), &&**server, tool, &index, &calls, &errors, &micros])?;
                }
            }
            Ok(())
        });
        if saved.is_err() {
            let mut tools = self.tools.lock();
            rows.into_iter().for_each(|(server, tool, index, band)| {
                tools.entry(server).or_default().entry(tool).or_default().unsaved.add(index, band)
            });
            self.has_unsaved.store(true, Relaxed);
            self.counted.notify_one();
        }
        saved
    }

    /// The figures of every process of the home, for the servers that `sees` admits. This blocks.
    pub fn overview(&self, home: &Home, range: Range, sees: impl Fn(&str) -> bool) -> Result<Value, Error> {
        self.save(home)?;
        let (span, step, steps) =
            [(MINUTE, MINUTE, 60), (HOUR, HOUR, 24), (HOUR, 4 * HOUR, 42), (HOUR, 24 * HOUR, 30)][range as usize];
        let first = (Timestamp::now().as_second() / step + 1 - steps) * step;
        let (mut totals, mut series) = (Tally::default(), vec![Tally::default(); steps as usize]);
        let (mut servers, mut tools) = (BTreeMap::<String, Tally>::new(), BTreeMap::<(String, String), Tally>::new());
        let find =
            "SELECT start, server, tool, band, calls, errors, micros FROM figures WHERE span = ?1 AND start >= ?2";
        home.read_records(|records| {
            records.for_each(find, &[&span, &first], |row| {
                let (start, server, tool): (i64, String, String) = (row.get(0)?, row.get(1)?, row.get(2)?);
                let count = |index| row.get(index).map(i64::cast_unsigned);
                let (index, calls, errors, micros) = (count(3)? as usize, count(4)?, count(5)?, count(6)?);
                if let Some(step) = series.get_mut(((start - first) / step) as usize).filter(|_| sees(&server)) {
                    let tallies = [
                        &mut totals,
                        step,
                        servers.entry(server.clone()).or_default(),
                        tools.entry((server, tool)).or_default(),
                    ];
                    tallies.into_iter().for_each(|tally| tally.add(index, Band { calls, errors, micros }));
                }
                Ok(())
            })
        })?;
        let at = |index: i64| Timestamp::from_second(first + index * step).ok();
        Ok(json!({
            "range": range,
            "totals": totals.describe(json!({})),
            "servers": servers.iter().map(|(server, tally)| tally.describe(json!({ "server": server }))).collect::<Value>(),
            "tools": tools.iter().map(|((server, tool), tally)| tally.describe(json!({ "server": server, "tool": tool }))).collect::<Value>(),
            "step_seconds": step,
            "series": series.iter().zip(0..).map(|(tally, index)| tally.describe(json!({ "at": at(index) }))).collect::<Value>(),
        }))
    }

    /// This process's figures in Prometheus's text format. Names hold nothing that needs escaping.
    pub fn exposition(&self, sees: impl Fn(&str, &str) -> bool) -> String {
        let mut calls = String::from("# HELP toolyard_calls_total Tool calls.\n# TYPE toolyard_calls_total counter\n");
        let mut times = String::from(
            "# HELP toolyard_call_duration_seconds How long tool calls took.\n# TYPE toolyard_call_duration_seconds histogram\n",
        );
        let tallies: Vec<_> = self
            .tools
            .lock()
            .iter()
            .flat_map(|(server, tools)| {
                tools.iter().map(|(tool, counted)| (server.clone(), tool.clone(), counted.ever.clone()))
            })
            .collect();
        for (server, tool, tally) in tallies.iter().filter(|(server, tool, _)| sees(server, tool)) {
            let (labels, total, mut so_far) = (format!(r#"server="{server}",tool="{tool}""#), tally.total(), 0);
            for (outcome, count) in [("ok", total.calls - total.errors), ("error", total.errors)] {
                _ = writeln!(calls, r#"toolyard_calls_total{{{labels},outcome="{outcome}"}} {count}"#);
            }
            for (band, end) in
                tally.0.iter().zip(BANDS.iter().map(|end| (*end as f64 / 1e6).to_string()).chain(["+Inf".into()]))
            {
                so_far += band.calls;
                _ = writeln!(times, r#"toolyard_call_duration_seconds_bucket{{{labels},le="{end}"}} {so_far}"#);
            }
            _ = writeln!(times, "toolyard_call_duration_seconds_sum{{{labels}}} {}", total.micros as f64 / 1e6);
            _ = writeln!(times, "toolyard_call_duration_seconds_count{{{labels}}} {}", total.calls);
        }
        calls + &times
    }
}
