//! The `tracing` span of a call.

use toolyard_protocol::headers::Headers;
use toolyard_protocol::json::excerpt;
use tracing::Span;
use tracing::field::Empty;

use crate::link::RequestContext;

pub(super) fn of_call(context: RequestContext, name: Option<&str>, request_id: &str) -> Span {
    let RequestContext { link, meta, .. } = context;
    let span = tracing::info_span!(
        "tool_call",
        tool = name.map(|name| excerpt(name, 128)),
        request_id,
        caller = link.caller.id(),
        trace_id = Empty,
        parent_span_id = Empty
    );
    let traceparent = || {
        meta.traceparent()
            .or_else(|| link.headers.as_ref()?.get("traceparent")?)
    };
    if !span.is_disabled()
        && let Some((trace, parent)) = traceparent().and_then(parse)
    {
        span.record("trace_id", trace).record("parent_span_id", parent);
    }
    span
}

/// The trace and the parent in a W3C `traceparent`.
fn parse(text: &str) -> Option<(&str, &str)> {
    let mut parts = text.split('-');
    let mut next = |length: usize| {
        parts
            .next()
            .filter(|part| part.len() == length && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
    };
    let version = next(2)?;
    let trace = next(32)?;
    let parent = next(16)?;
    let _flags = next(2)?;
    let is_zero = |id: &str| id.bytes().all(|byte| byte == b'0');
    // Only a later version may have more parts.
    let fits_version = version != "ff" && (version != "00" || parts.next().is_none());
    (fits_version && !is_zero(trace) && !is_zero(parent)).then_some((trace, parent))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_well_formed_traceparent_is_continued() {
        let (trace, parent) = ("ab".repeat(16), "12".repeat(8));
        assert_eq!(
            super::parse(&format!("00-{trace}-{parent}-01")),
            Some((&*trace, &*parent))
        );
        assert!(super::parse(&format!("01-{trace}-{parent}-01-more")).is_some());
        for text in [
            format!("ff-{trace}-{parent}-01"),
            format!("00-{trace}-{parent}-01-more"),
            format!("00-{}-{parent}-01", "0".repeat(32)),
            format!("00-{trace}-{parent}"),
        ] {
            assert_eq!(super::parse(&text), None, "{text}");
        }
    }
}
