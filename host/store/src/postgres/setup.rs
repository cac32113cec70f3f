//! Setting up a cluster: its databases, and a role and a schema for each plugin.

use std::sync::Arc;
use std::time::Duration;

use postgres_protocol::escape::escape_literal;
use tokio_postgres::types::Type;
use toolyard_net::postgres::{Address, CLUSTER_DATABASE_COMMENT, Connection, PLUGIN_ROLE_COMMENT, quote};
use toolyard_net::{BoxError, Network};

use super::PostgresStore;
use super::connection::{Database, StatementError};
use super::logins::{Login, Logins};
use crate::{Document, Store};

/// PostgreSQL cuts a longer name short, and two could then be the same.
const MAX_NAME_BYTES: usize = 63;

/// Why a cluster could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The cluster's name is not one that roles can be named after.
    #[error("a cluster's name is up to 32 lower-case letters, digits and `_`")]
    InvalidName,
    /// This role's name would be cut short.
    #[error("`{0}` is too long for a role's name; shorten the plugin's, or the cluster's")]
    RoleTooLong(String),
    /// A role or a database that the cluster needs belongs to something else.
    #[error("the server already has a {kind} `{name}` that is not this cluster's")]
    Taken {
        /// `role` or `database`.
        kind: &'static str,
        /// Its name.
        name: String,
    },
    /// The server could not be reached, or refused.
    #[error("PostgreSQL: {0}")]
    Refused(#[source] BoxError),
    /// The cluster's own database could not be used.
    #[error(transparent)]
    Store(#[from] crate::Error),
}

impl From<tokio_postgres::Error> for SetupError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Refused(StatementError(error).into())
    }
}

/// Sets up the cluster `name` on a server where `admin` can make roles and databases, with a schema for each
/// of `plugins`, and returns the cluster's address. Running it again adds what is missing.
pub async fn set_up(
    admin: &Address,
    network: &Arc<Network>,
    name: &str,
    plugins: &[&str],
) -> Result<Address, SetupError> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    if !(1..=32).contains(&name.len()) || !name.bytes().all(is_plain) {
        return Err(SetupError::InvalidName);
    }
    if let Some(role) = plugins
        .iter()
        .map(|plugin| role_of(name, plugin))
        .find(|role| role.len() > MAX_NAME_BYTES)
    {
        return Err(SetupError::RoleTooLong(role));
    }
    let plugins_database = format!("{name}_plugins");

    let server = Administrator::connect(admin, network).await?;
    // The lock is held until this connection closes, so that several set-ups may be started at once.
    server
        .run("SELECT pg_advisory_lock(hashtext('toolyard db init'))")
        .await?;
    server.make_role(name, CLUSTER_DATABASE_COMMENT).await?;
    server.make_database(name, name).await?;
    server.make_database(&plugins_database, name).await?;
    server
        .run(&format!(
            "COMMENT ON DATABASE {} IS {}",
            quote(name),
            escape_literal(CLUSTER_DATABASE_COMMENT)
        ))
        .await?;

    // The plugins' passwords are stored before they are set, so that a run which is cut off can be repeated.
    let database = Database::new(admin.in_database(name), network.clone(), Some(name.into()));
    let edit = PostgresStore::on(database, Duration::ZERO)
        .edit(Document::Logins)
        .await?;
    let mut logins = Logins::parse(edit.text())?;
    if edit.text().is_none() {
        logins.password = new_password();
        logins.plugins_database = plugins_database.clone();
        server.set_password(name, &logins.password).await?;
    }
    for &plugin in plugins {
        if logins.plugins.contains_key(plugin) {
            continue;
        }
        let role = role_of(name, plugin);
        if server.role_comment(&role).await?.is_some() {
            return Err(SetupError::Taken {
                kind: "role",
                name: role,
            });
        }
        logins.plugins.insert(
            plugin.into(),
            Login {
                role,
                password: new_password(),
            },
        );
    }
    edit.save(serde_json::json!(logins).to_string()).await?;

    let schemas = Administrator::connect(&admin.in_database(&plugins_database), network).await?;
    schemas.run("REVOKE ALL ON SCHEMA public FROM PUBLIC").await?;
    for login in logins.plugins.values() {
        schemas.make_schema(login, &plugins_database).await?;
    }
    Ok(admin.in_database(name).as_role(name, &logins.password))
}

fn role_of(cluster: &str, plugin: &str) -> String {
    format!("{cluster}_{plugin}")
}

fn new_password() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

struct Administrator(Connection);

impl Administrator {
    async fn connect(address: &Address, network: &Network) -> Result<Self, SetupError> {
        address
            .connect(network, &[], None)
            .await
            .map(Self)
            .map_err(|error| SetupError::Refused(error.into()))
    }

    async fn run(&self, sql: &str) -> Result<(), SetupError> {
        Ok(self.0.client.batch_execute(sql).await?)
    }

    async fn find(&self, sql: &str, name: &str) -> Result<Option<String>, SetupError> {
        let row = self.0.client.query_typed_opt(sql, &[(&name, Type::TEXT)]).await?;
        Ok(row.map(|row| row.get(0)))
    }

    async fn role_comment(&self, role: &str) -> Result<Option<String>, SetupError> {
        self.find(
            "SELECT coalesce(shobj_description(oid, 'pg_authid'), '') FROM pg_roles WHERE rolname = $1",
            role,
        )
        .await
    }

    /// Makes a role, unless an earlier run has.
    async fn make_role(&self, name: &str, comment: &str) -> Result<(), SetupError> {
        match self.role_comment(name).await? {
            Some(found) if found == comment => return Ok(()),
            Some(_) => {
                return Err(SetupError::Taken {
                    kind: "role",
                    name: name.into(),
                });
            }
            None => {}
        }
        let role = quote(name);
        let comment = escape_literal(comment);
        // An administrator who is no superuser must belong to a role to give it a database or a schema.
        self.run(&format!(
            "CREATE ROLE {role} LOGIN; COMMENT ON ROLE {role} IS {comment}; GRANT {role} TO CURRENT_USER"
        ))
        .await
    }

    /// Sends only the password's verifier, which is safe in the server's log.
    async fn set_password(&self, role: &str, password: &str) -> Result<(), SetupError> {
        let verifier = postgres_protocol::password::scram_sha_256(password.as_bytes());
        self.run(&format!(
            "ALTER ROLE {} PASSWORD {}",
            quote(role),
            escape_literal(&verifier)
        ))
        .await
    }

    /// Makes a database that only its owner can connect to. It sorts text by bytes, as SQLite does.
    async fn make_database(&self, name: &str, owner: &str) -> Result<(), SetupError> {
        let database = quote(name);
        match self
            .find(
                "SELECT pg_get_userbyid(datdba)::text FROM pg_database WHERE datname = $1",
                name,
            )
            .await?
        {
            Some(found) if found == owner => {}
            Some(_) => {
                return Err(SetupError::Taken {
                    kind: "database",
                    name: name.into(),
                });
            }
            None => {
                let owner = quote(owner);
                let options = "TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'";
                self.run(&format!("CREATE DATABASE {database} OWNER {owner} {options}"))
                    .await?;
            }
        }
        self.run(&format!("REVOKE ALL ON DATABASE {database} FROM PUBLIC"))
            .await
    }

    /// Makes a plugin's role, with a schema of the same name.
    async fn make_schema(&self, login: &Login, database: &str) -> Result<(), SetupError> {
        self.make_role(&login.role, PLUGIN_ROLE_COMMENT).await?;
        self.set_password(&login.role, &login.password).await?;
        let role = quote(&login.role);
        let database = quote(database);
        self.run(&format!(
            "ALTER ROLE {role} RESET ALL; ALTER ROLE {role} IN DATABASE {database} RESET ALL;
             GRANT CONNECT, TEMPORARY ON DATABASE {database} TO {role}; CREATE SCHEMA IF NOT EXISTS AUTHORIZATION {role}"
        ))
        .await
    }
}
