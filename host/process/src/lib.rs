//! Runs a native program, confined by Linux's namespaces through bubblewrap.
//!
//! The program sees only what its [`Launch`] mounts, and has a network of its own with nothing in it.
//! The host makes each of its connections for it, and leads those that are meant for the outside to a
//! gateway, which applies the same rules as to a component's requests.

#![cfg_attr(not(all(target_os = "linux", feature = "bubblewrap")), allow(dead_code))]

// What is asked for, and what comes of it, on every system.
mod launch;
mod output;
mod program;

// Running it.
#[cfg_attr(not(all(target_os = "linux", feature = "bubblewrap")), path = "unsupported.rs")]
mod linux;

pub use launch::{Ending, HOME, Launch, Mount, OWN_FOLDER, Pipes, StartError, is_always_visible};
pub use linux::Process;
pub use output::Output;
pub use program::{Program, find_on_path};
