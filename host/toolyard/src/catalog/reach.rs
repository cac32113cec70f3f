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

    /// The same for every scope in `[http]`.
    pub(super) fn idle_rules_of_config(&self) -> Vec<String> {
        let http = &self.config.http;
        let anonymous = http.anonymous.as_ref().map(|anonymous| Scope {
            servers: anonymous.servers.clone(),
            tools: anonymous.tools.clone(),
        });
        let of_oauth = http.oauth.iter().flat_map(|oauth| &oauth.scopes);
        let of_oauth = of_oauth.map(|(name, scope)| (format!("the OAuth scope `{name}`"), scope));
        let mut warnings = Vec::new();
        for (place, scope) in anonymous
            .iter()
            .map(|scope| ("`http.anonymous`".to_owned(), scope))
            .chain(of_oauth)
        {
            warnings.extend(
                self.idle_rules(scope)
                    .into_iter()
                    .map(|warning| format!("in {place}, {warning}")),
            );
        }
        warnings
    }
}
