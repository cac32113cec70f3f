use anyhow::Result;
use toolyard::{Home, Log, LogFilter};

use crate::print::say;

#[derive(clap::Args)]
pub struct Args {
    /// Only lines about this plugin
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only the host's own lines, what plugins printed or were refused, calls, or calls that waited for approval
    #[arg(long, value_parser = ["host", "plugin", "denial", "call", "approval"])]
    kind: Option<String>,
    /// Only lines with these words or this request id, in any case
    #[arg(long, value_name = "TEXT")]
    contains: Option<String>,
    /// How many of the newest lines to show
    #[arg(long, short = 'n', default_value_t = 200)]
    limit: usize,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<()> {
        let filter = LogFilter {
            kind: self.kind,
            server: self.server,
            contains: self.contains,
            limit: self.limit,
        };
        for record in &Log::of(home).read(&filter)? {
            say!(
                "{}",
                if self.json {
                    serde_json::to_string(record)?
                } else {
                    crate::logging::line(record)
                }
            );
        }
        Ok(())
    }
}
