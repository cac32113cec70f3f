//! What the standard library does not offer on Windows.

pub mod access_list;
pub mod locks;
