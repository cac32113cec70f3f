//! Bodies, coming in and going out.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, EXPECT, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Frame, SizeHint};
use toolyard_protocol::{MAX_MESSAGE_BYTES, RpcError};

use super::Refused;
use super::body_budget::{BodyBudgets, BodyPermit, FREE_BYTES};

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// Closing on a client that is still sending resets the connection before it reads our refusal,
/// so this much is read and dropped first.
const MAX_DISCARDED_BYTES: u64 = 128 << 20;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// A request's body.
pub(super) struct Unread {
    frames: UnsyncBoxBody<Bytes, ()>,
    /// Whether the client is sending the body without waiting for `100 Continue`, and nothing has begun to read it.
    is_arriving: bool,
}

/// A request that is turned away unread, such as for an expired token, must still get to see why.
impl Drop for Unread {
    fn drop(&mut self) {
        if self.is_arriving
            && !self.frames.is_end_stream()
            && self.frames.size_hint().lower() <= MAX_MESSAGE_BYTES as u64
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let mut rest = Limited::new(std::mem::take(&mut self.frames).map_err(|()| ""), MAX_MESSAGE_BYTES);
            let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
            runtime.spawn(async { tokio::time::timeout(DISCARD_TIMEOUT, discard).await });
        }
    }
}

/// A router is handed the body in this form, and reads it within a limit of its own choice.
impl hyper::body::Body for Unread {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        self.is_arriving = false;
        Pin::new(&mut self.frames)
            .poll_frame(context)
            .map_err(|()| "the request's body broke off")
    }

    fn is_end_stream(&self) -> bool {
        self.frames.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.frames.size_hint()
    }
}

impl Unread {
    pub fn within(request: Request<impl hyper::body::Body<Data = Bytes> + Send + 'static>) -> Request<Self> {
        let is_arriving = !request.headers().contains_key(EXPECT);
        request.map(|body| Self {
            frames: body.map_err(drop).boxed_unsync(),
            is_arriving,
        })
    }

    pub async fn read(
        self,
        budgets: &BodyBudgets,
        sender: &str,
        time: Duration,
    ) -> Result<(Bytes, BodyPermit), Refused> {
        self.read_up_to(MAX_MESSAGE_BYTES, budgets, sender, time).await
    }

    pub async fn read_up_to(
        mut self,
        limit: usize,
        budgets: &BodyBudgets,
        sender: &str,
        time: Duration,
    ) -> Result<(Bytes, BodyPermit), Refused> {
        let too_large = || {
            let other = format!(
                "the request is larger than the limit of {}",
                bytesize::ByteSize(limit as u64)
            );
            Refused::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                if limit == MAX_MESSAGE_BYTES {
                    RpcError::too_large().message.to_string()
                } else {
                    other
                },
            )
        };
        let limit = limit as u64;
        let declared = self.frames.size_hint().lower();
        let is_arriving = std::mem::take(&mut self.is_arriving);
        if declared > MAX_DISCARDED_BYTES || declared > limit && !is_arriving {
            return Err(too_large());
        }
        let mut received = 0;
        let mut whole = Vec::new();
        let mut permit = BodyPermit::default();
        let busy = || {
            Refused::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the host is holding too many large requests; try again soon",
            )
            .with(RETRY_AFTER, "1")
        };
        let mut is_waiting = false;
        let read = async {
            while let Some(frame) = self.frames.frame().await {
                let data = frame
                    .map_err(|()| Refused::new(StatusCode::BAD_REQUEST, "the request's body broke off"))?
                    .into_data()
                    .unwrap_or_default();
                received += data.len() as u64;
                if !permit.is_taken() && (FREE_BYTES + 1..=limit).contains(&received.max(declared)) {
                    let most = self
                        .frames
                        .size_hint()
                        .upper()
                        .map_or(limit, |rest| limit.min(received + rest));
                    is_waiting = true;
                    permit = Box::pin(budgets.take(sender, most)).await;
                    is_waiting = false;
                }
                match received.max(declared) {
                    size if size > MAX_DISCARDED_BYTES => break,
                    size if size > limit => whole = Vec::new(),
                    _ if whole.is_empty() && self.frames.is_end_stream() => return Ok(data),
                    size => {
                        whole.reserve(size as usize - whole.len());
                        whole.extend_from_slice(&data);
                    }
                }
            }
            if received > limit {
                Err(too_large())
            } else {
                Ok(std::mem::take(&mut whole).into())
            }
        };
        let outcome = tokio::time::timeout(time, read).await;
        let bytes = match outcome {
            Ok(bytes) => bytes?,
            Err(_) if declared > limit => return Err(too_large()),
            Err(_) if is_waiting => return Err(busy()),
            Err(_) => {
                let time = humantime::format_duration(time);
                let message = format!("the request took longer to send than the limit of {time}");
                return Err(Refused::new(StatusCode::REQUEST_TIMEOUT, message));
            }
        };
        let permit = permit.fitted_to(bytes.len());
        Ok((bytes, permit))
    }
}

/// The body of a response from an [`HttpService`](super::HttpService).
#[derive(Default)]
pub struct Body {
    whole: Bytes,
    stream: Option<BoxStream<'static, Bytes>>,
}

impl std::fmt::Debug for Body {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Body")
            .field("is_stream", &self.stream.is_some())
            .finish_non_exhaustive()
    }
}

impl Body {
    /// Sends this before the rest of a stream.
    pub(super) fn after(mut self, first: &'static str) -> Self {
        let first = stream::iter([Bytes::from_static(first.as_bytes())]);
        self.stream = self.stream.map(|rest| first.chain(rest).boxed());
        self
    }
}

impl From<Bytes> for Body {
    fn from(whole: Bytes) -> Self {
        Self { whole, stream: None }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match &mut self.stream {
            Some(stream) => stream.poll_next_unpin(context),
            None => Poll::Ready(Some(std::mem::take(&mut self.whole)).filter(|whole| !whole.is_empty())),
        };
        next.map(|data| data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_none() && self.whole.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        if self.stream.is_none() {
            SizeHint::with_exact(self.whole.len() as u64)
        } else {
            SizeHint::default()
        }
    }
}

pub(super) fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response
}

pub(super) fn json(status: StatusCode, json: impl Into<Bytes>) -> Response<Body> {
    let mut response = empty(status).map(|_| json.into().into());
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Server-sent events, one for each message. `hold` turns each into the bytes that wait for the client.
pub(super) fn events(
    messages: impl Stream<Item = Vec<u8>> + Send + 'static,
    hold: impl Fn(Vec<u8>) -> Bytes + Send + 'static,
) -> Response<Body> {
    let messages = messages.map(move |message| hold([b"event: message\ndata: ", &message[..], b"\n\n"].concat()));
    let frames = stream::unfold(messages.boxed(), |mut messages| async {
        let frame = match tokio::time::timeout(KEEP_ALIVE, messages.next()).await {
            Ok(event) => event?,
            Err(_) => Bytes::from_static(b":\n\n"),
        };
        Some((frame, messages))
    });
    let mut response = Response::new(Body {
        whole: Bytes::new(),
        stream: Some(frames.boxed()),
    });
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
