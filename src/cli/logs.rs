//! `mcp-wezterm logs`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::setup::{Outcome, Setup};
use crate::output::page;
use crate::store::{SessionFolder, StatusFile, Stream};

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
    let folder = setup
        .state
        .session(&setup.session(&arguments.id)?.file.about.id);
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
