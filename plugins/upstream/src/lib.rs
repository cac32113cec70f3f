//! The tools of a remote Streamable HTTP MCP server, behind the host's keys, scopes, approval and receipts.

mod client;
mod events;
mod mirror;

use std::time::{Duration, Instant};

use client::{Client, Failure, HEADER_MISMATCH, UNAVAILABLE};
use serde_json::value::RawValue;
use toolyard_sdk::http::Url;
use toolyard_sdk::serde::{self, Deserialize};
use toolyard_sdk::{DynamicTools, Error, Result, ToolList, ToolOutput, Value, Wants, json};

const REFRESH: Duration = Duration::from_secs(30);
/// This is less than the host's limit, so that a silent server is reported as unavailable and tried again.
const LIST_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_PAGES: usize = 1000;
/// A server may hand back its state, with no question, this often in one call.
const MAX_ROUNDS: usize = 16;

#[derive(Deserialize)]
#[serde(crate = "serde", deny_unknown_fields)]
struct Config {
    url: String,
    refresh: Option<String>,
}

fn config() -> Result<(Url, Duration)> {
    let Config { url, refresh } = toolyard_sdk::config()?;
    let bad = |problem: &str| Error::new("BAD_CONFIG", format!("`config.{problem}"));
    let url = Url::parse(url.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
    let refresh = refresh.map_or(Ok(REFRESH), |time| humantime::parse_duration(&time.to_lowercase()));
    Ok((
        url.ok_or_else(|| {
            bad("url` is an address such as https://mcp.example.com/mcp; a credential goes in `secrets`")
        })?,
        refresh.map_err(|_| bad(r#"refresh` is a length of time such as "30s""#))?,
    ))
}

fn fetch_tools(client: &Client) -> Result<Vec<Value>, Failure> {
    let mut tools = Vec::new();
    let mut params = json!({});
    for _ in 0..MAX_PAGES {
        let mut page: Value =
            serde_json::from_str(client.request("tools/list", &params, None, &[])?.get()).unwrap_or_default();
        let Some(Value::Array(listed)) = page.get_mut("tools").map(Value::take) else {
            return Err(client::bad_response("a list with no `tools`"));
        };
        tools.extend(listed.into_iter().filter(Value::is_object));
        match page["nextCursor"].as_str() {
            Some(cursor) if params["cursor"] != cursor => params["cursor"] = cursor.into(),
            Some(_) => break,
            None => return Ok(tools),
        }
    }
    Err(client::bad_response("a list whose pages never end"))
}

fn list() -> Result<ToolList> {
    let (url, refresh) = config()?;
    let mut tools = fetch_tools(&Client {
        url,
        deadline: Some(Instant::now() + LIST_TIMEOUT),
    })
    .map_err(|failure| match failure {
        // Whatever answers at that address may be a proxy with nothing behind it yet.
        Failure::Status(404, message) => Error::new(UNAVAILABLE, message),
        failure => failure.into_error(),
    })?;
    // Only the operator can say that a remote tool writes nothing, and the server may not set the host's own
    // `_meta` keys.
    for tool in &mut tools {
        if let Some(hints) = tool.get_mut("annotations").and_then(Value::as_object_mut) {
            hints.shift_remove("readOnlyHint");
        }
        if let Some(meta) = tool.get_mut("_meta").and_then(Value::as_object_mut) {
            meta.retain(|key, _| !key.starts_with("toolyard/"));
        }
    }
    Ok(ToolList {
        tools,
        refresh: Some(refresh),
    })
}

#[derive(Deserialize)]
#[serde(crate = "serde", rename_all = "camelCase")]
struct ResultStatus {
    result_type: Option<String>,
    request_state: Option<String>,
    input_requests: Option<serde_json::Map<String, Value>>,
}

fn forward(client: &Client, tool: &str, arguments: &str) -> Result<Box<RawValue>, Failure> {
    let mut params = json!({ "name": tool });
    if !mirror::has_learnt() && client.may_mirror()? {
        mirror::learn(&fetch_tools(client)?);
    }

    for _ in 0..MAX_ROUNDS {
        let send = || {
            client.request(
                "tools/call",
                &params,
                Some(arguments),
                &mirror::headers(tool, arguments),
            )
        };
        let result = match send() {
            // The tool has changed which arguments it wants as headers too.
            Err(Failure::Rpc(HEADER_MISMATCH, _)) => {
                mirror::learn(&fetch_tools(client)?);
                send()?
            }
            result => result?,
        };
        match serde_json::from_str(result.get()).map_err(|_| client::bad_response("a result that is not an object"))? {
            ResultStatus {
                result_type: Some(kind),
                request_state,
                input_requests,
            } if kind != "complete" => match request_state {
                Some(state) if input_requests.is_none_or(|questions| questions.is_empty()) => {
                    params["requestState"] = state.into()
                }
                _ => return Err(client::bad_response("a question or a task, which cannot be passed on")),
            },
            _ => return Ok(result),
        }
    }
    Err(client::bad_response("its state again and again, and no result"))
}

fn call(tool: &str, arguments: &str) -> Result<ToolOutput> {
    let result = forward(
        &Client {
            url: config()?.0,
            deadline: None,
        },
        tool,
        arguments,
    )
    .map_err(Failure::into_error)?;
    Ok(ToolOutput::raw(Box::<str>::from(result)))
}

fn wants() -> Wants {
    match config() {
        Ok((url, _)) => Wants::new().net(&url.origin().ascii_serialization()),
        Err(_) => Wants::new(),
    }
}

toolyard_sdk::plugin! {
    dynamic_tools: DynamicTools { list, call },
    wants: wants(),
}
