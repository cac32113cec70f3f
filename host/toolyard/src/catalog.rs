//! What is served: an immutable snapshot, swapped whole whenever a plugin or the config changes.

mod about;
mod cost;
mod grants;
mod info;
mod inspector;
mod item;
mod live;
mod load;
mod loading;
mod pattern;
mod plan;
mod planner;
mod proxying;
mod respell;
mod runtime;
mod schema;
mod server;
mod source;
mod supervisor;
mod template;
#[cfg_attr(not(feature = "watch"), path = "catalog/no_watch.rs")]
mod watch;
mod withdrawal;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "install")]
pub(crate) use about::Wanted;
use indexmap::IndexMap;
pub use info::{PluginInfo, PluginState, ToolInfo};
pub(crate) use inspector::Inspector;
pub(crate) use item::{Detail, Item, Tool};
pub(crate) use live::LiveCatalog;
pub(crate) use loading::Loading;
pub(crate) use plan::Plan;
pub(crate) use runtime::Runtime;
pub(crate) use schema::Schema;
pub(crate) use server::{Fault, Server};
pub(crate) use source::{Executable, Source};
pub(crate) use supervisor::Supervisor;
use toolyard_protocol::listing::Kind;

use crate::audit::Served;
use crate::caller::Caller;
use crate::name::PluginName;
use crate::switches::Switches;

/// Some clients take no more tools than this.
const MANY_TOOLS: usize = 128;

#[derive(Default)]
pub(crate) struct Catalog {
    /// The plugins that have loaded or failed, in order of precedence.
    pub servers: IndexMap<PluginName, Arc<Server>>,
    /// The items of each kind, by exposed name.
    items: [IndexMap<Arc<str>, Arc<Item>>; Kind::ALL.len()],
    by_uri: HashMap<String, Arc<Item>>,
    /// The plugins that have nothing to serve yet.
    loading: Vec<Loading>,
    /// The terms that each plugin has now, which its server may not have caught up with.
    plans: HashMap<PluginName, Arc<Plan>>,
    /// The settings of the plugins that have no file.
    left_behind: HashMap<PluginName, serde_json::Map<String, serde_json::Value>>,
    /// Every plugin of the home, even those that this process leaves out.
    planned: Option<BTreeSet<PluginName>>,
    pub warnings: Vec<(Option<PluginName>, String)>,
    /// Why the config in force is not the one in the file.
    pub config_problem: Option<String>,
    /// The config has changed and could not be read, so it may have revoked anything.
    pub is_config_unread: bool,
    /// Whether the config in force came from a file that was not blank.
    pub has_settings: bool,
    /// How long the journal's entries are kept.
    pub retention: Option<Duration>,
    switches: Switches,
    /// Whether some plugin serves its old code while the new one loads.
    is_replacing: bool,
}

impl Catalog {
    fn new(mut servers: Vec<Arc<Server>>, loading: Vec<Loading>, planned: BTreeSet<PluginName>) -> Self {
        servers.sort_by(|a, b| a.plan.precedence().cmp(&b.plan.precedence()));
        let mut catalog = Self {
            loading,
            planned: Some(planned),
            ..Self::default()
        };
        for server in servers {
            for warning in &server.warnings {
                catalog.warnings.push((Some(server.name().clone()), warning.clone()));
            }
            if server.problem.is_none() {
                for item in &server.items {
                    catalog.add(item);
                }
            }
            catalog.servers.insert(server.name().clone(), server);
        }
        if catalog.items[Kind::Tool as usize]
            .values()
            .filter(|tool| !tool.server().is_admin())
            .count()
            > MANY_TOOLS
        {
            let warning = format!(
                "there are more than {MANY_TOOLS} tools, which some clients refuse; narrow them by loading fewer plugins, or with a `tools` filter or a key's scope"
            );
            catalog.warnings.push((None, warning));
        }
        catalog
    }

    fn add(&mut self, item: &Arc<Item>) {
        let items = &mut self.items[item.kind as usize];
        if let Some(first) = items.get(&item.name).or_else(|| self.by_uri.get(item.uri()?)) {
            let noun = item.kind.noun();
            let name = &item.name;
            let server = item.server();
            let owner = first.server();
            let why = match item.uri() {
                _ if server == owner => format!("{server} lists it twice"),
                Some(uri) if first.name != *name => format!(
                    "it clashes with `{}` of {owner} over the URI {uri}; leave one out with a `tools` filter",
                    first.name
                ),
                _ => format!("it clashes with `{name}` of {owner}; give one of them another `prefix`"),
            };
            let warning = format!("the {noun} `{name}` of {server} is skipped, because {why}");
            self.warnings.push((Some(server.clone()), warning));
            return;
        }
        if let Some(uri) = item.uri() {
            self.by_uri.insert(uri.to_owned(), item.clone());
        }
        items.insert(item.name.clone(), item.clone());
    }

    /// Every server but the host's own.
    pub fn plugins(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.servers.values().filter(|server| !server.name().is_admin())
    }

    pub fn describe(&self) -> Vec<PluginInfo> {
        self.plugins().map(|server| PluginInfo::new(server, self)).collect()
    }

    /// What the journal records of this catalog. There is nothing until the first plans have been made.
    pub fn served(&self) -> Option<Served> {
        let digest_of = |name: &PluginName| Some(self.servers.get(name)?.digest()?.to_owned());
        let plugins = self
            .planned
            .as_ref()?
            .iter()
            .map(|name| (name.to_string(), digest_of(name)))
            .collect();
        Some(Served {
            has_settings: self.has_settings,
            plugins,
        })
    }

    pub fn is_planned(&self, name: &str) -> bool {
        self.planned.as_ref().is_some_and(|planned| planned.contains(name))
    }

    pub fn visible<'a>(&'a self, kind: Kind, caller: &'a Caller) -> impl Iterator<Item = &'a Arc<Item>> {
        self.items[kind as usize]
            .values()
            .filter(|item| item.is_visible_to(caller))
    }

    /// The resource or first template that `uri` belongs to, whoever asks.
    pub fn resource(&self, uri: &str) -> Option<&Arc<Item>> {
        let matches = |item: &&Arc<Item>| match &item.detail {
            Detail::Template(_, pattern) => uri.len() <= template::MAX_URI_BYTES && pattern.is_match(uri),
            _ => false,
        };
        self.by_uri
            .get(uri)
            .filter(|item| item.kind == Kind::Resource)
            .or_else(|| self.items[Kind::Template as usize].values().find(matches))
    }

    /// The resource or template that is listed with exactly this URI.
    pub fn listed(&self, uri: &str) -> Option<&Arc<Item>> {
        self.by_uri.get(uri)
    }

    /// Whether a plugin that is still loading could yet claim this name.
    fn may_still_claim(&self, loading: &Loading, kind: Kind, name: &str) -> bool {
        let holder = self.items[kind as usize].get(name);
        name.starts_with(&loading.plan.terms.prefix)
            && holder.is_none_or(|holder| {
                loading.plan.precedence() < holder.runtime.plan.precedence() && loading.is_worth_waiting_for()
            })
    }
}
