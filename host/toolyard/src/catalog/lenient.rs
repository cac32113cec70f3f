//! The part of a server's schema that the host checks. A server validates for itself, by its own language's patterns
//! and formats, so the host must never refuse what it would accept.

use serde_json::{Map, Value};

use super::cost::{EVERY_CHILD, IN_PLACE, NAMED};

const PATTERNS: [&str; 2] = ["pattern", "patternProperties"];
const FORMATS: [&str; 3] = ["format", "contentEncoding", "contentMediaType"];

/// Takes out the patterns and formats, and whatever would become stricter without them.
pub(super) fn leave_to_the_server(schema: &mut Value) {
    let had_patterns = for_each_part(schema, &mut drop_patterns);
    let had_formats = for_each_part(schema, &mut |keywords| drop_keywords(keywords, &FORMATS));
    let had_defaults = for_each_part(schema, &mut require_no_defaults);
    if had_patterns || had_formats || had_defaults {
        for_each_part(schema, &mut drop_negations);
    }
}

/// Takes out what MCP's own schema forbids at the root, for which a client would reject every tool.
///
/// Go writes null for an empty table, and PHP an empty list.
pub(super) fn mend_root(schema: &mut Value) {
    let Some(root) = schema.as_object_mut() else { return };
    root.retain(|keyword, value| match &**keyword {
        "properties" => value.is_object(),
        "required" => value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        _ => true,
    });
    let properties = root.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(Map::values_mut) {
        if !property.is_object() && !property.is_boolean() {
            *property = Map::new().into();
        }
    }
}

/// Takes the patterns out of an output schema. A client compiles those in its own language, and loses every tool if one fails.
pub(super) fn drop_output_patterns(schema: &mut Value) {
    if for_each_part(schema, &mut drop_patterns) {
        for_each_part(schema, &mut drop_negations);
    }
}

/// Takes out every `x-mcp-header`.
pub(super) fn drop_header_marks(schema: &mut Value) {
    for_each_part(schema, &mut |keywords| keywords.shift_remove("x-mcp-header").is_some());
}

/// Says whether `change` changed any part.
fn for_each_part(schema: &mut Value, change: &mut impl FnMut(&mut Map<String, Value>) -> bool) -> bool {
    let Some(keywords) = schema.as_object_mut() else {
        return false;
    };
    let mut has_changed = change(keywords);
    for (keyword, value) in keywords {
        let parts: Vec<&mut Value> = match value {
            Value::Object(named) if NAMED.contains(&&**keyword) => named.values_mut().collect(),
            _ if !IN_PLACE.contains(&&**keyword) && !EVERY_CHILD.contains(&&**keyword) => continue,
            Value::Array(parts) => parts.iter_mut().collect(),
            part => vec![part],
        };
        for part in parts {
            has_changed |= for_each_part(part, change);
        }
    }
    has_changed
}

fn drop_patterns(keywords: &mut Map<String, Value>) -> bool {
    // The members that a pattern names would otherwise count as additional.
    if keywords.contains_key("patternProperties") {
        keywords.shift_remove("additionalProperties");
    }
    drop_keywords(keywords, &PATTERNS)
}

fn drop_keywords(keywords: &mut Map<String, Value>, unwanted: &[&str]) -> bool {
    let before = keywords.len();
    keywords.retain(|keyword, _| !unwanted.contains(&&**keyword));
    keywords.len() < before
}

/// Under these keywords, a part that accepts more makes the whole accept less.
fn drop_negations(keywords: &mut Map<String, Value>) -> bool {
    let negations = [
        "not",
        "if",
        "then",
        "else",
        "maxContains",
        "unevaluatedProperties",
        "unevaluatedItems",
    ];
    keywords.retain(|keyword, _| !negations.contains(&&**keyword));
    if let Some(choices) = keywords.shift_remove("oneOf") {
        keywords.entry("anyOf").or_insert(choices);
    }
    false
}

/// Zod lists an argument as required although the server fills in its default.
fn require_no_defaults(keywords: &mut Map<String, Value>) -> bool {
    let properties = keywords.get("properties").and_then(Value::as_object);
    let with_default = properties
        .into_iter()
        .flatten()
        .filter(|(_, property)| property.get("default").is_some());
    let with_default: Vec<String> = with_default.map(|(name, _)| name.clone()).collect();
    let Some(Value::Array(required)) = keywords.get_mut("required") else {
        return false;
    };
    let before = required.len();
    required.retain(|name| with_default.iter().all(|optional| name != optional));
    required.len() < before
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::json;

    use super::*;

    fn random_schema(rng: &mut StdRng, depth: u8) -> Value {
        let leaves = [
            json!({ "pattern": "^a" }),
            json!({ "type": "string", "pattern": "b$" }),
            json!({ "type": "integer" }),
            json!({ "patternProperties": { "^x": {} }, "additionalProperties": false }),
            json!({ "properties": { "pattern": { "const": "ab", "default": "ab" } }, "required": ["pattern"] }),
        ];
        if depth == 0 {
            return leaves.choose(rng).unwrap().clone();
        }
        let [first, second] = [(); 2].map(|()| random_schema(rng, depth - 1));
        match rng.random_range(0..6) {
            0 => json!({ "oneOf": [first, second] }),
            1 => json!({ "allOf": [first, second] }),
            2 => json!({ "not": first }),
            3 => json!({ "if": first, "then": second }),
            4 => json!({ "allOf": [first], "unevaluatedProperties": false }),
            _ => first,
        }
    }

    #[test]
    fn whatever_the_whole_schema_accepts_is_accepted() {
        let values = json!(["ab", "a", "b", "c", 1, {}, { "x": 1 }, { "pattern": "ab" }, { "pattern": "c" }]);
        let mut rng = StdRng::seed_from_u64(21);
        let mut refused = 0;
        for _ in 0..1000 {
            let whole = random_schema(&mut rng, 3);
            let mut part = whole.clone();
            leave_to_the_server(&mut part);
            for value in values.as_array().unwrap() {
                let is_accepted = jsonschema::is_valid(&part, value);
                assert!(is_accepted || !jsonschema::is_valid(&whole, value), "{whole} {value}");
                refused += usize::from(!is_accepted);
            }
        }
        assert!(refused > 500, "what is left still checks types");
    }
}
