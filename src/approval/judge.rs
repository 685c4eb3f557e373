//! The verdict on a proposal's text, from the call's permissions and what the person has granted.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::opening;
use super::proposal::{Proposal, ProposalKind, UNCONFINED_RULE};
use super::resolved::{RecentPermissions, Resolved};
use crate::config::{Config, Network, Profile, Shell};
use crate::error::{Code, Result};
use crate::permissions::{
    Allowed, CallFacts, CommandInput, Grants, Machine, Permissions, Project, Scope,
};
use crate::policy::{self, Always, Dialect, Judgement, Place, Request, Rules, Verdict};
use crate::sandbox;

/// Parsing a profile's lists takes longer than a verdict does, so the latest ones are kept.
const MAX_KEPT_RULES: usize = 16;
/// "Always" is not offered for a longer command, counting its variables and input.
const MAX_EXACT_COMMAND_BYTES: usize = 16 << 10;

pub(super) struct Judge {
    pub(super) config: Arc<Config>,
    pub(super) machine: Machine,
    recent: RecentPermissions,
    compiled: Mutex<VecDeque<Arc<Rules>>>,
    toolchains: OnceLock<Vec<PathBuf>>,
}

/// A proposal, with all else that its verdict depends on.
#[derive(Clone)]
pub(super) struct Case<'a> {
    pub(super) proposal: &'a Proposal,
    /// The workspace's project, else the one around the proposal's folder.
    pub(super) project: Option<Project>,
    pub(super) grants: &'a Grants,
    /// The commands' `PATH`.
    pub(super) path: &'a str,
}

pub(super) struct Judged {
    pub(super) judgement: Judgement,
    /// It holds only inside the walls of [`Permissions::walled`].
    pub(super) is_walled: bool,
}

impl From<Judgement> for Judged {
    fn from(judgement: Judgement) -> Self {
        Self {
            judgement,
            is_walled: false,
        }
    }
}

impl<'a> Case<'a> {
    /// One that is not judged, for its permissions.
    pub(super) fn around(
        proposal: &'a Proposal,
        project: Option<Project>,
        grants: &'a Grants,
    ) -> Self {
        Self {
            proposal,
            project,
            grants,
            path: "",
        }
    }

    /// A local session that has not told its folder may be in any project.
    pub(super) fn has_place(&self) -> bool {
        self.proposal.host.is_some() || self.proposal.cwd.is_some()
    }
}

impl Judge {
    pub(super) fn new(config: Arc<Config>, machine: Machine) -> Self {
        Self {
            config,
            machine,
            recent: RecentPermissions::default(),
            compiled: Mutex::default(),
            toolchains: OnceLock::new(),
        }
    }

    pub(super) fn resolve(&self, profile: &Profile, case: &Case<'_>) -> Arc<Resolved> {
        let written = case.proposal.opened.iter().filter(|opened| opened.writes);
        let around_opened =
            written.filter_map(|opened| opening::project_around(&opened.path, &self.machine.home));
        let around_opened: Vec<_> = around_opened.collect();
        // In another worktree of its repository, an agent reads as in its own.
        let sibling = |own: &Project| {
            case.project
                .as_ref()
                .filter(|around| around.shares_repository_with(own))
        };
        let projects = CallFacts {
            writable: case
                .proposal
                .project
                .as_ref()
                .filter(|_| profile.is_workspace),
            around: case.project.as_ref(),
            own: case
                .proposal
                .own
                .as_ref()
                .map(|own| sibling(own).unwrap_or(own)),
            opened: &case.proposal.opened,
            around_opened: &around_opened,
        };
        self.recent
            .resolve(&self.config, profile, &self.machine, projects, case.grants)
    }

    /// `path` is the commands' `PATH`.
    fn rules<'a>(&self, resolved: &'a Resolved, is_walled: bool, path: &str) -> &'a Rules {
        resolved.rules[usize::from(is_walled)].get_or_init(|| {
            let plain = resolved.permissions.clone();
            self.compile(if is_walled { plain.walled() } else { plain }, path)
        })
    }

    fn compile(&self, mut permissions: Permissions, path: &str) -> Arc<Rules> {
        if permissions.describes_reading() && !permissions.is_workspace {
            let untrusted = [
                &permissions.agent_folders[..],
                &permissions.likely_agent_folders,
            ]
            .concat();
            let find = || sandbox::toolchain_folders(path, &permissions.home, untrusted);
            permissions.toolchains = self.toolchains.get_or_init(find).clone();
        }
        let kept = || self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rules) = kept().iter().find(|rules| rules.permissions == permissions) {
            return Arc::clone(rules);
        }
        let (rules, mut kept) = (Arc::new(Rules::new(permissions)), kept());
        kept.push_front(Arc::clone(&rules));
        kept.truncate(MAX_KEPT_RULES);
        rules
    }

    /// A refusal names another profile that would do, if there is one. `at_best` gives the most
    /// lenient verdict that another profile can have in the proposal's folder.
    pub(super) fn decide(
        &self,
        case: &Case<'_>,
        at_best: impl Fn(&str) -> Verdict,
    ) -> Result<Judged> {
        let (own, others): (Vec<_>, Vec<_>) = (self.config.profiles.iter())
            .partition(|profile| profile.name == case.proposal.profile);
        let own = own.first().ok_or_else(|| {
            Code::Denied.because("that profile is not in use here. Start a new session")
        })?;
        let judged = self.judge_for_profile(own, case)?;
        if judged.judgement.verdict != Verdict::Deny {
            return Ok(judged);
        }
        let mut judgement = judged.judgement;
        let (mut verdicts, mut workspace) = (Vec::new(), None);
        for other in others {
            let Ok(judged) = self.judge_for_profile(other, case) else {
                continue;
            };
            let verdict = judged.judgement.verdict.max(at_best(&other.name));
            if !other.is_workspace {
                verdicts.push((verdict, &other.name));
            } else if verdict != Verdict::Deny && self.suits_workspace(case.proposal, &judgement) {
                workspace.get_or_insert(&other.name);
            }
        }
        let best = verdicts.into_iter().min();
        let reads_outside = judgement.rule == "ALLOWED_PATHS"
            && case.proposal.host.is_none()
            && own.follows_project();
        let advice = [
            reads_outside
                .then(|| ". To read it, name it in `read_paths`, which asks the person".into()),
            workspace.map(|name| {
                format!(". Profile `{name}` would run it in a sandbox that writes only the project")
            }),
            best.and_then(|(verdict, name)| match verdict {
                Verdict::Allow => Some(format!(". Profile `{name}` would allow it")),
                Verdict::Confirm => Some(format!(". Profile `{name}` would ask the person")),
                Verdict::Deny => None,
            }),
        ];
        let advice = advice.into_iter().flatten().reduce(|all, next| all + &next);
        judgement.reason += advice
            .as_deref()
            .unwrap_or(". No profile allows it; ask the person to do it");
        Ok(judgement.into())
    }

    /// A workspace's lists let nearly all through, so this guesses whether its walls would.
    fn suits_workspace(&self, proposal: &Proposal, refusal: &Judgement) -> bool {
        const OF_THE_MACHINE: [&str; 8] = [
            "sudo",
            "doas",
            "su",
            "ssh",
            "systemctl",
            "docker",
            "apt",
            "apt-get",
        ];
        let in_project = proposal
            .cwd
            .as_ref()
            .is_some_and(|cwd| !self.machine.home.starts_with(cwd));
        let mut programs = refusal.programs.iter();
        proposal.host.is_none()
            && in_project
            && self.machine.has_landlock
            && !refusal.rule.ends_with("_PATHS")
            && !programs.any(|name| OF_THE_MACHINE.contains(&name.as_str()))
    }

    fn judge_for_profile(&self, profile: &Profile, case: &Case<'_>) -> Result<Judged> {
        let proposal = case.proposal;
        if let Some(refusal) = on_host(profile, proposal) {
            return Ok(refusal.into());
        }
        let resolved = self.resolve(profile, case);
        if let Some(named) = proposal
            .unconfined_from
            .as_deref()
            .filter(|named| *named != profile.name)
        {
            let named = self.resolve(self.config.profile(Some(named))?, case);
            if let Some(refusal) =
                policy::deny_listed(self.rules(&named, false, case.path), &proposal.text)
            {
                return Ok(refusal.into());
            }
        }
        let is_new_job = proposal.kind == ProposalKind::Command && !proposal.in_session;
        let has_walls =
            resolved.permissions.walls_allow_list && is_new_job && proposal.host.is_none();
        let mut judgement =
            self.judge_text(profile, self.rules(&resolved, false, case.path), case)?;
        // No sandbox lets these become root, and the person has listed them for just that.
        let needs_root = judgement
            .programs
            .iter()
            .any(|name| name == "sudo" || name == "doas");
        let mut why_asked = None;
        if proposal.kind == ProposalKind::Session
            && (profile.walls_allow_list() || proposal.unconfined_from.is_some())
        {
            why_asked = Some(
                "its shell runs outside the walls, with your rc files and all that they load"
                    .into(),
            );
        } else if proposal.unconfined_from.is_some() {
            why_asked = Some("the agent asks to run it outside the walls".into());
        } else if has_walls && judgement.verdict != Verdict::Deny && !needs_root {
            let walled = self.judge_text(profile, self.rules(&resolved, true, case.path), case)?;
            if walled.verdict == Verdict::Allow {
                return Ok(Judged {
                    judgement: walled,
                    is_walled: true,
                });
            }
            let reason = walled
                .reason
                .replace(", and ENABLE_WRITE_COMMANDS is off", "");
            why_asked = Some(format!(
                "it cannot run inside the read-only walls: {reason}"
            ));
        }
        let is_session =
            proposal.kind == ProposalKind::Session && judgement.verdict != Verdict::Deny;
        if let Some(reason) =
            why_asked.filter(|_| profile.confirm && (is_session || !judgement.beyond_allow_list))
        {
            let always = if is_session {
                Always::NotOffered
            } else {
                Always::ExactCommand
            };
            let (verdict, rule) = (Verdict::Confirm, UNCONFINED_RULE.into());
            judgement = Judgement {
                verdict,
                reason,
                rule,
                always,
                beyond_allow_list: true,
                ..judgement
            };
            judgement = settle_exact(judgement, proposal, &granted(profile, case));
        }
        Ok(judgement.into())
    }

    fn judge_text(&self, profile: &Profile, rules: &Rules, case: &Case<'_>) -> Result<Judgement> {
        let proposal = case.proposal;
        if let Some(judgement) = on_input(profile, proposal.kind) {
            return Ok(policy::deny_listed(rules, &proposal.text).unwrap_or(judgement));
        }
        let granted = granted(profile, case);
        let prefixes = granted.iter().filter_map(|allowed| match allowed {
            Allowed::Prefix { prefix } => Some(prefix.clone()),
            _ => None,
        });
        let prefixes: Vec<_> = prefixes.collect();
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
                    home: &self.machine.home,
                    path: case.path,
                }
            },
            approved: &prefixes,
        };
        let judgement = policy::judge(rules, &request).map_err(|limit| {
            Code::TooLarge.because(format!("{limit}. Put the text in a file, or split it"))
        })?;
        Ok(settle_exact(judgement, proposal, &granted))
    }
}

fn granted(profile: &Profile, case: &Case<'_>) -> Vec<Allowed> {
    let scope = Scope {
        profile: profile.name.clone(),
        project: case.project.clone(),
        ..case.proposal.scope()
    };
    case.grants
        .for_commands(&scope, case.has_place())
        .cloned()
        .collect()
}

/// The refusal of a proposal's host, if the profile does not let it be reached.
fn on_host(profile: &Profile, proposal: &Proposal) -> Option<Judgement> {
    let host = proposal.host.as_ref()?;
    let (rule, reason) = match &profile.allowed_hosts {
        Some(patterns) if patterns.iter().any(|pattern| host.matches(pattern)) => return None,
        Some(_) => (
            "ALLOWED_HOSTS",
            format!("the host {host} is not in ALLOWED_HOSTS"),
        ),
        None if profile.network == Network::None => (
            "NETWORK",
            format!("NETWORK is none, so {host} cannot be reached"),
        ),
        None => return None,
    };
    Some(fixed(Verdict::Deny, rule, reason))
}

/// Applies an exact grant, and takes back the offer of one that could not be kept.
fn settle_exact(mut judgement: Judgement, proposal: &Proposal, granted: &[Allowed]) -> Judgement {
    if judgement.always == Always::NotOffered {
        return judgement;
    }
    let variables = proposal.env.iter().flat_map(|(name, value)| [name, value]);
    let texts = variables.chain([&proposal.text]).chain(&proposal.stdin);
    // A session that has not told its folder may be anywhere.
    let can_be_kept = proposal.kind == ProposalKind::Command
        && (proposal.cwd.is_some() || !proposal.in_session)
        && texts.map(String::len).sum::<usize>() <= MAX_EXACT_COMMAND_BYTES;
    let exact = || Allowed::Command {
        command: proposal.text.clone(),
        folder: proposal.cwd.clone(),
        input: CommandInput {
            env: proposal.env.clone(),
            stdin: proposal.stdin.clone(),
        },
    };
    if can_be_kept && granted.contains(&exact()) {
        judgement.approve_exactly();
    } else if !can_be_kept && judgement.always == Always::ExactCommand {
        judgement.always = Always::NotOffered;
    }
    judgement
}

/// The verdict on input that is not on the deny list. `None` for what is judged as shell text.
fn on_input(profile: &Profile, kind: ProposalKind) -> Option<Judgement> {
    let (rule, reason) = match kind {
        ProposalKind::Command | ProposalKind::Session => return None,
        ProposalKind::Adoption => {
            let reason = "the agent wants to read this pane, which you opened";
            return Some(fixed(Verdict::Confirm, "adoption", reason.into()));
        }
        ProposalKind::Takeover => {
            let reason =
                "the session is another project's, or runs outside the walls for another agent";
            return Some(fixed(Verdict::Confirm, "takeover", reason.into()));
        }
        ProposalKind::NestedInput => {
            let reason = "input to a program that was allowed";
            return Some(fixed(Verdict::Allow, "approved program", reason.into()));
        }
        ProposalKind::Undo => ("undo", "taking a change back"),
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

pub(super) fn fixed(verdict: Verdict, rule: &str, reason: String) -> Judgement {
    Judgement {
        verdict,
        reason,
        rule: rule.into(),
        denied_program: None,
        beyond_allow_list: true,
        programs: Vec::new(),
        unapproved_programs: Vec::new(),
        has_other_programs: false,
        always: Always::NotOffered,
        interactive: false,
    }
}
