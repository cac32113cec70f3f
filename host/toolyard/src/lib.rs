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

#![warn(missing_debug_implementations, unnameable_types)]
// Many a small helper serves only one of the features.
#![cfg_attr(
    not(all(
        feature = "dashboard",
        feature = "install",
        feature = "oauth",
        feature = "postgres",
        feature = "rate-limits",
        feature = "skills",
        feature = "sqlite",
        feature = "watch"
    )),
    allow(dead_code, unused_imports)
)]

// A module uses only those in its own group and above. `docs/architecture.md` says what each holds.

// Words that all the rest share.
mod author;
mod changes;
mod component;
mod error;
mod globs;
mod home;
mod lifecycle;
mod masker;
mod name;
mod rate;
mod scope;
mod shorten;
mod token;

// What the operator decides, and what a home keeps.
mod approvals;
mod audit;
mod backup_marker;
mod config;
mod editor;
mod key_file;
mod keys;
mod log;
mod metrics;
mod presence;
mod storage;
mod switches;

// What the application decides.
mod caller;
mod hooks;
mod native;
mod plugin;
mod settings;

// Who may call, and what is served.
mod access;
mod catalog;
#[cfg(feature = "install")]
mod fetch;
mod recorder;
mod seals;
mod servers;
mod session;
mod state;
mod tasks;

// The call.
mod call;
mod dispatch;
mod link;
mod subscription;

// Transports.
mod http;
mod stdio;
mod stream;

// What manages a host.
mod admin;
#[cfg(feature = "sqlite")]
mod backup;
#[cfg(feature = "postgres")]
pub mod cluster;
#[cfg(feature = "oauth")]
mod consent;
#[cfg(feature = "dashboard")]
mod dashboard;
mod drop_in;
mod follow;
#[cfg(feature = "install")]
mod import;
#[cfg(feature = "install")]
mod install;
mod security;
#[cfg(feature = "oauth")]
mod server_sign_in;
mod upkeep;

mod host;

pub use ::http::StatusCode;
pub use ::http::request::Parts as RequestHead;
pub use approvals::{Approvals, WaitingCall};
#[cfg(feature = "sqlite")]
pub use backup::{LeftOut, Restored, back_up, restore};
pub use caller::Caller;
pub use catalog::{PluginInfo, PluginState, Reach, ServerReach, ToolInfo, Want};
pub use component::read_component;
pub use config::{Approval, Grant, RuntimeKind, SecretBinding};
#[cfg(feature = "dashboard")]
pub use dashboard::{dashboard_link, running_dashboard};
pub use drop_in::add_plugin;
pub use editor::ConfigEditor;
pub use error::Error;
pub use globs::Globs;
pub use home::Home;
pub use hooks::PendingCall;
pub use host::{CallError, Content, Host, HostBuilder, PromptMessage, ResourceContents, ToolOutput};
#[cfg(feature = "install")]
pub use import::{Candidate, ClientApp, ClientConfig, Moved};
#[cfg(feature = "install")]
pub use install::{InstallRequest, Installed, Installer, Update, UpdateMode, UpdateState};
#[cfg(all(feature = "install", feature = "oauth"))]
pub use install::{Login, LoginOptions};
pub use jiff::Timestamp;
pub use key_file::Key;
pub use keys::{Keys, NewKey};
pub use log::{Log, LogFilter, LogRecord};
pub use name::PluginName;
pub use native::{NativePrompt, NativeResource, NativeServer, NativeTool, ToolCall};
pub use plugin::{Plugin, PluginSettings};
pub use rate::Rate;
pub use schemars;
pub use scope::{Scope, ToolFilter};
pub use security::{Finding, Severity};
pub use serde_json;
pub use storage::Storage;
pub use toolyard_disk::FileError;
pub use toolyard_journal as journal;
pub use toolyard_net::{BoxError, InvalidNetGrant, NetGrant, NetworkError};
pub use toolyard_protocol::{Effects, ErrorKind as RpcErrorKind, Receipt, RpcError};
#[cfg(feature = "sqlite")]
pub use toolyard_sandbox::meter_sqlite_memory;
pub use toolyard_sandbox::{Compiler, Failure, Isolation, Limits};
pub use toolyard_store::{Error as StoreError, in_place};

pub use self::http::{Body, HttpOptions, HttpService, Rejection};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/embedding.md")]
struct EmbeddingPage;
