//! The steps of setting up a cluster. PostgreSQL only warns of a `GRANT` or a `REVOKE` that it will not carry out, so
//! each of those is followed by a look at what came of it.

use postgres_protocol::escape::escape_literal;
use postgres_protocol::password::scram_sha_256;
use tokio_postgres::types::Type;
use toolyard_net::Network;
use toolyard_net::postgres::{Address, CLUSTER_DATABASE_COMMENT, Connection, PLUGIN_ROLE_COMMENT, describe, quote};

use super::SetupError;
use super::logins::Login;

pub(super) fn new_password() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

/// A connection of the role that sets the cluster up, to one database.
pub(super) struct Administrator {
    connection: Connection,
    /// The role's name as the server knows it, without what a pooler has taken off.
    pub role: String,
    database: String,
}

impl Administrator {
    pub async fn connect(address: &Address, network: &Network) -> Result<Self, SetupError> {
        let connected = address.connect(network, &[], None).await;
        let connection = connected.map_err(|error| SetupError::Refused(error.into()))?;
        let who = "SELECT session_user::text, current_database()::text";
        let row = connection.client.query_typed_one(who, &[]).await?;
        Ok(Self {
            connection,
            role: row.get(0),
            database: row.get(1),
        })
    }

    async fn run(&self, sql: &str) -> Result<(), SetupError> {
        Ok(self.connection.client.batch_execute(sql).await?)
    }

    async fn find(&self, sql: &str, name: &str) -> Result<Option<String>, SetupError> {
        let client = &self.connection.client;
        let row = client.query_typed_opt(sql, &[(&name, Type::TEXT)]).await?;
        Ok(row.map(|row| row.get(0)))
    }

    async fn holds(&self, condition: &str) -> Result<bool, SetupError> {
        let select = format!("SELECT {condition}");
        Ok(self.connection.client.query_typed_one(&select, &[]).await?.get(0))
    }

    /// Fails unless `condition` holds.
    async fn require(&self, condition: &str, problem: String, remedy: String) -> Result<(), SetupError> {
        if self.holds(condition).await? {
            return Ok(());
        }
        Err(SetupError::Ineffective {
            problem,
            remedy,
            database: self.database.clone(),
        })
    }

    /// Runs a statement, and fails unless `condition` then holds.
    async fn ensure(&self, statement: String, condition: &str, problem: String) -> Result<(), SetupError> {
        self.run(&statement).await?;
        self.require(condition, problem, statement).await
    }

    pub async fn wait_for_other_set_ups(&self, address: &Address, network: &Network) -> Result<(), SetupError> {
        // A shared session would keep the lock after this connection has closed.
        let checked = address.check_session_is_own(&self.connection, network).await;
        checked.map_err(|error| SetupError::Refused(error.into()))?;
        self.run("SELECT pg_advisory_lock(hashtext('toolyard db init'))").await
    }

    pub async fn role_comment(&self, role: &str) -> Result<Option<String>, SetupError> {
        self.find(
            "SELECT coalesce(shobj_description(oid, 'pg_authid'), '') FROM pg_roles WHERE rolname = $1",
            role,
        )
        .await
    }

    /// Makes a role, unless an earlier run has.
    pub async fn make_role(&self, name: &str, comment: &str, password: &str) -> Result<(), SetupError> {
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
        let statement = |password| {
            format!(
                "CREATE ROLE {role} LOGIN PASSWORD {password}; COMMENT ON ROLE {role} IS {comment}; GRANT {role} TO {}",
                quote(&self.role)
            )
        };
        self.run_with_password(statement, password).await
    }

    pub async fn set_password(&self, role: &str, password: &str) -> Result<(), SetupError> {
        let statement = |password| format!("ALTER ROLE {} PASSWORD {password}", quote(role));
        self.run_with_password(statement, password).await
    }

    /// Sends only the password's verifier, which is safe in the server's log, unless the server asks for the password.
    async fn run_with_password(&self, statement: impl Fn(String) -> String, password: &str) -> Result<(), SetupError> {
        let hashed = statement(escape_literal(&scram_sha_256(password.as_bytes())));
        match self.connection.client.batch_execute(&hashed).await {
            // Neon gives this refusal no code of its own.
            Err(error) if describe(&error).contains("plaintext") => {
                self.run(&statement(escape_literal(password))).await
            }
            done => Ok(done?),
        }
    }

    /// Makes a database that only its owner can connect to. It sorts text by bytes, as SQLite does.
    pub async fn make_database(&self, name: &str, owner: &str) -> Result<(), SetupError> {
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
        self.ensure(
            format!("REVOKE ALL ON DATABASE {database} FROM PUBLIC"),
            &format!(
                "NOT has_database_privilege('public', {}, 'CONNECT, CREATE')",
                escape_literal(name)
            ),
            format!("every role can still connect to `{name}`"),
        )
        .await
    }

    pub async fn mark_as_clusters(&self, database: &str) -> Result<(), SetupError> {
        let comment = escape_literal(CLUSTER_DATABASE_COMMENT);
        self.run(&format!("COMMENT ON DATABASE {} IS {comment}", quote(database)))
            .await
    }

    /// Up to PostgreSQL 14, every role may make tables in `public`, and only a superuser can change that.
    pub async fn close_public_schema(&self) -> Result<(), SetupError> {
        let is_closed = "NOT has_schema_privilege('public', 'public', 'CREATE')";
        // Once a superuser has closed it, another role's `REVOKE` is an error.
        if self.holds(is_closed).await? {
            return Ok(());
        }
        self.ensure(
            "REVOKE ALL ON SCHEMA public FROM PUBLIC".into(),
            is_closed,
            "plugins could share tables through the schema `public`".into(),
        )
        .await
    }

    /// Hands over any table of this database that is the administrator's, since the hosts could not use it.
    pub async fn give_tables_to(&self, role: &str) -> Result<(), SetupError> {
        let find = "SELECT string_agg(format('ALTER TABLE public.%I OWNER TO %I', tablename, $1), ';') FROM pg_tables
                    WHERE schemaname = 'public' AND tableowner = session_user HAVING count(*) > 0";
        match self.find(find, role).await? {
            Some(statements) => self.run(&statements).await,
            None => Ok(()),
        }
    }

    /// Makes a plugin's role, with a schema of the same name in this database.
    pub async fn make_schema(&self, login: &Login, cluster: &str) -> Result<(), SetupError> {
        self.make_role(&login.role, PLUGIN_ROLE_COMMENT, &login.password)
            .await?;
        self.set_password(&login.role, &login.password).await?;
        let name = &login.role;
        let (role, as_text, database) = (quote(name), escape_literal(name), quote(&self.database));
        self.run(&format!(
            "ALTER ROLE {role} RESET ALL; ALTER ROLE {role} IN DATABASE {database} RESET ALL;
             CREATE SCHEMA IF NOT EXISTS AUTHORIZATION {role}"
        ))
        .await?;
        self.ensure(
            format!("GRANT CONNECT, TEMPORARY ON DATABASE {database} TO {role}"),
            &format!("has_database_privilege({as_text}, current_database(), 'CONNECT')"),
            format!("`{name}` cannot connect to its database"),
        )
        .await?;
        self.require(
            &format!("pg_get_userbyid(nspowner) = {as_text} FROM pg_namespace WHERE nspname = {as_text}"),
            format!("the schema `{name}` belongs to another role"),
            format!("ALTER SCHEMA {role} OWNER TO {role}"),
        )
        .await?;
        self.require(
            &format!(
                "NOT has_database_privilege({as_text}, {}, 'CONNECT')",
                escape_literal(cluster)
            ),
            format!("`{name}` can connect to the cluster's own database"),
            format!("REVOKE ALL ON DATABASE {} FROM {role}", quote(cluster)),
        )
        .await
    }
}
