//! What a session's or job's folder tells of its commands.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::time::Duration;

use crate::clock::Moment;
use crate::store::audit::Decision;
use crate::store::runs::{self, Ran};
use crate::store::{Kind, SessionFolder, StateFolder, Status, StatusFile, Stream, archive};

/// Input may be recorded this long after the end of a program that it has ended.
const INPUT_DELAY: Duration = Duration::from_secs(2);

pub(super) struct Session {
    pub(super) folder: SessionFolder,
    pub(super) id: String,
    pub(super) kind: Kind,
    status: Status,
    /// Oldest first. The last may be running.
    commands: Vec<Ran>,
    places: HashMap<String, usize>,
}

pub(super) fn is_input(decision: &Decision) -> bool {
    decision.tool == "send_input"
}

/// Whether the verdict or the answer was a yes, or input was let through.
pub(super) fn went_ahead(decision: &Decision) -> bool {
    matches!(
        &*decision.outcome,
        "allowed" | "input" | "once" | "always" | "remember"
    )
}

impl Session {
    /// None if its folder is gone.
    pub(super) fn load(state: &StateFolder, id: &str) -> io::Result<Option<Self>> {
        let Some(folder) = archive::locate(state, id) else {
            return Ok(None);
        };
        // This comes first: a command that ends in between is then among the finished ones.
        let StatusFile {
            about, mut status, ..
        } = StatusFile::probe(&folder)?.file;
        status.measure_logs(&folder);
        let mut commands = runs::read(&folder);
        let last = status
            .run
            .clone()
            .filter(|run| run.label.audit_id.is_some());
        if let Some(run) = last.filter(|run| commands.iter().all(|it| it.run.number != run.number))
        {
            let ended_at = (run.finished && about.kind == Kind::Job).then_some(status.used_at);
            commands.push(Ran { run, ended_at });
        }
        let ids = commands.iter().map(|it| it.run.label.audit_id.clone());
        Ok(Some(Self {
            places: ids.map(Option::unwrap_or_default).zip(0..).collect(),
            id: about.id.to_string(),
            kind: about.kind,
            folder,
            status,
            commands,
        }))
    }

    pub(super) fn command(&self, id: &str) -> Option<&Ran> {
        self.commands.get(*self.places.get(id)?)
    }

    /// The command that a record is about which is no command itself: input, a question, a kill.
    pub(super) fn command_around(&self, record: &Decision) -> Option<&Ran> {
        if self.places.contains_key(&record.id) {
            return None;
        }
        if let Some(ran) = record.during.as_deref().and_then(|id| self.command(id)) {
            return Some(ran);
        }
        if self.kind == Kind::Job {
            return self.commands.first();
        }
        let time = Moment::parse(&record.time)?;
        let has_started = |it: &&Ran| it.run.started_at.is_some_and(|at| at <= time);
        let latest = self.commands.iter().rfind(has_started)?;
        let is_around = match latest.ended_at {
            Some(end) if is_input(record) && went_ahead(record) => time <= end + INPUT_DELAY,
            Some(end) => time < end,
            None => !latest.run.finished,
        };
        is_around.then_some(latest)
    }

    /// Where its output lies in a log.
    pub(super) fn range(&self, ran: &Ran, stream: Stream) -> Range<u64> {
        let end = self.status.ends[stream as usize];
        match (self.kind, stream) {
            (Kind::Job, _) => 0..end,
            (_, Stream::Stdout) => ran.run.start.unwrap_or(end)..ran.run.end.unwrap_or(end),
            (_, Stream::Stderr) => 0..0,
        }
    }

    /// What it came to, in a few words.
    pub(super) fn result(&self, ran: &Ran) -> String {
        let (run, status) = (&ran.run, &self.status);
        let is_last = run.number == status.run_number();
        let code =
            (run.outcome().1).map_or("no exit code".into(), |code| format!("exit code {code}"));
        // A session that is killed at its prompt has not cut its last command short.
        let was_killed = status.killed && self.kind == Kind::Job;
        match &status.failure {
            _ if !run.finished && !status.is_ended() && status.waiting.is_some() => {
                "still running, and waiting for input".into()
            }
            _ if !run.finished && !status.is_ended() => "still running".into(),
            _ if !run.finished => "interrupted, with no exit code".into(),
            _ if run.timed_out => format!("timed out, {code}"),
            Some(failure) if is_last && run.exit_code.is_none() => failure.message.clone(),
            _ if was_killed => format!("killed, {code}"),
            _ => code,
        }
    }
}
