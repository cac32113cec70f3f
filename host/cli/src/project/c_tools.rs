//! Finds the tools in C source, and writes the code that lists and calls them.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::{Value, json};

/// Each C type, its JSON Schema type, and the suffix of the SDK's functions for it.
const TYPES: [(&str, &str, &str); 7] = [
    ("const char*", "string", "string"),
    ("char*", "string", "string"),
    ("int", "integer", "integer"),
    ("int32_t", "integer", "integer"),
    ("int64_t", "integer", "integer"),
    ("double", "number", "number"),
    ("bool", "boolean", "boolean"),
];

fn kind_of(declared: &str) -> Result<(&'static str, &'static str, &'static str)> {
    let declared = declared
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace(" *", "*");
    let found = TYPES.into_iter().find(|(name, ..)| *name == declared);
    found.with_context(|| format!("`{declared}` cannot cross to JSON; use const char *, int, int64_t, double or bool"))
}

/// The definition, and the C that calls the function.
fn tool(comment: &str, marker: &str, returned: &str, name: &str, parameters: &str) -> Result<(Value, String)> {
    let mut properties = json!({});
    let mut required = Vec::new();
    let mut types = Vec::new();
    let mut values = Vec::new();
    for parameter in parameters
        .split(',')
        .map(str::trim)
        .filter(|parameter| !["", "void"].contains(parameter))
    {
        let (is_optional, parameter) = parameter
            .strip_prefix("OPTIONAL ")
            .map_or((false, parameter), |rest| (true, rest));
        let (declared, argument) = parameter.split_at(
            parameter
                .trim_end_matches(|character: char| character.is_ascii_alphanumeric() || character == '_')
                .len(),
        );
        let (c_type, json_type, suffix) = kind_of(declared)?;
        let most = [
            ("int", i64::from(i32::MAX)),
            ("int32_t", i32::MAX.into()),
            ("int64_t", i64::MAX),
        ]
        .into_iter()
        .find(|(name, _)| *name == c_type);
        properties[argument] = match most {
            Some((_, most)) => json!({ "type": json_type, "minimum": -most - 1, "maximum": most }),
            None => json!({ "type": json_type }),
        };
        if !is_optional {
            required.push(argument);
        }
        types.push(c_type);
        values.push(format!(r#"toolyard_argument_{suffix}("{argument}")"#));
    }
    let words = comment.lines().map(|line| {
        line.trim()
            .trim_start_matches("/**")
            .trim_end_matches("*/")
            .trim_start_matches(['/', '*'])
            .trim()
    });
    let definition = json!({
        "name": name,
        "description": words.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" "),
        "inputSchema": { "type": "object", "properties": properties, "required": required },
        "annotations": { "readOnlyHint": marker == "READ_ONLY_TOOL" },
        "_meta": (marker == "APPROVAL_TOOL").then(|| json!({ "toolyard/approval": true })),
    });
    let call = format!("{name}({})", values.join(", "));
    let statement = if returned.trim() == "void" {
        call
    } else {
        format!("toolyard_return_{}({call})", kind_of(returned)?.2)
    };
    let prototype = format!(
        "extern {returned} {name}({});",
        if types.is_empty() {
            "void".into()
        } else {
            types.join(", ")
        }
    );
    Ok((
        definition,
        format!(r#"  if (toolyard_is_called("{name}")) {{ {prototype} {statement}; }}"#),
    ))
}

pub fn generate(sources: &[PathBuf]) -> Result<String> {
    // The pattern matches one of three things: a marked function with its doc comment, a comment or a string
    // (so that markers inside it are skipped), or a marker on something that is not understood.
    let pattern = Regex::new(
        r#"(?m)((?:^[ \t]*///.*\n)+|/\*\*(?:[^*]|\*+[^*/])*\*+/)?\s*^[ \t]*((?:READ_ONLY_|APPROVAL_)?TOOL)\s+([^;(){}]*?)(\w+)\s*\(([^()]*)\)\s*(\{?)|/\*(?s:.*?)\*/|//.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|^[ \t]*(?:static[ \t]+)?((?:READ_ONLY_|APPROVAL_)?TOOL)\b"#,
    )?;
    let mut tools = Vec::new();
    let mut calls = String::new();
    for path in sources {
        let source = String::from_utf8_lossy(&std::fs::read(path)?).replace('\u{feff}', "");
        for found in pattern.captures_iter(&source) {
            let [comment, marker, returned, name, parameters, brace] =
                [1, 2, 3, 4, 5, 6].map(|group| found.get(group).map_or("", |part| part.as_str()));
            if let Some(marker) = found.get(7) {
                bail!(
                    "{}:{}: a tool is a function that is not static, with plain parameters",
                    path.display(),
                    source[..marker.start()].matches('\n').count() + 1
                );
            }
            if brace.is_empty() {
                continue;
            }
            let place = || {
                format!(
                    "{}:{}: the tool `{name}`",
                    path.display(),
                    source[..found.get(2).map_or(0, |part| part.start())]
                        .matches('\n')
                        .count()
                        + 1
                )
            };
            ensure!(
                !comment.is_empty(),
                "{} needs a /// or /** comment, which is its description",
                place()
            );
            let (definition, call) = tool(comment, marker, returned, name, parameters).with_context(place)?;
            tools.push(definition);
            writeln!(calls, "{call}")?;
        }
    }
    if tools.is_empty() {
        bail!("src/ has no function that starts with TOOL, READ_ONLY_TOOL or APPROVAL_TOOL");
    }
    // The listing is written as escaped bytes, so that no description can end the C string.
    let listing: String = json!({ "tools": tools })
        .to_string()
        .bytes()
        .map(|byte| format!("\\{byte:03o}"))
        .collect();
    Ok(format!(
        "#include \"component.h\"\nconst char toolyard_listing[] = \"{listing}\";\nvoid toolyard_dispatch(void) {{\n{calls}}}\n"
    ))
}
