//! A plugin that can be called, whatever runs it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Notify;
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::{Call, Code, Export, Failure, Outcome, Plugin, Reply};

use super::about::About;
use super::{Item, Plan};
use crate::caller::Caller;
use crate::config::RuntimeKind;
use crate::native::{Function, NativeServer};
use crate::servers::{Offer, Party, Proxy};

pub(crate) struct Runtime {
    pub plan: Arc<Plan>,
    pub backend: Backend,
    pub about: About,
    pub stale: Arc<Stale>,
}

pub(crate) enum Backend {
    Sandboxed(Plugin),
    Native(Arc<NativeServer>),
    /// An MCP server of its own.
    Proxy(Arc<Proxy>),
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
        match &self.backend {
            Backend::Sandboxed(plugin) => Some(plugin.code()),
            // A package's is kept with the package, and is not the plugin's source.
            Backend::Proxy(proxy) => proxy
                .component()
                .filter(|launcher| launcher.package.is_none())?
                .code
                .get(),
            Backend::Native(_) => None,
        }
    }

    /// Whether it is an MCP server of its own, and not a plugin that was written for the host.
    pub fn is_a_server(&self) -> bool {
        self.proxy().is_some()
    }

    pub fn proxy(&self) -> Option<&Arc<Proxy>> {
        if let Backend::Proxy(proxy) = &self.backend {
            Some(proxy)
        } else {
            None
        }
    }

    pub fn kind(&self) -> RuntimeKind {
        self.plan.source.kind()
    }

    /// The digest of the component, of the package's lock file, or of the document that it is made from.
    pub fn digest(&self) -> Option<&str> {
        match &self.backend {
            Backend::Sandboxed(_) if self.plan.reader.is_some() => self.plan.source.pin().map(String::as_str),
            Backend::Sandboxed(plugin) => Some(plugin.code().digest()),
            Backend::Native(_) => None,
            Backend::Proxy(proxy) => proxy.digest(),
        }
    }

    /// Calls a tool that runs inside the host. A server's is called through its [`Proxy`].
    pub async fn call_tool(&self, caller: &Arc<Caller>, call: Call, name: &str, arguments: &str) -> Outcome<Reply> {
        match &self.backend {
            Backend::Sandboxed(plugin) => plugin.call_tool(call, name, arguments).await,
            Backend::Proxy(_) => self.lacks_function(),
            Backend::Native(server) => {
                Box::pin(self.call_native(server.find(Kind::Tool, name), caller, call, arguments)).await
            }
        }
    }

    /// The same for reading a resource, or getting a prompt.
    pub async fn request(
        &self,
        caller: &Arc<Caller>,
        call: Call,
        kind: Kind,
        name: &str,
        input: &str,
    ) -> Outcome<Reply> {
        let export = if kind == Kind::Prompt {
            Export::GetPrompt
        } else {
            Export::ReadResource
        };
        match &self.backend {
            Backend::Sandboxed(plugin) if plugin.code().has(export) => plugin.request(call, export, name, input).await,
            Backend::Sandboxed(_) | Backend::Proxy(_) => self.lacks_function(),
            Backend::Native(server) => self.call_native(server.find(kind, name), caller, call, input).await,
        }
    }

    /// What a server lists for this party alone.
    pub async fn own_items(self: &Arc<Self>, kind: Kind, party: &Party) -> Vec<Item> {
        let Some(proxy) = self.proxy() else { return Vec::new() };
        let mut items = Vec::new();
        for mut definition in proxy.own_list(kind, party).await {
            Offer::drop_hosts_keys(&mut definition);
            items.extend(Item::new(kind, &definition, self, &mut Default::default()));
        }
        items
    }

    async fn call_native(
        &self,
        function: Option<&Function>,
        caller: &Arc<Caller>,
        call: Call,
        input: &str,
    ) -> Outcome<Reply> {
        match function {
            Some(function) => {
                let time = self.plan.terms.config.limits.time_for(call.is_long_running);
                function.call(caller, call, input, time).await
            }
            None => self.lacks_function(),
        }
    }

    fn lacks_function(&self) -> Outcome<Reply> {
        Failure::own(
            "BAD_RESULT",
            format!("{} lists this, and lacks the function that serves it", self.plan.name),
        )
        .into()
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
        for kind in Kind::ALL {
            if Some(kind.topic()) == topic {
                self.kinds[kind as usize].store(true, Relaxed);
            }
        }
        self.reported.notify_one();
    }
}
