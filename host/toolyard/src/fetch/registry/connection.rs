//! Requests to a registry: signing in, following redirects, and telling an outage from a refusal.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use docker_credential::DockerCredential;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use oci_spec::distribution::Reference;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;
use toolyard_net::{BoxError, Network};
use toolyard_protocol::json::excerpt;
use url::{Url, form_urlencoded};

use super::super::{docker_login, manifest};
use crate::error::Error;

const ANSWER_TIME: Duration = Duration::from_secs(30);
const UPLOAD_TIME: Duration = Duration::from_secs(3600);
const MAX_DOCUMENT_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 10;
const OTHER_MANIFESTS: &str =
    "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json";

pub(super) type Response = http::Response<Incoming>;

/// What a token is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Pull,
    Push,
}

/// A request that can be sent more than once.
#[derive(Clone)]
pub(super) struct Request {
    method: Method,
    url: Url,
    /// The body, with its type.
    content: Option<(&'static str, Bytes)>,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url,
            content: None,
        }
    }

    pub fn with_body(method: Method, url: Url, kind: &'static str, body: impl Into<Bytes>) -> Self {
        Self {
            method,
            url,
            content: Some((kind, body.into())),
        }
    }
}

pub(super) struct Connection {
    pub reference: Reference,
    base: Url,
    operation: Operation,
    network: Arc<Network>,
    /// Docker's stored login, or why that cannot be used.
    login: Result<Option<DockerCredential>, String>,
    authorization: Mutex<Option<String>>,
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

impl Connection {
    /// This blocks, since it may run one of Docker's credential helpers.
    pub fn new(reference: Reference, operation: Operation, plain_http: bool, network: Arc<Network>) -> Self {
        let scheme = if plain_http { "http" } else { "https" };
        let base = format!(
            "{scheme}://{}/v2/{}/",
            reference.resolve_registry(),
            reference.repository()
        );
        Self {
            base: base.parse().expect("the source's registry has been parsed as a host"),
            login: docker_login::stored_for(reference.registry()),
            authorization: Mutex::default(),
            reference,
            operation,
            network,
        }
    }

    /// The URL of something in the repository, such as one of its `blobs`.
    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        let mut path = url.path_segments_mut().expect("an HTTP URL has a path");
        path.pop_if_empty().extend(segments);
        drop(path);
        url
    }

    /// Where an answer to a request for `url` leads.
    pub fn location(&self, url: &Url, response: &Response) -> Result<Url, Error> {
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        location
            .and_then(|location| url.join(location).ok())
            .ok_or_else(|| self.failed("its answer has no usable `Location`"))
    }

    /// Sends a request, and signs in if the registry asks for that. An outage is an error, and any other status is not.
    pub async fn send(&self, request: Request) -> Result<Response, Error> {
        let (response, url) = self.follow(request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED || url.origin() != self.base.origin() {
            return Ok(response);
        }
        let authorization = self.answer_challenge(&response).await?;
        *self.authorization.lock() = Some(authorization);
        Ok(self.follow(request).await?.0)
    }

    /// Returns the last answer, with its URL. The credential goes only to the registry itself.
    async fn follow(&self, mut request: Request) -> Result<(Response, Url), Error> {
        for _ in 0..=MAX_REDIRECTS {
            let is_own = request.url.origin() == self.base.origin();
            let authorization = self.authorization.lock().clone().filter(|_| is_own);
            let response = self.send_once(&request, authorization).await?;
            if !response.status().is_redirection() {
                return Ok((response, request.url));
            }
            request.url = self.location(&request.url, &response)?;
        }
        Err(self.failed("it redirects too often"))
    }

    async fn send_once(&self, request: &Request, authorization: Option<String>) -> Result<Response, Error> {
        if request.url.scheme() != "https" && request.url.scheme() != self.base.scheme() {
            let origin = request.url.origin().ascii_serialization();
            return Err(self.failed(format!("it leads to {origin}, which is not HTTPS")));
        }
        let mut builder = http::Request::builder()
            .method(request.method.clone())
            .uri(request.url.as_str())
            .header(ACCEPT, format!("{}, {OTHER_MANIFESTS}, */*", manifest::MANIFEST));
        if let Some(authorization) = authorization {
            builder = builder.header(AUTHORIZATION, authorization);
        }
        let mut body = Bytes::new();
        if let Some((kind, content)) = &request.content {
            builder = builder
                .header(CONTENT_TYPE, *kind)
                .header(CONTENT_LENGTH, content.len());
            body = content.clone();
        }
        let time = if request.method == Method::PUT {
            UPLOAD_TIME
        } else {
            ANSWER_TIME
        };
        let built = builder.body(Full::new(body)).map_err(|error| self.failed(error))?;
        let response = timeout(time, self.network.send(built)).await;
        let response = response
            .map_err(|_| self.unreachable("it did not answer in time"))?
            .map_err(|error| self.unreachable(error))?;
        let status = response.status();
        let is_busy = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
        if is_busy || status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED {
            let host = request.url.authority();
            return Err(self.unreachable(format!("{host} answered {status}; try again later")));
        }
        Ok(response)
    }

    /// The `Authorization` header that a 401 calls for.
    async fn answer_challenge(&self, refusal: &Response) -> Result<String, Error> {
        let login = self.login.as_ref().ok().and_then(Option::as_ref);
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE).iter();
        let bearer = headers
            .flat_map(|header| http_auth::parse_challenges(header.to_str().unwrap_or_default()).unwrap_or_default())
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        let Some(challenge) = bearer else {
            return match login {
                Some(DockerCredential::UsernamePassword(user, password)) => Ok(basic(user, password)),
                _ => Err(self.refused()),
            };
        };
        let parameter = |wanted: &str| {
            let found = challenge
                .params
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| realm.parse().ok());
        let realm = realm.ok_or_else(|| self.failed("its challenge names no token service"))?;
        let token = self.token(realm, parameter("service"), login).await?;
        Ok(format!("Bearer {token}"))
    }

    async fn token(
        &self,
        mut realm: Url,
        service: Option<String>,
        login: Option<&DockerCredential>,
    ) -> Result<String, Error> {
        let actions = match self.operation {
            Operation::Pull => "pull",
            Operation::Push => "pull,push",
        };
        let mut fields = vec![("scope", format!("repository:{}:{actions}", self.reference.repository()))];
        fields.extend(service.map(|service| ("service", service)));
        let response = if let Some(DockerCredential::IdentityToken(token)) = login {
            // An identity token is an OAuth refresh token, which Azure's registry and others give in place of a password.
            let form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(fields)
                .extend_pairs([
                    ("grant_type", "refresh_token"),
                    ("refresh_token", token),
                    ("client_id", "toolyard"),
                ])
                .finish();
            let request = Request::with_body(Method::POST, realm, "application/x-www-form-urlencoded", form);
            self.send_once(&request, None).await?
        } else {
            let authorization = match login {
                Some(DockerCredential::UsernamePassword(user, password)) => Some(basic(user, password)),
                _ => None,
            };
            realm.query_pairs_mut().extend_pairs(fields);
            self.send_once(&Request::get(realm), authorization).await?
        };
        if !response.status().is_success() {
            return Err(self.refused());
        }
        let answer: Value = serde_json::from_slice(&self.read(response).await?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token
            .map(Into::into)
            .ok_or_else(|| self.failed("its token service gave no token"))
    }

    /// Reads a manifest, or some other small answer.
    pub async fn read(&self, response: Response) -> Result<Bytes, Error> {
        let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES);
        match timeout(ANSWER_TIME, body.collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                Err(self.failed(format!("its answer is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20)))
            }
            Ok(Err(error)) => Err(self.unreachable(error)),
            Err(_) => Err(self.unreachable("it did not finish its answer in time")),
        }
    }

    /// Turns any answer but a success into an error.
    pub async fn require_success(&self, response: Response) -> Result<Response, Error> {
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(self.refused()),
            StatusCode::NOT_FOUND => Err(Error::NotFound(format!(
                "the registry does not have oci://{}, or that version of it",
                self.reference.whole()
            ))),
            status => {
                let answer: Value = serde_json::from_slice(&self.read(response).await?).unwrap_or_default();
                let message = answer["errors"][0]["message"].as_str().unwrap_or("it gave no reason");
                Err(self.failed(format!("it answered {status}: {message}")))
            }
        }
    }

    fn refused(&self) -> Error {
        let (registry, whole) = (self.reference.registry(), self.reference.whole());
        let stored = match &self.login {
            Ok(_) => String::new(),
            Err(problem) => format!(" (Docker's credentials for it: {problem})"),
        };
        Error::Registry {
            problem: format!(
                "{registry} refused access to oci://{whole}{stored}; sign in with `docker login {registry}` or `oras login {registry}`"
            ),
            source: "access was refused".into(),
        }
    }

    pub fn failed(&self, cause: impl Into<BoxError>) -> Error {
        let source = cause.into();
        let registry = self.reference.registry();
        Error::Registry {
            problem: format!("the registry {registry} failed: {}", excerpt(&source.to_string(), 300)),
            source,
        }
    }

    pub fn unreachable(&self, cause: impl Into<BoxError>) -> Error {
        let source = cause.into();
        Error::Unreachable {
            registry: self.reference.registry().into(),
            cause: excerpt(&crate::error::innermost(&*source).to_string(), 300).into(),
            source,
        }
    }
}
