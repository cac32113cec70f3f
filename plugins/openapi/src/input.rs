//! A tool's arguments: their schema as it is put together, and their values in a call.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::names;

/// The host takes this argument for its own on a tool that needs approval.
const APPROVED: &str = "approved";

pub type Arguments<'a> = IndexMap<String, &'a RawValue>;

#[derive(Default)]
pub struct Input {
    properties: Map<String, Value>,
    required: Vec<String>,
    /// Whether arguments that it does not name are members of the body.
    pub is_open: bool,
}

impl Input {
    pub fn has(&self, name: &str) -> bool {
        self.properties.contains_key(name)
    }

    /// Adds an argument under its own name if it can be, and returns the name that it got.
    pub fn add(&mut self, name: &str, location: &str, schema: Value, is_required: bool) -> String {
        let name = names::unused(names::of_argument(name), location, |name| {
            self.has(name) || name == APPROVED
        });
        self.properties.insert(name.clone(), schema);
        if is_required {
            self.required.push(name.clone());
        }
        name
    }

    pub fn schema(&self) -> Value {
        let mut schema = json!({ "type": "object", "properties": self.properties });
        if !self.required.is_empty() {
            schema["required"] = json!(self.required);
        }
        // A misspelt filter must not be dropped in silence. The host enforces this, and does not list it.
        if !self.is_open {
            schema["additionalProperties"] = json!({ "not": {} });
        }
        schema
    }
}
