//! The person's settings for their tools. A file without secrets can be read where it is. Of any
//! other, the project's home gets a copy without them.

use std::io;
use std::path::{Path, PathBuf};

use super::home::Home;
use super::links::Links;
use super::scrub::scrubbed;
use super::toolchains::{cargo_home, read_settings};
use crate::environment::variable;
use crate::paths::real;
use crate::permissions::{PathSet, Permissions};

pub(super) const CARGO: &str = ".cargo/config.toml";
pub(super) const PNPM: &str = ".config/pnpm/rc";
/// Poetry fails if it cannot read the `auth.toml` beside this file. So a project always gets a copy,
/// in a folder that has none.
pub(super) const POETRY: &str = ".config/pypoetry/config.toml";
/// Below the home folder. Of two for the same variable, the later one counts.
const IN_HOME: &str = ".npmrc .yarnrc .yarnrc.yml .config/pnpm/rc .config/pnpm/config.yaml .bunfig.toml \
    .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml .config/pypoetry/config.toml \
    .config/pdm/config.toml .config/go/env .condarc .mambarc .conda/environments.txt \
    .cargo/config.toml .cargo/config .config/mise/config.toml .asdfrc .m2/settings.xml \
    .m2/toolchains.xml .gradle/gradle.properties .gemrc .inputrc";
/// These are hidden for the tokens in them, and are copied all the same. No other hidden file is.
const COPIED_IF_HIDDEN: &str = ".npmrc .yarnrc.yml .m2/settings.xml .gradle/gradle.properties";
/// The variables that name one of these files. Their tools pass over a file that they cannot read.
const VARIABLES: [(&str, &str); 5] = [
    (".npmrc", "npm_config_userconfig"),
    (".pip/pip.conf", "PIP_CONFIG_FILE"),
    (".config/pip/pip.conf", "PIP_CONFIG_FILE"),
    (".config/go/env", "GOENV"),
    (".condarc", "CONDARC"),
];
/// Tools look for these in every folder above the project, and some fail if they cannot read one.
const INHERITED: &str = ".cargo/config.toml .cargo/config .python-version .tool-versions .nvmrc \
    .node-version rust-toolchain rust-toolchain.toml .editorconfig rustfmt.toml .rustfmt.toml mise.toml \
    .prettierrc .prettierrc.json .prettierrc.yaml .prettierrc.yml .eslintrc .eslintrc.json \
    .browserslistrc .clang-format .clang-tidy ruff.toml .ruff.toml";

/// The file that the person's tool reads.
fn original(name: &str, home: &Path) -> PathBuf {
    if name == CARGO {
        return cargo_home(home).join("config.toml");
    }
    let named = variable_of(name).and_then(|own| variable(own).or(variable(&own.to_uppercase())));
    let moved =
        || Some(Path::new(&variable("XDG_CONFIG_HOME")?).join(name.strip_prefix(".config/")?));
    let elsewhere = named
        .map(PathBuf::from)
        .filter(|file| file.is_file())
        .or_else(moved);
    elsewhere
        .filter(|file| file.is_absolute())
        .unwrap_or_else(|| home.join(name))
}

fn variable_of(name: &str) -> Option<&'static str> {
    let found = VARIABLES.iter().find(|(file, _)| *file == name);
    found.map(|(_, variable)| *variable)
}

/// The settings that exist and hold no secret.
pub(super) fn harmless(home: &Path, project: Option<&Path>) -> Vec<PathBuf> {
    let above = project
        .into_iter()
        .flat_map(|root| root.ancestors().skip(1));
    let inherited = above
        .chain([home])
        .flat_map(|folder| INHERITED.split_whitespace().map(|name| folder.join(name)));
    let own = IN_HOME
        .split_whitespace()
        .filter(|name| *name != POETRY || project.is_none())
        .map(|name| original(name, home));
    let is_harmless = |file: &PathBuf| {
        read_settings(file).is_some_and(|text| scrubbed(&file.to_string_lossy(), &text) == text)
    };
    own.chain(inherited).filter(is_harmless).collect()
}

/// Where the person's pnpm keeps packages, unless its settings say otherwise.
pub(super) fn pnpm_store(home: &Path) -> PathBuf {
    let data = variable("XDG_DATA_HOME").map_or_else(|| home.join(".local/share"), PathBuf::from);
    variable("PNPM_HOME")
        .map_or_else(|| data.join("pnpm"), PathBuf::from)
        .join("store")
}

/// The copies in a project's home.
#[derive(Clone, Default)]
pub(super) struct Copies {
    /// Each one's name below the home, and its original.
    pub(super) files: Vec<(&'static str, PathBuf)>,
    /// The variables that have to name a copy, and its name.
    pub(super) variables: Vec<(&'static str, &'static str)>,
}

impl Copies {
    /// Copies the files that are not `is_readable`, which is given paths without symlinks.
    pub(super) fn make(
        permissions: &Permissions,
        own: &Home,
        links: &Links,
        is_readable: impl Fn(&Path) -> bool,
    ) -> io::Result<Self> {
        let (home, mut this) = (&permissions.home, Self::default());
        let hidden = PathSet::new(permissions.hidden.iter().map(real));
        // The symlinks to an original must not be made in the home, where its copy is.
        let mut links = Links {
            untrusted: links.untrusted.clone(),
            ..Links::default()
        };
        let mut indexes = Vec::new();
        for name in IN_HOME.split_whitespace() {
            let file = original(name, home);
            let may_be_copied = |found: &PathBuf| {
                let is_known = COPIED_IF_HIDDEN.split(' ').any(|known| known == name);
                !hidden.holds(found) || (is_known && *found == real(&home.join(name)))
            };
            let found = links.resolve_existing(&file).filter(may_be_copied);
            let text = found.as_deref().and_then(read_settings);
            let needs_copy = text.is_some() && !found.as_deref().is_some_and(&is_readable);
            let clean = scrubbed(name, &text.unwrap_or_default());
            if name.ends_with("pip.conf") && clean.replace('_', "-").contains("index-url") {
                indexes.push((name, file.clone(), clean.clone()));
            }
            if name == PNPM && !is_readable(&real(&file.with_file_name(""))) {
                // pnpm would choose another store, as it cannot link across mounts, and would then
                // refuse the person's `node_modules`.
                let text = format!("store-dir={}\n{clean}", pnpm_store(home).display());
                // On a full disk, commands still have to start.
                let _ = own.put(name.as_ref(), &text, home);
            } else if needs_copy {
                own.put(name.as_ref(), &clean, &file)?;
                this.variables
                    .extend(variable_of(name).map(|variable| (variable, name)));
                this.files.push((name, file));
            }
        }
        // With its variable set, pip reads only that one of the person's files.
        if this
            .files
            .iter()
            .any(|(name, _)| name.ends_with("pip.conf"))
            && let Some((name, file, text)) = indexes.pop()
        {
            own.put(name.as_ref(), &text, &file)?;
            this.variables
                .extend(variable_of(name).map(|variable| (variable, name)));
        }
        Ok(this)
    }
}
