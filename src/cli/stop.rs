//! `mcp-wezterm stop`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::kill::{begin_endings, finish_endings};
use super::person::{BY_PERSON, record_ending, require_person, without_secrets};
use super::setup::{Failure, Outcome, Setup};
use crate::error::{Code, Error};
use crate::keeper::Halting;
use crate::reason::PersonsReason;
use crate::store::questions::{self, Reply};
use crate::store::{Act, Intervention, Kind, StateFolder, StatusFile, StatusProbe, pauses};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An agent's label, as `sessions` and `top` show it
    #[arg(required_unless_present = "all")]
    agent: Option<String>,
    /// Every agent of this state file; later ones start paused
    #[arg(long, conflicts_with = "agent")]
    all: bool,
    /// What to tell the agent
    #[arg(long, value_name = "TEXT", value_parser = PersonsReason::parse)]
    reason: Option<PersonsReason>,
}

pub(super) fn run(setup: &Setup, arguments: Arguments) -> Outcome {
    let label = arguments.agent.as_deref();
    let reason = arguments.reason.and_then(PersonsReason::unless_blank);
    let done = stop(&setup.state, label, reason)?;
    let (who, which) = (label.unwrap_or("all agents"), label.unwrap_or("--all"));
    writeln!(
        io::stdout(),
        "stopped {who}: {done}. `mcp-wezterm resume {which}` lifts the pause"
    )?;
    Ok(ExitCode::SUCCESS)
}

/// Stops one agent, or all, and says what that has ended. No failure keeps it from ending the rest.
pub(super) fn stop(
    state: &StateFolder,
    label: Option<&str>,
    reason: Option<PersonsReason>,
) -> Result<String, Failure> {
    require_person("stop")?;
    let reason = reason.map(|it| {
        // The search for secrets reads every project, which takes time. A failure comes again below.
        let _ = pauses::begin_stop(state, label);
        without_secrets(state, it)
    });
    let mut failures = Vec::new();
    // First. A keeper looks for the pause once it can be found, so it either sees that or is seen below.
    match pauses::stop(state, label, reason.clone(), BY_PERSON) {
        Err(unknown) if unknown.code == Code::InvalidArgument => return Err(unknown.into()),
        outcome => failures.extend(outcome.err()),
    }
    let is_meant = |agent: &Option<String>| label.is_none() || agent.as_deref() == label;
    let mut own = state.survey()?;
    own.retain(|it| (it.has_keeper || it.lost_keeper) && is_meant(&it.file.about.agent));
    let mut open = questions::open(state);
    open.retain(|question| is_meant(&question.agent));
    let notice = Intervention::new(Act::Stop, reason.clone());
    let tally = end_commands(state, own, &notice, &mut failures);
    for question in &open {
        let answered = questions::answer(state, &question.id, Reply::Deny, reason.clone());
        // That of a running command has gone with it.
        failures.extend(answered.err().filter(|it| it.code != Code::InvalidArgument));
    }
    if let Some(failure) = failures.into_iter().next() {
        let rest = format!("{}. All else was stopped", failure.message);
        return Err(failure.code.because(rest).into());
    }
    let mut done = format!(
        "ended {} and {}",
        counted(tally.ended, "command"),
        counted(open.len(), "question")
    );
    if tally.spared > 0 {
        let sessions = counted(tally.spared, "session");
        done += &format!(", but nothing in {sessions} where a command of yours runs");
    }
    Ok(done)
}

#[derive(Default)]
struct Tally {
    ended: usize,
    /// The sessions in which a command of the person's runs.
    spared: usize,
}

/// Ends what runs in `sessions`, and leaves their shells where it can.
fn end_commands(
    state: &StateFolder,
    sessions: Vec<StatusProbe>,
    notice: &Intervention,
    failures: &mut Vec<Error>,
) -> Tally {
    let (shells, whole): (Vec<_>, Vec<_>) = sessions
        .into_iter()
        .partition(|it| it.file.about.kind == Kind::Session && !it.file.status.is_ended());
    // These ended with their keepers, as at a reboot. Only what they may have left behind is looked for.
    let lost = whole.iter().filter(|it| !it.has_keeper);
    let lost: Vec<_> = lost.map(|it| it.file.about.id.clone()).collect();

    let begin = |it: &StatusProbe| Halting::begin(state, &it.file, notice);
    let haltings: Vec<_> = shells.iter().map(begin).collect();
    let mut endings = finish_endings(state, begin_endings(state, whole, Some(notice)));
    let (mut tally, mut stuck) = (Tally::default(), Vec::new());
    for (shell, halting) in shells.into_iter().zip(haltings) {
        let is_confirmed = halting.is_ok_and(Halting::finish);
        let Ok(now) = StatusFile::probe(&state.session(&shell.file.about.id)) else {
            continue;
        };
        let status = &now.file.status;
        match status.current().map(|run| run.command.is_some()) {
            Some(true) if !is_confirmed => stuck.push(now),
            Some(false) => tally.spared += 1,
            _ if (status.intervention.as_ref()).is_some_and(|it| it.at == notice.at) => {
                record_ending(state, &shell.file, "stop", Some(notice));
                tally.ended += 1;
            }
            _ => {}
        }
    }
    // Such as one whose keeper is of an earlier release.
    let kill = Intervention::new(Act::Kill, notice.reason.clone());
    let begun = begin_endings(state, stuck, Some(&kill));
    endings.extend(finish_endings(state, begun));
    for (id, ending) in endings {
        match ending {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                failures.push(Error::system(format_args!("end {id}"), &cause));
            }
            _ => tally.ended += usize::from(!lost.contains(&id)),
        }
    }
    tally
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
