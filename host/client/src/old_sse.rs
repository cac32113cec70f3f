//! The HTTP+SSE transport of 2024-11-05: requests are posted, and all that the server sends comes by one stream.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Method};
use toolyard_sandbox::RedactedBody;
use url::Url;

use crate::Error;
use crate::endpoint::{Letter, Route, is_a_stream};
use crate::events::Events;
use crate::inbox::{Delivery, Inbox};
use crate::message::{Incoming, Outgoing};

/// One session, which lasts as long as its stream.
pub(crate) struct OldSse {
    route: Route,
    pub inbox: Arc<Inbox>,
    /// Where requests are posted.
    url: Url,
}

impl OldSse {
    pub async fn open(route: Route, inbox: Arc<Inbox>, forwarded: Option<&HeaderValue>) -> Result<Arc<Self>, Error> {
        let endpoint = route.endpoint.clone();
        let letter = Letter {
            method: Method::GET,
            url: &endpoint.url,
            headers: Vec::new(),
            body: Bytes::new(),
            forwarded,
        };
        let response = route.send(letter).await?;
        if !is_a_stream(&response) {
            return Err(Error::Malformed("something other than a stream"));
        }
        let mut body = response.into_body();
        let mut events = Events::default();
        let named = events.next(&mut body, endpoint.limit).await?;
        // The session's messages must not be led to another server, not even to one that is granted.
        let url = endpoint.url.join(named.trim()).ok();
        let url = url.filter(|url| url.origin() == endpoint.url.origin());
        let url = url.ok_or(Error::Malformed("an address for its messages that is not its own"))?;
        let session = Arc::new(Self { route, inbox, url });
        let reading = session.clone().read(events, body, forwarded.cloned());
        tokio::spawn(session.inbox.ended.clone().run_until_cancelled_owned(reading));
        Ok(session)
    }

    async fn read(self: Arc<Self>, mut events: Events, mut body: RedactedBody, forwarded: Option<HeaderValue>) {
        loop {
            let data = match events.next(&mut body, self.route.endpoint.limit).await {
                Ok(data) => data,
                Err(ending) => return self.inbox.end(&ending),
            };
            if let Some(message) = Incoming::parse(&data)
                && let Delivery::Asked(reply) = self.inbox.deliver(message, None).await
            {
                let this = self.clone();
                let forwarded = forwarded.clone();
                reply.send_with(async move |message| this.notify(message, forwarded.as_ref()).await);
            }
        }
    }

    pub async fn notify(&self, json: Vec<u8>, forwarded: Option<&HeaderValue>) -> Result<(), Error> {
        let letter = Letter {
            method: Method::POST,
            url: &self.url,
            headers: Vec::new(),
            body: json.into(),
            forwarded,
        };
        self.route.send(letter).await?;
        Ok(())
    }

    pub async fn exchange(&self, request: Outgoing<'_>) -> Result<String, Error> {
        let awaited = self.inbox.expect(&request)?;
        self.notify(request.json, request.forwarded).await?;
        awaited.answer().await
    }
}
