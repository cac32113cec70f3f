//! Schemas that every client accepts: one object, with no `$ref`, no boolean and no array without `items`.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

fn simplify(schema: &mut Schema) {
    // This turns `false` into `{"not": {}}`. The host enforces that on unknown members, and does not list it.
    let members = schema.ensure_object();
    // Only a recursive type still has a `$ref`. What lies below is then checked when it is parsed.
    members.shift_remove("$ref");
    let is = |name: &str| {
        members
            .get("type")
            .is_some_and(|kind| kind == name || kind.as_array().is_some_and(|kinds| kinds.contains(&name.into())))
    };
    let is_array = is("array");
    let is_number = is("integer") || is("number");
    if is_array {
        members.entry("items").or_insert(json!({}));
    }
    // Validators complain of formats such as `uint32`.
    if is_number {
        members.shift_remove("format");
    }
}

fn generate<T: JsonSchema + ?Sized>(settings: SchemaSettings) -> Value {
    let settings = settings.with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<T>();
    schema
        .ensure_object()
        .retain(|key, _| !["$defs", "title", "description"].contains(&key.as_str()));
    if schema.get("type").is_some_and(|kind| kind == "object") {
        schema.ensure_object().entry("properties").or_insert(json!({}));
    }
    schema.into()
}

/// The schema of what parses as `T`.
pub fn input_schema<T: JsonSchema + ?Sized>() -> Value {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
    if schema["type"] == "object" {
        merge_choices(&mut schema);
    }
    schema
}

/// A flattened enum puts a choice at the top, which clients refuse. Its members become optional
/// there, and which of them go together is checked when they are parsed.
fn merge_choices(schema: &mut Value) {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let choices = schema.as_object_mut().and_then(|root| root.shift_remove(keyword));
        let Some(Value::Array(choices)) = choices else { continue };
        if let Some(root) = schema.as_object_mut() {
            root.shift_remove("unevaluatedProperties");
        }
        for mut choice in choices {
            merge_choices(&mut choice);
            for (name, property) in choice["properties"].as_object().into_iter().flatten() {
                let known = &mut schema["properties"][name];
                *known = match known.take() {
                    Value::Null => property.clone(),
                    same if same == *property => same,
                    other => json!({ "anyOf": [other, property] }),
                };
            }
        }
    }
}

/// The schema of what `T` is written as, if that is always one kind of object.
pub fn output_schema<T: JsonSchema + ?Sized>() -> Option<Value> {
    let schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
    (schema["type"] == "object" && schema.get("oneOf").or(schema.get("anyOf")).is_none()).then_some(schema)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(JsonSchema)]
    #[expect(dead_code)]
    struct Tree {
        children: Vec<Tree>,
        pair: (u8, String),
        anything: Value,
    }

    #[derive(JsonSchema)]
    #[expect(dead_code)]
    enum Target {
        Path(String),
        Line(u32),
    }

    #[derive(JsonSchema)]
    #[expect(dead_code)]
    struct Jump {
        #[serde(flatten)]
        target: Target,
    }

    #[test]
    fn a_flattened_enum_leaves_no_choice_at_the_top() {
        let schema = input_schema::<Jump>();
        assert_eq!(schema["properties"]["Path"], json!({ "type": "string" }));
        assert!(!schema.to_string().contains("Of\""), "{schema}");
    }

    #[test]
    fn recursive_and_loose_types_give_schemas_that_clients_accept() {
        let schema = input_schema::<Tree>();
        assert!(!schema.to_string().contains('$'), "{schema}");
        assert_eq!(schema["type"], "object");
        assert_eq!(schema["properties"]["pair"]["items"], json!({}));
        assert_eq!(schema["properties"]["anything"], json!({}));
        assert_eq!(output_schema::<Vec<Tree>>(), None);
    }
}
