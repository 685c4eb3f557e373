//! Traces, metrics and the diagnostic log.
//!
//! The rest of the crate uses plain `tracing` macros. Two facts about spans matter there:
//! one that was ever entered ends at its last exit, not when it is dropped, and none is
//! exported until all its children have closed.
//!
//! | File | Job |
//! |---|---|
//! | `settings`, `variables`, `url` | What the `OTEL_*` variables ask for |
//! | `export` | The SDK's providers, and their shutdown |
//! | `client`, `grpc`, `tls` | Carrying an encoded batch to the collector |
//! | `context` | Trace ids, remote parents and links |
//! | `metrics` | The instruments |
//! | `log`, `log_file` | Diagnostic lines, and the bounded file that holds them |

mod client;
mod context;
mod export;
mod grpc;
mod log;
mod log_file;
pub(crate) mod metrics;
mod settings;
mod tls;
mod url;
mod variables;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Layer, SubscriberExt};

pub(crate) use context::{continue_trace, link, trace_id, traceparent};
use export::Providers;
use log::Log;
use log_file::LogFile;
use settings::Settings;
use variables::Variables;

/// Nothing else is recorded: rmcp logs payloads, and ractor opens spans that never close.
const OWN_TARGET: &str = "mcp_wezterm";

/// The name of the instrumentation scope, and of the service unless another is configured.
const PRODUCT: &str = "mcp-wezterm";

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
        if let Some(providers) = self.providers {
            providers.shutdown(within);
        }
    }
}

/// Installs the process's subscriber. Call it once, outside any tokio runtime.
pub(crate) fn init(log_file: Option<&Path>) -> Result<Telemetry, TelemetryError> {
    let log = match log_file {
        None => Log::Stderr,
        Some(path) => Log::File(LogFile::open(path).map_err(|cause| TelemetryError {
            path: path.to_owned(),
            cause,
        })?),
    };
    let (providers, problem) = match Settings::read(&Variables::PROCESS).and_then(Providers::start)
    {
        Ok(providers) => (providers, None),
        Err(problem) => (None, Some(problem)),
    };

    let spans = tracing_opentelemetry::layer()
        .with_tracer(export::tracer(providers.as_ref()))
        .with_context_activation(false)
        .with_error_fields_to_exceptions(false)
        .with_error_records_to_exceptions(false)
        .with_location(false)
        .with_target(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        // Diagnostics may quote paths and error text, so they stay on this machine.
        .with_filter(filter_fn(|site| site.is_span()));
    let ours =
        filter_fn(|site| *site.level() <= Level::INFO && site.target().starts_with(OWN_TARGET))
            .with_max_level_hint(Level::INFO);
    let subscriber = tracing_subscriber::registry()
        .with(spans)
        .with(log)
        .with(ours);
    if tracing::subscriber::set_global_default(subscriber).is_err() {
        tracing::warn!("telemetry was started twice; the first start stays in force");
    }

    if let Some(problem) = problem {
        tracing::warn!("telemetry is not exported: {problem}");
    }
    Ok(Telemetry { providers })
}

/// Whether spans may carry whole commands rather than only the names of programs.
pub(crate) fn captures_commands() -> bool {
    static CAPTURES: LazyLock<bool> = LazyLock::new(|| {
        std::env::var("MCP_WEZTERM_TRACE_COMMANDS").is_ok_and(|on| on.eq_ignore_ascii_case("true"))
    });
    *CAPTURES
}

/// Where traces go; it prints without credentials. `None` when export is off or wrongly configured.
pub(crate) fn endpoint() -> Option<url::Url> {
    Some(Settings::read(&Variables::PROCESS).ok()?.traces?.url)
}
