//! From an API's response to a tool's result.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use serde_json::value::RawValue;
use toolyard_sdk::http::Incoming;
use toolyard_sdk::{Content, Error, Result, ToolOutput, json};

/// The host refuses a result that nests much deeper, so such an answer goes only as text.
const MAX_DEPTH: usize = 90;
const ERROR_BYTES: u64 = 4000;
/// The kinds of image that models take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// These say where the next page or a new thing is, or when to try again.
const TELLING_HEADERS: [&str; 3] = ["link", "location", "retry-after"];

/// How deeply valid JSON nests.
fn depth_of(json: &str) -> usize {
    let (mut depth, mut deepest, mut is_in_text) = (0, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_text = !is_in_text,
            b'{' | b'[' if !is_in_text => depth += 1,
            b'}' | b']' if !is_in_text => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

pub fn to_output(response: Incoming) -> Result<ToolOutput> {
    let (status, url) = (response.status, response.url.to_string());
    let kind: Mime = response
        .header("content-type")
        .and_then(|kind| kind.parse().ok())
        .unwrap_or(mime::APPLICATION_OCTET_STREAM);
    let declared = kind
        .get_param(mime::CHARSET)
        .and_then(|name| Encoding::for_label(name.as_str().as_bytes()));
    let encoding = declared.unwrap_or(UTF_8);
    let notes = TELLING_HEADERS
        .iter()
        .filter_map(|name| Some(format!("{name}: {}", response.header(name)?)));
    let notes: Vec<String> = notes.collect();
    if status.as_u16() >= 400 {
        let mut start = Vec::new();
        _ = response.take(ERROR_BYTES).read_to_end(&mut start);
        let message = format!(
            "the API answered {status}: {} {}",
            encoding.decode(&start).0.trim(),
            notes.join(" ")
        );
        return Err(Error::new("HTTP_ERROR", message.trim_end_matches([' ', ':'])));
    }
    let bytes = response.bytes()?;
    let (text, _, is_malformed) = encoding.decode(&bytes);
    let is_text = kind.type_() == mime::TEXT || !is_malformed && !text.contains('\0');
    let first = if bytes.is_empty() {
        Content::text(status.to_string())
    } else if IMAGES.contains(&kind.essence_str()) {
        Content::image(&bytes, kind.essence_str())
    } else if is_text {
        Content::text(&*text)
    } else {
        Content::resource(&url, kind.essence_str(), bytes.clone())
    };
    let blocks = json!(Vec::from_iter(
        [first].into_iter().chain(notes.iter().map(|note| Content::note(note)))
    ));
    // An object is passed on as it was written, so that its numbers keep every digit.
    let is_an_object = is_text
        && text.trim_start().starts_with('{')
        && serde_json::from_str::<&RawValue>(&text).is_ok()
        && depth_of(&text) <= MAX_DEPTH;
    Ok(ToolOutput::raw(if is_an_object {
        format!(r#"{{"content":{blocks},"structuredContent":{}}}"#, text.trim())
    } else {
        format!(r#"{{"content":{blocks}}}"#)
    }))
}
