//! MCP messages, and everything that differs between its revisions. No I/O.
//!
//! [`decode`] turns bytes into [`Message`]s, [`Request::revision`] settles which [`Revision`] a
//! request speaks, and the other modules write answers that this revision can carry.

pub mod asking;
mod error;
pub mod handshake;
pub mod headers;
pub mod json;
pub mod listing;
mod message;
pub mod notification;
pub mod params;
mod receipt;
mod request;
pub mod result;
mod revision;

pub use error::{ErrorKind, RpcError};
pub use message::{Id, Incoming, MAX_MESSAGE_BYTES, Message, Rejected, check_batch, decode, respond};
pub use params::Params;
pub use receipt::{Effects, Receipt};
pub use request::{LogLevel, Meta, Method, Request};
pub use revision::Revision;
