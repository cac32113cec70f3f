//! The one MCP client, whatever carries its messages.
//!
//! A [`Client`] speaks to one server, over a [`Pipe`] or to an HTTP [`Endpoint`], in whichever revision
//! that server has. Arguments and results pass through as JSON text, so that no member and no digit is lost.

// What all transports share.
mod aside;
mod error;
mod events;
mod inbox;
mod message;
mod repair;

// The transports.
mod channel;
mod endpoint;
mod old_sse;
mod pipe;
mod streamable;

// MCP's methods, on any of them.
mod client;

// Getting a token for a server.
#[cfg(feature = "oauth")]
pub mod oauth;

pub use aside::{Aside, Asides, Listener, OpenQuestion};
pub use client::{Answer, Client, Greeting, Request, Subscription};
pub use endpoint::{Credentials, Endpoint, Refusal};
pub use error::Error;
pub use pipe::Pipe;
