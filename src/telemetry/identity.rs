//! Whose spans these are. The resource cannot say, since it is fixed before the client has named itself.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

#[derive(Default)]
pub(crate) struct Identity {
    pub(crate) agent: Option<String>,
    pub(crate) client: Option<String>,
    pub(crate) project: Option<String>,
}

static SOURCE: OnceLock<Box<dyn Fn() -> Identity + Send + Sync>> = OnceLock::new();
static AWAITS_CLIENT: AtomicBool = AtomicBool::new(false);
static WAIT_IS_OVER: OnceLock<()> = OnceLock::new();

/// `source` is asked for each batch, on the exporter's thread: an agent may get its project late.
pub(crate) fn identify_by(source: impl Fn() -> Identity + Send + Sync + 'static) {
    let _ = SOURCE.set(Box::new(source));
}

/// Keeps spans in their queue until [`release_spans`], so that those of the start-up name the agent too.
pub(crate) fn hold_spans() {
    AWAITS_CLIENT.store(true, Ordering::Release);
}

pub(crate) fn release_spans() {
    let _ = WAIT_IS_OVER.set(());
}

/// An exporter that adds the identity to each span.
#[derive(Debug)]
pub(super) struct Identifying<E>(pub(super) E);

impl<E: SpanExporter> SpanExporter for Identifying<E> {
    fn export(&self, mut batch: Vec<SpanData>) -> impl Future<Output = OTelSdkResult> + Send {
        if AWAITS_CLIENT.load(Ordering::Acquire) {
            WAIT_IS_OVER.wait();
        }
        let identity = SOURCE.get().map(|source| source()).unwrap_or_default();
        for (key, value) in [
            ("terminal.agent", identity.agent),
            ("terminal.client", identity.client),
            ("terminal.project", identity.project),
        ] {
            let Some(value) = value else { continue };
            let attribute = KeyValue::new(key, value);
            for span in &mut batch {
                if span.attributes.iter().all(|own| own.key != attribute.key) {
                    span.attributes.push(attribute.clone());
                }
            }
        }
        self.0.export(batch)
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
