//! Looking after a host: the `yard` tools and the security check.

mod security;
mod tools;
mod updates;
mod view;

pub use security::{Finding, Severity};
pub(crate) use tools::plugin;
