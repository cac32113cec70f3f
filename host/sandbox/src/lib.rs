//! Runs Toolyard plugins: WebAssembly components, held to their grants and limits.
//!
//! A [`Sandbox`] compiles bytes to [`Code`]. Code with [`Settings`] is a [`Plugin`], and each use
//! of a plugin is a [`Call`]. Nothing here knows an MCP transport.

mod cache;
mod call;
mod capability;
mod code;
mod engine;
mod failure;
mod foreign;
mod instance;
mod limits;
mod plugin;
mod pool;
pub mod postgres;
mod route;
mod ticker;

pub use call::{Call, Change, Event, Observer, Outcome};
pub use capability::files::DirGrant;
pub use capability::net::{NetGrant, Network, Secret, SecretValue};
pub use capability::sql::Database;
pub use code::{Code, Export, LoadError, digest, release_free_memory};
pub use engine::Sandbox;
pub use failure::Failure;
pub use limits::{HostLimits, Limits, parse_duration};
pub use plugin::{Grants, Isolation, Plugin, Reply, Settings};

mod bindings {
    wasmtime::component::bindgen!({
        world: "plugin",
        imports: {
            "toolyard:plugin/sql": async,
            "toolyard:plugin/context.progress": async,
            "toolyard:plugin/logging.log": async,
        },
    });
    pub use toolyard::plugin::*;
}
