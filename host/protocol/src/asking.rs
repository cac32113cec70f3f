//! Questions for the client: elicitation, sampling and roots.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::abilities::Abilities;
use crate::json::ObjectWriter;
use crate::result::{HostMeta, write_meta};
use crate::{Id, Revision, RpcError};

/// Questions, by the keys that their answers will have.
pub type Questions = IndexMap<String, Question>;

/// One question.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// Who or what is asked.
    pub method: Asked,
    /// The request's parameters.
    #[serde(default)]
    pub params: Map<String, Value>,
}

/// Who or what a question is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Asked {
    /// The person.
    #[serde(rename = "elicitation/create")]
    Elicitation,
    /// The client's model.
    #[serde(rename = "sampling/createMessage")]
    Sampling,
    /// The client's folders.
    #[serde(rename = "roots/list")]
    Roots,
}

impl Question {
    /// Whether a client with these capabilities can answer.
    pub fn check(&self, capabilities: &Value, revision: Revision) -> Result<(), RpcError> {
        let abilities = Abilities::read(capabilities);
        let (declared, required) = match self.method {
            Asked::Elicitation if self.is_url() => (
                revision >= Revision::V2025_11 && abilities.urls,
                json!({ "elicitation": { "url": {} } }),
            ),
            Asked::Elicitation => (
                revision >= Revision::V2025_06 && abilities.forms,
                json!({ "elicitation": {} }),
            ),
            Asked::Sampling => (abilities.sampling, json!({ "sampling": {} })),
            Asked::Roots => (abilities.roots, json!({ "roots": {} })),
        };
        if declared {
            return Ok(());
        }
        Err(RpcError::missing_capability(required))
    }

    /// Asks a person to open `url`.
    pub fn at_url(url: &str, message: &str) -> Self {
        let params = [("mode", "url"), ("url", url), ("message", message)];
        Self {
            method: Asked::Elicitation,
            params: params
                .into_iter()
                .map(|(key, text)| (key.into(), text.into()))
                .collect(),
        }
    }

    fn is_url(&self) -> bool {
        self.params.get("mode").is_some_and(|mode| mode == "url")
    }

    /// The question as a request from the server, as revisions before 2026-07-28 ask it.
    pub fn to_request(&self, id: &Id, revision: Revision) -> Vec<u8> {
        let mut params = self.params.clone();
        if self.is_url() {
            params.entry("elicitationId").or_insert_with(|| json!(id));
        } else if revision < Revision::V2025_11 {
            params.shift_remove("mode");
        }
        json!({ "jsonrpc": "2.0", "id": id, "method": self.method, "params": params })
            .to_string()
            .into_bytes()
    }
}

/// Reads a request's `inputResponses`.
pub fn parse_answers(text: &str) -> Result<Map<String, Value>, RpcError> {
    let answers = serde_json::from_str::<Map<String, Value>>(text)
        .ok()
        .filter(|answers| answers.values().all(Value::is_object));
    answers
        .ok_or_else(|| RpcError::invalid_params("`inputResponses` must be an object whose values are result objects"))
}

/// The result that asks, from 2026-07-28 on.
pub fn input_required(questions: &Questions, state: &str, meta: &HostMeta) -> Vec<u8> {
    let mut out = Vec::new();
    let mut result = ObjectWriter::new(&mut out);
    result
        .value("resultType", "input_required")
        .value("inputRequests", questions)
        .value("requestState", state);
    write_meta(result, Revision::NEWEST, None, meta);
    out
}
