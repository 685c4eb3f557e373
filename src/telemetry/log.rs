//! Diagnostics as lines of `TIME LEVEL TRACE_ID message key=value…`.

use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use opentelemetry::trace::{TraceContextExt, TraceId};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::log_file::LogFile;
use crate::text::misleads;

/// Linux's `PIPE_BUF`: a pipe that polls as writable takes this much whole, without blocking.
const MAX_LINE_BYTES: usize = 4096;
const CUT_MARK: &str = "…";
/// A dead collector fails every batch, and the SDK warns of each.
const SDK_WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// The exporter reduces most causes to "network error", so this names them all.
const EXPORT_ADVICE: &str = "cannot export telemetry. Check that a collector is running at \
    OTEL_EXPORTER_OTLP_ENDPOINT, and the scheme, protocol, headers, certificates and proxy:";

pub(super) enum Sink {
    File(LogFile),
    Stderr,
}

#[derive(Clone)]
pub(super) struct Log {
    sink: Arc<Sink>,
    /// When each of the SDK's few kinds of warning was last written.
    last_warned: Arc<Mutex<HashMap<&'static str, Instant>>>,
}

impl Log {
    pub(super) fn new(sink: Sink) -> Self {
        Self {
            sink: Arc::new(sink),
            last_warned: Arc::default(),
        }
    }

    /// Whether a warning of this kind may be written now. If so, it counts as written.
    fn is_due(&self, kind: &'static str) -> bool {
        let mut last_warned = self
            .last_warned
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let is_due = last_warned
            .get(kind)
            .is_none_or(|at| at.elapsed() >= SDK_WARNING_INTERVAL);
        if is_due {
            last_warned.insert(kind, Instant::now());
        }
        is_due
    }
}

pub(super) fn is_from_sdk(site: &Metadata<'_>) -> bool {
    site.target().starts_with("opentelemetry")
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let site = event.metadata();
        let level = *site.level();
        if matches!(*self.sink, Sink::Stderr) && level > Level::WARN {
            return;
        }
        let (mut text, mut trace) = (Text::default(), None);
        if !is_from_sdk(site) {
            trace = context
                .event_span(event)
                .and_then(|span| trace_of(&span.id()));
        } else if !self.is_due(site.name()) {
            return;
        } else if site.name().ends_with(".ExportError") {
            text.message.push_str(EXPORT_ADVICE);
        }
        event.record(&mut text);
        let line = line(jiff::Timestamp::now(), level, trace, &text);
        // There is nowhere left to report a failure to log.
        let _ = match &*self.sink {
            Sink::File(file) => file.append(line.as_bytes()),
            Sink::Stderr => offer_to_stderr(line.as_bytes()),
        };
    }
}

fn trace_of(span: &tracing::Id) -> Option<TraceId> {
    let context = tracing::dispatcher::get_default(|dispatch| {
        tracing_opentelemetry::get_otel_context(span, dispatch)
    })?;
    Some(context.span().span_context().trace_id())
}

/// Drops the line if nobody is draining stderr. `O_NONBLOCK` would do the same, but for
/// every other process that shares the descriptor too.
fn offer_to_stderr(line: &[u8]) -> io::Result<()> {
    let mut stderr = io::stderr().lock();
    let mut ready = [PollFd::new(&stderr, PollFlags::OUT)];
    poll(&mut ready, Some(&Timespec::default()))?;
    if ready[0].revents() == PollFlags::OUT {
        stderr.write_all(line)?;
    }
    Ok(())
}

#[derive(Default)]
struct Text {
    message: String,
    fields: String,
}

impl Visit for Text {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // Only a faulty `Debug` fails here, and what it wrote is still worth logging.
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}

fn line(time: jiff::Timestamp, level: Level, trace: Option<TraceId>, text: &Text) -> String {
    let trace = trace.map_or_else(|| "-".to_owned(), |id| id.to_string());
    let mut line = format!("{time:.3} {level:<5} {trace} ");
    for character in text.message.chars().chain(text.fields.chars()) {
        let fitted = line.len();
        if misleads(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
        if line.len() + CUT_MARK.len() >= MAX_LINE_BYTES {
            line.truncate(fitted);
            line.push_str(CUT_MARK);
            break;
        }
    }
    line.push('\n');
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(message: &str, trace: Option<TraceId>) -> String {
        let text = Text {
            message: message.to_owned(),
            fields: " n=1".to_owned(),
        };
        line(jiff::Timestamp::UNIX_EPOCH, Level::WARN, trace, &text)
    }

    #[test]
    fn a_line_has_time_level_trace_message_and_fields() {
        assert_eq!(
            warning("café", Some(TraceId::from(0xab))),
            "1970-01-01T00:00:00.000Z WARN  000000000000000000000000000000ab café n=1\n"
        );
    }

    #[test]
    fn a_message_cannot_start_a_line_or_drive_a_terminal() {
        let line = warning("a\r\n\x1b[2J\u{9b}\u{202e}", None);
        assert!(line.ends_with(" - a\\r\\n\\u{1b}[2J\\u{9b}\\u{202e} n=1\n"));
    }

    #[test]
    fn a_long_line_is_cut_to_one_atomic_write() {
        for filler in ["x", "é", "\x1b"] {
            let line = warning(&filler.repeat(MAX_LINE_BYTES), None);
            assert!(line.len() <= MAX_LINE_BYTES && line.ends_with("…\n"));
        }
    }
}
