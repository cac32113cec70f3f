//! `toolyard db init`: the databases, and a role and a schema for each plugin.

use std::sync::Arc;

use postgres_protocol::escape::escape_literal;
use tokio_postgres::types::Type;
use toolyard_sandbox::Network;
use toolyard_sandbox::postgres::{Address, CLUSTER_DATABASE_COMMENT, Connection, PLUGIN_ROLE_COMMENT, describe, quote};

use super::session::wait;
use super::{Cluster, Login, parse_logins};
use crate::catalog::Trial;
use crate::config::SqlConfig;
use crate::document::Document;
use crate::{Error, HostBuilder, PluginName};

/// PostgreSQL cuts a longer name short, and two could then be the same.
const MAX_NAME_BYTES: usize = 63;

/// An administrator's connection.
struct Admin(Connection);

fn refused(problem: String) -> Error {
    Error::Invalid(format!("PostgreSQL: {problem}"))
}

fn new_password() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

impl Admin {
    fn connect(address: &Address, network: &Network) -> Result<Self, Error> {
        wait(address.connect(network, &[], None)).map(Self).map_err(|error| refused(error.to_string()))
    }

    fn run(&self, sql: &str) -> Result<(), Error> {
        wait(self.0.client.batch_execute(sql)).map_err(|error| refused(describe(&error)))
    }

    fn find(&self, sql: &str, name: &str) -> Result<Option<String>, Error> {
        let row = wait(self.0.client.query_typed_opt(sql, &[(&name, Type::TEXT)]))
            .map_err(|error| refused(describe(&error)))?;
        Ok(row.map(|row| row.get(0)))
    }

    fn role_comment(&self, role: &str) -> Result<Option<String>, Error> {
        self.find("SELECT coalesce(shobj_description(oid, 'pg_authid'), '') FROM pg_roles WHERE rolname = $1", role)
    }

    /// Makes a role, unless an earlier run has.
    fn role(&self, name: &str, comment: &str) -> Result<(), Error> {
        let role = quote(name);
        match self.role_comment(name)? {
            Some(found) if found == comment => Ok(()),
            Some(_) => Err(taken("role", name)),
            // An administrator who is no superuser must belong to a role to give it a database or a schema.
            None => self.run(&format!(
                "CREATE ROLE {role} LOGIN; COMMENT ON ROLE {role} IS {}; GRANT {role} TO CURRENT_USER",
                escape_literal(comment)
            )),
        }
    }

    /// Sends only the password's verifier, which is safe in the server's log.
    fn set_password(&self, role: &str, password: &str) -> Result<(), Error> {
        let verifier = postgres_protocol::password::scram_sha_256(password.as_bytes());
        self.run(&format!("ALTER ROLE {} PASSWORD {}", quote(role), escape_literal(&verifier)))
    }

    /// Makes a database that only its owner can connect to. It sorts text by bytes, as SQLite does.
    fn database(&self, name: &str, owner: &str) -> Result<(), Error> {
        let database = quote(name);
        match self.find("SELECT pg_get_userbyid(datdba)::text FROM pg_database WHERE datname = $1", name)? {
            Some(found) if found == owner => {}
            Some(_) => return Err(taken("database", name)),
            None => self.run(&format!(
                "CREATE DATABASE {database} OWNER {} TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'",
                quote(owner)
            ))?,
        }
        self.run(&format!("REVOKE ALL ON DATABASE {database} FROM PUBLIC"))
    }
}

fn taken(what: &str, name: &str) -> Error {
    Error::Invalid(format!(
        "the server already has a {what} `{name}` that is not this cluster's; choose another with --name"
    ))
}

impl HostBuilder {
    /// Sets up a cluster called `name` on the server that `admin_url` can make roles and databases on,
    /// and returns the URL for `[cluster]`. Each plugin with `sql = true` gets a schema, and so does each of
    /// `plugins`. Running it again adds what is missing. This blocks.
    pub fn init_cluster(self, admin_url: &str, name: &str, plugins: &[PluginName]) -> Result<String, Error> {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if !(1..=32).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err(Error::Invalid("a cluster's name is up to 32 lower-case letters, digits and `_`".into()));
        }
        let home = self.required_home()?.with_cluster(None);
        let trial = Trial::new(HostBuilder { home: Some(home.clone()), ..self })?;
        let own =
            trial.plans().into_iter().filter(|plan| matches!(plan.config.sql, SqlConfig::Own)).map(|plan| plan.name);
        let plugins: Vec<PluginName> = own.chain(plugins.iter().cloned()).collect();
        if let Some(long) = plugins.iter().find(|plugin| name.len() + 1 + plugin.len() > MAX_NAME_BYTES) {
            return Err(Error::Invalid(format!(
                "`{name}_{long}` is too long for a role's name; shorten the plugin's, or the cluster's"
            )));
        }

        let (address, plugins_database) =
            (admin_url.parse::<Address>().map_err(Error::Invalid)?, format!("{name}_plugins"));
        let admin = Admin::connect(&address, &trial.network)?;
        // Held until this connection closes, so that several may run at once.
        admin.run("SELECT pg_advisory_lock(hashtext('toolyard db init'))")?;
        admin.role(name, CLUSTER_DATABASE_COMMENT)?;
        admin.database(name, name)?;
        admin.database(&plugins_database, name)?;
        admin.run(&format!("COMMENT ON DATABASE {} IS {}", quote(name), escape_literal(CLUSTER_DATABASE_COMMENT)))?;

        // The passwords are stored before they are set, so that a run which is cut off can be repeated.
        let cluster = Cluster {
            role: Some(name.into()),
            ..Cluster::new(address.in_database(name), trial.network.clone(), Default::default())
        };
        let logins = home.with_cluster(Some(Arc::new(cluster))).edit(Document::Logins, |text| {
            let mut logins = parse_logins(text.as_deref())?;
            if text.is_none() {
                (logins.password, logins.plugins_database) = (new_password(), plugins_database.clone());
                admin.set_password(name, &logins.password)?;
            }
            for plugin in &plugins {
                let role = format!("{name}_{plugin}");
                if !logins.plugins.contains_key(&**plugin) && admin.role_comment(&role)?.is_some() {
                    return Err(taken("role", &role));
                }
                logins.plugins.entry(plugin.to_string()).or_insert_with(|| Login { role, password: new_password() });
            }
            Ok((Some(serde_json::json!(logins).to_string()), logins))
        })?;

        let admin = Admin::connect(&address.in_database(&plugins_database), &trial.network)?;
        admin.run("REVOKE ALL ON SCHEMA public FROM PUBLIC")?;
        for Login { role, password } in logins.plugins.values() {
            admin.role(role, PLUGIN_ROLE_COMMENT)?;
            admin.set_password(role, password)?;
            let (role, database) = (quote(role), quote(&plugins_database));
            admin.run(&format!(
                "ALTER ROLE {role} RESET ALL; ALTER ROLE {role} IN DATABASE {database} RESET ALL;
                 GRANT CONNECT, TEMPORARY ON DATABASE {database} TO {role}; CREATE SCHEMA IF NOT EXISTS AUTHORIZATION {role}"
            ))?;
        }
        Ok(address.in_database(name).as_role(name, &logins.password).reveal())
    }
}
