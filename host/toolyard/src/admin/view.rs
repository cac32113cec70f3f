//! What an admin tool may show its caller.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use toolyard_sandbox::Failure;

use crate::caller::Caller;
use crate::catalog::{Catalog, PluginInfo, Server};
use crate::masker::Masker;

pub(super) struct View {
    pub catalog: Arc<Catalog>,
    pub caller: Arc<Caller>,
    masker: OnceLock<Masker>,
}

impl View {
    pub fn new(catalog: Arc<Catalog>, caller: Arc<Caller>) -> Self {
        Self {
            catalog,
            caller,
            masker: OnceLock::new(),
        }
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.catalog
            .plugins()
            .filter(|server| self.caller.manages(server.name()))
    }

    /// A server that the caller does not manage looks like one that does not exist.
    pub fn server(&self, name: &str) -> Result<&Arc<Server>, Failure> {
        let found = self.servers().find(|server| **server.name() == *name);
        found.ok_or_else(|| Failure::own("NOT_FOUND", "there is no such server; yard-list_servers shows them"))
    }

    /// Masks the config values and secrets of every plugin that the caller manages.
    pub fn masker(&self) -> &Masker {
        self.masker.get_or_init(|| {
            let secrets = self
                .servers()
                .flat_map(|server| server.plan.secret_values())
                .cloned()
                .collect();
            let plans = self.servers().map(|server| &server.plan);
            let private = plans.flat_map(|plan| plan.terms.config.own.values().chain(plan.written.get("env")));
            Masker::new(private, secrets)
        })
    }

    /// The host's message about one plugin can name others, so only a caller who manages every plugin sees it.
    pub fn problem(&self, problem: &str) -> String {
        if self.caller.manages_everything() {
            self.masker().mask(problem)
        } else {
            "it failed; the operator can see why".into()
        }
    }

    fn info(&self, server: &Server) -> PluginInfo {
        let mut info = PluginInfo::new(server, &self.catalog);
        info.tools
            .retain(|tool| self.caller.manages_everything() || self.caller.may_use(&info.name, &tool.name));
        info
    }

    pub fn summary(&self, server: &Server) -> Value {
        self.summary_of(&self.info(server))
    }

    fn summary_of(&self, info: &PluginInfo) -> Value {
        let problem = info.problem.as_deref().map(|problem| self.problem(problem));
        json!({
            "name": info.name,
            "title": info.title,
            "state": info.state,
            "problem": problem,
            "version": info.version,
            "tools": info.tools.len(),
        })
    }

    pub fn detail(&self, server: &Server) -> Value {
        let info = self.info(server);
        let config = &server.plan.terms.config;
        let mut detail = self.summary_of(&info);
        let warnings = info
            .warnings
            .iter()
            .filter(|_| self.caller.manages_everything())
            .map(|warning| self.masker().mask(warning));
        // Only the number of grants is shown, since paths and addresses are for the operator alone.
        let has_sql = info.grants.contains_key("sql");
        let grants = json!({
            "dirs": config.dirs.len(),
            "net": config.net.len(),
            "sql": has_sql,
            "secrets": config.secrets.len(),
            "sampling": config.sampling,
        });
        detail["description"] = json!(info.description);
        detail["digest"] = json!(info.digest);
        detail["tools"] = json!(info.tools);
        detail["wants"] = json!(info.wants);
        detail["grants"] = grants;
        detail["limits"] = json!(info.limits);
        detail["warnings"] = warnings.collect();
        detail
    }
}
