//! The keys that an outside issuer publishes. They are fetched in a task of their own, so that an issuer that hangs
//! holds up only the tokens that cannot be checked without it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::Jwk;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use toolyard_net::{BoxError, Network};
use url::Url;

use super::secure;
use crate::error::innermost;

/// After this long the keys are fetched again, so that a withdrawn one stops working.
const FRESH_FOR: Duration = Duration::from_secs(300);
const RETRY_PAUSE: Duration = Duration::from_secs(10);
/// Tokens with unknown key ids cannot make us fetch more often than this.
const FETCH_PAUSE: Duration = Duration::from_secs(1);
const FETCH_TIME: Duration = Duration::from_secs(5);
/// How long a fetch of stale keys may hold up requests. After that they are checked with the keys that we have.
const STALE_WAIT: Duration = Duration::from_millis(500);

pub(super) type KeySet = Arc<[Jwk]>;

pub(super) struct IssuerKeys {
    /// The issuer as it must call itself.
    name: String,
    url: Url,
    network: Arc<Network>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It stays the same allocation for as long as the issuer publishes the same keys.
    keys: KeySet,
    fresh_until: Option<Instant>,
    /// Why the last fetch failed, if it did.
    problem: Option<String>,
    last_fetch: Option<Fetch>,
}

#[derive(Clone)]
struct Fetch {
    begins: Instant,
    ended: CancellationToken,
}

impl IssuerKeys {
    pub fn new(name: &str, url: Url, network: Arc<Network>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            url,
            network,
            state: Mutex::default(),
        })
    }

    /// The keys that we have, which are none before the first fetch.
    pub async fn known(self: &Arc<Self>) -> KeySet {
        let has_failed = {
            let state = self.state.lock();
            if state.fresh_until.is_none_or(|until| Instant::now() < until) {
                return state.keys.clone();
            }
            state.problem.is_some()
        };
        let fetch = self.start_fetch();
        if !has_failed {
            _ = timeout_at((fetch.begins + STALE_WAIT).into(), fetch.ended.cancelled()).await;
        }
        self.state.lock().keys.clone()
    }

    /// The keys that the issuer publishes now, or why it cannot be asked.
    pub async fn newest(self: &Arc<Self>) -> Result<KeySet, String> {
        let asked = Instant::now();
        loop {
            let fetch = self.start_fetch();
            fetch.ended.cancelled().await;
            let state = self.state.lock();
            if let Some(problem) = &state.problem {
                return Err(problem.clone());
            }
            // A fetch that was already under way may have missed a key that is only a moment old.
            if fetch.begins >= asked {
                return Ok(state.keys.clone());
            }
        }
    }

    /// Starts a fetch, or joins the one that is under way.
    fn start_fetch(self: &Arc<Self>) -> Fetch {
        let mut state = self.state.lock();
        let begins = match &state.last_fetch {
            Some(last) if !last.ended.is_cancelled() => return last.clone(),
            Some(last) => Instant::now().max(last.begins + FETCH_PAUSE),
            None => Instant::now(),
        };
        let ended = CancellationToken::new();
        let end_on_drop = ended.clone().drop_guard();
        let this = self.clone();
        tokio::spawn(async move {
            let _end_on_drop = end_on_drop;
            sleep_until(begins.into()).await;
            let silence = |_| Err(format!("it did not answer within {} seconds", FETCH_TIME.as_secs()).into());
            this.keep(timeout(FETCH_TIME, this.fetch()).await.unwrap_or_else(silence));
        });
        state.last_fetch.insert(Fetch { begins, ended }).clone()
    }

    /// While the issuer cannot be reached, the old keys stay in use.
    fn keep(&self, fetched: Result<Vec<Jwk>, BoxError>) {
        let mut state = self.state.lock();
        let pause = match fetched {
            Ok(keys) => {
                if *keys != *state.keys {
                    state.keys = keys.into();
                }
                state.problem = None;
                FRESH_FOR
            }
            Err(error) => {
                let problem = format!("the keys of {} could not be fetched: {}", self.name, innermost(&*error));
                if state.problem.is_none() {
                    tracing::warn!("{problem}");
                }
                state.problem = Some(problem);
                RETRY_PAUSE
            }
        };
        state.fresh_until = Some(Instant::now() + pause);
    }

    async fn fetch(&self) -> Result<Vec<Jwk>, BoxError> {
        let get = async |url: Url| Ok::<Value, BoxError>(serde_json::from_slice(&self.network.get(&url).await?)?);
        let path = self.url.path().trim_end_matches('/');
        let of_openid = self.url.join(&format!("{path}/.well-known/openid-configuration"))?;
        let of_oauth = self
            .url
            .join(&format!("/.well-known/oauth-authorization-server{path}"))?;
        let metadata = match get(of_openid).await {
            Ok(metadata) => metadata,
            Err(_) => get(of_oauth).await?,
        };
        if metadata["issuer"] != *self.name {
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
