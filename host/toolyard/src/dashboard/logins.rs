//! The operator's sign-in to a remote server, from the dashboard.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Extension, Path};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::api::{Operator, parse, reply};
use crate::catalog::Server;
use crate::config::RuntimeKind;
use crate::error::Error;
use crate::http::Answer;
use crate::install::{Login, LoginOptions};
use crate::name::PluginName;
use crate::servers::Owner;

/// The last sign-in that was started for each plugin. A newer one ends it.
#[derive(Default)]
pub(super) struct Logins(Mutex<HashMap<PluginName, Attempt>>);

struct Attempt {
    login: Option<Login>,
    /// It has none while a person is waited for.
    outcome: watch::Receiver<Option<Result<(), String>>>,
    _task: AbortOnDropHandle<()>,
}

/// Whether a remote server has a sign-in, and whether the operator has made it.
pub(super) async fn describe(server: &Server) -> Value {
    if server.plan.source.kind() != RuntimeKind::Remote {
        return Value::Null;
    }
    let config = server.plan.terms.config.oauth.as_ref();
    let is_signed_in = match server.runtime.as_ref().and_then(|runtime| runtime.proxy()?.sign_ins()) {
        Some(sign_ins) => sign_ins.is_signed_in(&Owner::Operator).await,
        None => false,
    };
    json!({
        "is_configured": config.is_some(),
        "is_signed_in": is_signed_in,
        "is_for_each_user": config.is_some_and(|config| config.is_for_each_user()),
    })
}

pub(super) async fn begin(
    Extension(operator): Extension<Operator>,
    Extension(logins): Extension<Arc<Logins>>,
    Path(name): Path<String>,
) -> Answer {
    let name: PluginName = name.parse()?;
    // An earlier one may hold the port that the issuer knows.
    logins.0.lock().remove(&name);
    let (show, shown) = oneshot::channel();
    let (report, outcome) = watch::channel(None);
    let plugin = name.clone();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        let show = |login| _ = show.send(login);
        let signed_in = operator.installer().login(&plugin, LoginOptions::default(), show).await;
        if signed_in.is_ok() {
            operator.host.catalog.restart(plugin);
            operator.host.catalog.reload().await;
        }
        report.send_replace(Some(signed_in.map(drop).map_err(|error| error.to_string())));
    }));
    let login: Option<Login> = shown.await.ok();
    let url = login.as_ref().map(|login| login.url.clone());
    if url.is_none() {
        let ended = outcome
            .clone()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|ended| ended.clone());
        ended.transpose().map_err(Error::SignIn)?;
    }
    logins.0.lock().insert(
        name,
        Attempt {
            login,
            outcome,
            _task: task,
        },
    );
    reply(json!({ "url": url }))
}

pub(super) async fn state(Extension(logins): Extension<Arc<Logins>>, Path(name): Path<String>) -> Answer {
    let outcome = logins
        .0
        .lock()
        .get(&*name)
        .map(|attempt| attempt.outcome.borrow().clone());
    reply(match outcome {
        None => json!({ "state": "none" }),
        Some(None) => json!({ "state": "waiting" }),
        Some(Some(Ok(()))) => json!({ "state": "done" }),
        Some(Some(Err(problem))) => json!({ "state": "failed", "problem": problem }),
    })
}

pub(super) async fn paste(Extension(logins): Extension<Arc<Logins>>, Path(name): Path<String>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct Pasted {
        address: String,
    }
    let Pasted { address } = parse(&body)?;
    let logins = logins.0.lock();
    let login = logins.get(&*name).and_then(|attempt| attempt.login.as_ref());
    if !login.is_some_and(|login| login.paste(&address)) {
        let problem = "that is not the whole address at which this sign-in ended; it has a ? and then a code";
        return Err(Error::SignIn(problem.into()).into());
    }
    reply(json!({}))
}

pub(super) async fn end(
    Extension(operator): Extension<Operator>,
    Extension(logins): Extension<Arc<Logins>>,
    Path(name): Path<String>,
) -> Answer {
    let name: PluginName = name.parse()?;
    logins.0.lock().remove(&name);
    operator.installer().logout(&name, None).await?;
    operator.applied(json!({})).await
}
