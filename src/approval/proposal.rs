//! What an agent wants done, in the form in which it is judged, shown and recorded.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use super::opening::{WantedPath, create as create_opened};
use super::prompt::{Prompt, Reason, programs_by_need};
use super::subject::{EditQuestion, GitConfigQuestion, LendingQuestion, Subject, UnsavedQuestion};
use crate::config::{Config, Profile, Shell};
use crate::error::{Code, Result};
use crate::permissions::{Allowed, OpenedPath, Project, Scope};
use crate::policy::Judgement;
use crate::sandbox::{Loan, Want};
use crate::ssh::Destination;
use crate::store::SessionId;
use crate::text::excerpt;
use crate::text::expand_home;
use crate::undo::Unsaved;

pub(super) const UNCONFINED_RULE: &str = "unconfined";

/// Where and under which profile something is to run, as the caller gave it.
#[derive(Clone, Default)]
pub(crate) struct Setting {
    pub(crate) host: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) profile: Option<String>,
    pub(crate) paths: Vec<WantedPath>,
    pub(crate) unconfined: bool,
    pub(crate) reason: Option<String>,
}

/// Something that an agent wants done.
#[derive(Clone, Debug, Default)]
pub(crate) struct Proposal {
    pub(crate) kind: ProposalKind,
    pub(crate) text: String,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) stdin: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) host: Option<Destination>,
    pub(crate) profile: String,
    /// For a workspace: what the person has to have granted.
    pub(crate) project: Option<Project>,
    /// The agent's own project, or the one that it gets by this call.
    pub(crate) own: Option<Project>,
    /// What it is to reach outside the walls.
    pub(crate) opened: Vec<OpenedPath>,
    /// Those of them that are made as files, and not as folders, if they are missing.
    pub(crate) opened_files: Vec<PathBuf>,
    /// Set if it asks to run outside the walls: the profile that the caller named.
    pub(crate) unconfined_from: Option<String>,
    pub(crate) reason: Option<String>,
    /// What the person has said yes to within this call.
    pub(crate) answered: Vec<Allowed>,
    /// Set when the proposal is what the running command `text` has come to need.
    pub(crate) want: Option<Want>,
    pub(crate) shell: Shell,
    pub(crate) session: Option<SessionId>,
    /// False when `session` is the id that a new session or job would get.
    pub(crate) in_session: bool,
    /// Input that may hold a password, so never to be logged.
    pub(crate) is_secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ProposalKind {
    #[default]
    Command,
    /// Only its folder and variables are there to judge.
    Session,
    /// Lines for a shell that the agent was allowed to start: only the deny list applies.
    NestedInput,
    /// Input to a program that the person started in a session.
    PersonsProgram,
    /// Input to an adopted pane.
    PaneInput,
    Adoption,
    /// Using a session that is another project's, or was approved for another agent.
    Takeover,
    /// Taking a change back.
    Undo,
}

impl Proposal {
    /// `text` as a command in `setting`, with the defaults filled in. This reads the disk.
    pub(crate) fn new(
        text: String,
        setting: Setting,
        config: &Config,
        own: Option<&Project>,
        home: &Path,
    ) -> Result<Self> {
        let named = config.profile(setting.profile.as_deref())?;
        let profile = match config.asking_profile() {
            _ if !setting.unconfined || !named.wants_confinement() => named,
            Some(asking) => asking,
            None => return Err(Code::Denied.because(
                "no profile here runs a command outside the walls on a person's yes. Use `read_paths` or `write_paths`, or ask the person to do it",
            )),
        };
        let host = setting
            .host
            .as_deref()
            .map(Destination::parse)
            .transpose()?;
        let cwd = match host {
            Some(_) => setting.cwd,
            None => Some(local_folder(setting.cwd.as_deref(), named, own, home)?),
        };
        Ok(Self {
            text,
            cwd,
            host,
            env: setting.env,
            own: own.cloned(),
            unconfined_from: setting.unconfined.then(|| named.name.clone()),
            reason: setting.reason,
            profile: profile.name.clone(),
            ..Self::default()
        })
    }

    /// That this command, which is running, may have `want`.
    pub(crate) fn wanting(self, want: Want) -> Self {
        Self {
            want: Some(want),
            ..self
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope {
            profile: self.profile.clone(),
            host: self.host.as_ref().map(ToString::to_string),
            project: self.project.clone(),
        }
    }

    /// The project for which an opened path is remembered.
    pub(super) fn project_for_paths(&self) -> Option<&Project> {
        self.project.as_ref().or(self.own.as_ref())
    }

    /// A question about something that it needs. That names no session, so parallel calls share it.
    pub(super) fn question(
        &self,
        subject: Subject,
        project: Option<&Project>,
        why: String,
    ) -> Prompt {
        Prompt {
            subject,
            profile: self.profile.clone(),
            host: self.host.as_ref().map(ToString::to_string),
            project: project.cloned(),
            why,
            can_remember: true,
            reason: Reason(self.reason.clone()),
            ..Prompt::default()
        }
    }

    pub(super) fn git_config_question(&self, change: &crate::sandbox::GitChange) -> Prompt {
        let subject = Subject::GitConfig(GitConfigQuestion {
            change: change.clone(),
            command: self.text.clone(),
        });
        let why = "such settings can make your own git run a program outside the sandbox, or push elsewhere";
        Prompt {
            session: self.session.as_ref().map(ToString::to_string),
            can_remember: false,
            ..self.question(subject, self.project.as_ref(), why.into())
        }
    }

    /// The question whether this command, which is running, may destroy `file` and others like it.
    pub(super) fn unsaved_question(&self, file: &Unsaved) -> Prompt {
        let subject = Subject::Unsaved(UnsavedQuestion {
            file: file.clone(),
            command: self.text.clone(),
        });
        Prompt {
            session: self.session.as_ref().map(ToString::to_string),
            can_remember: false,
            ..self.question(subject, self.project.as_ref(), file.why.to_string())
        }
    }

    /// The question whether this command, which is running, may have a login used for it.
    pub(super) fn lending_question(&self, loan: &Loan) -> Prompt {
        let subject = Subject::Lending(LendingQuestion {
            loan: loan.clone(),
            command: self.text.clone(),
        });
        let why = "your logins are used only for what you allow".into();
        // Another session's request gets an answer of its own.
        let session = (self.session.as_ref()).filter(|_| loan.lending.is_asked_each_time());
        Prompt {
            session: session.map(ToString::to_string),
            can_remember: loan.lending.can_be_granted(),
            ..self.question(subject, self.project.as_ref(), why)
        }
    }

    /// The question whether this command, which is running, may make `edits`.
    pub(super) fn edit_question(&self, edits: &crate::sandbox::FileEdits) -> Prompt {
        let subject = Subject::Edit(EditQuestion {
            edits: edits.clone(),
            command: self.text.clone(),
        });
        let why = format!("your tools may run {edits} outside the walls (PROTECTED_PATHS)");
        Prompt {
            session: self.session.as_ref().map(ToString::to_string),
            can_remember: false,
            ..self.question(subject, self.project.as_ref(), why)
        }
    }

    /// The question that the person is asked about it.
    pub(crate) fn prompt(&self, judgement: &Judgement) -> Prompt {
        Prompt {
            heading: match self.kind {
                ProposalKind::Command => "Run this command?",
                ProposalKind::Session if judgement.rule == UNCONFINED_RULE => {
                    "Start a session outside the walls?"
                }
                ProposalKind::Session => "Start a session with these variables?",
                ProposalKind::Takeover => "Let the agent use this session?",
                ProposalKind::Undo => "Take this change back?",
                ProposalKind::Adoption => "Let the agent read this pane?",
                ProposalKind::NestedInput
                | ProposalKind::PersonsProgram
                | ProposalKind::PaneInput => "Type this?",
            },
            text: self.text.clone(),
            programs: programs_by_need(judgement),
            has_other_programs: judgement.has_other_programs,
            env: self.env.clone(),
            stdin: self.stdin.clone(),
            host: self.host.as_ref().map(ToString::to_string),
            folder: self.cwd.clone(),
            profile: self.profile.clone(),
            session: self
                .session
                .as_ref()
                .filter(|_| self.in_session)
                .map(ToString::to_string),
            why: judgement.reason.clone(),
            interactive: judgement.interactive && self.in_session,
            always: judgement.always.clone(),
            is_secret: self.is_secret,
            reason: Reason(self.reason.clone()),
            ..Prompt::default()
        }
    }
}

/// With links resolved, so that the policy and the shell mean the same folder by `..`.
fn local_folder(
    cwd: Option<&str>,
    profile: &Profile,
    own: Option<&Project>,
    home: &Path,
) -> Result<String> {
    let real = |path: &Path| path.canonicalize().ok().filter(|path| path.is_dir());
    let usual = |own: Option<&Project>| {
        if profile.follows_project() {
            let current = std::env::current_dir().ok();
            return match own {
                Some(own) => current
                    .filter(|folder| folder.starts_with(&own.root))
                    .or_else(|| real(&own.root)),
                None if profile.is_workspace => current,
                None => real(home),
            };
        }
        let allowed: Vec<PathBuf> = profile
            .allowed_paths
            .iter()
            .filter_map(|path| real(path))
            .collect();
        let preferred = std::env::current_dir().into_iter().chain(real(home));
        let mut preferred =
            preferred.filter(|folder| allowed.iter().any(|path| folder.starts_with(path)));
        preferred.next().or_else(|| allowed.first().cloned())
    };
    let folder = match cwd.map(|cwd| expand_home(Path::new(cwd), home)) {
        Some(path) if path.is_absolute() => real(&path),
        // The same words name the same folder, also after the agent's first use of a project.
        Some(path) => {
            let is_current = |own: &&Project| {
                std::env::current_dir().is_ok_and(|folder| folder.starts_with(&own.root))
            };
            usual(own.filter(is_current)).and_then(|usual| real(&usual.join(path)))
        }
        None => usual(own),
    };
    folder
        .and_then(|folder| folder.into_os_string().into_string().ok())
        .ok_or_else(|| match cwd {
            Some(cwd) => Code::InvalidArgument.because(format!(
                "`cwd` {} is not a folder that exists. Give another, or none",
                excerpt(cwd)
            )),
            None if profile.is_workspace => Code::InvalidArgument
                .because("the server's working folder is gone. Give a project's folder as `cwd`"),
            None => Code::Denied.because(format!(
                "none of the ALLOWED_PATHS of profile `{}` exists. Use another profile",
                profile.name
            )),
        })
}
