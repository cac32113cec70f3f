//! Server-sent events.

use std::collections::VecDeque;
use std::time::Duration;

use http_body_util::BodyExt;
use toolyard_sandbox::RedactedBody;

use crate::Error;

/// Turns the chunks of a stream into the data of its events.
#[derive(Default)]
pub(crate) struct Events {
    /// The id of the last whole event, from which a closed stream is resumed.
    pub last_id: Option<String>,
    pub retry: Option<Duration>,
    /// The data of the events that have ended.
    pub ready: VecDeque<String>,
    line: Vec<u8>,
    data: String,
    id: Option<String>,
    is_after_cr: bool,
}

impl Events {
    /// The data of the next event in `body`, which may have up to `limit` bytes.
    pub async fn next(&mut self, body: &mut RedactedBody, limit: usize) -> Result<String, Error> {
        loop {
            let next_length = self
                .ready
                .front()
                .map_or(self.line.len() + self.data.len(), String::len);
            if next_length > limit {
                return Err(Error::TooLarge);
            }
            if let Some(data) = self.ready.pop_front() {
                return Ok(data);
            }
            match body.frame().await {
                Some(Ok(frame)) => self.feed(&frame.into_data().unwrap_or_default()),
                Some(Err(error)) => return Err(Error::Lost(error.to_string())),
                None => return Err(Error::Lost("the stream ended".into())),
            }
        }
    }

    /// Forgets an event that a closed stream left unfinished.
    pub fn resume(&mut self) {
        *self = Self {
            last_id: self.last_id.take(),
            retry: self.retry,
            ..Self::default()
        };
    }

    /// A line ends in CR, LF or both. One that ends in CR is not held back to see whether LF follows.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.is_after_cr) && bytes[0] == b'\n' {
                bytes = &bytes[1..];
            }
            let Some(end) = memchr::memchr2(b'\r', b'\n', bytes) else {
                self.line.extend_from_slice(bytes);
                return;
            };
            self.line.extend_from_slice(&bytes[..end]);
            self.is_after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            let line = std::mem::take(&mut self.line);
            self.take_line(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}'));
        }
    }

    fn take_line(&mut self, line: &str) {
        if line.is_empty() {
            self.last_id = self.id.take().or(self.last_id.take());
            let data = std::mem::take(&mut self.data);
            if !data.trim().is_empty() {
                self.ready.push_back(data);
            }
            return;
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => self.data.extend([value, "\n"]),
            "id" => self.id = Some(value.to_owned()),
            "retry" => self.retry = value.parse().ok().map(Duration::from_millis),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn an_event_counts_once_its_blank_line_has_come_wherever_the_chunks_split() {
        let stream = ": hi\r\nid: 1\r\nretry: 20\r\ndata:\r\n\r\ndata: {é\rdata:}\n\rid: 2\ndata: cut".as_bytes();
        let mut rng = StdRng::seed_from_u64(20);
        for _ in 0..500 {
            let mut events = Events::default();
            let mut rest = stream;
            while let Some(chunk) = rest.split_off(..rng.random_range(1..=rest.len().max(1))) {
                events.feed(chunk);
            }
            assert_eq!(events.ready, ["{é\n}\n"]);
            assert_eq!(events.last_id.as_deref(), Some("1"));
            assert_eq!(events.retry, Some(Duration::from_millis(20)));
        }
    }
}
