use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};
use serde_json::json;
use toolyard_sandbox::Failure;

use super::{Function, ToolCall};

/// A Rust function as a resource. [`NativeServer`](crate::NativeServer) has an example.
#[derive(Clone, Debug)]
pub struct NativeResource(pub(super) Function);

impl NativeResource {
    /// A resource at `uri`, whose text `read` gives.
    pub fn text<F>(name: &str, uri: &str, read: impl Fn(ToolCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, Failure>> + Send + 'static,
    {
        Self(Function {
            definition: json!({ "name": name, "uri": uri }),
            run: Arc::new(move |call, uri| {
                let uri = uri.to_owned();
                Ok(read(call)
                    .map_ok(move |text| json!({ "contents": [{ "uri": uri, "text": text }] }))
                    .boxed())
            }),
        })
    }

    /// Tells clients what it holds.
    pub fn description(mut self, description: &str) -> Self {
        self.0.definition["description"] = description.into();
        self
    }
}
