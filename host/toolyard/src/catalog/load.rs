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

use super::plan::{Plan, Source};
use super::{Item, grants};
use crate::builder::Contents;
use crate::{Caller, NativeTool, PluginName, ToolCall};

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
    pub backend: Backend,
    pub about: Value,
    stale: Arc<Stale>,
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
        self.serving()?.digest()
    }

    async fn list(&mut self, runtime: &Arc<Runtime>) -> Result<(), String> {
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
            let listed = tokio::time::timeout(LIST_TIME, plugin.list(Call::default(), export)).await;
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
            let skipped = runtime.code().map_or(&[][..], |code| code.skipped_functions());
            let (mut items, mut warnings) = (
                Vec::new(),
                skipped.iter().map(|note| format!("in {}, {note}", runtime.plan.name)).collect::<Vec<_>>(),
            );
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
        let (plan, stale) = (server.plan.clone(), Arc::new(Stale::default()));
        let (backend, about) = match &plan.source {
            Source::Bundled(_, Contents::Native(tools)) => (Backend::Native(tools.clone()), Value::Null),
            _ => self.start(plan.clone(), code, self.on_change(&plan.name, stale.clone())).await?,
        };
        let runtime = server.runtime.insert(Arc::new(Runtime { plan, backend, about, stale })).clone();
        // Listed even if `init` fails, so that `inspect` can show a plugin that lacks a grant.
        let initialised = initialise(&runtime).await;
        initialised.and(server.list(&runtime).await)
    }

    /// Compiles a component, opens its grants, and has it describe itself.
    async fn start(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        code: Option<Arc<Code>>,
        on_change: Box<dyn Fn(Change) + Send + Sync>,
    ) -> Result<(Backend, Value), String> {
        let loader = self.clone();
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
        Ok((Backend::Sandboxed(plugin), about))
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
            Source::Bundled(_, Contents::Component(wasm)) => sandbox.compile(wasm),
            Source::File(_, Some((size, ..))) if *size > MAX_COMPONENT_BYTES => {
                return Err(format!("it is larger than the limit of {} MiB", MAX_COMPONENT_BYTES >> 20));
            }
            Source::File(path, _) if !path.is_file() => return Err("there is no such file".into()),
            Source::File(path, _) => {
                sandbox.compile(&std::fs::read(path).map_err(|error| format!("it cannot be read: {error}"))?)
            }
            Source::Bundled(_, Contents::Native(_)) | Source::Unknown(_) => {
                return Err(
                    "`source` must be the path of a .wasm file, or `builtin:` and the name of a bundled plugin".into(),
                );
            }
        };
        compiled.map(Arc::new).map_err(|error| error.to_string())
    }
}

async fn initialise(runtime: &Runtime) -> Result<(), String> {
    let Some(plugin) = runtime.exporting(Export::Init) else { return Ok(()) };
    let plan = runtime.plan.clone();
    // Without a database or a folder to write, there is nothing for two processes to race over.
    let may_race = matches!(plan.database, Ok(Some(_))) || plan.config.dirs.iter().any(|dir| dir.write);
    let lock = spawn_blocking(move || {
        plan.home.as_ref().filter(|_| may_race).map(|home| home.lock(&format!("init-{}", plan.name))).transpose()
    });
    let _lock = lock.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
    plugin
        .init(Call { writable: true, ..Call::default() })
        .await
        .result
        .map_err(|failure| format!("its `init` failed: {failure}"))
}
