//! What the configuration and the system leave open.

use super::finding::Finding::{self, Failure, Fine, Warning};
use crate::config::{Config, Confine, Network, Profile};
use crate::paths::is_below;
use crate::permissions::{CallFacts, Grants, Machine, Permissions, Project};
use crate::sandbox;

/// A profile that can rewrite the rules, or the record of what it did, is bound by neither.
pub(super) fn exposure(profile: &Profile, permissions: &Permissions) -> Option<Finding> {
    let exposed = permissions.own_files.iter().find(|file| {
        profile.confine == Confine::Off || is_below(file, &permissions.allowed_paths)
    })?;
    (permissions.writes && !permissions.confirm && !permissions.is_workspace).then(|| {
        Warning(format!(
            "`{}` can write {} without asking. Narrow its ALLOWED_PATHS and keep CONFINE on, or set CONFIRM_BEFORE_EXEC",
            profile.name,
            exposed.display()
        ))
    })
}

/// What the keys that a profile does not set would close.
pub(super) fn left_open(profile: &Profile, permissions: &Permissions) -> Option<Finding> {
    let gaps = [
        (
            profile.hidden_paths.is_empty(),
            "HIDDEN_PATHS",
            "read keys, tokens and other sessions' output within its paths",
        ),
        (
            permissions.hidden_variables.is_empty(),
            "HIDDEN_ENV",
            "see secret variables",
        ),
        (
            permissions.network == Network::Any,
            "NETWORK",
            "send to any host",
        ),
        (
            profile.is_workspace && profile.protected_paths.is_empty(),
            "PROTECTED_PATHS",
            "plant git hooks and editor tasks that run outside the sandbox",
        ),
    ];
    let (keys, powers): (Vec<_>, Vec<_>) = gaps
        .into_iter()
        .filter_map(|(is_open, key, power)| is_open.then_some((key, power)))
        .unzip();
    (!keys.is_empty()).then(|| {
        Warning(format!(
            "commands of `{}` can, without a question: {}. To close that, set {}. `EXTENDS` brings the built-in values",
            profile.name,
            powers.join("; "),
            keys.join(", ")
        ))
    })
}

pub(super) fn confinement(config: &Config, machine: &Machine) -> Vec<Finding> {
    let workspace = config.profiles.iter().find(|profile| profile.is_workspace);
    let is_required = config
        .profiles
        .iter()
        .any(|profile| profile.confine == Confine::Required && !profile.is_workspace);
    let none = "no Landlock, so only the lists apply, and no workspace runs. Use Linux 5.13 or later, with `landlock` in its lsm= option".into();
    let mut findings = vec![match sandbox::kernel_abi() {
        0 if is_required => return vec![Failure(none)],
        0 => return vec![Warning(none)],
        abi @ 1..=2 => Warning(format!(
            "Landlock ABI {abi} cannot keep files from being emptied, so a hostile program that races the guard can do that. Linux 6.2 stops it"
        )),
        abi @ 3..=8 => Fine(format!(
            "Landlock ABI {abi}: files are confined; before Linux 7.1, unix sockets are only in a workspace"
        )),
        abi => Fine(format!(
            "Landlock ABI {abi}: files, signals and unix sockets are confined"
        )),
    }];
    if let Some(profile) = workspace {
        let permissions = |project: &Project| {
            let call = CallFacts {
                writable: Some(project),
                own: Some(project),
                ..CallFacts::default()
            };
            Permissions::resolve(config, profile, machine, call, &Grants::default())
        };
        if let Err(cause) = sandbox::try_workspace(permissions) {
            findings.push(Failure(format!(
                "a trial command under `{}` failed: {cause}",
                profile.name
            )));
            // Among them may be the cause.
            findings.extend(sandbox::shortcomings().into_iter().map(Warning));
            return findings;
        }
        findings.push(Fine(format!(
            "a trial command ran under `{}`",
            profile.name
        )));
        let lacking = sandbox::shortcomings();
        findings.extend(
            lacking
                .is_empty()
                .then(|| Fine("a workspace has all its walls here".into())),
        );
        findings.extend(lacking.into_iter().map(Warning));
    }
    findings
}
