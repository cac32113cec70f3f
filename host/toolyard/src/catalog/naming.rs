//! The name and description under which a tool is served, and what clients need of those.

use std::collections::BTreeMap;

use serde_json::Value;
use toolyard_protocol::json::excerpt;
use toolyard_protocol::listing::Kind;

use super::Runtime;
use crate::config::Approve;
use crate::scope::{ToolFilter, idle_rule};

/// Claude Code allows 64 characters, with `mcp__<server>__` in front.
const MAX_FULL_NAME: usize = 64;

pub(super) fn is_allowed_in_a_tools_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

/// The names by which the config may speak of one tool.
pub(super) struct ToolNames {
    own: String,
    /// The exposed name that it has unless the operator renames it.
    pub usual: String,
    pub exposed: String,
}

impl ToolNames {
    pub fn new(runtime: &Runtime, own: &str) -> Self {
        let plan = &runtime.plan;
        let mut usual = format!("{}{own}", plan.terms.prefix);
        // A server's author cannot be asked for another name, so its tool gets the nearest that is allowed.
        if runtime.is_a_server() {
            usual = usual.replace(|character| !is_allowed_in_a_tools_name(character), "_");
        }
        let rename = &plan.terms.config.rename;
        let exposed = rename.get(&usual).or(rename.get(own)).unwrap_or(&usual).clone();
        Self {
            own: own.into(),
            usual,
            exposed,
        }
    }

    fn all(&self) -> [&String; 3] {
        [&self.exposed, &self.usual, &self.own]
    }

    /// Its entry in one of the config's tables.
    pub fn find_in<'a>(&self, table: &'a BTreeMap<String, String>) -> Option<&'a String> {
        self.all().into_iter().find_map(|name| table.get(name))
    }

    /// What some clients would reject the name for.
    pub fn remarks(&self, runtime: &Runtime) -> Vec<String> {
        let plan = &runtime.plan;
        // A plugin with no prefix is served by itself, under its own name.
        let server = if plan.terms.prefix.is_empty() && runtime.is_a_server() {
            &plan.name
        } else {
            "toolyard"
        };
        let front = format!("mcp__{server}__");
        let mut remarks = Vec::new();
        if front.len() + self.exposed.len() > MAX_FULL_NAME {
            remarks.push(format!(
                "has a name that Claude Code rejects: with `{front}` in front it passes {MAX_FULL_NAME} characters; \
                 set a shorter `prefix`, or give it another with `rename`"
            ));
        }
        if self.exposed.contains('.') {
            remarks.push("has a dot in its name, which some clients reject; give it another with `rename`".into());
        }
        if self.exposed == self.usual && !self.own.chars().all(is_allowed_in_a_tools_name) {
            let own = excerpt(&self.own, 128);
            remarks.push(format!("is the server's `{own}`, a name that clients would reject"));
        }
        remarks
    }
}

/// All that a plugin lists, whether or not it is served, by the names that a filter can use.
#[derive(Default)]
pub(crate) struct ListedNames {
    pub exposed: Vec<String>,
    /// The usual names of the tools that the operator has renamed.
    pub aliases: Vec<String>,
}

impl ListedNames {
    /// `held` has the own names of tools that are not among the definitions for now.
    pub(super) fn new(runtime: &Runtime, definitions: &[(Kind, Value)], held: &[String]) -> Self {
        let listed = definitions
            .iter()
            .filter_map(|(kind, definition)| Some((*kind, definition["name"].as_str()?)));
        let mut names = Self::default();
        for (kind, own) in listed.chain(held.iter().map(|own| (Kind::Tool, own.as_str()))) {
            if kind != Kind::Tool {
                names.exposed.push(format!("{}{own}", runtime.plan.terms.prefix));
                continue;
            }
            let ToolNames { usual, exposed, .. } = ToolNames::new(runtime, own);
            names.aliases.extend(Some(usual).filter(|usual| *usual != exposed));
            names.exposed.push(exposed);
        }
        names
    }

    /// A warning for each rule of `filter` that matches nothing in any of these lists.
    pub fn idle_rules<'a>(lists: impl IntoIterator<Item = &'a Self>, filter: &ToolFilter) -> Vec<String> {
        if *filter == ToolFilter::default() {
            return Vec::new();
        }
        let (mut exposed, mut aliases) = (Vec::new(), Vec::new());
        for list in lists {
            exposed.extend(list.exposed.iter().map(String::as_str));
            aliases.extend(list.aliases.iter().map(String::as_str));
        }
        filter.idle_rules(&exposed, &aliases)
    }

    /// The same for the tools that the operator wants approved.
    pub fn idle_approvals<'a>(lists: impl IntoIterator<Item = &'a Self>, approve: &Approve) -> Vec<String> {
        let Approve::Tools(globs) = approve else {
            return Vec::new();
        };
        let names = lists
            .into_iter()
            .flat_map(|list| list.exposed.iter().chain(&list.aliases));
        let names: Vec<&str> = names.map(String::as_str).collect();
        let idle = globs.unmatched(names.iter().copied());
        idle.map(|rule| idle_rule("approve", "guards", rule, &names)).collect()
    }
}

/// A warning for each entry of `rename` and `descriptions` that names no tool.
pub(super) fn unused_settings(runtime: &Runtime, definitions: &[(Kind, Value)]) -> Vec<String> {
    let plan = &runtime.plan;
    let config = &plan.terms.config;
    let tables = [("rename", &config.rename), ("descriptions", &config.descriptions)];
    if tables.iter().all(|(_, table)| table.is_empty()) {
        return Vec::new();
    }
    let tools = definitions.iter().filter(|(kind, _)| *kind == Kind::Tool);
    let tools: Vec<ToolNames> = tools
        .filter_map(|(_, tool)| Some(ToolNames::new(runtime, tool["name"].as_str()?)))
        .collect();
    let mut warnings = Vec::new();
    for (setting, table) in tables {
        for name in table.keys() {
            if tools.iter().all(|tool| !tool.all().contains(&name)) {
                warnings.push(format!(
                    "`{setting}` names `{name}`, and {} has no such tool",
                    plan.name
                ));
            }
        }
    }
    warnings
}
