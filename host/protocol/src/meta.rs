use std::borrow::Cow;
use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::abilities::TASKS;
use crate::{ClientInfo, Id};

/// The parts of a request's `_meta` that the host reads.
#[derive(Clone, Debug, Default)]
pub struct Meta {
    /// The revision, from 2026-07-28 on.
    pub version: Option<String>,
    /// What the client can be asked, from 2026-07-28 on.
    pub capabilities: Option<Box<RawValue>>,
    /// What the client calls itself, from 2026-07-28 on.
    pub client: Option<ClientInfo>,
    /// The lowest level of log message that the client wants, from 2026-07-28 on.
    pub log_level: Option<LogLevel>,
    /// Present if the client wants progress.
    pub progress_token: Option<Id>,
    /// The members that are neither MCP's nor the host's, such as a W3C trace context. They go on to a server.
    pub others: Vec<(String, Value)>,
}

impl<'de> Deserialize<'de> for Meta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MetaVisitor)
    }
}

struct MetaVisitor;

impl<'de> Visitor<'de> for MetaVisitor {
    type Value = Meta;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Meta, A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        let mut meta = Meta::default();
        while let Some(Key(key)) = members.next_key()? {
            match key.strip_prefix("io.modelcontextprotocol/") {
                Some("protocolVersion") => set_once(&mut meta.version, members.next_value()?)?,
                Some("clientCapabilities") => set_once(&mut meta.capabilities, members.next_value()?)?,
                Some("clientInfo") => meta.client = ClientInfo::read(members.next_value()?),
                Some("logLevel") => set_once(&mut meta.log_level, members.next_value()?)?,
                None if key == "progressToken" => set_once(&mut meta.progress_token, members.next_value()?)?,
                None if !key.starts_with("toolyard/") => {
                    let value: &RawValue = members.next_value()?;
                    // A member that cannot be read is no reason to refuse the request.
                    let value = serde_json::from_str(value.get()).ok();
                    meta.others.extend(value.map(|value| (key.into(), value)));
                }
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(meta)
    }
}

fn set_once<T, E: de::Error>(member: &mut Option<T>, value: Option<T>) -> Result<(), E> {
    match std::mem::replace(member, value) {
        Some(_) => Err(E::custom("`_meta` has a member twice")),
        None => Ok(()),
    }
}

impl Meta {
    /// The client's W3C trace context.
    pub fn traceparent(&self) -> Option<&str> {
        self.others.iter().find(|(key, _)| key == "traceparent")?.1.as_str()
    }

    /// Whether the client has declared, on this request, that it takes a task in place of a result.
    pub fn takes_tasks(&self) -> bool {
        let declares = |text: &str| {
            let capabilities: Value = serde_json::from_str(text).unwrap_or_default();
            capabilities["extensions"][TASKS].is_object()
        };
        let text = self.capabilities.as_ref().map(|capabilities| capabilities.get());
        text.is_some_and(|text| text.contains("tasks") && declares(text))
    }
}

/// The severities of RFC 5424, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the RFC defines them")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}
