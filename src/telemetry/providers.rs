//! The SDK's providers. Each exports from a thread of its own, through a bounded queue.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{
    ExporterBuildError, MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{
    IdGenerator, RandomIdGenerator, Sampler, SdkTracer, SdkTracerProvider,
};

use super::client::Client;
use super::settings::{Destination, Settings};
use super::variables::BadVariable;
use super::{PRODUCT, metrics};

pub(super) struct Providers {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

impl Providers {
    /// `None` when there is nowhere to export to.
    pub(super) fn start(settings: Settings) -> Result<Option<Self>, BadVariable> {
        if settings.traces.is_none() && settings.metrics.is_none() {
            return Ok(None);
        }
        let spans = settings
            .traces
            .map(|to| aim(SpanExporter::builder().with_http(), to, "traces").build());
        let points = settings
            .metrics
            .map(|to| aim(MetricExporter::builder().with_http(), to, "metrics").build());
        let spans = spans.transpose().map_err(refused)?;
        let points = points.transpose().map_err(refused)?;

        let resource = resource(settings.resource);
        let traces = spans.map(|exporter| {
            SdkTracerProvider::builder()
                .with_resource(resource.clone())
                .with_batch_exporter(exporter)
                .build()
        });
        let metrics = points.map(|exporter| {
            let provider = SdkMeterProvider::builder()
                .with_resource(resource)
                .with_periodic_exporter(exporter)
                .build();
            metrics::install(&provider.meter(PRODUCT));
            provider
        });
        Ok(Some(Self { traces, metrics }))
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
        // The client has already logged any failure to export.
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

/// The exporter encodes, compresses, adds the configured headers and retries. It always speaks
/// OTLP/HTTP: the client translates when gRPC is wanted.
fn aim<B: WithExportConfig + WithHttpConfig>(
    builder: B,
    to: Destination,
    signal: &'static str,
) -> B {
    builder
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(to.url.to_string())
        .with_timeout(to.timeout)
        .with_http_client(Client::new(to, signal))
}

fn refused(error: ExporterBuildError) -> BadVariable {
    BadVariable {
        name: "OTEL_EXPORTER_OTLP_*".to_owned(),
        problem: format!("must be corrected: {error}"),
    }
}

fn resource(attributes: Vec<(String, String)>) -> Resource {
    // Each MCP client starts its own server. Without an id, their metrics would overwrite
    // one another as a single series.
    let instance = RandomIdGenerator::default().new_trace_id().to_string();
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attribute(KeyValue::new("service.instance.id", instance))
        .with_attributes(attributes.into_iter().map(|(k, v)| KeyValue::new(k, v)))
        .build()
}
