//! OAuth 2.1 as MCP's clients use it: finding a server's issuer, becoming its client, and getting tokens.
//!
//! Every request goes through an [`Outbound`](toolyard_sandbox::Outbound), so each URL that a server names needs a grant.

mod discovery;
mod error;
mod flow;
mod registration;
mod tokens;
mod web;

pub use discovery::{Challenge, Discovery, Issuer, discover};
pub use error::Error;
pub use flow::Pending;
pub use registration::{ClientProof, Registration};
pub use tokens::Tokens;
