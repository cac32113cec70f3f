use std::collections::VecDeque;
use std::io::{BufWriter, IsTerminal, Write, stdout};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use toolyard::Globs;
use toolyard::journal::{Entry, Filter, Journal, ToolMatcher};

use super::Period;
use super::show::{author, text};
use crate::print::inert;
use crate::time::local;

const FOLLOW_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    period: Period,
    /// Only calls by this user id
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    /// Only calls from the client that has this name for itself
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only calls in this session, or in the process with this id
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only calls to this plugin
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only calls to tools that match
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only calls that ended this way
    #[arg(long, value_parser = ["ok", "error", "refused", "asked", "cancelled", "running", "unknown"])]
    outcome: Option<String>,
    /// Only entries of this kind, such as tool_call or key_added
    #[arg(long)]
    kind: Option<String>,
    /// On a terminal, show changes and events too, and not only calls
    #[arg(long, short)]
    all: bool,
    /// Only the newest entries
    #[arg(long, short = 'n')]
    limit: Option<usize>,
    /// Go on printing entries as they are written
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON entry a line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let Self {
            period: Period { since, until },
            caller,
            client,
            session,
            all,
            server,
            tool,
            outcome,
            kind,
            limit,
            follow,
            json,
        } = self;
        let tool = tool.map(|glob| Globs::new([glob])).transpose()?;
        let is_for_a_person = stdout().is_terminal() && !json;
        let filter = Filter {
            only_calls: is_for_a_person && !all && kind.is_none(),
            // The journal has only the start of what a client knows as its Mcp-Session-Id.
            session: session.map(|id| id.trim().trim_start_matches("yard-session-").chars().take(12).collect()),
            client,
            request_id: None,
            since,
            until,
            kind,
            caller,
            server,
            outcome,
            tool: tool.map(|globs| ToolMatcher::new(move |name| globs.matches_name(name))),
        };

        let mut out = BufWriter::new(stdout());
        let print = |out: &mut dyn Write, entry: Entry| {
            writeln!(
                out,
                "{}",
                if json {
                    entry.json
                } else {
                    describe(&entry, is_for_a_person)
                }
            )
        };
        if let Some(limit) = limit
            && !follow
        {
            let newest = journal.newest(&filter, "", limit).await?;
            for entry in newest.into_iter().rev() {
                print(&mut out, entry)?;
            }
            return Ok(out.flush()?);
        }
        let mut entries = if follow {
            journal.follow(filter).await?
        } else {
            journal.entries(filter).await?
        };
        if let Some(limit) = limit {
            let mut newest = VecDeque::new();
            while let Some(entry) = entries.next().await? {
                newest.push_back(entry);
                if newest.len() > limit {
                    newest.pop_front();
                }
            }
            for entry in newest {
                print(&mut out, entry)?;
            }
        }
        loop {
            while let Some(entry) = entries.next().await? {
                print(&mut out, entry)?;
            }
            out.flush()?;
            if !follow {
                return Ok(());
            }
            tokio::time::sleep(FOLLOW_PAUSE).await;
            entries.refresh().await?;
        }
    }
}

fn describe(entry: &Entry, is_for_a_person: bool) -> String {
    let whole: Value = serde_json::from_str(&entry.json).unwrap_or_default();
    let line = match &entry.outcome {
        Some(outcome) => {
            let [id, caller, action, tool] =
                ["request_id", "caller", "action", "tool"].map(|key| text(&whole["receipt"][key]));
            let effects = whole["receipt"]["effects"]
                .as_str()
                .filter(|effects| *effects != "none");
            let effects = effects
                .map(|effects| format!("(effects: {effects})  "))
                .unwrap_or_default();
            let caller = if caller.is_empty() { "(anonymous)" } else { &caller };
            let error = text(&whole["error"]);
            if is_for_a_person {
                let (id, client) = (id.get(..8).unwrap_or(&id), entry.client.as_deref().unwrap_or("-"));
                format!("{id}  {outcome:9} {caller:12} {client:14} {action:5}  {tool}  {effects}{error}")
            } else {
                format!("{id}  {outcome:9} {caller:12} {action:5}  {tool}  {effects}{error}")
            }
        }
        None => {
            let details = ["name", "count", "now", "was", "callers", "reason", "made"].map(|key| text(&whole[key]));
            let details: Vec<String> = details.into_iter().filter(|detail| !detail.is_empty()).collect();
            let by = author(&whole["by"])
                .map(|author| format!("  by {author}"))
                .unwrap_or_default();
            format!("{}  {}{by}", entry.kind, details.join(" "))
        }
    };
    let at = if is_for_a_person {
        local(&entry.at)
    } else {
        entry.at.clone()
    };
    inert(format!("{at}  {line}").trim_end())
}
