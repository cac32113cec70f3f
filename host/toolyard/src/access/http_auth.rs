//! The settings that say who may call over HTTP.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolyard_net::Network;

use super::Refusal;
use super::tokens::Tokens;
use crate::caller::Caller;
use crate::config::{AnonymousConfig, Auth, HttpConfig};
use crate::error::Error;
use crate::rate::Limiter;
use crate::scope::Scope;
use crate::storage::Storage;

/// The `[http]` settings, ready for use. This value is replaced whole when they change.
pub(crate) struct HttpAuth {
    pub config: HttpConfig,
    pub tokens: Option<Tokens>,
    /// Whoever has no credential. Without `[http] anonymous`, they reach only public routes.
    pub anonymous: Arc<Caller>,
    /// Ends the calls and streams that these settings let in, once no settings that would admit them are left.
    revoke_on_replacement: Arc<DropGuard>,
}

impl HttpAuth {
    pub fn new(
        config: HttpConfig,
        storage: Option<&Storage>,
        network: Arc<Network>,
        previous: Option<&Self>,
    ) -> Result<Self, Error> {
        if config.auth == Auth::Forward && (config.oauth.is_some() || config.anonymous.is_none()) {
            let problem = r#"`auth = "forward"` admits everyone to the anonymous scope, so it needs `anonymous = { servers = [...] }` and no `[http.oauth]`"#;
            return Err(Error::InconsistentAuth(problem.into()));
        }
        let revoke_on_replacement = match previous.filter(|previous| previous.config.admits_as(&config)) {
            Some(previous) => previous.revoke_on_replacement.clone(),
            None => Arc::new(CancellationToken::new().drop_guard()),
        };
        let revoked = revoke_on_replacement.token().clone();
        let tokens = match &config.oauth {
            Some(oauth) => Some(Tokens::new(oauth, config.site(), storage, network, revoked.clone())?),
            None => None,
        };
        let (scope, rate) = match config.anonymous.clone() {
            Some(AnonymousConfig { servers, tools, rate }) => (Scope { servers, tools }, rate),
            None => (Scope::servers([""; 0]), None),
        };
        let limiter = Limiter::for_anonymous(rate)?.map(Arc::new);
        let anonymous = Arc::new(Caller {
            limiter,
            revoked,
            ..Caller::anonymous(scope)
        });
        Ok(Self {
            config,
            tokens,
            anonymous,
            revoke_on_replacement,
        })
    }

    /// Ends the calls that `self` let in, unless `next` admits the same callers. Waiting for `self` to be dropped is
    /// not enough, since requests in flight may hold it for long.
    pub fn hand_over_to(&self, next: &Self) {
        if !Arc::ptr_eq(&self.revoke_on_replacement, &next.revoke_on_replacement) {
            self.revoke_on_replacement.token().cancel();
        }
    }

    /// The `WWW-Authenticate` header for a refusal.
    pub fn challenge(&self, refusal: Refusal) -> String {
        let error = match refusal {
            Refusal::NoCredential | Refusal::KeysInDoubt | Refusal::IssuerAway => "",
            Refusal::WrongCredential => r#"error="invalid_token", "#,
            Refusal::InsufficientScope => r#"error="insufficient_scope", "#,
        };
        let Some((oauth, site)) = self.config.oauth.as_ref().zip(self.config.site()) else {
            return format!(r#"Bearer {error}realm="toolyard""#);
        };
        let scopes = oauth.scopes_to_ask_for().join(" ");
        let scopes = if scopes.is_empty() {
            scopes
        } else {
            format!(r#", scope="{scopes}""#)
        };
        format!(r#"Bearer {error}resource_metadata="{site}/.well-known/oauth-protected-resource/mcp"{scopes}"#)
    }

    /// The document of RFC 8414, if the host is its own issuer.
    pub fn issuer_metadata(&self) -> Option<Value> {
        self.tokens.as_ref()?.issuer_metadata()
    }

    /// The document of RFC 9728.
    pub fn resource_metadata(&self) -> Option<Value> {
        let (oauth, site) = self.config.oauth.as_ref().zip(self.config.site())?;
        let issuer = if self.issuer_metadata().is_some() {
            site
        } else {
            &oauth.issuer
        };
        let mut metadata = json!({
            "resource": format!("{site}/mcp"),
            "authorization_servers": [issuer],
            "bearer_methods_supported": ["header"],
        });
        // A client that finds no scope in the challenge asks for all of these.
        let scopes = oauth.scopes_to_ask_for();
        if !scopes.is_empty() {
            metadata["scopes_supported"] = scopes.into();
        }
        Some(metadata)
    }
}
