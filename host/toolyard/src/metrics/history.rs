//! The metrics of all of a home's processes over time, in the store's table `figures`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolyard_store::Store;

use super::{Band, Metrics, Tally};
use crate::error::Error;
use crate::lifecycle::uninterrupted;
use crate::name::PluginName;
use crate::storage::Storage;

const MINUTE: i64 = 60;
const HOUR: i64 = 3600;
/// Each span that calls are summed over, and for how long those sums are kept.
const SPANS: [(i64, i64); 2] = [(MINUTE, 2 * HOUR), (HOUR, 31 * 24 * HOUR)];

const ADD: &str = "
    INSERT INTO figures VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (span, start, server, tool, band)
    DO UPDATE SET calls = figures.calls + ?6, errors = figures.errors + ?7, micros = figures.micros + ?8";
const FIND: &str =
    "SELECT server, tool, band, calls, errors, micros FROM figures WHERE span = ?1 AND start >= ?2 AND start < ?3";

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

impl Range {
    /// The span of the sums that it is made from, the seconds in each of its steps, and how many steps it has.
    fn layout(self) -> (i64, i64, i64) {
        match self {
            Self::Hour => (MINUTE, MINUTE, 60),
            Self::Day => (HOUR, HOUR, 24),
            Self::Week => (HOUR, 4 * HOUR, 42),
            Self::Month => (HOUR, 24 * HOUR, 30),
        }
    }
}

/// One band of one tool's calls.
struct Unsaved {
    server: PluginName,
    tool: String,
    index: usize,
    band: Band,
}

async fn add_to_history(store: &dyn Store, unsaved: &[Unsaved]) -> Result<(), Error> {
    let now = Timestamp::now().as_second();
    let mut records = store.edit_records("figures").await?;
    for (span, kept) in SPANS {
        records
            .query(
                "DELETE FROM figures WHERE span = ?1 AND start < ?2",
                vec![span.into(), (now - kept).into()],
            )
            .await?;
        let to_row = |Unsaved {
                          server,
                          tool,
                          index,
                          band,
                      }: &Unsaved| {
            let mut row = vec![
                span.into(),
                (now - now % span).into(),
                (&**server).into(),
                tool.as_str().into(),
            ];
            row.extend([*index as u64, band.calls, band.errors, band.micros].map(|count| count.cast_signed().into()));
            row
        };
        records.query_each(ADD, unsaved.iter().map(to_row).collect()).await?;
    }
    Ok(records.commit().await?)
}

impl Metrics {
    fn take_unsaved(&self) -> Vec<Unsaved> {
        let mut unsaved = Vec::new();
        for (server, tools) in self.tools.lock().iter_mut() {
            for (tool, counted) in tools {
                let Tally(bands) = std::mem::take(&mut counted.unsaved);
                for (index, band) in bands.into_iter().enumerate().filter(|(_, band)| band.calls > 0) {
                    unsaved.push(Unsaved {
                        server: server.clone(),
                        tool: tool.clone(),
                        index,
                        band,
                    });
                }
            }
        }
        unsaved
    }

    fn put_back(&self, unsaved: Vec<Unsaved>) {
        let mut tools = self.tools.lock();
        for Unsaved {
            server,
            tool,
            index,
            band,
        } in unsaved
        {
            tools
                .entry(server)
                .or_default()
                .entry(tool)
                .or_default()
                .unsaved
                .add(index, band);
        }
        self.has_unsaved.store(true, Relaxed);
        self.counted.notify_one();
    }

    /// Adds what this process has counted to the store's history.
    pub async fn save(self: &Arc<Self>, storage: &Storage) -> Result<(), Error> {
        let metrics = self.clone();
        let store = storage.store.clone();
        uninterrupted(async move {
            let _saving = metrics.saving.lock().await;
            if !metrics.has_unsaved.swap(false, Relaxed) {
                return Ok(());
            }
            let unsaved = metrics.take_unsaved();
            let saved = add_to_history(&*store, &unsaved).await;
            if saved.is_err() {
                metrics.put_back(unsaved);
            }
            saved
        })
        .await
    }

    /// The metrics of every process of the home, for the servers that `sees` admits.
    pub async fn overview(
        self: &Arc<Self>,
        storage: &Storage,
        range: Range,
        sees: impl Fn(&str) -> bool,
    ) -> Result<Value, Error> {
        self.save(storage).await?;
        let (span, step, steps) = range.layout();
        let first = (Timestamp::now().as_second() / step + 1 - steps) * step;
        let mut totals = Tally::default();
        let mut servers = BTreeMap::<String, Tally>::new();
        let mut tools = BTreeMap::<(String, String), Tally>::new();
        let mut series = Vec::new();
        let mut records = storage.store.read_records().await?;
        // Reading a step at a time keeps a month of a busy host's rows out of memory.
        for start in (0..steps).map(|index| first + index * step) {
            let mut in_step = Tally::default();
            for row in records
                .query(FIND, vec![span.into(), start.into(), (start + step).into()])
                .await?
            {
                let server = row.text(0)?;
                if !sees(server) {
                    continue;
                }
                let count = |column| row.integer(column).map(i64::cast_unsigned);
                let index = count(2)? as usize;
                let band = Band {
                    calls: count(3)?,
                    errors: count(4)?,
                    micros: count(5)?,
                };
                totals.add(index, band);
                in_step.add(index, band);
                servers.entry(server.into()).or_default().add(index, band);
                tools
                    .entry((server.into(), row.text(1)?.into()))
                    .or_default()
                    .add(index, band);
            }
            series.push(in_step.describe(json!({ "at": Timestamp::from_second(start).ok() })));
        }
        let servers: Value = servers
            .iter()
            .map(|(server, tally)| tally.describe(json!({ "server": server })))
            .collect();
        let tools: Value = tools
            .iter()
            .map(|((server, tool), tally)| tally.describe(json!({ "server": server, "tool": tool })))
            .collect();
        Ok(json!({
            "range": range,
            "totals": totals.describe(json!({})),
            "servers": servers,
            "tools": tools,
            "step_seconds": step,
            "series": series,
        }))
    }
}
