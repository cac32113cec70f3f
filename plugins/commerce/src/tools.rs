//! Each tool is one request to the API. No rule is repeated here.

mod brief;

use std::io::Read;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use toolyard_sdk::http::{self, Request, Response};
use toolyard_sdk::serde_json::{self, Map};
use toolyard_sdk::{Error, Result, ToolList, ToolOutput, Value, json};

use crate::api::{self, OPERATIONS, Operation};

const BACKEND_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 8 << 20;

/// The one tool with two routes: given a `license_id`, it renews.
const ISSUE: &str = "issue_license";
const RENEW: &str = "renew_license";

fn named(name: &str) -> Option<&'static Operation> {
    OPERATIONS.iter().find(|operation| operation.name == name)
}

fn describe(operation: &Operation) -> Value {
    let (mut input, output) = operation.schemas();
    let mut description = operation.summary.to_owned();
    if let Some(renew) = named(RENEW).filter(|_| operation.name == ISSUE) {
        let mut of_renewal = renew.schemas().0["properties"].take();
        for name in ["license_id", "never_expires"] {
            input["properties"][name] = of_renewal[name].take();
        }
        input["required"] = json!([]);
        description += " With license_id, it renews that one: a later expires_at, or more seats.";
    }
    brief::shorten_arguments(&mut input);
    json!({
        "name": operation.name,
        "description": description,
        "inputSchema": input,
        "outputSchema": output,
        "annotations": { "readOnlyHint": operation.method == "GET", "destructiveHint": operation.needs_approval || operation.method == "PATCH" },
        "_meta": operation.needs_approval.then(|| json!({ "toolyard/approval": true })),
    })
}

pub fn list() -> Result<ToolList> {
    Ok(ToolList {
        tools: OPERATIONS
            .iter()
            .filter(|operation| operation.is_tool)
            .map(describe)
            .collect(),
        refresh: None,
    })
}

pub fn call(name: &str, arguments: &str) -> Result<ToolOutput> {
    let mut arguments: Map<String, Value> = serde_json::from_str(arguments)?;
    let mut operation = named(name).filter(|operation| operation.is_tool);
    if name == ISSUE && arguments.contains_key("license_id") {
        if ["expires_at", "never_expires", "max_activations"]
            .iter()
            .all(|term| arguments.get(*term).is_none_or(Value::is_null))
        {
            return Err(Error::invalid(
                "to renew a licence, give `expires_at`, `never_expires` or `max_activations`",
            ));
        }
        operation = named(RENEW);
    } else if name == ISSUE {
        // A new licence has no expiry unless it is given one.
        let never_expires = arguments
            .shift_remove("never_expires")
            .is_some_and(|never| never == true);
        if !arguments.contains_key("product_id") {
            return Err(Error::invalid(
                "give `product_id` to issue a licence, or `license_id` to renew one",
            ));
        } else if never_expires && arguments.get("expires_at").is_some_and(|end| !end.is_null()) {
            return Err(Error::new(
                "CONFLICT",
                "give `expires_at` or `never_expires`, and not both",
            ));
        }
    }
    let operation = operation.ok_or_else(|| Error::not_found("there is no such tool"))?;
    let request = to_request(operation, arguments)?;
    let payload = match crate::backend()? {
        None => read(&api::respond(&request))?,
        Some(url) => send(&url, operation, request)?,
    };
    ToolOutput::of(&payload)
}

fn to_request(operation: &Operation, mut arguments: Map<String, Value>) -> Result<Request<Vec<u8>>> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.as_f64().unwrap_or_default().to_string(), str::to_owned)
    };
    let mut fill = |segment: &str| match Operation::variable(segment).and_then(|name| arguments.shift_remove(name)) {
        // No id has a dot, and a URL parser would take `..` for a step up, even encoded.
        Some(id) => utf8_percent_encode(&text(&id).replace('.', "_"), NON_ALPHANUMERIC)
            .to_string()
            .replace("%5F", "_"),
        None => segment.to_owned(),
    };
    let path = operation.path.split('/').map(&mut fill).collect::<Vec<_>>().join("/");
    arguments.retain(|_, value| !value.is_null());
    let (uri, body) = match operation.method {
        "GET" if arguments.is_empty() => (path, Vec::new()),
        "GET" => {
            let pairs = arguments.iter().map(|(name, value)| (name, text(value)));
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(pairs)
                .finish();
            (format!("{path}?{query}"), Vec::new())
        }
        _ => (path, serde_json::to_vec(&arguments)?),
    };
    Ok(Request::builder().method(operation.method).uri(uri).body(body)?)
}

/// Whether a backend's answer has the types and the required members that the tool promises.
fn fits(value: &Value, schema: &Value) -> bool {
    let is = |kind: &Value| match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || kind == "integer" && !number.is_f64(),
        Value::String(_) => kind == "string",
        Value::Array(items) => kind == "array" && items.iter().all(|item| fits(item, &schema["items"])),
        Value::Object(members) => {
            let mut required = schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            kind == "object"
                && required.all(|key| members.contains_key(key))
                && members
                    .iter()
                    .all(|(key, member)| fits(member, &schema["properties"][key]))
        }
    };
    match &schema["type"] {
        Value::Null => true,
        Value::Array(kinds) => kinds.iter().any(is),
        kind => is(kind),
    }
}

fn bad_response(status: http::StatusCode) -> Error {
    Error::new(
        "BACKEND_ERROR",
        format!(
            "the backend's answer ({status}) is not the commerce API's; `config.api_url` should end in /plugins/commerce"
        ),
    )
}

fn read(response: &Response<Vec<u8>>) -> Result<Map<String, Value>> {
    let status = response.status();
    let body = serde_json::from_slice::<Map<String, Value>>(response.body()).ok();
    let error = body.as_ref().and_then(|body| body.get("error")).unwrap_or(&Value::Null);
    match (status.as_u16(), error["code"].as_str(), error["message"].as_str()) {
        (200..300, ..) => body.ok_or_else(|| bad_response(status)),
        (400.., Some(code), Some(message)) => Err(Error::new(code, message)),
        (401 | 403, ..) => Err(Error::new(
            "UNAUTHORIZED",
            "the backend refused the seller's credential; it needs a key made there with `--routes commerce`, and `config.api_url` should end in /plugins/commerce",
        )),
        (429, ..) => Err(Error::new(
            "RATE_LIMITED",
            "the backend is getting too many requests; wait, and try again",
        )),
        _ => Err(bad_response(status)),
    }
}

/// Sends the request once. Whether a write that got no answer took effect, only the backend knows.
fn send(url: &str, operation: &Operation, request: Request<Vec<u8>>) -> Result<Map<String, Value>> {
    // Without this check, the host's own secret would make a seller of any anonymous caller.
    if !operation.is_public() && !toolyard_sdk::forwards_credential() {
        crate::rules::seller()?;
    }
    let outgoing =
        http::request(operation.method, &format!("{url}{}", request.uri())).header("content-type", "application/json");
    let outgoing = if operation.is_public() {
        outgoing.without_secrets()
    } else {
        outgoing
    };
    let outgoing = outgoing
        .timeout(BACKEND_TIMEOUT)
        .no_redirects()
        .body(request.into_body());
    let exchange = || -> Result<Response<Vec<u8>>> {
        let incoming = outgoing.send()?;
        let mut body = Vec::new();
        let response = Response::builder().status(incoming.status);
        incoming.take(MAX_ANSWER_BYTES).read_to_end(&mut body)?;
        Ok(response.body(body)?)
    };
    let in_doubt = |error: Error| match operation.method {
        "GET" => error,
        _ => Error::new(
            error.code(),
            format!("{error}. It was not sent again, and may or may not have taken effect"),
        ),
    };
    let response = exchange().map_err(|error| {
        if error.is_denial() {
            error
        } else {
            in_doubt(Error::new("BACKEND_UNAVAILABLE", error.message()))
        }
    })?;
    let schema = operation.schemas().1;
    let payload = read(&response).and_then(|payload| {
        if fits(&json!(payload), &schema) {
            Ok(payload)
        } else {
            Err(bad_response(response.status()))
        }
    });
    payload.map_err(|error| {
        if error.code() == "BACKEND_ERROR" {
            in_doubt(error)
        } else {
            error
        }
    })
}
