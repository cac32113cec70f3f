//! What is served: an immutable snapshot, swapped whole whenever a plugin or the config changes.

mod about;
mod cost;
mod document;
mod grants;
mod info;
mod inspector;
mod item;
mod lenient;
mod live;
mod load;
mod loading;
mod naming;
mod pattern;
mod plan;
mod planner;
mod proxying;
mod reach;
mod respell;
mod runtime;
mod schema;
mod server;
mod skills;
mod source;
mod supervisor;
mod template;
mod tool;
mod unlisted;
mod wants;
#[cfg_attr(not(feature = "watch"), path = "catalog/no_watch.rs")]
mod watch;
mod withdrawal;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

#[cfg(feature = "install")]
pub(crate) use about::Wanted;
use indexmap::IndexMap;
pub use info::{PluginInfo, PluginState, ToolInfo};
pub(crate) use inspector::Inspector;
pub(crate) use item::{Detail, Item};
pub(crate) use live::LiveCatalog;
pub(crate) use loading::Loading;
pub(crate) use plan::Plan;
pub use reach::{Reach, ServerReach};
pub(crate) use runtime::Runtime;
pub(crate) use schema::Schema;
pub(crate) use server::{Fault, Server};
pub(crate) use source::{Executable, Source};
pub(crate) use supervisor::Supervisor;
pub(crate) use tool::Tool;
use toolyard_protocol::json::excerpt;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::skills::Skill;
pub use wants::Want;
#[cfg(feature = "install")]
pub(crate) use wants::{shell_word, unmet};

use crate::audit::Served;
use crate::caller::Caller;
use crate::config::Config;
use crate::masker::Masker;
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
    /// Every plugin of the home, even those that this process leaves out.
    planned: Option<BTreeSet<PluginName>>,
    pub warnings: Vec<(Option<PluginName>, String)>,
    /// Why the config in force is not the one in the file.
    pub config_problem: Option<String>,
    /// The config has changed and could not be read, so it may have revoked anything.
    pub is_config_unread: bool,
    /// Whether the config in force came from a file that was not blank.
    pub has_settings: bool,
    /// The config in force.
    pub config: Arc<Config>,
    /// Masks the secrets of every plugin of the home.
    pub secrets: Arc<Masker>,
    /// By their URIs, each with its plugin.
    skills: BTreeMap<String, (PluginName, Arc<Skill>)>,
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
                catalog.add_skills(&server);
            }
            catalog.servers.insert(server.name().clone(), server);
        }
        if catalog.items[Kind::Tool as usize]
            .values()
            .filter(|tool| !tool.server().is_admin() && tool.is_listed())
            .count()
            > MANY_TOOLS
        {
            let warning = format!(
                "there are more than {MANY_TOOLS} tools, which some clients refuse; set `listed = false` for the largest plugin and run `toolyard install builtin:toolbox`, or narrow them with a `tools` filter or a key's scope"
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
                None if server == owner && first.own_name != item.own_name => format!(
                    "`{}` and `{}` would both have that name; give one of them another with `rename`",
                    excerpt(&first.own_name, 128),
                    excerpt(&item.own_name, 128)
                ),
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

    /// What a client's list shows the caller.
    pub fn shown<'a>(&'a self, kind: Kind, caller: &'a Caller) -> impl Iterator<Item = &'a Arc<Item>> {
        self.visible(kind, caller).filter(|item| item.is_listed())
    }

    /// The resource or first template that `uri` belongs to, whoever asks.
    fn resource(&self, uri: &str) -> Option<&Arc<Item>> {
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

    /// A tool by its plugin's own name for it, which is all that a page of that plugin knows.
    pub fn tool_for_a_page(&self, own_name: &str, caller: &Caller) -> Option<&Arc<Item>> {
        let has_a_page = |item: &Item| {
            self.servers[item.server()]
                .items
                .iter()
                .any(|other| other.page().is_some())
        };
        let mut tools = self.items[Kind::Tool as usize].values().filter(|item| {
            item.own_name == own_name && item.is_open_to_pages() && item.is_visible_to(caller) && has_a_page(item)
        });
        tools.next().filter(|_| tools.next().is_none())
    }

    /// A plugin that is down, and that could otherwise be serving the caller something with this name.
    pub fn down_with(&self, name: &str, caller: &Caller) -> Option<&Arc<Server>> {
        let down = self.plugins().filter(|server| server.problem.is_some());
        down.filter(|server| {
            let plan = &server.plan;
            plan.could_name(name) && plan.terms.config.tools.admits(name, &[]) && caller.may_use(&plan.name, name)
        })
        .max_by_key(|server| server.plan.terms.prefix.len())
    }

    /// What the operator, and the plugins that the caller can use, say of how to use them.
    pub fn instructions_for(&self, caller: &Caller) -> Option<String> {
        let is_usable = |server: &&Arc<Server>| {
            server.problem.is_none()
                && server
                    .items
                    .iter()
                    .any(|item| item.is_listed() && item.is_visible_to(caller))
        };
        let loaded = self
            .plugins()
            .filter(is_usable)
            .map(|server| (&server.plan, server.instructions.as_deref()));
        // A client asks only once, and that may be while a bundled plugin is being compiled.
        let loading = self
            .loading
            .iter()
            .filter(|loading| caller.has_server(&loading.plan.name));
        let mut plugins: Vec<_> = loaded.chain(loading.map(|loading| (&loading.plan, None))).collect();
        plugins.sort_by_key(|(plan, _)| plan.precedence());
        let mut parts = Vec::from_iter(self.config.instructions.clone());
        for (plan, own) in plugins {
            let text = plan
                .terms
                .config
                .instructions
                .as_deref()
                .or(own)
                .unwrap_or_default()
                .trim();
            match &*plan.terms.prefix {
                _ if text.is_empty() => {}
                "" => parts.push(text.to_owned()),
                prefix => parts.push(format!(
                    "About {}, whose tools and prompts have `{prefix}` before their names here:\n\n{text}",
                    plan.name
                )),
            }
        }
        Some(parts.join("\n\n")).filter(|all| !all.trim().is_empty())
    }

    /// Whether a plugin that is still loading could yet claim this name.
    fn may_still_claim(&self, loading: &Loading, kind: Kind, name: &str) -> bool {
        let holder = self.items[kind as usize].get(name);
        loading.plan.could_name(name)
            && holder.is_none_or(|holder| {
                loading.plan.precedence() < holder.runtime.plan.precedence() && loading.is_worth_waiting_for()
            })
    }
}
