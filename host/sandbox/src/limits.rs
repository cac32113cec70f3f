use std::num::NonZeroU16;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// What one plugin may use. Sizes and counts are for each call unless they say otherwise.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Wall-clock time.
    #[serde(deserialize_with = "parse_duration", serialize_with = "print_duration")]
    pub time: Duration,
    /// The same for a tool that is marked as long-running.
    #[serde(deserialize_with = "parse_duration", serialize_with = "print_duration")]
    pub task_time: Duration,
    /// All of an instance's linear memories together.
    #[serde(deserialize_with = "parse_size")]
    pub memory: ByteSize,
    /// The elements of all of an instance's tables together.
    pub table: usize,
    /// An instance's open files, streams and requests.
    pub handles: usize,
    /// The result.
    #[serde(deserialize_with = "parse_size")]
    pub result: ByteSize,
    /// One exchange with the host: strings, lists, random bytes, SQL rows.
    #[serde(deserialize_with = "parse_size")]
    pub transfer: ByteSize,
    /// Bytes written to files.
    #[serde(deserialize_with = "parse_size")]
    pub write: ByteSize,
    /// The body of one HTTP request or response.
    #[serde(deserialize_with = "parse_size")]
    pub http_body: ByteSize,
    /// The rows of one statement.
    pub sql_rows: usize,
    /// One SQL value or row.
    #[serde(deserialize_with = "parse_size")]
    pub sql_value: ByteSize,
    /// The plugin's own database, in all.
    #[serde(deserialize_with = "parse_size")]
    pub database: ByteSize,
    /// Log output. The rest is dropped.
    #[serde(deserialize_with = "parse_size")]
    pub log: ByteSize,
    /// Calls running at once.
    pub instances: NonZeroU16,
    /// Calls waiting for an instance.
    pub queue: usize,
    /// How long an instance is kept for its caller's next call.
    #[serde(deserialize_with = "parse_duration", serialize_with = "print_duration")]
    pub idle: Duration,
    /// Connections to PostgreSQL.
    pub connections: NonZeroU16,
    /// The processes and threads of a server that runs as a process.
    pub processes: u64,
    /// Calls of other tools, with those that they make in turn.
    pub calls: usize,
}

impl Limits {
    /// How long a call may take.
    pub fn time_for(&self, is_long_running: bool) -> Duration {
        if is_long_running { self.task_time } else { self.time }
    }

    /// The failure of a call that has taken longer than that.
    pub fn timeout(&self, plugin: &str, is_long_running: bool) -> crate::Failure {
        let time = humantime::format_duration(self.time_for(is_long_running));
        let setting = if is_long_running { "task_time" } else { "time" };
        crate::Failure::limit(
            "TIMEOUT",
            plugin,
            format_args!("ran past its time limit of {time}"),
            setting,
        )
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(30),
            task_time: Duration::from_secs(3600),
            memory: ByteSize::mib(256),
            table: 200_000,
            handles: 256,
            result: ByteSize::mib(16),
            transfer: ByteSize::mib(64),
            write: ByteSize::mib(256),
            http_body: ByteSize::mib(64),
            sql_rows: 100_000,
            sql_value: ByteSize::mib(16),
            database: ByteSize::gib(16),
            log: ByteSize::kib(64),
            instances: const { NonZeroU16::new(32).unwrap() },
            queue: 1024,
            idle: Duration::from_secs(30),
            connections: const { NonZeroU16::new(8).unwrap() },
            processes: 512,
            calls: 1000,
        }
    }
}

/// What all plugins share. It is fixed when the sandbox starts.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HostLimits {
    /// Calls running at once, over all plugins.
    pub instances: NonZeroU16,
    /// A guest's call stack.
    #[serde(deserialize_with = "parse_size")]
    pub stack: ByteSize,
    /// The memory that all plugins share; by default, half of what the process may use.
    #[serde(deserialize_with = "parse_some_size")]
    pub memory: Option<ByteSize>,
    /// The memory for compiling one component; by default it depends on the component's size.
    #[serde(deserialize_with = "parse_some_size")]
    pub compile_memory: Option<ByteSize>,
    /// The time for compiling one component; by default it depends on the component's size.
    #[serde(deserialize_with = "parse_some_duration")]
    pub compile_time: Option<Duration>,
}

impl Default for HostLimits {
    fn default() -> Self {
        Self {
            instances: const { NonZeroU16::new(256).unwrap() },
            stack: ByteSize::mib(1),
            memory: None,
            compile_memory: None,
            compile_time: None,
        }
    }
}

/// Reads a length of time such as `30s`, for `#[serde(deserialize_with)]`.
pub fn parse_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = with_unit(deserializer, "30s")?;
    // The text is read in lower case, so that `5M` is minutes: nobody limits a call to five months.
    let duration = humantime::parse_duration(&text.to_lowercase())
        .ok()
        .filter(|duration| !duration.is_zero());
    // The duration is capped at a century, since a clock cannot count much further.
    let duration = duration.map(|duration| duration.min(Duration::from_secs(100 * 365 * 86_400)));
    duration.ok_or_else(|| de::Error::custom(format!("`{text}` is not a length of time such as \"30s\" or \"2m\"")))
}

/// Like [`parse_duration`], for a setting that may be left out.
pub fn parse_some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(deserializer).map(Some)
}

/// Reads a size such as `64MiB` that may be left out, for `#[serde(deserialize_with)]`.
pub fn parse_some_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ByteSize>, D::Error> {
    parse_size(deserializer).map(Some)
}

fn parse_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ByteSize, D::Error> {
    let text = with_unit(deserializer, "256MiB")?;
    let size = text.trim().parse().ok().filter(|_| text.contains(char::is_alphabetic));
    size.ok_or_else(|| de::Error::custom(format!("`{text}` is not a size such as \"256MiB\"")))
}

/// A bare number could mean bytes or megabytes, seconds or milliseconds.
fn with_unit<'de, D: Deserializer<'de>>(deserializer: D, example: &str) -> Result<String, D::Error> {
    String::deserialize(deserializer)
        .map_err(|_| de::Error::custom(format!("write this in quotes and with a unit, such as \"{example}\"")))
}

fn print_duration<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(*duration))
}
