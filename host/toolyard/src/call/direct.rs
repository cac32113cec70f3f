//! Requests that come from inside the process, with no client that could be asked anything.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;
use toolyard_protocol::json::check_bounds;
use toolyard_protocol::params::{Arguments, CallTool, GetPrompt, ReadResource, Resumption};
use toolyard_protocol::{Meta, Revision, RpcError};

use crate::caller::Caller;
use crate::link::{Link, RequestContext};
use crate::state::HostState;

/// Their results have the form of this revision.
const REVISION: Revision = Revision::V2025_11;

struct Direct<'a> {
    host: &'a Arc<HostState>,
    link: Link,
    meta: Meta,
}

impl<'a> Direct<'a> {
    fn new(host: &'a Arc<HostState>, caller: &Arc<Caller>) -> Self {
        Self {
            host,
            link: Link::direct(caller.clone()),
            meta: Meta::default(),
        }
    }

    fn context(&self) -> RequestContext<'_> {
        RequestContext {
            host: self.host,
            link: &self.link,
            meta: &self.meta,
            revision: REVISION,
        }
    }
}

fn as_text(json: Vec<u8>) -> String {
    String::from_utf8(json).expect("JSON is UTF-8")
}

/// The parameters of a call whose arguments have come as text, and not in a message.
pub(super) fn call_params(name: &str, arguments: &str) -> Result<CallTool, RpcError> {
    let invalid = |problem| RpcError::invalid_params(format!("the arguments are not usable JSON: {problem}"));
    check_bounds(arguments).map_err(invalid)?;
    let arguments = RawValue::from_string(arguments.into()).map_err(|error| invalid(error.to_string()))?;
    Ok(CallTool {
        name: Some(name.into()),
        arguments: Arguments::new(arguments),
        resumption: Resumption::default(),
    })
}

pub(crate) async fn call_directly(
    host: &Arc<HostState>,
    caller: &Arc<Caller>,
    name: &str,
    arguments: &str,
) -> Result<String, RpcError> {
    let params = call_params(name, arguments)?;
    super::call_tool(Direct::new(host, caller).context(), &params)
        .await
        .map(as_text)
}

pub(crate) async fn read_resource_directly(
    host: &Arc<HostState>,
    caller: &Arc<Caller>,
    uri: &str,
) -> Result<String, RpcError> {
    let params = ReadResource {
        uri: uri.into(),
        resumption: Resumption::default(),
    };
    super::read_resource(Direct::new(host, caller).context(), &params)
        .await
        .map(as_text)
}

pub(crate) async fn get_prompt_directly(
    host: &Arc<HostState>,
    caller: &Arc<Caller>,
    name: &str,
    arguments: BTreeMap<String, String>,
) -> Result<String, RpcError> {
    let params = GetPrompt {
        name: name.into(),
        arguments,
        resumption: Resumption::default(),
    };
    super::get_prompt(Direct::new(host, caller).context(), &params)
        .await
        .map(as_text)
}
