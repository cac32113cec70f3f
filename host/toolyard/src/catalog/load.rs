//! Loading one plugin: compile, describe, `init`, list.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Notify, Semaphore, broadcast};
use tokio::task::spawn_blocking;
use toolyard_protocol::json::check_bounds;
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::{Call, Change, Code, Export, HostLimits, Outcome, Plugin, Sandbox};

use super::plan::{Plan, Source};
use super::{Item, grants};
use crate::PluginName;

const MAX_COMPONENT_BYTES: u64 = 256 << 20;
const MAX_ITEMS: usize = 10_000;
/// Whatever the plugin's own time limit, a list that takes longer is no use to a client.
const LIST_TIME: Duration = Duration::from_secs(10);
const SHORTEST_TTL: Duration = Duration::from_millis(250);
const LISTS: [(Export, &[Kind]); 3] = [
    (Export::ListTools, &[Kind::Tool]),
    (Export::ListResources, &[Kind::Resource, Kind::Template]),
    (Export::ListPrompts, &[Kind::Prompt]),
];

/// A plugin that can be called.
pub(crate) struct Runtime {
    pub plan: Arc<Plan>,
    pub plugin: Plugin,
    pub about: Value,
    stale: Arc<Stale>,
}

/// The lists that the plugin has said are out of date.
#[derive(Default)]
struct Stale {
    kinds: [AtomicBool; Kind::ALL.len()],
    reported: Notify,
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
    /// For each kind, how often the plugin has announced a change that its list does not show.
    pub announcements: [u64; Kind::ALL.len()],
    ttl: Option<Duration>,
}

impl Server {
    pub(super) fn empty(plan: Arc<Plan>, problem: Option<String>) -> Self {
        Self {
            plan,
            runtime: None,
            items: Vec::new(),
            warnings: Vec::new(),
            problem,
            announcements: Default::default(),
            ttl: None,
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
        self.serving().map(|runtime| runtime.plugin.code().digest())
    }

    async fn list(&mut self, runtime: &Arc<Runtime>) -> Result<(), String> {
        let mut lists = Vec::new();
        for (export, kinds) in LISTS.into_iter().filter(|(export, _)| runtime.plugin.code().has(*export)) {
            let what = kinds[0].member();
            let listed = tokio::time::timeout(LIST_TIME, runtime.plugin.list(Call::default(), export)).await;
            let listed = listed.map_err(|_| {
                format!("it hung while listing its {what}, for {} seconds; fix the plugin", LIST_TIME.as_secs())
            })?;
            let list = parse(listed).map_err(|problem| format!("it failed while listing its {what}: {problem}"))?;
            if kinds == [Kind::Tool] && !list[what].is_array() {
                return Err(r#"its list of tools is not `{"tools": [...]}`; rebuild it with a Toolyard SDK"#.into());
            }
            lists.push((kinds, list));
        }
        let ttl = lists.iter().filter_map(|(_, list)| list["ttlMs"].as_u64()).min();
        let runtime = runtime.clone();
        // Compiling schemas is too slow for the runtime's own threads.
        let compile = move || {
            let (mut items, mut warnings) = (Vec::new(), Vec::new());
            for (kinds, list) in &lists {
                for (kind, definition) in kinds
                    .iter()
                    .flat_map(|kind| list[kind.member()].as_array().into_iter().flatten().map(|item| (*kind, item)))
                {
                    if items.len() + warnings.len() > MAX_ITEMS {
                        return Err(format!("it lists more than {MAX_ITEMS} tools, prompts and resources"));
                    }
                    items.extend(Item::new(kind, definition, &runtime, &mut warnings).map(Arc::new));
                }
            }
            Ok((items, warnings))
        };
        (self.items, self.warnings) = spawn_blocking(compile).await.map_err(|error| error.to_string())??;
        self.ttl = ttl.map(|ms| Duration::from_millis(ms).max(SHORTEST_TTL));
        Ok(())
    }

    /// Waits until the lists are due, and reads them again. If that fails, the old ones stay.
    pub(super) async fn refresh(&mut self, runtime: &Arc<Runtime>) {
        _ = tokio::time::timeout(self.ttl.unwrap_or(Duration::MAX), runtime.stale.reported.notified()).await;
        let (announced, before) =
            (runtime.stale.kinds.each_ref().map(|kind| kind.swap(false, Relaxed)), self.items.clone());
        if let Err(problem) = self.list(runtime).await {
            tracing::warn!(server = &**self.name(), "{} keeps its old lists, because {problem}", self.name());
        }
        if self.items.iter().map(|item| &item.definition).eq(before.iter().map(|item| &item.definition)) {
            self.announcements
                .iter_mut()
                .zip(announced)
                .for_each(|(count, is_announced)| *count += u64::from(is_announced));
        }
    }
}

fn parse(outcome: Outcome<String>) -> Result<Value, String> {
    let text = outcome.result.map_err(|failure| failure.message)?;
    check_bounds(&text).map_err(|problem| format!("its answer {problem}"))?;
    serde_json::from_str(&text).map_err(|error| format!("its answer is not JSON: {error}"))
}

pub(super) struct Loader {
    limits: HostLimits,
    cache: Option<PathBuf>,
    /// Started by the first load, so that `initialize` never waits for it.
    sandbox: OnceLock<Result<Arc<Sandbox>, String>>,
    compiling: Semaphore,
    resource_updates: broadcast::Sender<(PluginName, Arc<str>)>,
}

impl Loader {
    pub fn new(
        limits: HostLimits,
        cache: Option<PathBuf>,
        resource_updates: broadcast::Sender<(PluginName, Arc<str>)>,
    ) -> Arc<Self> {
        Arc::new(Self { limits, cache, sandbox: OnceLock::new(), compiling: Semaphore::new(8), resource_updates })
    }

    /// Loads the plan's source, or `code` in its place.
    pub async fn load(self: &Arc<Self>, plan: &Arc<Plan>, code: Option<Arc<Code>>) -> Server {
        let mut server = Server::empty(plan.clone(), None);
        server.problem = self.fill(&mut server, code).await.err();
        server
    }

    async fn fill(self: &Arc<Self>, server: &mut Server, code: Option<Arc<Code>>) -> Result<(), String> {
        let (loader, plan, stale) = (self.clone(), server.plan.clone(), Arc::new(Stale::default()));
        let on_change = self.on_change(&plan.name, stale.clone());
        let permit = self.compiling.acquire().await;
        let prepare = spawn_blocking(move || {
            let code = code.map_or_else(|| loader.compile(&plan.source), Ok)?;
            let mut settings = grants::open(&plan)?;
            settings.on_change = on_change;
            Ok::<_, String>(Plugin::new(code, settings))
        });
        let plugin = prepare.await.map_err(|error| error.to_string())??;
        drop(permit);

        let about = match plugin.code().has(Export::Describe) {
            true => parse(plugin.describe(Call::default()).await)
                .map_err(|problem| format!("it failed while describing itself: {problem}"))?,
            false => Value::Null,
        };
        let wanted_dirs =
            about["wants"]["dirs"].as_array().into_iter().flatten().filter_map(|dir| dir["guest"].as_str());
        plugin.set_wanted_dirs(wanted_dirs.map(str::to_owned).collect());
        let runtime =
            server.runtime.insert(Arc::new(Runtime { plan: server.plan.clone(), plugin, about, stale })).clone();
        // Listed even if `init` fails, so that `inspect` can show a plugin that lacks a grant.
        let initialised = initialise(&runtime).await;
        initialised.and(server.list(&runtime).await)
    }

    fn on_change(&self, name: &PluginName, stale: Arc<Stale>) -> Box<dyn Fn(Change) + Send + Sync> {
        let (name, updates) = (name.clone(), self.resource_updates.clone());
        Box::new(move |change| match change {
            Change::Resource(uri) => _ = updates.send((name.clone(), uri.into())),
            Change::List(topic) => {
                Kind::ALL
                    .into_iter()
                    .filter(|kind| kind.topic() == topic)
                    .for_each(|kind| stale.kinds[kind as usize].store(true, Relaxed));
                stale.reported.notify_one();
            }
        })
    }

    fn compile(&self, source: &Source) -> Result<Arc<Code>, String> {
        let sandbox = self
            .sandbox
            .get_or_init(|| Sandbox::new(&self.limits, self.cache.clone()).map_err(|error| error.to_string()))
            .clone()?;
        let compiled = match source {
            Source::Bundled(_, wasm) => sandbox.compile(wasm),
            Source::File(_, Some((size, ..))) if *size > MAX_COMPONENT_BYTES => {
                return Err(format!("it is larger than the limit of {} MiB", MAX_COMPONENT_BYTES >> 20));
            }
            Source::File(path, _) if !path.is_file() => return Err("there is no such file".into()),
            Source::File(path, _) => {
                sandbox.compile(&std::fs::read(path).map_err(|error| format!("it cannot be read: {error}"))?)
            }
            Source::Unknown(_) => {
                return Err(
                    "`source` must be the path of a .wasm file, or `builtin:` and the name of a bundled plugin".into(),
                );
            }
        };
        compiled.map(Arc::new).map_err(|error| error.to_string())
    }
}

async fn initialise(runtime: &Runtime) -> Result<(), String> {
    if !runtime.plugin.code().has(Export::Init) {
        return Ok(());
    }
    let plan = runtime.plan.clone();
    // Without a database or a folder to write, there is nothing for two processes to race over.
    let may_race = matches!(plan.database, Ok(Some(_))) || plan.config.dirs.iter().any(|dir| dir.write);
    let lock = spawn_blocking(move || {
        plan.home.as_ref().filter(|_| may_race).map(|home| home.lock(&format!("init-{}", plan.name))).transpose()
    });
    let _lock = lock.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
    runtime
        .plugin
        .init(Call { writable: true, ..Call::default() })
        .await
        .result
        .map_err(|failure| format!("its `init` failed: {failure}"))
}
