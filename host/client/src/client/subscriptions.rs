//! Having a server tell of its changes. They go to the client's [`Listener`](crate::Listener).

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};
use toolyard_protocol::Method;
use toolyard_protocol::listing::Kind;

use super::{Client, Greeting, Request};
use crate::channel::in_background;
use crate::{Aside, Asides, Error};

/// The server tells of changes until this resolves, or is dropped.
pub type Subscription = BoxFuture<'static, ()>;

impl Client {
    /// Subscribes to the changes of the server's lists. Gives `None` if it tells of none.
    pub async fn follow_lists(self: &Arc<Self>) -> Result<Option<Subscription>, Error> {
        let greeting = self.greet(None).await?;
        let mut wanted = Map::new();
        for topic in Kind::ALL.map(Kind::topic) {
            if greeting.capabilities[topic]["listChanged"] == true {
                wanted.insert(format!("{topic}ListChanged"), true.into());
            }
        }
        if wanted.is_empty() {
            return Ok(None);
        }
        if greeting.is_modern {
            return self.listen(wanted.into()).await.map(Some);
        }
        greeting.listen().await;
        let channel = greeting.channel.clone();
        Ok(Some(Box::pin(async move { channel.ended().await })))
    }

    /// Subscribes to one resource. Gives `None` if the server has no subscriptions.
    pub async fn follow_resource(self: &Arc<Self>, uri: &str) -> Result<Option<Subscription>, Error> {
        let greeting = self.greet(None).await?;
        if greeting.capabilities["resources"]["subscribe"] != true {
            return Ok(None);
        }
        if greeting.is_modern {
            return self.listen(json!({ "resourceSubscriptions": [uri] })).await.map(Some);
        }
        self.send(&Request::new(Method::Subscribe, json!({ "uri": uri })))
            .await?;
        // Sending may have started a new session.
        let greeting = self.greet(None).await?;
        greeting.listen().await;
        *greeting.subscribed.lock().entry(uri.into()).or_default() += 1;
        let channel = greeting.channel.clone();
        let subscribed = (self.clone(), Arc::downgrade(&greeting), uri.to_owned());
        let leave = scopeguard::guard(subscribed, |(client, greeting, uri)| {
            if let Some(greeting) = greeting.upgrade() {
                client.unsubscribe(greeting, uri);
            }
        });
        Ok(Some(Box::pin(async move {
            let _leave = leave;
            channel.ended().await;
        })))
    }

    /// The session has one subscription to a resource for all who follow it, which ends with the last of them.
    fn unsubscribe(self: Arc<Self>, greeting: Arc<Greeting>, uri: String) {
        let mut subscribed = greeting.subscribed.lock();
        if let Some(count) = subscribed.get_mut(&uri).filter(|count| **count > 1) {
            *count -= 1;
            return;
        }
        subscribed.remove(&uri);
        drop(subscribed);
        let request = Request::new(Method::Unsubscribe, json!({ "uri": uri }));
        in_background(async move { self.exchange(&greeting.channel, false, &request).await });
    }

    /// Sends `subscriptions/listen`, and waits until the server has accepted it.
    async fn listen(self: &Arc<Self>, notifications: Value) -> Result<Subscription, Error> {
        let (asides, mut heard) = Asides::channel();
        let mut request = Request::new(Method::Listen, json!({ "notifications": notifications }));
        request.asides = Some(asides);
        let client = self.clone();
        let mut listening = Box::pin(async move { client.send(&request).await });
        loop {
            tokio::select! {
                ended = &mut listening => return Err(ended.err().unwrap_or_else(Error::session_ended)),
                Some(aside) = heard.recv() => if matches!(aside, Aside::Acknowledged) {
                    return Ok(Box::pin(async { _ = listening.await }));
                },
            }
        }
    }
}
