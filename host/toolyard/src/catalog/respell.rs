//! Reading arguments as clients send them: null for what they leave out, and other values as JSON text.

use std::borrow::Cow;
use std::cell::Cell;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;
use toolyard_protocol::json::{MAX_DEPTH, Members, check_bounds, parse_unambiguous};

use super::cost::ValidationCost;

/// Past this much work, the arguments are judged as they were sent.
const MAX_STEPS: usize = 20_000_000;
const BYTES_IN_A_STEP: usize = 8;

/// A set of JSON's types.
type Types = u8;
const NULL: Types = 1;
const BOOLEAN: Types = 2;
const NUMBER: Types = 4;
const STRING: Types = 8;
const ARRAY: Types = 16;
const OBJECT: Types = 32;
const ANY: Types = 63;

fn type_named(name: &Value) -> Types {
    match name.as_str() {
        Some("null") => NULL,
        Some("boolean") => BOOLEAN,
        Some("integer" | "number") => NUMBER,
        Some("string") => STRING,
        Some("array") => ARRAY,
        _ => OBJECT,
    }
}

fn type_of(value: &Value) -> Types {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(_) => NUMBER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}

fn union(parts: &[Value], types: impl Fn(&Value) -> Types) -> Types {
    parts.iter().fold(0, |all, part| all | types(part))
}

/// One step from the arguments towards a value inside them.
enum Step {
    Member(String),
    Item(usize),
}

struct Respeller<'a> {
    cost: &'a ValidationCost,
    path: Vec<Step>,
    steps_left: Cell<usize>,
}

/// The arguments as their sender meant them, if that differs from what was sent.
pub(super) fn respell(cost: &ValidationCost, arguments: &str) -> Option<String> {
    let mut respeller = Respeller {
        cost,
        path: Vec::new(),
        steps_left: MAX_STEPS.into(),
    };
    respeller.object(arguments).filter(|meant| check_bounds(meant).is_ok())
}

impl Respeller<'_> {
    fn spend(&self, steps: usize) -> bool {
        self.steps_left.update(|left| left.saturating_sub(steps));
        self.steps_left.get() > 0
    }

    /// The types that `schema` could allow at the end of `path`. Where it cannot tell, that is all of them.
    fn allowed(&self, schema: &Value, path: &[Step]) -> Types {
        if !schema.is_object() || !self.spend(1) {
            return if *schema == false { 0 } else { ANY };
        }
        let mut own = match &schema["type"] {
            Value::Null => ANY,
            Value::Array(names) => union(names, type_named),
            name => type_named(name),
        };
        own &= schema["enum"]
            .as_array()
            .filter(|values| self.spend(values.len()))
            .map_or(ANY, |all| union(all, type_of));
        own &= schema.get("const").map_or(ANY, type_of);
        let mut types = match path {
            [] => own,
            [Step::Member(name), rest @ ..] if own & OBJECT != 0 => {
                let other = schema
                    .get("additionalProperties")
                    .filter(|_| schema.get("patternProperties").is_none());
                schema["properties"]
                    .get(name)
                    .or(other)
                    .map_or(ANY, |part| self.allowed(part, rest))
            }
            [Step::Item(index), rest @ ..] if own & ARRAY != 0 => {
                let listed = schema["prefixItems"].get(index).or(schema["items"].get(index));
                self.allowed(listed.unwrap_or(&schema["items"]), rest)
            }
            _ => 0,
        };
        for part in schema["allOf"]
            .as_array()
            .into_iter()
            .flatten()
            .chain(self.cost.target(schema).ok().flatten())
        {
            types &= self.allowed(part, path);
        }
        for choices in ["anyOf", "oneOf"]
            .iter()
            .filter_map(|keyword| schema[keyword].as_array())
        {
            types &= union(choices, |part| self.allowed(part, path));
        }
        types
    }

    fn allowed_here(&self) -> Types {
        self.allowed(self.cost.root(), &self.path)
    }

    /// Values pass through as text, so that numbers keep their digits.
    fn value(&mut self, json: &str) -> Option<String> {
        if self.path.len() > MAX_DEPTH || !self.spend(1 + json.len() / BYTES_IN_A_STEP) {
            return None;
        }
        match json.as_bytes().first()? {
            b'{' => self.object(json),
            b'[' => self.array(json),
            b'"' => self.text(json),
            _ => None,
        }
    }

    fn text(&mut self, json: &str) -> Option<String> {
        let allowed = self.allowed_here();
        if allowed & STRING != 0 {
            return None;
        }
        let text: String = serde_json::from_str(json).ok()?;
        let spelled = text.trim();
        check_bounds(spelled).ok()?;
        let is_wanted = type_of(&parse_unambiguous(spelled).ok()?) & allowed & !NULL != 0;
        if !is_wanted {
            return None;
        }
        Some(self.value(spelled).unwrap_or_else(|| spelled.into()))
    }

    fn inside(&mut self, step: Step, json: &str) -> Option<String> {
        self.path.push(step);
        let meant = self.value(json);
        self.path.pop();
        meant
    }

    fn array(&mut self, json: &str) -> Option<String> {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        let mut meant = Vec::with_capacity(items.len());
        for (index, item) in items.into_iter().map(RawValue::get).enumerate() {
            meant.push(
                self.inside(Step::Item(index), item)
                    .map_or(Cow::Borrowed(item), Cow::Owned),
            );
        }
        meant
            .iter()
            .any(|item| matches!(item, Cow::Owned(_)))
            .then(|| format!("[{}]", meant.join(",")))
    }

    fn object(&mut self, json: &str) -> Option<String> {
        let members: Members = serde_json::from_str(json).ok()?;
        let is_top = self.path.is_empty();
        let mut meant = IndexMap::with_capacity(members.len());
        let mut has_changed = false;
        for (name, sent) in members {
            if is_top && sent.get() == "null" && self.means_left_out(&name) {
                has_changed = true;
                continue;
            }
            // `approved` is never respelled, since only a literal `true` may approve a call.
            let may_change = !(is_top && name == "approved");
            let other = if may_change {
                self.inside(Step::Member(name.to_string()), sent.get())
            } else {
                None
            };
            let other = other.and_then(|json| RawValue::from_string(json).ok());
            has_changed |= other.is_some();
            meant.insert(name, other.map_or(Cow::Borrowed(sent), Cow::Owned));
        }
        if has_changed {
            serde_json::to_string(&meant).ok()
        } else {
            None
        }
    }

    /// An argument that the schema does not know stays, so that it is refused as any other would be.
    fn means_left_out(&self, name: &str) -> bool {
        let root = self.cost.root();
        let is_required = root["required"]
            .as_array()
            .is_some_and(|names| names.iter().any(|other| other == name));
        let allowed = self.allowed(root, &[Step::Member(name.into())]);
        !is_required && allowed != 0 && allowed & NULL == 0
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::json;

    use super::*;

    fn meant(schema: &Value, sent: &Value) -> Option<Value> {
        respell(&ValidationCost::new(schema).unwrap(), &sent.to_string())
            .map(|json| serde_json::from_str(&json).unwrap())
    }

    /// A schema, a value that fits it, and that value as a client might send it.
    fn case(rng: &mut StdRng, depth: u32) -> (Value, Value, Value) {
        let (schema, value, sent) = match rng.random_range(0..if depth == 0 { 3 } else { 5 }) {
            0 => (json!({ "type": "integer" }), json!(7), json!(7)),
            1 => (json!({ "enum": [true, false] }), json!(true), json!(true)),
            2 => return (json!({ "type": ["string", "number"] }), json!("7"), json!("7")),
            3 => {
                let (schema, value, sent) = case(rng, depth - 1);
                (
                    json!({ "type": "array", "items": schema }),
                    json!([value]),
                    json!([sent]),
                )
            }
            _ => {
                let (schema, value, sent) = case(rng, depth - 1);
                (
                    json!({ "type": "object", "properties": { "a": schema } }),
                    json!({ "a": value }),
                    json!({ "a": sent }),
                )
            }
        };
        let schema = if rng.random() {
            json!({ "anyOf": [schema, { "type": "null" }] })
        } else {
            schema
        };
        (schema, value, if rng.random() { sent.to_string().into() } else { sent })
    }

    #[test]
    fn whatever_is_sent_as_text_is_read_back_and_strings_stay() {
        let mut rng = StdRng::seed_from_u64(18);
        for _ in 0..2000 {
            let (schema, value, sent) = case(&mut rng, 4);
            let expected = (sent != value).then(|| json!({ "a": value }));
            assert_eq!(
                meant(&json!({ "properties": { "a": schema } }), &json!({ "a": sent })),
                expected,
                "{schema}"
            );
        }
    }

    #[test]
    fn only_a_null_that_cannot_be_meant_is_dropped() {
        let (number, nullable) = (json!({ "type": "number" }), json!({ "type": ["number", "null"] }));
        let schema = json!({
            "properties": { "optional": number, "needed": number, "nullable": nullable, "approved": { "type": "boolean" } },
            "required": ["needed"],
            "additionalProperties": false,
        });
        let kept = json!({ "needed": null, "nullable": null, "unknown": null, "approved": "true" });
        let mut sent = kept.clone();
        sent["optional"] = Value::Null;
        assert_eq!(meant(&schema, &sent), Some(kept));
    }
}
