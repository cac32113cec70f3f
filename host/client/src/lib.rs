//! The one MCP client, whatever carries its messages.
//!
//! A [`Client`] speaks to one server, over a [`Pipe`] or to an HTTP [`Endpoint`], in whichever revision
//! that server has. Arguments and results pass through as JSON text, so that no member and no digit is lost.

// What both transports share.
mod error;
mod events;
mod message;

// The transports.
mod http;
mod pipe;

// MCP's methods, on either.
mod client;

pub use client::{CallContext, Client, Greeting};
pub use error::Error;
pub use message::Listener;
pub use pipe::Pipe;

pub use self::http::Endpoint;
