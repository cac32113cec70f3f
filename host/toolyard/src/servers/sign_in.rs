//! Signing in to a remote server. The tokens are the host's, and neither a caller nor a plugin sees them.

mod kept;
mod renewal;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use indexmap::map::Entry;
use kept::{Account, KnownClient, Row};
use tokio::sync::Mutex;
use tokio::time::timeout;
use toolyard_client::oauth::{self, Challenge, ClientProof, Discovery, Pending, Registration, Tokens};
use toolyard_net::NetGrant;
use url::Url;

use super::{Owner, SignInSettings};
use crate::config::SignInConfig;
use crate::error::Error;

const CONNECT_TIME: Duration = Duration::from_secs(10);

pub(crate) struct SignIns {
    settings: SignInSettings,
    /// Keeps this process's callers from each taking a connection to wait for the store's lock.
    changing: Mutex<()>,
}

impl From<oauth::Error> for Error {
    fn from(error: oauth::Error) -> Self {
        Self::SignIn(error.to_string())
    }
}

fn is_a_document(client_id: &str) -> bool {
    client_id.starts_with("https://")
}

impl SignIns {
    pub fn new(settings: SignInSettings) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
            settings,
            changing: Mutex::default(),
        }))
    }

    pub fn config(&self) -> &SignInConfig {
        &self.settings.config
    }

    fn proof(&self) -> ClientProof {
        ClientProof {
            secret: self.settings.client_secret.clone(),
        }
    }

    /// Whether the owner has tokens that the server has not found wanting.
    pub async fn is_signed_in(&self, owner: &Owner) -> bool {
        let account = self.account(owner).await;
        account.is_ok_and(|account| account.tokens.is_some() && account.refusal.is_none())
    }

    /// Finds the issuer. `challenge` is what the server answers a request with no token.
    pub async fn discover(&self, challenge: &Challenge) -> Result<Discovery, oauth::Error> {
        oauth::discover(&self.settings.outbound, &self.settings.url, challenge).await
    }

    /// The origins that signing in uses, each with whether the address rules let this plugin connect to it now.
    ///
    /// A grant by name reaches private addresses too, so one is made only for a host that has been seen to be public.
    pub async fn origins_in(&self, discovery: &Discovery) -> IndexMap<String, bool> {
        let mut origins = IndexMap::new();
        for url in &discovery.urls {
            if let Entry::Vacant(place) = origins.entry(NetGrant::narrowest_for(url)) {
                let connected = timeout(CONNECT_TIME, self.settings.outbound.connect(url)).await;
                place.insert(matches!(connected, Ok(Ok(_))));
            }
        }
        origins
    }

    /// The scopes to ask for: the usual ones, those that the owner has, and those that the server has missed.
    fn scopes_for(&self, account: &Account, discovery: &Discovery) -> Vec<String> {
        let usual = self.config().scopes.as_ref().unwrap_or(&discovery.scopes);
        let held = account.tokens.iter().flat_map(|tokens| &tokens.scopes);
        let missed = account.refusal.iter().filter(|_| account.tokens.is_some());
        let mut scopes = Vec::new();
        for scope in held.chain(usual).chain(missed.flat_map(|refusal| &refusal.scopes)) {
            if !scopes.contains(scope) {
                scopes.push(scope.clone());
            }
        }
        scopes
    }

    /// The operator's client. It belongs to the issuer that it was first used with, since another could collect its secret.
    async fn given_client(&self, client_id: &str, discovery: &Discovery) -> Result<Registration, Error> {
        let issuer = &discovery.issuer.issuer;
        let client = Registration::given(client_id);
        let row = Row::Client(client_id);
        match self.read::<KnownClient>(row).await? {
            Some(known) if known.issuer != *issuer => Err(Error::SignIn(format!(
                "the client `{client_id}` belongs to {}, and the server now names another issuer; if that is right, run \
                 `toolyard logout {} --all` and set `oauth.client_id` anew",
                known.issuer, self.settings.plugin
            ))),
            Some(_) => Ok(client),
            None => {
                let known = KnownClient {
                    issuer: issuer.clone(),
                    client: client.clone(),
                    scopes: Vec::new(),
                };
                self.write(row, &known).await?;
                Ok(client)
            }
        }
    }

    /// Who the host is to this issuer: the operator's client, one with a document, or one that it registers.
    async fn client(
        &self,
        discovery: &Discovery,
        redirect: &Url,
        scopes: &[String],
        own_document: Option<&str>,
    ) -> Result<Registration, Error> {
        let issuer = &discovery.issuer;
        let given = self.config().client_id.as_deref();
        if let Some(client_id) = given.filter(|client_id| !is_a_document(client_id) || self.proof().secret.is_some()) {
            return self.given_client(client_id, discovery).await;
        }
        if let Some(document) = given.or(own_document).filter(|_| issuer.reads_client_documents()) {
            return Ok(Registration::given(document));
        }
        let row = Row::Registered(redirect);
        let scopes = issuer.scopes_to_ask(scopes);
        if let Some(known) = self.read::<KnownClient>(row).await?
            && known.issuer == issuer.issuer
            && scopes.iter().all(|scope| known.scopes.contains(scope))
        {
            return Ok(known.client);
        }
        let client = Registration::register(&self.settings.outbound, issuer, redirect, &scopes).await?;
        let client = client.ok_or_else(|| {
            Error::SignIn(format!(
                "{} registers no clients by itself; make one there whose redirect URI is {redirect}, and set \
                 `oauth.client_id` under [plugins.{}]",
                issuer.issuer, self.settings.plugin
            ))
        })?;
        let known = KnownClient {
            issuer: issuer.issuer.clone(),
            client: client.clone(),
            scopes,
        };
        self.write(row, &known).await?;
        Ok(client)
    }

    /// Starts a sign-in whose browser comes back to `redirect`, and gives the address to open.
    ///
    /// `own_document` is the URL at which the host describes itself, if it has one.
    pub async fn begin(
        &self,
        owner: &Owner,
        challenge: Option<Challenge>,
        redirect: Url,
        own_document: Option<&str>,
    ) -> Result<(Pending, Url), Error> {
        let account = self.account(owner).await?;
        let challenge = challenge.or(account.refusal.clone()).unwrap_or_default();
        let discovery = self.discover(&challenge).await?;
        let scopes = self.scopes_for(&account, &discovery);
        let client = self.client(&discovery, &redirect, &scopes, own_document).await?;
        Ok(Pending::begin(
            &self.settings.outbound,
            discovery,
            client,
            redirect,
            scopes,
        )?)
    }

    /// Ends a sign-in with the query that the browser has come back with, and keeps the tokens.
    pub async fn finish(&self, owner: &Owner, pending: Pending, query: &str) -> Result<(), Error> {
        let tokens = pending.finish(&self.settings.outbound, &self.proof(), query).await?;
        let _lock = self.lock().await?;
        self.save(owner, &self.account_with(tokens)).await
    }

    /// Gets a token for the client itself.
    async fn client_tokens(&self, account: &Account, challenge: &Challenge) -> Result<Tokens, Error> {
        let discovery = self.discover(challenge).await?;
        let client_id = self.config().client_id.as_deref().unwrap_or_default();
        let client = self.given_client(client_id, &discovery).await?;
        let scopes = self.scopes_for(account, &discovery);
        Ok(Tokens::of_client(&self.settings.outbound, discovery, client, &self.proof(), scopes).await?)
    }

    /// Gets the operator's token from the client's own credentials.
    pub async fn sign_in_as_client(&self, challenge: Option<Challenge>) -> Result<(), Error> {
        let _lock = self.lock().await?;
        let account = self.account(&Owner::Operator).await?;
        let tokens = self.client_tokens(&account, &challenge.unwrap_or_default()).await?;
        self.save(&Owner::Operator, &self.account_with(tokens)).await
    }

    /// Forgets one owner's tokens, or with `None` all that is kept for this server. Returns how many sign-ins that was.
    pub async fn sign_out(&self, owner: Option<&Owner>) -> Result<usize, Error> {
        let lock = self.lock().await?;
        let ended = Self::forget(&*self.settings.store, &self.settings.plugin, owner).await?;
        drop(lock);
        let count = ended.len();
        for tokens in ended {
            if let Err(error) = tokens.revoke(&self.settings.outbound, &self.proof()).await {
                let plugin = &*self.settings.plugin;
                tracing::warn!(
                    server = plugin,
                    "a token of {plugin} is forgotten, but was not revoked: {error}"
                );
            }
        }
        Ok(count)
    }
}
