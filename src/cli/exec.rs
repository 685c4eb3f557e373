//! `mcp-wezterm exec`.

use std::io::{self, Write};
use std::time::Duration;

use tracing::{Instrument, Span, field};

use super::logs::print_from;
use super::setup::{Failure, Outcome, Setup, termination};
use crate::actors::session::result::Reading;
use crate::actors::session::wait::{Goal, WaitOptions};
use crate::actors::{self, Launch, Services, Workload};
use crate::approval::proposal::Setting;
use crate::approval::{Call, Elicitation};
use crate::config::Backend;
use crate::store::ReportedStatus;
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
    pub(super) fn split(self) -> (Setting, String) {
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
            Setting {
                host: self.host,
                cwd: self.cwd,
                profile: self.profile,
                ..Setting::default()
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
        let (services, _) = actors::start(config, setup.state.clone(), setup.home.clone()).await?;
        let span = tracing::info_span!(
            "exec",
            terminal.session.id = field::Empty,
            terminal.command.id = field::Empty
        );
        let outcome = tokio::select! {
            outcome = execute(setup, &services, arguments).instrument(span) => outcome,
            // The job ends with this process.
            signal = signal => Ok(128 + signal),
        };
        // The command's own result matters more than a failure here, which the log has.
        let _ = services.supervisor.save().await;
        Ok(u8::try_from(outcome?).unwrap_or(REFUSED).into())
    })
}

async fn execute(setup: &Setup, services: &Services, arguments: Arguments) -> Result<i32, Failure> {
    let call = || Call {
        elicitation: Some(Elicitation::Unsupported),
        ..Call::without_client(
            "exec",
            services.config.confirm_timeout + LAUNCH_TIME,
            Span::current(),
        )
    };
    // The text is taken from the logs, whole; the calls only wait.
    let options = WaitOptions {
        time: Some(PRINT_TIME),
        ..WaitOptions::default()
    };
    let (setting, command) = arguments.split();
    let workload = Workload::Job {
        command,
        stdin: None,
        timeout: None,
    };
    let job = services
        .supervisor
        .launch(&call(), Launch { setting, workload })
        .await?
        .session;
    let (mut goal, mut printed) = (Goal::Command, [0; 2]);
    let output = loop {
        let output = job.wait(&call(), goal, options.clone()).await?;
        print_from(&setup.state.session(&job.id), &mut printed)?;
        if output.status != ReportedStatus::Running {
            break output;
        }
        goal = Goal::Read(Reading {
            tail: true,
            ..Reading::default()
        });
    };
    let timed_out = (output.status == ReportedStatus::TimedOut)
        .then(|| "stopped at the profile's DEFAULT_TIMEOUT_S".into());
    if let Some(note) = output.note.or(timed_out) {
        writeln!(io::stderr(), "mcp-wezterm: {note}")?;
    }
    Ok(output.exit_code.unwrap_or(REFUSED.into()))
}
