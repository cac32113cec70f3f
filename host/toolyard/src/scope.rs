//! Which plugins and tools a caller may use.

use serde::{Deserialize, Serialize};

use crate::globs::Globs;
use crate::name::{ADMIN_SERVER, suggestion};

/// Globs on exposed names, of tools, prompts and resources alike.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolFilter {
    /// If given, only these. An empty list admits nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<Globs>,
    /// Never these.
    #[serde(skip_serializing_if = "Globs::is_empty")]
    pub deny: Globs,
}

impl ToolFilter {
    /// `covered` names the other tools whose work this one can do. Denying any of them denies it.
    pub(crate) fn admits(&self, name: &str, covered: &[String]) -> bool {
        self.allow.as_ref().is_none_or(|allow| allow.matches_name(name))
            && !self.deny.matches_name(name)
            && (self.deny.is_empty() || !covered.iter().any(|other| self.deny.matches_name(other)))
    }

    /// A warning for each rule that matches none of these `names`. A deny rule also counts with one of the `aliases`.
    pub(crate) fn idle_rules(&self, names: &[&str], aliases: &[&str]) -> Vec<String> {
        let idle_allow = self
            .allow
            .iter()
            .flat_map(|allow| allow.unmatched(names.iter().copied()));
        let idle_deny = self.deny.unmatched(names.iter().chain(aliases).copied());
        let idle = idle_allow
            .map(|rule| ("allow", "allows", rule))
            .chain(idle_deny.map(|rule| ("deny", "denies", rule)));
        idle.map(|(kind, verb, rule)| idle_rule(kind, verb, rule, names))
            .collect()
    }
}

/// The warning about a rule that matches none of these names.
pub(crate) fn idle_rule(kind: &str, verb: &str, rule: &str, names: &[&str]) -> String {
    let part = rule.trim_matches('*').to_lowercase();
    let nearest = suggestion(rule, names.iter().copied());
    let remedy = if names.iter().any(|name| name.contains(&part)) {
        format!("; a rule must match a whole name, as `*{part}*` would")
    } else if nearest.is_empty() {
        "; correct it, or remove it".into()
    } else {
        nearest
    };
    format!("the {kind} rule `{rule}` matches no tool, so it {verb} nothing{remedy}")
}

/// What a caller may see and use. The same rule serves listing and calling.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    /// Plugin names, or `*` for all but `yard`.
    pub servers: Vec<String>,
    /// Narrows those servers' tools.
    #[serde(default)]
    pub tools: ToolFilter,
}

impl Scope {
    /// Every plugin.
    pub fn all() -> Self {
        Self::servers(["*"])
    }

    /// All of these servers.
    pub fn servers(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            servers: names.into_iter().map(Into::into).collect(),
            tools: ToolFilter::default(),
        }
    }

    pub(crate) fn admits(&self, server: &str, name: &str, covered: &[String]) -> bool {
        includes(&self.servers, server) && self.tools.admits(name, covered)
    }
}

pub(crate) fn includes(names: &[String], server: &str) -> bool {
    names
        .iter()
        .any(|name| name == server || name == "*" && server != ADMIN_SERVER)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn deny_wins_and_star_leaves_out_the_admin_server() {
        for (scope, server, name, admitted) in [
            (json!({"servers": ["*"]}), "notes", "notes-add", true),
            (json!({"servers": ["*"]}), "yard", "yard-overview", false),
            (json!({"servers": ["yard"]}), "yard", "yard-overview", true),
            (json!({"servers": ["note"]}), "notes", "notes-add", false),
            (
                json!({"servers": ["*"], "tools": {"allow": []}}),
                "notes",
                "notes-add",
                false,
            ),
            (
                json!({"servers": ["*"], "tools": {"allow": ["notes-*"], "deny": ["*-add"]}}),
                "notes",
                "notes-add",
                false,
            ),
            (
                json!({"servers": ["*"], "tools": {"deny": ["notes-*"]}}),
                "notes",
                "notes-a/b",
                false,
            ),
        ] {
            assert_eq!(
                Scope::deserialize(&scope).unwrap().admits(server, name, &[]),
                admitted,
                "{scope} {name}"
            );
        }
    }
}
