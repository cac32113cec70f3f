//! Proof that a file was delivered: verifies receipts, and keeps an append-only log of them.

mod did;
mod link;
mod log;
mod proof;
mod receipt;

use std::collections::HashMap;
use std::sync::LazyLock;

use log::{Entry, Page, Stats};
use receipt::{State, Verdict};
use toolyard_sdk::http::{Method, Request, Response, StatusCode, header};
use toolyard_sdk::{Error, Result, Value, Wants, json, serde_json, tool};

/// The text for a tool or an argument. It says what a thing is, and gives the model no orders.
fn about(name: &str) -> &'static str {
    static TEXTS: LazyLock<HashMap<String, String>> =
        LazyLock::new(|| serde_json::from_str(include_str!("../descriptions.json")).unwrap());
    &TEXTS[name]
}

fn parse_hash(hash: Option<String>) -> Result<Option<String>> {
    hash.map(|hash| {
        receipt::normal_hash(hash.trim()).ok_or_else(|| Error::invalid("`file_sha256` must be 64 hex digits"))
    })
    .transpose()
}

#[tool(read_only, strict, description = about("verify_delivery_receipt"))]
fn verify_delivery_receipt(
    #[schemars(description = about("receipt"), extend("type" = ["object", "string"]))] receipt: Value,
    #[schemars(description = about("file_sha256"))] file_sha256: Option<String>,
) -> Result<Verdict> {
    Ok(receipt::verify(receipt, parse_hash(file_sha256)?.as_deref()).0)
}

#[tool(strict, idempotent, destructive = false, description = about("publish_delivery_receipt"))]
fn publish_delivery_receipt(
    #[schemars(description = about("receipt"), extend("type" = ["object", "string"]))] receipt: Value,
    #[schemars(description = about("seller_link"), length(max = 2048))] seller_link: Option<String>,
    #[schemars(description = about("buyer_link"), length(max = 2048))] buyer_link: Option<String>,
) -> Result<Entry> {
    match receipt::verify(receipt, None) {
        (Verdict { valid: true, .. }, Some(receipt)) => log::publish(&receipt, seller_link, buyer_link),
        (Verdict { state, reasons, .. }, _) => {
            let (code, state) = if state == State::SellerOnly {
                ("SELLER_ONLY", "seller-only")
            } else {
                ("INVALID_RECEIPT", "invalid")
            };
            Err(Error::new(
                code,
                format!("the receipt is {state}: {}", reasons.join("; ")),
            ))
        }
    }
}

#[tool(read_only, strict, description = about("lookup_delivery_receipt"))]
fn lookup_delivery_receipt(
    #[schemars(description = about("receipt_id"))] receipt_id: Option<String>,
    #[schemars(description = about("file_sha256"))] file_sha256: Option<String>,
    #[schemars(description = about("seller"))] seller: Option<String>,
    #[schemars(description = about("buyer"))] buyer: Option<String>,
    #[schemars(description = about("limit"))] limit: Option<i64>,
    #[schemars(description = about("offset"))] offset: Option<u32>,
    #[schemars(description = about("cursor"))] cursor: Option<String>,
) -> Result<Page> {
    let receipt_id =
        receipt_id.map(|id| format!("urn:uuid:{}", id.trim().to_lowercase().trim_start_matches("urn:uuid:")));
    let filters = [
        ("receipt_id", receipt_id),
        ("file_sha256", parse_hash(file_sha256)?),
        ("buyer", buyer.map(|did| did.trim().into())),
        ("seller", seller.map(|did| did.trim().into())),
    ];
    let after = cursor
        .map(|cursor| {
            cursor
                .parse()
                .map_err(|_| Error::invalid("`cursor` must be the `next_cursor` of an earlier page"))
        })
        .transpose()?;
    log::lookup(
        filters,
        after.unwrap_or(0),
        limit.unwrap_or(50).clamp(1, 100),
        offset.unwrap_or(0),
    )
}

#[tool(read_only, description = about("log_stats"))]
fn log_stats() -> Result<Stats> {
    log::stats()
}

fn route(request: Request<Vec<u8>>) -> Response<Vec<u8>> {
    let as_json = |status, body: Value| (status, "application/json", body.to_string());
    let failure = |status, error: Error| {
        as_json(
            status,
            json!({ "error": { "code": error.code(), "message": error.message() } }),
        )
    };
    let (status, content_type, body) = match (request.uri().path(), request.method()) {
        ("/stats", &Method::GET | &Method::HEAD) => log::stats().map_or_else(
            |error| failure(StatusCode::INTERNAL_SERVER_ERROR, error),
            |stats| as_json(StatusCode::OK, json!(stats)),
        ),
        ("/sign.mjs", &Method::GET | &Method::HEAD) => (
            StatusCode::OK,
            "text/plain; charset=utf-8",
            include_str!("../sign.mjs").into(),
        ),
        ("/stats" | "/sign.mjs", _) => failure(
            StatusCode::METHOD_NOT_ALLOWED,
            Error::new("METHOD_NOT_ALLOWED", "use GET"),
        ),
        _ => failure(
            StatusCode::NOT_FOUND,
            Error::not_found("the routes are /stats and /sign.mjs"),
        ),
    };
    let response = Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, content_type)
        .header(header::ALLOW, "GET, HEAD");
    response.body(body.into_bytes()).unwrap_or_default()
}

toolyard_sdk::plugin! {
    tools: [verify_delivery_receipt, publish_delivery_receipt, lookup_delivery_receipt, log_stats],
    init: log::migrate,
    routes: route,
    wants: Wants::new().sql(),
}
