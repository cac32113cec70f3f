//! What a scope admits of all that is served.

use serde::Serialize;

use super::naming::ListedNames;
use super::{Catalog, Server};
use crate::name::{ADMIN_SERVER, PluginName, suggestion};
use crate::scope::{Scope, includes};

/// What a caller with some scope can call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reach {
    /// The plugins of which it can call something.
    pub servers: Vec<ServerReach>,
    /// Each name and rule of the scope that matches nothing.
    pub warnings: Vec<String>,
}

/// The tools of one plugin that a caller can call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ServerReach {
    /// The plugin.
    pub name: PluginName,
    /// Those that only read.
    pub reads: Vec<String>,
    /// Those that may write.
    pub writes: Vec<String>,
}

impl Catalog {
    fn servers_in<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a Server> {
        let servers = self.servers.values().map(|server| &**server);
        servers.filter(|server| includes(&scope.servers, server.name()))
    }

    pub fn reach(&self, scope: &Scope) -> Reach {
        let reach_in = |server: &Server| {
            let admitted = server
                .items
                .iter()
                .filter(|item| scope.admits(server.name(), &item.name, &item.covers));
            let names = |writes| {
                let tools = admitted
                    .clone()
                    .filter(|item| item.tool().is_some_and(|tool| tool.writes == writes));
                tools.map(|item| item.name.to_string()).collect()
            };
            ServerReach {
                name: server.name().clone(),
                reads: names(false),
                writes: names(true),
            }
        };
        let mut servers: Vec<_> = self
            .servers_in(scope)
            .filter(|server| server.problem.is_none())
            .map(reach_in)
            .collect();
        servers.retain(|server| !(server.reads.is_empty() && server.writes.is_empty()));
        let known = || self.planned.iter().flatten().map(|name| &**name);
        let unknown = scope
            .servers
            .iter()
            .filter(|name| *name != "*" && *name != ADMIN_SERVER && !self.is_planned(name));
        let mut warnings: Vec<_> = unknown
            .map(|name| format!("no plugin named `{name}` is served{}", suggestion(name, known())))
            .collect();
        warnings.extend(self.idle_rules(scope));
        Reach { servers, warnings }
    }

    /// A warning for each rule of the scope that matches nothing. It has none until all the scope's plugins have loaded.
    pub fn idle_rules(&self, scope: &Scope) -> Vec<String> {
        let is_unloaded = |name: &PluginName| includes(&scope.servers, name) && !self.servers.contains_key(name);
        if self.planned.iter().flatten().any(is_unloaded) {
            return Vec::new();
        }
        ListedNames::idle_rules(self.servers_in(scope).map(|server| &*server.listed_names), &scope.tools)
    }

    /// The same for the host's `approve`, and for every scope in `[http]`.
    pub(super) fn idle_rules_of_config(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let is_whole = |name: &PluginName| {
            self.servers
                .get(name)
                .is_some_and(|server| server.serving().is_some() || !server.plan.is_enabled())
        };
        if self.planned.iter().flatten().all(is_whole) {
            let lists = self.servers.values().map(|server| &*server.listed_names);
            warnings.extend(ListedNames::idle_approvals(lists, &self.config.approve));
        }
        for (place, scope) in self.config.http.scopes() {
            warnings.extend(
                self.idle_rules(&scope)
                    .into_iter()
                    .map(|warning| format!("in {place}, {warning}")),
            );
        }
        warnings
    }
}
