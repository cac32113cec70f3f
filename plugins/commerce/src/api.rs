//! The REST API: from a request to an operation, and from its outcome to a response.

mod openapi;
mod operation;
mod operations;

pub use openapi::without_null;
pub use operation::Operation;
pub use operations::OPERATIONS;
use toolyard_sdk::http::{Method, Request, Response, header};
use toolyard_sdk::serde_json::{self, Map};
use toolyard_sdk::{Error, Result, Value, json, log};

const MAX_BODY_BYTES: usize = 256 << 10;
const STATUSES: [(&str, u16); 6] = [
    ("INVALID_ARGUMENTS", 400),
    ("UNAUTHORIZED", 401),
    ("NOT_FOUND", 404),
    ("METHOD_NOT_ALLOWED", 405),
    ("CONFLICT", 409),
    ("TOO_LARGE", 413),
];

pub fn route(request: Request<Vec<u8>>) -> Response<Vec<u8>> {
    match crate::backend() {
        Ok(None) => respond(&request),
        _ => failure(
            &Error::not_found("this host keeps no commerce data; use the API of its backend"),
            "",
        ),
    }
}

/// Answers from this plugin's own database.
pub fn respond(request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
    let path = request.uri().path();
    let method = if request.method() == Method::HEAD {
        "GET"
    } else {
        request.method().as_str()
    };
    if (method, path) == ("GET", openapi::PATH) {
        return json_response(200, &openapi::document()).unwrap_or_default();
    }
    let here: Vec<_> = OPERATIONS
        .iter()
        .filter_map(|operation| Some((operation, operation.match_path(path)?)))
        .collect();
    let allowed = here
        .iter()
        .map(|(operation, _)| operation.method)
        .collect::<Vec<_>>()
        .join(", ");
    let outcome = match here.into_iter().find(|(operation, _)| operation.method == method) {
        Some((operation, from_path)) => operation
            .run(|| input(operation, request, from_path))
            .map(|output| (operation.status(), output)),
        None if allowed.is_empty() => Err(Error::not_found(format!(
            "there is no such route; {} lists them",
            openapi::PATH
        ))),
        None => Err(Error::new("METHOD_NOT_ALLOWED", format!("this route takes {allowed}"))),
    };
    outcome
        .and_then(|(status, output)| json_response(status, &output))
        .unwrap_or_else(|error| failure(&error, &allowed))
}

/// One object, from the path and from the query or the body.
fn input(
    operation: &Operation,
    request: &Request<Vec<u8>>,
    from_path: Map<String, Value>,
) -> Result<Map<String, Value>> {
    let mut input = Map::new();
    if operation.method == "GET" {
        for (name, text) in url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()) {
            // `limit` is the only parameter that is a number.
            let value = text
                .parse::<i64>()
                .ok()
                .filter(|_| name == "limit")
                .map_or_else(|| json!(text), Value::from);
            if input.insert(name.to_string(), value).is_some() {
                return Err(Error::invalid(format!("`{name}` is given twice")));
            }
        }
    } else if request.body().len() > MAX_BODY_BYTES {
        return Err(Error::new(
            "TOO_LARGE",
            format!("the body is larger than the limit of {} KiB", MAX_BODY_BYTES >> 10),
        ));
    } else if !request.body().is_empty() {
        input = serde_json::from_slice(request.body())
            .map_err(|error| Error::invalid(format!("the body is not a JSON object: {error}")))?;
    }
    if let Some(key) = request
        .headers()
        .get("idempotency-key")
        .filter(|_| operation.is_idempotent)
    {
        input
            .entry("idempotency_key")
            .or_insert(json!(key.to_str().unwrap_or_default()));
    }
    for (name, value) in from_path {
        if input.insert(name.clone(), value).is_some() {
            return Err(Error::invalid(format!("`{name}` goes in the path alone")));
        }
    }
    Ok(input)
}

fn json_response(status: u16, body: &Value) -> Result<Response<Vec<u8>>> {
    let response = Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::CACHE_CONTROL, "no-store");
    Ok(response.body(body.to_string().into_bytes())?)
}

fn failure(error: &Error, allowed: &str) -> Response<Vec<u8>> {
    let (status, code, message) = match STATUSES.iter().find(|(code, _)| *code == error.code()) {
        Some((code, status)) => (*status, *code, error.message()),
        None => {
            log::error(error);
            (
                500,
                "INTERNAL",
                "the store's database failed; `toolyard logs` on its host says how",
            )
        }
    };
    let mut response =
        json_response(status, &json!({ "error": { "code": code, "message": message } })).unwrap_or_default();
    if status == 405
        && let Ok(methods) = allowed.parse::<header::HeaderValue>()
    {
        response.headers_mut().insert(header::ALLOW, methods);
    }
    response
}
