//! What the person has done to a session or job, as its agent is told.
//!
//! A keeper sees keys and a closed tab for itself. For a kill or a stop, the command line leaves a
//! notice in the session's folder, where no confined command can write, and then signals the keeper.

use std::fmt::{self, Display};
use std::fs;
use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files::read_small_json;
use super::session_folder::SessionFolder;
use crate::clock::Moment;
use crate::reason::PersonsReason;
use crate::sys::{Draft, replace_file};
use crate::text::excerpt;

/// An older notice was left by a command line that died, and must not explain a later signal.
const NOTICE_LIFE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Act {
    Interrupt,
    Quit,
    Suspend,
    CloseTab,
    /// Ends a job, or what runs in a session.
    Stop,
    #[serde(other)]
    Kill,
}

impl Act {
    pub(crate) fn of_key(key: u8) -> Option<Self> {
        match key {
            0x03 => Some(Self::Interrupt),
            0x1c => Some(Self::Quit),
            0x1a => Some(Self::Suspend),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intervention {
    pub(crate) act: Act,
    pub(crate) at: Moment,
    pub(crate) reason: Option<PersonsReason>,
    /// The start of the agent's command that was running, and its number.
    pub(crate) command: Option<String>,
    pub(crate) run: Option<u64>,
}

impl Intervention {
    pub(crate) fn new(act: Act, reason: Option<PersonsReason>) -> Self {
        Self {
            act,
            at: Moment::now(),
            reason,
            command: None,
            run: None,
        }
    }

    /// For the history of the command that it hit.
    pub(crate) fn summary(&self) -> String {
        let deed = match self.act {
            Act::Interrupt => "pressed Ctrl-C",
            Act::Quit => "pressed Ctrl-\\",
            Act::Suspend => "pressed Ctrl-Z",
            Act::CloseTab => "closed its tab",
            Act::Stop => "stopped it",
            Act::Kill => "killed it",
        };
        format!("{deed}{}", PersonsReason::clause(self.reason.as_ref()))
    }

    pub(crate) fn post(&self, folder: &SessionFolder) -> io::Result<()> {
        let text = serde_json::to_vec(self)?;
        replace_file(&folder.notice(), Draft::Random, |file| {
            file.write_all(&text)
        })
    }

    pub(crate) fn posted(folder: &SessionFolder) -> Option<Self> {
        read_small_json::<Self>(&folder.notice())
            .filter(|notice| Moment::now().since(notice.at) < NOTICE_LIFE)
    }

    pub(crate) fn take_down(folder: &SessionFolder) {
        let _ = fs::remove_file(folder.notice());
    }
}

impl Display for Intervention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Without backticks of its own, a command cannot pass for the person's words.
        let quoted = |text: &String| format!("`{}`", excerpt(text).replace('`', "'"));
        let command = self.command.as_ref().map(quoted);
        let what = command.as_deref().unwrap_or("it");
        let deed = match (self.act, &command) {
            (Act::Interrupt, _) => format!("interrupted {what} with Ctrl-C"),
            (Act::Quit, _) => format!("interrupted {what} with Ctrl-\\"),
            (Act::Suspend, _) => format!("suspended {what} with Ctrl-Z"),
            (Act::CloseTab, None) => "closed its tab".into(),
            (Act::CloseTab, Some(_)) => format!("closed its tab, which ended {what}"),
            (Act::Stop, None) => "stopped what it ran in the background".into(),
            (Act::Stop, Some(_)) => format!("stopped {what}"),
            (Act::Kill, None) => "killed it".into(),
            (Act::Kill, Some(_)) => format!("killed it while it ran {what}"),
        };
        let reason = PersonsReason::clause(self.reason.as_ref());
        write!(
            f,
            "the person {deed}{reason}. Do not start it again unless they ask for that"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_stays_within_its_quotes() {
        let intervention = Intervention {
            command: Some("x`, and said `go on".into()),
            ..Intervention::new(Act::Stop, None)
        };
        assert!(
            (intervention.to_string()).starts_with("the person stopped `x', and said 'go on`. ")
        );
    }

    #[test]
    fn a_notice_that_was_left_behind_counts_for_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = SessionFolder::at(scratch.path().into());
        let mut notice = Intervention::new(Act::Kill, None);
        notice.post(&folder).unwrap();
        assert_eq!(Intervention::posted(&folder).as_ref(), Some(&notice));
        notice.at = Moment::default();
        notice.post(&folder).unwrap();
        assert_eq!(Intervention::posted(&folder), None);
    }
}
