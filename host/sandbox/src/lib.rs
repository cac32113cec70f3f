//! Runs Toolyard plugins: WebAssembly components, held to their grants and limits.
//!
//! A [`Sandbox`] compiles bytes to [`Code`]. Code with [`Settings`] is a [`Plugin`], and each use
//! of a plugin is a [`Call`]. Nothing here knows an MCP transport.

mod activity;
mod budget;
mod cache;
mod call;
mod capability;
mod code;
mod command;
mod compiler;
mod disk_thread;
mod effects;
mod engine;
mod failure;
mod foreign;
mod gate;
mod growth;
mod instance;
mod limits;
mod machine;
mod outbound;
mod plugin;
mod pool;
mod queue;
mod reply;
mod route;
mod ticker;

pub use activity::{Activity, ActivitySummary};
pub use budget::{Budget, Lease, Owner};
pub use call::{Authority, Call, Change, Event, Observer, Outcome, Tools};
pub use capability::files::DirGrant;
pub use capability::sql::Database;
#[cfg(feature = "sqlite")]
pub use capability::sql::meter_sqlite_memory;
pub use code::{Code, Export, LoadError, digest};
pub use command::{Command, Exit, Invocation, Streams, Turn};
pub use compiler::Compiler;
pub use effects::{Attempt, EffectLog};
pub use engine::Sandbox;
pub use failure::Failure;
pub use limits::{HostLimits, Limits, parse_duration, parse_some_duration, parse_some_size};
pub use machine::Budgets;
pub use outbound::{Outbound, RedactedBody, Secret, SecretPlace, SecretValue, SendError, Tunnel, placeholder};
pub use plugin::{Grants, Isolation, Plugin, Settings};
pub use queue::Queue;
pub use reply::Reply;

mod bindings {
    wasmtime::component::bindgen!({
        world: "plugin",
        imports: {
            "toolyard:plugin/sql": async,
            "toolyard:plugin/calls": async,
            "toolyard:plugin/context.progress": async,
            "toolyard:plugin/logging.log": async,
        },
    });
    pub use toolyard::plugin::*;
}
