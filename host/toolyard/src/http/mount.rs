//! Serving an axum router inside the host's own service.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tower_service::Service;

use super::body::{Body, Unread};
use super::detachable::Detachable;
use super::{Endpoint, HttpRequest, Mounted, Refused, pages};
use crate::access::HttpAuth;
use crate::caller::Caller;
use crate::state::HostState;

/// What a mounted route is told of its request, as an extension.
#[derive(Clone)]
pub(crate) struct RouteContext {
    endpoint: Arc<Endpoint>,
    pub peer: Option<IpAddr>,
    pub auth: Arc<HttpAuth>,
}

impl RouteContext {
    pub fn host(&self) -> &Arc<HostState> {
        &self.endpoint.host
    }

    pub fn is_tls(&self) -> bool {
        self.endpoint.tls.is_some()
    }

    /// The caller, if the application knows them without a credential of ours.
    pub async fn recognise(&self, head: &http::request::Parts) -> Option<Arc<Caller>> {
        self.endpoint.recognise(head).await.ok()?
    }

    /// Counts this request against the rate of its address.
    pub fn throttle_as_anonymous(&self) -> Result<(), Refused> {
        self.endpoint.throttle(&self.auth.anonymous, self.peer, 1)
    }

    /// Reads a request's body within `limit` and within the budget of `sender`, and then runs its route.
    pub async fn read_body(
        &self,
        request: Request,
        limit: usize,
        sender: &str,
        next: Next,
    ) -> Result<Response, Refused> {
        let (head, body) = Unread::within(request).into_parts();
        let (bytes, _permit) = body
            .read_up_to(limit, &self.endpoint.bodies, sender, self.auth.config.request_time)
            .await?;
        Ok(next.run(Request::from_parts(head, bytes.into())).await)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        pages::private(self.into()).into_response()
    }
}

/// The router's routes get their bodies through [`RouteContext::read_body`], which is what bounds them.
pub(crate) fn mount(router: axum::Router) -> Mounted {
    let router = router.layer(DefaultBodyLimit::disable());
    Mounted(Box::new(
        move |endpoint,
              HttpRequest {
                  head,
                  body,
                  peer,
                  auth,
                  connection,
              }| {
            // A change has several steps, and must not stop between two of them because the browser has left.
            let tasks = (!head.method.is_safe()).then(|| endpoint.host.lifecycle.tasks.clone());
            let mut request = http::Request::from_parts(head, body);
            // An application's own router may have left its path parameters here, and ours would be mixed with them.
            request.extensions_mut().clear();
            request.extensions_mut().insert(RouteContext { endpoint, peer, auth });
            let routed = router.clone().call(request);
            let answer = async move {
                let _connection = connection;
                let Ok(response) = routed.await;
                let (head, body) = response.into_parts();
                let whole = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
                http::Response::from_parts(head, Body::from(whole))
            };
            Box::pin(Detachable::new(answer, tasks))
        },
    ))
}
