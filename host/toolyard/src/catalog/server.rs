//! What came of loading a plugin, and keeping its lists fresh.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::Value;
use tokio::task::spawn_blocking;
use toolyard_protocol::json::{check_bounds, excerpt};
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::{Call, Export, Failure, Outcome};

use super::runtime::Backend;
use super::{Item, Plan, Runtime};
use crate::error::Error;
use crate::name::PluginName;

const MAX_ITEMS: usize = 10_000;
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
            may_pass: failure.code.ends_with("UNAVAILABLE") || ["TIMEOUT", "BUSY"].contains(&&*failure.code),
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
            may_pass: matches!(error, Error::Cluster(_) | Error::Unreachable { .. } | Error::File(_)),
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

    pub(super) async fn list(&mut self, runtime: &Arc<Runtime>, call: &Call) -> Result<(), Problem> {
        let mut definitions = Vec::new();
        let mut shortest_ttl = None;
        if let Backend::Native(server) = &runtime.backend {
            definitions.extend(
                server
                    .definitions()
                    .map(|(kind, definition)| (kind, definition.clone())),
            );
        }
        let mut held = Vec::new();
        if let Some(proxy) = runtime.proxy() {
            let offer = proxy.offer().await.map_err(|failure| {
                let problem = Problem::of("it failed while listing its tools", &failure);
                // Trying a process again and again would start it each time.
                let may_pass = problem.may_pass && (proxy.refresh().is_some() || failure.code == "BUSY");
                Problem { may_pass, ..problem }
            })?;
            shortest_ttl = proxy.refresh().map(|refresh| refresh.as_millis() as u64);
            definitions = offer.definitions;
            held = offer.held;
            self.claims_read_only = offer.claims_read_only;
        }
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
            let mut list = parse(listed)
                .map_err(|failure| Problem::of(&format!("it failed while listing its {what}"), &failure))?;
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
        if definitions.len() > MAX_ITEMS {
            return Err(format!("it lists more than {MAX_ITEMS} tools, prompts and resources").into());
        }
        let listed = definitions.len() + held.len();
        let runtime = runtime.clone();
        // Compiling schemas is too slow for the runtime's own threads.
        let compiled = spawn_blocking(move || check_items(&definitions, &runtime)).await;
        let (items, warnings) = compiled.map_err(|error| error.to_string())?;
        self.unserved = listed - items.len();
        self.items = items;
        self.warnings = warnings;
        if !held.is_empty() {
            let plan = &self.plan;
            let names: Vec<String> = held
                .iter()
                .map(|name| format!("`{}{}`", plan.terms.prefix, excerpt(name, 128)))
                .collect();
            self.warnings.push(format!(
                "{0} has added or changed {1}, which it may not serve yet; see the difference with `toolyard update {0}`, \
                 and take it with `toolyard update {0} --accept`",
                plan.name,
                excerpt(&names.join(", "), 1000),
            ));
        }
        self.ttl = shortest_ttl.map(|ms| Duration::from_millis(ms).max(SHORTEST_TTL));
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

/// The items that can be served, and the warnings about the rest.
fn check_items(definitions: &[(Kind, Value)], runtime: &Arc<Runtime>) -> (Vec<Arc<Item>>, Vec<String>) {
    let skipped = runtime.code().map_or(&[][..], |code| code.skipped_functions());
    let mut warnings: Vec<_> = skipped
        .iter()
        .map(|note| format!("in {}, {note}", runtime.plan.name))
        .collect();
    let mut items = Vec::new();
    for (kind, definition) in definitions {
        items.extend(Item::new(*kind, definition, runtime, &mut warnings).map(Arc::new));
    }
    (items, warnings)
}

pub(super) fn parse(outcome: Outcome<String>) -> Result<Value, Failure> {
    let text = outcome.result?;
    let bad = |problem| Failure::new("BAD_RESULT", format!("its answer {problem}"));
    check_bounds(&text).map_err(bad)?;
    serde_json::from_str(&text).map_err(|error| bad(format!("is not JSON: {error}")))
}
