//! What the store keeps of the sign-ins to one server, in the table `server_sign_ins`.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::MutexGuard;
use toolyard_client::oauth::{Challenge, Pending, Registration, Tokens};
use toolyard_sandbox::digest;
use toolyard_store::records::Value;
use toolyard_store::{Lock, Store};
use url::Url;

use super::SignIns;
use crate::error::Error;
use crate::keys::SIGN_INS_TABLE;
use crate::servers::Owner;

/// How long a browser has to come back.
const BROWSER_SECONDS: i64 = 600;
/// A client that was registered is used for new sign-ins this long, since issuers forget clients without a word.
const REGISTRATION_SECONDS: i64 = 24 * 3600;

/// Names a row.
#[derive(Clone, Copy)]
pub(super) enum Row<'a> {
    Account(&'a Owner),
    /// The operator's client with this id.
    Client(&'a str),
    /// The client that was registered for this redirect URI.
    Registered(&'a Url),
    /// The sign-in that a browser is away with, by its owner's tag. A new one takes its place.
    Browser(&'a str),
}

impl Row<'_> {
    fn key(self) -> String {
        match self {
            Self::Account(owner) => owner.key(),
            Self::Client(id) => format!("client:{id}"),
            Self::Registered(redirect) => format!("registered:{redirect}"),
            Self::Browser(tag) => format!("browser:{tag}"),
        }
    }

    /// The values of its two key columns.
    fn names_in(self, plugin: &str) -> Vec<Value> {
        vec![plugin.into(), Value::Text(self.key())]
    }

    fn expires(self) -> i64 {
        match self {
            Self::Account(_) | Self::Client(_) => i64::MAX,
            Self::Registered(_) => Timestamp::now().as_second() + REGISTRATION_SECONDS,
            Self::Browser(_) => Timestamp::now().as_second() + BROWSER_SECONDS,
        }
    }
}

/// One owner's standing with the server.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Account {
    /// The server that the tokens are for. If the config comes to name another, they are not sent there.
    url: String,
    pub tokens: Option<Tokens>,
    /// What the server said when it last refused, unless there has been a sign-in since.
    pub refusal: Option<Challenge>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct KnownClient {
    pub issuer: String,
    pub client: Registration,
    /// The scopes that it was registered for.
    pub scopes: Vec<String>,
}

/// A user's sign-in that a browser is away with.
#[derive(Deserialize, Serialize)]
pub(crate) struct Visit {
    pub user: String,
    /// Names the key that they signed in to the host with, if it was a key.
    pub key: Option<String>,
    /// The hash of the cookie that the browser got when it signed in to the host.
    cookie: String,
    pub pending: Pending,
}

impl SignIns {
    /// Keeps every other call, process and host from changing this server's tokens.
    pub(super) async fn lock(&self) -> Result<(Lock, MutexGuard<'_, ()>), Error> {
        let here = self.changing.lock().await;
        let everywhere = self
            .settings
            .store
            .lock(&format!("sign-in-{}", self.settings.plugin))
            .await?;
        Ok((everywhere, here))
    }

    pub(super) async fn read<T: DeserializeOwned>(&self, row: Row<'_>) -> Result<Option<T>, Error> {
        let find = "SELECT body FROM server_sign_ins WHERE server = ?1 AND owner = ?2 AND expires > ?3";
        let mut values = row.names_in(&self.settings.plugin);
        values.push(Timestamp::now().as_second().into());
        let rows = self.settings.store.read_records().await?.query(find, values).await?;
        let body = rows.first().map(|row| row.text(0)).transpose()?;
        Ok(body.and_then(|body| serde_json::from_str(body).ok()))
    }

    pub(super) async fn write(&self, row: Row<'_>, body: &(impl Serialize + Sync)) -> Result<(), Error> {
        let mut records = self.settings.store.edit_records(SIGN_INS_TABLE).await?;
        let now = Timestamp::now().as_second();
        records
            .query("DELETE FROM server_sign_ins WHERE expires <= ?1", vec![now.into()])
            .await?;
        let put = "INSERT INTO server_sign_ins VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (server, owner) DO UPDATE SET expires = ?3, body = ?4";
        let mut values = row.names_in(&self.settings.plugin);
        values.extend([row.expires().into(), Value::Text(json!(body).to_string())]);
        records.query(put, values).await?;
        Ok(records.commit().await?)
    }

    pub(super) fn account_with(&self, tokens: Tokens) -> Account {
        Account {
            url: self.settings.url.to_string(),
            tokens: Some(tokens),
            refusal: None,
        }
    }

    pub(super) async fn account(&self, owner: &Owner) -> Result<Account, Error> {
        let url = self.settings.url.to_string();
        let kept = self.read::<Account>(Row::Account(owner)).await?;
        Ok(kept.filter(|account| account.url == url).unwrap_or(Account {
            url,
            ..Account::default()
        }))
    }

    pub(super) async fn save(&self, owner: &Owner, account: &Account) -> Result<(), Error> {
        self.write(Row::Account(owner), account).await
    }

    /// Has the next sign-in register a new client.
    pub(super) async fn forget_registrations(&self) -> Result<(), Error> {
        let mut records = self.settings.store.edit_records(SIGN_INS_TABLE).await?;
        let delete = "DELETE FROM server_sign_ins WHERE server = ?1 AND owner LIKE 'registered:%'";
        records.query(delete, vec![(&*self.settings.plugin).into()]).await?;
        Ok(records.commit().await?)
    }

    /// Deletes an owner's rows, or with `None` all of a plugin's, and gives the tokens that were in them.
    pub async fn forget(store: &dyn Store, plugin: &str, owner: Option<&Owner>) -> Result<Vec<Tokens>, Error> {
        let mut records = store.edit_records(SIGN_INS_TABLE).await?;
        let rows = match owner {
            Some(owner) => {
                let runs = [Row::Account(owner), Row::Browser(&owner.tag())].map(|row| row.names_in(plugin));
                let delete = "DELETE FROM server_sign_ins WHERE server = ?1 AND owner = ?2 RETURNING body";
                records.query_each(delete, runs.into()).await?
            }
            None => {
                let delete = "DELETE FROM server_sign_ins WHERE server = ?1 RETURNING body";
                records.query(delete, vec![plugin.into()]).await?
            }
        };
        records.commit().await?;
        let accounts = rows
            .iter()
            .filter_map(|row| serde_json::from_str(row.text(0).ok()?).ok());
        Ok(accounts.filter_map(|account: Account| account.tokens).collect())
    }

    /// Keeps a user's sign-in until the browser that has `cookie` comes back, to any host of the cluster.
    pub async fn keep_for_browser(
        &self,
        user: &str,
        key: Option<String>,
        cookie: &str,
        pending: Pending,
    ) -> Result<(), Error> {
        let visit = Visit {
            user: user.into(),
            key,
            cookie: digest(cookie.as_bytes()),
            pending,
        };
        self.write(Row::Browser(&Owner::User(user.into()).tag()), &visit).await
    }

    /// Gives a user's sign-in back, once, to the browser that started it.
    pub async fn take_for_browser(&self, tag: &str, cookie: &str, query: &str) -> Result<Option<Visit>, Error> {
        let row = Row::Browser(tag);
        let is_its = |visit: &Visit| {
            visit.cookie == digest(cookie.as_bytes()) && Pending::state_in(query).as_ref() == Some(&visit.pending.state)
        };
        let Some(visit) = self.read(row).await?.filter(is_its) else {
            return Ok(None);
        };
        let mut records = self.settings.store.edit_records(SIGN_INS_TABLE).await?;
        let delete = "DELETE FROM server_sign_ins WHERE server = ?1 AND owner = ?2 RETURNING owner";
        let was_there = !records
            .query(delete, row.names_in(&self.settings.plugin))
            .await?
            .is_empty();
        records.commit().await?;
        Ok(Some(visit).filter(|_| was_there))
    }
}
