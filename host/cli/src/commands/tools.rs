use anyhow::Result;
use serde_json::{Value, json};
use toolyard::Home;

use super::{LocalCaller, Selection};
use crate::print::{say, summary, table};

#[derive(clap::Args)]
pub struct Args {
    /// Print the definitions, as an array of MCP tools
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    caller: LocalCaller,
}

impl Args {
    pub async fn run(self, home: Home) -> Result<()> {
        let host = self.selection.builder(home.clone())?.watch(false).build()?;
        let tools = host.list_tools(&self.caller.get()).await;
        host.shutdown().await;
        if self.json {
            say!("{:#}", json!(tools));
            return Ok(());
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let action = |tool: &Value| {
            if tool["annotations"]["readOnlyHint"] == true {
                "read"
            } else {
                "write"
            }
        };
        table(
            "",
            tools.iter().map(|tool| {
                [
                    text(&tool["name"]),
                    action(tool).into(),
                    summary(&text(&tool["description"])),
                ]
            }),
        )?;
        eprintln!("To add tools, drop a .wasm file into {}", home.plugins().display());
        Ok(())
    }
}
