//! `audit.jsonl`: one line for each decision or act, and one more when it is known what came of it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};
use serde::{Deserialize, Serialize};

use super::agents;
use super::files::{is_full, lock, private_file};
use super::folder::{StateFolder, older_file};
use super::reserve::with_room;
use super::status::{Run, SessionInfo};
use crate::clock::Moment;
use crate::error::Code;
use crate::secrets::mask_shapes;
use crate::text::clip;

const FORMAT: u32 = 1;
/// A full file replaces the one older file, so the log takes twice this at most.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Kept allocated past the end, where a program that fills the disk cannot take it.
const HEADROOM_BYTES: u64 = 32 * 1024;
const NEWEST_BYTES: u64 = 256 * 1024;
pub(crate) const MAX_COMMAND_CHARS: usize = 16 * 1024;
/// The acts that end a command before it has an exit code of its own.
pub(crate) const LINK_DROPPED: &str = "link_dropped";
pub(crate) const TAB_CLOSED: &str = "tab_closed";
/// What is recorded in the place of typed text that may be a password.
pub(crate) const HIDDEN_INPUT: &str = "(hidden input)";
const PENDING: &str = Code::ConfirmPending.as_str();
/// What a pending record is shown as once its server has gone.
const ABANDONED: &str = "abandoned";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Decision {
    pub(crate) id: String,
    pub(crate) time: String,
    pub(crate) client: Option<String>,
    /// The label of the agent that asked, or that the person acted on.
    pub(crate) agent: Option<String>,
    pub(crate) tool: String,
    pub(crate) session: Option<String>,
    pub(crate) profile: String,
    pub(crate) host: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) command: String,
    /// Names only: values may be secrets.
    pub(crate) env: Vec<String>,
    pub(crate) verdict: String,
    pub(crate) rule: String,
    /// `policy`, or the way in which a person was asked.
    pub(crate) decided_by: String,
    /// `allowed`, `once`, `always`, `remember`, the name of an [act](Self::act), or the code of the refusal.
    pub(crate) outcome: String,
    pub(crate) trace_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) exit_code: Option<i32>,
    /// What the person told the agent with a refusal or a stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    /// What the sandbox refused the command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) walls: Vec<String>,
    /// A job's standard input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stdin: Option<String>,
    /// The id of the record that this belongs to: the command that was running, or the call that was pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) during: Option<String>,
    /// The act that cut the command short. It is filled in when the log is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ended_by: Option<String>,
    /// For a pending record: the file that its server locks while it lives. Reading the log clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) server_lock: Option<PathBuf>,
}

impl Decision {
    /// Gives a grant, a pause or the end of one a span, and notes its trace.
    pub(super) fn traced(self, action: &str) -> Self {
        let span = tracing::info_span!(
            "act",
            otel.name = action,
            terminal.decided_by = self.decided_by,
            terminal.agent = self.agent,
            terminal.profile = (!self.profile.is_empty()).then_some(&self.profile),
            policy.rule = self.rule,
        );
        Self {
            trace_id: crate::telemetry::trace_id(&span),
            ..self
        }
    }

    /// A grant, revocation, pause, resumption, kill or takeover. As a decision, every version's `audit` can show it.
    pub(crate) fn act(action: &str, by: &str) -> Self {
        Self {
            id: crate::random::command_id(),
            time: Moment::now().to_string(),
            tool: action.into(),
            decided_by: by.into(),
            outcome: action.into(),
            ..Self::default()
        }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.outcome == PENDING
    }

    /// An act on a session.
    pub(crate) fn act_on(session: &SessionInfo, action: &str, by: &str) -> Self {
        Self {
            agent: session.agent.clone(),
            session: Some(session.id.to_string()),
            profile: session.profile.clone(),
            host: session.host.clone(),
            ..Self::act(action, by)
        }
    }
}

impl From<Decision> for Record {
    fn from(decision: Decision) -> Self {
        Self::Decision(Box::new(decision))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Record {
    Decision(Box<Decision>),
    Exit {
        id: String,
        time: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        walls: Vec<String>,
    },
    /// What became of the question that the record with this id left pending.
    Settled {
        id: String,
        time: String,
        outcome: String,
    },
    /// The input with this id, now with the text that is known to be no password.
    Shown {
        id: String,
        command: String,
    },
}

impl Record {
    /// None for a person's command, and for one of which nothing is known.
    pub(crate) fn exit(run: &Run) -> Option<Self> {
        let (id, (_, exit_code)) = (run.label.audit_id.clone()?, run.outcome());
        (exit_code.is_some() || !run.walls.is_empty()).then(|| Self::Exit {
            id,
            time: Moment::now().to_string(),
            exit_code,
            walls: run.walls.clone(),
        })
    }

    pub(crate) fn settled(id: String, outcome: &str) -> Self {
        Self::Settled {
            id,
            time: Moment::now().to_string(),
            outcome: outcome.into(),
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    format: u32,
    #[serde(flatten)]
    record: &'a Record,
}

pub(crate) fn command_text(text: &str, is_secret: bool) -> String {
    if is_secret {
        HIDDEN_INPUT.into()
    } else {
        // Cutting first could leave half of a secret, and masking all of a long text would take long.
        let masked = mask_shapes(&clip(text, 2 * MAX_COMMAND_CHARS));
        clip(&masked, MAX_COMMAND_CHARS)
    }
}

pub(crate) fn reason_text(reason: Option<&crate::reason::PersonsReason>) -> Option<String> {
    reason.map(|reason| mask_shapes(reason.as_str()))
}

/// Records an act. Unless the record `is_required`, a disk that stays full is only warned of.
pub(crate) fn append_act(
    state: &StateFolder,
    act: impl Into<Record>,
    is_required: bool,
) -> io::Result<()> {
    let record = act.into();
    match with_room(state, || append(&state.audit_file(), &record)) {
        Err(cause) if is_full(&cause) && !is_required => {
            tracing::warn!("the disk is full, so the audit log does not record this");
            Ok(())
        }
        outcome => outcome,
    }
}

/// Opens the file anew each time, so that it follows another server's rotation.
pub(crate) fn append(path: &Path, record: &Record) -> io::Result<()> {
    let open = || {
        private_file()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
    };
    let mut file = open()?;
    let found = file.metadata()?;
    let (mut size, mut allocated) = (found.len(), found.blocks() * 512);
    if size >= MAX_FILE_BYTES {
        rotate(path, &file)?;
        (file, size, allocated) = (open()?, 0, 0);
    }
    if allocated < size + HEADROOM_BYTES {
        let _ = fallocate(&file, FallocateFlags::KEEP_SIZE, size, HEADROOM_BYTES);
    }
    // A full disk may have cut the last line short, which must not spoil this one.
    let mut last = [b'\n'];
    if size > 0 {
        file.read_at(&mut last, size - 1)?;
    }
    let mut line = if last == [b'\n'] {
        Vec::new()
    } else {
        vec![b'\n']
    };
    line.extend(
        escaped_json(&Line {
            format: FORMAT,
            record,
        })?
        .bytes(),
    );
    line.push(b'\n');
    file.write_all(&line)
}

fn rotate(path: &Path, full: &File) -> io::Result<()> {
    lock(full)?;
    match fs::metadata(path) {
        Ok(current) if current.ino() == full.metadata()?.ino() => {
            fs::rename(path, older_file(path))
        }
        // Another server got there first.
        _ => Ok(()),
    }
}

/// JSON in which nothing can act on a terminal: JSON itself escapes only the ASCII controls.
pub(crate) fn escaped_json(value: &impl Serialize) -> io::Result<String> {
    let json = serde_json::to_string(value)?;
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if crate::text::misleads(c) {
            escaped.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}")),
            );
        } else {
            escaped.push(c);
        }
    }
    Ok(escaped)
}

/// Every decision, oldest first, with what came of it; and how many lines could not be read.
pub(crate) fn read(path: &Path) -> io::Result<(Vec<Decision>, usize)> {
    let [older, newer] = [&older_file(path), path].map(|path| last_part(path, u64::MAX));
    // The older file's last line may have been cut short.
    parse(older?.chain(&b"\n"[..]).chain(newer?))
}

/// The last few hundred decisions, newest first.
pub(crate) fn read_newest(path: &Path) -> io::Result<Vec<Decision>> {
    let (decisions, _) = parse(last_part(path, NEWEST_BYTES)?)?;
    Ok(decisions.into_iter().rev().collect())
}

fn last_part(path: &Path, max_bytes: u64) -> io::Result<Box<dyn Read>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Box::new(io::empty())),
        file => file?,
    };
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(max_bytes),
    ))?;
    Ok(Box::new(file))
}

fn parse(lines: impl Read) -> io::Result<(Vec<Decision>, usize)> {
    let mut decisions: Vec<Decision> = Vec::new();
    let (mut places, mut unreadable) = (HashMap::<String, usize>::new(), 0);
    // A question may be settled before its record is written.
    let mut settled = HashMap::new();
    for line in BufReader::new(lines).split(b'\n') {
        let line = line?;
        match serde_json::from_slice(&line) {
            Ok(Record::Decision(decision)) => {
                if [LINK_DROPPED, TAB_CLOSED].contains(&&*decision.outcome)
                    && let Some(&at) = decision.during.as_ref().and_then(|id| places.get(id))
                {
                    decisions[at].ended_by = Some(decision.outcome.clone());
                }
                places.insert(decision.id.clone(), decisions.len());
                decisions.push(*decision);
            }
            Ok(Record::Exit {
                id,
                exit_code,
                walls,
                ..
            }) => {
                if let Some(&at) = places.get(&id) {
                    (decisions[at].exit_code, decisions[at].walls) = (exit_code, walls);
                }
            }
            Ok(Record::Shown { id, command }) => {
                if let Some(&at) = places.get(&id) {
                    decisions[at].command = command;
                }
            }
            Ok(Record::Settled { id, outcome, .. }) => drop(settled.insert(id, outcome)),
            // One server can take another's line, while it is being written, for one that was cut short.
            Err(_) if line.is_empty() => {}
            Err(_) => unreadable += 1,
        }
    }
    for decision in decisions.iter_mut().filter(|it| it.is_pending()) {
        settle(decision, settled.remove(&decision.id));
    }
    Ok((decisions, unreadable))
}

/// A question goes with its server, which has no chance to say so if it is killed.
fn settle(pending: &mut Decision, outcome: Option<String>) {
    let asked_at = Moment::parse(&pending.time);
    // A later server may have the same label, and so the same file.
    let has_gone =
        |lock: &PathBuf| agents::holder(lock).is_none_or(|agent| Some(agent.started_at) > asked_at);
    let lock = pending.server_lock.take();
    if let Some(outcome) = outcome.or_else(|| lock.filter(has_gone).map(|_| ABANDONED.into())) {
        pending.outcome = outcome;
    }
}
