//! The host as an OAuth resource server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use toolyard_net::{BoxError, Network};
use url::Url;

use super::Refusal;
use super::tokens::inconsistent;
use crate::caller::Caller;
use crate::config::OAuthConfig;
use crate::error::Error;

/// After this long the issuer's keys are fetched again, so that a withdrawn one stops working.
const KEYS_FRESH_FOR: Duration = Duration::from_secs(300);
/// Tokens with unknown key ids cannot make us fetch more often than this.
const FETCH_PAUSE: Duration = Duration::from_secs(1);
const MAX_REMEMBERED_TOKENS: usize = 10_000;
const CLOCK_SKEW_SECONDS: u64 = 30;

pub(crate) struct OAuth {
    config: OAuthConfig,
    issuer: Url,
    /// The public URL, without a trailing slash.
    site: String,
    network: Arc<Network>,
    revoked: CancellationToken,
    keys: Mutex<Keys>,
    last_attempt: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Keys {
    jwks: Arc<[Jwk]>,
    checked: Option<Instant>,
    /// The tokens that have been verified, by their hash. Checking a signature costs more than the rest of a call.
    verified: HashMap<[u8; 32], Arc<Caller>>,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: f64,
    email: Option<String>,
    #[serde(default)]
    scope: Value,
    #[serde(default)]
    scp: Value,
    #[serde(default)]
    client_id: Value,
}

/// Parses a URL that has TLS or is on loopback. Keys that are fetched in the clear could be anyone's.
pub(super) fn secure(url: &str) -> Option<Url> {
    Url::parse(url)
        .ok()
        .filter(|url| url.scheme() == "https" || url.scheme() == "http" && toolyard_net::loopback::is_loopback(url))
}

impl OAuth {
    pub fn new(
        config: &OAuthConfig,
        site: &str,
        network: Arc<Network>,
        revoked: CancellationToken,
    ) -> Result<Self, Error> {
        let issuer = secure(&config.issuer).ok_or_else(|| {
            inconsistent("needs an `issuer` that is \"self\", an https:// URL, or http:// on loopback")
        })?;
        if config.scopes.is_empty() {
            return Err(inconsistent(
                r#"needs `scopes`, to say what a token may call: scopes."mcp:tools" = { servers = ["*"] }"#,
            ));
        }
        if let Some(odd) = config.scopes.keys().find(|scope| {
            scope.is_empty()
                || !scope
                    .bytes()
                    .all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
        }) {
            return Err(inconsistent(&format!("has `{odd}`, which cannot be an OAuth scope")));
        }

        Ok(Self {
            config: config.clone(),
            issuer,
            site: site.into(),
            network,
            revoked,
            keys: Mutex::default(),
            last_attempt: None.into(),
        })
    }

    fn resource(&self) -> String {
        format!("{}/mcp", self.site)
    }

    fn fresh_keys(&self) -> Option<MutexGuard<'_, Keys>> {
        let keys = self.keys.lock();
        let is_fresh = keys.checked.is_some_and(|checked| checked.elapsed() < KEYS_FRESH_FOR);
        is_fresh.then_some(keys)
    }

    pub async fn authenticate(&self, token: &str) -> Result<Arc<Caller>, Refusal> {
        let hash: [u8; 32] = Sha256::digest(token).into();
        let remembered = self.fresh_keys().and_then(|keys| keys.verified.get(&hash).cloned());
        let caller = match remembered {
            Some(caller) => caller,
            None => {
                let claims = self.verified_claims(token).await.ok_or(Refusal::WrongCredential)?;
                let caller = Arc::new(self.caller(claims));
                self.remember(hash, caller.clone());
                caller
            }
        };
        if caller.has_expired() {
            return Err(Refusal::WrongCredential);
        }
        if caller.scopes.is_empty() {
            return Err(Refusal::InsufficientScope);
        }
        Ok(caller)
    }

    /// The claims of a valid token. The issuer's keys are fetched again if they are stale or lack the token's key.
    async fn verified_claims(&self, token: &str) -> Option<Claims> {
        let header = jsonwebtoken::decode_header(token).ok()?;
        let fresh = self.fresh_keys().map(|keys| keys.jwks.clone());
        if let Some(claims) = fresh.and_then(|jwks| self.verify(token, &header, &jwks)) {
            return Some(claims);
        }
        let is_key_known = header.kid.is_some()
            && self
                .fresh_keys()
                .is_some_and(|keys| keys.jwks.iter().any(|jwk| jwk.common.key_id == header.kid));
        if is_key_known {
            return None;
        }
        let jwks = self.refresh().await;
        self.verify(token, &header, &jwks)
    }

    fn remember(&self, hash: [u8; 32], caller: Arc<Caller>) {
        let mut keys = self.keys.lock();
        if keys.verified.len() >= MAX_REMEMBERED_TOKENS {
            keys.verified.clear();
        }
        keys.verified.insert(hash, caller);
    }

    fn verify(&self, token: &str, header: &jsonwebtoken::Header, jwks: &[Jwk]) -> Option<Claims> {
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[&self.config.issuer]);
        let audiences = match &self.config.audience {
            Some(audience) => vec![audience.clone()],
            None => vec![self.resource(), self.site.clone(), format!("{}/", self.site)],
        };
        validation.set_audience(&audiences);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;
        let suits = |jwk: &&Jwk| {
            let has_algorithm = jwk
                .common
                .key_algorithm
                .as_ref()
                .is_none_or(|algorithm| json!(algorithm) == json!(header.alg));
            has_algorithm
                && jwk.common.public_key_use != Some(PublicKeyUse::Encryption)
                && (header.kid.is_none() || jwk.common.key_id == header.kid)
        };
        // A published key is public, so it must never serve as a shared secret.
        let mut keys = jwks
            .iter()
            .filter(suits)
            .filter_map(|jwk| DecodingKey::from_jwk(jwk).ok())
            .filter(|key| key.family() != AlgorithmFamily::Hmac);
        keys.find_map(|key| jsonwebtoken::decode(token, &key, &validation).ok())
            .map(|token| token.claims)
            .filter(|claims: &Claims| !claims.sub.is_empty())
    }

    fn caller(&self, claims: Claims) -> Caller {
        let words = |claim: &Value| match claim {
            Value::Array(items) => items.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            other => other
                .as_str()
                .unwrap_or_default()
                .split(' ')
                .map(str::to_owned)
                .collect::<Vec<_>>(),
        };
        let held = [words(&claims.scope), words(&claims.scp)].concat();
        let (names, scopes): (Vec<_>, Vec<_>) = self
            .config
            .scopes
            .iter()
            .filter(|(name, _)| held.contains(name))
            .map(|(name, scope)| (name, scope.clone()))
            .unzip();
        let identity = format!("oauth:{}", json!([claims.sub, claims.client_id, names]));
        Caller {
            label: claims
                .email
                .map(|email| ("email", toolyard_protocol::json::excerpt(&email, 254).to_owned())),
            expires: Timestamp::from_second(claims.exp as i64).ok(),
            revoked: self.revoked.clone(),
            ..Caller::new(Some(&format!("oauth:{}", claims.sub)), identity, scopes)
        }
    }

    /// Fetches the issuer's keys. While the issuer cannot be reached, the old keys stay in use.
    async fn refresh(&self) -> Arc<[Jwk]> {
        let asked = Instant::now();
        let mut last_attempt = self.last_attempt.lock().await;
        // Waiting for the pause to end, instead of refusing, lets in the first token that is signed with a new key.
        if last_attempt.is_none_or(|last| last < asked) {
            let pause = last_attempt.map_or(Duration::ZERO, |last| FETCH_PAUSE.saturating_sub(last.elapsed()));
            tokio::time::sleep(pause).await;
            *last_attempt = Some(Instant::now());
            let fetched = self.fetch().await;
            if let Err(error) = &fetched {
                tracing::warn!("the keys of {} could not be fetched: {error}", self.config.issuer);
            }
            let mut keys = self.keys.lock();
            if let Ok(jwks) = fetched
                && *jwks != *keys.jwks
            {
                *keys = Keys {
                    jwks: jwks.into(),
                    ..Keys::default()
                };
            }
            keys.checked = Some(Instant::now());
        }
        self.keys.lock().jwks.clone()
    }

    async fn fetch(&self) -> Result<Vec<Jwk>, BoxError> {
        let get = async |url: Url| Ok::<Value, BoxError>(serde_json::from_slice(&self.network.get(&url).await?)?);
        let path = self.issuer.path().trim_end_matches('/');
        let metadata = match get(self.issuer.join(&format!("{path}/.well-known/openid-configuration"))?).await {
            Ok(metadata) => metadata,
            Err(_) => {
                get(self
                    .issuer
                    .join(&format!("/.well-known/oauth-authorization-server{path}"))?)
                .await?
            }
        };
        if metadata["issuer"] != *self.config.issuer {
            return Err(format!("it calls itself {}; set `issuer` to exactly that", metadata["issuer"]).into());
        }
        let jwks_uri = metadata["jwks_uri"]
            .as_str()
            .and_then(secure)
            .ok_or("its metadata has no https:// `jwks_uri`")?;
        let jwks = get(jwks_uri).await?;
        let keys = jwks["keys"].as_array().ok_or("its key set has no `keys`")?;
        // One key of an unknown kind must not make the others unusable.
        Ok(keys.iter().filter_map(|jwk| Jwk::deserialize(jwk).ok()).collect())
    }
}
