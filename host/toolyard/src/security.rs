//! The security check.

mod callers;
#[cfg(unix)]
mod file_modes;
mod plugin;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use toolyard_journal::{Journal, Report};
use toolyard_process::StartError;
use toolyard_store::{Document, PluginDatabase, blocking};

use crate::approvals::{APPROVAL, Approvals, HOW_TO_APPROVE};
use crate::backup_marker::restored_by_hand;
use crate::caller::Caller;
use crate::catalog::{Catalog, Server};
use crate::config::{Approval, RuntimeKind};
use crate::error::Error;
use crate::home::Home;
use crate::key_file::{Key, read_keys};
use crate::lifecycle::on_own_thread;
use crate::name::ADMIN_SERVER;
use crate::presence::Presence;
use crate::scope::Scope;
use crate::servers::Confinement;
use crate::state::HostState;
use crate::storage::Storage;

const UNUSED_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something is broken or exposed.
    Error,
    /// It is a risk, which may be meant.
    Warning,
    /// It is worth knowing.
    Note,
}

/// Something unsafe or broken, and its fix.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// Which check found it.
    pub check: &'static str,
    /// The plugin that it concerns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub fix: String,
}

/// How much of the journal is checked. Verifying reads all of it, which is too slow for a page that is shown at every visit.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum JournalCheck {
    KeyOnly,
    Whole,
}

/// What is unsafe or broken in the home and its plugins, the worst first.
pub(crate) async fn check(host: &Arc<HostState>, depth: JournalCheck) -> Result<Vec<Finding>, Error> {
    let catalog = host.catalog.listable().await;
    let storage = host.required_storage()?;
    let journal = on_own_thread(check_journal(storage.journal(), depth)).await;
    let keys = read_keys(&*storage.store).await;
    let is_uncopied = has_uncopied_data(storage, &catalog).await;
    let has_processes = catalog
        .plugins()
        .any(|server| server.plan.is_enabled() && server.plan.source.kind() == RuntimeKind::Process);
    let unconfinable = if has_processes {
        Confinement::bare(&host.budgets).check().await.err()
    } else {
        None
    };
    let is_up_to_the_operator = |server: &Arc<Server>| server.plan.terms.approval == Approval::Operator;
    let waiting = if catalog.servers.values().any(is_up_to_the_operator) {
        Some(Approvals::of(storage).list().await.unwrap_or_default().len())
    } else {
        None
    };
    let auth = host.access.auth();
    let issuer_problem = match &auth.tokens {
        Some(tokens) => tokens.problem_with_issuer().await,
        None => None,
    };
    let home = storage.home.clone();
    Ok(blocking(move || {
        let mut check = Check {
            home: &home,
            server: None,
            findings: Vec::new(),
        };
        check.listeners();
        check.anonymous(&catalog, &auth.anonymous);
        check.other_hosts();
        #[cfg(unix)]
        check.file_modes();
        check.journal(journal);
        check.ways_to_leak(&catalog, keys.as_deref().unwrap_or_default());
        check.unfindable_tools(&catalog);
        check.keys(keys, &catalog);
        if let Some(problem) = issuer_problem {
            let fix = "check `issuer` under `[http.oauth]`, and that this machine can reach it";
            check.found(Severity::Error, "issuer", problem, fix);
        }
        if is_uncopied {
            check.uncopied();
        }
        if let Some(error) = unconfinable {
            check.confinement(error);
        }
        if let Some(count) = waiting {
            check.approvals(count);
        }
        check.catalog(&catalog);
        check.findings.sort_by_key(|finding| finding.severity);
        check.findings
    })
    .await)
}

async fn check_journal(journal: Journal, depth: JournalCheck) -> Result<Report, Error> {
    journal.check_key().await?;
    match depth {
        JournalCheck::KeyOnly => Ok(Report::default()),
        JournalCheck::Whole => Ok(journal.verify(None, None).await?),
    }
}

/// Whether the home has keys or data of its own, and is in a cluster that nothing has been copied into.
async fn has_uncopied_data(storage: &Storage, catalog: &Catalog) -> bool {
    if !storage.is_in_cluster() {
        return false;
    }
    let own = Storage::in_folder(&storage.home).store;
    let has_database = |server: &Arc<Server>| match own.plugin_database(server.name()) {
        Ok(PluginDatabase::File(file)) => file.exists(),
        _ => false,
    };
    let has_own = read_keys(&*own).await.is_ok_and(|keys| !keys.is_empty()) || catalog.plugins().any(has_database);
    has_own && matches!(storage.store.read(Document::Copied).await, Ok(None))
}

struct Check<'a> {
    home: &'a Home,
    server: Option<String>,
    findings: Vec<Finding>,
}

use Severity::{Note, Warning};

impl Check<'_> {
    fn found(&mut self, severity: Severity, check: &'static str, message: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(Finding {
            severity,
            check,
            server: self.server.clone(),
            message: message.into(),
            fix: fix.into(),
        });
    }

    fn listeners(&mut self) {
        for listener in Presence(self.home).listeners() {
            let address = listener.address;
            if listener.no_auth {
                self.found(
                    Warning,
                    "listener",
                    format!("{address} is open to every program and user on this machine, with no key"),
                    "drop --no-auth, and use `toolyard key create`",
                );
            } else if !address.ip().is_loopback() && !listener.is_tls {
                let fix = "set `tls` under `[http]`, or listen on 127.0.0.1 behind a proxy that serves HTTPS";
                self.found(
                    Warning,
                    "listener",
                    format!("{address} is open to the network without TLS, so keys cross it in the clear"),
                    fix,
                );
            } else if !address.ip().is_loopback() {
                self.found(
                    Note,
                    "listener",
                    format!("{address} is open to the network"),
                    r#"if others can reach it, set `approve = "writes"` and `approval = "person"`"#,
                );
            }
        }
    }

    fn anonymous(&mut self, catalog: &Catalog, anonymous: &Caller) {
        let open: Vec<_> = catalog
            .visible(toolyard_protocol::listing::Kind::Tool, anonymous)
            .collect();
        let fix = "narrow `anonymous` under `[http]`, with `servers` and `tools.allow`";
        if open.iter().any(|item| **item.server() == *ADMIN_SERVER) {
            self.found(
                Severity::Error,
                "anonymous",
                "anonymous callers can use the admin tools",
                fix,
            );
        } else if let Some(item) = open.iter().find(|item| item.tool().is_some_and(|tool| tool.writes)) {
            self.found(
                Warning,
                "anonymous",
                format!("anonymous callers can use tools that write, such as {}", item.name),
                fix,
            );
        }
    }

    fn other_hosts(&mut self) {
        for status in Presence(self.home)
            .statuses()
            .into_iter()
            .filter(|status| status.process != std::process::id())
        {
            for trouble in status.troubles {
                let message = format!("the host that runs as process {} reports: {trouble}", status.process);
                self.found(
                    Severity::Error,
                    "running_host",
                    message,
                    "remove that cause; the host keeps trying, and needs no restart",
                );
            }
        }
        if let Some((problem, fix)) = restored_by_hand(self.home) {
            self.found(Warning, "restored_by_hand", problem, fix);
        }
    }

    fn journal(&mut self, checked: Result<Report, Error>) {
        let report = match checked {
            Ok(report) => report,
            // The check of the keys reports this.
            Err(Error::Cluster(_)) => return,
            Err(error) => {
                self.found(
                    Severity::Error,
                    "journal",
                    error.to_string(),
                    "restore the journal's files from a backup; until then, every write is refused",
                );
                return;
            }
        };
        if let Some(damage) = report.damage.first() {
            let fix = "`toolyard receipts verify` lists the damage; restore those files, or run `toolyard receipts acknowledge`";
            self.found(
                Severity::Error,
                "journal",
                format!("the journal is damaged: {damage}"),
                fix,
            );
        }
        if let Some(damage) = report.acknowledged.first() {
            let message = format!("the journal has damage that was acknowledged: {damage}");
            self.found(Note, "journal", message, "`toolyard receipts verify` lists it");
        }
    }

    fn confinement(&mut self, error: StartError) {
        let (problem, remedy) = match error {
            StartError::Unconfinable { problem, remedy } => (problem, remedy),
            other => (other.to_string(), "try again"),
        };
        self.found(
            Severity::Error,
            "confinement",
            format!("no process can be run: {problem}"),
            remedy,
        );
    }

    fn approvals(&mut self, waiting: usize) {
        let (severity, message) = match waiting {
            0 => (
                Note,
                "a call that needs approval waits for yours, and none is waiting now".into(),
            ),
            1 => (Warning, "a call is waiting for your approval".into()),
            _ => (Warning, format!("{waiting} calls are waiting for your approval")),
        };
        self.found(severity, APPROVAL, message, HOW_TO_APPROVE);
    }

    fn uncopied(&mut self) {
        self.found(
            Warning,
            "not_copied",
            "this home has keys or data of its own, which the cluster does not use",
            "run `toolyard db copy`, or move keys.json and data/*.db away",
        );
    }

    fn keys(&mut self, keys: Result<Vec<Key>, Error>, catalog: &Catalog) {
        let keys = match keys {
            Ok(keys) => keys,
            Err(error) => {
                let fix = if matches!(error, Error::Cluster(_)) {
                    "bring the database back"
                } else if error.is_io_failure() {
                    "make that file readable; running hosts keep trying"
                } else {
                    "restore keys.json from a backup"
                };
                self.found(Severity::Error, "keys", error.to_string(), fix);
                return;
            }
        };
        let now = Timestamp::now();
        for key in keys {
            let name = &key.name;
            let revoke = shlex::try_join(["toolyard", "key", "revoke", &key.name]).unwrap_or_default();
            let idle = now.duration_since(key.last_used.unwrap_or(key.created));
            match key.expires {
                Some(_) if key.has_expired() => {
                    self.found(Note, "key_expired", format!("the key `{name}` has expired"), &revoke)
                }
                _ if idle > UNUSED_AFTER => self.found(
                    Warning,
                    "key_unused",
                    format!("the key `{name}` has been unused for {} days", idle.as_hours() / 24),
                    &revoke,
                ),
                _ if key.last_used.is_none() => self.found(
                    Note,
                    "key_unused",
                    format!("the key `{name}` is unused so far"),
                    format!("if nobody needs it: {revoke}"),
                ),
                _ => {}
            }
            if key.expires.is_none() {
                self.found(
                    Warning,
                    "key_never_expires",
                    format!("the key `{name}` never expires"),
                    format!("{revoke}, and create it again with --expires 90d"),
                );
            }
            let scope = Scope {
                servers: key.servers.clone(),
                tools: key.tools.clone(),
            };
            for warning in catalog.idle_rules(&scope) {
                let (problem, hint) = warning.rsplit_once("; ").unwrap_or((&warning, ""));
                let fix = format!("{revoke}, and create it again: {hint}");
                self.found(Warning, "key_rule", format!("in the key `{name}`, {problem}"), fix);
            }
            for unknown in key
                .servers
                .iter()
                .filter(|server| *server != "*" && *server != ADMIN_SERVER && !catalog.is_planned(server))
            {
                self.found(
                    Note,
                    "key_scope",
                    format!("the key `{name}` names `{unknown}`, which is not served"),
                    format!("if that is a slip: {revoke}"),
                );
            }
        }
    }

    fn catalog(&mut self, catalog: &Catalog) {
        if let Some(problem) = &catalog.config_problem {
            self.found(Severity::Error, "config", problem, "correct that line of toolyard.toml");
        }
        for (server, warning) in catalog
            .warnings
            .iter()
            .filter(|(_, warning)| Some(warning) != catalog.config_problem.as_ref())
        {
            self.server = server.as_ref().map(ToString::to_string);
            // A warning ends with its remedy, if it has one.
            let (message, fix) = warning.rsplit_once("; ").unwrap_or((
                warning,
                "have the plugin's author change it, or leave it out with a `tools` filter",
            ));
            self.found(Warning, "catalog", message, fix);
        }
        for server in catalog.plugins().filter(|server| server.plan.is_enabled()) {
            self.server = Some(server.name().to_string());
            self.plugin(server);
        }
    }
}
