//! Setting up a cluster: its databases, and a role and a schema for each plugin.

use std::sync::Arc;
use std::time::Duration;

use toolyard_net::postgres::{Address, CLUSTER_DATABASE_COMMENT};
use toolyard_net::{BoxError, Network};

use super::PostgresStore;
use super::administrator::{Administrator, new_password};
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
    /// The server took a statement with only a warning, and did not carry it out.
    #[error("{problem}; have a superuser run `{remedy}` in the database `{database}`, and then run this again")]
    Ineffective {
        /// What is not as it must be.
        problem: String,
        /// The statement that puts it right.
        remedy: String,
        /// Where to run it.
        database: String,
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
    server.wait_for_other_set_ups(admin, network).await?;
    server
        .make_role(name, CLUSTER_DATABASE_COMMENT, &new_password())
        .await?;
    server.make_database(name, name).await?;
    server.make_database(&plugins_database, name).await?;
    server.mark_as_clusters(name).await?;
    let schemas = Administrator::connect(&admin.in_database(&plugins_database), network).await?;
    schemas.close_public_schema().await?;
    let tables = Administrator::connect(&admin.in_database(name), network).await?;
    tables.give_tables_to(name).await?;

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

    for login in logins.plugins.values() {
        schemas.make_schema(login, name).await?;
    }
    let user = format!("{name}{}", admin.tenant_after(&server.role));
    Ok(admin.in_database(name).as_role(&user, &logins.password))
}

fn role_of(cluster: &str, plugin: &str) -> String {
    format!("{cluster}_{plugin}")
}
