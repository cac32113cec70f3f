//! How Toolyard goes out: which addresses a grant reaches, whom TLS trusts, the HTTP client, and
//! connections to PostgreSQL.

mod address;
mod connector;
mod grant;
pub mod loopback;
mod network;
pub mod postgres;
mod roots;

pub use connector::{Connector, NonPublicAddress};
pub use grant::{InvalidNetGrant, NetGrant};
pub use network::{Client, Network, NetworkError};

/// An error of any type.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
