//! From OpenAPI's schemas to ones that every client takes: no `$ref`, no `allOf`, no boolean, no array without `items`.
//!
//! What cannot be said that way is left out, so a schema may admit more than the API does, and never less.

use serde_json::{Map, Value, json};

use crate::document::Document;

/// How deep objects are spelled out. A schema that comes out too large is made again at the next of these.
const DEPTHS: [usize; 6] = [8, 5, 3, 2, 1, 0];
const MAX_PARTS: usize = 1500;
/// References and choices nest without making an object deeper.
const MAX_NESTING: usize = 40;
const MAX_DESCRIPTION_BYTES: usize = 1000;
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];
const BOUNDS: [(&str, &str); 2] = [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")];
const COUNTS: [&str; 4] = ["minLength", "maxLength", "minItems", "maxItems"];

type Schema = Map<String, Value>;

struct TooLarge;

struct Converter<'a> {
    document: &'a Document,
    parts_left: usize,
    nesting: usize,
    /// The references that are being followed.
    entered: Vec<String>,
}

pub fn convert(document: &Document, schema: &Value) -> Value {
    let at_depth = |depth| {
        let mut converter = Converter {
            document,
            parts_left: MAX_PARTS,
            nesting: 0,
            entered: Vec::new(),
        };
        converter.convert(schema, depth).ok()
    };
    let mut converted = Value::from(DEPTHS.into_iter().find_map(at_depth).unwrap_or_default());
    finish(&mut converted);
    converted
}

pub fn shorten(text: &str, most: usize) -> String {
    let text = text.trim();
    if text.len() <= most {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(most)])
    }
}

pub fn has_type(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind
        || schema["type"]
            .as_array()
            .is_some_and(|kinds| kinds.iter().any(|other| other == kind))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Converter<'_> {
    fn convert(&mut self, schema: &Value, depth: usize) -> Result<Schema, TooLarge> {
        self.parts_left = self.parts_left.checked_sub(1).ok_or(TooLarge)?;
        if self.nesting == MAX_NESTING {
            return Ok(Schema::new());
        }
        self.nesting += 1;
        let mut converted = own_keywords(schema);
        self.add_contents(&mut converted, schema, depth)?;
        if let Some(reference) = schema["$ref"].as_str() {
            merge(&mut converted, self.follow(reference, depth)?);
        }
        for part in items(&schema["allOf"]) {
            merge(&mut converted, self.convert(part, depth)?);
        }
        // Once details are left out, a value may fit several choices, so `oneOf` becomes `anyOf`.
        let choices = [&schema["anyOf"], &schema["oneOf"]]
            .map(items)
            .into_iter()
            .find(|choices| !choices.is_empty());
        if let Some(choices) = choices {
            merge(&mut converted, self.choose(choices, depth)?);
        }
        if schema["nullable"] == true {
            admit_null(&mut converted);
        }
        self.nesting -= 1;
        Ok(converted)
    }

    fn add_contents(&mut self, converted: &mut Schema, schema: &Value, depth: usize) -> Result<(), TooLarge> {
        if schema["items"].is_object() && schema["prefixItems"].is_null() {
            converted.insert("items".into(), self.convert(&schema["items"], depth)?.into());
        }
        let Some(depth) = depth.checked_sub(1) else {
            return Ok(());
        };
        if let Some(properties) = schema["properties"].as_object() {
            let mut members = Map::new();
            for (name, property) in properties {
                members.insert(name.clone(), self.convert(property, depth)?.into());
            }
            converted.insert("properties".into(), members.into());
        }
        let required: Vec<&Value> = items(&schema["required"])
            .iter()
            .filter(|name| name.is_string())
            .collect();
        if !required.is_empty() {
            converted.insert("required".into(), json!(required));
        }
        let others = &schema["additionalProperties"];
        if (others.is_object() || *others == true) && schema["patternProperties"].is_null() {
            converted.insert("additionalProperties".into(), self.convert(others, depth)?.into());
        }
        Ok(())
    }

    /// A reference that cannot be followed admits anything. One that leads back to itself keeps only its own keywords.
    fn follow(&mut self, reference: &str, depth: usize) -> Result<Schema, TooLarge> {
        let Ok(target) = self.document.resolve(reference) else {
            return Ok(Schema::new());
        };
        if self.entered.iter().any(|entered| entered == reference) {
            let mut outline = own_keywords(&target);
            if target["nullable"] == true {
                admit_null(&mut outline);
            }
            return Ok(outline);
        }
        self.entered.push(reference.into());
        let converted = self.convert(&target, depth);
        self.entered.pop();
        converted
    }

    fn choose(&mut self, choices: &[Value], depth: usize) -> Result<Schema, TooLarge> {
        let mut converted: Vec<Schema> = Vec::new();
        let mut is_nullable = false;
        for choice in choices {
            let choice = self.convert(choice, depth)?;
            if choice.get("type").is_some_and(|kind| kind == "null") {
                is_nullable = true;
            } else if !converted.contains(&choice) {
                converted.push(choice);
            }
        }
        let mut schema = match converted.len() {
            0 | 1 => converted.pop().unwrap_or_default(),
            _ => Schema::from_iter([("anyOf".into(), json!(converted))]),
        };
        if is_nullable {
            admit_null(&mut schema);
        }
        Ok(schema)
    }
}

/// The keywords that hold no schema, where their values are of the right kind.
fn own_keywords(schema: &Value) -> Schema {
    let mut own = Schema::new();
    let mut set = |key: &str, value: Value| _ = own.insert(key.into(), value);
    let mut kinds: Vec<&str> = TYPES.into_iter().filter(|kind| has_type(schema, kind)).collect();
    if kinds.is_empty() && schema["properties"].is_object() {
        kinds.push("object");
    }
    let values = schema.get("const").map_or(items(&schema["enum"]), std::slice::from_ref);
    // YAML makes a number of an unquoted `1` even where the type says that it is a string.
    let as_typed = |value: &Value| match value {
        Value::Number(_) | Value::Bool(_) if kinds == ["string"] => value.to_string().into(),
        other => other.clone(),
    };
    match kinds[..] {
        [] => {}
        [kind] => set("type", kind.into()),
        _ => set("type", json!(kinds)),
    }
    // Some descriptions give an array the values of its items.
    // Nor can it be known how `1.10` or `007` was written, once YAML has made a float of it.
    let is_garbled = kinds == ["string"] && values.iter().any(Value::is_f64);
    if !values.is_empty() && !kinds.contains(&"array") && !is_garbled {
        set("enum", values.iter().map(as_typed).collect());
    }
    let mut words = Vec::from_iter(
        schema["description"]
            .as_str()
            .map(|text| shorten(text, MAX_DESCRIPTION_BYTES)),
    );
    // Patterns come in dialects that the host or a client may refuse, so only the API checks them.
    words.extend(
        schema["pattern"]
            .as_str()
            .map(|pattern| format!("Pattern: {}", shorten(pattern, 200))),
    );
    if !words.is_empty() {
        set("description", words.join(" ").into());
    }
    let is_bytes = schema["contentMediaType"].is_string() && schema["contentEncoding"].is_null();
    if let Some(format) = schema["format"]
        .as_str()
        .or(is_bytes.then_some("binary"))
        .filter(|_| kinds.contains(&"string"))
    {
        set("format", format.into());
    }
    if !schema["default"].is_null() {
        set("default", as_typed(&schema["default"]));
    }
    for (inclusive, exclusive) in BOUNDS {
        // In OpenAPI 3.0 the exclusive keyword is a flag on the other.
        if schema[inclusive].is_number() {
            set(
                if schema[exclusive] == true {
                    exclusive
                } else {
                    inclusive
                },
                schema[inclusive].clone(),
            );
        }
        if schema[exclusive].is_number() {
            set(exclusive, schema[exclusive].clone());
        }
    }
    for count in COUNTS.into_iter().filter(|count| schema[count].is_u64()) {
        set(count, schema[count].clone());
    }
    if schema["readOnly"] == true {
        set("readOnly", true.into());
    }
    own
}

/// Makes `schema` say what `other` does too. Where both have a keyword, either one admits no less than both together.
fn merge(schema: &mut Schema, other: Schema) {
    for (key, value) in other {
        match (key.as_str(), schema.get_mut(&key), value) {
            ("properties", Some(Value::Object(properties)), Value::Object(more)) => {
                for (name, property) in more {
                    match (properties.get_mut(&name), property) {
                        (Some(Value::Object(known)), Value::Object(property)) => merge(known, property),
                        (_, property) => _ = properties.insert(name, property),
                    }
                }
            }
            ("items", Some(Value::Object(known)), Value::Object(more)) => merge(known, more),
            ("required", Some(Value::Array(names)), Value::Array(more)) => names.extend(more),
            (_, Some(_), _) => {}
            (_, None, value) => _ = schema.insert(key, value),
        }
    }
    // This speaks of the members that are not in its own `properties`, and those may just have grown.
    if schema.contains_key("properties")
        && let Some(others) = schema.get_mut("additionalProperties")
    {
        *others = json!({});
    }
}

fn admit_null(schema: &mut Schema) {
    if let Some(kind @ Value::String(_)) = schema.get_mut("type") {
        *kind = json!([kind]);
    }
    for (keyword, null) in [
        ("type", json!("null")),
        ("enum", Value::Null),
        ("anyOf", json!({ "type": "null" })),
    ] {
        if let Some(Value::Array(values)) = schema.get_mut(keyword)
            && !values.contains(&null)
        {
            values.push(null);
        }
    }
}

/// Takes out the members that only the server sets, and gives every array its `items`.
fn finish(schema: &mut Value) {
    let is_an_array = has_type(schema, "array");
    let Value::Object(schema) = schema else { return };
    schema.shift_remove("readOnly");
    if is_an_array {
        schema.entry("items").or_insert(json!({}));
    }
    let mut needless = Vec::new();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        needless.extend(
            properties
                .iter()
                .filter(|(_, property)| property["readOnly"] == true)
                .map(|(name, _)| json!(name)),
        );
        properties.retain(|_, property| property["readOnly"] != true);
        properties.values_mut().for_each(finish);
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| {
            let is_new = !needless.contains(name);
            needless.push(name.clone());
            is_new
        });
    }
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("anyOf", Value::Array(choices)) => choices.iter_mut().for_each(finish),
            ("items" | "additionalProperties", part) => finish(part),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(schema: Value, schemas: Value) -> Value {
        let text = json!({ "openapi": "3.0.3", "components": { "schemas": schemas } }).to_string();
        convert(&Document::read(text.as_bytes()).unwrap(), &schema)
    }

    fn to(name: &str) -> Value {
        json!({ "$ref": format!("#/components/schemas/{name}") })
    }

    #[test]
    fn each_construct_has_a_plain_form() {
        let schemas = json!({
            "Named": { "required": ["id", "name"], "properties": { "id": { "readOnly": true }, "name": { "type": "string" } } },
            "Tree": { "type": "object", "properties": { "children": { "type": "array", "items": to("Tree") } } },
        });
        for (schema, plain) in [
            (
                json!({ "allOf": [to("Named"), { "required": ["name"], "properties": { "name": { "maxLength": 3 } } }] }),
                json!({ "type": "object", "properties": { "name": { "type": "string", "maxLength": 3 } }, "required": ["name"] }),
            ),
            (
                to("Tree"),
                json!({ "type": "object", "properties": { "children": { "type": "array", "items": { "type": "object" } } } }),
            ),
            (
                json!({ "type": "string", "enum": [1], "nullable": true }),
                json!({ "type": ["string", "null"], "enum": ["1", null] }),
            ),
            (
                json!({ "anyOf": [{ "type": "array" }, { "type": "null" }] }),
                json!({ "type": ["array", "null"], "items": {} }),
            ),
            (
                json!({ "type": "number", "minimum": 0, "exclusiveMinimum": true, "format": "float" }),
                json!({ "type": "number", "exclusiveMinimum": 0 }),
            ),
            (json!({ "$ref": "https://example.invalid/a.json" }), json!({})),
            (
                json!({ "properties": { "a": true } }),
                json!({ "type": "object", "properties": { "a": {} } }),
            ),
        ] {
            assert_eq!(converted(schema, schemas.clone()), plain);
        }
    }

    #[test]
    fn a_schema_that_doubles_at_each_step_stays_small() {
        for wrap in [
            |next: Value| json!({ "properties": { "a": next, "b": next } }),
            |next| json!({ "allOf": [next, next] }),
        ] {
            let schemas = Map::from_iter((0..60).map(|n| (format!("S{n}"), wrap(to(&format!("S{}", n + 1))))));
            assert!(converted(to("S0"), schemas.into()).to_string().len() < 50_000);
        }
    }
}
