//! W3C trace context: the ids of our spans, and their ties to spans elsewhere.

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The size that W3C asks every vendor to pass on. Each span of the trace carries a copy.
const MAX_TRACESTATE_BYTES: usize = 512;

/// Makes a fresh span the child of a remote one. A malformed `traceparent` is ignored.
///
/// Call it before the span has a child, logs, or is asked for its ids.
pub(crate) fn continue_trace(span: &Span, traceparent: Option<&str>, tracestate: Option<&str>) {
    if let Some(parent) = traceparent.and_then(|text| parse(text, tracestate)) {
        // Fails only for a span that is disabled or has its ids, which keeps its own trace.
        let _ = span.set_parent(Context::new().with_remote_span_context(parent));
    }
}

/// The 32 hex digits of the span's trace, whether or not it is exported.
pub(crate) fn trace_id(span: &Span) -> Option<String> {
    ids(span).map(|ids| ids.trace_id().to_string())
}

/// The span as a `traceparent`, by which any later process can link to it.
pub(crate) fn traceparent(span: &Span) -> Option<String> {
    let ids = ids(span)?;
    let flags = ids.trace_flags() & TraceFlags::SAMPLED;
    let (trace, span) = (ids.trace_id(), ids.span_id());
    Some(format!("00-{trace}-{span}-{flags:02x}"))
}

/// Links the span to another. A malformed `traceparent` is ignored.
pub(crate) fn link(span: &Span, traceparent: &str) {
    if let Some(other) = parse(traceparent, None) {
        span.add_link(other);
    }
}

fn ids(span: &Span) -> Option<SpanContext> {
    Some(span.context().span().span_context().clone()).filter(SpanContext::is_valid)
}

/// Stricter than the SDK's propagator, which pads an id that was cut short.
fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<SpanContext> {
    let mut fields = traceparent.trim().split('-');
    let mut hex = |digits| {
        fields.next().filter(|field| {
            field.len() == digits
                && field
                    .bytes()
                    .all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
        })
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    // Later versions may append fields.
    if version == "ff" || (version == "00" && fields.next().is_some()) {
        return None;
    }
    let state = tracestate
        .filter(|state| state.len() <= MAX_TRACESTATE_BYTES)
        .and_then(|state| state.parse::<TraceState>().ok());
    let remote = SpanContext::new(
        TraceId::from_hex(trace).ok()?,
        SpanId::from_hex(span).ok()?,
        TraceFlags::new(u8::from_str_radix(flags, 16).ok()?) & TraceFlags::SAMPLED,
        true,
        state.unwrap_or_default(),
    );
    remote.is_valid().then_some(remote)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    const SPAN: &str = "b7ad6b7169203331";

    #[test]
    fn only_a_well_formed_traceparent_is_taken() {
        for (text, taken) in [
            (format!("00-{TRACE}-{SPAN}-01"), true),
            (format!("01-{TRACE}-{SPAN}-03-more"), true),
            (format!("00-{TRACE}-{SPAN}-01-more"), false),
            (format!("ff-{TRACE}-{SPAN}-01"), false),
            (format!("00-{TRACE}-{SPAN}"), false),
            (format!("00-{}-{SPAN}-01", &TRACE[1..]), false),
            (format!("00-{}-{SPAN}-01", TRACE.to_uppercase()), false),
            (format!("00-{TRACE}-0000000000000000-01"), false),
            (String::new(), false),
        ] {
            assert_eq!(parse(&text, None).is_some(), taken, "{text}");
        }
    }

    #[test]
    fn a_bad_tracestate_is_dropped_and_the_parent_kept() {
        let long = format!("a={0},b={0},c={0}", "x".repeat(200));
        for (state, kept) in [("a=b", "a=b"), ("nonsense", ""), (&long, "")] {
            let parent = parse(&format!("00-{TRACE}-{SPAN}-01"), Some(state)).unwrap();
            assert_eq!(parent.trace_state().header(), kept);
        }
    }
}
