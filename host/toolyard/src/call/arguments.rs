//! From the arguments that a client sent to those that the plugin gets.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;
use toolyard_protocol::json::{Members, parse_unambiguous};
use toolyard_protocol::{RpcError, params};
use toolyard_sandbox::Failure;

use super::Stop;
use super::inner::InnerCall;
use crate::catalog::{Item, Schema, Tool};
use crate::link::RequestContext;

/// Arguments that fit their tool's schema.
pub(super) struct Arguments<'a> {
    pub json: Cow<'a, str>,
    /// Whether they held `approved: true`.
    pub is_marked_approved: bool,
}

pub(super) async fn validate<'a>(
    context: RequestContext<'_>,
    item: &Arc<Item>,
    tool: &Tool,
    arguments: &'a params::Arguments,
    inner: Option<&InnerCall<'_>>,
) -> Result<Arguments<'a>, Stop> {
    let RequestContext { link, revision, .. } = context;
    let invalid = |problem: String| {
        let message = format!("Invalid arguments for {}: {problem}", item.name);
        if revision.reports_bad_arguments_as_result() || inner.is_some() {
            Stop::Failed(Failure::new("INVALID_ARGUMENTS", message))
        } else {
            RpcError::invalid_params(message).into()
        }
    };
    let needs_strings = tool.schema.reads_strings || !tool.mirrored.is_empty();
    let text = if needs_strings {
        arguments.text()
    } else {
        arguments.outline()
    };
    let sent: Value = parse_unambiguous(text).map_err(|error| invalid(error.to_string()))?;
    let headers = link
        .headers
        .as_ref()
        .filter(|_| revision.is_stateless() && !tool.mirrored.is_empty() && inner.is_none());
    let check_headers = |arguments: &Value| match headers {
        Some(headers) => tool
            .mirrored
            .iter()
            .try_for_each(|mirrored| mirrored.check(arguments, headers)),
        None => Ok(()),
    };
    check_headers(&sent)?;
    let is_marked_approved = match inner {
        Some(inner) => inner.is_marked_approved,
        None => tool.needs_approval && sent["approved"] == true,
    };
    let size = text.len();
    let checked = if tool.schema.is_quick(size) {
        tool.schema.check(&sent, size)
    } else {
        Box::pin(on_another_thread(item, move |schema| schema.check(&sent, size))).await
    };
    let mut json = match checked {
        Ok(()) => Cow::Borrowed(arguments.text()),
        Err(problem) => {
            let meant = Box::pin(as_meant(item, tool, arguments.text(), problem))
                .await
                .map_err(invalid)?;
            if headers.is_some() {
                check_headers(&serde_json::from_str(&meant).unwrap_or_default())?;
            }
            Cow::Owned(meant)
        }
    };
    if tool.hides_approved
        && let Some(stripped) = without_approved(&json)
    {
        json = Cow::Owned(stripped);
    }
    Ok(Arguments {
        json,
        is_marked_approved,
    })
}

/// Tries to read invalid arguments as their sender meant them. If they have no other reading, the error is `problem`.
async fn as_meant(item: &Arc<Item>, tool: &Tool, sent: &str, problem: String) -> Result<String, String> {
    const QUICK_BYTES: usize = 4 << 10;
    let read = |schema: &Schema, sent: &str| {
        let meant = schema.respell(sent).ok_or(problem)?;
        schema
            .check(
                &parse_unambiguous(&meant).map_err(|error| error.to_string())?,
                meant.len(),
            )
            .map(|()| meant)
    };
    if sent.len() <= QUICK_BYTES && tool.schema.is_quick(sent.len()) {
        return read(&tool.schema, sent);
    }
    let sent = sent.to_owned();
    on_another_thread(item, move |schema| read(schema, &sent)).await
}

/// The validator cannot be interrupted, and other calls must not wait for it.
async fn on_another_thread<T: Send + 'static>(
    item: &Arc<Item>,
    work: impl FnOnce(&Schema) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    fn schema(item: &Item) -> &Schema {
        &item.tool().expect("only a tool's arguments are validated").schema
    }
    let permit = schema(item).slow_checks.clone().acquire_owned().await;
    let item = item.clone();
    let check = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work(schema(&item))
    });
    check.await.map_err(|error| error.to_string())?
}

pub(super) fn without_approved(arguments: &str) -> Option<String> {
    let mut members: Members = serde_json::from_str(arguments).ok()?;
    members.shift_remove("approved")?;
    serde_json::to_string(&members).ok()
}
