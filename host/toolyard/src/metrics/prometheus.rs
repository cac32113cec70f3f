//! This process's metrics, in Prometheus's text format.

use std::fmt::Write;

use super::{BANDS, Metrics};

impl Metrics {
    /// The metrics of the tools that `sees` admits, by server and name. Names hold nothing that needs escaping.
    pub fn exposition(&self, sees: impl Fn(&str, &str) -> bool) -> String {
        let mut tallies = Vec::new();
        for (server, tools) in self.tools.lock().iter() {
            tallies.extend(
                tools
                    .iter()
                    .map(|(tool, counted)| (server.clone(), tool.clone(), counted.ever.clone())),
            );
        }
        let mut calls = String::from("# HELP toolyard_calls_total Tool calls.\n# TYPE toolyard_calls_total counter\n");
        let mut times = String::from(
            "# HELP toolyard_call_duration_seconds How long tool calls took.\n# TYPE toolyard_call_duration_seconds histogram\n",
        );
        for (server, tool, tally) in tallies.iter().filter(|(server, tool, _)| sees(server, tool)) {
            let labels = format!(r#"server="{server}",tool="{tool}""#);
            let total = tally.total();
            for (outcome, count) in [("ok", total.calls - total.errors), ("error", total.errors)] {
                _ = writeln!(calls, r#"toolyard_calls_total{{{labels},outcome="{outcome}"}} {count}"#);
            }
            let ends = BANDS
                .iter()
                .map(|end| (*end as f64 / 1e6).to_string())
                .chain(["+Inf".into()]);
            let mut so_far = 0;
            for (band, end) in tally.0.iter().zip(ends) {
                so_far += band.calls;
                _ = writeln!(
                    times,
                    r#"toolyard_call_duration_seconds_bucket{{{labels},le="{end}"}} {so_far}"#
                );
            }
            _ = writeln!(
                times,
                "toolyard_call_duration_seconds_sum{{{labels}}} {}",
                total.micros as f64 / 1e6
            );
            _ = writeln!(
                times,
                "toolyard_call_duration_seconds_count{{{labels}}} {}",
                total.calls
            );
        }
        calls + &times
    }
}
