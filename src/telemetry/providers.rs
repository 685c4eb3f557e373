//! The SDK's providers. Each exports from a thread of its own, through a bounded queue.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::{PeriodicReader, SdkMeterProvider};
use opentelemetry_sdk::resource::{
    EnvResourceDetector, ResourceDetector, TelemetryResourceDetector,
};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, IdGenerator, RandomIdGenerator, Sampler, SdkTracer,
    SdkTracerProvider,
};
use percent_encoding::percent_decode_str;
use tracing::subscriber::{NoSubscriber, with_default};

use super::identity::Identifying;
use super::settings::{MAX_INTERVAL_MS, SetupError, Variables};
use super::{exporters, metrics};

/// The name of the instrumentation scope, and of the service unless another is configured.
const PRODUCT: &str = "mcp-wezterm";
const MAX_QUEUE_SPANS: u64 = 1 << 20;
const DEFAULT_QUEUE_SPANS: u64 = 2048;
const DEFAULT_BATCH_SPANS: u64 = 512;
const DEFAULT_BATCH_DELAY_MS: u64 = 5000;
const DEFAULT_METRIC_INTERVAL_MS: u64 = 60_000;

pub(super) struct Providers {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

impl Providers {
    /// `None` when there is nowhere to export to.
    pub(super) fn start(variables: &Variables) -> Result<Option<Self>, SetupError> {
        let (traces, metrics) = (
            variables.endpoint("TRACES")?,
            variables.endpoint("METRICS")?,
        );
        if traces.is_none() && metrics.is_none() {
            return Ok(None);
        }
        let spans = traces.as_ref().map(exporters::for_spans).transpose();
        let points = metrics.as_ref().map(exporters::for_metrics).transpose();
        let spans = spans.map_err(SetupError::Exporter)?;
        let points = points.map_err(SetupError::Exporter)?;
        let resource = resource(variables);
        Ok(Some(Self {
            traces: spans.map(|exporter| span_provider(exporter, resource.clone(), variables)),
            metrics: points.map(|exporter| meter_provider(exporter, resource, variables)),
        }))
    }

    /// The meter provider ignores the time limit that it is given, so each provider is shut down
    /// on a thread that can be left behind.
    pub(super) fn shutdown(self, within: Duration) {
        let (running, finished) = mpsc::channel::<()>();
        let in_background = |flush: Box<dyn FnOnce() + Send>| {
            let running = running.clone();
            let spawned = thread::Builder::new().spawn(move || {
                flush();
                drop(running);
            });
            if let Err(error) = spawned {
                tracing::warn!("cannot start a thread to export the last telemetry: {error}");
            }
        };
        // The SDK has already logged any failure to export.
        if let Some(traces) = self.traces {
            in_background(Box::new(move || {
                drop(traces.shutdown_with_timeout(Duration::MAX))
            }));
        }
        if let Some(metrics) = self.metrics {
            in_background(Box::new(move || drop(metrics.shutdown())));
        }
        drop(running);
        if finished.recv_timeout(within) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!(
                "the collector did not take the last telemetry within {} ms; exiting without it",
                within.as_millis()
            );
        }
    }
}

/// Without export, spans record nothing but still get the ids that the log and audit need.
pub(super) fn tracer(providers: Option<&Providers>) -> SdkTracer {
    match providers.and_then(|providers| providers.traces.as_ref()) {
        Some(provider) => provider.tracer(PRODUCT),
        None => SdkTracerProvider::builder()
            .with_sampler(Sampler::AlwaysOff)
            .build()
            .tracer(PRODUCT),
    }
}

fn span_provider(
    exporter: SpanExporter,
    resource: Resource,
    variables: &Variables,
) -> SdkTracerProvider {
    // The SDK reads these too, but takes any number: a delay of 0 keeps its thread spinning, and
    // it allocates the whole queue at the start.
    let queue = variables
        .number("OTEL_BSP_MAX_QUEUE_SIZE", MAX_QUEUE_SPANS)
        .unwrap_or(DEFAULT_QUEUE_SPANS);
    let batch = variables
        .number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", MAX_QUEUE_SPANS)
        .unwrap_or(DEFAULT_BATCH_SPANS);
    let delay = variables
        .number("OTEL_BSP_SCHEDULE_DELAY", MAX_INTERVAL_MS)
        .unwrap_or(DEFAULT_BATCH_DELAY_MS);
    let batching = BatchConfigBuilder::default()
        .with_max_queue_size(queue as usize)
        .with_max_export_batch_size(batch.min(queue) as usize)
        .with_scheduled_delay(Duration::from_millis(delay));
    let processor =
        BatchSpanProcessor::builder(Identifying(exporter)).with_batch_config(batching.build());
    let builder = match variables.sampler_in_capitals() {
        // Unheard, since the SDK would warn that it uses its default sampler.
        Some(sampler) => {
            with_default(NoSubscriber::new(), SdkTracerProvider::builder).with_sampler(sampler)
        }
        None => SdkTracerProvider::builder(),
    };
    builder
        .with_resource(resource)
        .with_span_processor(processor.build())
        .build()
}

fn meter_provider(
    exporter: MetricExporter,
    resource: Resource,
    variables: &Variables,
) -> SdkMeterProvider {
    // Here too the SDK would take 0.
    let interval = variables.number("OTEL_METRIC_EXPORT_INTERVAL", MAX_INTERVAL_MS);
    let interval = Duration::from_millis(interval.unwrap_or(DEFAULT_METRIC_INTERVAL_MS));
    let provider = SdkMeterProvider::builder()
        .with_resource(resource)
        .with_reader(
            PeriodicReader::builder(exporter)
                .with_interval(interval)
                .build(),
        )
        .build();
    metrics::install(&provider.meter(PRODUCT));
    provider
}

/// Of two attributes with the same key, the later wins.
fn resource(variables: &Variables) -> Resource {
    // Each MCP client starts its own server. Without an id, their metrics would overwrite
    // one another as a single series.
    let instance = RandomIdGenerator::default().new_trace_id().to_string();
    let configured = EnvResourceDetector::new().detect();
    // The standard has these values percent-encoded, which the SDK does not undo.
    let decoded = configured.iter().map(|(key, value)| {
        let value = percent_decode_str(&value.as_str())
            .decode_utf8_lossy()
            .into_owned();
        KeyValue::new(key.clone(), value)
    });
    let name = variables.get("OTEL_SERVICE_NAME");
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_service_name(PRODUCT)
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", instance))
        .with_attributes(decoded)
        .with_attributes(name.map(|name| KeyValue::new("service.name", name)))
        .build()
}
