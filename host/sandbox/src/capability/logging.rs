//! A guest's log messages, stdout and stderr, which all go to the operator's log.

use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::bindings::logging::{Host, Level};
use crate::gate::Gate;
use crate::instance::State;
use crate::{Authority, Event, Failure, Settings};

/// What a line costs beyond its text, so that empty lines count too.
const LINE_OVERHEAD: u64 = 64;
const MAX_LINE: usize = 8192;

/// One call's share of the log.
#[derive(Default)]
pub(crate) struct Log {
    spent: u64,
    unfinished_line: Vec<u8>,
    call: Option<Arc<dyn Authority>>,
}

impl Log {
    /// Its lines carry this call's request id.
    pub fn of_call(call: Option<Arc<dyn Authority>>) -> Self {
        Self {
            call,
            ..Self::default()
        }
    }

    /// From now on it is not known which call a line belongs to.
    pub fn forget_call(&mut self) {
        self.call = None;
    }

    fn request_id(&self) -> Option<String> {
        self.call.as_ref().map(|call| call.request_id())
    }

    pub fn has_written(&self) -> bool {
        self.spent > 0
    }

    fn is_spent(&self, settings: &Settings) -> bool {
        self.spent > settings.limits.log.as_u64()
    }

    /// Counts a line against the limit, and says whether it may be logged.
    fn charge(&mut self, settings: &Settings, text: &str) -> bool {
        if self.is_spent(settings) {
            return false;
        }
        self.spent += text.len() as u64 + LINE_OVERHEAD;
        // A limit of nothing asks for silence.
        if self.is_spent(settings) && settings.limits.log.as_u64() > 0 {
            let excess = format_args!(
                "logged more than {} in one call, and the rest is dropped",
                settings.limits.log
            );
            let limit = Failure::limit("LOG_LIMIT", &settings.name, excess, "log");
            tracing::warn!(server = &*settings.name, "{}: {limit}", limit.code);
        }
        !self.is_spent(settings)
    }

    fn message(&mut self, settings: &Settings, level: Level, text: &str) -> bool {
        if !self.charge(settings, text) {
            return false;
        }
        let server = &*settings.name;
        let request_id = self.request_id();
        match level {
            Level::Debug => tracing::debug!(server, request_id, kind = "plugin", "{text}"),
            Level::Info | Level::Notice => tracing::info!(server, request_id, kind = "plugin", "{text}"),
            Level::Warning => tracing::warn!(server, request_id, kind = "plugin", "{text}"),
            _ => tracing::error!(server, request_id, kind = "plugin", "{text}"),
        }
        true
    }

    pub fn denial(&mut self, settings: &Settings, denial: &Failure) {
        if self.charge(settings, &denial.message) {
            let request_id = self.request_id();
            tracing::warn!(server = &*settings.name, request_id, kind = "denial", "{denial}");
        }
    }

    fn print(&mut self, settings: &Settings, bytes: &[u8]) {
        for piece in bytes
            .split_inclusive(|byte| *byte == b'\n')
            .flat_map(|line| line.chunks(MAX_LINE))
        {
            if self.is_spent(settings) {
                return;
            }
            self.unfinished_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished_line.len() >= MAX_LINE {
                self.flush(settings);
            }
        }
    }

    pub fn flush(&mut self, settings: &Settings) {
        let line = std::mem::take(&mut self.unfinished_line);
        if !line.trim_ascii().is_empty() {
            self.message(settings, Level::Info, String::from_utf8_lossy(&line).trim_end());
        }
    }
}

impl Host for State {
    async fn log(&mut self, level: Level, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_LINE));
        let is_logged = self.gate.call().log.message(self.settings(), level, &message);
        if is_logged && let Some(observer) = &self.call.observer {
            observer.observe(Event::Log(level as usize, message)).await;
        }
    }
}

/// A guest's stdout or stderr.
#[derive(Clone)]
pub(crate) struct Output(pub Arc<Gate>);

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 uses this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.call().log.print(&self.0.settings, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}
