//! Whether a plugin's newer plan takes away something that a call began with.

use std::sync::Arc;

use super::{Catalog, Item, Plan};
use crate::config::{DirConfig, PluginConfig, check_folder};
use crate::home::resolve;

impl Catalog {
    /// What a call of `item` under `plan` has lost since, if anything. A route has no item.
    pub fn withdrawal(&self, plan: &Arc<Plan>, item: Option<&Item>, has_started: bool) -> Option<&'static str> {
        match self.plans.get(&plan.name) {
            Some(current) if Arc::ptr_eq(current, plan) => None,
            Some(current) => current.withdrawal(plan, item, has_started),
            // Many programs replace a file by deleting it first, and that must not cut a write in half.
            None if has_started && self.has_lost_only_its_file(plan) => None,
            None => Some("it was removed"),
        }
    }

    fn has_lost_only_its_file(&self, plan: &Plan) -> bool {
        let has_same_settings = self.config.plugins.get(&plan.name).is_some_and(|now| {
            now.own == plan.terms.config.own && self.config.written_for_the_host(&plan.name) == plan.written
        });
        has_same_settings && !self.switches.is_off(&plan.name)
    }
}

impl Plan {
    fn withdrawal(&self, older: &Self, item: Option<&Item>, has_started: bool) -> Option<&'static str> {
        if !self.is_enabled() || self.terms.is_in_doubt {
            Some("it was switched off")
        } else if !self.source.is_version_of(&older.source) {
            Some("its source was changed")
        } else if !self.has_the_grants_of(older) {
            Some("one of its grants was revoked")
        } else if item.is_some_and(|item| !self.terms.config.tools.admits(&item.name, &item.covers)) {
            Some("the operator's filter was changed to leave it out")
        } else if item.is_some_and(|item| self.is_stricter_about(item)) {
            Some("the rules on approval or on writing were tightened")
        } else if item.is_none() && self.terms.config.public != older.terms.config.public {
            Some("its public routes were changed")
        } else if !has_started && !self.has_the_settings_of(older) {
            // The host cannot tell which of a plugin's own settings hold its callers back.
            Some("its settings were changed")
        } else {
            None
        }
    }

    fn has_the_settings_of(&self, older: &Self) -> bool {
        let now = &self.terms.config;
        let then = &older.terms.config;
        (&now.own, &now.bin, &now.args, &now.env, &now.cwd) == (&then.own, &then.bin, &then.args, &then.env, &then.cwd)
    }

    fn has_the_grants_of(&self, older: &Self) -> bool {
        let now = &self.terms.config;
        // Every field is named, so that a new one does not compile until it is known not to be a grant.
        let PluginConfig {
            dirs,
            workspace,
            net,
            post_reads,
            secrets,
            oauth,
            sampling,
            calls,
            // These are compared by way of the terms, or by `withdrawal`.
            sql: _,
            public: _,
            enabled: _,
            source: _,
            runtime: _,
            command: _,
            bin: _,
            args: _,
            env: _,
            cwd: _,
            tools: _,
            read_only: _,
            approve: _,
            approval: _,
            own: _,
            // These give no rights.
            digest: _,
            prefix: _,
            listed: _,
            rename: _,
            descriptions: _,
            instructions: _,
            record: _,
            long_running: _,
            limits: _,
            isolation: _,
            receipt_in_payload: _,
        } = &older.terms.config;
        let has_folder = |old: &DirConfig| {
            let is_granted = now
                .dirs
                .iter()
                .any(|new| (&new.host, &new.guest) == (&old.host, &old.guest) && new.write >= old.write);
            // A folder may have come to hold something that no grant may expose.
            let protected = &self.terms.protected[usize::from(old.write)];
            is_granted
                && (self.terms.protected == older.terms.protected
                    || check_folder(&resolve(self.home.as_ref(), &old.host), protected).is_ok())
        };
        let has_secret = |(name, value): (&String, &Result<String, String>)| {
            now.secrets.get(name) == secrets.get(name)
                && (value.is_err() || self.terms.secrets.get(name) == Some(value))
        };
        dirs.iter().all(has_folder)
            && net.iter().all(|origin| now.net.contains(origin))
            && older.terms.secrets.iter().all(has_secret)
            && (workspace.is_none() || now.workspace == *workspace)
            && (older.terms.database == Ok(None) || self.terms.database == older.terms.database)
            && (oauth.is_none() || now.oauth == *oauth)
            && now.post_reads >= *post_reads
            && now.sampling >= *sampling
            && now.calls.includes(calls)
    }

    fn is_stricter_about(&self, item: &Item) -> bool {
        let Some(tool) = item.tool() else { return false };
        let has_stricter_approval = if tool.needs_approval {
            self.terms.approval > item.runtime.plan.terms.approval
        } else {
            self.asks_approval_for(&item.name, &item.covers, tool.writes)
        };
        has_stricter_approval || tool.writes && self.terms.config.read_only.matches_name(&item.name)
    }
}
