//! A verdict on a proposal, from the profiles' rules and what the person has granted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::prompt::Prompt;
use super::proposal::{Proposal, ProposalKind};
use crate::config::{Config, Network, Profile, Project, Shell, expand_project};
use crate::error::{Code, Result};
use crate::policy::{
    self, Always, Dialect, ExactCommand, Grant, Grants, Judgement, Place, Reach, Request, RuleSet,
    Rules, Verdict,
};
use crate::sandbox::kernel_abi;
use crate::ssh::Destination;
use crate::store::StateFolder;
use crate::store::grants::{self, Allowed};

/// A longer text may take long enough to hold up other calls.
const MAX_QUICK_BYTES: usize = 2048;

/// A profile and a host.
type Scope = (String, Option<String>);

/// All that a verdict depends on. A copy is cheap, so a slow verdict can take one to another thread.
#[derive(Clone)]
pub(crate) struct Judge {
    profiles: Arc<Vec<(Profile, Rules)>>,
    approved: Arc<HashMap<Scope, Grants>>,
    home: PathBuf,
}

#[derive(Clone, Copy)]
enum Disk {
    MayRead,
    Untouched,
}

impl Judge {
    /// This reads the disk, to resolve the profiles' paths.
    pub(crate) fn new(config: &Config, state: &StateFolder, home: &Path) -> Self {
        let protected = state.own_files(config, home);
        let started_in = std::env::current_dir()
            .ok()
            .and_then(|cwd| Project::around(&cwd, home));
        let expanded = |paths: &[PathBuf]| -> Vec<PathBuf> {
            let root = started_in.as_ref().map(|project| project.root.as_path());
            paths
                .iter()
                .filter_map(|path| expand_project(path, root))
                .collect()
        };
        let has_workspace = config.profiles.iter().any(|profile| profile.is_workspace);
        let compile = |profile: &Profile| {
            let mut hidden = expanded(&profile.hidden_paths);
            if !profile.hidden_paths.is_empty() {
                hidden.extend(state.files());
            }
            // A configuration with neither knows of no agent that writes a project unasked.
            let is_wary = has_workspace || !profile.hidden_paths.is_empty();
            let own_project = started_in.clone().filter(|_| is_wary);
            let state = state.clone();
            let projects = move || {
                let granted = grants::projects(&state);
                let all = own_project.iter().chain(&granted);
                all.flat_map(Project::folders).map(PathBuf::from).collect()
            };
            let set = RuleSet {
                allow: &profile.allow,
                deny: &profile.deny,
                allowed_paths: &profile.allowed_paths,
                writes: profile.writes,
                confirm: profile.confirm,
                protected: &protected,
                read_paths: &profile.read_paths,
                unwritable: &expanded(&profile.protected_paths),
                hidden_paths: &hidden,
                home: Some(home),
                hidden_env: &profile.hidden_env,
                pass_env: &profile.pass_env,
                reach: match profile.network {
                    Network::Any => Reach::Any,
                    Network::Ask => Reach::Ask,
                    Network::None => Reach::None,
                },
                allowed_domains: &profile.allowed_domains,
                confined: profile.wants_confinement() && kernel_abi() > 0,
                is_workspace: profile.is_workspace,
                distrusts_folders: is_wary && (profile.wants_confinement() || !profile.writes),
                projects: Some(Arc::new(projects)),
            };
            (profile.clone(), Rules::new(set))
        };
        Self {
            profiles: Arc::new(config.profiles.iter().map(compile).collect()),
            approved: Arc::default(),
            home: home.into(),
        }
    }

    /// Grants what the prompt said that "always" would.
    pub(crate) fn approve(&mut self, prompt: &Prompt) {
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
        Arc::make_mut(&mut self.approved)
            .entry(scope)
            .or_default()
            .add(grant);
    }

    /// Takes in remembered grants, which the caller has found to hold where `proposal` is.
    pub(super) fn recall<'a>(
        &mut self,
        proposal: &Proposal,
        remembered: impl Iterator<Item = &'a Allowed>,
    ) {
        let host = proposal.host.as_ref().map(Destination::to_string);
        let approved = Arc::make_mut(&mut self.approved);
        let grants = approved
            .entry((proposal.profile.clone(), host))
            .or_default();
        for allowed in remembered {
            match allowed {
                Allowed::Prefix { prefix } => grants.add(Grant::Prefixes(vec![prefix.clone()])),
                Allowed::Command { command, folder } if *command == proposal.text => {
                    grants.add(Grant::Exact(ExactCommand {
                        text: command.clone(),
                        folder: folder.clone(),
                        ..ExactCommand::default()
                    }));
                }
                _ => {}
            }
        }
    }

    /// A yes, if it takes next to no time and no look at the disk. `path` is the commands' `PATH`.
    pub(super) fn allow_quickly(&self, proposal: &Proposal, path: &str) -> Option<Judgement> {
        let mut profiles = self.profiles.iter();
        let own = profiles.find(|(profile, _)| profile.name == proposal.profile);
        let own = own.filter(|_| proposal.text.len() <= MAX_QUICK_BYTES)?;
        let judgement = self.under(own, proposal, path, Disk::Untouched)?.ok()?;
        (judgement.verdict == Verdict::Allow).then_some(judgement)
    }

    /// `at_best` gives the most lenient verdict that another profile can have in the proposal's folder.
    pub(super) fn decide(
        &self,
        proposal: &Proposal,
        path: &str,
        at_best: impl Fn(&str) -> Verdict,
    ) -> Result<Judgement> {
        self.decide_with(proposal, path, at_best)
            .unwrap_or_else(|| {
                Err(Code::Denied.because("that profile is not in use here. Start a new session"))
            })
    }

    /// A refusal names another profile that would do, if there is one.
    fn decide_with(
        &self,
        proposal: &Proposal,
        path: &str,
        at_best: impl Fn(&str) -> Verdict,
    ) -> Option<Result<Judgement>> {
        let disk = Disk::MayRead;
        let (own, others): (Vec<_>, Vec<_>) = self
            .profiles
            .iter()
            .partition(|(profile, _)| profile.name == proposal.profile);
        let mut judgement = match self.under(own.first()?, proposal, path, disk)? {
            Ok(judgement) if judgement.verdict == Verdict::Deny => judgement,
            outcome => return Some(outcome),
        };
        let (mut verdicts, mut workspace) = (Vec::new(), None);
        for other in others {
            let Ok(judged) = self.under(other, proposal, path, disk)? else {
                continue;
            };
            let verdict = judged.verdict.max(at_best(&other.0.name));
            if !other.0.is_workspace {
                verdicts.push((verdict, &other.0.name));
            } else if verdict != Verdict::Deny && self.suits_workspace(proposal, &judgement) {
                workspace.get_or_insert(&other.0.name);
            }
        }
        let best = verdicts.into_iter().min();
        let advice = [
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
        Some(Ok(judgement))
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
            .is_some_and(|cwd| !self.home.starts_with(cwd));
        let mut programs = refusal.programs.iter();
        proposal.host.is_none()
            && in_project
            && kernel_abi() > 0
            && !refusal.rule.ends_with("_PATHS")
            && !programs.any(|name| OF_THE_MACHINE.contains(&name.as_str()))
    }

    /// None when the verdict needs the disk, and that is to stay untouched.
    fn under(
        &self,
        (profile, rules): &(Profile, Rules),
        proposal: &Proposal,
        path: &str,
        disk: Disk,
    ) -> Option<Result<Judgement>> {
        if let (Some(host), Some(patterns)) = (&proposal.host, &profile.allowed_hosts)
            && !patterns.iter().any(|pattern| host.matches(pattern))
        {
            let reason = format!("the host {host} is not in ALLOWED_HOSTS");
            return Some(Ok(fixed(Verdict::Deny, "ALLOWED_HOSTS", reason)));
        }
        if let Some(judgement) = on_input(profile, proposal.kind) {
            return Some(Ok(
                policy::deny_listed(rules, &proposal.text).unwrap_or(judgement)
            ));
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
        let judged = match disk {
            Disk::MayRead => policy::judge(rules, &request),
            Disk::Untouched => policy::judge_without_files(rules, &request)?,
        };
        let judged = judged.map_err(|limit| {
            Code::TooLarge.because(format!("{limit}. Put the text in a file, or split it"))
        });
        Some(judged.map(|judgement| settle_exact(judgement, proposal, grants)))
    }
}

/// Applies an exact grant, and takes back the offer of one that could not be kept.
fn settle_exact(
    mut judgement: Judgement,
    proposal: &Proposal,
    grants: Option<&Grants>,
) -> Judgement {
    if judgement.always == Always::NotOffered {
        return judgement;
    }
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

pub(super) fn fixed(verdict: Verdict, rule: &str, reason: String) -> Judgement {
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
