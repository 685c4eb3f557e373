//! What the person is shown outside a pane's screen: titles, notifications, and the user variables
//! that the Lua module reads.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::fs::{Mode, OFlags};

use super::cli::{Listed, TITLE_PREFIX};
use crate::background::blocking;
use crate::store::{Phase, SessionInfo, Status};
use crate::text::{clip, excerpt, inert};

const MAX_NOTIFICATION_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Activity {
    Idle,
    Running,
    /// A password, or a question of ssh's.
    NeedsYou,
    Failed,
}

impl Activity {
    fn of(status: &Status) -> Self {
        let is_for_person = status.secret || status.phase == Phase::Starting;
        match &status.run {
            _ if status.waiting.is_some() && is_for_person => Self::NeedsYou,
            Some(run) if !run.finished => Self::Running,
            Some(run) if run.outcome().1.is_some_and(|code| code != 0) => Self::Failed,
            _ => Self::Idle,
        }
    }
}

/// What a tab says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Caption {
    name: String,
    agent: Option<String>,
    activity: Activity,
}

impl Caption {
    pub(crate) fn of_session(info: &SessionInfo, status: &Status) -> Self {
        // Brackets are the state's, so that no name can pose as one.
        let plain = |text: &str| excerpt(text).replace('[', "(").replace(']', ")");
        let name = plain(info.name.as_deref().unwrap_or(info.id.as_str()));
        Self {
            name: match &info.host {
                Some(host) => format!("{name} on {}", plain(host)),
                None => name,
            },
            agent: info.agent.as_deref().map(plain),
            activity: Activity::of(status),
        }
    }

    pub(super) fn of_jobs(agent: Option<String>) -> Self {
        Self {
            name: "jobs".into(),
            agent,
            activity: Activity::Idle,
        }
    }

    fn subject(&self) -> String {
        match &self.agent {
            Some(agent) => format!("{} · {agent}", self.name),
            None => self.name.clone(),
        }
    }

    /// The state comes first, since a narrow tab loses the end.
    pub(super) fn title(&self) -> String {
        let state = match self.activity {
            Activity::Idle => "",
            Activity::Running => "[running] ",
            Activity::NeedsYou => "[needs you] ",
            Activity::Failed => "[failed] ",
        };
        format!("{TITLE_PREFIX}{state}{}", self.subject())
    }

    /// What the pane prints to title its window, and to call the person if it has come to need them.
    pub(super) fn announcement(&self, before: Option<&Self>) -> String {
        let needs = |caption: &Self| caption.activity == Activity::NeedsYou;
        let agent = self.agent.as_deref().unwrap_or(&self.name);
        let mut text = format!("\x1b]0;{}\x07", self.title());
        text += &user_variable("needs_you", if needs(self) { agent } else { "" });
        if needs(self) && !before.is_some_and(needs) {
            text += &notification("A prompt needs you", &self.subject());
        }
        text
    }
}

pub(super) fn notification(title: &'static str, body: &str) -> String {
    // A semicolon would end the text.
    let body = inert(&clip(body, MAX_NOTIFICATION_CHARS)).replace(';', "；");
    // Notification servers read tags as markup.
    let body = body.replace('<', "‹").replace('>', "›");
    format!("\x1b]777;notify;{title};{body}\x07")
}

pub(super) fn user_variable(name: &str, value: &str) -> String {
    let value = STANDARD.encode(value);
    format!("\x1b]1337;SetUserVar=mcp_wezterm_{name}={value}\x07")
}

/// Prints `sequences` in the pane as its program would, and returns whether that worked.
pub(super) async fn print_in(pane: &Listed, sequences: String) -> bool {
    let terminal = pane.tty_name.clone();
    let print = move |path: PathBuf| {
        let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open(path, flags, Mode::empty()).is_ok_and(|terminal| {
            rustix::termios::isatty(&terminal)
                && rustix::io::write(&terminal, sequences.as_bytes()) == Ok(sequences.len())
        })
    };
    blocking(move || Ok(terminal.is_some_and(print))).await == Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_text_cannot_leave_its_notification() {
        let text = notification("Title", "a;<b>\x07\x1b]0;x\u{9c}\n");
        let body = text.strip_prefix("\x1b]777;notify;Title;").unwrap();
        let body = body.strip_suffix('\x07').unwrap();
        assert!(!body.contains(|c: char| c.is_control() || ";<>".contains(c)));
    }
}
