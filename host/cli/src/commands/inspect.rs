use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};
use toolyard::{Home, Host, Plugin, PluginInfo, PluginName, RuntimeKind};

use super::Selection;
use crate::print::{inert, say, summary, table};

#[derive(clap::Args)]
pub struct Args {
    /// A plugin's name, or a .wasm file, which is run with no grants
    #[arg(value_name = "NAME|FILE")]
    plugin: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, home: Home) -> Result<()> {
        let is_name = self.plugin.parse::<PluginName>().is_ok();
        let builder = if is_name {
            Selection::default().builder(home)?.only([&self.plugin])
        } else {
            Host::builder()
                .limits_of(&home)
                .compiler(super::compiler()?)
                .plugin(read_file(Path::new(&self.plugin))?)
        };
        let host = builder.watch(false).build()?;
        let found = host.plugins().await.pop();
        host.shutdown().await;
        let mut info = found.with_context(|| {
            format!(
                "there is no plugin named `{}`; to inspect a file, give its path",
                self.plugin
            )
        })?;
        if !is_name {
            info.source = self.plugin;
        }
        if let (Some(problem), None, RuntimeKind::Component) = (&info.problem, &info.digest, info.runtime) {
            bail!("{}: {problem}", info.source);
        }
        if self.json {
            say!("{:#}", json!(info));
            return Ok(());
        }
        print(&info)
    }
}

fn read_file(path: &Path) -> Result<Plugin> {
    let wasm = toolyard::read_component(path)?;
    let name = path
        .file_stem()
        .and_then(|stem| stem.to_str())
        .filter(|stem| stem.parse::<PluginName>().is_ok());
    Ok(Plugin::new(name.unwrap_or("plugin"), wasm)?)
}

fn print(info: &PluginInfo) -> Result<()> {
    let facts = [
        ("name", Some(info.name.to_string())),
        ("version", info.version.clone()),
        ("about", info.description.as_deref().map(summary)),
        ("state", Some(info.state.to_string())),
        ("problem", info.problem.clone()),
        ("source", Some(info.source.clone())),
        ("runtime", Some(info.runtime.to_string())),
        ("digest", info.digest.clone()),
        ("routes", info.has_routes.then(|| format!("/plugins/{}/", info.name))),
        (
            "limits",
            Some(format!(
                "{} and {} for each call",
                humantime::format_duration(info.limits.time),
                info.limits.memory
            )),
        ),
    ];
    table(
        "",
        facts
            .into_iter()
            .filter_map(|(label, value)| Some([label.into(), value.filter(|value| !value.is_empty())?])),
    )?;

    say!("\nTools{}", if info.tools.is_empty() { ": none" } else { "" });
    let action = |writes, needs_approval| {
        format!(
            "{}{}",
            if writes { "write" } else { "read" },
            if needs_approval { ", needs approval" } else { "" }
        )
    };
    table(
        "  ",
        info.tools.iter().map(|tool| {
            [
                tool.name.clone(),
                action(tool.writes, tool.needs_approval),
                summary(&tool.description),
            ]
        }),
    )?;
    for (title, lines) in [
        ("Prompts", &info.prompts),
        ("Resources", &info.resources),
        ("Imports", &info.imports),
        ("Warnings", &info.warnings),
    ] {
        if !lines.is_empty() {
            say!(
                "\n{title}\n  {}",
                lines.iter().map(|line| inert(line)).collect::<Vec<_>>().join("\n  ")
            );
        }
    }
    print_authority("Wants", &info.wants)?;
    print_authority("Grants", &info.grants)
}

fn print_authority(title: &str, settings: &Map<String, Value>) -> Result<()> {
    say!("\n{title}{}", if settings.is_empty() { ": none" } else { "" });
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let rows = settings.iter().flat_map(|(key, value)| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .map(move |item| [key.clone(), text(item)])
    });
    Ok(table("  ", rows)?)
}
