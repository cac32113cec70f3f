use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde_json::{Map, Value, json};
use toolyard::{Home, InstallRequest, Installed, Installer, PluginInfo, PluginName, RuntimeKind, Storage};

use super::Selection;
use crate::print::{inert, say, summary, table};

const SHOWN_TOOLS: usize = 60;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolyard install builtin:files
  toolyard install openapi:https://api.example.com/openapi.json --unlisted
  toolyard install npm:@modelcontextprotocol/server-filesystem -- ~/notes
  toolyard install pypi:mcp-server-time --name time
  toolyard install https://mcp.example.com/mcp
  toolyard install oci://registry.example/team/notes:1
  toolyard install oci://registry.example/team/notes:1 --key cosign.pub
  toolyard install ./notes.wasm")]
pub struct Install {
    /// builtin:NAME, openapi:FILE_OR_URL, npm:PKG[@V], pypi:PKG[@V], a server's URL, oci://registry/name:tag, or a .wasm file
    source: String,
    /// The plugin's name [default: the last part of the source]
    #[arg(long)]
    name: Option<PluginName>,
    /// Take only what cosign signed with this public key, now and in every update
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Take the place, grants and data of a plugin with this name from another source
    #[arg(long)]
    replace: bool,
    /// What runs an npm server: component or process [default: component, if it can be one]
    #[arg(long)]
    runtime: Option<RuntimeKind>,
    /// Which of a package's programs is the server
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// A variable for a package's server; one that looks like a credential gets a secret's placeholder
    #[arg(long, value_name = "K=V", value_parser = pair)]
    env: Vec<(String, String)>,
    /// Believe a server about which of its tools only read
    #[arg(long)]
    accept_read_only: bool,
    /// A setting for builtin: or openapi:, such as base_url=https://api.example.com; repeat a key for a list
    #[arg(long, value_name = "K=V", value_parser = pair)]
    config: Vec<(String, String)>,
    /// Keep its tools out of clients' lists, to be found through the toolbox
    #[arg(long)]
    unlisted: bool,
    /// The arguments of a package's server
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text
        .split_once('=')
        .context("it needs a name, then =, and then a value")?;
    Ok((name.into(), value.into()))
}

/// A value is JSON if it can be, and text otherwise. A key that is repeated gets a list.
fn config_table(pairs: Vec<(String, String)>) -> Map<String, Value> {
    let mut table = Map::new();
    for (key, text) in pairs {
        let value = serde_json::from_str(&text).unwrap_or(Value::String(text));
        match table.get_mut(&key) {
            Some(Value::Array(values)) => values.push(value),
            Some(first) => *first = json!([first, value]),
            None => _ = table.insert(key, value),
        }
    }
    table
}

#[derive(clap::Args)]
pub struct Remove {
    /// The plugin
    name: PluginName,
    /// Delete its own database, its private homes and its stored secrets too
    #[arg(long)]
    purge: bool,
}

#[derive(clap::Args)]
pub struct Push {
    /// A .wasm file, or the name of a plugin in the home
    #[arg(value_name = "FILE|NAME")]
    plugin: String,
    /// oci://registry/name:tag
    destination: String,
}

/// Shows each download as a bar, or where stderr is no terminal, as one line.
pub fn installer(home: Home) -> Result<Installer> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(
        "Downloading {wide_bar} {bytes} of {total_bytes}",
    )?);
    Ok(Selection::default()
        .builder(home)?
        .installer()?
        .on_progress(move |done, total| {
            if std::io::stderr().is_terminal() {
                if bar.is_finished() {
                    bar.reset();
                }
                bar.set_length(total);
                bar.set_position(done);
            }
            if done == total {
                bar.finish_and_clear();
                eprintln!("Downloaded {}", HumanBytes(total));
            }
        }))
}

/// Prints a plugin's tools, and how to accept what a server says of them.
pub fn print_tools(info: &PluginInfo) -> Result<()> {
    let rows = info.tools.iter().take(SHOWN_TOOLS).map(|tool| {
        let action = match (tool.writes, tool.claims_read_only) {
            (false, _) => "read",
            (true, true) => "write (says read-only)",
            (true, false) => "write",
        };
        [tool.name.clone(), action.into(), summary(&tool.description)]
    });
    table("  ", rows)?;
    if info.tools.len() > SHOWN_TOOLS {
        say!(
            "  and {} more, which `toolyard inspect {}` shows",
            info.tools.len() - SHOWN_TOOLS,
            info.name
        );
    }
    if info.tools.len() > SHOWN_TOOLS && info.listed {
        say!(
            "\nThese put {} into every conversation. To have a model search for them instead, set `listed = false` \
             under [plugins.{}], and run `toolyard install builtin:toolbox`.",
            super::plugins::cost([info]),
            info.name
        );
    }
    let claimed = info.tools.iter().filter(|tool| tool.claims_read_only);
    if claimed.clone().any(|tool| tool.writes) {
        let names: Vec<&str> = claimed.map(|tool| &*tool.name).collect();
        say!(
            "\nThe host cannot hold a server to its read-only hints. To accept them, give --accept-read-only, or put this under [plugins.{}]:",
            info.name
        );
        say!("  read_only = {}", serde_json::to_string(&names)?.replace(',', ", "));
    }
    Ok(())
}

fn print_wants(wants: Vec<toolyard::Want>) -> Result<()> {
    let rows = wants
        .into_iter()
        .map(|want| [want.what, want.command.unwrap_or_default()]);
    Ok(table("  ", rows)?)
}

impl Install {
    pub async fn run(self, home: Home) -> Result<()> {
        let request = InstallRequest {
            source: self.source,
            name: self.name,
            public_key: self.key,
            replace: self.replace,
            runtime: self.runtime,
            bin: self.bin,
            args: self.args,
            env: self.env,
            accept_read_only: self.accept_read_only,
            config: config_table(self.config),
            is_unlisted: self.unlisted,
        };
        let Installed {
            info,
            pin,
            is_signed,
            wants,
            not_a_component,
            ..
        } = installer(home)?.install(request).await?;
        let version = info
            .version
            .as_deref()
            // The version would be that of the plugin that reads the description.
            .filter(|_| !info.source.starts_with("openapi:"))
            .map(|version| format!(" {}", summary(version)))
            .unwrap_or_default();
        say!(
            "{}",
            inert(&format!("Installed {}{version} from {}", info.name, info.source))
        );
        if info.runtime == RuntimeKind::Remote {
            let hosts = info
                .grants
                .get("net")
                .and_then(|net| net.as_array())
                .into_iter()
                .flatten();
            say!(
                "It may reach {}",
                Vec::from_iter(hosts.filter_map(|host| host.as_str())).join(", ")
            );
        } else if !pin.is_empty() {
            say!(
                "Pinned {pin}{}",
                if is_signed { ", with a valid signature" } else { "" }
            );
        }
        if let Some(calls) = info.grants.get("calls") {
            say!("It may call the tools that match {calls}, within each caller's scope");
        }
        if let Some(lack) = not_a_component {
            say!("It runs as a process, and not as a component: {}", inert(&lack));
            say!("If it never uses that, --runtime component runs it all the same");
        } else if info.source.starts_with("npm:") && info.runtime == RuntimeKind::Component {
            say!("It runs as a component; --runtime process would run it under Node");
        }
        // A remote server lists nothing until it has what it wants, and that is no fault.
        if info.runtime == RuntimeKind::Remote && !wants.is_empty() {
            say!("\nIt lists its tools once it has these");
            return print_wants(wants);
        }
        say!("\nTools{}", if info.tools.is_empty() { ": none yet" } else { "" });
        print_tools(&info)?;
        if let Some(problem) = &info.problem {
            let has_config = info.is_a_server;
            say!(
                "\n{} {}",
                if has_config {
                    "As it is now,"
                } else {
                    "With no grants and no config,"
                },
                inert(problem)
            );
        }
        for warning in info.warnings.iter().filter(|_| info.is_a_server) {
            say!("\nWarning: {}", inert(warning));
        }
        if !wants.is_empty() {
            say!("\nIt wants these, and has been granted none of them");
            print_wants(wants)?;
        }
        Ok(())
    }
}

impl Remove {
    pub async fn run(self, home: Home) -> Result<()> {
        let is_in_cluster = Storage::open(&home)?.is_in_cluster();
        let kept = installer(home)?.remove(&self.name, self.purge).await?;
        eprintln!("Removed {}, with its grants.", self.name);
        if !kept.is_empty() {
            eprintln!("These stay, until `toolyard remove {} --purge`:", self.name);
            for file in &kept {
                eprintln!("  {}", file.display());
            }
        }
        if is_in_cluster {
            eprintln!("Other hosts may still serve it, so whatever it has in the cluster's database stays.");
        }
        Ok(())
    }
}

impl Push {
    pub async fn run(self, home: Home) -> Result<()> {
        say!("{}", installer(home)?.push(&self.plugin, &self.destination).await?);
        Ok(())
    }
}
