use anyhow::Result;
use jiff::Timestamp;
use toolyard::{Home, Key, Keys, NewKey, Rate, Scope, Storage, ToolFilter};

use super::{Selection, trimmed};
use crate::explain::explain;
use crate::print::{count, inert, say, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key and print its token, which is shown this once
    Create {
        /// What to call it
        name: String,
        /// The plugins that it may call; * is all but yard
        #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "*", value_parser = trimmed)]
        servers: Vec<String>,
        /// Only tools whose names match; may be repeated
        #[arg(long, value_name = "GLOB")]
        allow: Vec<String>,
        /// Never tools whose names match; may be repeated
        #[arg(long, value_name = "GLOB")]
        deny: Vec<String>,
        /// The plugins whose HTTP routes it may use, which tool filters and approval do not cover
        #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = trimmed)]
        routes: Vec<String>,
        /// The user id of its calls [default: its name]
        #[arg(long, value_name = "ID")]
        user: Option<String>,
        /// How long it lasts, such as 90d or 12h
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<std::time::Duration>,
        /// Its rate limit, such as 100/s or 600/min
        #[arg(long)]
        rate: Option<Rate>,
    },
    /// List the keys
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a key; a running host refuses it within a second
    Revoke {
        /// The key's name
        name: String,
    },
}

/// No tool's name holds a comma, so `--deny a,b` must mean both; `{a,b}` is a glob's own.
fn split_globs(globs: Vec<String>) -> Vec<String> {
    globs
        .iter()
        .flat_map(|glob| glob.split(|character| character == ',' && !glob.contains('{')))
        .map(|glob| glob.trim().to_owned())
        .collect()
}

impl Command {
    pub async fn run(self, home: &Home) -> Result<()> {
        let keys = Keys::of(&Storage::open(home)?);
        match self {
            Self::Create {
                name,
                servers,
                allow,
                deny,
                routes,
                user,
                expires,
                rate,
            } => {
                let allow = if allow.is_empty() {
                    None
                } else {
                    Some(split_globs(allow).try_into()?)
                };
                let scope = Scope {
                    servers,
                    tools: ToolFilter {
                        allow,
                        deny: split_globs(deny).try_into()?,
                    },
                };
                say!(
                    "{}",
                    keys.create(NewKey {
                        name,
                        user,
                        scope: scope.clone(),
                        routes,
                        lifetime: expires,
                        rate
                    })
                    .await?
                );
                eprintln!("Keep this token: it is not shown again. Send it as `Authorization: Bearer <token>`.");
                if let Err(error) = describe_reach(home, &scope).await {
                    eprintln!("What it reaches cannot be shown: {}", inert(&explain(&error)));
                }
            }
            Self::List { json: true } => {
                say!(
                    "{:#}",
                    keys.list()
                        .await?
                        .iter()
                        .map(Key::describe)
                        .collect::<serde_json::Value>()
                )
            }
            Self::List { json: false } => {
                let header = ["NAME", "ID", "USER", "SCOPE", "RATE", "EXPIRES", "LAST USED"].map(String::from);
                table("", [header].into_iter().chain(keys.list().await?.into_iter().map(row)))?;
            }
            Self::Revoke { name } => keys.revoke(&name).await?,
        }
        Ok(())
    }
}

async fn describe_reach(home: &Home, scope: &Scope) -> Result<()> {
    const SHOWN_TOOLS: usize = 30;
    let mut builder = Selection::default().builder(home.clone())?.watch(false);
    if !scope.servers.iter().any(|server| server == "*") {
        // The reach itself warns of a name that is no plugin's.
        let installer = builder.clone().installer()?;
        let known = scope
            .servers
            .iter()
            .filter(|name| installer.require(&[name.to_string()]).is_ok());
        builder = builder.only(known);
    }
    let host = builder.build()?;
    let reach = host.reach(scope).await;
    host.shutdown().await;
    eprintln!(
        "{}",
        if reach.servers.is_empty() {
            "It reaches no tool now."
        } else {
            "It reaches:"
        }
    );
    for server in &reach.servers {
        let mut line = format!("  {}: {} to read", server.name, count(server.reads.len(), "tool"));
        if !server.writes.is_empty() {
            let (shown, others) = server.writes.split_at(server.writes.len().min(SHOWN_TOOLS));
            let more = if others.is_empty() { "" } else { ", and more" };
            line += &format!(", and {} to write: {}{more}", server.writes.len(), shown.join(", "));
        }
        eprintln!("{}", inert(&line));
    }
    for warning in &reach.warnings {
        eprintln!("warning: {}", inert(warning));
    }
    Ok(())
}

fn row(key: Key) -> [String; 7] {
    let has_expired = key.has_expired();
    let time = |time: Option<Timestamp>| time.map_or("never".into(), |time| time.strftime("%FT%RZ").to_string());
    let parts = [
        ("allow", key.tools.allow.map(Vec::from)),
        ("deny", Some(key.tools.deny.into())),
        ("routes", Some(key.routes)),
    ];
    let mut scope = key.servers.join(",");
    for (label, items) in parts {
        // An empty `allow` list is shown, because it allows no tool at all.
        if let Some(items) = items
            && (label == "allow" || !items.is_empty())
        {
            scope += &format!("; {label} {}", items.join(","));
        }
    }
    let expires = time(key.expires) + if has_expired { " (expired)" } else { "" };
    [
        key.name,
        key.id,
        key.user,
        scope,
        key.rate.map_or("none".into(), String::from),
        expires,
        // A use is saved at most once an hour, so its minutes are not known.
        key.last_used
            .map_or("never".into(), |time| time.strftime("%F, about %Hh UTC").to_string()),
    ]
}
