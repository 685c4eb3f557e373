//! The policy actor: the profiles' rules, and what a person has approved for always.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::Semaphore;
use tracing::{Instrument, field};

use super::address::{Address, Letter, Reply, blocking};
use crate::config::{Config, Profile, Shell};
use crate::dialog::Prompt;
use crate::environment::command_path;
use crate::error::{Code, Result};
use crate::policy::{
    self, Always, Dialect, ExactCommand, Grant, Grants, Judgement, Place, Request, RuleSet, Rules,
    Verdict,
};
use crate::ssh::Destination;
use crate::state::{SessionId, StateFolder};
use crate::telemetry::metrics;

/// A longer text, or one with a glob, may take long enough to hold up other calls.
const MAX_INLINE_BYTES: usize = 2048;

/// The syntax tree of a hostile 1 MiB text takes hundreds of megabytes, so few are built at a time.
const LARGE_TEXT_BYTES: usize = 64 * 1024;
const MAX_LARGE_TEXTS: usize = 2;

/// Something that an agent wants done.
#[derive(Clone, Debug, Default)]
pub(super) struct Proposal {
    pub(super) kind: ProposalKind,
    pub(super) text: String,
    pub(super) env: BTreeMap<String, String>,
    pub(super) stdin: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) host: Option<Destination>,
    pub(super) profile: String,
    pub(super) shell: Shell,
    pub(super) session: Option<SessionId>,
    /// False when `session` is the id that a new session or job would get.
    pub(super) in_session: bool,
    /// Typed at a password prompt, so never to be logged.
    pub(super) is_secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ProposalKind {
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
}

#[derive(Clone)]
pub(super) struct PolicyHandle(pub(super) Address<Message>);

pub(super) enum Message {
    Judge {
        proposal: Arc<Proposal>,
        path: &'static str,
        reply: Reply<Judgement>,
    },
    Approve {
        scope: Scope,
        grant: Grant,
    },
}

/// A profile and a host.
type Scope = (String, Option<String>);

impl PolicyHandle {
    pub(super) async fn judge(&self, proposal: &Arc<Proposal>) -> Result<Judgement> {
        let path = command_path().await;
        let span = tracing::info_span!(
            "policy verdict",
            terminal.profile = proposal.profile,
            policy.verdict = field::Empty,
            policy.rule = field::Empty,
            actor.mailbox_us = field::Empty,
        );
        let message = |reply| Message::Judge {
            proposal: Arc::clone(proposal),
            path,
            reply,
        };
        let judgement = self.0.ask_here(message).instrument(span.clone()).await?;
        span.record("policy.verdict", judgement.verdict.as_str())
            .record("policy.rule", &judgement.rule);
        metrics::verdict(judgement.verdict.as_str(), &proposal.profile);
        Ok(judgement)
    }

    /// Grants what the prompt said that "always" would.
    pub(super) fn approve(&self, prompt: &Prompt) {
        let grant = match &prompt.always {
            Always::NotOffered => return,
            Always::Prefixes(prefixes) => Grant::Prefixes(prefixes.clone()),
            Always::ExactCommand => Grant::Exact(ExactCommand {
                text: prompt.text.clone(),
                folder: prompt.folder.clone(),
                env: prompt.env.clone(),
                stdin: prompt.stdin.clone(),
            }),
        };
        let scope = (prompt.profile.clone(), prompt.host.clone());
        self.0.tell(Message::Approve { scope, grant });
    }
}

pub(super) struct PolicyActor {
    pub(super) config: Arc<Config>,
    pub(super) home: PathBuf,
    pub(super) state: StateFolder,
}

/// All that a verdict depends on. It is replaced, not changed, so a slow verdict can take a copy.
#[derive(Clone)]
pub(super) struct Judge {
    profiles: Arc<Vec<(Profile, Rules)>>,
    approved: Arc<HashMap<Scope, Grants>>,
    home: Arc<Path>,
    large_texts: Arc<Semaphore>,
}

impl Actor for PolicyActor {
    type Msg = Letter<Message>;
    type State = Judge;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Self::Msg>, (): ()) -> Result<Judge, ActorProcessingErr> {
        let protected = self.state.own_files(&self.config, &self.home);
        let compile = |profile: &Profile| {
            let Profile {
                allow,
                deny,
                allowed_paths,
                writes,
                confirm,
                ..
            } = profile;
            let set = RuleSet {
                allow,
                deny,
                allowed_paths,
                writes: *writes,
                confirm: *confirm,
                protected: &protected,
            };
            (profile.clone(), Rules::new(set))
        };
        let profiles = Arc::new(self.config.profiles.iter().map(compile).collect());
        Ok(Judge {
            profiles,
            approved: Arc::default(),
            home: self.home.as_path().into(),
            large_texts: Arc::new(Semaphore::new(MAX_LARGE_TEXTS)),
        })
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        letter: Self::Msg,
        judge: &mut Judge,
    ) -> Result<(), ActorProcessingErr> {
        match letter.open() {
            Message::Judge {
                proposal,
                path,
                reply,
            } => {
                let is_quick =
                    proposal.text.len() <= MAX_INLINE_BYTES && !proposal.text.contains(['*', '?']);
                if is_quick {
                    let _ = reply.send(judge.decide(&proposal, path));
                } else {
                    tokio::spawn(judge.clone().decide_aside(proposal, path, reply));
                }
            }
            Message::Approve { scope, grant } => Arc::make_mut(&mut judge.approved)
                .entry(scope)
                .or_default()
                .add(grant),
        }
        Ok(())
    }
}

impl Judge {
    async fn decide_aside(
        self,
        proposal: Arc<Proposal>,
        path: &'static str,
        reply: Reply<Judgement>,
    ) {
        let large_texts = Arc::clone(&self.large_texts);
        let _turn = large_texts
            .acquire_many((proposal.text.len() > LARGE_TEXT_BYTES).into())
            .await;
        let _ = reply.send(blocking(move || self.decide(&proposal, path)).await);
    }

    /// A refusal names another profile that would do, if there is one.
    fn decide(&self, proposal: &Proposal, path: &str) -> Result<Judgement> {
        let (own, others): (Vec<_>, Vec<_>) = self
            .profiles
            .iter()
            .partition(|(profile, _)| profile.name == proposal.profile);
        let own = own.first().ok_or_else(|| {
            Code::Denied.because("that profile is not in use here. Start a new session")
        })?;
        let mut judgement = self.under(own, proposal, path)?;
        if judgement.verdict == Verdict::Deny {
            let verdicts = others.iter().filter_map(|other| {
                Some((
                    self.under(other, proposal, path).ok()?.verdict,
                    &other.0.name,
                ))
            });
            judgement.reason += &match verdicts.min() {
                Some((Verdict::Allow, name)) => format!(". Profile `{name}` would allow it"),
                Some((Verdict::Confirm, name)) => {
                    format!(". Profile `{name}` would ask the person")
                }
                _ => ". No profile allows it; ask the person to do it".into(),
            };
        }
        Ok(judgement)
    }

    fn under(
        &self,
        (profile, rules): &(Profile, Rules),
        proposal: &Proposal,
        path: &str,
    ) -> Result<Judgement> {
        if let (Some(host), Some(patterns)) = (&proposal.host, &profile.allowed_hosts)
            && !patterns.iter().any(|pattern| host.matches(pattern))
        {
            return Ok(fixed(
                Verdict::Deny,
                "ALLOWED_HOSTS",
                format!("the host {host} is not in ALLOWED_HOSTS"),
            ));
        }
        if let Some(judgement) = on_input(profile, proposal.kind) {
            return Ok(policy::deny_listed(rules, &proposal.text).unwrap_or(judgement));
        }
        let scope = (
            profile.name.clone(),
            proposal.host.as_ref().map(Destination::to_string),
        );
        let grants = self.approved.get(&scope);
        let request = Request {
            text: &proposal.text,
            cwd: proposal.cwd.as_deref().map(Path::new),
            env: &proposal.env,
            dialect: if proposal.shell == Shell::Zsh {
                Dialect::Zsh
            } else {
                Dialect::Bash
            },
            place: if proposal.host.is_some() {
                Place::Remote
            } else {
                Place::Local {
                    home: &self.home,
                    path,
                }
            },
            approved: grants.map_or(&[], Grants::prefixes),
        };
        let mut judgement = policy::judge(rules, &request).map_err(|limit| {
            Code::TooLarge.because(format!("{limit}. Put the text in a file, or split it"))
        })?;
        if judgement.always != Always::NotOffered {
            settle_exact(&mut judgement, proposal, grants);
        }
        Ok(judgement)
    }
}

/// Applies an exact grant, and takes back the offer of one that could not be kept.
fn settle_exact(judgement: &mut Judgement, proposal: &Proposal, grants: Option<&Grants>) {
    let command = ExactCommand {
        text: proposal.text.clone(),
        folder: proposal.cwd.clone(),
        env: proposal.env.clone(),
        stdin: proposal.stdin.clone(),
    };
    // A session that has not told its folder may be anywhere.
    let has_folder = proposal.cwd.is_some() || !proposal.in_session;
    let can_be_kept =
        proposal.kind == ProposalKind::Command && has_folder && command.is_small_enough_to_keep();
    if can_be_kept && grants.is_some_and(|grants| grants.has(&command)) {
        judgement.approve_exactly();
    } else if !can_be_kept && judgement.always == Always::ExactCommand {
        judgement.always = Always::NotOffered;
    }
}

/// The verdict on input that is not on the deny list. `None` for what is judged as shell text.
fn on_input(profile: &Profile, kind: ProposalKind) -> Option<Judgement> {
    let (rule, reason) = match kind {
        ProposalKind::Command | ProposalKind::Session => return None,
        ProposalKind::Adoption => {
            let reason = "the agent wants to read this pane, which you opened";
            return Some(fixed(Verdict::Confirm, "adoption", reason.into()));
        }
        ProposalKind::NestedInput => {
            let reason = "input to a program that was allowed";
            return Some(fixed(Verdict::Allow, "approved program", reason.into()));
        }
        ProposalKind::PaneInput => ("adopted pane", "typing into a pane that the person opened"),
        ProposalKind::PersonsProgram => (
            "the person's program",
            "typing to a program that the person started",
        ),
    };
    Some(
        match (
            profile.writes,
            profile.confirm || kind == ProposalKind::PaneInput,
        ) {
            (false, _) => fixed(
                Verdict::Deny,
                rule,
                format!("{reason} needs ENABLE_WRITE_COMMANDS"),
            ),
            (true, true) => fixed(Verdict::Confirm, rule, format!("{reason} cannot be judged")),
            (true, false) => fixed(Verdict::Allow, rule, reason.into()),
        },
    )
}

fn fixed(verdict: Verdict, rule: &str, reason: String) -> Judgement {
    Judgement {
        verdict,
        reason,
        rule: rule.into(),
        beyond_allow_list: true,
        programs: Vec::new(),
        unapproved_programs: Vec::new(),
        has_other_programs: false,
        always: Always::NotOffered,
        interactive: false,
    }
}
