//! Who is calling over HTTP, and what they may call.

mod http_auth;
#[cfg(feature = "oauth")]
mod issuer;
mod keyring;
#[cfg(feature = "oauth")]
mod oauth;
#[cfg(feature = "oauth")]
mod refusal_log;
#[cfg_attr(not(feature = "oauth"), path = "access/no_tokens.rs")]
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use http::HeaderValue;
pub(crate) use http_auth::HttpAuth;
#[cfg(feature = "oauth")]
pub(crate) use issuer::{Begun, Client, Denied, Issuer, Presented, SignIn, denied};
pub(crate) use keyring::Keyring;
use sha2::{Digest, Sha256};
use toolyard_net::Network;
use toolyard_store::Document;

use crate::caller::Caller;
use crate::changes::Changes;
use crate::config::{Auth, HttpConfig};
use crate::error::Error;
use crate::key_file::TOKEN_PREFIX;
use crate::storage::Storage;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Why a request was not let in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    NoCredential,
    WrongCredential,
    InsufficientScope,
    /// The host cannot tell whether its keys are current.
    KeysInDoubt,
    /// The host needs the outside issuer's keys to check the token, and cannot fetch them.
    IssuerAway,
}

/// A running host's keys and `[http]` settings.
pub(crate) struct Access {
    pub keyring: Keyring,
    pub key_changes: Changes,
    auth: ArcSwap<HttpAuth>,
    storage: Option<Storage>,
}

impl Access {
    /// With `is_watching`, each request also checks the keys' file for changes. A cluster has no such file.
    pub fn new(
        config: &HttpConfig,
        storage: Option<&Storage>,
        network: &Arc<Network>,
        is_watching: bool,
    ) -> Result<Self, Error> {
        let in_files = storage.filter(|storage| is_watching && !storage.is_in_cluster());
        Ok(Self {
            keyring: Keyring::new(storage.and_then(|storage| storage.store.trust_period())),
            key_changes: Changes::pending(in_files.map(|storage| storage.home.document(Document::Keys))),
            auth: ArcSwap::from_pointee(HttpAuth::new(config.clone(), storage, network.clone(), None)?),
            storage: storage.cloned(),
        })
    }

    pub fn auth(&self) -> Arc<HttpAuth> {
        self.auth.load_full()
    }

    /// Takes up new settings, and ends the calls of those whom they no longer admit.
    pub fn reconfigure(&self, config: &HttpConfig, network: &Arc<Network>) -> Result<(), Error> {
        let previous = self.auth();
        let next = Arc::new(HttpAuth::new(
            config.clone(),
            self.storage.as_ref(),
            network.clone(),
            Some(&previous),
        )?);
        self.auth.store(next.clone());
        previous.hand_over_to(&next);
        self.key_changes.report();
        Ok(())
    }

    /// Reads the keys again, and the sign-ins that have been ended.
    pub async fn reload(&self) -> Result<(), Error> {
        let Some(storage) = &self.storage else { return Ok(()) };
        let of_sign_ins = match &self.auth().tokens {
            Some(tokens) => tokens.reload().await,
            None => Ok(()),
        };
        // The keys are read even if that failed, since one may have been revoked.
        let of_keys = self.keyring.reload(storage).await;
        of_sign_ins.and(of_keys)
    }

    /// Reloads after each change that is reported, and keeps trying while that fails.
    pub async fn follow_changes(&self) {
        let is_shared = self.storage.as_ref().is_some_and(Storage::is_in_cluster);
        let mut has_failed = false;
        loop {
            tokio::select! {
                () = self.key_changes.next() => {}
                () = tokio::time::sleep(RETRY_PAUSE), if has_failed => {}
            }
            let seen = self.key_changes.seen();
            // Requests must not wait for a cluster's database while it is away. The follower task reads the keys when
            // it is back.
            let may_read = !is_shared || self.keyring.is_trusted();
            has_failed = may_read
                && self
                    .reload()
                    .await
                    .is_err_and(|error| !matches!(error, Error::Cluster(_)));
            self.key_changes.mark_handled(seen);
        }
    }

    /// The caller that a request's `Authorization` header stands for, under these settings.
    pub async fn authenticate(&self, auth: &HttpAuth, header: Option<&HeaderValue>) -> Result<Arc<Caller>, Refusal> {
        let Some(header) = header else {
            return if auth.config.anonymous.is_some() {
                Ok(auth.anonymous.clone())
            } else {
                Err(Refusal::NoCredential)
            };
        };
        if auth.config.auth == Auth::Forward {
            return Box::pin(self.admit_to_forward(auth, header)).await;
        }
        let token = bearer_token(header).ok_or(Refusal::WrongCredential)?;
        // A key may have been revoked a moment ago.
        if !self.key_changes.is_settled() {
            Box::pin(self.key_changes.settled()).await;
        }
        match self.keyring.authenticate(token) {
            Some(caller) => Ok(caller),
            None => Box::pin(self.authenticate_unknown(auth, token)).await,
        }
    }

    /// Checks a token that is not among the keys as they were last read.
    async fn authenticate_unknown(&self, auth: &HttpAuth, token: &str) -> Result<Arc<Caller>, Refusal> {
        if let Some(tokens) = auth.tokens.as_ref().filter(|_| !token.starts_with(TOKEN_PREFIX))
            && let Some(verdict) = tokens.check_with_outside_issuer(token).await
        {
            return verdict;
        }
        // The key may have been made a moment ago.
        self.key_changes.settled().await;
        let refusal = if self.keyring.is_trusted() {
            Refusal::WrongCredential
        } else {
            Refusal::KeysInDoubt
        };
        let issued = || auth.tokens.as_ref()?.check_own(token, &self.keyring);
        self.keyring.authenticate(token).or_else(issued).ok_or(refusal)
    }

    /// An anonymous caller whose header goes on to another service, unless it holds one of our own keys.
    async fn admit_to_forward(&self, auth: &HttpAuth, header: &HeaderValue) -> Result<Arc<Caller>, Refusal> {
        self.key_changes.settled().await;
        if !self.keyring.is_trusted() {
            return Err(Refusal::KeysInDoubt);
        }
        // The backend may be another Toolyard, so a token is ours only if we hold its id.
        if String::from_utf8_lossy(header.as_bytes())
            .split_whitespace()
            .any(|word| self.keyring.holds_id_of(word))
        {
            return Err(Refusal::WrongCredential);
        }
        let identity = format!("forward:{}", hex::encode(Sha256::digest(header))).into();
        Ok(Arc::new(Caller {
            identity,
            forwarded: Some(header.clone()),
            ..Caller::clone(&auth.anonymous)
        }))
    }
}

fn bearer_token(header: &HeaderValue) -> Option<&str> {
    let (scheme, token) = header.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
