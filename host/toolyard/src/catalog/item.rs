//! One tool, prompt, resource or template, as the host exposes it.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolyard_protocol::Revision;
use toolyard_protocol::json::excerpt;
use toolyard_protocol::listing::{Kind, definition_for};

use super::naming::{ToolNames, is_allowed_in_a_tools_name};
use super::{Runtime, Tool};
use crate::caller::Caller;
use crate::name::PluginName;

const MAX_NAME: usize = 128;
pub(super) const COVERS: &str = "toolyard/covers";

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
    /// The plugin's other tools whose work this one can do too, and the usual name of one that the operator has renamed.
    /// A filter that denies one of them denies this one.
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
#[expect(dead_code, reason = "here only to be checked")]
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

/// What is amiss with a plugin's items: for each kind of item and each remark, the names that it is about.
#[derive(Default)]
pub(super) struct Remarks(IndexMap<(&'static str, String), Vec<String>>);

impl Remarks {
    /// One generator wrote all of a server's schemas, so a remark that is about many gives one warning.
    pub fn into_warnings(self, plugin: &str) -> Vec<String> {
        const MOST_APART: usize = 3;
        let mut warnings = Vec::new();
        for ((noun, remark), names) in self.0 {
            if names.len() > MOST_APART {
                let (first, others) = (&names[0], names.len() - 1);
                warnings.push(format!(
                    "the {noun} `{first}` of {plugin}, like {others} more, {remark}"
                ));
            } else {
                warnings.extend(
                    names
                        .iter()
                        .map(|name| format!("the {noun} `{name}` of {plugin} {remark}")),
                );
            }
        }
        warnings
    }
}

impl Item {
    /// Returns `None` if the operator's filter leaves the item out. An invalid item gives `None` and a warning.
    pub(super) fn new(kind: Kind, definition: &Value, runtime: &Arc<Runtime>, remarks: &mut Remarks) -> Option<Self> {
        let plan = &runtime.plan;
        let own_name = definition["name"].as_str().unwrap_or_default();
        let mut covers = Vec::new();
        for covered in definition["_meta"][COVERS]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            let names = ToolNames::new(runtime, covered);
            covers.push(format!("{}{covered}", plan.terms.prefix));
            covers.extend(Some(names.exposed).filter(|exposed| *exposed != names.usual));
        }
        let name = if kind == Kind::Tool {
            let ToolNames { usual, exposed, .. } = ToolNames::new(runtime, own_name);
            covers.extend(Some(usual).filter(|usual| *usual != exposed));
            exposed
        } else {
            format!("{}{own_name}", plan.terms.prefix)
        };
        if !runtime.plan.terms.config.tools.admits(&name, &covers) {
            return None;
        }
        let shown_name = excerpt(&name, MAX_NAME).to_owned();
        let mut own = Vec::new();
        let item = match Self::check(kind, name, covers, definition, runtime, &mut own) {
            Ok(item) => {
                // Remarks are about what clients would make of its definition.
                own.retain(|_| item.is_listed());
                Some(item)
            }
            Err(problem) => {
                own = vec![format!("is withheld: {}", excerpt(&problem, 500))];
                None
            }
        };
        for remark in own {
            remarks
                .0
                .entry((kind.noun(), remark))
                .or_default()
                .push(shown_name.clone());
        }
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
        definition.insert("name".into(), name.as_str().into());
        let mut take = |key| {
            definition
                .get_mut("_meta")
                .and_then(|meta| meta.as_object_mut()?.shift_remove(key))
        };
        let caution = take("toolyard/caution");
        take(COVERS);
        let is_allowed = |character: char| {
            if kind == Kind::Tool {
                is_allowed_in_a_tools_name(character)
            } else {
                !character.is_control()
            }
        };
        if checked.name.is_empty() || name.is_empty() || name.len() > MAX_NAME || !name.chars().all(is_allowed) {
            return Err(format!(
                "a name is 1 to {MAX_NAME} characters, and a tool's holds only ASCII letters, digits, `_`, `.` and `-`"
            ));
        }
        if name.starts_with("yard-") && !runtime.plan.name.is_admin() {
            return Err("names that start with `yard-` are the host's own".into());
        }
        let detail = match kind {
            Kind::Tool => {
                let names = ToolNames::new(runtime, &checked.name);
                Detail::Tool(Box::new(Tool::new(&names, &covers, &mut definition, runtime, remarks)?))
            }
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
        definition.retain(|key, value| key != "execution" && (key != "_meta" || *value != json!({})));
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

    /// Whether clients' lists have it. One that they lack can still be called.
    pub fn is_listed(&self) -> bool {
        self.kind != Kind::Tool || self.runtime.plan.terms.config.is_listed()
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

    /// The URI of a tool's own page, by MCP Apps.
    pub(super) fn page(&self) -> Option<&str> {
        let meta = self.definition.get("_meta")?;
        let uri = meta["ui"]["resourceUri"].as_str().or(meta["ui/resourceUri"].as_str());
        uri.filter(|uri| uri.starts_with("ui://"))
    }

    /// Whether a page of its plugin may call this tool.
    pub(super) fn is_open_to_pages(&self) -> bool {
        let audiences = self
            .definition
            .get("_meta")
            .and_then(|meta| meta["ui"]["visibility"].as_array());
        audiences.is_none_or(|audiences| audiences.iter().any(|audience| audience == "app"))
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
