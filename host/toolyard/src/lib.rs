//! An embeddable MCP host whose tools are sandboxed WebAssembly components.
//!
//! ```
//! # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
//! # let folder = tempfile::tempdir()?;
//! use toolyard::{Caller, Home, Host};
//!
//! let host = Host::builder().home(Home::new(&folder)?).build()?;
//! for tool in host.list_tools(&Caller::local()).await {
//!     println!("{}", tool["name"]);
//! }
//! host.shutdown().await;
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The host runs on the application's Tokio runtime, and logs through `tracing`.

mod access;
mod admin;
mod backup;
mod blocking;
mod builder;
mod call;
mod catalog;
mod clock;
mod cluster;
mod config;
mod disk;
mod dispatch;
mod document;
mod error;
mod figures;
mod globs;
mod home;
mod host;
mod http;
mod install;
pub mod journal;
mod listeners;
mod log;
mod loopback;
mod masker;
mod name;
mod native;
mod receipt;
mod records;
mod reserve;
mod restore;
mod scope;
mod session;
mod stamp;
mod stdio;
mod subscription;
mod switches;
mod upkeep;

pub use self::http::{Body, HttpOptions, HttpService};
pub use access::{Caller, Key, NewKey, Rate};
pub use admin::{Finding, Severity};
pub use backup::LeftOut;
pub use builder::{HostBuilder, Plugin};
pub use catalog::{PluginInfo, ToolInfo};
pub use cluster::Copied;
pub use config::{Grant, SecretBinding};
pub use error::Error;
pub use globs::Globs;
pub use home::Home;
pub use host::Host;
pub use install::{
    Installed, Installer, Request as InstallRequest, Update, UpdateMode, UpdateState, Want, read_component,
};
pub use log::{Log, LogFilter, LogRecord};
pub use name::PluginName;
pub use native::{NativeTool, ToolCall};
pub use receipt::Receipt;
pub use restore::Restored;
pub use scope::{Scope, ToolFilter};
pub use toolyard_protocol::RpcError;
pub use toolyard_sandbox::{Compiler, Effects, Failure, NetGrant, meter_sqlite_memory};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct EmbeddingPage;
