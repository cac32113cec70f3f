//! A tool's definition in the manner of TypeScript, which takes far fewer tokens than its JSON Schema.

use std::borrow::Cow;
use std::ptr;

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// One of several hits.
    Brief,
    /// The one tool that was asked for by name.
    Full,
}

impl Detail {
    fn choose(self, brief: usize, full: usize) -> usize {
        if self == Self::Brief { brief } else { full }
    }
}

const CONSTRAINTS: [&str; 6] = ["default", "format", "minimum", "maximum", "maxLength", "pattern"];
/// References can make a small schema stand for a huge one.
const MAX_PARTS: usize = 2000;

/// Text on one line, and no longer than `most` bytes.
fn shorten(text: &str, most: usize) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    if line.len() <= most {
        return line;
    }
    format!("{}…", &line[..line.floor_char_boundary(most)])
}

fn key(name: &str) -> Cow<'_, str> {
    let is_plain = name
        .chars()
        .all(|character| character.is_alphanumeric() || character == '_');
    if is_plain {
        name.into()
    } else {
        Value::from(name).to_string().into()
    }
}

struct Writer<'a> {
    root: &'a Value,
    detail: Detail,
    parts_left: usize,
    /// The targets of the references that are being followed, which may lead back to themselves.
    entered: Vec<&'a Value>,
}

impl<'a> Writer<'a> {
    fn new(root: &'a Value, detail: Detail) -> Self {
        Self {
            root,
            detail,
            parts_left: MAX_PARTS,
            entered: Vec::new(),
        }
    }

    fn join(&mut self, schemas: &[Value], separator: &str, depth: usize) -> String {
        let mut types = Vec::from_iter(schemas.iter().map(|schema| self.type_of(schema, depth)));
        types.dedup();
        types.join(separator)
    }

    fn type_of(&mut self, schema: &Value, depth: usize) -> String {
        let Some(parts_left) = self.parts_left.checked_sub(1) else {
            return "any".into();
        };
        self.parts_left = parts_left;
        if let Some(reference) = schema["$ref"].as_str() {
            let target = reference
                .strip_prefix('#')
                .and_then(|pointer| self.root.pointer(pointer));
            let Some(target) = target.filter(|target| !self.entered.iter().any(|other| ptr::eq(*other, *target)))
            else {
                return "any".into();
            };
            self.entered.push(target);
            let written = self.type_of(target, depth);
            self.entered.pop();
            return written;
        }
        if let Some(choices) = self.choices(schema) {
            return choices;
        }
        for (keyword, separator) in [("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")] {
            if let Some(schemas) = schema[keyword].as_array().filter(|_| schema["properties"].is_null()) {
                return self.join(schemas, separator, depth);
            }
        }
        match &schema["type"] {
            Value::String(kind) => self.plain_type(schema, kind, depth),
            Value::Array(kinds) => {
                let kinds = kinds.iter().filter_map(Value::as_str);
                Vec::from_iter(kinds.map(|kind| self.plain_type(schema, kind, depth))).join(" | ")
            }
            _ if schema["properties"].is_object() => self.object(schema, depth),
            _ => "any".into(),
        }
    }

    fn choices(&self, schema: &Value) -> Option<String> {
        let only = schema.get("const").map(std::slice::from_ref);
        let values = only.or(schema["enum"].as_array().map(Vec::as_slice))?;
        let most = self.detail.choose(12, usize::MAX);
        let mut shown: Vec<String> = values.iter().take(most).map(Value::to_string).collect();
        if values.len() > most {
            shown.push("…".into());
        }
        Some(shown.join(" | "))
    }

    fn plain_type(&mut self, schema: &Value, kind: &str, depth: usize) -> String {
        match kind {
            "object" => self.object(schema, depth),
            "array" => match self.type_of(&schema["items"], depth) {
                items if items.contains(" | ") && !items.starts_with('{') => format!("({items})[]"),
                items => format!("{items}[]"),
            },
            other => other.into(),
        }
    }

    /// The arguments themselves get a line each, with a comment. In brief, what is inside them gets neither.
    fn object(&mut self, schema: &Value, depth: usize) -> String {
        let Some(properties) = schema["properties"]
            .as_object()
            .filter(|_| depth <= self.detail.choose(1, 8))
        else {
            return "object".into();
        };
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let has_lines = depth == 0 || self.detail == Detail::Full;
        let indent = "  ".repeat(depth);
        let mut members = Vec::new();
        for (name, property) in properties {
            let mark = if required.iter().any(|other| other == name) {
                ""
            } else {
                "?"
            };
            let kind = self.type_of(property, depth + 1);
            // To leave an argument out is as good as null.
            let kind = kind
                .strip_suffix(" | null")
                .filter(|_| depth == 0 && mark == "?")
                .unwrap_or(&kind);
            let member = format!("{}{mark}: {kind}", key(name));
            members.push(if has_lines {
                format!("{indent}  {member},{}\n", self.comment(property))
            } else {
                member
            });
        }
        if has_lines && !members.is_empty() {
            format!("{{\n{}{indent}}}", members.concat())
        } else {
            format!("{{{}}}", members.join(", "))
        }
    }

    fn comment(&self, schema: &Value) -> String {
        let description = schema["description"].as_str();
        let mut parts = Vec::from_iter(description.map(|text| shorten(text, self.detail.choose(100, 2000))));
        for keyword in &CONSTRAINTS[..self.detail.choose(2, CONSTRAINTS.len())] {
            let value = schema.get(keyword).filter(|value| !value.is_null());
            parts.extend(value.map(|value| format!("({keyword} {value})")));
        }
        if parts.is_empty() {
            String::new()
        } else {
            format!(" // {}", parts.join(" "))
        }
    }
}

pub fn render(tool: &Value, detail: Detail) -> String {
    let description = tool["description"]
        .as_str()
        .or(tool["title"].as_str())
        .unwrap_or_default();
    let effect = match (
        tool["annotations"]["readOnlyHint"] == true,
        tool["_meta"]["toolyard/approval"] == true,
    ) {
        (true, false) => "reads",
        (true, true) => "reads, needs approval",
        (false, false) => "writes",
        (false, true) => "writes, needs approval",
    };
    let input = &tool["inputSchema"];
    let arguments = Writer::new(input, detail).object(input, 0);
    // A result is shown as an argument's value would be.
    let result = tool
        .get("outputSchema")
        .map(|output| format!(": {}", Writer::new(output, detail).type_of(output, 1)));
    format!(
        "// {} [{effect}]\n{}({}){}",
        shorten(description, detail.choose(300, 20_000)),
        tool["name"].as_str().unwrap_or_default(),
        if input["properties"].is_object() {
            &arguments
        } else {
            "{}"
        },
        result.unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_definition_reads_as_a_signature() {
        let tool = json!({
            "name": "notes-add",
            "description": "Adds\na note.",
            "inputSchema": {
                "type": "object",
                "properties": {
                    "text": { "type": "string", "description": "Markdown." },
                    "due-at": { "type": ["string", "null"], "format": "date" },
                    "tags": { "type": "array", "items": { "enum": ["a", "b"] } },
                    "place": { "$ref": "#/$defs/place" },
                },
                "required": ["text"],
                "$defs": { "place": { "type": "object", "properties": { "in": { "$ref": "#/$defs/place" } } } },
            },
            "outputSchema": { "type": "object", "properties": { "id": { "type": "integer" } }, "required": ["id"] },
        });
        let expected = r#"// Adds a note. [writes]
notes-add({
  text: string, // Markdown.
  "due-at"?: string, // (format "date")
  tags?: ("a" | "b")[],
  place?: {in?: any},
}): {id: integer}"#;
        assert_eq!(render(&tool, Detail::Brief), expected);
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        let again = json!({ "$ref": "#/$defs/a" });
        for a in [
            json!({ "anyOf": [again, again] }),
            json!({ "type": "array", "items": again }),
            again.clone(),
        ] {
            let tool = json!({ "inputSchema": { "properties": { "x": again }, "$defs": { "a": a } } });
            assert!(render(&tool, Detail::Full).contains("x?: any"));
        }
    }
}
