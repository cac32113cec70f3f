use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use toolyard::{Home, Update, UpdateMode, UpdateState};

use crate::print::{inert, say};

#[derive(clap::Args)]
pub struct Args {
    /// The plugins [default: all that were installed]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only report what would change
    #[arg(long)]
    check: bool,
    /// Take an update that wants more than before, or a server's changed tools; it is still granted nothing
    #[arg(long, conflicts_with = "check", requires = "names")]
    accept: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(mut self, home: Home) -> Result<ExitCode> {
        let installer = super::install::installer(home)?;
        let mode = match (self.check, self.accept) {
            (true, _) => UpdateMode::Check,
            (_, true) => UpdateMode::Accept,
            _ => UpdateMode::Apply,
        };
        let installed: Vec<String> = installer.installed()?.iter().map(ToString::to_string).collect();
        // An unknown name goes first, so that it stops the command before anything has changed.
        self.names.sort_by_key(|name| installed.contains(name));
        if self.names.is_empty() {
            self.names = installed;
        }
        let mut updates = Vec::new();
        for name in &self.names {
            let update = installer.update(name, mode).await?;
            if !self.json {
                print(&update)?;
            }
            updates.push(update);
        }
        if self.json {
            say!("{:#}", json!({ "updates": updates }));
        } else if updates.is_empty() {
            eprintln!("No plugin has been installed with `toolyard install`.");
        }
        let needs_the_operator = updates
            .iter()
            .any(|update| matches!(update.state, UpdateState::Held | UpdateState::Failed));
        Ok(if needs_the_operator {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }
}

fn print(update: &Update) -> Result<()> {
    let Update {
        server,
        state,
        version,
        wants_more,
        tools,
        problem,
        to,
        ..
    } = update;
    let new = [version, to]
        .into_iter()
        .flatten()
        .cloned()
        .collect::<Vec<_>>()
        .join(" ");
    let verdict = match state {
        UpdateState::Current => "is current".into(),
        UpdateState::Available => format!("has an update available: {new}"),
        UpdateState::Updated if update.from == update.to => "has its tools accepted".into(),
        UpdateState::Updated => format!("is updated to {new}"),
        UpdateState::Held if update.is_older => {
            format!(
                "is held: its tag has gone back to an older version, {new}; `toolyard update {server} --accept` takes it"
            )
        }
        UpdateState::Held if wants_more.is_empty() => {
            let changer = if update.from == update.to { "it" } else { &new };
            format!("is held: {changer} has added or changed tools; `toolyard update {server} --accept` takes them")
        }
        UpdateState::Held => {
            format!("is held: {new} wants more; `toolyard update {server} --accept` takes it, and grants nothing")
        }
        UpdateState::Failed => {
            let remedy = if update.neither_loads {
                format!(", so `toolyard update {server} --accept` would take it")
            } else {
                String::new()
            };
            format!(
                "failed to update, and stays as it was: {}{remedy}",
                problem.as_deref().unwrap_or_default()
            )
        }
    };
    say!("{server} {}", inert(&verdict));
    let items = |key: &str| tools[key].as_array().into_iter().flatten();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut lines: Vec<String> = wants_more.iter().map(|want| format!("wants {want}")).collect();
    for key in ["added", "removed"] {
        for name in items(key) {
            lines.push(format!("{key} {}", text(name)));
            if let Some(definition) = tools["definitions"].get(text(name)) {
                lines.push(format!("  as {definition}"));
            }
        }
    }
    for tool in items("changed") {
        for (member, change) in tool["changes"].as_object().into_iter().flatten() {
            lines.extend([
                format!("changed the {member} of {}", text(&tool["name"])),
                format!("  was {}", change["was"]),
                format!("  now {}", change["now"]),
            ]);
        }
    }
    for line in lines {
        say!("  {}", inert(&line));
    }
    Ok(())
}
