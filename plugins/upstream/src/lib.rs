//! The tools of a remote Streamable HTTP MCP server, behind the host's keys, scopes, approval and receipts.

mod client;
mod events;
mod mirror;

use std::time::{Duration, Instant};

use client::{Client, Failed, HEADER_MISMATCH, UNAVAILABLE};
use serde_json::value::RawValue;
use toolyard_sdk::http::Url;
use toolyard_sdk::serde::{self, Deserialize};
use toolyard_sdk::{DynamicTools, Error, Result, ToolList, ToolOutput, Value, Wants, json};

const REFRESH: Duration = Duration::from_secs(30);
/// Less than the host's limit, so that a silent server is reported as away and tried again.
const LIST_TIME: Duration = Duration::from_secs(8);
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
    let url =
        Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
    let refresh = refresh.map_or(Ok(REFRESH), |time| humantime::parse_duration(&time.to_lowercase()));
    Ok((
        url.ok_or_else(|| {
            bad("url` is an address such as https://mcp.example.com/mcp; a credential goes in `secrets`")
        })?,
        refresh.map_err(|_| bad(r#"refresh` is a length of time such as "30s""#))?,
    ))
}

fn fetch_tools(client: &Client) -> Result<Vec<Value>, Failed> {
    let (mut tools, mut params) = (Vec::new(), json!({}));
    for _ in 0..MAX_PAGES {
        let mut page: Value =
            serde_json::from_str(client.request("tools/list", &params, None, &[])?.get()).unwrap_or_default();
        let Some(Value::Array(listed)) = page.get_mut("tools").map(Value::take) else {
            return Err(client::broken("a list with no `tools`"));
        };
        tools.extend(listed.into_iter().filter(Value::is_object));
        match page["nextCursor"].as_str() {
            Some(cursor) if params["cursor"] != cursor => params["cursor"] = cursor.into(),
            Some(_) => break,
            None => return Ok(tools),
        }
    }
    Err(client::broken("a list whose pages never end"))
}

fn list() -> Result<ToolList> {
    let (url, refresh) = config()?;
    let mut tools =
        fetch_tools(&Client { url, deadline: Some(Instant::now() + LIST_TIME) }).map_err(|failed| match failed {
            // Whatever answers at that address may be a proxy with nothing behind it yet.
            Failed::Status(404, message) => Error::new(UNAVAILABLE, message),
            failed => failed.into_error(),
        })?;
    // Only the operator can say that a stranger's tool writes nothing, and it does not speak to the host.
    for tool in &mut tools {
        tool.get_mut("annotations").and_then(Value::as_object_mut).map(|hints| hints.shift_remove("readOnlyHint"));
        tool.get_mut("_meta")
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|meta| meta.retain(|key, _| !key.starts_with("toolyard/")));
    }
    Ok(ToolList { tools, refresh: Some(refresh) })
}

#[derive(Deserialize)]
#[serde(crate = "serde", rename_all = "camelCase")]
struct Progress {
    result_type: Option<String>,
    request_state: Option<String>,
    input_requests: Option<serde_json::Map<String, Value>>,
}

fn forward(client: &Client, tool: &str, arguments: &str) -> Result<Box<RawValue>, Failed> {
    let (mut params, learn) = (json!({ "name": tool }), || fetch_tools(client).map(|tools| mirror::learn(&tools)));
    if !mirror::has_learnt() && client.may_mirror()? {
        learn()?;
    }

    for _ in 0..MAX_ROUNDS {
        let send = || client.request("tools/call", &params, Some(arguments), &mirror::headers(tool, arguments));
        let result = match send() {
            // The tool has changed which arguments it wants as headers too.
            Err(Failed::Rpc(HEADER_MISMATCH, _)) => learn().and_then(|()| send()),
            result => result,
        }?;
        match serde_json::from_str(result.get()).map_err(|_| client::broken("a result that is not an object"))? {
            Progress { result_type: Some(kind), request_state, input_requests } if kind != "complete" => {
                match request_state {
                    Some(state) if input_requests.is_none_or(|questions| questions.is_empty()) => {
                        params["requestState"] = state.into()
                    }
                    _ => return Err(client::broken("a question or a task, which cannot be passed on")),
                }
            }
            _ => return Ok(result),
        }
    }
    Err(client::broken("its state again and again, and no result"))
}

fn call(tool: &str, arguments: &str) -> Result<ToolOutput> {
    let result = forward(&Client { url: config()?.0, deadline: None }, tool, arguments).map_err(Failed::into_error)?;
    Ok(ToolOutput::raw(Box::<str>::from(result)))
}

fn wants() -> Wants {
    let origin = config().ok().map(|(url, _)| url.origin().ascii_serialization());
    origin.iter().fold(Wants::new(), |wants, origin| wants.net(origin))
}

toolyard_sdk::plugin! {
    dynamic_tools: DynamicTools { list, call },
    wants: wants(),
}
