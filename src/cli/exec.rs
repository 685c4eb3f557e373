//! `mcp-wezterm exec`.

use std::io::{self, Write};
use std::time::Duration;

use tracing::{Instrument, field};

use super::logs::print_from;
use super::setup::termination;
use super::{Failure, Outcome, Setup};
use crate::actors::{Call, Elicitation, Launch, Reading, Terminals, Waiting};
use crate::config::Backend;
use crate::state::ReportedStatus;
use crate::text::quote;

/// As `env` and `timeout` have it.
pub(super) const REFUSED: u8 = 125;
const PRINT_TIME: Duration = Duration::from_millis(50);
/// Long enough to connect, on top of the time that a question stays open.
const LAUNCH_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The profile to judge it by [default: the configuration's default]
    #[arg(long)]
    profile: Option<String>,
    /// An ssh alias or user@name[:port] [default: this machine]
    #[arg(long)]
    host: Option<String>,
    /// The working folder [default: this one, if the profile allows it]
    #[arg(long)]
    cwd: Option<String>,
    /// Shell text as one argument, or a program and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

impl Arguments {
    pub(super) fn split(self) -> (Launch, String) {
        let is_plain = |word: &str| {
            !word.is_empty()
                && word
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c))
        };
        let command = match self.command.as_slice() {
            [text] => text.clone(),
            words => words
                .iter()
                .map(|word| {
                    if is_plain(word) {
                        word.clone()
                    } else {
                        quote(word)
                    }
                })
                .collect::<Vec<_>>()
                .join(" "),
        };
        (
            Launch {
                host: self.host,
                cwd: self.cwd,
                profile: self.profile,
                ..Launch::default()
            },
            command,
        )
    }
}

pub(super) fn run(setup: &Setup, arguments: Arguments) -> Outcome {
    // The output is shown right here, and a pane would close again at once.
    let config = crate::config::Config {
        backend: Backend::Embedded,
        ..setup.config()?
    };
    setup.traced(async {
        let signal = termination()?;
        let (terminals, _) =
            Terminals::start(config, setup.state.clone(), setup.home.clone()).await?;
        let span = tracing::info_span!("exec", terminal.session.id = field::Empty);
        let outcome = tokio::select! {
            outcome = execute(setup, &terminals, arguments).instrument(span) => outcome,
            // The job ends with this process.
            signal = signal => Ok(128 + signal),
        };
        // The command's own result matters more than a failure here, which the log has.
        let _ = terminals.save().await;
        Ok(u8::try_from(outcome?).unwrap_or(REFUSED).into())
    })
}

async fn execute(
    setup: &Setup,
    terminals: &Terminals,
    arguments: Arguments,
) -> Result<i32, Failure> {
    let call = || {
        Call::own(
            "exec",
            terminals.config().confirm_timeout + LAUNCH_TIME,
            Some(Elicitation::Unsupported),
        )
    };
    // The text is taken from the logs, whole; the calls only wait.
    let waiting = Waiting {
        pattern: None,
        time: Some(PRINT_TIME),
        max_bytes: 0,
    };
    let (launch, command) = arguments.split();
    let job = terminals
        .exec_once(&call(), launch, (command, None), None, waiting.clone())
        .await?;
    let (id, mut output, mut printed) = (job.session_id, job.output, [0; 2]);
    loop {
        print_from(&setup.state.session(&id), &mut printed)?;
        if output.status != ReportedStatus::Running {
            break;
        }
        output = terminals
            .read_output(
                &call(),
                id.as_str(),
                Reading {
                    tail: true,
                    ..Reading::default()
                },
                waiting.clone(),
            )
            .await?;
    }
    let timed_out = (output.status == ReportedStatus::TimedOut)
        .then(|| "stopped at the profile's DEFAULT_TIMEOUT_S".into());
    if let Some(note) = output.note.or(timed_out) {
        writeln!(io::stderr(), "mcp-wezterm: {note}")?;
    }
    Ok(output.exit_code.unwrap_or(REFUSED.into()))
}
