//! Passing on the HTTP requests that the gateway can read, one by one, under the rules for a component's.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_TYPE, EXPECT, HOST, TE, TRAILER, TRANSFER_ENCODING};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use toolyard_sandbox::{Failure, Lease, Owner, RedactedBody, SendError};
use url::Url;

use super::destinations::Destination;
use crate::Launch;

type Reply = Response<Either<RedactedBody, Full<Bytes>>>;

/// One connection of a process's.
pub(super) struct Relay {
    launch: Arc<Launch>,
    scheme: &'static str,
    destination: Destination,
    /// The two ends, once the origin has agreed to speak something else, such as WebSocket.
    upgrade: Mutex<Option<[OnUpgrade; 2]>>,
}

impl Relay {
    pub fn new(launch: Arc<Launch>, scheme: &'static str, destination: Destination) -> Self {
        Self {
            launch,
            scheme,
            destination,
            upgrade: Mutex::default(),
        }
    }

    pub async fn serve(self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> io::Result<()> {
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.reply_to(request).await) });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.half_close(true).auto_date_header(false).max_buf_size(128 << 10);
        let served = server
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await;
        if served.is_err_and(|error| error.is_parse()) {
            self.suggest_a_tunnel();
        }
        let Some([ours, theirs]) = self.upgrade.lock().take() else {
            return Ok(());
        };
        let (ours, theirs) = tokio::try_join!(ours, theirs).map_err(io::Error::other)?;
        tokio::io::copy_bidirectional(&mut TokioIo::new(ours), &mut TokioIo::new(theirs))
            .await
            .map(drop)
    }

    fn suggest_a_tunnel(&self) {
        if let Some(Err(denial)) = self
            .destination
            .urls("tcp")
            .next()
            .map(|url| self.launch.outbound.check(&url))
        {
            self.launch.output.deny(denial);
        }
    }

    async fn reply_to(&self, request: Request<Incoming>) -> Reply {
        let (status, message) = match self.pass_on(request).await {
            Ok(response) => return response.map(Either::Left),
            Err(SendError::Denied(denial)) => {
                self.launch.output.deny(denial.clone());
                (StatusCode::FORBIDDEN, denial.message)
            }
            Err(SendError::NotSent(cause) | SendError::Lost(cause)) => (
                StatusCode::BAD_GATEWAY,
                format!("Toolyard got no answer from {}: {cause}", self.destination.hosts[0]),
            ),
        };
        let response = Response::builder()
            .status(status)
            .header(CONTENT_TYPE, "text/plain; charset=utf-8");
        response
            .body(Either::Right(message.into()))
            .expect("its parts are constants")
    }

    async fn pass_on(&self, mut request: Request<Incoming>) -> Result<Response<RedactedBody>, SendError> {
        let url = self.url_of(&request).map_err(SendError::Denied)?;
        self.launch.outbound.check(&url).map_err(SendError::Denied)?;
        let ours = hyper::upgrade::on(&mut request);
        let (mut head, body) = request.into_parts();
        let (body, _memory) = self.read_body(body).await?;
        head.uri = url
            .as_str()
            .parse()
            .map_err(|error| SendError::NotSent(format!("{error}")))?;
        head.version = http::Version::HTTP_11;
        // The client sets `Host` from the URL that was checked, and the rest belong to this hop.
        for name in [HOST, EXPECT, TE, TRAILER, TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        if head.headers.remove(CONNECTION).is_some() && head.headers.contains_key(http::header::UPGRADE) {
            head.headers
                .insert(CONNECTION, http::HeaderValue::from_static("upgrade"));
        }
        let is_upgrade = head.headers.contains_key(CONNECTION);
        let mut response = self.launch.outbound.send(Request::from_parts(head, body), None).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS && is_upgrade {
            *self.upgrade.lock() = Some([ours, hyper::upgrade::on(&mut response)]);
        }
        Ok(response)
    }

    /// The request's URL, if it names the host that was connected to, and no other.
    fn url_of(&self, request: &Request<Incoming>) -> Result<Url, Failure> {
        let in_target = request.uri().authority().map(|authority| authority.as_str().as_bytes());
        let in_headers = request.headers().get_all(HOST).into_iter().map(|host| host.as_bytes());
        let mut origins = self.destination.urls(self.scheme).collect::<Vec<_>>();
        for named in in_target.into_iter().chain(in_headers).map(String::from_utf8_lossy) {
            let claimed = Url::parse(&format!("{}://{named}/", self.scheme)).ok();
            origins.retain(|origin| Some(origin) == claimed.as_ref());
            if origins.is_empty() {
                let Destination { hosts, port } = &self.destination;
                let named = named.chars().take(300).collect::<String>();
                let message = format!(
                    "{} may not connect to {}:{port} and name the host `{named}` in its request",
                    self.launch.output.plugin(),
                    hosts[0]
                );
                return Err(Failure::new("PERMISSION_DENIED", message));
            }
        }
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        // The path is appended, since joining one that starts with `//` would change the host.
        let url = origins
            .first()
            .and_then(|origin| Url::parse(&format!("{origin}{}", path.strip_prefix('/')?)).ok());
        url.ok_or_else(|| {
            Failure::new(
                "PERMISSION_DENIED",
                format!("{} may not request a malformed URL", self.launch.output.plugin()),
            )
        })
    }

    /// A body is read whole before anything is sent, so that a placeholder in it stops the request.
    async fn read_body(&self, mut body: Incoming) -> Result<(Bytes, Lease), SendError> {
        let Launch {
            limits,
            budgets,
            output,
            ..
        } = &*self.launch;
        let memory = budgets.memory.lease(&[Owner::Plugin(output.plugin().clone())]);
        let mut bytes = BytesMut::new();
        while let Some(frame) = body.frame().await {
            let chunk = frame
                .map_err(|error| SendError::NotSent(error.to_string()))?
                .into_data()
                .unwrap_or_default();
            if (bytes.len() + chunk.len()) as u64 > limits.http_body.as_u64() {
                let excess = format_args!("sent an HTTP body larger than {}", limits.http_body);
                return Err(SendError::Denied(Failure::limit(
                    "HTTP_BODY_LIMIT",
                    output.plugin(),
                    excess,
                    "http_body",
                )));
            }
            if !memory.grow(chunk.len() as u64) {
                return Err(SendError::NotSent("the host is short of memory".into()));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes.freeze(), memory))
    }
}
