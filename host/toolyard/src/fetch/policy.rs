//! Wassette's policy, which some artifacts have as a second layer. It grants nothing here, and says what is wanted.

use serde_json::{Value, json};

pub(super) const MEDIA_TYPES: [&str; 4] = [
    "application/vnd.wasm.policy.v1+yaml",
    "application/vnd.wassette.policy+yaml",
    "application/x-yaml",
    "text/yaml",
];
pub(super) const MAX_BYTES: u64 = 256 << 10;

/// What a policy allows, in the form in which a plugin describes itself.
pub(super) fn describe(yaml: &[u8]) -> Value {
    let Ok(policy) = serde_saphyr::from_str::<Value>(&String::from_utf8_lossy(yaml)) else {
        return json!({ "wants": { "policy": "that cannot be read" } });
    };
    let allowed = |kind: &str| policy["permissions"][kind]["allow"].as_array().into_iter().flatten();
    let texts = |kind, key| {
        allowed(kind)
            .filter_map(move |rule: &Value| rule[key].as_str())
            .collect::<Vec<_>>()
    };
    let folder = |rule: &Value| {
        let path = rule["uri"].as_str()?.strip_prefix("fs://")?.trim_end_matches('*');
        let write = rule["access"]
            .as_array()
            .is_some_and(|access| access.contains(&json!("write")));
        Some(json!({ "guest": format!("/{}", path.trim_matches('/')), "write": write }))
    };
    let mut wants = json!({
        "net": texts("network", "host"),
        "addresses": texts("network", "cidr"),
        "dirs": allowed("storage").filter_map(folder).collect::<Value>(),
        "env": texts("environment", "key"),
    });
    if let Some(wants) = wants.as_object_mut() {
        wants.retain(|_, items| *items != json!([]));
    }
    json!({ "wants": wants })
}
