//! The application's own functions, which the host calls.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use toolyard_protocol::Receipt;
use toolyard_sandbox::Failure;

use crate::caller::Caller;
use crate::name::PluginName;

/// A call that has been routed and validated, and has not run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PendingCall {
    /// Who makes it.
    pub caller: Arc<Caller>,
    /// The id on its receipt.
    pub request_id: String,
    /// The plugin.
    pub server: PluginName,
    /// The tool's exposed name.
    pub tool: Arc<str>,
    /// Whether the tool may write.
    pub writes: bool,
    /// The arguments that the plugin would get, as JSON text.
    pub arguments: Arc<str>,
}

pub(crate) type ReceiptListener = Arc<dyn Fn(&Receipt) + Send + Sync>;
pub(crate) type CallCheck = Arc<dyn Fn(PendingCall) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync>;

pub(crate) type CompileListener = Arc<dyn Fn(&str, bool) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub on_receipt: Vec<ReceiptListener>,
    pub before_call: Vec<CallCheck>,
    pub on_memory_freed: Option<fn()>,
    pub on_compile: Option<CompileListener>,
}

impl Hooks {
    /// Asks each check in turn, until one refuses.
    pub async fn check(&self, call: PendingCall) -> Result<(), Failure> {
        for check in &self.before_call {
            check(call.clone()).await?;
        }
        Ok(())
    }

    /// Tells the application, on a thread that may block.
    pub fn note_freed_memory(&self) {
        if let Some(listener) = self.on_memory_freed {
            tokio::task::spawn_blocking(listener);
        }
    }
}
