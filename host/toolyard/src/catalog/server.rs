//! What came of loading a plugin, and keeping its lists fresh.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::Value;
use tokio::task::spawn_blocking;
use toolyard_protocol::json::{check_bounds, excerpt};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::skills::Skill;
use toolyard_sandbox::{Call, Export, Failure, Outcome};

use super::item::Remarks;
use super::naming::ListedNames;
use super::runtime::Backend;
use super::unlisted::Unlisted;
use super::{Item, Plan, Runtime, naming, skills};
use crate::error::Error;
use crate::name::PluginName;
use crate::scope::ToolFilter;
use crate::servers::{Offer, SIGN_IN_REQUIRED};

const MAX_ITEMS: usize = 10_000;
const MAX_INSTRUCTION_CHARACTERS: usize = 32_000;
/// Whatever the plugin's own time limit, a list that takes longer is no use to a client.
const LIST_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_TTL: Duration = Duration::from_millis(250);
const LISTS: [(Export, &[Kind]); 3] = [
    (Export::ListTools, &[Kind::Tool]),
    (Export::ListResources, &[Kind::Resource, Kind::Template]),
    (Export::ListPrompts, &[Kind::Prompt]),
];

/// Why a plugin did not load.
pub(super) struct Problem {
    pub(super) text: String,
    pub(super) may_pass: bool,
    pub(super) fault: Option<Fault>,
}

/// What a plugin's own code did while it was loading.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Hung,
    Crashed,
}

impl Problem {
    pub(super) fn of(doing: &str, failure: &Failure) -> Self {
        Self {
            text: format!("{doing}: {failure}"),
            may_pass: failure.code.ends_with("UNAVAILABLE")
                || ["TIMEOUT", "BUSY", SIGN_IN_REQUIRED].contains(&&*failure.code),
            fault: (failure.code == "TRAP").then_some(Fault::Crashed),
        }
    }

    /// A problem that may be gone at the next try.
    pub(super) fn passing(text: String) -> Self {
        Self {
            text,
            may_pass: true,
            fault: None,
        }
    }
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self {
            text,
            may_pass: false,
            fault: None,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self {
            text: error.to_string(),
            may_pass: matches!(
                error,
                Error::Cluster(_) | Error::Unreachable { .. } | Error::Download { .. } | Error::File(_)
            ),
            fault: None,
        }
    }
}

/// What came of loading a plugin.
#[derive(Clone)]
pub(crate) struct Server {
    pub plan: Arc<Plan>,
    pub runtime: Option<Arc<Runtime>>,
    pub items: Vec<Arc<Item>>,
    pub(super) listed_names: Arc<ListedNames>,
    pub skills: Vec<Arc<Skill>>,
    /// How a server wants to be used.
    pub instructions: Option<Arc<str>>,
    /// Stands for the resources of a server that are in no list.
    pub(super) unlisted: Option<Arc<Unlisted>>,
    pub warnings: Vec<String>,
    /// Why it serves nothing.
    pub problem: Option<String>,
    pub fault: Option<Fault>,
    /// Whether something that the plugin needs was unavailable, so that loading is worth trying again.
    pub(super) may_recover: bool,
    /// For each kind, how often the plugin has announced a change that its list does not show.
    pub announcements: [u64; Kind::ALL.len()],
    /// The tools that a server says are read-only, by their own names. Only the operator's word counts.
    pub claims_read_only: Vec<String>,
    /// How many of the things that it lists are filtered out, withheld or held.
    pub unserved: usize,
    ttl: Option<Duration>,
    stale_because: Option<String>,
}

impl Server {
    pub(super) fn empty(plan: Arc<Plan>, problem: Option<String>) -> Self {
        Self {
            plan,
            runtime: None,
            items: Vec::new(),
            listed_names: Arc::default(),
            skills: Vec::new(),
            instructions: None,
            unlisted: None,
            warnings: Vec::new(),
            problem,
            fault: None,
            may_recover: false,
            announcements: Default::default(),
            claims_read_only: Vec::new(),
            unserved: 0,
            ttl: None,
            stale_because: None,
        }
    }

    pub fn name(&self) -> &PluginName {
        &self.plan.name
    }

    /// The runtime, if it is serving.
    pub fn serving(&self) -> Option<&Arc<Runtime>> {
        self.runtime.as_ref().filter(|_| self.problem.is_none())
    }

    pub fn digest(&self) -> Option<&str> {
        self.serving()?.digest()
    }

    /// A warning for each rule that would match nothing in this plugin's `tools`.
    pub fn idle_rules(&self, filter: &ToolFilter) -> Vec<String> {
        let idle = ListedNames::idle_rules([&*self.listed_names], filter);
        idle.into_iter()
            .map(|warning| format!("in the `tools` of {}, {warning}", self.name()))
            .collect()
    }

    /// Ends the sessions of a plugin that was loaded only to be looked at.
    pub async fn close(&self) {
        if let Some(proxy) = self.runtime.as_ref().and_then(|runtime| runtime.proxy()) {
            proxy.pool.close().await;
        }
    }

    /// What is left of the pause that a remote server has asked for.
    pub(super) fn asked_pause(&self) -> Duration {
        let endpoint = self.runtime.as_ref().and_then(|runtime| runtime.proxy()?.endpoint());
        endpoint.map(|endpoint| endpoint.pause()).unwrap_or_default()
    }

    pub(super) async fn list(&mut self, runtime: &Arc<Runtime>, call: &Call) -> Result<(), Problem> {
        let (mut offer, ttl) = match &runtime.backend {
            Backend::Native(server) => {
                let definitions = server
                    .definitions()
                    .map(|(kind, definition)| (kind, definition.clone()));
                (Offer::of(definitions.collect()), None)
            }
            Backend::Proxy(proxy) => {
                let offer = proxy.offer().await.map_err(|failure| {
                    let problem = Problem::of("it failed while listing its tools", &failure);
                    // Trying a process again and again would start it each time.
                    let may_pass = problem.may_pass && (proxy.refresh().is_some() || failure.code == "BUSY");
                    Problem { may_pass, ..problem }
                })?;
                (offer, proxy.refresh())
            }
            Backend::Sandboxed(_) => list_component(runtime, call).await?,
        };
        if offer.definitions.len() + offer.skills.len() > MAX_ITEMS {
            return Err(format!("it lists more than {MAX_ITEMS} tools, prompts and resources").into());
        }
        let mut definitions = std::mem::take(&mut offer.definitions);
        self.listed_names = Arc::new(ListedNames::new(runtime, &definitions, &offer.held));
        let resource_names = Unlisted::names_among(&definitions);
        // These were listed with the operator's sign-in, and each user is shown their own.
        if runtime.proxy().is_some_and(|proxy| proxy.has_a_sign_in_for_each_user()) {
            definitions.retain(|(kind, _)| *kind != Kind::Resource);
        }
        let listed = definitions.len() + offer.held.len() + offer.gaps.len();
        // Compiling schemas is too slow for the runtime's own threads.
        let for_thread = runtime.clone();
        let compiled = spawn_blocking(move || check_items(&definitions, &for_thread)).await;
        let (items, mut warnings) = compiled.map_err(|error| error.to_string())?;
        let name = &runtime.plan.name;
        warnings.extend(
            offer
                .gaps
                .iter()
                .map(|gap| format!("{name} serves its tools, but {gap}")),
        );
        warnings.extend(self.idle_rules(&runtime.plan.terms.config.tools));
        let idle = ListedNames::idle_approvals([&*self.listed_names], &runtime.plan.terms.config.approve);
        warnings.extend(
            idle.into_iter()
                .map(|warning| format!("in the settings of {name}, {warning}")),
        );
        warnings.extend(held_warning(&runtime.plan, &offer.held));
        self.skills = match runtime.proxy() {
            Some(_) => skills::of_server(name, &offer.skills, &mut warnings),
            None => skills::among(&items, runtime, call, &mut warnings).await,
        };
        self.unlisted = Unlisted::new(runtime, resource_names, &items, &self.skills).filter(|_| offer.has_resources);
        let instructions = offer.instructions.as_deref().or(runtime.about.instructions.as_deref());
        self.instructions = instructions.map(|text| excerpt(text, MAX_INSTRUCTION_CHARACTERS).into());
        self.claims_read_only = offer.claims_read_only;
        self.unserved = listed - items.len();
        self.items = items;
        self.warnings = warnings;
        self.ttl = ttl.map(|ttl| ttl.max(SHORTEST_TTL));
        Ok(())
    }

    /// Waits until the lists are due, and reads them again. If that fails, the old ones stay.
    pub(super) async fn refresh(&mut self, runtime: &Arc<Runtime>) {
        let stored_lists_changed = async {
            match runtime.proxy().and_then(|proxy| proxy.definitions()) {
                Some(definitions) => definitions.changed().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(self.ttl.unwrap_or(Duration::MAX), runtime.stale.reported.notified()) => {}
            () = stored_lists_changed => {}
        }
        let announced = runtime.stale.kinds.each_ref().map(|kind| kind.swap(false, Relaxed));
        let before = self.items.clone();
        // A plugin whose lists are polled keeps an instance for that.
        let call = Call {
            credential: self.ttl.map(|_| "lists".into()),
            ..Call::default()
        };
        let problem = self.list(runtime, &call).await.err().map(|problem| problem.text);
        if let Some(problem) = problem.as_ref().filter(|_| self.stale_because != problem) {
            tracing::warn!(
                server = &**self.name(),
                "{} keeps its old lists, because {problem}",
                self.name()
            );
        }
        self.stale_because = problem;
        if self
            .items
            .iter()
            .map(|item| &item.definition)
            .eq(before.iter().map(|item| &item.definition))
        {
            for (count, is_announced) in self.announcements.iter_mut().zip(announced) {
                *count += u64::from(is_announced);
            }
        }
    }
}

/// A component's lists, and how long they hold.
async fn list_component(runtime: &Runtime, call: &Call) -> Result<(Offer, Option<Duration>), Problem> {
    let mut definitions = Vec::new();
    let mut shortest_ttl = None;
    for (export, kinds) in LISTS {
        let Some(plugin) = runtime.exporting(export) else {
            continue;
        };
        let what = kinds[0].member();
        let listed = tokio::time::timeout(LIST_TIMEOUT, plugin.list(call.clone(), export)).await;
        let listed = listed.map_err(|_| Problem {
            text: format!(
                "it hung while listing its {what}, for {} seconds; fix the plugin",
                LIST_TIMEOUT.as_secs()
            ),
            // The plugin may only have been waiting for its database.
            may_pass: matches!(runtime.plan.terms.database, Ok(Some(_))),
            fault: Some(Fault::Hung),
        })?;
        let mut list =
            parse(listed).map_err(|failure| Problem::of(&format!("it failed while listing its {what}"), &failure))?;
        if kinds == [Kind::Tool] && !list[what].is_array() {
            return Err(
                r#"its list of tools is not `{"tools": [...]}`; rebuild it with a Toolyard SDK"#
                    .to_owned()
                    .into(),
            );
        }
        shortest_ttl = shortest_ttl.into_iter().chain(list["ttlMs"].as_u64()).min();
        for &kind in kinds {
            if let Some(Value::Array(items)) = list.get_mut(kind.member()) {
                definitions.extend(items.drain(..).map(|definition| (kind, definition)));
            }
        }
    }
    Ok((Offer::of(definitions), shortest_ttl.map(Duration::from_millis)))
}

fn held_warning(plan: &Plan, held: &[String]) -> Option<String> {
    if held.is_empty() {
        return None;
    }
    let names: Vec<String> = held
        .iter()
        .map(|name| format!("`{}{}`", plan.terms.prefix, excerpt(name, 128)))
        .collect();
    Some(format!(
        "{0} has added or changed {1}, which it may not serve yet; see the difference and accept it in the dashboard, \
         or with `toolyard update {0}`",
        plan.name,
        excerpt(&names.join(", "), 1000),
    ))
}

/// The items that can be served, and the warnings about the rest.
fn check_items(definitions: &[(Kind, Value)], runtime: &Arc<Runtime>) -> (Vec<Arc<Item>>, Vec<String>) {
    let skipped = runtime.code().map_or(&[][..], |code| code.skipped_functions());
    let mut warnings: Vec<_> = skipped
        .iter()
        .map(|note| format!("in {}, {note}", runtime.plan.name))
        .collect();
    let mut items = Vec::new();
    let mut remarks = Remarks::default();
    for (kind, definition) in definitions {
        items.extend(Item::new(*kind, definition, runtime, &mut remarks).map(Arc::new));
    }
    warnings.extend(remarks.into_warnings(&runtime.plan.name));
    warnings.extend(naming::unused_settings(runtime, definitions));
    (items, warnings)
}

pub(super) fn parse(outcome: Outcome<String>) -> Result<Value, Failure> {
    parse_answer(&outcome.result?)
}

pub(super) fn parse_answer(text: &str) -> Result<Value, Failure> {
    let bad = |problem| Failure::new("BAD_RESULT", format!("its answer {problem}"));
    check_bounds(text).map_err(bad)?;
    serde_json::from_str(text).map_err(|error| bad(format!("is not JSON: {error}")))
}
