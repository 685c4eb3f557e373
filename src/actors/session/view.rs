//! A session as the server knows it, and how far the agent has followed it.

use super::returned::Returned;
use crate::approval::proposal::Proposal;
use crate::error::{Code, Error, Result};
use crate::ssh::Destination;
use crate::store::{Intervention, Kind, Pane, SessionInfo, Status};

#[derive(Clone, Debug)]
pub(crate) struct SessionView {
    pub(crate) info: SessionInfo,
    /// As the keeper last reported it.
    pub(crate) status: Status,
    /// How far each stream has been returned to the agent.
    pub(crate) cursors: [u64; 2],
    /// The ranges past the cursor that have been returned already. Only sessions have any.
    pub(super) returned: Returned,
    /// The last command whose end a result has shown. It ends no further wait.
    pub(super) reported_run: u64,
    /// The same for a program's wait for input.
    pub(super) reported_prompt: u64,
    /// Whether input that a program left unread is being typed again at the prompt.
    pub(crate) is_retyping: bool,
    /// Whether a result left something out, which the agent may come back for.
    pub(crate) has_omitted: bool,
    /// Whether a result has told of the session's end.
    pub(super) has_reported_end: bool,
    /// Whether the agent has killed it, and so wants no more of it.
    pub(crate) is_given_up: bool,
    /// Whether its keeper speaks another version of the protocol. It can then only be read and killed.
    pub(super) is_other_version: bool,
    /// An act of the person's that no result has told of. The keeper forgets one at the agent's next input.
    pub(super) untold: Option<Box<Intervention>>,
}

impl SessionView {
    pub(crate) fn new(info: SessionInfo) -> Self {
        Self {
            info,
            status: Status::default(),
            cursors: [0; 2],
            returned: Returned::default(),
            reported_run: 0,
            reported_prompt: 0,
            is_retyping: false,
            has_omitted: false,
            has_reported_end: false,
            is_given_up: false,
            is_other_version: false,
            untold: None,
        }
    }

    /// An adopted pane, of which nothing is known but where it is.
    pub(crate) fn of_pane(info: SessionInfo, pane: Pane) -> Self {
        let status = Status {
            pane: Some(pane),
            used_at: info.created_at,
            ..Status::default()
        };
        Self {
            status,
            ..Self::new(info)
        }
    }

    pub(crate) fn update(&mut self, status: Status) {
        if let Some(prompt) = status.interrupted_prompt.clone()
            && status.interrupted_prompt != self.status.interrupted_prompt
        {
            self.returned.add(prompt);
            self.cursors[0] = self.returned.pass(self.cursors[0]);
        }
        if status.intervention.is_some() && status.intervention != self.status.intervention {
            self.untold.clone_from(&status.intervention);
        }
        self.status = status;
    }

    /// The note on what the person has done to it.
    pub(super) fn persons_act(&self) -> Option<String> {
        let current = self.status.intervention.as_ref().map(ToString::to_string);
        current.or_else(|| Some(format!("before this, {}", self.untold.as_ref()?)))
    }

    pub(crate) fn is_awaited(&self) -> bool {
        let is_read = self.has_reported_end && self.status.is_read(self.info.kind, self.cursors);
        !is_read && !self.is_given_up
    }

    pub(super) fn last_finished_run(&self) -> Option<u64> {
        self.status
            .run
            .as_ref()
            .filter(|run| run.finished)
            .map(|run| run.number)
    }

    /// The error for a call that needs the session alive.
    pub(crate) fn ended(&self) -> Error {
        if self.is_other_version && !self.status.is_ended() {
            return Code::SessionEnded.because(format!(
                "another release of mcp-wezterm started session {}, so it takes no commands or input from this one. start_session gives a new one; read_output and kill_session still work on this one",
                self.info.id
            ));
        }
        let (kind, id) = (self.info.kind.as_str(), &self.info.id);
        if let Some(act) = &self.status.intervention {
            return Code::SessionEnded.because(format!(
                "{kind} {id} has ended: {act}. read_output still has its output"
            ));
        }
        let failed_to_start = self
            .status
            .failure
            .clone()
            .filter(|_| self.status.run.is_none());
        failed_to_start.unwrap_or_else(|| { Code::SessionEnded.because(format!("{kind} {id} has ended. read_output still has its output; start_session gives a new one"))
        })
    }

    /// Refuses a session that can take nothing more from this server.
    pub(crate) fn check_usable(&self) -> Result<()> {
        if self.status.is_ended() || self.is_other_version {
            return Err(self.ended());
        }
        Ok(())
    }

    /// Refuses what has no live terminal.
    pub(crate) fn check_terminal(&self) -> Result<()> {
        self.check_usable()?;
        match self.info.kind {
            Kind::Job => Err(Code::InvalidArgument.because(
                "this is a job, which has no terminal. Use read_output, wait_any or kill_session on it, or start_session for a terminal",
            )),
            Kind::Session | Kind::Pane => Ok(()),
        }
    }

    /// `text`, as a command in this session's current folder.
    pub(crate) fn propose(&self, text: String) -> Result<Proposal> {
        Ok(Proposal {
            text,
            cwd: self.status.cwd.clone(),
            host: self
                .info
                .host
                .as_deref()
                .map(Destination::parse)
                .transpose()?,
            profile: self.info.profile.clone(),
            project: self.info.project.clone(),
            own: self.info.owner.clone(),
            opened: self.info.opened.clone(),
            shell: self.info.shell,
            session: Some(self.info.id.clone()),
            in_session: true,
            ..Proposal::default()
        })
    }
}
