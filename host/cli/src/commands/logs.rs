use anyhow::Result;
use toolyard::Home;

use crate::print::say;

#[derive(clap::Args)]
pub struct Args {
    /// Only lines about this plugin
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only the host's own lines, what plugins printed, or what they were refused
    #[arg(long, value_parser = ["host", "plugin", "denial"])]
    kind: Option<String>,
    /// How many of the newest lines to show
    #[arg(long, short = 'n', default_value_t = 200)]
    limit: usize,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, home: &Home) -> Result<()> {
        let mut records = home.log().read()?;
        records.retain(|record| {
            (self.server.is_none() || record.server == self.server)
                && self.kind.as_ref().is_none_or(|kind| record.kind == *kind)
        });
        for record in &records[records.len().saturating_sub(self.limit)..] {
            say!("{}", if self.json { serde_json::to_string(record)? } else { crate::logging::line(record) });
        }
        Ok(())
    }
}
