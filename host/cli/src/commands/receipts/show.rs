use std::collections::BTreeMap;
use std::io::{IsTerminal, stdout};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use toolyard::journal::{Entry, Journal, Recorded};

use crate::print::{indented, inert_lines, say, table};
use crate::time::local;

#[derive(clap::Args)]
pub struct Args {
    /// The request_id on its receipt, or the start of that
    id: String,
    /// Print the entry as JSON, with what was recorded beside it
    #[arg(long)]
    json: bool,
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Who made a change or gave an approval, in words.
pub fn author(by: &Value) -> Option<String> {
    let user = text(by.get("sudo_user").unwrap_or(&by["user"]));
    Some(match by["via"].as_str()? {
        "command" => format!("{user}, with {}", text(&by["program"])),
        "dashboard" => format!("the dashboard, from {}", text(&by["address"])),
        "tool" => format!("{user}, with an admin tool"),
        _ => "an edit of the file".into(),
    })
}

impl Args {
    /// Fails if something that was recorded has been altered.
    pub async fn run(self, journal: &Journal) -> Result<ExitCode> {
        let entry = journal.find(&self.id).await?;
        let recorded = journal.recorded(&entry).await?;
        if self.json {
            print_json(&entry, &recorded)?;
        } else {
            print_facts(&entry)?;
            print_recorded(&recorded)?;
        }
        let is_altered = recorded.values().any(|part| *part == Recorded::Altered);
        Ok(if is_altered {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }
}

/// The parts are joined as text, so that their numbers keep every digit.
fn print_json(entry: &Entry, recorded: &BTreeMap<String, Recorded>) -> Result<()> {
    let mut members = vec![format!(r#""entry":{}"#, entry.json)];
    let mut missing = serde_json::Map::new();
    for (part, state) in recorded {
        match state {
            Recorded::Kept(recording) => members.push(format!("{}:{}", json!(part), recording.text)),
            Recorded::Gone => _ = missing.insert(part.clone(), "gone".into()),
            Recorded::Altered => _ = missing.insert(part.clone(), "altered".into()),
        }
    }
    if !missing.is_empty() {
        members.push(format!(r#""missing":{}"#, Value::from(missing)));
    }
    say!("{{{}}}", members.join(","));
    Ok(())
}

fn print_facts(entry: &Entry) -> Result<()> {
    let whole: Value = serde_json::from_str(&entry.json)?;
    let receipt = &whole["receipt"];
    let joined = |parts: &[&Value], separator: &str| {
        let parts: Vec<String> = parts
            .iter()
            .map(|part| text(part))
            .filter(|part| !part.is_empty())
            .collect();
        parts.join(separator)
    };
    let at = text(&receipt["at"]);
    let hosts = whole["hosts"].as_array().map(|hosts| match &hosts[..] {
        [] => "none".into(),
        _ => joined(&Vec::from_iter(hosts), ", ") + if whole["more_hosts"] == true { ", and more" } else { "" },
    });
    let took = whole["duration_us"]
        .as_f64()
        .map(|micros| format!("{:.1} ms", micros / 1000.0));
    let facts = [
        ("id", text(&receipt["request_id"])),
        ("parent", text(&receipt["parent"])),
        ("at", if stdout().is_terminal() { local(&at) } else { at }),
        ("tool", text(&receipt["tool"])),
        ("uri", text(&whole["uri"])),
        ("action", text(&receipt["action"])),
        (
            "plugin",
            joined(&[&receipt["server"], &receipt["runtime"], &receipt["digest"]], ", "),
        ),
        ("caller", receipt["caller"].as_str().unwrap_or("(anonymous)").into()),
        ("key", text(&whole["key"])),
        ("email", text(&whole["email"])),
        ("client", joined(&[&whole["client"], &whole["client_version"]], " ")),
        ("session", text(&whole["session"])),
        ("process", text(&whole["process"])),
        ("address", text(&whole["address"])),
        (
            "approval",
            joined(&[&whole["approval"], &json!(author(&whole["approved_by"]))], ": "),
        ),
        ("outcome", text(&whole["outcome"])),
        ("status", text(&whole["status"])),
        ("error", joined(&[&whole["code"], &whole["error"]], ": ")),
        ("effects", text(&receipt["effects"])),
        ("took", took.unwrap_or_default()),
        ("hosts reached", hosts.unwrap_or_default()),
        ("files changed", text(&whole["files_changed"])),
        ("rows changed", text(&whole["rows_changed"])),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    Ok(table("", known.map(|(label, value)| [label.into(), value]))?)
}

fn print_recorded(recorded: &BTreeMap<String, Recorded>) -> Result<()> {
    if recorded.is_empty() {
        eprintln!(
            "\nIts arguments were not recorded; `record = \"arguments\"` in toolyard.toml keeps those of later calls."
        );
    }
    for (part, state) in recorded {
        match state {
            Recorded::Kept(recording) => say!("\n{}\n{}", inert_lines(part), inert_lines(&indented(&recording.text))),
            Recorded::Gone => say!("\n{}: recorded, and since erased", inert_lines(part)),
            Recorded::Altered => say!("\n{}: ALTERED, so it no longer matches the journal", inert_lines(part)),
        }
    }
    Ok(())
}
