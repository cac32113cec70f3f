//! Looking after a host: the `yard` tools, figures, switches and the security check.

pub(crate) mod figures;
mod mask;
mod security;
mod switches;
mod tools;
mod updates;
mod view;

pub(crate) use mask::Masker;
pub use security::{Finding, Severity};
pub(crate) use switches::Switches;
pub(crate) use tools::{MANAGERS_ONLY, plugin};
