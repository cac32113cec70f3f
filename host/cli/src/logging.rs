//! Sends `tracing` events to stderr and to the home's log.
//!
//! Each destination has a bounded queue, so a client that never reads our stderr cannot stall calls.

use std::fmt::Debug;
use std::io::Write;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anyhow::Result;
use toolyard::{Home, Log, LogRecord};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber, span};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::print::inert;

const QUEUE: usize = 4096;
const FLUSH_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    /// One object a line, with each call's `request_id` and `trace_id`
    Json,
}

enum Message {
    Record(LogRecord),
    Flush(SyncSender<()>),
}

/// Writes out what is queued when dropped.
#[derive(Clone)]
pub struct Logging {
    sinks: [SyncSender<Message>; 2],
    level: Level,
}

pub fn start(home: &Home, level: Level, format: Format) -> Result<Logging> {
    let log = Log::of(home);
    let line = move |record: &LogRecord| {
        if format == Format::Json {
            serde_json::json!(record).to_string()
        } else {
            line(record)
        }
    };
    let to_stderr = move |records: &[LogRecord]| {
        let text: String = records.iter().map(|record| line(record) + "\n").collect();
        crate::progress::aside(|| _ = std::io::stderr().write_all(text.as_bytes()));
    };
    let to_home = move |records: &[LogRecord]| {
        // A failure could only be reported on stderr, which has the same lines already.
        _ = log.append(records);
    };
    let logging = Logging {
        sinks: [sink(to_stderr)?, sink(to_home)?],
        level,
    };
    // Other crates' messages could hold a request's headers, and with them a secret.
    let ours = Targets::new().with_target("toolyard", level.max(Level::INFO));
    // Only JSON shows what a span holds, and an unwanted span costs nothing.
    let ours = if format == Format::Json {
        ours
    } else {
        ours.with_target("toolyard::call::span", LevelFilter::OFF)
    };
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(logging.clone()))?;
    Ok(logging)
}

pub fn line(record: &LogRecord) -> String {
    let speaker = match &record.server {
        Some(server) if record.kind == "plugin" => format!("[{server}] "),
        _ => String::new(),
    };
    inert(&format!(
        "{} {:5} {speaker}{}",
        record.at,
        record.level.to_uppercase(),
        record.message
    ))
}

fn sink(write: impl Fn(&[LogRecord]) + Send + 'static) -> Result<SyncSender<Message>> {
    let (sender, receiver) = mpsc::sync_channel(QUEUE);
    std::thread::Builder::new().name("toolyard-log".into()).spawn(move || {
        while let Ok(first) = receiver.recv() {
            let mut records = Vec::new();
            let mut waiting = Vec::new();
            for message in [first].into_iter().chain(receiver.try_iter().take(256)) {
                match message {
                    Message::Record(record) => records.push(record),
                    Message::Flush(done) => waiting.push(done),
                }
            }
            if !records.is_empty() {
                write(&records);
            }
        }
    })?;
    Ok(sender)
}

impl Drop for Logging {
    fn drop(&mut self) {
        // A sink drops its copy of `done` once it has written every earlier record.
        let (done, all_done) = mpsc::sync_channel(0);
        for sink in &self.sinks {
            _ = sink.try_send(Message::Flush(done.clone()));
        }
        drop(done);
        _ = all_done.recv_timeout(FLUSH_TIME);
    }
}

#[derive(Clone, Default)]
struct Fields {
    request_id: Option<String>,
    trace_id: Option<String>,
    message: String,
    kind: Option<String>,
    server: Option<String>,
    call: Option<Box<serde_json::Value>>,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "request_id" => self.request_id = Some(value.into()),
            "trace_id" => self.trace_id = Some(value.into()),
            "kind" => self.kind = Some(value.into()),
            "server" => self.server = Some(value.into()),
            "call" => self.call = serde_json::from_str(value).ok(),
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Logging {
    fn on_new_span(&self, attributes: &span::Attributes, id: &span::Id, context: Context<S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record, context: Context<S>) {
        let Some(span) = context.span(id) else { return };
        let mut extensions = span.extensions_mut();
        if let Some(fields) = extensions.get_mut::<Fields>() {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let inherited = context
            .event_span(event)
            .and_then(|span| span.extensions().get::<Fields>().cloned());
        let mut fields = inherited.unwrap_or_default();
        let level = *event.metadata().level();
        event.record(&mut fields);
        // Whoever calls a plugin from the command line wants to see what it prints.
        let is_asked_for = matches!(fields.kind.as_deref(), Some("plugin" | "call"));
        if level <= self.level || self.level == Level::WARN && is_asked_for {
            let record = LogRecord::now(level.as_str(), fields.kind, fields.server, &fields.message);
            let record = LogRecord {
                request_id: fields.request_id,
                trace_id: fields.trace_id,
                call: fields.call,
                ..record
            };
            for sink in &self.sinks {
                _ = sink.try_send(Message::Record(record.clone()));
            }
        }
    }
}
