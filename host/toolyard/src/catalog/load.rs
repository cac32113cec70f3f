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
use toolyard_sandbox::{Call, Change, Code, Export, Failure, HostLimits, Outcome, Plugin, Reply, Sandbox};

use super::{Item, Plan, Source, grants};
use crate::builder::Contents;
use crate::cluster::News;
use crate::error::AtPath;
use crate::host::blocking;
use crate::{Caller, Error, NativeTool, PluginName, ToolCall};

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
    pub backend: Backend,
    pub about: Value,
    pub stale: Arc<Stale>,
}

pub(crate) enum Backend {
    Sandboxed(Plugin),
    Native(Arc<[NativeTool]>),
}

impl Runtime {
    /// The plugin, if it is a component with this export.
    pub fn exporting(&self, export: Export) -> Option<&Plugin> {
        if let Backend::Sandboxed(plugin) = &self.backend {
            Some(plugin).filter(|plugin| plugin.code().has(export))
        } else {
            None
        }
    }

    pub fn code(&self) -> Option<&Arc<Code>> {
        if let Backend::Sandboxed(plugin) = &self.backend { Some(plugin.code()) } else { None }
    }

    /// Native tools have none.
    pub fn digest(&self) -> Option<&str> {
        self.code().map(|code| code.digest())
    }

    pub async fn call_tool(&self, caller: &Arc<Caller>, call: Call, name: &str, arguments: &str) -> Outcome<Reply> {
        match &self.backend {
            Backend::Sandboxed(plugin) => plugin.call_tool(call, name, arguments).await,
            Backend::Native(tools) => {
                let tool = tools
                    .iter()
                    .find(|tool| tool.definition["name"] == name)
                    .expect("the catalog was made from these tools");
                Box::pin(tool.call(
                    ToolCall { caller: caller.clone(), request_id: call.request_id },
                    arguments,
                    self.plan.config.limits.time,
                ))
                .await
            }
        }
    }

    /// Reads a resource, or gets a prompt.
    pub async fn request(&self, call: Call, export: Export, name: &str, input: &str) -> Outcome<Reply> {
        match self.exporting(export) {
            Some(plugin) => plugin.request(call, export, name, input).await,
            None => Failure::new(
                "BAD_RESULT",
                format!("{} lists this, and lacks the function that serves it", self.plan.name),
            )
            .into(),
        }
    }
}

/// The lists that the plugin has said are out of date.
#[derive(Default)]
pub(crate) struct Stale {
    kinds: [AtomicBool; Kind::ALL.len()],
    reported: Notify,
}

impl Stale {
    /// Has the lists read again. Clients hear of a change to `topic` even if its list is the same.
    pub fn report(&self, topic: Option<&str>) {
        Kind::ALL
            .into_iter()
            .filter(|kind| Some(kind.topic()) == topic)
            .for_each(|kind| self.kinds[kind as usize].store(true, Relaxed));
        self.reported.notify_one();
    }
}

/// Why a plugin did not load.
struct Problem {
    text: String,
    may_pass: bool,
}

impl Problem {
    fn of(doing: &str, failure: &Failure) -> Self {
        Self {
            text: format!("{doing}: {failure}"),
            may_pass: failure.code.ends_with("UNAVAILABLE") || failure.code == "TIMEOUT",
        }
    }
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self { text, may_pass: false }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self {
            text: error.to_string(),
            may_pass: matches!(error, Error::Cluster(_) | Error::Unreachable(..) | Error::File { .. }),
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
    /// Something that it needs was away, so loading is worth trying again.
    pub(super) may_recover: bool,
    /// For each kind, how often the plugin has announced a change that its list does not show.
    pub announcements: [u64; Kind::ALL.len()],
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
            may_recover: false,
            announcements: Default::default(),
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

    async fn list(&mut self, runtime: &Arc<Runtime>, call: &Call) -> Result<(), Problem> {
        let mut lists = Vec::new();
        if let Backend::Native(tools) = &runtime.backend {
            lists.push((
                LISTS[0].1,
                serde_json::json!({ "tools": tools.iter().map(|tool| &tool.definition).collect::<Vec<_>>() }),
            ));
        }
        for (export, kinds) in LISTS {
            let Some(plugin) = runtime.exporting(export) else { continue };
            let what = kinds[0].member();
            let listed = tokio::time::timeout(LIST_TIME, plugin.list(call.clone(), export)).await;
            let listed = listed.map_err(|_| {
                format!("it hung while listing its {what}, for {} seconds; fix the plugin", LIST_TIME.as_secs())
            })?;
            let list = parse(listed)
                .map_err(|failure| Problem::of(&format!("it failed while listing its {what}"), &failure))?;
            if kinds == [Kind::Tool] && !list[what].is_array() {
                return Err(
                    r#"its list of tools is not `{"tools": [...]}`; rebuild it with a Toolyard SDK"#.to_owned().into(),
                );
            }
            lists.push((kinds, list));
        }
        let ttl = lists.iter().filter_map(|(_, list)| list["ttlMs"].as_u64()).min();
        let runtime = runtime.clone();
        // Compiling schemas is too slow for the runtime's own threads.
        let compile = move || {
            let skipped = runtime.code().map_or(&[][..], |code| code.skipped_functions());
            let (mut items, mut warnings) = (
                Vec::new(),
                skipped.iter().map(|note| format!("in {}, {note}", runtime.plan.name)).collect::<Vec<_>>(),
            );
            let mut count = 0;
            for (kinds, list) in &lists {
                for (kind, definition) in kinds
                    .iter()
                    .flat_map(|kind| list[kind.member()].as_array().into_iter().flatten().map(|item| (*kind, item)))
                {
                    count += 1;
                    if count > MAX_ITEMS {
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
        // A plugin that is asked again and again keeps an instance for that.
        let call = Call { credential: self.ttl.map(|_| "lists".into()), ..Call::default() };
        let problem = self.list(runtime, &call).await.err().map(|problem| problem.text);
        if let Some(problem) = problem.as_ref().filter(|_| self.stale_because != problem) {
            tracing::warn!(server = &**self.name(), "{} keeps its old lists, because {problem}", self.name());
        }
        self.stale_because = problem;
        if self.items.iter().map(|item| &item.definition).eq(before.iter().map(|item| &item.definition)) {
            self.announcements
                .iter_mut()
                .zip(announced)
                .for_each(|(count, is_announced)| *count += u64::from(is_announced));
        }
    }
}

fn parse(outcome: Outcome<String>) -> Result<Value, Failure> {
    let (text, bad) = (outcome.result?, |problem| Failure::new("BAD_RESULT", format!("its answer {problem}")));
    check_bounds(&text).map_err(bad)?;
    serde_json::from_str(&text).map_err(|error| bad(format!("is not JSON: {error}")))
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
        if let Err(Problem { text, may_pass }) = self.fill(&mut server, code).await {
            (server.problem, server.may_recover) = (Some(text), may_pass);
        }
        if let Some(code) = server.runtime.as_ref().and_then(|runtime| runtime.code().cloned()) {
            spawn_blocking(move || code.rest());
        }
        server
    }

    async fn fill(self: &Arc<Self>, server: &mut Server, code: Option<Arc<Code>>) -> Result<(), Problem> {
        let (plan, stale) = (server.plan.clone(), Arc::new(Stale::default()));
        let (backend, about) = match &plan.source {
            Source::Bundled(_, Contents::Native(tools)) => (Backend::Native(tools.clone()), Value::Null),
            _ if plan.is_in_doubt => {
                return Err("the cluster's database is unavailable, so it is not known whether it may run"
                    .to_owned()
                    .into());
            }
            _ => self.start(plan.clone(), code, self.on_change(&plan, stale.clone())).await?,
        };
        let runtime = server.runtime.insert(Arc::new(Runtime { plan, backend, about, stale })).clone();
        // Listed even if `init` fails, so that `inspect` can show a plugin that lacks a grant.
        let initialised = initialise(&runtime).await;
        initialised.and(server.list(&runtime, &Call::default()).await)
    }

    /// Compiles a component, opens its grants, and has it describe itself.
    async fn start(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        code: Option<Arc<Code>>,
        on_change: Box<dyn Fn(Change) + Send + Sync>,
    ) -> Result<(Backend, Value), Problem> {
        let code = match code {
            Some(code) => code,
            None => self.compile(&plan.source).await?,
        };
        let prepare = spawn_blocking(move || {
            if let (Ok(Some(super::Storage::File(_, true))), Some(home)) = (&plan.database, &plan.home) {
                crate::disk::create_folder(&home.data()).at(&home.data())?;
            }
            let mut settings = grants::open(&plan)?;
            settings.on_change = on_change;
            Ok::<_, Problem>(Plugin::new(code, settings))
        });
        let plugin = prepare.await.map_err(|error| error.to_string())??;

        let about = match plugin.code().has(Export::Describe) {
            true => parse(plugin.describe(Call::default()).await)
                .map_err(|problem| format!("it failed while describing itself: {problem}"))?,
            false => Value::Null,
        };
        let wanted_dirs =
            about["wants"]["dirs"].as_array().into_iter().flatten().filter_map(|dir| dir["guest"].as_str());
        plugin.set_wanted_dirs(wanted_dirs.map(str::to_owned).collect());
        Ok((Backend::Sandboxed(plugin), about))
    }

    fn on_change(&self, plan: &Plan, stale: Arc<Stale>) -> Box<dyn Fn(Change) + Send + Sync> {
        let (name, updates) = (plan.name.clone(), self.resource_updates.clone());
        let cluster = plan.home.as_ref().and_then(|home| home.cluster().ok()?.cloned());
        Box::new(move |change| {
            let news = match change {
                Change::Resource(uri) => {
                    _ = updates.send((name.clone(), uri.as_str().into()));
                    News::Resource(name.clone(), uri)
                }
                Change::List(topic) => {
                    stale.report(Some(&topic));
                    News::List(name.clone(), topic)
                }
            };
            cluster.iter().for_each(|cluster| cluster.tell(&news));
        })
    }

    async fn compile(self: &Arc<Self>, source: &Source) -> Result<Arc<Code>, Error> {
        // A registry that is slow must not hold up the plugins that are here.
        let fetched = if matches!(source, Source::Installed(..)) { Some(source.read().await?) } else { None };
        let (_permit, loader) = (self.compiling.acquire().await, self.clone());
        let wasm = match fetched {
            Some(wasm) => wasm,
            None => source.read().await?,
        };
        let known_digest = if let Source::Bundled(_, Contents::Component(_, digest)) = source { *digest } else { None };
        let compile = move || {
            let start = || Sandbox::new(&loader.limits, loader.cache.clone()).map_err(|error| error.to_string());
            loader
                .sandbox
                .get_or_init(start)
                .clone()?
                .compile(&wasm, known_digest)
                .map(Arc::new)
                .map_err(|error| error.to_string())
        };
        blocking(move || compile().map_err(Error::Invalid)).await
    }
}

async fn initialise(runtime: &Runtime) -> Result<(), Problem> {
    let Some(plugin) = runtime.exporting(Export::Init) else { return Ok(()) };
    let plan = runtime.plan.clone();
    // Without a database or a folder to write, there is nothing for two processes to race over.
    let may_race = matches!(plan.database, Ok(Some(_))) || plan.config.dirs.iter().any(|dir| dir.write);
    let home = plan.home.clone().filter(|_| may_race);
    // Few at a time, since in a cluster each lock takes a connection.
    static LOCKS: Semaphore = Semaphore::const_new(4);
    let _permit = match home.as_ref().filter(|home| home.is_in_cluster()) {
        Some(_) => LOCKS.acquire().await.ok(),
        None => None,
    };
    let lock =
        blocking(move || home.map(|home| home.lock_everywhere(&format!("init-{}", plan.name))).transpose()).await?;
    let outcome = plugin.init(Call { writable: true, ..Call::default() }).await;
    spawn_blocking(|| drop(lock));
    outcome.result.map_err(|failure| Problem::of("its `init` failed", &failure))
}
