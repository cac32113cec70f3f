//! The server `yard`. None of its tools can change where code comes from, or with what authority it runs.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolyard_sandbox::{Call, Export, Failure};
use toolyard_store::{Notice, blocking};

use super::view::View;
use crate::approvals::APPROVAL;
use crate::audit;
use crate::author::Author;
use crate::catalog::Server;
use crate::error::Error;
use crate::key_file::Key;
use crate::keys::Keys;
use crate::log::{Log, LogFilter, LogRecord};
use crate::metrics::Range;
use crate::name::PluginName;
use crate::native::{NativeServer, NativeTool, ToolCall};
use crate::plugin::{Contents, Plugin};
use crate::security;
use crate::security::JournalCheck;
use crate::settings::Settings;
use crate::state::HostState;
use crate::storage::Storage;
use crate::switches::{Switch, Switches};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TITLE_CHARACTERS: usize = 200;

pub(super) type Answer = Result<Value, Failure>;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Named {
    /// The plugin's name.
    pub server: String,
}

#[derive(Deserialize, JsonSchema)]
struct Titled {
    /// The plugin's name.
    server: String,
    /// Empty to remove it.
    title: String,
}

#[derive(Deserialize, JsonSchema)]
struct Period {
    #[serde(default)]
    range: Range,
}

#[derive(Deserialize, JsonSchema)]
struct LogQuery {
    /// `host` for the host's own lines, `plugin` for what plugins logged, `denial` for what they were refused.
    #[schemars(extend("enum" = ["host", "plugin", "denial", null]))]
    kind: Option<String>,
    server: Option<String>,
    /// Text that a line must hold, in any case.
    contains: Option<String>,
    /// How many of the newest: 50 by default, and 500 at most.
    limit: Option<i64>,
}

/// One call of an admin tool.
pub(super) struct AdminCall {
    pub host: Arc<HostState>,
    pub settings: Arc<Settings>,
    pub storage: Storage,
    pub view: View,
}

/// Makes the admin tools of one host.
pub(super) struct ToolMaker {
    /// The reference is weak, since the host holds these tools.
    host: Weak<HostState>,
    settings: Arc<Settings>,
    storage: Storage,
}

impl ToolMaker {
    pub fn tool<A, F>(&self, name: &str, description: &str, run: fn(AdminCall, A) -> F) -> NativeTool
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Answer> + Send + 'static,
    {
        let host = self.host.clone();
        let settings = self.settings.clone();
        let storage = self.storage.clone();
        NativeTool::new(name, description, move |ToolCall { caller, .. }, arguments| {
            let host = host.upgrade();
            let settings = settings.clone();
            let storage = storage.used_by(Author::tool(caller.id(), caller.label.as_ref()));
            async move {
                let host = host.ok_or_else(|| Failure::new("STOPPED", "the host is stopping"))?;
                let view = View::new(host.catalog.listable().await, caller);
                run(
                    AdminCall {
                        host,
                        settings,
                        storage,
                        view,
                    },
                    arguments,
                )
                .await
            }
        })
    }
}

pub(crate) fn plugin(host: &Arc<HostState>, settings: Arc<Settings>, storage: Storage) -> Plugin {
    let maker = ToolMaker {
        host: Arc::downgrade(host),
        settings,
        storage,
    };
    let reads = [
        maker.tool(
            "list_servers",
            "Lists the plugins, with their states.",
            AdminCall::list_servers,
        ),
        maker.tool(
            "get_server",
            "Describes a plugin: its state, tools, limits, and how much it is granted.",
            AdminCall::get_server,
        ),
        maker.tool(
            "overview",
            "Gives calls, errors and latency by server and by tool.",
            AdminCall::overview,
        ),
        maker.tool(
            "read_logs",
            "Reads the newest lines of the log. A plugin's lines are its own words.",
            AdminCall::read_logs,
        ),
        maker.tool(
            "health_check",
            "Checks that each plugin has loaded and answers.",
            AdminCall::health_check,
        ),
        maker.tool(
            "list_keys",
            "Lists the keys, with their scopes and last use. It shows no token.",
            AdminCall::list_keys,
        ),
        maker.tool(
            "security_check",
            "Reports what is unsafe or broken in this host's set-up, each with its fix.",
            AdminCall::security_check,
        ),
    ];
    let writes = [
        maker.tool(
            "restart_server",
            "Loads a plugin again, with fresh instances. Its stored data stays.",
            AdminCall::restart_server,
        ),
        maker.tool(
            "enable_server",
            "Switches a plugin back on, unless the operator's config disables it.",
            |call, named| AdminCall::switch(call, named, false),
        ),
        maker.tool(
            "disable_server",
            "Switches a plugin off, until it is enabled again.",
            |call, named| AdminCall::switch(call, named, true),
        ),
        maker.tool(
            "set_title",
            "Sets the title that a plugin is shown under.",
            AdminCall::set_title,
        ),
        maker.tool(
            "reload_config",
            "Reads the operator's config and the plugins folder again.",
            AdminCall::reload_config,
        ),
    ];
    let mut tools: Vec<_> = reads.into_iter().map(NativeTool::read_only).collect();
    #[cfg(feature = "install")]
    tools.push(super::updates::reading_tool(&maker));
    tools.extend(writes);
    #[cfg(feature = "install")]
    tools.extend(super::updates::writing_tools(&maker));
    let mut plugin = Plugin::of(
        PluginName::admin(),
        Contents::Native(Arc::new(NativeServer::of_tools(tools))),
    );
    // An update downloads and compiles.
    plugin.defaults.insert("limits".into(), json!({ "time": "5m" }));
    plugin
}

impl AdminCall {
    pub fn failure(&self, error: Error) -> Failure {
        Failure::new("HOST_ERROR", self.view.problem(&error.to_string()))
    }

    async fn set_switch(&self, server: &str, change: impl FnOnce(&mut Switch)) -> Result<(), Failure> {
        audit::attributed(&self.storage, Switches::set(&*self.storage.store, server, change))
            .await
            .map_err(|error| self.failure(error))
    }

    async fn list_servers(self, _: Nothing) -> Answer {
        Ok(json!({ "servers": self.view.servers().map(|server| self.view.summary(server)).collect::<Value>() }))
    }

    async fn get_server(self, Named { server }: Named) -> Answer {
        Ok(json!({ "server": self.view.detail(self.view.server(&server)?) }))
    }

    async fn overview(self, Period { range }: Period) -> Answer {
        let overview = self
            .host
            .recorder
            .metrics
            .overview(&self.storage, range, |server| self.view.caller.manages(server));
        let mut overview = overview.await.map_err(|error| self.failure(error))?;
        if let Some(members) = overview.as_object_mut() {
            members.retain(|key, _| key != "series" && key != "step_seconds");
        }
        Ok(overview)
    }

    async fn read_logs(
        self,
        LogQuery {
            kind,
            server,
            contains,
            limit,
        }: LogQuery,
    ) -> Answer {
        let caller = self.view.caller.clone();
        let masker = self.view.masker().clone();
        let log = Log::of(&self.storage.home);
        let filter = LogFilter {
            kind,
            server,
            contains,
            limit: limit.unwrap_or(50).clamp(1, 500) as usize,
        };
        let prepare = move |mut record: LogRecord| {
            let may_see = caller.manages_everything()
                || ["plugin", "denial"].contains(&&*record.kind)
                    && record.server.as_ref().is_some_and(|server| caller.manages(server));
            // A model must not be told how to approve its own calls.
            if !may_see || record.kind == APPROVAL {
                return None;
            }
            // Masking comes before the search, or repeated searches could spell out a masked value.
            record.message = masker.mask(&record.message);
            Some(record)
        };
        let read = blocking(move || log.read_masked(&filter, prepare));
        Ok(json!({ "logs": read.await.map_err(|error| self.failure(error))? }))
    }

    async fn check_health(&self, server: &Server) -> Value {
        let mut report = self.view.summary(server);
        let started = Instant::now();
        let answered = match server
            .serving()
            .and_then(|runtime| runtime.exporting(Export::ListTools))
        {
            Some(plugin) => tokio::time::timeout(HEALTH_TIMEOUT, plugin.list(Call::default(), Export::ListTools))
                .await
                .map(|outcome| outcome.result.err()),
            None => Ok(None),
        };
        if let Some(failure) = answered.unwrap_or_else(|_| Some(Failure::new("TIMEOUT", "it did not answer in time"))) {
            report["problem"] = self.view.problem(&failure.message).into();
        }
        let is_healthy = report["problem"].is_null();
        report["healthy"] = is_healthy.into();
        report["ms"] = (started.elapsed().as_micros() as f64 / 1000.0).into();
        report
    }

    async fn health_check(self, _: Nothing) -> Answer {
        let servers = join_all(self.view.servers().map(|server| self.check_health(server))).await;
        Ok(json!({ "healthy": servers.iter().all(|server| server["healthy"] == true), "servers": servers }))
    }

    async fn list_keys(self, _: Nothing) -> Answer {
        let keys = Keys::of(&self.storage)
            .list()
            .await
            .map_err(|error| self.failure(error))?;
        Ok(json!({ "keys": keys.iter().map(Key::describe).collect::<Value>() }))
    }

    async fn security_check(self, _: Nothing) -> Answer {
        let mut findings = security::check(&self.host, JournalCheck::Whole)
            .await
            .map_err(|error| self.failure(error))?;
        findings.retain(|finding| finding.check != APPROVAL);
        let masker = self.view.masker();
        for finding in &mut findings {
            // These checks quote the config, or a plugin's own words.
            if ["failed_to_load", "config", "running_host", "catalog", "plugin_says"].contains(&finding.check) {
                finding.message = masker.mask(&finding.message);
                finding.fix = masker.mask(&finding.fix);
            }
        }
        Ok(json!({ "findings": findings }))
    }

    /// Has the host take up a change, and describes the plugin as it then is.
    async fn settle(self, server: &str) -> Answer {
        let view = View::new(self.host.catalog.reload().await, self.view.caller);
        Ok(json!({ "server": view.summary(view.server(server)?) }))
    }

    async fn restart_server(self, Named { server }: Named) -> Answer {
        let name = self.view.server(&server)?.name();
        self.host.catalog.restart(name.clone());
        self.storage.store.publish(Notice::Restart(name.to_string()));
        self.settle(&server).await
    }

    async fn switch(self, Named { server }: Named, disabled: bool) -> Answer {
        let plan = self.view.server(&server)?.plan.clone();
        if !disabled && plan.terms.config.enabled == Some(false) {
            return Err(Failure::new(
                "PERMISSION_DENIED",
                format!("the operator's config disables {server}, and only the operator can change that"),
            ));
        }
        self.set_switch(&plan.name, |switch| switch.disabled = disabled).await?;
        self.settle(&server).await
    }

    async fn set_title(self, Titled { server, title }: Titled) -> Answer {
        let name = self.view.server(&server)?.name().clone();
        let title = title.trim();
        if title.chars().count() > MAX_TITLE_CHARACTERS || title.contains(char::is_control) {
            return Err(Failure::new(
                "INVALID_ARGUMENTS",
                format!("`title` is one line of {MAX_TITLE_CHARACTERS} characters at most"),
            ));
        }
        let title = if title.is_empty() { None } else { Some(title.to_owned()) };
        self.set_switch(&name, |switch| switch.title = title).await?;
        self.settle(&server).await
    }

    async fn reload_config(self, _: Nothing) -> Answer {
        let view = View::new(self.host.catalog.reload().await, self.view.caller);
        match &view.catalog.config_problem {
            Some(problem) => Err(Failure::new("BAD_CONFIG", view.problem(problem))),
            None => Self { view, ..self }.list_servers(Nothing {}).await,
        }
    }
}
