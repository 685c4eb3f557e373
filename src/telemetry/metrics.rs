//! The instruments. Every function here does nothing unless metrics are exported.

use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter};

/// The MCP conventions' buckets, after three finer ones: most calls take under their first.
const DURATION_BUCKETS_SECONDS: [f64; 17] = [
    0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0,
    300.0,
];

static INSTRUMENTS: OnceLock<Instruments> = OnceLock::new();

struct Instruments {
    calls: Histogram<f64>,
    sessions: Gauge<u64>,
    verdicts: Counter<u64>,
    restarts: Counter<u64>,
    captured: Counter<u64>,
    dropped: Counter<u64>,
}

pub(super) fn install(meter: &Meter) {
    let counter = |name: &'static str, unit: &'static str, description: &'static str| {
        let counter = meter.u64_counter(name).with_unit(unit);
        counter.with_description(description).build()
    };
    INSTRUMENTS.get_or_init(|| Instruments {
        calls: meter
            .f64_histogram("mcp.server.operation.duration")
            .with_unit("s")
            .with_description("Time from receiving a tool call to answering it")
            .with_boundaries(DURATION_BUCKETS_SECONDS.to_vec())
            .build(),
        sessions: meter
            .u64_gauge("terminal.sessions.live")
            .with_unit("{session}")
            .with_description("Terminal sessions that are running")
            .build(),
        verdicts: counter("policy.verdicts", "{verdict}", "Verdicts given"),
        restarts: counter("actor.restarts", "{restart}", "Actors restarted"),
        captured: counter("terminal.output.captured", "By", "Output captured"),
        dropped: counter("terminal.output.dropped", "By", "Output dropped"),
    });
}

/// Records a finished tool call. `error` is its `error.type`, if it failed.
pub(crate) fn call(tool: &'static str, took: Duration, error: Option<&'static str>) {
    if let Some(instruments) = INSTRUMENTS.get() {
        let mut attributes = vec![
            KeyValue::new("mcp.method.name", "tools/call"),
            KeyValue::new("gen_ai.operation.name", "execute_tool"),
            KeyValue::new("gen_ai.tool.name", tool),
            KeyValue::new("network.transport", "pipe"),
        ];
        attributes.extend(error.map(|error| KeyValue::new("error.type", error)));
        instruments.calls.record(took.as_secs_f64(), &attributes);
    }
}

pub(crate) fn live_sessions(n: usize) {
    if let Some(instruments) = INSTRUMENTS.get() {
        instruments.sessions.record(n as u64, &[]);
    }
}

pub(crate) fn verdict(verdict: &'static str, profile: &str) {
    if let Some(instruments) = INSTRUMENTS.get() {
        let attributes = [
            KeyValue::new("policy.verdict", verdict),
            KeyValue::new("policy.profile", profile.to_owned()),
        ];
        instruments.verdicts.add(1, &attributes);
    }
}

pub(crate) fn restart(actor: &'static str) {
    if let Some(instruments) = INSTRUMENTS.get() {
        let attributes = [KeyValue::new("actor.name", actor)];
        instruments.restarts.add(1, &attributes);
    }
}

/// Adds to the totals: pass the bytes since the last report.
pub(crate) fn output(captured_bytes: u64, dropped_bytes: u64) {
    if let Some(instruments) = INSTRUMENTS.get() {
        instruments.captured.add(captured_bytes, &[]);
        instruments.dropped.add(dropped_bytes, &[]);
    }
}
