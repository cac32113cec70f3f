use std::io::{IsTerminal, stdout};

use anyhow::Result;
use serde_json::{Value, json};
use toolyard::{Home, PluginInfo, PluginState};

use super::{LocalCaller, Selection, plugins};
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

fn row(tool: &Value) -> [String; 3] {
    let text = |key: &str| tool[key].as_str().unwrap_or_default();
    let action = if tool["annotations"]["readOnlyHint"] == true {
        "read"
    } else {
        "write"
    };
    [text("name").into(), action.into(), summary(text("description"))]
}

/// In a pipe, each line of stdout is a tool, so the heading goes to stderr.
fn print_group(heading: &str, tools: &[Value]) -> Result<()> {
    if tools.is_empty() {
        return Ok(());
    }
    if !stdout().is_terminal() {
        eprintln!("{heading}");
        return Ok(table("", tools.iter().map(row))?);
    }
    say!("{heading}");
    table("  ", tools.iter().map(row))?;
    say!();
    Ok(())
}

impl Args {
    pub async fn run(self, home: Home) -> Result<()> {
        let host = self.selection.builder(home.clone())?.watch(false).build()?;
        let mut tools = host.list_tools(&self.caller.get()).await;
        let plugins = host.loaded_plugins();
        host.shutdown().await;
        if self.json {
            say!("{:#}", json!(tools));
            return Ok(());
        }
        let has = |plugin: &PluginInfo, tool: &Value| {
            plugin.problem.is_none() && plugin.tools.iter().any(|own| tool["name"] == own.name)
        };
        for plugin in &plugins {
            let own: Vec<Value> = tools.extract_if(.., |tool| has(plugin, tool)).collect();
            print_group(&format!("{}: {}", plugin.name, plugins::cost([plugin])), &own)?;
        }
        for plugin in &plugins {
            let name = &plugin.name;
            if plugin.state == PluginState::Disabled {
                eprintln!("{name} is disabled; `toolyard enable {name}` switches it on");
            } else if !plugin.listed {
                eprintln!("{name} is not listed; `toolyard inspect {name}` shows its tools");
            }
        }
        print_group("yard: the host's own tools", &tools)?;
        eprintln!("To add tools, drop a .wasm file into {}", home.plugins().display());
        Ok(())
    }
}
