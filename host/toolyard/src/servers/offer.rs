//! What clients are shown of a server's lists.

use serde_json::Value;
use toolyard_protocol::listing::Kind;

use super::definitions::Lists;

/// What a server offers to clients.
pub(crate) struct Offer {
    pub definitions: Vec<(Kind, Value)>,
    /// The tools that wait for the operator.
    pub held: Vec<String>,
    pub claims_read_only: Vec<String>,
}

impl Offer {
    pub(super) fn new(mut lists: Lists, held: Vec<String>) -> Self {
        lists
            .tools
            .retain(|tool| !held.iter().any(|name| tool["name"] == **name));
        let mut claims_read_only = Vec::new();
        for tool in &mut lists.tools {
            // Only the operator can say that a server's tool writes nothing.
            let hints = tool.get_mut("annotations").and_then(Value::as_object_mut);
            if hints
                .and_then(|hints| hints.shift_remove("readOnlyHint"))
                .is_some_and(|hint| hint == true)
            {
                claims_read_only.extend(tool["name"].as_str().map(String::from));
            }
        }
        let mut definitions = Vec::new();
        for (kind, items) in
            Kind::ALL
                .into_iter()
                .zip([lists.tools, lists.resources, lists.resource_templates, lists.prompts])
        {
            for mut item in items {
                // A server does not speak for the host.
                if let Some(meta) = item.get_mut("_meta").and_then(Value::as_object_mut) {
                    meta.retain(|key, _| !key.starts_with("toolyard/"));
                }
                definitions.push((kind, item));
            }
        }
        Self {
            definitions,
            held,
            claims_read_only,
        }
    }
}
