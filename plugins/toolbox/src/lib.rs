//! Finds and calls its caller's tools, for a host that has more of them than a model's context can hold.

mod index;
mod script;
mod search;
mod signature;
mod words;

use serde_json::value::RawValue;
use serde_json::{Map, Value};
use toolyard_sdk::{Result, ToolOutput, Wants, calls, tool};

/// Finds tools for a task among all that are available, and gives their signatures. Search for one step at a time.
#[tool(read_only, open_world = false)]
fn search(
    /// What the tool should do, in a few words. A tool's name gives that tool in full.
    query: &str,
    /// How many tools; 5 by default.
    limit: Option<usize>,
) -> Result<String> {
    search::search(query, limit.unwrap_or(5).clamp(1, 50))
}

/// Calls one tool that search has found, and asks the user if it needs their approval.
#[tool(strict)]
fn call(
    name: &str,
    #[schemars(with = "Option<Map<String, Value>>")] arguments: Option<Box<RawValue>>,
    /// Only if an answer has asked for it, and the user has approved this very call.
    approved: Option<bool>,
) -> Result<ToolOutput> {
    // The host reads this in the caller's own request, so that no plugin can claim it.
    _ = approved;
    match arguments {
        Some(arguments) => calls::forward(name, &arguments),
        None => calls::forward(name, &Map::new()),
    }
}

/// Runs JavaScript that calls tools, to loop, join and filter without reading all the data. `await tools.call(name, arguments)` gives a tool's structured content or else its text, and throws if it fails or its result is cut. You get what the code returns and what it gives to console.log. It has no network, files, timers or modules.
#[tool]
fn run(
    /// The body of an async function.
    code: &str,
) -> Result<ToolOutput> {
    script::run(code)
}

toolyard_sdk::plugin! {
    tools: [search, call, run],
    wants: Wants::new().calls(),
}
