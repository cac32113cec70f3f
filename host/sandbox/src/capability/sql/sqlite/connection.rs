//! A SQLite connection that is safe to hand a stranger's SQL.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{ErrorCode, OpenFlags};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use toolyard_disk::open_databases::Registration;

use super::memory::Meter;
use super::{Database, decimal, functions};
use crate::gate::Gate;
use crate::{Attempt, Failure, Lease, Owner};

/// Pragmas that only report, whatever their argument.
const REPORTING_PRAGMAS: [&str; 10] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "index_xinfo",
    "foreign_key_list",
    "foreign_key_check",
    "integrity_check",
    "quick_check",
];
/// Pragmas that are harmless to set: two numbers in the file's header, and one that ends with the transaction.
const SETTABLE_PRAGMAS: [&str; 3] = ["user_version", "application_id", "defer_foreign_keys"];
/// Pragmas that may be read but not set.
const READABLE_PRAGMAS: [&str; 9] = [
    "schema_version",
    "data_version",
    "journal_mode",
    "synchronous",
    "foreign_keys",
    "page_size",
    "page_count",
    "freelist_count",
    "encoding",
];

const MAX_TEMPORARY_BYTES: u64 = 1 << 30;
/// A connection needs this much for its cache and its sorting, however little the guest may have.
const LEAST_MEMORY: u64 = 64 << 20;
/// The database, its log or journal, and a temporary file.
const DESCRIPTORS: u64 = 3;
/// About a second of waiting for a lock.
const LONG_WAIT_ATTEMPTS: i32 = 500;

pub(super) struct Connection {
    pub sqlite: rusqlite::Connection,
    pub control: Arc<Control>,
    _descriptors: Lease,
    _registration: Arc<Registration>,
}

/// What SQLite's callbacks share with the code that runs statements.
pub(super) struct Control {
    /// Stops the running statement. The connection is not used again.
    pub cancel: CancellationToken,
    pub meter: Arc<Meter>,
    pub state: Mutex<CallbackState>,
}

#[derive(Default)]
pub(super) struct CallbackState {
    /// Set while a statement runs on the async runtime's own thread, where it may not wait.
    pub inline_deadline: Option<Instant>,
    /// The connection has temporary tables, or functions of its own, so it must not serve another call.
    pub must_discard: bool,
    pub refusal: Option<Failure>,
    /// Set while a statement runs on a thread that may wait.
    pub gate: Option<Arc<Gate>>,
    /// The commit that the running statement has started.
    pub commit: Option<Attempt>,
}

impl Connection {
    pub fn open(database: &Database, gate: &Gate, control: Arc<Control>) -> Result<Self, super::Error> {
        let descriptors = gate
            .budgets()
            .descriptors
            .lease(&[Owner::Plugin(gate.settings.name.clone())]);
        if !descriptors.grow(DESCRIPTORS) {
            return Err(super::Error::Refused(Failure::short_of_descriptors(
                &gate.settings.name,
            )));
        }
        let sqlite = Self::connect(database, gate, &control)?;
        Ok(Self {
            sqlite,
            control,
            _descriptors: descriptors,
            _registration: database.registration.clone(),
        })
    }

    fn connect(database: &Database, gate: &Gate, control: &Arc<Control>) -> rusqlite::Result<rusqlite::Connection> {
        let limits = &gate.settings.limits;
        let path = &database.path;
        let own_size_limit = database.is_own.then_some(limits.database.as_u64());
        let is_new = !path.exists();
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut sqlite = rusqlite::Connection::open_with_flags(path, flags)?;
        // SQLite gives the side files the same owner as the database's file.
        if is_new {
            _ = toolyard_disk::inherit_owner(path);
        }
        let shared = control.clone();
        sqlite.busy_handler(Some(move |attempt: i32| shared.wait(attempt)))?;
        sqlite.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        let number = |pragma| sqlite.pragma_query_value(None, pragma, |row| row.get::<_, u64>(0));
        // Another application's database keeps the journal mode that it chose.
        if own_size_limit.is_some() || number("page_count")? == 0 {
            // SQLite skips the busy handler when two processes make this switch at once.
            let mut attempt = 0;
            while let Err(error) = sqlite.execute_batch("PRAGMA journal_mode = WAL") {
                attempt += 1;
                if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || !control.wait(attempt) {
                    return Err(error);
                }
            }
        }
        if let Some(limit) = own_size_limit {
            sqlite.pragma_update(
                None,
                "max_page_count",
                (limit / number("page_size")?).clamp(1, u32::MAX.into()),
            )?;
        }
        // Temporary tables are in a file of their own.
        sqlite.execute_batch(&format!(
            "PRAGMA temp.max_page_count = {}",
            (own_size_limit.unwrap_or(u64::MAX).min(MAX_TEMPORARY_BYTES) / 4096).max(1)
        ))?;
        sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        // A misspelt "column" is then an error, not a string.
        sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, own_size_limit.is_none())?;
        sqlite.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        sqlite.set_prepared_statement_cache_capacity(64);
        let shared = control.clone();
        sqlite.progress_handler(1000, Some(move || shared.must_stop()))?;
        let shared = control.clone();
        sqlite.authorizer(Some(move |context: AuthContext| shared.authorize(&context)))?;
        let shared = control.clone();
        sqlite.commit_hook(Some(move || !shared.may_commit()))?;
        decimal::install(&sqlite)?;
        functions::install(&sqlite, limits.sql_value.as_u64().try_into().unwrap_or(i32::MAX))?;
        Ok(sqlite)
    }
}

impl Control {
    pub fn new(gate: &Gate) -> Arc<Self> {
        let settings = &gate.settings;
        let cancel = CancellationToken::new();
        let lease = gate.budgets().memory.lease(&[Owner::Plugin(settings.name.clone())]);
        let meter = Meter::new(settings.limits.memory.as_u64().max(LEAST_MEMORY), lease, cancel.clone());
        Arc::new(Self {
            cancel,
            meter,
            state: Mutex::default(),
        })
    }

    /// The last check before a change is made for good, since the statement may have waited or run for long.
    fn may_commit(&self) -> bool {
        let Some(gate) = self.state.lock().gate.clone() else {
            return false;
        };
        let Some(confirmed) = Handle::current().block_on(self.cancel.run_until_cancelled(gate.confirm())) else {
            return false;
        };
        let mut state = self.state.lock();
        if state.commit.is_none() {
            match confirmed.and_then(|()| gate.attempt("change its database")) {
                Ok(attempt) => state.commit = Some(attempt),
                Err(refusal) => state.refusal = Some(refusal),
            }
        }
        state.commit.is_some()
    }

    /// Waits for another process's lock, and says whether to try again.
    fn wait(&self, attempt: i32) -> bool {
        let may_wait = !self.cancel.is_cancelled() && self.state.lock().inline_deadline.is_none();
        if attempt == LONG_WAIT_ATTEMPTS
            && let Some(gate) = &self.state.lock().gate
        {
            (gate.settings.on_lock_wait)();
        }
        if may_wait {
            std::thread::sleep(Duration::from_micros(200) * attempt.clamp(1, 10) as u32);
        }
        may_wait
    }

    fn must_stop(&self) -> bool {
        self.cancel.is_cancelled()
            || self
                .state
                .lock()
                .inline_deadline
                .is_some_and(|until| Instant::now() > until)
    }

    fn authorize(&self, context: &AuthContext) -> Authorization {
        let is_in = |names: &[&str], name: &str| names.iter().any(|listed| listed.eq_ignore_ascii_case(name));
        let refused = match context.action {
            AuthAction::Attach { .. } | AuthAction::Detach { .. } => {
                "ATTACH and VACUUM, which open other files".to_owned()
            }
            AuthAction::Function { function_name } if is_in(&["load_extension", "fts3_tokenizer"], function_name) => {
                "extensions".to_owned()
            }
            AuthAction::Pragma {
                pragma_name: name,
                pragma_value: value,
            } if !(is_in(&REPORTING_PRAGMAS, name)
                || is_in(&SETTABLE_PRAGMAS, name)
                || value.is_none() && is_in(&READABLE_PRAGMAS, name)) =>
            {
                format!("this form of PRAGMA {name}")
            }
            AuthAction::Unknown { .. } => "this statement".to_owned(),
            AuthAction::Insert { .. } if context.database_name == Some("temp") => {
                self.state.lock().must_discard = true;
                return Authorization::Allow;
            }
            _ => return Authorization::Allow,
        };
        self.state.lock().refusal = Some(Failure::new("SQL_REFUSED", format!("plugins may not use {refused}")));
        Authorization::Deny
    }
}
