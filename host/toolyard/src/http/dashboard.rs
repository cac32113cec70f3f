//! The dashboard. It can change grants, so no MCP credential opens it: only a link from
//! `toolyard dashboard`, which proves access to the home.

mod api;
mod plugins;
mod sign_in;

use std::sync::Arc;

use http::header::SET_COOKIE;
use http::{Method, StatusCode};
use serde_json::json;
pub(super) use sign_in::Operators;

use super::{Answer, Refused, Site, Visit, body, pages};
use crate::journal::Counted;

impl Site {
    pub(super) async fn dashboard(self: &Arc<Self>, visit: Visit) -> Answer {
        let head = &visit.head;
        match head.uri.path().strip_prefix("/dashboard/") {
            None => Ok(pages::redirect("dashboard/")),
            Some(path) if path.starts_with("api/") => self.guard_api(visit).await,
            _ if head.method != Method::GET => Err(Refused::new(StatusCode::METHOD_NOT_ALLOWED, "use GET")),
            Some("sign-in") => self.sign_in(visit).await,
            Some("") => pages::asset("index.html"),
            Some(path) => pages::asset(path),
        }
    }

    async fn sign_in(&self, Visit { head, door, peer, .. }: Visit) -> Answer {
        self.throttle(&door.stranger, peer, 1)?;
        let token = head.uri.query().and_then(|query| query.strip_prefix("token=")).unwrap_or_default().to_owned();
        if !self.shared().with_home(move |_, home| Ok(home.redeem_link(&token))).await.unwrap_or_default() {
            self.count(Counted::FailedSignIn);
            let advice =
                "<p>A link works once, and for a few minutes. Run <code>toolyard dashboard</code> for a new one.</p>";
            return Ok(pages::page(StatusCode::FORBIDDEN, "page.css", "This link no longer works", advice));
        }
        self.shared().record_event("dashboard_signed_in", |entry| _ = entry.value("name", &peer));
        let is_https = self.is_https(&head, &door);
        let mut response = pages::redirect("./");
        response
            .headers_mut()
            .extend(self.operators.admit(is_https).try_into().ok().map(|cookie| (SET_COOKIE, cookie)));
        Ok(response)
    }

    fn is_https(&self, head: &http::request::Parts, door: &crate::access::Door) -> bool {
        let host = head.headers.get(http::header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let is_behind_https =
            |url: &url::Url| url.scheme() == "https" && url.host_str().is_some_and(|public| host.starts_with(public));
        let says_https = head.headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        self.tls.is_some() || says_https || door.config.public_url.as_ref().is_some_and(|url| is_behind_https(&url.0))
    }

    async fn guard_api(self: &Arc<Self>, visit: Visit) -> Answer {
        let signed_out = || Refused::new(StatusCode::UNAUTHORIZED, "sign in with a link from `toolyard dashboard`");
        let headers = &visit.head.headers;
        let csrf = self.operators.csrf_token(headers).ok_or_else(signed_out)?;
        let is_from_elsewhere =
            headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
        let has_token = headers
            .get("x-csrf-token")
            .is_some_and(|given| subtle::ConstantTimeEq::ct_eq(given.as_bytes(), csrf.as_bytes()).into());
        if is_from_elsewhere || visit.head.method != Method::GET && !has_token {
            return Err(Refused::new(
                StatusCode::FORBIDDEN,
                "this request did not come from the dashboard; reload the page",
            ));
        }
        let answer = match (&visit.head.method, &visit.head.uri.path()["/dashboard/api/".len()..]) {
            (&Method::GET, "session") => json!({
                "csrf": csrf,
                "home": self.shared().home.as_ref().map(|home| home.path().to_string_lossy()),
                "version": env!("CARGO_PKG_VERSION"),
            })
            .to_string(),
            (&Method::POST, "sign-out") => {
                self.operators.dismiss(headers);
                "{}".into()
            }
            _ => api::answer(&self.host, visit).await?,
        };
        Ok(pages::private(body::json(StatusCode::OK, answer.into_bytes())))
    }
}
