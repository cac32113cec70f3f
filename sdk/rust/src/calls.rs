//! Other plugins' tools, used as the caller. The plugin needs the `calls` grant.
//!
//! ```no_run
//! # fn main() -> toolyard_sdk::Result<()> {
//! use toolyard_sdk::{calls, json};
//!
//! let result = calls::call("echo-echo", &json!({ "text": "hello" }))?;
//! assert_eq!(result["content"][0]["text"], "hello");
//! # Ok(()) }
//! ```
//!
//! Each such call is checked and journaled like any other. A read-only tool can call only tools that read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::__private::bindings::toolyard::plugin::calls as host;
use crate::{Error, Result, ToolOutput};

const CAPABILITY: &str = "calling a tool";

/// A tool, in brief.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The name to call it by.
    pub name: String,
    /// The plugin that it belongs to.
    pub plugin: String,
    /// Its title, which may be empty.
    pub title: String,
    /// What it says it does.
    pub description: String,
    /// Its arguments' names.
    pub arguments: Vec<String>,
}

/// The tools that can be called.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Listing {
    /// This changes whenever the tools do.
    pub version: String,
    /// They leave out the plugin's own.
    pub tools: Vec<Summary>,
}

/// The tools that both the plugin's grant and the caller's scope admit.
pub fn list() -> Result<Vec<Summary>> {
    Ok(list_if_changed("")?.unwrap_or_default().tools)
}

/// The same, unless they are still those of `version`.
pub fn list_if_changed(version: &str) -> Result<Option<Listing>> {
    crate::host::require(CAPABILITY)?;
    let listing: Listing = serde_json::from_str(&host::list_tools(version).map_err(Error::from_host)?)?;
    Ok(Some(listing).filter(|listing| listing.version != version))
}

/// A tool's MCP definition.
pub fn describe(name: &str) -> Result<Value> {
    crate::host::require(CAPABILITY)?;
    Ok(serde_json::from_str(
        &host::describe_tool(name).map_err(Error::from_host)?,
    )?)
}

/// Calls a tool, and gives its MCP result. A result with `isError` is an error, and so is a need for approval.
pub fn call(name: &str, arguments: &impl Serialize) -> Result<Value> {
    Ok(serde_json::from_str(&call_with_json(
        name,
        &serde_json::to_string(arguments)?,
    )?)?)
}

/// Like [`call`], from and to JSON text.
pub fn call_with_json(name: &str, arguments: &str) -> Result<String> {
    crate::host::require(CAPABILITY)?;
    host::call_tool(name, arguments).map_err(Error::from_host)
}

/// Return this from a tool that has written nothing, and the host answers with another tool's result. That tool
/// may ask for approval, and may ask questions.
pub fn forward(name: &str, arguments: &impl Serialize) -> Result<ToolOutput> {
    crate::host::require(CAPABILITY)?;
    host::forward(name, &serde_json::to_string(arguments)?).map_err(Error::from_host)?;
    Ok(ToolOutput::blocks([]))
}
