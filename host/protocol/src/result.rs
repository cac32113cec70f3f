//! Results that come from plugins, checked and then written as a revision can carry them.

pub(crate) mod content;
mod tool;

use std::borrow::Cow;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
pub use tool::ToolResult;

use crate::Revision;
use crate::abilities::APPS;
use crate::json::{Members, ObjectWriter, check_bounds};

pub(crate) const SERVER_INFO: &str = concat!(r#"{"name":"toolyard","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// The host's own members of a result's `_meta`: keys, and values as JSON.
pub type HostMeta<'a> = [(&'a str, &'a [u8])];

/// Why a plugin's result cannot be sent.
#[derive(Debug, thiserror::Error)]
#[error("the plugin's result {0}")]
pub struct Malformed(String);

impl From<serde_json::Error> for Malformed {
    fn from(error: serde_json::Error) -> Self {
        Self(format!("is not valid: {error}"))
    }
}

/// How long a result may be kept, and for whom.
#[derive(Clone, Copy, Debug)]
pub struct Caching {
    /// Milliseconds until it is stale.
    pub ttl_ms: u64,
    /// Whether every caller would get the same.
    pub public: bool,
}

/// Ends a complete result with the members that `revision` requires.
pub(crate) fn finish(mut result: ObjectWriter, revision: Revision, caching: Option<Caching>, meta: &HostMeta) {
    mark_complete(&mut result, revision, caching);
    write_meta(result, revision, None, meta);
}

fn mark_complete(result: &mut ObjectWriter, revision: Revision, caching: Option<Caching>) {
    if revision.is_stateless() {
        result.raw("resultType", r#""complete""#);
        if let Some(Caching { ttl_ms, public }) = caching {
            result
                .value("ttlMs", &ttl_ms)
                .value("cacheScope", if public { "public" } else { "private" });
        }
    }
}

pub(crate) fn write_meta(mut result: ObjectWriter, revision: Revision, plugin: Option<&Members>, host: &HostMeta) {
    if host.is_empty() && plugin.is_none() && !revision.is_stateless() {
        return;
    }
    let mut meta = ObjectWriter::new(result.key("_meta"));
    for (key, value) in plugin.into_iter().flatten() {
        // A plugin speaks neither for the host nor for the protocol.
        let is_reserved = key.starts_with("toolyard/") || key.starts_with("io.modelcontextprotocol/");
        if !is_reserved || key == APPS {
            meta.raw(key, value.get());
        }
    }
    for (key, value) in host {
        meta.key(key).extend_from_slice(value);
    }
    if revision.is_stateless() {
        meta.key("io.modelcontextprotocol/serverInfo")
            .extend_from_slice(SERVER_INFO.as_bytes());
    }
}

/// The members of a plugin's result that its kind gives no meaning to.
#[derive(Default)]
struct Extras<'a> {
    members: Members<'a>,
    meta: Option<Members<'a>>,
}

/// The elements of a result's main array, such as its `content`, if it has that array.
type Items<'a> = Option<Vec<&'a RawValue>>;

/// Reads a result in one pass. It holds the name of the main array.
struct ResultVisitor(&'static str);

impl<'a> Visitor<'a> for ResultVisitor {
    type Value = (Items<'a>, Extras<'a>);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let mut items = None;
        let mut extras = Extras::default();
        while let Some(Key(key)) = members.next_key()? {
            match &*key {
                name if name == self.0 => items = members.next_value()?,
                "_meta" => extras.meta = members.next_value()?,
                // These are the host's to set.
                "resultType" | "ttlMs" | "cacheScope" | "inputRequests" | "requestState" => {
                    members.next_value::<IgnoredAny>()?;
                }
                _ => {
                    if let Some(value) = members.next_value()? {
                        extras.members.insert(key, value);
                    }
                }
            }
        }
        Ok((items, extras))
    }
}

fn no_array(key: &str) -> Malformed {
    Malformed(format!("has no `{key}` array"))
}

impl<'a> Extras<'a> {
    fn parse(text: &'a str, main_array: &'static str) -> Result<(Items<'a>, Self), Malformed> {
        check_bounds(text).map_err(Malformed)?;
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let parsed = deserializer.deserialize_map(ResultVisitor(main_array))?;
        deserializer.end()?;
        Ok(parsed)
    }

    fn take(&mut self, key: &str) -> Option<&'a RawValue> {
        self.members.shift_remove(key)
    }

    fn finish(&self, mut result: ObjectWriter, revision: Revision, caching: Option<Caching>, meta: &HostMeta) {
        for (key, value) in &self.members {
            result.raw(key, value.get());
        }
        mark_complete(&mut result, revision, caching);
        write_meta(result, revision, self.meta.as_ref(), meta);
    }

    fn into_result(
        self,
        key: &str,
        items: &[Value],
        revision: Revision,
        caching: Option<Caching>,
        meta: &HostMeta,
    ) -> Vec<u8> {
        let mut out = Vec::new();
        let mut result = ObjectWriter::new(&mut out);
        result.value(key, items);
        self.finish(result, revision, caching, meta);
        out
    }
}

/// The result of `resources/read`, or none if the plugin gave no contents.
pub fn resource(text: &str, revision: Revision, meta: &HostMeta) -> Result<Option<Vec<u8>>, Malformed> {
    let (contents, extras) = Extras::parse(text, "contents")?;
    let contents = contents
        .ok_or_else(|| no_array("contents"))?
        .iter()
        .map(|item| serde_json::from_str(item.get()))
        .collect::<Result<Vec<Value>, _>>()?;
    if !contents.iter().all(content::is_resource_contents) {
        return Err(Malformed("has contents without a `uri` and a `text` or `blob`".into()));
    }
    // What a plugin reads may depend on the caller, and may change at any time.
    let caching = Caching {
        ttl_ms: 0,
        public: false,
    };
    Ok((!contents.is_empty()).then(|| extras.into_result("contents", &contents, revision, Some(caching), meta)))
}

/// The result of `prompts/get`.
pub fn prompt(text: &str, revision: Revision) -> Result<Vec<u8>, Malformed> {
    #[derive(Deserialize)]
    struct Turn<'a> {
        role: &'a str,
        #[serde(borrow)]
        content: &'a RawValue,
    }
    let (turns, extras) = Extras::parse(text, "messages")?;
    let mut messages = Vec::new();
    for message in turns.ok_or_else(|| no_array("messages"))? {
        let Turn { role, content } = serde_json::from_str(message.get())?;
        if !matches!(role, "user" | "assistant") {
            return Err(Malformed(
                "has a message whose `role` is neither `user` nor `assistant`".into(),
            ));
        }
        let content = content::stand_in(content, revision)?
            .map_or_else(|| json!(content), |text| json!({ "type": "text", "text": text }));
        messages.push(json!({ "role": role, "content": content }));
    }
    Ok(extras.into_result("messages", &messages, revision, None, &[]))
}

/// Suggestions for an argument.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Completion {
    values: Vec<String>,
    total: Option<usize>,
    has_more: Option<bool>,
}

/// The result of `completion/complete`, from a JSON array of suggestions.
pub fn completion(text: &str, revision: Revision) -> Result<Vec<u8>, Malformed> {
    check_bounds(text).map_err(Malformed)?;
    let values: Vec<String> = serde_json::from_str(text)?;
    let completion = Completion {
        total: Some(values.len()),
        has_more: Some(false),
        values,
    };
    Ok(completion.encode(revision))
}

/// The result of `completion/complete`, from a server's own.
pub fn servers_completion(text: &str, revision: Revision) -> Result<Vec<u8>, Malformed> {
    #[derive(Deserialize)]
    struct Completed {
        #[serde(default)]
        completion: Completion,
    }
    check_bounds(text).map_err(Malformed)?;
    Ok(serde_json::from_str::<Completed>(text)?.completion.encode(revision))
}

impl Completion {
    fn encode(mut self, revision: Revision) -> Vec<u8> {
        const MAX_SUGGESTIONS: usize = 100;
        if self.values.len() > MAX_SUGGESTIONS {
            self.values.truncate(MAX_SUGGESTIONS);
            self.has_more = Some(true);
        }
        let mut out = Vec::new();
        let mut result = ObjectWriter::new(&mut out);
        ObjectWriter::new(result.key("completion"))
            .value("values", &self.values)
            .optional("total", self.total)
            .optional("hasMore", self.has_more);
        finish(result, revision, None, &[]);
        out
    }
}

/// A complete result with these members and no others.
pub fn complete(members: &Map<String, Value>, revision: Revision, caching: Option<Caching>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut result = ObjectWriter::new(&mut out);
    for (key, value) in members {
        result.value(key, value);
    }
    finish(result, revision, caching, &[]);
    out
}
