use std::time::Duration;

use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use toolyard_protocol::{Revision, RpcError};

use super::body::{self, Body};
use crate::access::Refusal;
use crate::dispatch::Reply;

/// A request that is turned away before any MCP message in it is handled.
pub(crate) struct Refused {
    status: StatusCode,
    message: String,
    header: Option<(HeaderName, HeaderValue)>,
}

impl Refused {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            header: None,
        }
    }

    pub fn with(self, name: HeaderName, value: &str) -> Self {
        Self {
            header: value.try_into().ok().map(|value| (name, value)),
            ..self
        }
    }

    pub fn unauthorized(refusal: Refusal, challenge: &str) -> Self {
        match refusal {
            Refusal::KeysInDoubt => return Self::keys_in_doubt(),
            Refusal::IssuerAway => {
                let message = "this host cannot fetch the keys of the token's issuer; try again soon";
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, message).with(RETRY_AFTER, "1");
            }
            Refusal::InsufficientScope => Self::new(
                StatusCode::FORBIDDEN,
                "the token has none of the scopes that this host accepts",
            ),
            _ => Self::new(
                StatusCode::UNAUTHORIZED,
                "a valid credential is needed, as `Authorization: Bearer <token>`",
            ),
        }
        .with(WWW_AUTHENTICATE, challenge)
    }

    pub fn unknown_path() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is nothing at this path; MCP is at /mcp")
    }

    pub fn keys_in_doubt() -> Self {
        let message = "this host cannot read its keys, or reach its cluster's database, so it cannot tell whether its \
            keys are current; try again soon";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message).with(RETRY_AFTER, "1")
    }

    pub fn too_many(wait: Duration) -> Self {
        let seconds = wait.as_secs_f64().ceil().max(1.0).to_string();
        Self::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!("too many requests; try again in {seconds} s"),
        )
        .with(RETRY_AFTER, &seconds)
    }
}

impl From<Refused> for Response<Body> {
    fn from(
        Refused {
            status,
            message,
            header,
        }: Refused,
    ) -> Self {
        let mut response = body::json(
            status,
            Reply::error(None, &RpcError::invalid_request(message), Revision::NEWEST).json,
        );
        response.headers_mut().extend(header);
        response
    }
}
