//! What a caller can do by putting several plugins together.

use super::Check;
use super::Severity::{Note, Warning};
use crate::catalog::{Catalog, Server};
use crate::key_file::Key;
use crate::scope::Scope;

fn reaches_any_host(server: &Server) -> bool {
    server
        .plan
        .terms
        .config
        .net
        .iter()
        .any(toolyard_net::NetGrant::is_any_host)
}

/// Each kind of caller, in words, with its scope and with how to narrow that.
fn callers(catalog: &Catalog, keys: &[Key]) -> Vec<(String, Scope, &'static str)> {
    let http = &catalog.config.http;
    let mut callers = vec![(
        "a client on stdio".into(),
        Scope::all(),
        "give a client only one of the two with `--only`",
    )];
    for key in keys.iter().filter(|key| !key.has_expired()) {
        let scope = Scope {
            servers: key.servers.clone(),
            tools: key.tools.clone(),
        };
        callers.push((
            format!("the key `{}`", key.name),
            scope,
            "create the key again with only one of the two",
        ));
    }
    callers.extend(
        http.scopes()
            .map(|(place, scope)| (place, scope, "leave one of the two out of its `servers`")),
    );
    callers
}

impl Check<'_> {
    /// A page can tell a model to put a file's contents into the next URL that it fetches.
    pub(super) fn ways_to_leak(&mut self, catalog: &Catalog, keys: &[Key]) {
        if !catalog.plugins().any(|server| reaches_any_host(server)) {
            return;
        }
        for (caller, scope, remedy) in callers(catalog, keys) {
            let reach = catalog.reach(&scope);
            let find = |test: fn(&Server) -> bool| {
                reach
                    .servers
                    .iter()
                    .map(|server| &server.name)
                    .find(|name| test(&catalog.servers[*name]))
            };
            if let (Some(reader), Some(sender)) = (find(|server| server.plan.has_files()), find(reaches_any_host)) {
                self.found(
                    Warning,
                    "files_and_any_host",
                    format!("{caller} can read files through {reader} and reach any host through {sender}, so a page that it reads can have it send them away"),
                    format!("{remedy}, or grant {sender} only the hosts that it needs"),
                );
            }
        }
    }

    pub(super) fn unfindable_tools(&mut self, catalog: &Catalog) {
        let serving = || catalog.plugins().filter(|server| server.serving().is_some());
        if serving().any(|server| !server.plan.terms.config.calls.is_empty()) {
            return;
        }
        for server in serving().filter(|server| !server.plan.terms.config.is_listed()) {
            let message = format!(
                "{} has `listed = false`, and nothing lets a model find its tools",
                server.name()
            );
            self.found(Note, "unlisted", message, "toolyard install builtin:toolbox");
        }
    }
}
