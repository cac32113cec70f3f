use serde::Serialize;
use serde_json::{Map, Value};
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::{Export, Limits};

use super::{Catalog, Item, Server};
use crate::config::{Approval, RuntimeKind};
use crate::name::PluginName;

/// About how much JSON a model's token holds.
const BYTES_FOR_A_TOKEN: usize = 4;

/// A plugin, as an operator sees it. It holds no secret and no value from `config`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PluginInfo {
    /// Its name.
    pub name: PluginName,
    /// The title that an admin tool gave it.
    pub title: Option<String>,
    /// Whether it is serving.
    pub state: PluginState,
    /// Why it failed.
    pub problem: Option<String>,
    /// Its file, its package, its command, or `builtin:` and a name.
    pub source: String,
    /// What runs it.
    pub runtime: RuntimeKind,
    /// Whether it is an MCP server of its own, and not a plugin that was written for the host.
    #[serde(skip)]
    pub is_a_server: bool,
    /// `sha256:` and the hash of its component, or of its package's lock file.
    pub digest: Option<String>,
    /// The version that it gives.
    pub version: Option<String>,
    /// What it says it is.
    pub description: Option<String>,
    /// Its tools.
    pub tools: Vec<ToolInfo>,
    /// Whether its tools are in clients' lists.
    pub listed: bool,
    /// Roughly how many tokens its tools' definitions take in each conversation.
    pub tokens: usize,
    /// The names of its prompts.
    pub prompts: Vec<String>,
    /// The URIs and templates of its resources.
    pub resources: Vec<String>,
    /// Whether it serves HTTP routes.
    pub has_routes: bool,
    /// The interfaces that it imports.
    pub imports: Vec<String>,
    /// What it asks for, as the WIT's `about` describes.
    pub wants: Map<String, Value>,
    /// What it wants and does not have, such as `net api.example.com`.
    pub lacking: Vec<String>,
    /// What it has, as the config spells it. Each secret says whether it `is_set`.
    pub grants: Map<String, Value>,
    /// What it may use.
    pub limits: Limits,
    /// What is amiss but does not stop it.
    pub warnings: Vec<String>,
}

/// Whether a plugin is serving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PluginState {
    /// It is.
    Running,
    /// The config or an admin tool has switched it off.
    Disabled,
    /// It did not load.
    Failed,
}

impl std::fmt::Display for PluginState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// A tool, as an operator sees it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ToolInfo {
    /// Its exposed name.
    pub name: String,
    /// What it says it does.
    pub description: String,
    /// Whether it may write.
    pub writes: bool,
    /// Whether a call needs approval.
    pub needs_approval: bool,
    /// Who may give that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<Approval>,
    /// Whether its server says that it only reads. That counts once the operator names it in `read_only`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub claims_read_only: bool,
}

impl ToolInfo {
    fn new(item: &Item, server: &Server) -> Option<Self> {
        let description = item
            .definition
            .get("description")
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_owned();
        item.tool().map(|tool| Self {
            name: item.name.to_string(),
            description,
            writes: tool.writes,
            needs_approval: tool.needs_approval,
            approver: Some(server.plan.terms.approval).filter(|_| tool.needs_approval),
            claims_read_only: server.claims_read_only.contains(&item.own_name),
        })
    }
}

impl PluginInfo {
    /// A plugin that was loaded outside any host, from `source`.
    pub(crate) fn alone(server: &Server, source: String) -> Self {
        Self {
            source,
            warnings: server.warnings.clone(),
            ..Self::new(server, &Catalog::default())
        }
    }

    pub(crate) fn new(server: &Server, catalog: &Catalog) -> Self {
        let plan = &server.plan;
        let runtime = server.runtime.as_ref();
        let about = runtime.map(|runtime| &runtime.about);
        let code = runtime.and_then(|runtime| runtime.code());
        let mut grants = plan.written.clone();
        grants.retain(|key, value| {
            crate::config::GRANT_KEYS.contains(&key.as_str())
                && *value != false
                && value.as_array().is_none_or(|items| !items.is_empty())
        });
        crate::config::hide_password(grants.get_mut("sql"));
        for (name, value) in &plan.terms.secrets {
            grants["secrets"][name]["is_set"] = (value.is_ok() || plan.terms.config.secrets[name].forward).into();
        }
        let tools = server
            .items
            .iter()
            .filter(|item| item.kind == Kind::Tool && item.is_listed());
        // Clients show a model these members, and keep the others to themselves.
        let shown = tools.flat_map(|item| ["name", "description", "inputSchema"].map(|key| item.definition.get(key)));
        let bytes: usize = shown.flatten().map(|member| member.to_string().len()).sum();
        Self {
            name: plan.name.clone(),
            listed: plan.terms.config.is_listed(),
            tokens: bytes.div_ceil(BYTES_FOR_A_TOKEN),
            lacking: server.lacking(),
            title: catalog
                .switches
                .servers
                .get(&*plan.name)
                .and_then(|switch| switch.title.clone()),
            state: match (&server.problem, runtime) {
                (Some(_), _) => PluginState::Failed,
                (None, Some(_)) => PluginState::Running,
                (None, None) => PluginState::Disabled,
            },
            problem: server.problem.clone(),
            source: plan.source.describe(),
            runtime: plan.source.kind(),
            is_a_server: plan.source.is_a_server() || runtime.is_some_and(|runtime| runtime.is_a_server()),
            digest: runtime.and_then(|runtime| runtime.digest()).map(Into::into),
            version: about.and_then(|about| about.version.clone()),
            description: about.and_then(|about| about.description.clone()),
            tools: server
                .items
                .iter()
                .filter_map(|item| ToolInfo::new(item, server))
                .collect(),
            prompts: server
                .items
                .iter()
                .filter(|item| item.kind == Kind::Prompt)
                .map(|item| item.name.to_string())
                .collect(),
            resources: server
                .items
                .iter()
                .filter_map(|item| item.uri())
                .map(Into::into)
                .collect(),
            has_routes: code.is_some_and(|code| code.has(Export::HandleRoute)),
            imports: code.map(|code| code.imports()).unwrap_or_default(),
            wants: about.map(|about| about.wants_as_written.clone()).unwrap_or_default(),
            limits: plan.terms.config.limits.clone(),
            warnings: catalog
                .warnings
                .iter()
                .filter(|(about, _)| about.as_ref() == Some(&plan.name))
                .map(|(_, warning)| warning.clone())
                .collect(),
            grants,
        }
    }
}
