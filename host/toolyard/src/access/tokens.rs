//! OAuth access tokens: an outside issuer's, or the host's own.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolyard_net::Network;

use super::issuer::ClientDocuments;
use super::oauth::{OAuth, secure};
use super::{Issuer, Keyring, Refusal};
use crate::caller::Caller;
use crate::config::OAuthConfig;
use crate::error::Error;
use crate::storage::Storage;

/// The `issuer` that means this host.
const SELF: &str = "self";

/// `[http.oauth]`, ready for use.
pub(crate) enum Tokens {
    Outside(Box<OAuth>),
    Own(Arc<Issuer>),
}

pub(super) fn inconsistent(problem: &str) -> Error {
    Error::InconsistentAuth(format!("`[http.oauth]` {problem}"))
}

impl Tokens {
    /// `revoked` ends the calls that an outside issuer's tokens have let in.
    pub fn new(
        config: &OAuthConfig,
        site: Option<&str>,
        storage: Option<&Storage>,
        network: Arc<Network>,
        revoked: CancellationToken,
    ) -> Result<Self, Error> {
        let site = site.ok_or_else(|| {
            inconsistent("needs `public_url` under `[http]`, since tokens are issued for that address")
        })?;
        if config.issuer != SELF {
            return Ok(Self::Outside(Box::new(OAuth::new(config, site, network, revoked)?)));
        }
        let has_rights = !config.scopes.is_empty() || !config.roles.is_empty() || config.ask_for.is_some();
        if has_rights || config.audience.is_some() || config.rate.is_some() {
            return Err(inconsistent(
                r#"takes no `scopes`, `roles`, `ask_for`, `audience` or `rate` with `issuer = "self"`: a token has the scope and the rate of the key that signed in"#,
            ));
        }
        if secure(site).is_none() {
            return Err(inconsistent(
                "needs a `public_url` with https, or http on loopback, since people type their keys there",
            ));
        }
        let storage = storage
            .ok_or_else(|| inconsistent(r#"needs a home for `issuer = "self"`, since people sign in with its keys"#))?;
        let documents = (config.client_documents != Some(false)).then(|| ClientDocuments::new(site, network));
        Ok(Self::Own(Arc::new(Issuer::new(
            site,
            storage.store.clone(),
            documents,
        )?)))
    }

    pub fn issuer(&self) -> Option<&Arc<Issuer>> {
        match self {
            Self::Own(issuer) => Some(issuer),
            Self::Outside(_) => None,
        }
    }

    /// The document of RFC 8414, if the host is its own issuer.
    pub fn issuer_metadata(&self) -> Option<Value> {
        self.issuer().map(|issuer| issuer.metadata())
    }

    pub async fn reload(&self) -> Result<(), Error> {
        let Some(issuer) = self.issuer() else { return Ok(()) };
        issuer.reload().await
    }

    /// Returns `None` if the host is its own issuer.
    pub async fn check_with_outside_issuer(&self, token: &str) -> Option<Result<Arc<Caller>, Refusal>> {
        match self {
            Self::Outside(oauth) => Some(oauth.authenticate(token).await),
            Self::Own(_) => None,
        }
    }

    pub async fn problem_with_issuer(&self) -> Option<String> {
        match self {
            Self::Outside(oauth) => oauth.problem_with_issuer().await,
            Self::Own(_) => None,
        }
    }

    pub fn check_own(&self, token: &str, keyring: &Keyring) -> Option<Arc<Caller>> {
        self.issuer()?.authenticate(token, keyring)
    }
}
