use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Sleep, sleep};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::Failure;
use crate::gate::Gate;
use crate::outbound::Redactor;

/// A body that ends at its size limit, or with the call that started it.
pub(super) struct Bounded {
    inner: WasiBody,
    gate: Arc<Gate>,
    /// The call with which it ends, if it does.
    serial: Option<u64>,
    bytes: u64,
    redactor: Redactor,
    read_timeout: Duration,
    read_timer: Option<Pin<Box<Sleep>>>,
}

impl Bounded {
    fn wrap(
        inner: WasiBody,
        gate: &Arc<Gate>,
        redactor: Redactor,
        read_timeout: Duration,
        ends_with_call: bool,
    ) -> WasiBody {
        let serial = ends_with_call.then(|| gate.call().serial);
        Self {
            inner,
            gate: gate.clone(),
            serial,
            bytes: 0,
            redactor,
            read_timeout,
            read_timer: None,
        }
        .boxed_unsync()
    }

    pub fn request(inner: WasiBody, gate: &Arc<Gate>) -> WasiBody {
        Self::wrap(inner, gate, Redactor::default(), gate.settings.limits.time, true)
    }

    pub fn response(inner: Incoming, gate: &Arc<Gate>, redactor: Redactor, read_timeout: Duration) -> WasiBody {
        Self::wrap(
            inner.map_err(|_| Error::HttpResponseIncomplete).boxed_unsync(),
            gate,
            redactor,
            read_timeout,
            !gate.is_a_command,
        )
    }

    fn count(&mut self, data: &Bytes) -> Result<(), Error> {
        let settings = &self.gate.settings;
        self.bytes += data.len() as u64;
        if self.serial.is_some_and(|serial| serial != self.gate.call().serial) {
            return Err(Error::ConnectionTerminated);
        }
        if self.bytes > settings.limits.http_body.as_u64() {
            let excess = format_args!("met an HTTP body larger than {}", settings.limits.http_body);
            self.gate
                .deny(Failure::limit("HTTP_BODY_LIMIT", &settings.name, excess, "http_body"));
            return Err(Error::HttpResponseBodySize(Some(self.bytes)));
        }
        Ok(())
    }
}

impl Body for Bounded {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = &mut *self;
        loop {
            let Poll::Ready(frame) = Pin::new(&mut this.inner).poll_frame(context) else {
                ready!(
                    this.read_timer
                        .get_or_insert_with(|| Box::pin(sleep(this.read_timeout)))
                        .as_mut()
                        .poll(context)
                );
                return Poll::Ready(Some(Err(Error::ConnectionReadTimeout)));
            };
            this.read_timer = None;
            let Some(frame) = frame.transpose()? else {
                this.inner = WasiBody::default();
                return Poll::Ready(this.redactor.finish().map(|rest| Ok(Frame::data(rest))));
            };
            // Trailers are dropped: they would be one more place for a secret to come back.
            let Ok(data) = frame.into_data() else { continue };
            this.count(&data)?;
            let data = this.redactor.redact_chunk(data);
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.redactor.is_idle() && self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.redactor.is_idle() {
            self.inner.size_hint()
        } else {
            SizeHint::default()
        }
    }
}
