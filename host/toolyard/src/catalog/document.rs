//! Plugins that are made from a document, such as `openapi:api.yaml`. The document is what is pinned, and a bundled
//! plugin reads it on stdin, as JSON. What it means is known only to that plugin.

use bytes::Bytes;
use url::Url;

use super::Source;
use crate::config::web_url;
use crate::error::Error;
use crate::plugin::Plugin;

/// The code that a plugin runs when its source is a document.
pub(crate) struct Reader {
    pub code: Source,
    /// Addresses in the document may be relative to this.
    pub url: Option<Url>,
}

impl Reader {
    pub(super) fn new(plugin: &Plugin, address: &str) -> Self {
        Self {
            code: Source::Bundled(plugin.name.clone(), plugin.contents.clone()),
            url: web_url(address),
        }
    }
}

/// A document of JSON or YAML, as JSON. This blocks.
#[cfg(feature = "install")]
pub(super) fn as_json(document: &[u8]) -> Result<Bytes, Error> {
    const MAX_PARTS: usize = 8_000_000;
    let invalid = |problem| Error::invalid_value(format!("the document is neither JSON nor YAML: {problem}"));
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(document);
    if text.trim().is_empty() {
        return Err(Error::invalid_value("the document is empty"));
    }
    if is_malformed {
        return Err(invalid("it is not Unicode text".into()));
    }
    if serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok() {
        return Ok(text.into_owned().into());
    }
    // OpenAPI asks for YAML 1.2, in which `no` and `on` are words.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_events: MAX_PARTS, max_nodes: MAX_PARTS, max_depth: 120 },
    };
    let parsed: serde_json::Value =
        serde_saphyr::from_str_with_options(&text, options).map_err(|error| invalid(error.to_string()))?;
    Ok(parsed.to_string().into())
}

#[cfg(not(feature = "install"))]
pub(super) fn as_json(_: &[u8]) -> Result<Bytes, Error> {
    Err(Error::MissingFeature("install"))
}
