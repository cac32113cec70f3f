//! Telling clients of changes to what they may see.

use std::hash::{DefaultHasher, Hash, Hasher};

use tokio::sync::broadcast::error::RecvError;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::notification::{self, Interests};
use toolyard_protocol::{Id, Revision, RpcError};

use crate::caller::Caller;
use crate::catalog::Catalog;
use crate::link::{Link, Outbox};
use crate::state::HostState;

const MAX_SUBSCRIBED_RESOURCES: usize = 256;
const MAX_URI_BYTES: usize = 2048;

fn may_see(catalog: &Catalog, caller: &Caller, uri: &str) -> bool {
    catalog.resource(uri).is_some_and(|item| item.is_visible_to(caller))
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

/// `resources/subscribe`.
pub(crate) async fn subscribe(host: &HostState, link: &Link, uri: &str) -> Result<(), RpcError> {
    if !may_see(&*host.catalog.listable().await, &link.caller, uri) {
        return Err(RpcError::resource_not_found(uri));
    }
    let Some(session) = &link.session else { return Ok(()) };
    let mut state = session.state();
    let mut uris = state.interests.resource_subscriptions.clone();
    uris.retain(|other| other != uri);
    uris.push(uri.into());
    check_size(&uris)?;
    state.interests.resource_subscriptions = uris;
    Ok(())
}

/// `resources/unsubscribe`.
pub(crate) fn unsubscribe(link: &Link, uri: &str) {
    if let Some(session) = &link.session {
        session
            .state()
            .interests
            .resource_subscriptions
            .retain(|other| other != uri);
    }
}

/// `subscriptions/listen`.
pub(crate) async fn listen(host: &HostState, link: &Link, id: &Id, interests: &Interests) -> Result<Vec<u8>, RpcError> {
    let outbox = link
        .outbox
        .as_ref()
        .ok_or_else(|| RpcError::invalid_request("listening needs a stream; send `Accept: text/event-stream`"))?;
    check_size(&interests.resource_subscriptions)?;
    // Any URI is acknowledged, since it may exist later. Scope is checked at each update.
    let relay = relay(host, &link.caller, outbox, Some(id), || interests.clone());
    let mut relay = std::pin::pin!(futures_util::future::maybe_done(relay));
    // The relay starts first, or a change made just after the acknowledgement could be missed.
    futures_util::future::poll_immediate(&mut relay).await;
    _ = outbox.send(notification::acknowledged(interests, id)).await;
    let ended = link
        .session
        .as_ref()
        .map_or(&host.lifecycle.stopping, |session| &session.ended);
    ended.run_until_cancelled(relay).await;
    if link.headers.is_none() {
        _ = outbox.send(notification::cancelled(id)).await;
    }
    Ok(notification::subscription_ended(id))
}

/// A hash of each list as this caller sees it.
fn fingerprints(catalog: &Catalog, caller: &Caller) -> [(Kind, u64); 3] {
    [Kind::Tool, Kind::Resource, Kind::Prompt].map(|topic| {
        let mut hasher = DefaultHasher::new();
        for kind in Kind::ALL.into_iter().filter(|kind| kind.topic() == topic.topic()) {
            for item in catalog.visible(kind, caller) {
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

/// Sends notifications until the client, its credential or the host is gone.
pub(crate) async fn relay(
    host: &HostState,
    caller: &Caller,
    outbox: &Outbox,
    subscription: Option<&Id>,
    interests: impl Fn() -> Interests,
) {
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
                update = updates.recv() => {
                    let catalog = host.catalog.current();
                    let is_updated = |uri: &&String| match &update {
                        Ok((server, updated)) => {
                            ***uri == **updated && catalog.resource(uri).is_some_and(|item| item.server() == server)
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
