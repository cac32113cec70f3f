//! What the server sends without being asked for it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::ObjectWriter;
use crate::listing::Kind;
use crate::result::finish;
use crate::{Id, LogLevel, Revision};

/// The key of `_meta` that names the subscription that a notification belongs to.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// The changes that a client wants to hear of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Interests {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    /// The resources whose updates it wants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_subscriptions: Vec<String>,
    /// The tasks whose changes it wants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub task_ids: Vec<String>,
}

impl Interests {
    /// What a client hears of without subscribing, before 2026-07-28.
    pub fn every_list() -> Self {
        Self {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            ..Self::default()
        }
    }

    /// Whether it wants to know when this list changes.
    pub fn includes(&self, kind: Kind) -> bool {
        match kind {
            Kind::Tool => self.tools_list_changed,
            Kind::Prompt => self.prompts_list_changed,
            Kind::Resource | Kind::Template => self.resources_list_changed,
        }
    }
}

fn notification(topic: &str, mut params: Value, subscription: Option<&Id>) -> Vec<u8> {
    if let Some(id) = subscription {
        params["_meta"] = json!({ SUBSCRIPTION_ID: id });
    }
    json!({ "jsonrpc": "2.0", "method": format!("notifications/{topic}"), "params": params })
        .to_string()
        .into_bytes()
}

/// How far a request has come.
pub fn progress(token: &Id, done: f64, total: Option<f64>, message: Option<&str>, revision: Revision) -> Vec<u8> {
    let mut params = json!({ "progressToken": token, "progress": done });
    if let Some(total) = total.filter(|total| total.is_finite()) {
        params["total"] = total.into();
    }
    if let Some(message) = message.filter(|_| revision >= Revision::V2025_03) {
        params["message"] = message.into();
    }
    notification("progress", params, None)
}

/// A log message.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LogMessage {
    /// Its severity.
    pub level: LogLevel,
    /// What wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logger: Option<String>,
    /// A text, or any other value.
    #[serde(default)]
    pub data: Value,
}

/// The notification of a log message.
pub fn log(message: &LogMessage) -> Vec<u8> {
    notification("message", json!(message), None)
}

/// A list has changed.
pub fn list_changed(kind: Kind, subscription: Option<&Id>) -> Vec<u8> {
    notification(&format!("{}/list_changed", kind.topic()), json!({}), subscription)
}

/// A resource has new contents.
pub fn resource_updated(uri: &str, subscription: Option<&Id>) -> Vec<u8> {
    notification("resources/updated", json!({ "uri": uri }), subscription)
}

/// The first message of a subscription.
pub fn acknowledged(granted: &Interests, subscription: &Id) -> Vec<u8> {
    notification(
        "subscriptions/acknowledged",
        json!({ "notifications": granted }),
        Some(subscription),
    )
}

/// The server has given up on this request.
pub fn cancelled(request: &Id) -> Vec<u8> {
    notification("cancelled", json!({ "requestId": request }), None)
}

/// The result with which the server ends a subscription.
pub fn subscription_ended(subscription: &Id) -> Vec<u8> {
    let mut out = Vec::new();
    finish(
        ObjectWriter::new(&mut out),
        Revision::NEWEST,
        None,
        &[(SUBSCRIPTION_ID, json!(subscription).to_string().as_bytes())],
    );
    out
}
