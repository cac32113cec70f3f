//! Telling clients of changes to what they may see.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::notification::{self, Interests};
use toolyard_protocol::{Id, Revision, RpcError, tasks};

use crate::caller::Caller;
use crate::catalog::Catalog;
use crate::link::{Link, Outbox, RequestContext};
use crate::servers::{Party, Unasked};
use crate::session::Session;
use crate::state::HostState;

const MAX_SUBSCRIBED_RESOURCES: usize = 256;
const MAX_URI_BYTES: usize = 2048;
const MAX_FOLLOWED_TASKS: usize = 64;
const TASK_PAUSE: Duration = Duration::from_millis(500);
/// How long a subscription waits to be made at a server, before it is acknowledged all the same.
const SERVER_TIME: Duration = Duration::from_secs(10);

fn may_see(catalog: &Catalog, caller: &Caller, uri: &str) -> bool {
    catalog
        .resource_for(uri, caller)
        .is_some_and(|item| item.is_visible_to(caller))
}

fn check_size(uris: &[String]) -> Result<(), RpcError> {
    let fits = uris.len() <= MAX_SUBSCRIBED_RESOURCES && uris.iter().all(|uri| uri.len() <= MAX_URI_BYTES);
    if !fits {
        return Err(RpcError::invalid_params(format!(
            "the limit is {MAX_SUBSCRIBED_RESOURCES} subscriptions, to URIs of {MAX_URI_BYTES} bytes"
        )));
    }
    Ok(())
}

/// If a resource is a server's, subscribes to it there until the handle is dropped, through every reload of the plugin.
async fn watch(
    host: &Arc<HostState>,
    party: &Party,
    uri: &str,
    audience: &broadcast::Sender<Unasked>,
) -> AbortOnDropHandle<()> {
    let (is_ready, ready) = oneshot::channel();
    let owned = (host.clone(), party.clone(), uri.to_owned(), audience.clone());
    let follow = async move {
        let (host, party, uri, audience) = &owned;
        let mut is_ready = Some(is_ready);
        let mut replaced = host.catalog.subscribe();
        loop {
            let item = host.catalog.listable().await.resource_for(uri, &party.caller).cloned();
            let item = item.filter(|item| item.is_visible_to(&party.caller));
            if let Some(proxy) = item.as_ref().and_then(|item| item.runtime.proxy()) {
                proxy.watch(party, uri, audience, &mut is_ready).await;
            }
            is_ready.take();
            _ = replaced.changed().await;
        }
    };
    let caller = party.caller.clone();
    let closing = host.lifecycle.closing.clone();
    let handle = AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! {
            () = follow => {}
            () = caller.ended() => {}
            () = closing.cancelled() => {}
        }
    }));
    _ = timeout(SERVER_TIME, ready).await;
    handle
}

/// `resources/subscribe`.
pub(crate) async fn subscribe(context: RequestContext<'_>, uri: &str) -> Result<(), RpcError> {
    let RequestContext { host, link, .. } = context;
    if !may_see(&*host.catalog.listable().await, &link.caller, uri) {
        return Err(RpcError::resource_not_found(uri));
    }
    let Some(session) = &link.session else { return Ok(()) };
    {
        let mut state = session.state();
        let mut uris = state.interests.resource_subscriptions.clone();
        uris.retain(|other| other != uri);
        uris.push(uri.into());
        check_size(&uris)?;
        state.interests.resource_subscriptions = uris;
    }
    let watching = watch(host, &context.party(), uri, session.unasked()).await;
    let mut state = session.state();
    // The client may have unsubscribed meanwhile.
    if state.interests.resource_subscriptions.iter().any(|other| other == uri) {
        state.watches.insert(uri.into(), watching);
    }
    Ok(())
}

/// `resources/unsubscribe`.
pub(crate) fn unsubscribe(link: &Link, uri: &str) {
    if let Some(session) = &link.session {
        let mut state = session.state();
        state.interests.resource_subscriptions.retain(|other| other != uri);
        state.watches.remove(uri);
    }
}

/// `subscriptions/listen`.
pub(crate) async fn listen(context: RequestContext<'_>, id: &Id, interests: &Interests) -> Result<Vec<u8>, RpcError> {
    let RequestContext { host, link, .. } = context;
    let outbox = link
        .outbox
        .as_ref()
        .ok_or_else(|| RpcError::invalid_request("listening needs a stream; send `Accept: text/event-stream`"))?;
    check_size(&interests.resource_subscriptions)?;
    let mut interests = interests.clone();
    interests.task_ids = own_tasks(context, &interests.task_ids).await?;
    // Any URI is acknowledged, since it may exist later. Scope is checked at each update.
    let own = Session::within(&context.host.lifecycle.closing);
    own.state().interests = interests.clone();
    let party = context.party();
    let watches = interests
        .resource_subscriptions
        .iter()
        .map(|uri| watch(host, &party, uri, own.unasked()));
    let _watches = join_all(Vec::from_iter(watches)).await;
    let relay = relay(host, &link.caller, outbox, Some(id), &own);
    let mut relay = std::pin::pin!(futures_util::future::maybe_done(relay));
    // The relay starts first, or a change made just after the acknowledgement could be missed.
    futures_util::future::poll_immediate(&mut relay).await;
    _ = outbox.send(notification::acknowledged(&interests, id)).await;
    let ended = link
        .session
        .as_ref()
        .map_or(&host.lifecycle.stopping, |session| &session.ended);
    tokio::select! {
        () = relay => {}
        () = ended.cancelled() => {}
        () = follow_tasks(context, outbox, id, &interests.task_ids) => {}
    }
    if link.headers.is_none() {
        _ = outbox.send(notification::cancelled(id)).await;
    }
    Ok(notification::subscription_ended(id))
}

/// Those of the tasks that are the caller's.
async fn own_tasks(context: RequestContext<'_>, ids: &[String]) -> Result<Vec<String>, RpcError> {
    if !ids.is_empty() && !context.meta.takes_tasks() {
        return Err(tasks::not_declared());
    }
    let mut own = Vec::new();
    for id in ids.iter().take(MAX_FOLLOWED_TASKS) {
        if let Ok(Some(_)) = context.host.tasks.get(id, &context.link.caller).await {
            own.push(id.clone());
        }
    }
    Ok(own)
}

/// Sends each task as it is, and again whenever it changes. Any host may be running it, so the store is asked.
async fn follow_tasks(context: RequestContext<'_>, outbox: &Outbox, subscription: &Id, ids: &[String]) {
    let mut followed: Vec<(&String, Vec<u8>)> = ids.iter().map(|id| (id, Vec::new())).collect();
    while !followed.is_empty() {
        for (id, sent) in std::mem::take(&mut followed) {
            let task = match context.host.tasks.get(id, &context.link.caller).await {
                Ok(Some(task)) => task,
                Ok(None) => continue,
                Err(_) => {
                    followed.push((id, sent));
                    continue;
                }
            };
            let message = task.changed(subscription);
            if message != sent {
                _ = outbox.send(message.clone()).await;
            }
            if !task.status.is_final() {
                followed.push((id, message));
            }
        }
        sleep(TASK_PAUSE).await;
    }
    std::future::pending().await
}

/// The notifications for something that a server has sent. After a gap, any resource may have changed.
fn notifications_for(heard: Result<Unasked, RecvError>, session: &Session, subscription: Option<&Id>) -> Vec<Vec<u8>> {
    let state = session.state();
    let updated = |uri: &str| notification::resource_updated(uri, subscription);
    match heard {
        Ok(Unasked::Updated(uri)) => vec![updated(&uri)],
        Ok(Unasked::OwnList(kind)) => vec![notification::list_changed(kind, subscription)],
        Ok(Unasked::Log(message)) if state.log_level.is_some_and(|wanted| message.level >= wanted) => {
            vec![notification::log(&message)]
        }
        Ok(Unasked::Log(_)) => Vec::new(),
        Err(_) => state
            .interests
            .resource_subscriptions
            .iter()
            .map(|uri| updated(uri))
            .collect(),
    }
}

/// A hash of each list as this caller sees it.
fn fingerprints(catalog: &Catalog, caller: &Caller) -> [(Kind, u64); 3] {
    [Kind::Tool, Kind::Resource, Kind::Prompt].map(|topic| {
        let mut hasher = DefaultHasher::new();
        for kind in Kind::ALL.into_iter().filter(|kind| kind.topic() == topic.topic()) {
            for item in catalog.shown(kind, caller) {
                (
                    item.rendered(Revision::NEWEST),
                    catalog.servers[item.server()].announcements[kind as usize],
                )
                    .hash(&mut hasher);
            }
        }
        (topic, hasher.finish())
    })
}

/// Sends what `session` is interested in, until the client, its credential or the host is gone.
pub(crate) async fn relay(
    host: &HostState,
    caller: &Caller,
    outbox: &Outbox,
    subscription: Option<&Id>,
    session: &Session,
) {
    let interests = || session.state().interests.clone();
    let mut unasked = session.unasked().subscribe();
    let mut replaced = host.catalog.subscribe();
    let mut updates = host.catalog.subscribe_to_resources();
    let relay = async {
        let mut due = Vec::new();
        let mut seen = fingerprints(&*host.catalog.listable().await, caller);
        loop {
            tokio::select! {
                _ = replaced.changed() => {
                    let before = std::mem::replace(&mut seen, fingerprints(&*host.catalog.listable().await, caller));
                    let changed = seen.iter().filter(|list| !before.contains(list) && interests().includes(list.0));
                    due.extend(changed.map(|(kind, _)| notification::list_changed(*kind, subscription)));
                }
                heard = unasked.recv() => due.extend(notifications_for(heard, session, subscription)),
                update = updates.recv() => {
                    let catalog = host.catalog.current();
                    let is_updated = |uri: &&String| match &update {
                        Ok((server, updated)) => {
                            ***uri == **updated && catalog.resource_for(uri, caller).is_some_and(|item| item.server() == server)
                        }
                        // Some updates were missed, so any resource may have changed.
                        Err(error) => matches!(error, RecvError::Lagged(_)),
                    };
                    let subscribed = interests().resource_subscriptions;
                    let visible = subscribed.iter().filter(is_updated).filter(|uri| may_see(&catalog, caller, uri));
                    due.extend(visible.map(|uri| notification::resource_updated(uri, subscription)));
                }
            }
            for message in due.drain(..) {
                outbox.send(message).await.ok()?;
            }
        }
    };
    tokio::select! {
        None::<()> = relay => {}
        () = outbox.closed() => {}
        () = caller.ended() => {}
        () = host.lifecycle.stopping.cancelled() => {}
    }
}
