//! `mcp-wezterm logs`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::setup::{Failure, Outcome, Setup};
use crate::error::Code;
use crate::output::page;
use crate::store::{SessionFolder, StatusFile, Stream, archive, audit};
use crate::text::excerpt;

const PAGE_BYTES: usize = 1 << 20;
const FOLLOW_TIME: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A session's or job's id or name
    id: String,
    /// Go on printing until it ends
    #[arg(short, long)]
    follow: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let folder = match archive::locate(&setup.state, &arguments.id) {
        Some(folder) => folder,
        None => {
            let named = setup.session(&arguments.id);
            let probe = named.map_err(|unknown| explain(setup, &arguments.id, unknown))?;
            setup.state.session(&probe.file.about.id)
        }
    };
    let mut printed = [0; 2];
    loop {
        let is_last = !arguments.follow || StatusFile::probe(&folder)?.file.status.is_ended();
        print_from(&folder, &mut printed)?;
        if is_last {
            return Ok(ExitCode::SUCCESS);
        }
        std::thread::sleep(FOLLOW_TIME);
    }
}

/// The audit log outlasts a session's folder.
fn explain(setup: &Setup, id: &str, unknown: Failure) -> Failure {
    let (decisions, _) = audit::read(&setup.state.audit_file()).unwrap_or_default();
    let mut own = decisions
        .iter()
        .filter(|it| it.session.as_deref() == Some(id));
    if !own.any(|it| it.exit_code.is_some()) {
        return unknown;
    }
    let id = excerpt(id);
    let advice = format!(
        "the output of {id} has been cleared: after a day, for MAX_DISK_MIB, or by `mcp-wezterm prune`. `mcp-wezterm audit --session {id}` still lists its commands"
    );
    Code::UnknownSession.because(advice).into()
}

/// Prints each log to its own stream from `printed` on, and moves that to the end.
pub(super) fn print_from(folder: &SessionFolder, printed: &mut [u64; 2]) -> io::Result<()> {
    for (stream, cursor) in Stream::BOTH.into_iter().zip(printed) {
        let log = folder.reader(stream)?;
        let end = log.kept()?.end;
        let mut out: Box<dyn Write> = if stream == Stream::Stdout {
            Box::new(io::stdout())
        } else {
            Box::new(io::stderr())
        };
        while *cursor < end {
            let next = page(&log, *cursor..end, PAGE_BYTES)?;
            if next.dropped_bytes > 0 {
                writeln!(
                    io::stderr(),
                    "mcp-wezterm: {} bytes are no longer kept (MAX_LOG_MIB, MAX_DISK_MIB)",
                    next.dropped_bytes
                )?;
            }
            out.write_all(next.text.as_bytes())?;
            *cursor = next.end;
        }
        out.flush()?;
    }
    Ok(())
}
