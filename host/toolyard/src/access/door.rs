//! Turns an HTTP request's credential into a caller.

use std::sync::Arc;

use http::HeaderValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolyard_sandbox::Network;

use super::Issuer;
use super::keys::TOKEN_PREFIX;
use super::oauth::{OAuth, secure};
use super::rate::Limiter;
use crate::config::{AnonymousConfig, Auth, HttpConfig};
use crate::host::Shared;
use crate::{Caller, Error, Home, Rate, Scope};

/// The `issuer` that means this host.
const SELF: &str = "self";

/// Why a request was not let in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    NoCredential,
    WrongCredential,
    InsufficientScope,
    /// The host cannot tell whether its keys are current.
    KeysInDoubt,
}

/// `[http]`, ready for use. It is replaced whole when that changes.
pub(crate) struct Door {
    pub config: HttpConfig,
    oauth: Option<OAuth>,
    pub issuer: Option<Arc<Issuer>>,
    /// Whoever has no credential. Without `[http] anonymous`, they reach only public routes.
    pub stranger: Arc<Caller>,
    /// Ends the calls and streams of those whom this door let in, once no door that would admit them is left.
    revoke_on_replacement: Arc<DropGuard>,
}

impl Door {
    pub fn new(
        config: HttpConfig,
        home: Option<&Home>,
        network: Arc<Network>,
        previous: Option<&Self>,
    ) -> Result<Self, Error> {
        if config.auth == Auth::Forward && (config.oauth.is_some() || config.anonymous.is_none()) {
            let problem = r#"`auth = "forward"` admits everyone to the anonymous scope, so it needs `anonymous = { servers = [...] }` and no `[http.oauth]`"#;
            return Err(Error::Invalid(problem.into()));
        }
        let revoke_on_replacement = match previous.filter(|previous| previous.config.admits_as(&config)) {
            Some(previous) => previous.revoke_on_replacement.clone(),
            None => Arc::new(CancellationToken::new().drop_guard()),
        };
        let revoked = revoke_on_replacement.token().clone();
        let invalid = |problem: &str| Err(Error::Invalid(format!("`[http.oauth]` {problem}")));
        let (oauth, issuer) = match (&config.oauth, config.site(), home) {
            (None, ..) => (None, None),
            (_, None, _) => {
                return invalid("needs `public_url` under `[http]`, since tokens are issued for that address");
            }
            (Some(oauth), Some(site), _) if oauth.issuer != SELF => {
                (Some(OAuth::new(oauth, site, network, revoked.clone())?), None)
            }
            (Some(oauth), ..) if !oauth.scopes.is_empty() || oauth.audience.is_some() => {
                return invalid(
                    r#"takes no `scopes` or `audience` with `issuer = "self"`: a token has the scope of the key that signed in"#,
                );
            }
            (_, Some(site), _) if secure(site).is_none() => {
                return invalid(
                    "needs a `public_url` with https, or http on loopback, since people type their keys there",
                );
            }
            (_, _, None) => {
                return invalid(r#"needs a home for `issuer = "self"`, since people sign in with its keys"#);
            }
            (_, Some(site), Some(home)) => (None, Some(Arc::new(Issuer::new(site, home, network)?))),
        };
        let (scope, rate) = match config.anonymous.clone() {
            Some(AnonymousConfig { servers, tools, rate }) => (Scope { servers, tools }, rate),
            None => (Scope::servers([""; 0]), None),
        };
        let limiter = Some(Arc::new(Limiter::new(rate.unwrap_or(Rate::ANONYMOUS), true)));
        let stranger = Arc::new(Caller { limiter, revoked: revoked.clone(), ..Caller::anonymous(scope) });
        Ok(Self { config, oauth, issuer, stranger, revoke_on_replacement })
    }

    /// Ends what `self` let in, unless `next` admits the same. Requests in flight may keep `self` for long.
    pub fn hand_over_to(&self, next: &Self) {
        if !Arc::ptr_eq(&self.revoke_on_replacement, &next.revoke_on_replacement) {
            self.revoke_on_replacement.token().cancel();
        }
    }

    pub async fn authenticate(&self, host: &Shared, header: Option<&HeaderValue>) -> Result<Arc<Caller>, Refusal> {
        let Some(header) = header else {
            return self.config.anonymous.as_ref().map(|_| self.stranger.clone()).ok_or(Refusal::NoCredential);
        };
        if self.config.auth == Auth::Forward {
            // The backend may be another Toolyard, so a token is ours only if we hold its id.
            host.key_changes.settled().await;
            if !host.keyring.is_trusted() {
                return Err(Refusal::KeysInDoubt);
            }
            if String::from_utf8_lossy(header.as_bytes()).split_whitespace().any(|word| host.keyring.holds_id_of(word))
            {
                return Err(Refusal::WrongCredential);
            }
            let identity = format!("forward:{}", hex::encode(Sha256::digest(header))).into();
            return Ok(Arc::new(Caller { identity, forwarded: Some(header.clone()), ..Caller::clone(&self.stranger) }));
        }
        let credential = header
            .to_str()
            .ok()
            .and_then(|text| text.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = credential.ok_or(Refusal::WrongCredential)?.1.trim();
        // A key may have been revoked a moment ago.
        if !host.key_changes.is_settled() {
            Box::pin(host.key_changes.settled()).await;
        }
        if let Some(caller) = host.keyring.authenticate(token) {
            return Ok(caller);
        }
        match &self.oauth {
            Some(oauth) if !token.starts_with(TOKEN_PREFIX) => Box::pin(oauth.authenticate(token)).await,
            // The key may have been made a moment ago.
            _ => {
                host.key_changes.settled().await;
                let refusal = if host.keyring.is_trusted() { Refusal::WrongCredential } else { Refusal::KeysInDoubt };
                let issued = || self.issuer.as_ref()?.authenticate(token, &host.keyring);
                host.keyring.authenticate(token).or_else(issued).ok_or(refusal)
            }
        }
    }

    /// The `WWW-Authenticate` header for a refusal.
    pub fn challenge(&self, refusal: Refusal) -> String {
        let error = match refusal {
            Refusal::NoCredential | Refusal::KeysInDoubt => "",
            Refusal::WrongCredential => r#"error="invalid_token", "#,
            Refusal::InsufficientScope => r#"error="insufficient_scope", "#,
        };
        let Some((oauth, site)) = self.config.oauth.as_ref().zip(self.config.site()) else {
            return format!(r#"Bearer {error}realm="toolyard""#);
        };
        let scopes = oauth.scopes.keys().map(String::as_str).collect::<Vec<_>>().join(" ");
        let scopes = if scopes.is_empty() { scopes } else { format!(r#", scope="{scopes}""#) };
        format!(r#"Bearer {error}resource_metadata="{site}/.well-known/oauth-protected-resource/mcp"{scopes}"#)
    }

    /// The document of RFC 9728.
    pub fn resource_metadata(&self) -> Option<Value> {
        let (oauth, site) = self.config.oauth.as_ref().zip(self.config.site())?;
        let issuer = if self.issuer.is_some() { site } else { &oauth.issuer };
        let mut metadata = json!({
            "resource": format!("{site}/mcp"),
            "authorization_servers": [issuer],
            "bearer_methods_supported": ["header"],
        });
        if !oauth.scopes.is_empty() {
            metadata["scopes_supported"] = oauth.scopes.keys().cloned().collect();
        }
        Some(metadata)
    }
}
