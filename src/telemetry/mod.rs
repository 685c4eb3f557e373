//! Traces, metrics and the diagnostic log.
//!
//! The rest of the crate uses plain `tracing` macros. Two facts about spans matter there:
//! one that was ever entered ends at its last exit, not when it is dropped, and none is
//! exported until all its children have closed.
//!
//! | File | Job |
//! |---|---|
//! | `settings` | The `OTEL_*` variables that the libraries leave to us |
//! | `providers` | The SDK's providers, and their shutdown |
//! | `exporters` | opentelemetry-otlp's HTTP and gRPC clients, with TLS |
//! | `context` | Trace ids, remote parents and links |
//! | `identity` | The agent, client and project that each span is given |
//! | `metrics` | The instruments |
//! | `log`, `log_file` | Diagnostic lines, and the bounded file that holds them |

mod context;
mod exporters;
mod identity;
mod log;
mod log_file;
pub(crate) mod metrics;
mod providers;
mod settings;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Layer, SubscriberExt};

pub(crate) use context::{continue_trace, link, trace_id, traceparent};
pub(crate) use identity::{Identity, hold_spans, identify_by, release_spans};
use log::{Log, Sink, is_from_sdk};
use log_file::LogFile;
use providers::Providers;
use settings::{Endpoint, Variables};

/// Of other crates only the SDK's warnings are recorded: rmcp logs payloads, and
/// ractor opens spans that never close.
const OWN_TARGET: &str = "mcp_wezterm";

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot open LOG_FILE {}: {cause}. Set LOG_FILE to a file that you can write, \
     or unset it to log to stderr",
    path.display()
)]
pub(crate) struct TelemetryError {
    path: PathBuf,
    cause: io::Error,
}

/// The running exporters, if any.
#[must_use = "call `shutdown`, or exit waits on the collector"]
pub(crate) struct Telemetry {
    providers: Option<Providers>,
}

impl Telemetry {
    /// Exports what has finished, and returns within `within` whatever the collector does.
    pub(crate) fn shutdown(self, within: Duration) {
        release_spans();
        if let Some(providers) = self.providers {
            providers.shutdown(within);
        }
    }
}

/// Installs the process's subscriber. Call it once, outside any tokio runtime.
pub(crate) fn init(log_file: Option<&Path>) -> Result<Telemetry, TelemetryError> {
    let sink = match log_file {
        None => Sink::Stderr,
        Some(path) => Sink::File(LogFile::open(path).map_err(|cause| TelemetryError {
            path: path.to_owned(),
            cause,
        })?),
    };
    let log = Log::new(sink);
    let recorded = filter_fn(is_recorded).with_max_level_hint(Level::INFO);
    // The lasting subscriber needs the providers, so their warnings go through a passing one.
    let while_starting = tracing_subscriber::registry()
        .with(log.clone())
        .with(recorded.clone());
    let providers = tracing::subscriber::with_default(while_starting, || {
        Providers::start(&Variables::PROCESS).unwrap_or_else(|problem| {
            tracing::warn!("telemetry is not exported: {problem}");
            None
        })
    });

    let spans = tracing_opentelemetry::layer()
        .with_tracer(providers::tracer(providers.as_ref()))
        .with_context_activation(false)
        .with_error_fields_to_exceptions(false)
        .with_error_records_to_exceptions(false)
        .with_location(false)
        .with_target(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        // Diagnostics may quote paths and error text, so they stay on this machine.
        .with_filter(filter_fn(|site| site.is_span()));
    let subscriber = tracing_subscriber::registry()
        .with(spans)
        .with(log)
        .with(recorded);
    if tracing::subscriber::set_global_default(subscriber).is_err() {
        tracing::warn!("telemetry was started twice; the first start stays in force");
    }
    Ok(Telemetry { providers })
}

fn is_recorded(site: &tracing::Metadata<'_>) -> bool {
    if is_from_sdk(site) {
        site.is_event() && *site.level() <= Level::WARN
    } else {
        site.target().starts_with(OWN_TARGET) && *site.level() <= Level::INFO
    }
}

/// Whether spans may carry whole commands rather than only the names of programs.
pub(crate) fn captures_commands() -> bool {
    static CAPTURES: LazyLock<bool> = LazyLock::new(|| {
        std::env::var("MCP_WEZTERM_TRACE_COMMANDS").is_ok_and(|on| on.eq_ignore_ascii_case("true"))
    });
    *CAPTURES
}

/// Where traces go; it prints without credentials. `None` when export is off or wrongly configured.
pub(crate) fn endpoint() -> Option<Endpoint> {
    Variables::PROCESS.endpoint("TRACES").ok()?
}
