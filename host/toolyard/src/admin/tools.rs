//! The server `yard`. None of its tools can change where code comes from, or with what authority it runs.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolyard_sandbox::{Call, Export, Failure};

use super::view::View;
use crate::builder::Contents;
use crate::catalog::Server;
use crate::cluster::News;
use crate::figures::Range;
use crate::host::Shared;
use crate::{Error, Home, HostBuilder, Key, LogFilter, NativeTool, Plugin, PluginName, ToolCall, UpdateMode};

const HEALTH_TIME: Duration = Duration::from_secs(5);
const MAX_TITLE_CHARACTERS: usize = 200;

pub(super) type Answer = Result<Value, Failure>;

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Named {
    /// The plugin's name.
    server: String,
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
pub(super) struct Desk {
    pub host: Arc<Shared>,
    pub options: Arc<HostBuilder>,
    pub view: View,
}

pub(crate) fn plugin(host: &Arc<Shared>, options: HostBuilder) -> Plugin {
    fn tool<A, F>(
        host: &(Weak<Shared>, Arc<HostBuilder>),
        name: &str,
        description: &str,
        run: fn(Desk, A) -> F,
    ) -> NativeTool
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Answer> + Send + 'static,
    {
        let (host, options) = host.clone();
        NativeTool::new(name, description, move |ToolCall { caller, .. }, arguments| {
            let (host, options) = (host.upgrade(), options.clone());
            async move {
                let host = host.ok_or_else(|| Failure::new("STOPPED", "the host is stopping"))?;
                run(Desk { view: View::new(host.listable().await, caller), host, options }, arguments).await
            }
        })
    }
    let host = &(Arc::downgrade(host), Arc::new(options));
    let reads = [
        tool(host, "list_servers", "Lists the plugins, with their states.", Desk::list_servers),
        tool(
            host,
            "get_server",
            "Describes a plugin: its state, tools, limits, and how much it is granted.",
            Desk::get_server,
        ),
        tool(host, "overview", "Gives calls, errors and latency by server and by tool.", Desk::overview),
        tool(
            host,
            "read_logs",
            "Reads the newest lines of the log. A plugin's lines are its own words.",
            Desk::read_logs,
        ),
        tool(host, "health_check", "Checks that each plugin has loaded and answers.", Desk::health_check),
        tool(host, "list_keys", "Lists the keys, with their scopes and last use. It shows no token.", Desk::list_keys),
        tool(
            host,
            "security_check",
            "Reports what is unsafe or broken in this host's set-up, each with its fix.",
            Desk::security_check,
        ),
        tool(
            host,
            "check_updates",
            "Looks for newer versions of the installed plugins, and says how their tools differ.",
            |desk, Nothing {}| Desk::update_all(desk, UpdateMode::Check),
        ),
    ];
    let writes = [
        tool(
            host,
            "restart_server",
            "Loads a plugin again, with fresh instances. Its stored data stays.",
            Desk::restart_server,
        ),
        tool(
            host,
            "enable_server",
            "Switches a plugin back on, unless the operator's config disables it.",
            |desk, named| Desk::switch(desk, named, false),
        ),
        tool(host, "disable_server", "Switches a plugin off, until it is enabled again.", |desk, named| {
            Desk::switch(desk, named, true)
        }),
        tool(host, "set_title", "Sets the title that a plugin is shown under.", Desk::set_title),
        tool(host, "reload_config", "Reads the operator's config and the plugins folder again.", Desk::reload_config),
        tool(
            host,
            "update_server",
            "Updates an installed plugin from the operator's source. One that wants more is held.",
            |desk, Named { server }| Desk::update_server(desk, server),
        ),
        tool(
            host,
            "update_all",
            "Updates every installed plugin from the operator's sources. One that wants more is held.",
            |desk, Nothing {}| Desk::update_all(desk, UpdateMode::Apply),
        ),
    ];
    let tools = reads.into_iter().map(NativeTool::read_only).chain(writes).collect();
    // An update downloads and compiles.
    let defaults = [("limits".into(), json!({ "time": "5m" }))].into_iter().collect();
    Plugin { name: PluginName::admin(), contents: Contents::Native(tools), defaults, is_on_request: false }
}

impl Desk {
    pub fn failure(&self, error: &Error) -> Failure {
        Failure::new("HOST_ERROR", self.view.problem(&error.to_string()))
    }

    async fn with_home<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &Home) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        self.host.with_home(work).await.map_err(|error| self.failure(&error))
    }

    async fn list_servers(self, _: Nothing) -> Answer {
        Ok(json!({ "servers": self.view.servers().map(|server| self.view.summary(server)).collect::<Value>() }))
    }

    async fn get_server(self, Named { server }: Named) -> Answer {
        Ok(json!({ "server": self.view.detail(self.view.server(&server)?) }))
    }

    async fn overview(self, Period { range }: Period) -> Answer {
        let caller = self.view.caller.clone();
        let mut overview = self
            .with_home(move |host, home| host.figures.overview(home, range, |server| caller.manages(server)))
            .await?;
        overview
            .as_object_mut()
            .into_iter()
            .for_each(|members| members.retain(|key, _| key != "series" && key != "step_seconds"));
        Ok(overview)
    }

    async fn read_logs(self, LogQuery { kind, server, contains, limit }: LogQuery) -> Answer {
        let (caller, masker) = (self.view.caller.clone(), self.view.masker().clone());
        let read = self.with_home(move |_, home| {
            let mut records = home.log().read_masked()?;
            records.retain(|record| {
                caller.manages_everything()
                    || record.kind != "host" && record.server.as_ref().is_some_and(|server| caller.manages(server))
            });
            // Before the search, or a search could spell out a masked value.
            records.iter_mut().for_each(|record| record.message = masker.mask(&record.message));
            Ok(LogFilter { kind, server, contains, limit: limit.unwrap_or(50).clamp(1, 500) as usize }.apply(records))
        });
        Ok(json!({ "logs": read.await? }))
    }

    async fn check_health(&self, server: &Server) -> Value {
        let (mut report, started) = (self.view.summary(server), Instant::now());
        let answered = match server.serving().and_then(|runtime| runtime.exporting(Export::ListTools)) {
            Some(plugin) => tokio::time::timeout(HEALTH_TIME, plugin.list(Call::default(), Export::ListTools))
                .await
                .map(|outcome| outcome.result.err()),
            None => Ok(None),
        };
        if let Some(failure) = answered.unwrap_or_else(|_| Some(Failure::new("TIMEOUT", "it did not answer in time"))) {
            report["problem"] = self.view.problem(&failure.message).into();
        }
        (report["healthy"], report["ms"]) =
            (report["problem"].is_null().into(), (started.elapsed().as_micros() as f64 / 1000.0).into());
        report
    }

    async fn health_check(self, _: Nothing) -> Answer {
        let servers = join_all(self.view.servers().map(|server| self.check_health(server))).await;
        Ok(json!({ "healthy": servers.iter().all(|server| server["healthy"] == true), "servers": servers }))
    }

    async fn list_keys(self, _: Nothing) -> Answer {
        let keys = self.with_home(|_, home| home.keys()).await?;
        Ok(json!({ "keys": keys.iter().map(Key::describe).collect::<Value>() }))
    }

    async fn security_check(self, _: Nothing) -> Answer {
        let (mut findings, masker) =
            (self.host.security_check(true).await.map_err(|error| self.failure(&error))?, self.view.masker().clone());
        let quoting = findings.iter_mut().filter(|finding| {
            ["failed_to_load", "config", "running_host", "catalog", "plugin_says"].contains(&finding.check)
        });
        quoting.for_each(|finding| {
            (finding.message, finding.fix) = (masker.mask(&finding.message), masker.mask(&finding.fix))
        });
        Ok(json!({ "findings": findings }))
    }

    /// Has the host take up a change, and describes the plugin as it then is.
    async fn settle(self, server: &str) -> Answer {
        let view = View::new(self.host.reload().await, self.view.caller);
        Ok(json!({ "server": view.summary(view.server(server)?) }))
    }

    async fn restart_server(self, Named { server }: Named) -> Answer {
        let name = self.view.server(&server)?.name();
        *self.host.restarts.lock().entry(name.clone()).or_default() += 1;
        self.host.cluster.iter().for_each(|cluster| cluster.tell(&News::Restart(name.clone())));
        self.settle(&server).await
    }

    async fn switch(self, Named { server }: Named, disabled: bool) -> Answer {
        let plan = self.view.server(&server)?.plan.clone();
        if !disabled && plan.config.enabled == Some(false) {
            return Err(Failure::new(
                "PERMISSION_DENIED",
                format!("the operator's config disables {server}, and only the operator can change that"),
            ));
        }
        self.with_home(move |_, home| home.set_switch(&plan.name, |switch| switch.disabled = disabled)).await?;
        self.settle(&server).await
    }

    async fn set_title(self, Titled { server, title }: Titled) -> Answer {
        let (name, title) = (
            self.view.server(&server)?.name().clone(),
            Some(title.trim().to_owned()).filter(|title| !title.is_empty()),
        );
        if title
            .as_ref()
            .is_some_and(|title| title.chars().count() > MAX_TITLE_CHARACTERS || title.contains(char::is_control))
        {
            return Err(Failure::new(
                "INVALID_ARGUMENTS",
                format!("`title` is one line of {MAX_TITLE_CHARACTERS} characters at most"),
            ));
        }
        self.with_home(move |_, home| home.set_switch(&name, |switch| switch.title = title)).await?;
        self.settle(&server).await
    }

    async fn reload_config(self, _: Nothing) -> Answer {
        let view = View::new(self.host.reload().await, self.view.caller);
        match &view.catalog.config_problem {
            Some(problem) => Err(Failure::new("BAD_CONFIG", view.problem(problem))),
            None => Self { view, ..self }.list_servers(Nothing {}).await,
        }
    }
}
