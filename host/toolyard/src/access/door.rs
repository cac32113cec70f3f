//! Turns an HTTP request's credential into a caller.

use std::sync::Arc;

use http::HeaderValue;
use sha2::{Digest, Sha256};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolyard_sandbox::Network;

use super::keys::TOKEN_PREFIX;
use super::oauth::OAuth;
use super::rate::Limiter;
use crate::config::{AnonymousConfig, Auth, HttpConfig};
use crate::host::Shared;
use crate::{Caller, Error, Rate, Scope};

/// Why a request was not let in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    NoCredential,
    WrongCredential,
    InsufficientScope,
}

/// `[http]`, ready for use. It is replaced whole when that changes.
pub(crate) struct Door {
    pub config: HttpConfig,
    pub oauth: Option<OAuth>,
    /// Whoever has no credential. Without `[http] anonymous`, they reach only public routes.
    pub stranger: Arc<Caller>,
    _revoke_on_replacement: DropGuard,
}

impl Door {
    pub fn new(config: HttpConfig, network: Arc<Network>) -> Result<Self, Error> {
        if config.auth == Auth::Forward && (config.oauth.is_some() || config.anonymous.is_none()) {
            let problem = r#"`auth = "forward"` admits everyone to the anonymous scope, so it needs `anonymous = { servers = [...] }` and no `[http.oauth]`"#;
            return Err(Error::Invalid(problem.into()));
        }
        let revoked = CancellationToken::new();
        let public_url = config.public_url.as_ref().map(|url| &url.0);
        let oauth =
            config.oauth.as_ref().map(|oauth| OAuth::new(oauth, public_url, network, revoked.clone())).transpose()?;
        let (scope, rate) = match config.anonymous.clone() {
            Some(AnonymousConfig { servers, tools, rate }) => (Scope { servers, tools }, rate),
            None => (Scope::servers([""; 0]), None),
        };
        let limiter = Some(Arc::new(Limiter::new(rate.unwrap_or(Rate::ANONYMOUS), true)));
        let stranger = Arc::new(Caller { limiter, revoked: revoked.clone(), ..Caller::anonymous(scope) });
        Ok(Self { config, oauth, stranger, _revoke_on_replacement: revoked.drop_guard() })
    }

    pub async fn authenticate(&self, host: &Shared, header: Option<&HeaderValue>) -> Result<Arc<Caller>, Refusal> {
        let Some(header) = header else {
            return self.config.anonymous.as_ref().map(|_| self.stranger.clone()).ok_or(Refusal::NoCredential);
        };
        if self.config.auth == Auth::Forward {
            // The backend may be another Toolyard, so a token is ours only if we hold its id.
            host.key_changes.settled().await;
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
        if let Some(caller) = host.keyring.authenticate(token) {
            return Ok(caller);
        }
        match &self.oauth {
            Some(oauth) if !token.starts_with(TOKEN_PREFIX) => Box::pin(oauth.authenticate(token)).await,
            // The key may have been made a moment ago.
            _ => {
                host.key_changes.settled().await;
                host.keyring.authenticate(token).ok_or(Refusal::WrongCredential)
            }
        }
    }

    /// The `WWW-Authenticate` header for a refusal.
    pub fn challenge(&self, refusal: Refusal) -> String {
        let error = match refusal {
            Refusal::NoCredential => "",
            Refusal::WrongCredential => r#"error="invalid_token", "#,
            Refusal::InsufficientScope => r#"error="insufficient_scope", "#,
        };
        format!("Bearer {error}{}", self.oauth.as_ref().map_or_else(|| r#"realm="toolyard""#.into(), OAuth::challenge))
    }
}
