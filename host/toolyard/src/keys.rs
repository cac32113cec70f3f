//! Making and revoking keys.

use std::time::Duration;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::audit;
use crate::error::Error;
use crate::key_file::{Key, TOKEN_PREFIX, edit_keys, read_keys};
use crate::name::{is_plain_name, suggestion};
use crate::rate::Rate;
use crate::scope::Scope;
use crate::storage::Storage;
use crate::token::random_text;

/// The table of the sign-ins to remote servers.
pub(crate) const SIGN_INS_TABLE: &str = "server_sign_ins";

/// What that table calls a user.
pub(crate) fn sign_in_owner(user: &str) -> String {
    format!("user:{user}")
}

/// What a new key may do.
#[derive(Clone, Debug)]
pub struct NewKey {
    /// What the operator calls it.
    pub name: String,
    /// The user id of its calls; by default, its name.
    pub user: Option<String>,
    /// What it may call.
    pub scope: Scope,
    /// The plugins whose HTTP routes it may use.
    pub routes: Vec<String>,
    /// How long it lasts.
    pub lifetime: Option<Duration>,
    /// Its rate limit.
    pub rate: Option<Rate>,
}

impl NewKey {
    /// A key for every plugin, with no routes, expiry or rate limit.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            user: None,
            scope: Scope::all(),
            routes: Vec::new(),
            lifetime: None,
            rate: None,
        }
    }

    fn check(&self) -> Result<(), Error> {
        let is_label = |text: &str| {
            (1..=128).contains(&text.chars().count()) && text.trim() == text && !text.contains(char::is_control)
        };
        if !is_label(&self.name) || !self.user.as_deref().is_none_or(is_label) {
            return Err(Error::invalid_value(
                "a key's name and user are 1 to 128 characters, with no control characters or outer spaces",
            ));
        }
        if self.lifetime.is_some_and(|lifetime| lifetime.is_zero()) {
            return Err(Error::KeyExpiresAtOnce);
        }
        let is_special = self.name.eq_ignore_ascii_case("local") || self.name.to_lowercase().starts_with("oauth:");
        if is_special && self.user.is_none() {
            return Err(Error::KeyNeedsUser(self.name.clone()));
        }
        match self
            .scope
            .servers
            .iter()
            .chain(&self.routes)
            .find(|server| *server != "*" && !is_plain_name(server))
        {
            Some(odd) => Err(Error::NotAServer(odd.clone())),
            None => Ok(()),
        }
    }

    /// The key to store beside `others`, and its token.
    fn issue(self, others: &[Key]) -> Result<(Key, String), Error> {
        let created = Timestamp::now().round(jiff::Unit::Millisecond).unwrap_or_default();
        let expires = self.lifetime.map(|lifetime| created.checked_add(lifetime)).transpose();
        let expires = expires.map_err(|_| Error::invalid_value("that expiry is too far away"))?;
        if others.iter().any(|key| key.name == self.name) {
            return Err(Error::KeyExists(self.name));
        }
        let id = loop {
            let id = hex::encode(rand::random::<[u8; 4]>());
            if others.iter().all(|key| key.id != id) {
                break id;
            }
        };
        let token = format!("{TOKEN_PREFIX}{id}_{}", random_text());
        let key = Key {
            id,
            hash: hex::encode(Sha256::digest(&token)),
            user: self.user.unwrap_or_else(|| self.name.clone()),
            name: self.name,
            servers: self.scope.servers,
            tools: self.scope.tools,
            routes: self.routes,
            rate: self.rate,
            created,
            expires,
            last_used: None,
            was_seen_expired: false,
        };
        Ok((key, token))
    }
}

/// The keys of a home, or of its cluster. Running hosts follow each change, and the journal records it.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
/// # let folder = tempfile::tempdir()?;
/// use toolyard::{Home, Keys, NewKey, Storage};
///
/// let keys = Keys::of(&Storage::open(&Home::new(&folder)?)?);
/// let token = keys.create(NewKey::named("laptop")).await?;
/// assert!(token.contains(&keys.list().await?[0].id));
/// keys.revoke("laptop").await?;
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Keys {
    storage: Storage,
}

impl Keys {
    /// The keys in this storage.
    pub fn of(storage: &Storage) -> Self {
        Self {
            storage: storage.clone(),
        }
    }

    /// Every key.
    pub async fn list(&self) -> Result<Vec<Key>, Error> {
        read_keys(&*self.storage.store).await
    }

    /// Makes a key and returns its token, which cannot be had again.
    pub async fn create(&self, new: NewKey) -> Result<String, Error> {
        new.check()?;
        let add = |keys: &mut Vec<Key>| {
            let (key, token) = new.issue(keys)?;
            keys.push(key);
            Ok(token)
        };
        audit::attributed(&self.storage, edit_keys(&*self.storage.store, add)).await
    }

    /// Deletes the key with this name. If it was its user's last, their sign-ins to remote servers end too.
    pub async fn revoke(&self, name: &str) -> Result<(), Error> {
        let not_found = |keys: &[Key]| {
            let nearest = suggestion(name, keys.iter().map(|key| &*key.name));
            format!("there is no key named `{name}`{nearest}")
        };
        self.remove(|key| key.name == name, not_found).await
    }

    /// Deletes the key with this id, and never a newer one that has taken its name.
    pub(crate) async fn revoke_id(&self, id: &str) -> Result<(), Error> {
        let not_found = |_: &[Key]| "that key has been revoked already".into();
        self.remove(|key| key.id == id, not_found).await
    }

    async fn remove(
        &self,
        is_it: impl Fn(&Key) -> bool,
        not_found: impl FnOnce(&[Key]) -> String,
    ) -> Result<(), Error> {
        let remove = |keys: &mut Vec<Key>| {
            let Some(user) = keys.iter().find(|key| is_it(key)).map(|key| key.user.clone()) else {
                return Err(Error::NotFound(not_found(keys)));
            };
            keys.retain(|key| !is_it(key));
            Ok(Some(user).filter(|user| keys.iter().all(|key| key.user != *user)))
        };
        let without_keys = audit::attributed(&self.storage, edit_keys(&*self.storage.store, remove)).await?;
        // A provider's user goes on calling with its tokens, and had a key only to sign in to servers.
        if let Some(user) = without_keys.filter(|user| !user.starts_with("oauth:"))
            && let Err(error) = self.end_sign_ins(&user).await
        {
            tracing::warn!(
                "if {user} has signed in to a remote server, end that with `toolyard logout NAME --user {user}`: {error}"
            );
        }
        Ok(())
    }

    /// Whoever is next given a key with this user id must not get the last holder's accounts with it.
    async fn end_sign_ins(&self, user: &str) -> Result<(), Error> {
        let mut records = match self.storage.store.edit_records(SIGN_INS_TABLE).await {
            Err(toolyard_store::Error::NoSqlite) => return Ok(()),
            records => records?,
        };
        let delete = "DELETE FROM server_sign_ins WHERE owner = ?1 RETURNING server";
        let ended = records.query(delete, vec![(&*sign_in_owner(user)).into()]).await?;
        records.commit().await?;
        for row in &ended {
            audit::record_event(&self.storage, "server_signed_out", row.text(0)?, |entry| {
                entry.value("user", user);
            })
            .await;
        }
        Ok(())
    }
}
