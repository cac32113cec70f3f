//! Tool schemas: making them acceptable to clients, and checking arguments against them.

use std::collections::HashSet;
use std::sync::Arc;

use jsonschema::{PatternOptions, Validator};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolyard_protocol::json::excerpt;

use super::cost::{ValidationCost, subschemas};
use super::naming::is_allowed_in_a_tools_name;

pub(crate) struct Schema {
    validator: Validator,
    cost: ValidationCost,
    /// Whether what a string holds can matter, and not only that it is one.
    pub reads_strings: bool,
    /// The names of the properties that it declares, at any depth.
    pub property_names: HashSet<String>,
    /// Lets one slow check run at a time, so that one tool's callers cannot take every core.
    pub slow_checks: Arc<Semaphore>,
}

/// The most that one pattern may compile to. Each repeat of a class such as `.` takes about a kilobyte.
const MAX_PATTERN_BYTES: usize = 80 << 20;

/// `format` and `content*` are asserted in the older dialects.
const STRING_KEYWORDS: [&str; 9] = [
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "contentEncoding",
    "contentMediaType",
    "enum",
    "const",
    "uniqueItems",
];

/// Whether a keyword that reads strings appears anywhere, since a `$ref` can make a schema of any value. Keywords
/// beside a number or boolean type do not count.
fn reads_strings(value: &Value) -> bool {
    match value {
        Value::Object(members) => {
            let is_scalar = matches!(value["type"].as_str(), Some("integer" | "number" | "boolean"));
            members
                .iter()
                .any(|(key, member)| !is_scalar && STRING_KEYWORDS.contains(&&**key) || reads_strings(member))
        }
        Value::Array(items) => items.iter().any(reads_strings),
        _ => false,
    }
}

fn collect_property_names(schema: &Value, names: &mut HashSet<String>) {
    names.extend(
        schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|properties| properties.keys().cloned()),
    );
    for part in subschemas(schema) {
        collect_property_names(part, names);
    }
}

impl Schema {
    pub(super) fn compile(schema: &Value) -> Result<Self, String> {
        let cost = ValidationCost::new(schema)?;
        let options = jsonschema::options()
            .offline()
            .with_pattern_options(PatternOptions::regex().size_limit(MAX_PATTERN_BYTES));
        let validator = options.build(schema).map_err(|error| {
            let hint = if error.to_string().contains("regex") {
                "; patterns run in linear time, so they have no look-around or back-references, and no more than about 65,000 repeats"
            } else {
                ""
            };
            format!(
                "is invalid at `{}`: {}{hint}",
                error.instance_path(),
                excerpt(&error.to_string(), 200)
            )
        })?;
        let mut property_names = HashSet::new();
        collect_property_names(schema, &mut property_names);
        Ok(Self {
            validator,
            cost,
            reads_strings: reads_strings(schema),
            property_names,
            slow_checks: Arc::new(Semaphore::new(1)),
        })
    }

    /// Whether [`Self::check`] may run on a thread that serves other calls too.
    pub fn is_quick(&self, size: usize) -> bool {
        self.cost.is_quick(size)
    }

    /// For arguments that do not fit: what their sender may have meant. This can take a while.
    pub fn respell(&self, arguments: &str) -> Option<String> {
        super::respell::respell(&self.cost, arguments)
    }

    /// Says which field is wrong and why, without quoting its value. `size` is that of the text.
    pub fn check(&self, arguments: &Value, size: usize) -> Result<(), String> {
        self.cost.check(arguments, size)?;
        if self.validator.is_valid(arguments) {
            return Ok(());
        }
        self.validator.validate(arguments).map_err(|error| {
            let path = error.instance_path().to_string();
            let field = if path.is_empty() {
                "`arguments`".into()
            } else {
                format!("`{}`", excerpt(&path[1..], 200).replace('/', "."))
            };
            let problem = error.masked_with(&field).to_string();
            let problem = excerpt(&problem, 1000);
            if path.is_empty() || problem.contains(&field) {
                problem.to_owned()
            } else {
                format!("{field}: {problem}")
            }
        })
    }
}

/// Adds a missing root type, and remarks on what makes some clients reject the whole list.
pub(super) fn tidy(schema: &mut Value, which: &str, remarks: &mut Vec<String>) -> Result<(), String> {
    let root = schema
        .as_object_mut()
        .ok_or_else(|| format!("its {which} schema is not an object"))?;
    root.entry("type").or_insert(json!("object"));
    // MCP's own schema wants an object for each property, where JSON Schema also allows a boolean.
    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        for property in properties.values_mut() {
            if let Value::Bool(admits) = property {
                *property = if *admits { json!({}) } else { json!({ "not": {} }) };
            }
        }
    }
    let oddities = [
        (
            ["oneOf", "anyOf", "allOf"].iter().any(|key| schema.get(key).is_some()),
            "`oneOf`, `anyOf` or `allOf` at the top",
        ),
        (anywhere(schema, &|part| part.get("$ref").is_some()), "a `$ref`"),
        (
            anywhere(schema, &|part| may_be_an_array(part) && part.get("items").is_none()),
            "an array without `items`",
        ),
        (anywhere(schema, &has_a_boolean_part), "a boolean in place of a schema"),
    ];
    for (is_there, oddity) in oddities {
        if is_there {
            remarks.push(format!("has {oddity} in its {which} schema, which some clients reject"));
        }
    }
    let mut arguments = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name);
    if let Some(name) = arguments.find(|name| which == "input" && !is_a_portable_argument(name)) {
        remarks.push(format!(
            "has the argument `{}`, and some clients take only 1 to 64 letters, digits, `_`, `.` and `-`",
            excerpt(name, 80)
        ));
    }
    Ok(())
}

fn may_be_an_array(schema: &Value) -> bool {
    let among_types = schema["type"]
        .as_array()
        .is_some_and(|types| types.contains(&json!("array")));
    schema["type"] == "array" || among_types
}

fn is_a_portable_argument(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(is_allowed_in_a_tools_name)
}

/// `additionalProperties` does not count, since nearly every generator of schemas writes a boolean there.
fn has_a_boolean_part(schema: &Value) -> bool {
    let usual = [
        "additionalProperties",
        "unevaluatedProperties",
        "additionalItems",
        "unevaluatedItems",
    ];
    let usual = usual.iter().filter(|keyword| schema[keyword].is_boolean()).count();
    subschemas(schema).filter(|part| part.is_boolean()).count() > usual
}

/// Some clients fail on `"additionalProperties": false`, so our plugins write `{"not": {}}` there. That is
/// taken out of `listed`, and the schema that is returned still refuses unknown members.
pub(super) fn take_closures(listed: &mut Value) -> Value {
    fn replace(schema: &mut Value, closure: Option<&Value>) {
        match schema {
            Value::Array(parts) => {
                for part in parts {
                    replace(part, closure);
                }
            }
            Value::Object(members) => {
                if members
                    .get("additionalProperties")
                    .is_some_and(|others| *others == json!({ "not": {} }))
                {
                    members.shift_remove("additionalProperties");
                    if let Some(closure) = closure {
                        members.insert("additionalProperties".into(), closure.clone());
                    }
                }
                for part in members.values_mut() {
                    replace(part, closure);
                }
            }
            _ => {}
        }
    }
    let mut enforced = listed.clone();
    replace(&mut enforced, Some(&Value::Bool(false)));
    replace(listed, None);
    enforced
}

fn anywhere(schema: &Value, test: &dyn Fn(&Value) -> bool) -> bool {
    test(schema) || subschemas(schema).any(|part| anywhere(part, test))
}

/// Adds a property unless there is one of that name, and says whether it did.
pub(super) fn add_property(schema: &mut Value, name: &str, property: Value) -> bool {
    let Some(root) = schema.as_object_mut() else {
        return false;
    };
    let Some(properties) = root.entry("properties").or_insert(json!({})).as_object_mut() else {
        return false;
    };
    if properties.contains_key(name) {
        return false;
    }
    properties.insert(name.into(), property);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(schema: Value, arguments: Value) -> Result<(), String> {
        Schema::compile(&schema)?.check(&arguments, arguments.to_string().len())
    }

    #[test]
    fn an_error_names_the_field_and_not_its_value() {
        let schema =
            json!({ "properties": { "a": { "properties": { "b": { "type": "integer" } } } }, "required": ["a"] });
        assert_eq!(
            check(schema.clone(), json!({ "a": { "b": "private" } })),
            Err(r#"`a.b` is not of type "integer""#.into())
        );
        assert_eq!(check(schema, json!({})), Err(r#""a" is a required property"#.into()));
    }

    #[test]
    fn a_schema_cannot_reach_out_or_spin() {
        let doubling: serde_json::Map<_, _> = (0..40)
            .map(|n| {
                (
                    format!("d{n}"),
                    json!({ "allOf": vec![json!({ "$ref": format!("#/$defs/d{}", n + 1) }); 2] }),
                )
            })
            .chain([("d40".into(), json!({}))])
            .collect();
        for schema in [
            json!({ "$ref": "https://example.invalid/schema.json" }),
            json!({ "$ref": "file:///schema.json" }),
            json!({ "$ref": "#" }),
            json!({ "properties": { "a": { "$ref": "#/$defs/d0" } }, "$defs": doubling }),
            json!({ "properties": { "a": { "pattern": r"(a+)\1" } } }),
        ] {
            assert!(Schema::compile(&schema).is_err(), "{schema}");
        }
    }

    #[test]
    fn a_costly_pattern_is_refused_wherever_it_meets_a_long_text() {
        let (pattern, long) = ("a[ab]{3000}c", "ab".repeat(150_000));
        for (schema, arguments) in [
            (
                json!({ "properties": { "a": { "pattern": pattern } } }),
                json!({ "a": long }),
            ),
            (json!({ "patternProperties": { pattern: {} } }), json!({ &long: 1 })),
            (json!({ "propertyNames": { "pattern": pattern } }), json!({ &long: 1 })),
        ] {
            assert!(check(schema, arguments).unwrap_err().contains("too much work"));
        }
        let with = |pattern| {
            check(
                json!({ "properties": { "a": { "pattern": pattern } } }),
                json!({ "a": long }),
            )
        };
        assert_eq!(with("^[A-Za-z0-9+/]*={0,2}$"), Ok(()));
        assert!(with("^[ab]{1,3000}$").unwrap_err().contains("does not match"));
    }

    #[test]
    fn recursion_is_allowed_until_it_branches_out_of_bounds() {
        let nested = (0..60).fold(json!({}), |inner, _| json!({ "a": inner }));
        let link = json!({ "properties": { "a": { "$ref": "#" } } });
        assert_eq!(check(link.clone(), nested.clone()), Ok(()));
        assert!(
            check(json!({ "allOf": [link, link] }), nested)
                .unwrap_err()
                .contains("too much work")
        );
    }
}
