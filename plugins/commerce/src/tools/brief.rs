//! A tool's arguments in few words, since every conversation pays for them. The API still checks all that is left out.

use toolyard_sdk::{Value, json};

use crate::api::without_null;

/// A bound up to this on a string, or from this on a number, is one that nobody meets by accident.
const SHORT_STRING: u64 = 254;
const HUGE_NUMBER: u64 = 1_000_000;

/// The arguments that many tools share, and that their names all but explain.
fn shared(name: &str) -> Option<Value> {
    Some(match name {
        "limit" => json!({ "type": "integer", "maximum": 200, "default": 50 }),
        "cursor" => json!({ "type": "string" }),
        "idempotency_key" => json!({ "type": "string", "description": "Makes a repeat harmless." }),
        _ => return None,
    })
}

fn shorten(schema: &mut Value) {
    if let Some(items) = schema.get_mut("items") {
        shorten(items);
    }
    let Some(members) = schema.as_object_mut() else { return };
    if let Some(kinds) = members.get_mut("type")
        && let Some([only]) = kinds.as_array().map(Vec::as_slice)
    {
        *kinds = only.clone();
    }
    members.retain(|key, value| match key.as_str() {
        // These say again what the name or the description does.
        "minLength" | "minimum" | "anyOf" | "pattern" => false,
        "maxLength" => value.as_u64() > Some(SHORT_STRING),
        "maximum" => value.as_u64() < Some(HUGE_NUMBER),
        _ => true,
    });
}

pub fn shorten_arguments(input: &mut Value) {
    for (name, property) in input["properties"].as_object_mut().into_iter().flatten() {
        let description = property["description"].clone();
        let mut brief = without_null(property.take());
        shorten(&mut brief);
        if !description.is_null() {
            brief["description"] = description;
        }
        if let Some(currency) = brief.as_object_mut().filter(|_| name == "currency") {
            currency.shift_remove("enum");
        }
        *property = shared(name).unwrap_or(brief);
    }
    if let Some(input) = input.as_object_mut() {
        input.retain(|key, value| key != "required" || *value != json!([]));
    }
}
