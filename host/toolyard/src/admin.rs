//! The server `yard`, whose tools look after the host.

mod tools;
#[cfg(feature = "install")]
mod updates;
mod view;

pub(crate) use tools::plugin;
