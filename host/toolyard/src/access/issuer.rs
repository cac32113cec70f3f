//! The host as its own OAuth authorization server. A person signs in with their key, and each
//! token stands for that key: it has the key's scope, and dies with it.

mod client_documents;
mod clients;
mod sign_ins;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) use client_documents::ClientDocuments;
pub(crate) use clients::Client;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(crate) use sign_ins::{Begun, Presented, SignIn};
use tokio_util::sync::CancellationToken;
use toolyard_store::{Document, LastKnown, Store};

use super::Keyring;
use super::refusal_log::RefusalLog;
use crate::caller::Caller;
use crate::error::Error;
use crate::token::random_text;

const ACCESS_SECONDS: i64 = 900;

pub(crate) struct Issuer {
    /// The public URL, without a trailing slash.
    pub site: String,
    store: Arc<dyn Store>,
    /// The keys that sign and check tokens. They are unset until the first reload.
    keys: OnceLock<(EncodingKey, DecodingKey)>,
    /// Without these, every client must register.
    documents: Option<ClientDocuments>,
    sign_ins: Mutex<SignIns>,
    pub refusals: RefusalLog,
    /// The last reload failed, which has been logged.
    is_failing: AtomicBool,
}

/// What this process knows of sign-ins, by their ids.
#[derive(Default)]
struct SignIns {
    /// Those whose code or refresh token was reused, until their access tokens expire.
    cancelled: HashSet<String>,
    /// What stops the calls and streams of each that is in use, with when its last access token expires.
    in_use: HashMap<String, (CancellationToken, i64)>,
}

impl SignIns {
    fn update(&mut self, cancelled: HashSet<String>) {
        for id in &cancelled {
            if let Some((revoked, _)) = self.in_use.remove(id) {
                revoked.cancel();
            }
        }
        self.cancelled = cancelled;
    }

    /// A token that is cancelled with the sign-in or with its key, unless the sign-in has ended already.
    fn admit(&mut self, access: &Access, key: &Caller) -> Option<CancellationToken> {
        if self.cancelled.contains(&access.sid) {
            return None;
        }
        // A key that is changed, or doubted for a while, gets a new token of its own.
        if let Some((revoked, expires)) = self.in_use.get_mut(&access.sid)
            && !revoked.is_cancelled()
        {
            *expires = access.exp.max(*expires);
            return Some(revoked.clone());
        }
        let now = Timestamp::now().as_second();
        self.in_use.retain(|_, (_, expires)| *expires >= now);
        let revoked = key.revoked.child_token();
        self.in_use.insert(access.sid.clone(), (revoked.clone(), access.exp));
        Some(revoked)
    }
}

/// An OAuth error: its code, and its description.
pub(crate) struct Denied(pub &'static str, pub String);

pub(crate) fn denied(code: &'static str, description: &str) -> Denied {
    Denied(code, description.into())
}

#[derive(Deserialize, Serialize)]
struct Access {
    iss: String,
    aud: String,
    /// Names the key.
    sub: String,
    /// Names the sign-in.
    sid: String,
    jti: String,
    exp: i64,
}

impl Issuer {
    pub fn new(site: &str, store: Arc<dyn Store>, documents: Option<ClientDocuments>) -> Result<Self, Error> {
        let issuer = Self {
            site: site.into(),
            store,
            keys: OnceLock::new(),
            documents,
            sign_ins: Mutex::default(),
            refusals: RefusalLog::default(),
            is_failing: false.into(),
        };
        if let LastKnown::Read(Some(secret)) = issuer.store.last_known(Document::TokenKey)? {
            issuer.parse_key(&secret)?;
        }
        Ok(issuer)
    }

    fn parse_key(&self, secret: &str) -> Result<(EncodingKey, DecodingKey), Error> {
        let keys = EncodingKey::from_secret(secret.as_bytes())
            .ok()
            .zip(DecodingKey::from_secret(secret.as_bytes()).ok());
        keys.filter(|_| secret.len() >= 48).ok_or_else(|| Error::Damaged {
            path: self.store.place_of(Document::TokenKey),
            problem: "is damaged; deleting it has everyone sign in again",
            source: None,
        })
    }

    /// Reads the signing key, and the sign-ins that any process has ended.
    pub async fn reload(&self) -> Result<(), Error> {
        let read = self.read().await;
        let was_failing = self.is_failing.swap(read.is_err(), Ordering::Relaxed);
        match &read {
            // A cluster's database that is away is reported by its follower.
            Ok(()) | Err(Error::Cluster(_)) => {}
            Err(_) if was_failing => {}
            Err(error) => tracing::error!("nobody can sign in, and this host keeps trying: {error}"),
        }
        read
    }

    async fn read(&self) -> Result<(), Error> {
        let cancelled = sign_ins::cancelled(&*self.store).await?;
        self.sign_ins.lock().update(cancelled);
        let secret = self
            .store
            .read_or_create(Document::TokenKey, format!("hs256:{}\n", random_text()))
            .await?;
        _ = self.keys.set(self.parse_key(&secret)?);
        Ok(())
    }

    pub fn is_ready(&self) -> bool {
        self.keys.get().is_some()
    }

    /// The document of RFC 8414.
    pub fn metadata(&self) -> Value {
        let site = &self.site;
        json!({
            "issuer": site,
            "authorization_endpoint": format!("{site}/oauth/authorize"),
            "token_endpoint": format!("{site}/oauth/token"),
            "registration_endpoint": format!("{site}/oauth/register"),
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
            "client_id_metadata_document_supported": self.documents.is_some(),
            "authorization_response_iss_parameter_supported": true,
        })
    }

    /// Refuses a request for a token that is meant for some other server.
    pub fn check_resource(&self, resource: Option<&str>) -> Result<(), Denied> {
        let is_ours = |resource: &str| {
            resource
                .trim_end_matches('/')
                .trim_end_matches("/mcp")
                .eq_ignore_ascii_case(&self.site)
        };
        if !resource.is_none_or(is_ours) {
            return Err(denied("invalid_target", "`resource` is not this server"));
        }
        Ok(())
    }

    fn sign(&self, claims: &impl Serialize) -> String {
        let (key, _) = self.keys.get().expect("its routes wait until it is ready");
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), claims, key).expect("HMAC signs any claims")
    }

    /// A secret that only this issuer can make, and that is the same whenever it is made from the same `seed`.
    fn derive_secret(&self, purpose: &str, seed: Value) -> String {
        let signed = self.sign(&json!({ "aud": purpose, "of": seed }));
        signed.rsplit('.').next().unwrap_or_default().into()
    }

    /// Checks a JWT and returns its claims. The audience keeps a client id from passing as an access token.
    fn open<T: DeserializeOwned>(&self, token: &str, audience: &str) -> Option<T> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_required_spec_claims(&["aud"]);
        validation.set_audience(&[audience]);
        validation.leeway = 0;
        jsonwebtoken::decode(token, &self.keys.get()?.1, &validation)
            .ok()
            .map(|token| token.claims)
    }

    fn audience(&self) -> String {
        format!("{}/mcp", self.site)
    }

    /// The answer of the token endpoint.
    fn tokens(&self, sign_in: &str, key: &str, refresh_token: &str) -> Value {
        let exp = Timestamp::now().as_second() + ACCESS_SECONDS;
        let access = Access {
            iss: self.site.clone(),
            aud: self.audience(),
            sub: key.into(),
            sid: sign_in.into(),
            jti: uuid::Uuid::new_v4().to_string(),
            exp,
        };
        json!({
            "access_token": self.sign(&access),
            "token_type": "Bearer",
            "expires_in": ACCESS_SECONDS,
            "refresh_token": refresh_token,
        })
    }

    pub fn authenticate(&self, token: &str, keyring: &Keyring) -> Option<Arc<Caller>> {
        let access: Access = self.open(token, &self.audience())?;
        let key = keyring.by_reference(&access.sub)?;
        let revoked = self.sign_ins.lock().admit(&access, &key)?;
        let expires = Timestamp::from_second(access.exp)
            .ok()
            .into_iter()
            .chain(key.expires)
            .min();
        // It was issued for MCP, so it has none of the key's routes.
        Some(Arc::new(Caller {
            routes: Vec::new(),
            expires,
            revoked,
            ..Caller::clone(&key)
        }))
    }
}
