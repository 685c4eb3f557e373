//! `mcp-wezterm trust`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::person::{BY_PERSON, require_person};
use super::setup::{Failure, Outcome, Setup};
use crate::approval::projects::Projects;
use crate::error::Code;
use crate::permissions::{Allowed, Grant, Lifetime, Scope};
use crate::sandbox;
use crate::store::grants;
use crate::text::expand_home;
use crate::text::inert;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The project, or any folder of its git repository
    dir: PathBuf,
    /// Only under this profile [default: each one whose ALLOWED_PATHS has $PROJECT]
    #[arg(long)]
    profile: Option<String>,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    require_person("trust")?;
    trust(setup, &arguments.dir, arguments.profile.as_deref()).map(|()| ExitCode::SUCCESS)
}

/// Prints what has become writable.
pub(super) fn trust(setup: &Setup, dir: &Path, profile: Option<&str>) -> Result<(), Failure> {
    let config = setup.config()?;
    let mut profiles = match profile {
        Some(name) => vec![config.profile(Some(name))?],
        None => config.profiles.iter().collect(),
    };
    profiles.retain(|profile| profile.is_workspace);
    if profiles.is_empty() {
        let advice = "`trust` needs a profile that has $PROJECT in ALLOWED_PATHS. Name one, or add one to the configuration";
        return Err(Code::InvalidArgument.because(advice).into());
    }
    let folder = expand_home(dir, &setup.home).canonicalize().ok();
    let folder = folder.filter(|folder| folder.is_dir()).ok_or_else(|| {
        Code::InvalidArgument.because(format!(
            "{} is not a folder that exists. Give a project's folder",
            inert(&dir.to_string_lossy())
        ))
    })?;
    // All are checked before any is granted.
    let mut scopes = Vec::new();
    for profile in profiles {
        let projects = Projects::new(profile, &setup.state, &setup.home);
        let project = projects
            .of(&folder, std::iter::empty())
            .map_err(|refusal| {
                // The advice is for an agent's call. A person has no such argument.
                refusal
                    .code
                    .because(refusal.message.trim_end_matches(" as `cwd`"))
            })?;
        scopes.push(Scope {
            profile: profile.name.clone(),
            host: None,
            project: Some(project),
        });
    }
    for scope in &scopes {
        let grant = Grant::new(
            Allowed::Project,
            scope.clone(),
            Lifetime::UntilRevoked,
            BY_PERSON,
        );
        grants::store(&setup.state, grant)?;
    }
    let mut out = io::stdout().lock();
    for scope in &scopes {
        let profile = inert(&scope.profile);
        writeln!(out, "Under profile `{profile}`, agents can now write:")?;
        for folder in scope.project.iter().flat_map(|project| project.folders()) {
            writeln!(out, "  {}", inert(&folder.to_string_lossy()))?;
        }
    }
    for shortcoming in sandbox::shortcomings() {
        writeln!(out, "Warning: {shortcoming}")?;
    }
    Ok(())
}
