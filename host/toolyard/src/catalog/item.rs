//! One tool, prompt, resource or template, as the host exposes it.

use std::sync::{Arc, OnceLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolyard_protocol::Revision;
use toolyard_protocol::headers::MirroredArgument;
use toolyard_protocol::json::excerpt;
use toolyard_protocol::listing::{Kind, definition_for};

use super::Runtime;
use super::schema::{self, Schema};
use crate::caller::Caller;
use crate::name::PluginName;

const MAX_NAME: usize = 128;
const COVERS: &str = "toolyard/covers";
/// Claude Code allows 64 characters, of which `mcp__toolyard__` takes 15.
const MAX_PORTABLE_NAME: usize = 49;

pub(crate) struct Item {
    pub kind: Kind,
    /// The exposed name, with the plugin's prefix.
    pub name: Arc<str>,
    /// The name as the plugin knows it.
    pub own_name: String,
    pub runtime: Arc<Runtime>,
    pub definition: Map<String, Value>,
    pub detail: Detail,
    /// What the plugin tells the security check about this item.
    pub caution: Option<Value>,
    /// The plugin's other tools whose work this one can do too. A filter that denies one of them denies this one.
    pub covers: Vec<String>,
    rendered: [OnceLock<String>; Revision::ALL.len()],
}

pub(crate) enum Detail {
    Tool(Box<Tool>),
    Resource(String),
    Template(String, Regex),
    /// The arguments that it requires.
    Prompt(Vec<String>),
}

pub(crate) struct Tool {
    pub schema: Schema,
    pub writes: bool,
    pub needs_approval: bool,
    /// The host added `approved`, so the plugin must not be handed it.
    pub hides_approved: bool,
    pub mirrored: Vec<MirroredArgument>,
}

/// The members whose types clients check. One wrong member would make a client reject the whole list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "most are here only to be checked")]
struct Checked {
    name: String,
    title: Option<String>,
    description: Option<String>,
    uri: Option<String>,
    uri_template: Option<String>,
    mime_type: Option<String>,
    size: Option<u64>,
    execution: Option<Map<String, Value>>,
    icons: Option<Vec<Icon>>,
    annotations: Option<Annotations>,
    arguments: Option<Vec<Argument>>,
    #[serde(rename = "_meta")]
    meta: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "here only to be checked")]
struct Icon {
    src: String,
    sizes: Option<Vec<String>>,
    #[serde(rename = "mimeType")]
    mime_type: Option<String>,
    theme: Option<Theme>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Theme {
    Light,
    Dark,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "most are here only to be checked")]
struct Annotations {
    title: Option<String>,
    read_only_hint: Option<bool>,
    destructive_hint: Option<bool>,
    idempotent_hint: Option<bool>,
    open_world_hint: Option<bool>,
    audience: Option<Vec<Role>>,
    priority: Option<f64>,
    last_modified: Option<String>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "some are here only to be checked")]
struct Argument {
    name: String,
    title: Option<String>,
    description: Option<String>,
    required: Option<bool>,
}

impl Item {
    /// Returns `None` if the operator's filter leaves the item out. An invalid item gives `None` and a warning.
    pub(super) fn new(
        kind: Kind,
        definition: &Value,
        runtime: &Arc<Runtime>,
        warnings: &mut Vec<String>,
    ) -> Option<Self> {
        let name = format!(
            "{}{}",
            runtime.plan.terms.prefix,
            definition["name"].as_str().unwrap_or_default()
        );
        let covered = definition["_meta"][COVERS]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let covers: Vec<String> = covered
            .map(|other| format!("{}{other}", runtime.plan.terms.prefix))
            .collect();
        if !runtime.plan.terms.config.tools.admits(&name, &covers) {
            return None;
        }
        let label = format!(
            "the {} `{}` of {}",
            kind.noun(),
            excerpt(&name, MAX_NAME),
            runtime.plan.name
        );
        let mut remarks = Vec::new();
        let item = match Self::check(kind, name, covers, definition, runtime, &mut remarks) {
            Ok(item) => Some(item),
            Err(problem) => {
                remarks = vec![format!("is withheld: {}", excerpt(&problem, 500))];
                None
            }
        };
        warnings.extend(remarks.iter().map(|remark| format!("{label} {remark}")));
        item
    }

    fn check(
        kind: Kind,
        name: String,
        covers: Vec<String>,
        definition: &Value,
        runtime: &Arc<Runtime>,
        remarks: &mut Vec<String>,
    ) -> Result<Self, String> {
        let checked = Checked::deserialize(definition).map_err(|error| error.to_string())?;
        let mut definition = definition.as_object().cloned().ok_or("it is not an object")?;
        without_nulls(&mut definition);
        // `execution` offers tasks, which the host does not have.
        definition.shift_remove("execution");
        definition.insert("name".into(), name.as_str().into());
        let mut take = |key| {
            definition
                .get_mut("_meta")
                .and_then(|meta| meta.as_object_mut()?.shift_remove(key))
        };
        let caution = take("toolyard/caution");
        take(COVERS);
        definition.retain(|key, value| key != "_meta" || *value != json!({}));
        let is_allowed = |character: char| {
            if kind == Kind::Tool {
                character.is_ascii_alphanumeric() || "_.-".contains(character)
            } else {
                !character.is_control()
            }
        };
        if checked.name.is_empty() || name.len() > MAX_NAME || !name.chars().all(is_allowed) {
            return Err(format!(
                "a name is 1 to {MAX_NAME} characters, and a tool's holds only ASCII letters, digits, `_`, `.` and `-`"
            ));
        }
        if name.starts_with("yard-") && !runtime.plan.name.is_admin() {
            return Err("names that start with `yard-` are the host's own".into());
        }
        let detail = match kind {
            Kind::Tool => Detail::Tool(Box::new(Tool::new(
                &name,
                &covers,
                &checked,
                &mut definition,
                runtime,
                remarks,
            )?)),
            Kind::Resource => Detail::Resource(
                checked
                    .uri
                    .filter(|uri| url::Url::parse(uri).is_ok())
                    .ok_or("it has no valid `uri`")?,
            ),
            Kind::Template => {
                let template = checked.uri_template.ok_or("it has no `uriTemplate`")?;
                Detail::Template(template.clone(), super::template::to_regex(&template)?)
            }
            Kind::Prompt => {
                let arguments = checked.arguments.unwrap_or_default();
                let required = arguments.into_iter().filter(|argument| argument.required == Some(true));
                Detail::Prompt(required.map(|argument| argument.name).collect())
            }
        };
        Ok(Self {
            kind,
            name: name.into(),
            own_name: checked.name,
            runtime: runtime.clone(),
            definition,
            detail,
            caution,
            covers,
            rendered: Default::default(),
        })
    }

    pub fn server(&self) -> &PluginName {
        &self.runtime.plan.name
    }

    pub fn is_visible_to(&self, caller: &Caller) -> bool {
        caller.may_use_covering(self.server(), &self.name, &self.covers)
    }

    pub fn tool(&self) -> Option<&Tool> {
        if let Detail::Tool(tool) = &self.detail {
            Some(tool)
        } else {
            None
        }
    }

    /// A resource's URI, or a template's text.
    pub fn uri(&self) -> Option<&str> {
        if let Detail::Resource(uri) | Detail::Template(uri, _) = &self.detail {
            Some(uri)
        } else {
            None
        }
    }

    /// The definition as JSON, for a client of this revision.
    pub fn rendered(&self, revision: Revision) -> &str {
        self.rendered[revision as usize].get_or_init(|| definition_for(self.kind, &self.definition, revision))
    }
}

/// Many languages write `null` for what is absent, and clients refuse it.
fn without_nulls(definition: &mut Map<String, Value>) {
    definition.retain(|_, value| !value.is_null());
    for key in ["annotations", "arguments", "icons"] {
        match definition.get_mut(key) {
            Some(Value::Array(items)) => {
                for members in items.iter_mut().filter_map(Value::as_object_mut) {
                    without_nulls(members);
                }
            }
            Some(Value::Object(members)) => without_nulls(members),
            _ => {}
        }
    }
}

/// Zod lists an argument as required although the server fills in its default.
fn require_no_defaults(schema: &mut Value) {
    let properties = schema["properties"].clone();
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| properties[name.as_str().unwrap_or_default()].get("default").is_none());
    }
}

impl Tool {
    fn new(
        name: &str,
        covers: &[String],
        checked: &Checked,
        definition: &mut Map<String, Value>,
        runtime: &Runtime,
        remarks: &mut Vec<String>,
    ) -> Result<Self, String> {
        let plan = &runtime.plan;
        let writes = checked
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.read_only_hint)
            != Some(true)
            && !plan.terms.config.read_only.matches_name(name);
        if !writes {
            definition.entry("annotations").or_insert(json!({}))["readOnlyHint"] = true.into();
        }
        let declares_approval = checked
            .meta
            .as_ref()
            .and_then(|meta| meta.get("toolyard/approval"))
            .is_some_and(|flag| *flag == true);
        let needs_approval = declares_approval || plan.asks_approval_for(name, covers, writes);
        if name.len() > MAX_PORTABLE_NAME {
            remarks.push(
                "has a name that Claude Code rejects: with `mcp__toolyard__` in front it passes \
                 64 characters; set a shorter `prefix`"
                    .into(),
            );
        }

        if let Some(output) = definition.get_mut("outputSchema") {
            schema::tidy(output, "output", remarks)?;
            if plan.terms.config.receipt_in_payload {
                schema::add_property(
                    output,
                    "receipt",
                    json!({ "type": "object", "description": "The host's receipt for this call." }),
                );
            }
            Schema::compile(&schema::take_closures(output))
                .map_err(|problem| format!("its output schema {problem}"))?;
        }
        let input = definition.entry("inputSchema").or_insert(json!({}));
        schema::tidy(input, "input", remarks)?;
        if input["type"] != "object" {
            return Err(r#"its input schema must have `"type": "object"` at the root"#.into());
        }
        let approved = json!({
            "type": "boolean",
            "description": "This tool needs the user's approval. True only if they have approved this very call.",
        });
        let hides_approved = needs_approval && schema::add_property(input, "approved", approved);
        // A call without `approved` should get APPROVAL_REQUIRED, not a complaint about the schema.
        if needs_approval && let Some(Value::Array(required)) = input.get_mut("required") {
            required.retain(|key| key != "approved");
        }
        let mut checked_against = schema::take_closures(input);
        if runtime.proxy().is_some() {
            require_no_defaults(&mut checked_against);
        }
        let schema = Schema::compile(&checked_against).map_err(|problem| format!("its input schema {problem}"))?;
        Ok(Self {
            schema,
            writes,
            needs_approval,
            hides_approved,
            mirrored: MirroredArgument::find_all(input)?,
        })
    }
}
