//! A tool's result, for a person at a terminal.

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::Value;

use crate::print::{indented, inert, inert_lines, say};

fn block(block: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let binary = |what: &str, part: &Value, data: &str| {
        let size = HumanBytes(part[data].as_str().unwrap_or_default().len() as u64 * 3 / 4);
        format!("[{what}, {}, {size}; --json prints it]", text(&part["mimeType"]))
    };
    let resource = &block["resource"];
    match block["type"].as_str() {
        Some("text") => indented(&text(&block["text"])),
        Some(kind @ ("image" | "audio")) => binary(kind, block, "data"),
        Some("resource_link") => format!("[link to {}]", text(&block["uri"])),
        Some("resource") if resource["text"].is_string() => {
            format!("[{}]\n{}", text(&resource["uri"]), text(&resource["text"]))
        }
        Some("resource") => binary(&text(&resource["uri"]), resource, "blob"),
        _ => format!("{block:#}"),
    }
}

pub fn print(result: &Value) -> Result<()> {
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    for content in blocks {
        say!("{}", inert_lines(&block(content)));
    }
    if let (Some(structured), []) = (result.get("structuredContent"), blocks) {
        say!("{}", inert_lines(&format!("{structured:#}")));
    }
    let verdict = if result["isError"] == true {
        "The call failed"
    } else {
        "Done"
    };
    let id = result["_meta"]["toolyard/receipt"]["request_id"]
        .as_str()
        .unwrap_or_default();
    eprintln!(
        "{verdict}; `toolyard receipts show {}` has its receipt.",
        inert(id.get(..8).unwrap_or(id))
    );
    Ok(())
}
