//! Outgoing `wasi:http`.

mod body;

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Request, Response};
use toolyard_net::{NetGrant, NetworkError};
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::HttpError;
use wasmtime_wasi_http::p2::bindings::http::outgoing_handler;
use wasmtime_wasi_http::p2::types::HostOutgoingRequest;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks, WasiHttpView};

use crate::Failure;
use crate::gate::Gate;
use crate::instance::State;
use crate::outbound::{self, CountedClient, CountedConnector, Redactor};

type Sending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// Checks and sends an instance's requests. Redirects are left to the guest, so that each hop
/// comes through here.
pub(crate) struct Hooks {
    gate: Arc<Gate>,
    pub forwarded: Option<HeaderValue>,
}

impl Hooks {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, forwarded: None }
    }

    /// Applies every rule that needs no address, and returns the origin, what to hide from the response,
    /// and whether the request may change something.
    fn authorize(&self, request: &mut Request<WasiBody>) -> Result<(String, Redactor, bool), Failure> {
        let name = &self.gate.settings.name;
        let grants = &self.gate.settings.grants;
        let url = outbound::check_target(name, &grants.net, request)?;
        let method = request.method().clone();
        let is_overridden = ["x-http-method-override", "x-http-method", "x-method-override"]
            .iter()
            .any(|header| request.headers().contains_key(*header));
        let is_safe = matches!(method, Method::GET | Method::HEAD | Method::OPTIONS) && !is_overridden;
        let writable = self.gate.is_writable();
        if !(is_safe || writable || method == Method::POST && grants.post_reads && !is_overridden) {
            let denial = Failure::read_only(name, format_args!("send a {method} request"));
            let remedy = format!("if its API reads by POST, set `plugins.{name}.post_reads = true` in toolyard.toml");
            return Err(match method {
                Method::POST => denial.with_note(&remedy),
                _ => denial.quoting(method.as_str()),
            });
        }
        let origin = NetGrant::narrowest_for(&url);
        let redactor = outbound::attach(name, &grants.secrets, url, self.forwarded.as_ref(), request)?;
        Ok((origin, redactor, writable && !is_safe))
    }
}

impl WasiHttpHooks for Hooks {
    /// The HTTP client sets `Host` from the URL that was checked.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        mut request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Sending<()>,
    ) -> Sending<(Response<WasiBody>, Sending<()>)> {
        let gate = self.gate.clone();
        let authorized = self.authorize(&mut request).map_err(|denial| gate.deny(denial));
        let request = request.map(|inner| body::Bounded::request(inner, &gate));
        Box::new(async move {
            let (origin, redactor, may_change) = authorized.map_err(|_| Error::HttpRequestDenied)?;
            gate.confirm().await.map_err(|_| Error::HttpRequestDenied)?;
            let settings = &gate.settings;
            let options = options.unwrap_or_default();
            let at_most = |wait: Option<Duration>| wait.unwrap_or(Duration::MAX).min(settings.limits.time);
            let client = client(&gate).map_err(|error| Error::InternalError(Some(error.to_string())))?;
            let attempt = if may_change {
                Some(gate.attempt("send a request").map_err(|_| Error::HttpRequestDenied)?)
            } else {
                None
            };
            // The call may end before the answer comes, so the origin is noted first.
            gate.note(|activity| activity.note_host(&origin));
            let sent = tokio::time::timeout(at_most(options.first_byte_timeout), client.request(request)).await;
            // Only a request that never left is known to have changed nothing.
            let never_left = matches!(&sent, Ok(Err(error)) if error.is_connect());
            if let Some(attempt) = attempt
                && never_left
            {
                attempt.settle(false);
            }
            let mut response = sent
                .map_err(|_| Error::HttpResponseTimeout)?
                .map_err(|error| explain(&error, &gate))?;
            redactor
                .redact_head(&mut response)
                .map_err(|denial| deny(&gate, denial))?;
            let response = response
                .map(|inner| body::Bounded::response(inner, &gate, redactor, at_most(options.between_bytes_timeout)));
            Ok((response, Box::new(async { Ok(()) }) as Sending<()>))
        })
    }
}

/// wasmtime-wasi-http never frees the options that `handle` is given, so each request would use up a handle.
pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut handler = linker.instance(&format!("wasi:http/outgoing-handler@{}", super::WASI_VERSION))?;
    handler.func_wrap(
        "handle",
        |mut store, (request, options): (Resource<HostOutgoingRequest>, Option<Resource<RequestOptions>>)| {
            let mut http = store.data_mut().http();
            let pending = outgoing_handler::Host::handle(
                &mut http,
                request,
                options.as_ref().map(|options| Resource::new_borrow(options.rep())),
            );
            if let Some(options) = options {
                http.table.delete(options)?;
            }
            Ok((super::for_guest(pending.map_err(HttpError::downcast))?,))
        },
    )
}

/// The plugin's client, which is made at its first request.
fn client(gate: &Gate) -> Result<&CountedClient<WasiBody>, NetworkError> {
    let settings = &gate.settings;
    if let Some(client) = settings.client.get() {
        return Ok(client);
    }
    let connector = CountedConnector::new(&settings.name, &settings.network, &settings.grants.net, gate.budgets());
    let client = settings.network.client(connector)?;
    Ok(settings.client.get_or_init(|| client))
}

fn deny(gate: &Gate, denial: Failure) -> Error {
    gate.deny(denial);
    Error::HttpRequestDenied
}

fn explain(error: &hyper_util::client::legacy::Error, gate: &Gate) -> Error {
    if let Some(denial) = outbound::denial_behind(&gate.settings.name, error) {
        return deny(gate, denial);
    }
    match outbound::causes(error).skip(1).last() {
        Some(cause)
            if cause
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| io.kind() == std::io::ErrorKind::ConnectionRefused) =>
        {
            Error::ConnectionRefused
        }
        Some(cause) if error.is_connect() => Error::InternalError(Some(format!("could not connect: {cause}"))),
        cause => Error::InternalError(Some(cause.map_or_else(|| error.to_string(), ToString::to_string))),
    }
}
