//! The main list: what needs the person, and then each agent with the rest of its sessions and jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::survey::{Facts, MISSED_TIME};
use crate::clock::Moment;
use crate::error::Code;
use crate::store::{Act, Kind, Phase, ReportedStatus, SessionId, StatusFile};

/// Of an agent's ended jobs and sessions, this many are listed, for this long.
const MAX_ENDED: usize = 3;
const ENDED_TIME: Duration = Duration::from_secs(600);
/// The summary counts the others, and the decisions have them.
const MAX_EXPIRED: usize = 3;

/// What a row stands for. The selection is one of these, so it stays put when rows move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Item {
    Question(String),
    /// By the key of its record.
    Expired(String),
    /// None gathers what was started from the command line, or by a release without labels.
    Agent(Option<String>),
    Session(SessionId),
}

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Password,
    Prompt,
    Failed,
    Running,
    Idle,
    Ended,
}

impl State {
    pub(super) fn of(file: &StatusFile) -> Self {
        match file.status.reported(file.about.kind) {
            (ReportedStatus::WaitingInput, _) if file.status.secret => Self::Password,
            (ReportedStatus::WaitingInput, _) => Self::Prompt,
            (ReportedStatus::Running, _) => Self::Running,
            _ if file.status.failure.is_some() => Self::Failed,
            (ReportedStatus::Ended, _) => Self::Ended,
            (_, Some(code)) if code != 0 && persons_act(file).is_none() => Self::Failed,
            _ if file.status.is_ended() => Self::Ended,
            _ => Self::Idle,
        }
    }
}

/// What the person has done to its last command.
fn persons_act(file: &StatusFile) -> Option<Act> {
    let intervention = file.status.intervention.as_ref()?;
    (intervention.run == Some(file.status.run_number())).then_some(intervention.act)
}

/// ssh has failed after a command was sent.
fn has_lost_link(file: &StatusFile) -> bool {
    (file.status.failure.as_ref())
        .is_some_and(|it| it.code == Code::SshFailed && it.message.contains("the link "))
}

/// The word in a session's first column.
pub(super) fn state_text(file: &StatusFile) -> String {
    let (reported, code) = file.status.reported(file.about.kind);
    match (State::of(file), code) {
        (State::Password, _) => "password".into(),
        (State::Prompt, _) => "prompt".into(),
        (State::Failed, _) if has_lost_link(file) => "link lost".into(),
        (State::Failed, _) if reported == ReportedStatus::TimedOut => "timed out".into(),
        (State::Failed, Some(code)) => format!("failed {code}"),
        (State::Failed, None) => "failed".into(),
        (State::Running, _) => "running".into(),
        (State::Idle | State::Ended, _) if persons_act(file) == Some(Act::Stop) => "stopped".into(),
        (State::Idle, _) if persons_act(file).is_some() => "interrupted".into(),
        (State::Idle, _) if file.status.phase == Phase::Starting => "starting".into(),
        (State::Idle, _) => "idle".into(),
        (State::Ended, _) if file.status.killed => "killed".into(),
        (State::Ended, _) => "done".into(),
    }
}

/// When the running command began, or else when the session was last used.
pub(super) fn since(file: &StatusFile) -> Moment {
    let started = file.status.current().and_then(|run| run.started_at);
    started.unwrap_or(file.status.used_at.max(file.about.created_at))
}

pub(super) fn arrange(facts: &Facts, now: Moment) -> Vec<Item> {
    let mut by_agent: BTreeMap<Option<&String>, Vec<&StatusFile>> = BTreeMap::new();
    by_agent.extend(
        facts
            .agents
            .iter()
            .map(|agent| (Some(&agent.label), Vec::new())),
    );
    for file in facts.sessions.values() {
        let time = if has_lost_link(file) {
            MISSED_TIME
        } else {
            ENDED_TIME
        };
        if !file.status.is_ended() || now.since(since(file)) < time {
            by_agent
                .entry(file.about.agent.as_ref())
                .or_default()
                .push(file);
        }
    }
    let item = |file: &StatusFile| Item::Session(file.about.id.clone());
    let (mut urgent, mut rest) = (Vec::new(), Vec::new());
    for (label, mut files) in by_agent {
        files.sort_by_key(|file| Reverse(file.about.created_at));
        // An agent that has started another job has moved on from a failed one.
        let newest_job = files
            .iter()
            .find(|file| file.about.kind == Kind::Job)
            .map(|file| &file.about.id);
        let newest_loss = files
            .iter()
            .find(|file| has_lost_link(file))
            .map(|file| &file.about.id);
        let is_current = |file: &StatusFile| {
            !file.status.is_ended() || [newest_job, newest_loss].contains(&Some(&file.about.id))
        };
        let (first, mut later): (Vec<_>, Vec<_>) = (files.iter().copied())
            .partition(|file| State::of(file) <= State::Failed && is_current(file));
        urgent.extend(first);
        later.sort_by_key(|file| (file.status.is_ended(), State::of(file) != State::Running));
        later.truncate(later.partition_point(|file| !file.status.is_ended()) + MAX_ENDED);
        rest.push(Item::Agent(label.cloned()));
        rest.extend(later.into_iter().map(item));
    }
    urgent.sort_by_key(|file| State::of(file));
    let questions = facts
        .questions
        .iter()
        .map(|open| Item::Question(open.id.clone()));
    let expired = facts
        .expired
        .keys()
        .rev()
        .take(MAX_EXPIRED)
        .cloned()
        .map(Item::Expired);
    questions
        .chain(urgent.into_iter().map(item))
        .chain(expired)
        .chain(rest)
        .collect()
}

/// A row on the screen.
pub(super) struct Shown {
    /// Its place among the items.
    pub(super) at: usize,
    /// Whether it stands above the agents.
    pub(super) is_urgent: bool,
    /// How many of the items after it have no row of their own.
    pub(super) folded: usize,
}

/// If there are more items than `room`, each agent takes one row, unless one of its sessions is selected.
pub(super) fn fold(items: &[Item], selected: usize, room: usize) -> Vec<Shown> {
    let (mut shown, mut at, mut is_urgent) = (Vec::new(), 0, true);
    while let Some(item) = items.get(at) {
        let mut folded = 0;
        if matches!(item, Item::Agent(_)) {
            is_urgent = false;
            let own = items[at + 1..]
                .iter()
                .take_while(|it| matches!(it, Item::Session(_)))
                .count();
            if items.len() > room && !(at + 1..=at + own).contains(&selected) {
                folded = own;
            }
        }
        shown.push(Shown {
            at,
            is_urgent,
            folded,
        });
        at += 1 + folded;
    }
    shown
}

pub(super) fn agent_of(facts: &Facts, item: &Item) -> Option<String> {
    match item {
        Item::Question(id) => facts.question(id)?.agent.clone(),
        Item::Expired(key) => facts.expired.get(key)?.agent.clone(),
        Item::Agent(label) => label.clone(),
        Item::Session(id) => facts.sessions.get(id)?.about.agent.clone(),
    }
}

/// A length of time in its largest unit.
pub(super) fn short_time(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
