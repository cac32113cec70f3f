//! Overwriting the secrets that a server sends back.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::{HeaderValue, Response};
use hyper::body::{Body, Frame, Incoming};

use crate::Failure;

/// Overwrites secrets that a server sends back, keeping every length.
#[derive(Default)]
pub(crate) struct Redactor {
    secrets: Vec<Vec<u8>>,
    /// The end of the last chunk, where a secret may have begun.
    held: Vec<u8>,
}

impl Redactor {
    pub fn hide(&mut self, secret: &str) {
        if !secret.is_empty() {
            self.secrets.push(secret.into());
        }
    }

    pub fn hides_anything(&self) -> bool {
        !self.secrets.is_empty()
    }

    fn overwrite(&self, bytes: &mut [u8]) {
        for secret in &self.secrets {
            for start in memchr::memmem::find_iter(bytes, secret).collect::<Vec<_>>() {
                bytes[start..start + secret.len()].fill(b'*');
            }
        }
    }

    pub fn redact_head<B>(&self, response: &mut Response<B>) -> Result<(), Failure> {
        if self.secrets.is_empty() {
            return Ok(());
        }
        if response
            .headers()
            .get_all(CONTENT_ENCODING)
            .iter()
            .any(|encoding| encoding != "identity")
        {
            return Err(Failure::own(
                "PERMISSION_DENIED",
                "the server compressed its answer unasked, so the host could not check it for the secret",
            ));
        }
        for value in response.headers_mut().values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.overwrite(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
        }
        Ok(())
    }

    pub fn redact_chunk(&mut self, chunk: Bytes) -> Bytes {
        if self.secrets.is_empty() {
            return chunk;
        }
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(&chunk);
        self.overwrite(&mut bytes);
        let begun = self
            .secrets
            .iter()
            .filter_map(|secret| {
                (1..secret.len())
                    .rev()
                    .find(|length| bytes.ends_with(&secret[..*length]))
            })
            .max();
        self.held = bytes.split_off(bytes.len() - begun.unwrap_or(0));
        bytes.into()
    }

    pub fn is_idle(&self) -> bool {
        self.held.is_empty()
    }

    pub fn finish(&mut self) -> Option<Bytes> {
        if self.is_idle() {
            return None;
        }
        Some(std::mem::take(&mut self.held).into())
    }
}

/// A response's body, with the secrets that it repeats overwritten.
pub struct RedactedBody {
    /// This is `None` once the body has ended.
    inner: Option<Incoming>,
    redactor: Redactor,
}

impl RedactedBody {
    pub(super) fn new(inner: Incoming, redactor: Redactor) -> Self {
        Self {
            inner: Some(inner),
            redactor,
        }
    }
}

impl Body for RedactedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        while let Some(inner) = &mut self.inner {
            let data = match ready!(Pin::new(inner).poll_frame(context)).transpose()? {
                // Trailers are dropped: they would be one more place for a secret to come back.
                Some(frame) => self.redactor.redact_chunk(frame.into_data().unwrap_or_default()),
                None => {
                    self.inner = None;
                    self.redactor.finish().unwrap_or_default()
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_the_chunks_split() {
        let mut rng = StdRng::seed_from_u64(4);
        for _ in 0..2000 {
            let text: String = (0..12)
                .map(|_| *["abac", "ab", "a", "c", " "].choose(&mut rng).unwrap())
                .collect();
            let mut redactor = Redactor {
                secrets: vec![b"abac".to_vec()],
                held: Vec::new(),
            };
            let mut output: Vec<u8> = text
                .as_bytes()
                .chunks(rng.random_range(1..7))
                .flat_map(|chunk| redactor.redact_chunk(chunk.to_vec().into()))
                .collect();
            output.extend(redactor.finish().unwrap_or_default());
            assert_eq!(String::from_utf8(output).unwrap(), text.replace("abac", "****"));
        }
    }
}
