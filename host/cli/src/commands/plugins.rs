use anyhow::Result;
use serde_json::json;
use toolyard::{Home, PluginInfo, PluginName, PluginState};

use super::Selection;
use crate::print::{count, inert, say, table};

#[derive(clap::Args)]
pub struct List {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Switch {
    /// The plugins
    #[arg(required = true, value_name = "NAME")]
    names: Vec<PluginName>,
}

/// Every plugin that this selection loads, once all have loaded or failed.
pub async fn load(home: Home, selection: Selection) -> Result<Vec<PluginInfo>> {
    let host = selection.builder(home)?.watch(false).build()?;
    let plugins = host.plugins().await;
    host.shutdown().await;
    Ok(plugins)
}

/// Such as `12 tools, about 2100 tokens`.
pub fn cost<'a>(plugins: impl IntoIterator<Item = &'a PluginInfo>) -> String {
    let running = plugins
        .into_iter()
        .filter(|plugin| plugin.state == PluginState::Running && plugin.listed);
    let (tools, tokens) = running.fold((0, 0), |(tools, tokens), plugin| {
        (tools + plugin.tools.len(), tokens + plugin.tokens)
    });
    format!("{}, about {} tokens", count(tools, "tool"), roughly(tokens))
}

fn roughly(tokens: usize) -> usize {
    tokens.next_multiple_of(if tokens < 1000 { 10 } else { 100 })
}

fn row(plugin: &PluginInfo) -> [String; 6] {
    let if_running = |number: usize| {
        if plugin.state == PluginState::Running {
            number.to_string()
        } else {
            "-".into()
        }
    };
    [
        plugin.name.to_string(),
        plugin.state.to_string(),
        plugin.runtime.to_string(),
        if_running(plugin.tools.len()),
        if plugin.listed {
            if_running(roughly(plugin.tokens))
        } else {
            "unlisted".into()
        },
        plugin.lacking.join(", "),
    ]
}

impl List {
    pub async fn run(self, home: Home) -> Result<()> {
        let plugins = load(home, Selection::default()).await?;
        if self.json {
            say!("{:#}", json!(plugins));
            return Ok(());
        }
        let header = ["NAME", "STATE", "RUNTIME", "TOOLS", "TOKENS", "LACKS"].map(String::from);
        table("", [header].into_iter().chain(plugins.iter().map(row)))?;
        for plugin in &plugins {
            if let Some(problem) = &plugin.problem {
                say!("\n{} has failed: {}", plugin.name, inert(problem));
            }
        }
        eprintln!(
            "\nEvery conversation gets {}. `toolyard disable NAME` leaves a plugin out, and `toolyard inspect NAME` shows one.",
            cost(&plugins)
        );
        let is_installed = |name: &str| plugins.iter().any(|plugin| plugin.source == format!("builtin:{name}"));
        let others = ["files", "fetch", "toolbox"]
            .into_iter()
            .filter(|name| !is_installed(name));
        let others: Vec<String> = others.map(|name| format!("builtin:{name}")).collect();
        if !others.is_empty() {
            eprintln!("`toolyard install` can add {}, and more.", others.join(", "));
        }
        Ok(())
    }
}

impl Switch {
    pub async fn run(self, home: Home, is_enabled: bool) -> Result<()> {
        let installer = super::install::installer(home)?;
        installer.require(&Vec::from_iter(self.names.iter().map(ToString::to_string)))?;
        for name in &self.names {
            installer.set_enabled(name, is_enabled).await?;
            eprintln!(
                "{name} is {}.",
                if is_enabled {
                    "enabled"
                } else {
                    "disabled, and keeps its grants and data"
                }
            );
        }
        Ok(())
    }
}
