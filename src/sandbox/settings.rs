//! Which files hold the person's settings for their tools, and where those are.

use std::path::{Path, PathBuf};

use super::gradle;
use super::scrub::scrubbed;
use super::toolchains::{cargo_home, read_settings};
use crate::environment::variable;

pub(super) const CARGO: &str = ".cargo/config.toml";
pub(super) const PNPM: &str = ".config/pnpm/rc";
pub(super) const POETRY: &str = ".config/pypoetry/config.toml";
pub(super) const UV: &str = ".config/uv/uv.toml";
pub(super) const YARN: &str = ".yarnrc.yml";
pub(super) const GIT: [&str; 2] = [".gitconfig", ".config/git/config"];
/// Below the home folder. Of two for the same variable, the later one counts.
const IN_HOME: &str = ".npmrc .yarnrc .yarnrc.yml .config/pnpm/rc .config/pnpm/config.yaml .bunfig.toml \
    .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml .config/pypoetry/config.toml \
    .config/pdm/config.toml .config/go/env .condarc .mambarc .conda/environments.txt \
    .cargo/config.toml .cargo/config .config/mise/config.toml .asdfrc .m2/settings.xml \
    .m2/toolchains.xml .gradle/gradle.properties .gemrc .bundle/config .inputrc";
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

/// The files that a project's home can have a copy of.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    IN_HOME.split_whitespace().chain(GIT)
}

pub(super) fn is_copied_if_hidden(name: &str) -> bool {
    COPIED_IF_HIDDEN.split(' ').any(|known| known == name)
}

/// The file that the person's tool reads.
pub(super) fn original(name: &str, home: &Path) -> PathBuf {
    if name == CARGO {
        return cargo_home(home).join("config.toml");
    }
    if name == gradle::PROPERTIES {
        return gradle::original(name, home);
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

pub(super) fn variable_of(name: &str) -> Option<&'static str> {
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
    let own = IN_HOME.split_whitespace().map(|name| original(name, home));
    let is_harmless = |file: &PathBuf| {
        read_settings(file).is_some_and(|text| match file.ends_with("gradle.properties") {
            true => gradle::properties(&text).0 == text,
            false => scrubbed(&file.to_string_lossy(), &text) == text,
        })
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
