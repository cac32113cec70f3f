//! A plugin that can be called, whether it is a component or native.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;
use tokio::sync::Notify;
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::{Call, Code, Export, Failure, Outcome, Plugin, Reply};

use super::Plan;
use crate::{Caller, NativeTool};

pub(crate) struct Runtime {
    pub plan: Arc<Plan>,
    pub backend: Backend,
    pub about: Value,
    pub stale: Arc<Stale>,
}

pub(crate) enum Backend {
    Sandboxed(Plugin),
    Native(Arc<[NativeTool]>),
}

impl Runtime {
    /// The plugin, if it is a component with this export.
    pub fn exporting(&self, export: Export) -> Option<&Plugin> {
        if let Backend::Sandboxed(plugin) = &self.backend {
            Some(plugin).filter(|plugin| plugin.code().has(export))
        } else {
            None
        }
    }

    pub fn code(&self) -> Option<&Arc<Code>> {
        if let Backend::Sandboxed(plugin) = &self.backend { Some(plugin.code()) } else { None }
    }

    /// Native tools have none.
    pub fn digest(&self) -> Option<&str> {
        self.code().map(|code| code.digest())
    }

    pub async fn call_tool(&self, caller: &Arc<Caller>, call: Call, name: &str, arguments: &str) -> Outcome<Reply> {
        match &self.backend {
            Backend::Sandboxed(plugin) => plugin.call_tool(call, name, arguments).await,
            Backend::Native(tools) => {
                let tool = tools
                    .iter()
                    .find(|tool| tool.definition["name"] == name)
                    .expect("the catalog was made from these tools");
                Box::pin(tool.call(caller, call, arguments, self.plan.config.limits.time)).await
            }
        }
    }

    /// Reads a resource, or gets a prompt.
    pub async fn request(&self, call: Call, export: Export, name: &str, input: &str) -> Outcome<Reply> {
        match self.exporting(export) {
            Some(plugin) => plugin.request(call, export, name, input).await,
            None => Failure::new(
                "BAD_RESULT",
                format!("{} lists this, and lacks the function that serves it", self.plan.name),
            )
            .into(),
        }
    }
}

/// The lists that the plugin has said are out of date.
#[derive(Default)]
pub(crate) struct Stale {
    pub(super) kinds: [AtomicBool; Kind::ALL.len()],
    pub(super) reported: Notify,
}

impl Stale {
    /// Has the lists read again. Clients hear of a change to `topic` even if its list is the same.
    pub fn report(&self, topic: Option<&str>) {
        Kind::ALL
            .into_iter()
            .filter(|kind| Some(kind.topic()) == topic)
            .for_each(|kind| self.kinds[kind as usize].store(true, Relaxed));
        self.reported.notify_one();
    }
}
