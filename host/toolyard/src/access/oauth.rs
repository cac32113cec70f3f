//! The host as an OAuth resource server.

mod claims;
mod issuer_keys;

use std::collections::HashMap;
use std::sync::Arc;

use claims::Claims;
use issuer_keys::{IssuerKeys, KeySet};
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use toolyard_net::Network;
use toolyard_protocol::json::excerpt;
use url::Url;

use super::Refusal;
use super::refusal_log::RefusalLog;
use super::tokens::inconsistent;
use crate::caller::Caller;
use crate::config::OAuthConfig;
use crate::error::Error;
use crate::rate::Limiter;

const MAX_REMEMBERED_TOKENS: usize = 10_000;
const CLOCK_SKEW_SECONDS: u64 = 30;

pub(crate) struct OAuth {
    config: OAuthConfig,
    audiences: Vec<String>,
    revoked: CancellationToken,
    keys: Arc<IssuerKeys>,
    verified: Mutex<Verified>,
    /// By the user, so that a new token brings no new allowance.
    limiters: Mutex<HashMap<String, Option<Arc<Limiter>>>>,
    refusals: RefusalLog,
}

/// The tokens that have been verified, by their hash. Checking a signature costs more than the rest of a call.
#[derive(Default)]
struct Verified {
    with: KeySet,
    callers: HashMap<[u8; 32], Arc<Caller>>,
}

/// Why a token is refused. The log says it, and the caller is told only that the token is not valid.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it is neither a key nor a JWT with a signature; have the provider issue JWT access tokens")]
    NoJwt,
    #[error("it is not signed with a key that the issuer publishes")]
    Signature,
    #[error("its `iss` is {0}, which is not the configured `issuer`")]
    Issuer(String),
    #[error("its `aud` is {0}; if that names this host, set `audience` to it")]
    Audience(String),
    #[error("it has expired")]
    Expired,
    #[error("its `nbf` is in the future; check this machine's clock")]
    Early,
    #[error("its claims are not usable: {0}")]
    Claims(String),
    #[error("it has the scopes {0} and the roles {1}, and none of them is under `[http.oauth]`")]
    NoRights(String, String),
    #[error("the issuer's keys cannot be fetched")]
    IssuerAway,
}

impl Fault {
    fn kind(&self) -> &'static str {
        match self {
            Self::NoJwt => "form",
            Self::Signature => "signature",
            Self::Issuer(_) => "issuer",
            Self::Audience(_) => "audience",
            Self::Expired => "expired",
            Self::Early => "early",
            Self::Claims(_) => "claims",
            Self::NoRights(..) => "rights",
            Self::IssuerAway => "away",
        }
    }

    fn refusal(&self) -> Refusal {
        match self {
            Self::NoRights(..) => Refusal::InsufficientScope,
            Self::IssuerAway => Refusal::IssuerAway,
            _ => Refusal::WrongCredential,
        }
    }
}

/// A claim as the log may show it.
fn quoted(claim: impl serde::Serialize) -> String {
    excerpt(&json!(claim).to_string(), 300).into()
}

/// Parses a URL that has TLS or is on loopback. Keys that are fetched in the clear could be anyone's.
pub(super) fn secure(url: &str) -> Option<Url> {
    Url::parse(url)
        .ok()
        .filter(|url| url.scheme() == "https" || url.scheme() == "http" && toolyard_net::loopback::is_loopback(url))
}

fn can_be_a_scope(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    !name.is_empty() && name.bytes().all(is_allowed)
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
        if config.scopes.is_empty() && config.roles.is_empty() {
            return Err(inconsistent(
                r#"needs `scopes`, to say what a token may call: scopes."mcp:tools" = { servers = ["*"] }"#,
            ));
        }
        let mut names = config.scopes.keys().chain(config.ask_for.iter().flatten());
        if let Some(odd) = names.find(|name| !can_be_a_scope(name)) {
            return Err(inconsistent(&format!("has `{odd}`, which cannot be an OAuth scope")));
        }
        if config.client_documents.is_some() {
            return Err(inconsistent(r#"takes `client_documents` only with `issuer = "self"`"#));
        }
        // A build without rate limits refuses a `rate` here, and not at the first token.
        Limiter::for_user(config.rate)?;

        Ok(Self {
            audiences: match &config.audience {
                Some(audience) => vec![audience.clone()],
                None => vec![format!("{site}/mcp"), site.into(), format!("{site}/")],
            },
            keys: IssuerKeys::new(&config.issuer, issuer, network),
            config: config.clone(),
            revoked,
            verified: Mutex::default(),
            limiters: Mutex::default(),
            refusals: RefusalLog::default(),
        })
    }

    pub async fn authenticate(&self, token: &str) -> Result<Arc<Caller>, Refusal> {
        self.check(token).await.map_err(|fault| {
            self.refusals
                .note(fault.kind(), format_args!("an OAuth token was refused: {fault}"));
            fault.refusal()
        })
    }

    /// Asks the issuer for its keys, and says why that fails, if it does.
    pub async fn problem_with_issuer(&self) -> Option<String> {
        self.keys.newest().await.err()
    }

    async fn check(&self, token: &str) -> Result<Arc<Caller>, Fault> {
        let hash: [u8; 32] = Sha256::digest(token).into();
        let keys = self.keys.known().await;
        let caller = match self.recall(&hash, &keys) {
            Some(caller) => caller,
            None => {
                let (claims, keys) = self.verify_with_newest(token, keys).await?;
                let caller = Arc::new(self.caller(claims)?);
                self.remember(hash, keys, caller.clone());
                caller
            }
        };
        if caller.has_expired() {
            return Err(Fault::Expired);
        }
        Ok(caller)
    }

    fn recall(&self, hash: &[u8; 32], keys: &KeySet) -> Option<Arc<Caller>> {
        let verified = self.verified.lock();
        let caller = verified.callers.get(hash)?;
        Arc::ptr_eq(&verified.with, keys).then(|| caller.clone())
    }

    fn remember(&self, hash: [u8; 32], keys: KeySet, caller: Arc<Caller>) {
        let mut verified = self.verified.lock();
        if verified.callers.len() >= MAX_REMEMBERED_TOKENS || !Arc::ptr_eq(&verified.with, &keys) {
            verified.callers.clear();
            verified.with = keys;
        }
        verified.callers.insert(hash, caller);
    }

    /// Fetches the issuer's keys again if `known` lacks the token's. Also returns the keys that it was checked with.
    async fn verify_with_newest(&self, token: &str, known: KeySet) -> Result<(Claims, KeySet), Fault> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| Fault::NoJwt)?;
        let is_key_known = header.kid.is_some() && known.iter().any(|jwk| jwk.common.key_id == header.kid);
        match self.verify(token, &header, &known) {
            Err(Fault::Signature) if !is_key_known => {
                let newest = self.keys.newest().await.map_err(|_| Fault::IssuerAway)?;
                Ok((self.verify(token, &header, &newest)?, newest))
            }
            verified => Ok((verified?, known)),
        }
    }

    fn verify(&self, token: &str, header: &Header, jwks: &[Jwk]) -> Result<Claims, Fault> {
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&self.audiences);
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
        let keys = jwks
            .iter()
            .filter(suits)
            .filter_map(|jwk| DecodingKey::from_jwk(jwk).ok())
            .filter(|key| key.family() != AlgorithmFamily::Hmac);
        for key in keys {
            let error = match jsonwebtoken::decode::<Claims>(token, &key, &validation) {
                Ok(token) if token.claims.sub.is_empty() => return Err(Fault::Claims("`sub` is empty".into())),
                Ok(token) => return Ok(token.claims),
                Err(error) => error,
            };
            // Claims are checked after the signature, so those that are quoted here are the issuer's own words.
            let claims = || jsonwebtoken::dangerous::insecure_decode_claims::<Claims>(token).unwrap_or_default();
            return Err(match error.kind() {
                ErrorKind::InvalidIssuer => Fault::Issuer(quoted(claims().iss)),
                ErrorKind::InvalidAudience => Fault::Audience(quoted(claims().aud)),
                ErrorKind::ExpiredSignature => Fault::Expired,
                ErrorKind::ImmatureSignature => Fault::Early,
                ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) | ErrorKind::Json(_) => {
                    Fault::Claims(quoted(error.to_string()))
                }
                _ => continue,
            });
        }
        Err(Fault::Signature)
    }

    fn caller(&self, claims: Claims) -> Result<Caller, Fault> {
        let (names, scopes): (Vec<_>, Vec<_>) = claims.rights(&self.config).into_iter().unzip();
        if scopes.is_empty() {
            return Err(Fault::NoRights(quoted(claims.scopes()), quoted(claims.roles())));
        }
        let identity = format!("oauth:{}", json!([claims.sub, claims.client_id, names]));
        Ok(Caller {
            label: claims.email.map(|email| ("email", excerpt(&email, 254).to_owned())),
            expires: Timestamp::from_second(claims.exp as i64).ok(),
            limiter: self.limiter_of(&claims.sub),
            revoked: self.revoked.clone(),
            ..Caller::new(Some(&format!("oauth:{}", claims.sub)), identity, scopes)
        })
    }

    fn limiter_of(&self, user: &str) -> Option<Arc<Limiter>> {
        let mut limiters = self.limiters.lock();
        if limiters.len() >= 2 * MAX_REMEMBERED_TOKENS {
            limiters.retain(|_, limiter| limiter.as_ref().is_some_and(|limiter| Arc::strong_count(limiter) > 1));
        }
        let new_limiter = || Limiter::for_user(self.config.rate).ok().flatten().map(Arc::new);
        limiters.entry(user.into()).or_insert_with(new_limiter).clone()
    }
}
