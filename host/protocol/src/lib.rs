//! MCP messages, and everything that differs between its revisions. No I/O.
//!
//! [`decode`] turns bytes into [`Message`]s, [`Request::revision`] settles which [`Revision`] a
//! request speaks, and the other modules write answers that this revision can carry.

// A module uses only those in its own group and above.

// Words that all the rest share.
pub mod abilities;
mod client_info;
mod error;
mod id;
pub mod json;
mod meta;
mod receipt;
mod revision;

// What the server writes.
pub mod asking;
pub mod handshake;
pub mod listing;
pub mod notification;
pub mod result;
pub mod skills;
pub mod tasks;

// What the server reads.
pub mod headers;
mod mend;
mod message;
mod method;
pub mod params;
mod request;

pub use client_info::ClientInfo;
pub use error::{ErrorKind, RpcError};
pub use id::Id;
pub use json::MAX_MESSAGE_BYTES;
pub use mend::mend;
pub use message::{Incoming, Message, Rejected, check_batch, decode, respond};
pub use meta::{LogLevel, Meta};
pub use method::Method;
pub use params::Params;
pub use receipt::{Effects, Receipt};
pub use request::Request;
pub use revision::Revision;
