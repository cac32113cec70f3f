use anyhow::Result;
use serde_json::{Value, json};
use toolyard::{ConfigEditor, Home, PluginInfo, PluginState};

use super::{Selection, plugins};
use crate::print::say;

#[derive(clap::Args)]
pub struct Args {
    /// The client to connect
    #[arg(ignore_case = true)]
    client: Client,
    /// Connect to a running host at this URL or address, instead of starting one on stdio [default: `public_url`, or 127.0.0.1:8080]
    #[arg(long, value_name = "URL", conflicts_with_all = ["workspace", "only"])]
    http: Option<Option<String>>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code", alias = "code")]
    Vscode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
}

impl Client {
    fn file(self) -> &'static str {
        match self {
            Self::ClaudeCode => ".mcp.json in your project",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Cursor => "~/.cursor/mcp.json, or .cursor/mcp.json in your project",
            Self::Vscode => ".vscode/mcp.json in your project",
            Self::Codex => "~/.codex/config.toml",
            Self::Gemini => "~/.gemini/settings.json, or .gemini/settings.json in your project",
        }
    }

    /// Returns the client's config entry, and advice on where to put the key.
    fn over_http(self, url: &str) -> (Value, &'static str) {
        const IN_ENVIRONMENT: &str = "set TOOLYARD_TOKEN to it in the client's environment";
        let entry = |token: &str| {
            json!({
                "type": "http",
                "url": url,
                "headers": { "Authorization": format!("Bearer {token}") },
            })
        };
        match self {
            Self::ClaudeCode => (entry("${TOOLYARD_TOKEN}"), IN_ENVIRONMENT),
            Self::Cursor => (entry("${env:TOOLYARD_TOKEN}"), IN_ENVIRONMENT),
            Self::Vscode => (entry("${input:toolyard-token}"), "paste it when VS Code asks"),
            Self::Codex => (
                json!({ "url": url, "bearer_token_env_var": "TOOLYARD_TOKEN" }),
                IN_ENVIRONMENT,
            ),
            // Gemini CLI takes `url` alone for the old SSE transport.
            Self::Gemini => (
                json!({ "httpUrl": url, "headers": { "Authorization": "Bearer ${TOOLYARD_TOKEN}" } }),
                IN_ENVIRONMENT,
            ),
            // Claude Desktop's config can only start programs, so a bridge carries stdio to HTTP.
            Self::ClaudeDesktop => {
                let mut args = vec!["-y", "mcp-remote", url, "--header", "Authorization:${TOOLYARD_AUTH}"];
                if needs_allow_http(url) {
                    args.push("--allow-http");
                }
                (
                    json!({ "command": "npx", "args": args, "env": { "TOOLYARD_AUTH": "Bearer YOUR_TOKEN" } }),
                    "put it in place of YOUR_TOKEN",
                )
            }
        }
    }
}

impl Args {
    pub async fn run(self, home: Home) -> Result<()> {
        // This comes first, so that no entry is printed for a plugin that does not exist.
        let served = match self.http {
            Some(_) => None,
            None => Some(plugins::load(home.clone(), self.selection.clone()).await?),
        };
        let (entry, key_goes) = match &self.http {
            Some(place) => {
                let place = match place {
                    Some(place) => place.clone(),
                    None => ConfigEditor::of(&home).public_url()?.unwrap_or("127.0.0.1:8080".into()),
                };
                let (entry, advice) = self.client.over_http(&mcp_url(&place)?);
                (entry, Some(advice))
            }
            None => (self.over_stdio(&home)?, None),
        };
        eprintln!("Add this to {}:", self.client.file());
        match self.client {
            Client::Codex => {
                say!("[mcp_servers.toolyard]");
                // JSON's strings, and arrays of them, are also TOML's.
                for (key, value) in entry.as_object().into_iter().flatten() {
                    say!("{key} = {value}");
                }
            }
            Client::Vscode if self.http.is_some() => {
                let input = json!({
                    "type": "promptString",
                    "id": "toolyard-token",
                    "description": "Toolyard key",
                    "password": true,
                });
                say!("{:#}", json!({ "servers": { "toolyard": entry }, "inputs": [input] }));
            }
            Client::Vscode => say!("{:#}", json!({ "servers": { "toolyard": entry } })),
            _ => say!("{:#}", json!({ "mcpServers": { "toolyard": entry } })),
        }
        if let Some(advice) = key_goes {
            eprintln!("Make a key with `toolyard key create NAME`, and {advice}.");
            eprintln!("The client gets all that its key reaches; `--servers`, `--allow` and `--deny` narrow a key.");
        }
        if let Some(served) = served {
            describe_served(&served);
        }
        Ok(())
    }

    /// Every path is absolute, since clients start servers in any folder and with a bare PATH.
    fn over_stdio(&self, home: &Home) -> Result<Value> {
        let mut args = vec!["serve".into(), "--home".into(), home.path().display().to_string()];
        if let Some(folder) = &self.selection.workspace {
            args.extend(["--workspace".into(), std::path::absolute(folder)?.display().to_string()]);
        }
        if let Some(names) = &self.selection.only {
            args.extend(["--only".into(), names.join(",")]);
        }
        let mut entry = json!({ "command": std::env::current_exe()?.display().to_string(), "args": args });
        if matches!(self.client, Client::ClaudeCode | Client::Vscode) {
            entry["type"] = "stdio".into();
        }
        Ok(entry)
    }
}

fn describe_served(plugins: &[PluginInfo]) {
    let serving = plugins
        .iter()
        .filter(|plugin| plugin.state == PluginState::Running && !plugin.tools.is_empty());
    let each: Vec<String> = serving
        .map(|plugin| match plugin.listed {
            true => format!("{} ({})", plugin.name, plugin.tools.len()),
            false => format!("{} (not listed)", plugin.name),
        })
        .collect();
    eprintln!(
        "It serves {}: {}.",
        plugins::cost(plugins),
        if each.is_empty() {
            "none yet".into()
        } else {
            each.join(", ")
        }
    );
    eprintln!("For fewer, add `--only NAME,NAME` to this command, or run `toolyard disable NAME`.");
}

/// mcp-remote refuses plain HTTP to any other host.
fn needs_allow_http(url: &str) -> bool {
    let Some(rest) = url.to_lowercase().strip_prefix("http://").map(str::to_owned) else {
        return false;
    };
    !matches!(rest.split([':', '/']).next(), Some("localhost" | "127.0.0.1"))
}

fn mcp_url(place: &str) -> Result<String> {
    let site = if place.contains("://") {
        place.to_owned()
    } else {
        format!("http://{}", super::serve::parse_address(place)?).replace("0.0.0.0", "127.0.0.1")
    };
    Ok(format!("{}/mcp", site.trim_end_matches('/').trim_end_matches("/mcp")))
}
