//! The operator's own sign-in to a remote server, and signing anyone out.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Map, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use toolyard_client::oauth::{Challenge, Pending};
use url::Url;

use super::Installer;
use crate::audit;
use crate::catalog::{PluginInfo, Source};
use crate::config::RuntimeKind;
use crate::error::Error;
use crate::http::pages;
use crate::name::PluginName;
use crate::servers::{Owner, Proxy, SignIns};

/// How long a person has to sign in.
const PATIENCE: Duration = Duration::from_secs(600);
/// How long the browser has to fetch the page that says how it went.
const PAGE_TIME: Duration = Duration::from_millis(200);

/// What to change in a plugin's `oauth` before signing in. What is left out stays as it is.
#[derive(Clone, Debug, Default)]
pub struct LoginOptions {
    /// A client that the issuer knows, or the URL of a document that describes one.
    pub client_id: Option<String>,
    /// The variable that holds that client's secret.
    pub client_secret_env: Option<String>,
    /// Whether to sign in as the client itself, with no person.
    pub client_credentials: bool,
    /// The scopes to ask for, in place of those that the server suggests.
    pub scopes: Vec<String>,
    /// The port that the browser comes back to.
    pub port: Option<u16>,
    /// Whether to put the tools that the server says are read-only into `read_only`.
    pub accept_read_only: bool,
}

/// A sign-in that waits for a person.
#[derive(Debug)]
#[non_exhaustive]
pub struct Login {
    /// What they must open in a browser.
    pub url: String,
    state: String,
    returned: mpsc::Sender<Return>,
}

impl Login {
    /// Takes the address that the browser has ended at, if that is on another machine and so cannot come back by
    /// itself. Says whether it is the answer to this sign-in.
    pub fn paste(&self, address: &str) -> bool {
        let (_, query) = address.trim().split_once('?').unwrap_or_default();
        let query = query.split('#').next().unwrap_or_default();
        Pending::state_in(query).as_ref() == Some(&self.state) && self.returned.try_send((query.into(), None)).is_ok()
    }
}

/// The query that a browser has come back with, and where to say how the sign-in went.
type Return = (String, Option<oneshot::Sender<bool>>);

impl Installer {
    async fn remote_proxy(&self, name: &PluginName) -> Result<Arc<Proxy>, Error> {
        let inspector = self.inspector()?;
        let plan = inspector.plan(name);
        let plan = plan.ok_or_else(|| Error::NotFound(format!("there is no plugin named `{name}`")))?;
        if let Source::Unusable(_, problem) = plan.source {
            return Err(Error::NotLoaded(problem));
        }
        if plan.source.kind() != RuntimeKind::Remote {
            return Err(Error::SignIn(format!(
                "{name} is not a remote server, so it has no sign-in"
            )));
        }
        inspector.proxy(plan).await
    }

    /// Writes the options to the config, unless the plugin could not load with them.
    async fn configure_sign_in(&self, name: &PluginName, options: &LoginOptions) -> Result<(), Error> {
        // What was given may be the secret itself, so it is not repeated.
        if options
            .client_secret_env
            .as_ref()
            .is_some_and(|variable| !is_set(variable))
        {
            let problem = "no variable of that name is set; give the name of the one that holds the client's secret";
            return Err(Error::SignIn(problem.into()));
        }
        self.remote_proxy(name).await?;
        let inspector = self.inspector()?;
        let mut settings = inspector.config.written_for(name);
        let before = settings.get("oauth").cloned();
        let mut oauth = before.clone().unwrap_or(json!({}));
        let changes = [
            ("client_id", options.client_id.as_ref().map(|id| json!(id))),
            (
                "client_secret",
                options
                    .client_secret_env
                    .as_ref()
                    .map(|variable| json!({ "env": variable })),
            ),
            (
                "client_credentials",
                Some(json!(true)).filter(|_| options.client_credentials),
            ),
            (
                "scopes",
                Some(json!(options.scopes)).filter(|_| !options.scopes.is_empty()),
            ),
            ("port", options.port.map(|port| json!(port))),
        ];
        for (key, value) in changes {
            if let Some(value) = value {
                oauth[key] = value;
            }
        }
        if before.as_ref() == Some(&oauth) {
            return Ok(());
        }
        settings.insert("oauth".into(), oauth.clone());
        let proxy = inspector.proxy(inspector.plan_with(name, settings)?).await?;
        // A server that has no sign-in must not be left set up for one.
        if let Some(sign_ins) = proxy.sign_ins().filter(|_| before.is_none()) {
            sign_ins
                .discover(&challenge_of(&proxy).await?.unwrap_or_default())
                .await?;
        }
        self.set_keys(name, Map::from_iter([("oauth".into(), oauth)])).await
    }

    /// Signs the operator in to a remote server. `show` is called if that needs a person.
    pub async fn login(
        &self,
        name: &PluginName,
        options: LoginOptions,
        show: impl FnOnce(Login),
    ) -> Result<PluginInfo, Error> {
        self.configure_sign_in(name, &options).await?;
        let proxy = self.remote_proxy(name).await?;
        let sign_ins = proxy
            .sign_ins()
            .ok_or_else(|| Error::Conflict(format!("{name} was changed meanwhile")))?;
        let challenge = challenge_of(&proxy).await?;
        if sign_ins.config().client_credentials {
            sign_ins.sign_in_as_client(challenge).await?;
        } else {
            sign_in_by_browser(sign_ins, challenge, show).await?;
        }
        self.record_sign_in("server_signed_in", name, Some("local")).await;
        self.describe_accepting(name, options.accept_read_only).await
    }

    /// `user` is `None` for everyone's.
    async fn record_sign_in(&self, kind: &str, plugin: &str, user: Option<&str>) {
        audit::record_event(&self.storage, kind, plugin, |entry| _ = entry.value("user", &user)).await;
    }

    /// Ends the sign-in of the operator, or of one user. Says whether there was one.
    pub async fn logout(&self, name: &PluginName, user: Option<&str>) -> Result<bool, Error> {
        let owner = user.map_or(Owner::Operator, |user| Owner::User(user.into()));
        Ok(self.sign_out(name, Some(&owner), user.or(Some("local"))).await? > 0)
    }

    /// Ends everyone's sign-ins to a remote server, and says how many there were.
    pub async fn logout_all(&self, name: &PluginName) -> Result<usize, Error> {
        self.sign_out(name, None, None).await
    }

    async fn sign_out(&self, name: &PluginName, owner: Option<&Owner>, user: Option<&str>) -> Result<usize, Error> {
        // Tokens must be removable whatever has become of the plugin's settings.
        let proxy = self.remote_proxy(name).await;
        let ended = match proxy.as_ref().ok().and_then(|proxy| proxy.sign_ins()) {
            Some(sign_ins) => sign_ins.sign_out(owner).await?,
            None => SignIns::forget(&*self.storage.store, name, owner).await?.len(),
        };
        if ended == 0 {
            proxy?;
        } else {
            self.record_sign_in("server_signed_out", name, user).await;
        }
        Ok(ended)
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some()
}

/// What the server says to a request that has no token, if it refuses that.
async fn challenge_of(proxy: &Proxy) -> Result<Option<Challenge>, Error> {
    let header = proxy.probe().await.map_err(|failure| Error::SignIn(failure.message))?;
    Ok(header.as_deref().map(Challenge::parse))
}

async fn sign_in_by_browser(
    sign_ins: &SignIns,
    challenge: Option<Challenge>,
    show: impl FnOnce(Login),
) -> Result<(), Error> {
    let port = sign_ins.config().port;
    let unusable = |error| Error::SignIn(format!("the port {port} cannot be listened on: {error}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;
    let redirect = Url::parse(&format!("http://{address}/callback")).map_err(Error::invalid_value)?;
    let (pending, url) = sign_ins.begin(&Owner::Operator, challenge, redirect, None).await?;

    let (returned, mut returns) = mpsc::channel::<Return>(1);
    let mut serving = JoinSet::new();
    serving.spawn(serve_callback(listener, pending.state.clone(), returned.clone()));
    show(Login {
        url: url.into(),
        state: pending.state.clone(),
        returned,
    });
    let Ok(Some((query, page))) = tokio::time::timeout(PATIENCE, returns.recv()).await else {
        return Err(Error::SignIn("nobody signed in within ten minutes".into()));
    };
    let outcome = sign_ins.finish(&Owner::Operator, pending, &query).await;
    if page.is_some_and(|page| page.send(outcome.is_ok()).is_ok()) {
        tokio::time::sleep(PAGE_TIME).await;
    }
    outcome
}

/// Any program or page on this machine can reach the port, so only a request with the right state counts.
async fn serve_callback(listener: TcpListener, state: String, returned: mpsc::Sender<Return>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let state = state.clone();
        let returned = returned.clone();
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let query = request.uri().query().unwrap_or_default().to_owned();
            let is_awaited = Pending::state_in(&query).as_ref() == Some(&state);
            let returned = returned.clone();
            async move {
                let (page, outcome) = oneshot::channel();
                let is_taken = is_awaited && returned.send((query, Some(page))).await.is_ok();
                let (status, text) = match is_taken {
                    true if outcome.await == Ok(true) => {
                        (StatusCode::OK, "You are signed in, and can close this page.")
                    }
                    true => (
                        StatusCode::BAD_REQUEST,
                        "Signing in has failed. Go back to where you started it, to see why.",
                    ),
                    false => (
                        StatusCode::NOT_FOUND,
                        "This is not the sign-in that Toolyard is waiting for.",
                    ),
                };
                Ok::<_, Infallible>(pages::typed(status, "text/plain; charset=utf-8", text))
            }
        });
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}
