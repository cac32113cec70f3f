//! Loading one plugin: compile, describe, `init`, list.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, broadcast};
use tokio::task::spawn_blocking;
use toolyard_sandbox::{Budgets, Call, Change, Code, Compiler, Export, HostLimits, LoadError, Plugin, Sandbox};

use super::loading::Progress;
use super::runtime::{Backend, Stale};
use super::server::{Problem, parse};
use super::{Plan, Runtime, Server, Source, grants};
use crate::blocking::blocking;
use crate::builder::Contents;
use crate::cluster::News;
use crate::error::AtPath;
use crate::{HostBuilder, PluginName};

/// Roughly what compiling a usual component may take.
const COMPILE_BYTES: u64 = 512 << 20;

pub(super) struct Loader {
    limits: HostLimits,
    budgets: Budgets,
    cache: Option<PathBuf>,
    compiler: Option<Compiler>,
    /// Started by the first load, so that `initialize` never waits for it.
    sandbox: Mutex<Option<Arc<Sandbox>>>,
    compiling: Semaphore,
    resource_updates: broadcast::Sender<(PluginName, Arc<str>)>,
}

impl Loader {
    pub fn new(
        limits: &HostLimits,
        budgets: Budgets,
        options: &HostBuilder,
        resource_updates: broadcast::Sender<(PluginName, Arc<str>)>,
    ) -> Arc<Self> {
        Arc::new(Self {
            limits: limits.clone(),
            compiling: Semaphore::new((budgets.memory.total() / COMPILE_BYTES).clamp(2, 8) as usize),
            budgets,
            cache: options.cache.clone(),
            compiler: options.compiler.clone(),
            sandbox: Mutex::default(),
            resource_updates,
        })
    }

    /// Loads the plan's source, or `code` in its place.
    pub async fn load(self: &Arc<Self>, plan: &Arc<Plan>, code: Option<Arc<Code>>, progress: &Arc<Progress>) -> Server {
        let mut server = Server::empty(plan.clone(), None);
        if let Err(Problem { text, may_pass, fault }) = self.fill(&mut server, code, progress).await {
            server.problem = Some(text);
            server.may_recover = may_pass;
            server.fault = fault;
        }
        if let Some(code) = server.runtime.as_ref().and_then(|runtime| runtime.code().cloned()) {
            spawn_blocking(move || code.rest());
        }
        server
    }

    async fn fill(
        self: &Arc<Self>,
        server: &mut Server,
        code: Option<Arc<Code>>,
        progress: &Arc<Progress>,
    ) -> Result<(), Problem> {
        let (plan, stale) = (server.plan.clone(), Arc::new(Stale::default()));
        let (backend, about) = match &plan.source {
            Source::Bundled(_, Contents::Native(tools)) => (Backend::Native(tools.clone()), Value::Null),
            _ if plan.is_in_doubt => {
                return Err("the cluster's database is unavailable, so it is not known whether it may run"
                    .to_owned()
                    .into());
            }
            _ => self.start(plan.clone(), code, progress.clone(), self.on_change(&plan, stale.clone())).await?,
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
        progress: Arc<Progress>,
        on_change: Box<dyn Fn(Change) + Send + Sync>,
    ) -> Result<(Backend, Value), Problem> {
        let code = match code {
            Some(code) => code,
            None => self.compile(&plan.source).await?,
        };
        progress.note_compiled();
        let prepare = spawn_blocking(move || {
            if let (Ok(Some(super::Storage::File(_, true))), Some(home)) = (&plan.database, &plan.home) {
                crate::disk::create_folder(&home.data()).at(&home.data())?;
            }
            let mut settings = grants::open(&plan)?;
            settings.on_change = on_change;
            settings.on_lock_wait = Box::new(move || progress.note_blocked(&plan.name));
            Ok::<_, Problem>(Plugin::new(code, settings))
        });
        let plugin = prepare.await.map_err(|error| error.to_string())??;

        let about = match plugin.code().has(Export::Describe) {
            true => parse(plugin.describe(Call::default()).await).map_err(|failure| Problem {
                may_pass: failure.code == "BUSY",
                ..Problem::of("it failed while describing itself", &failure)
            })?,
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

    async fn compile(self: &Arc<Self>, source: &Source) -> Result<Arc<Code>, Problem> {
        // A registry that is slow must not hold up the plugins that are here.
        let fetched = if matches!(source, Source::Installed(..)) { Some(source.read().await?) } else { None };
        let (_permit, loader) = (self.compiling.acquire().await, self.clone());
        let wasm = match fetched {
            Some(wasm) => wasm,
            None => source.read().await?,
        };
        let known_digest = if let Source::Bundled(_, Contents::Component(_, digest)) = source { *digest } else { None };
        let compiled = spawn_blocking(move || loader.sandbox()?.compile(&wasm, known_digest)).await;
        compiled.map_err(|error| error.to_string())?.map(Arc::new).map_err(|error| Problem {
            text: error.to_string(),
            may_pass: matches!(error, LoadError::Engine(_)),
            fault: None,
        })
    }

    /// This blocks.
    fn sandbox(&self) -> Result<Arc<Sandbox>, LoadError> {
        match &mut *self.sandbox.lock() {
            Some(sandbox) => Ok(sandbox.clone()),
            unstarted => {
                let sandbox =
                    Sandbox::new(&self.limits, self.budgets.clone(), self.cache.clone(), self.compiler.clone())?;
                Ok(unstarted.insert(sandbox).clone())
            }
        }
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
    let outcome = plugin.init(Call { effects: Some(Arc::default()), ..Call::default() }).await;
    spawn_blocking(|| drop(lock));
    outcome.result.map_err(|failure| Problem::of("its `init` failed", &failure))
}
