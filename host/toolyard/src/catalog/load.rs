//! Loading one plugin: compile, describe, `init`, list.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Semaphore, broadcast};
use tokio::task::spawn_blocking;
use toolyard_sandbox::{Budgets, Call, Change, Code, Export, HostLimits, LoadError, Plugin, Sandbox};
use toolyard_store::{Notice, Store, blocking};

use super::about::About;
use super::live::ResourceUpdate;
use super::loading::Progress;
use super::runtime::{Backend, Stale};
use super::server::{Problem, parse};
use super::{Plan, Runtime, Server, Source, document, grants, proxying};
use crate::error::Error;
use crate::home::Home;
use crate::name::PluginName;
use crate::plugin::Contents;
use crate::servers::{Builder, Built};
use crate::settings::Settings;
use crate::storage::Storage;

/// Roughly what compiling a usual component may take.
const COMPILE_BYTES: u64 = 512 << 20;
/// Code that is in the cache loads well within this.
const UNANNOUNCED_TIME: Duration = Duration::from_millis(500);

pub(super) struct Loader {
    limits: HostLimits,
    pub budgets: Budgets,
    settings: Arc<Settings>,
    pub store: Option<Arc<dyn Store>>,
    /// The first load starts the sandbox, so that `initialize` never waits for it.
    sandbox: Mutex<Option<Arc<Sandbox>>>,
    compiling: Semaphore,
    resource_updates: broadcast::Sender<ResourceUpdate>,
}

impl Loader {
    pub fn new(
        limits: &HostLimits,
        budgets: Budgets,
        settings: Arc<Settings>,
        storage: Option<&Storage>,
        resource_updates: broadcast::Sender<ResourceUpdate>,
    ) -> Arc<Self> {
        Arc::new(Self {
            limits: limits.clone(),
            compiling: Semaphore::new((budgets.memory.total() / COMPILE_BYTES).clamp(2, 8) as usize),
            budgets,
            settings,
            store: storage.map(|storage| storage.store.clone()),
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
            self.settings.hooks.note_freed_memory();
        }
        server
    }

    async fn fill(
        self: &Arc<Self>,
        server: &mut Server,
        code: Option<Arc<Code>>,
        progress: &Arc<Progress>,
    ) -> Result<(), Problem> {
        let plan = server.plan.clone();
        let stale = Arc::new(Stale::default());
        let (backend, about) = match &plan.source {
            Source::Bundled(_, Contents::Native(server)) => (Backend::Native(server.clone()), About::default()),
            _ if plan.terms.is_in_doubt => {
                return Err(
                    "the cluster's database is unavailable, so it is not known whether it may run"
                        .to_owned()
                        .into(),
                );
            }
            Source::Bundled(_, Contents::Remote) => {
                let on_change = self.on_change(&plan, stale.clone());
                let proxy = proxying::of_remote(&plan, &self.budgets, self.store.as_ref(), Some(on_change))?;
                let (url, _) = proxying::remote_config(&plan)?;
                let about = About::read(&json!({ "wants": { "net": [url.origin().ascii_serialization()] } }));
                (Backend::Proxy(proxy), about)
            }
            Source::Local(..) => {
                let proxy = proxying::of_local(&plan, self).await?;
                let about = About {
                    version: proxy.package_version(),
                    ..About::default()
                };
                (Backend::Proxy(proxy), about)
            }
            _ => {
                self.start(
                    plan.clone(),
                    code,
                    progress.clone(),
                    self.on_change(&plan, stale.clone()),
                )
                .await?
            }
        };
        let runtime = Arc::new(Runtime {
            plan,
            backend,
            about,
            stale,
        });
        server.runtime = Some(runtime.clone());
        // The lists are read even if `init` fails, so that `inspect` can show a plugin that lacks a grant.
        let initialised = self.initialise(&runtime).await;
        let listed = server.list(&runtime, &Call::default()).await;
        initialised.and(listed)
    }

    /// Compiles a component, opens its grants, and has it describe itself.
    async fn start(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        code: Option<Arc<Code>>,
        progress: Arc<Progress>,
        on_change: Box<dyn Fn(Change) + Send + Sync>,
    ) -> Result<(Backend, About), Problem> {
        let document = match plan.reader {
            Some(_) => Some(plan.source.read().await?),
            None => None,
        };
        let source = plan.reader.as_ref().map_or(&plan.source, |reader| &reader.code);
        let code = match code {
            Some(code) => code,
            None => self.compile(&plan.name, source).await?,
        };
        progress.note_compiled();
        let of_policy = About::read(&plan.policy().await);
        if code.is_a_command() {
            return Ok((Backend::Proxy(proxying::of_command(&plan, self, code)?), of_policy));
        }
        if !plan.terms.config.args.is_empty() || plan.terms.config.cwd.is_some() {
            return Err(
                "`args` and `cwd` apply only to a component that is a command; remove them"
                    .to_owned()
                    .into(),
            );
        }
        let budgets = self.budgets.clone();
        let prepare = spawn_blocking(move || {
            let mut settings = grants::open(&plan, &budgets)?;
            if let Some((reader, document)) = plan.reader.as_ref().zip(document) {
                settings.input = document::as_json(&document)?;
                settings.env.push(("TOOL_PREFIX".into(), plan.terms.prefix.clone()));
                settings
                    .env
                    .extend(reader.url.iter().map(|url| ("DOCUMENT_URL".into(), url.to_string())));
            }
            settings.on_change = on_change;
            settings.on_lock_wait = Box::new(move || progress.note_blocked(&plan.name));
            Ok::<_, Problem>(Plugin::new(code, settings))
        });
        let plugin = prepare.await.map_err(|error| error.to_string())??;

        let mut about = of_policy;
        if plugin.code().has(Export::Describe) {
            let described = parse(plugin.describe(Call::default()).await).map_err(|failure| Problem {
                may_pass: failure.code == "BUSY",
                ..Problem::of("it failed while describing itself", &failure)
            })?;
            about = About::read(&described);
        }
        plugin.set_wanted_dirs(about.wanted_dirs());
        Ok((Backend::Sandboxed(plugin), about))
    }

    fn on_change(&self, plan: &Plan, stale: Arc<Stale>) -> Box<dyn Fn(Change) + Send + Sync> {
        let name = plan.name.clone();
        let updates = self.resource_updates.clone();
        let store = self.store.clone();
        Box::new(move |change| {
            let notice = match change {
                Change::Resource(uri) => {
                    _ = updates.send((name.clone(), uri.as_str().into()));
                    Notice::Resource(name.to_string(), uri)
                }
                Change::List(topic) => {
                    stale.report(Some(&topic));
                    Notice::List(name.to_string(), topic)
                }
            };
            if let Some(store) = &store {
                store.publish(notice);
            }
        })
    }

    /// Runs the plugin's `init`, in one process at a time.
    async fn initialise(&self, runtime: &Runtime) -> Result<(), Problem> {
        let Some(plugin) = runtime.exporting(Export::Init) else {
            return Ok(());
        };
        let terms = &runtime.plan.terms;
        // Without a database or a folder to write, there is nothing for two processes to race over.
        let may_race = matches!(terms.database, Ok(Some(_))) || terms.config.dirs.iter().any(|dir| dir.write);
        let _lock = match self.store.as_ref().filter(|_| may_race) {
            Some(store) => Some(
                store
                    .lock(&format!("init-{}", runtime.plan.name))
                    .await
                    .map_err(Error::from)?,
            ),
            None => None,
        };
        let outcome = plugin
            .init(Call {
                effects: Some(Arc::default()),
                ..Call::default()
            })
            .await;
        outcome
            .result
            .map_err(|failure| Problem::of("its `init` failed", &failure))
    }

    async fn compile(self: &Arc<Self>, name: &str, source: &Source) -> Result<Arc<Code>, Problem> {
        // A registry that is slow must not hold up the plugins that are here.
        let fetched = if source.is_installed() {
            Some(source.read().await?)
        } else {
            None
        };
        let _permit = self.compiling.acquire().await;
        let loader = self.clone();
        let wasm = match fetched {
            Some(wasm) => wasm,
            None => source.read().await?,
        };
        let known_digest = if let Source::Bundled(_, Contents::Component(_, digest)) = source {
            *digest
        } else {
            None
        };
        let mut compiling = spawn_blocking(move || loader.sandbox()?.compile(&wasm, known_digest));
        let compiled = match tokio::time::timeout(UNANNOUNCED_TIME, &mut compiling).await {
            Ok(compiled) => compiled,
            Err(_) => {
                let tell = |is_compiling| {
                    if let Some(listener) = &self.settings.hooks.on_compile {
                        listener(name, is_compiling);
                    }
                };
                tracing::info!(server = name, "{name} is being compiled, which is needed only once");
                tell(true);
                scopeguard::defer!(tell(false));
                compiling.await
            }
        };
        compiled
            .map_err(|error| error.to_string())?
            .map(Arc::new)
            .map_err(|error| Problem {
                text: error.to_string(),
                may_pass: matches!(error, LoadError::Engine(_)),
                fault: None,
            })
    }

    pub fn builder(&self, home: &Home) -> Builder {
        Builder {
            sdk: self.settings.javascript_sdk,
            cache: home.cache(),
        }
    }

    /// The code of a server that was built from a package.
    pub async fn load_built(self: Arc<Self>, name: PluginName, built: Built) -> Result<Arc<Code>, String> {
        let loader = self.clone();
        let cached = blocking(move || loader.sandbox().ok()?.cached_command(&built.digest)).await;
        match cached {
            Some(code) => Ok(Arc::new(code)),
            None => self
                .compile(&name, &Source::at(built.file))
                .await
                .map_err(|problem| problem.text),
        }
    }

    /// This blocks.
    fn sandbox(&self) -> Result<Arc<Sandbox>, LoadError> {
        let mut started = self.sandbox.lock();
        if let Some(sandbox) = &*started {
            return Ok(sandbox.clone());
        }
        let sandbox = Sandbox::new(
            &self.limits,
            self.budgets.clone(),
            self.settings.cache.clone(),
            self.settings.compiler.clone(),
        )?;
        *started = Some(sandbox.clone());
        Ok(sandbox)
    }
}
