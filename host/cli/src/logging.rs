//! Sends `tracing` events to stderr and to the home's log.
//!
//! Each goes through a bounded queue, so a client that never reads our stderr cannot stall calls.

use std::fmt::Debug;
use std::io::Write;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anyhow::Result;
use toolyard::{Home, LogRecord};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::print::inert;

const QUEUE: usize = 4096;
const FLUSH_TIME: Duration = Duration::from_millis(500);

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

pub fn start(home: &Home, level: Level) -> Result<Logging> {
    let log = home.log();
    let to_stderr = |records: &[LogRecord]| {
        _ = std::io::stderr().write_all(records.iter().map(|record| line(record) + "\n").collect::<String>().as_bytes())
    };
    // A home that cannot be written has nowhere to say so but stderr, which has the same lines.
    let logging = Logging { sinks: [sink(to_stderr)?, sink(move |records| _ = log.append(records))?], level };
    // Other crates' messages could hold a request's headers, and with them a secret.
    let ours = Targets::new().with_target("toolyard", level.max(Level::INFO));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(logging.clone()))?;
    Ok(logging)
}

pub fn line(record: &LogRecord) -> String {
    let speaker = record
        .server
        .as_ref()
        .filter(|_| record.kind == "plugin")
        .map_or_else(String::new, |server| format!("[{server}] "));
    inert(&format!("{} {:5} {speaker}{}", record.at, record.level.to_uppercase(), record.message))
}

fn sink(write: impl Fn(&[LogRecord]) + Send + 'static) -> Result<SyncSender<Message>> {
    let (sender, receiver) = mpsc::sync_channel(QUEUE);
    std::thread::Builder::new().name("toolyard-log".into()).spawn(move || {
        while let Ok(first) = receiver.recv() {
            let (mut records, mut waiting) = (Vec::new(), Vec::new());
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
        // A sink drops its copy of `done` once all before it is written.
        let (done, all_done) = mpsc::sync_channel(0);
        self.sinks.iter().for_each(|sink| _ = sink.try_send(Message::Flush(done.clone())));
        drop(done);
        _ = all_done.recv_timeout(FLUSH_TIME);
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    kind: Option<String>,
    server: Option<String>,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "kind" => self.kind = Some(value.into()),
            "server" => self.server = Some(value.into()),
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }
}

impl<S: Subscriber> Layer<S> for Logging {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let (mut fields, level) = (Fields::default(), *event.metadata().level());
        event.record(&mut fields);
        // Whoever calls a plugin from the command line wants to see what it prints.
        if level <= self.level || self.level == Level::WARN && fields.kind.as_deref() == Some("plugin") {
            let record = LogRecord::now(level.as_str(), fields.kind, fields.server, &fields.message);
            self.sinks.iter().for_each(|sink| _ = sink.try_send(Message::Record(record.clone())));
        }
    }
}
