//! Passing a call's progress and log messages on to its client.

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use toolyard_protocol::notification::{self, LogMessage};
use toolyard_protocol::{Id, LogLevel, Revision};
use toolyard_sandbox::{Event, Observer};

use crate::link::{Outbox, RequestContext};
use crate::name::PluginName;

pub(super) struct Relay {
    outbox: Outbox,
    pub token: Option<Id>,
    /// Progress must rise, even when the plugin runs again after a question.
    highest: Mutex<f64>,
    pub level: Option<LogLevel>,
    server: PluginName,
    revision: Revision,
}

impl Relay {
    /// Gives `None` unless the client wants progress or log messages, and can be sent them.
    pub fn new(context: RequestContext<'_>, server: &PluginName) -> Option<Self> {
        let RequestContext {
            link, meta, revision, ..
        } = context;
        let outbox = link.outbox.as_ref()?;
        let level = if revision.is_stateless() {
            meta.log_level
        } else {
            link.session.as_ref().and_then(|session| session.state().log_level)
        };
        if meta.progress_token.is_none() && level.is_none() {
            return None;
        }
        Some(Self {
            outbox: outbox.clone(),
            token: meta.progress_token.clone(),
            highest: Mutex::new(f64::NEG_INFINITY),
            level,
            server: server.clone(),
            revision,
        })
    }

    fn has_risen(&self, done: f64) -> bool {
        let mut highest = self.highest.lock();
        let has_risen = done > *highest;
        *highest = highest.max(done);
        has_risen
    }

    pub async fn log(&self, message: &LogMessage) {
        if self.level.is_some_and(|wanted| message.level >= wanted) {
            _ = self.outbox.send(notification::log(message)).await;
        }
    }
}

impl Observer for Relay {
    fn observe(&self, event: Event) -> BoxFuture<'_, ()> {
        use LogLevel::*;
        Box::pin(async {
            match event {
                Event::Progress(done, total, message) => {
                    if let Some(token) = self.token.as_ref().filter(|_| self.has_risen(done)) {
                        let progress = notification::progress(token, done, total, message.as_deref(), self.revision);
                        _ = self.outbox.send(progress).await;
                    }
                }
                Event::Log(severity, text) => {
                    if let Some(&level) =
                        [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency].get(severity)
                    {
                        let logger = Some(self.server.to_string());
                        let data = text.into();
                        self.log(&LogMessage { level, logger, data }).await;
                    }
                }
            }
        })
    }
}
