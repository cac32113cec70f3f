//! Connecting to PostgreSQL, for plugins' databases and for the host's own.
//!
//! Without the `postgres` feature no [`Address`] can be made, so nothing here can be reached.

#[cfg_attr(not(feature = "postgres"), path = "postgres/no_address.rs")]
mod address;
#[cfg(feature = "postgres")]
mod certificate;
#[cfg(feature = "postgres")]
mod connection;
#[cfg(feature = "postgres")]
mod pool;
#[cfg(feature = "postgres")]
mod socket;
#[cfg(feature = "postgres")]
mod tls;

pub use address::Address;
#[cfg(feature = "postgres")]
pub use {
    connection::{ConnectError, Connection, KEEPALIVES, PATIENCE, Silence, describe, is_away},
    pool::{Pool, Slot},
    postgres_protocol::escape::escape_identifier as quote,
    socket::Allowance,
};

/// The comment on a role that was made for one plugin, with a schema of the same name.
pub const PLUGIN_ROLE_COMMENT: &str = "Toolyard plugin";
/// The comment on a cluster's database, which no plugin may use.
pub const CLUSTER_DATABASE_COMMENT: &str = "Toolyard cluster";

/// Why a database URL is not usable. It never quotes the URL, which holds a password.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidAddress(String);

impl From<&str> for InvalidAddress {
    fn from(problem: &str) -> Self {
        Self(problem.into())
    }
}

/// Whether `text` is meant as a PostgreSQL URL.
pub fn is_url(text: &str) -> bool {
    text.trim()
        .split_once("://")
        .is_some_and(|(scheme, _)| ["postgres", "postgresql"].contains(&&*scheme.to_lowercase()))
}
