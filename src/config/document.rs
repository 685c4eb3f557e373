//! From the bytes of a file to a [`Layer`]: its keys, and what each of them changes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::layers::{Conflict, Layer, ProfileChange, Section, SettingChange};
use super::lists::ListReader;
use super::lists::Plain::{self, Adds, Replaces};
use super::settings::{Backend, Config, Confine, ConfirmMethod, Network, PROJECT, Profile, Shell};
use super::values::{Refusal, Scalar, boolean, choice, entry, key, number};
use crate::text::excerpt;
use crate::text::expand_home;

pub(super) const BUILT_IN: &str = include_str!("../../config.yaml");
const MAX_SECONDS: f64 = 1e9;
const MAX_COUNT: f64 = 1e6;

const TOP_KEYS: &[&str] = &[
    "EXTENDS",
    "ALLOWLIST",
    "DENYLIST",
    "DEFAULT_PROFILE",
    "BACKEND",
    "SHELL",
    "MAX_WAIT_S",
    "CONFIRM_TIMEOUT_S",
    "SSH_CONFIG",
    "MAX_SESSIONS",
    "MAX_LOG_MIB",
    "MAX_DISK_MIB",
    "MAX_UNDO_MIB",
    "IDLE_TTL_S",
    "HIDDEN_PATHS",
    "HIDDEN_ENV",
    "PASS_ENV",
    "NETWORK",
    "ALLOWED_DOMAINS",
    "profiles",
];
const PROFILE_KEYS: &[&str] = &[
    "EXTENDS",
    "ENABLED",
    "ENABLE_WRITE_COMMANDS",
    "CONFIRM_BEFORE_EXEC",
    "CONFIRM_METHOD",
    "ALLOWLIST",
    "DENYLIST",
    "ALLOWED_PATHS",
    "ALLOWED_HOSTS",
    "CONFINE",
    "DEFAULT_TIMEOUT_S",
    "READ_PATHS",
    "PRIVATE_PATHS",
    "PROTECTED_PATHS",
    "HIDDEN_PATHS",
    "HIDDEN_ENV",
    "PASS_ENV",
    "NETWORK",
    "ALLOWED_DOMAINS",
];
const BASES: &[(&str, bool)] = &[("built-in", true)];
const BACKENDS: &[(&str, Backend)] = &[
    ("auto", Backend::Auto),
    ("wezterm", Backend::Wezterm),
    ("embedded", Backend::Embedded),
];
const SHELLS: &[(&str, Shell)] = &[("bash", Shell::Bash), ("zsh", Shell::Zsh)];
const METHODS: &[(&str, ConfirmMethod)] = &[
    ("zenity", ConfirmMethod::Zenity),
    ("elicitation", ConfirmMethod::Elicitation),
    ("terminal", ConfirmMethod::Terminal),
];
const NETWORKS: &[(&str, Network)] = &[
    ("any", Network::Any),
    ("ask", Network::Ask),
    ("none", Network::None),
];
const CONFINEMENTS: &[(&str, Confine)] = &[
    ("auto", Confine::Auto),
    ("required", Confine::Required),
    ("off", Confine::Off),
];

#[derive(Debug, thiserror::Error)]
pub(super) enum Invalid {
    #[error("line {0} is not UTF-8 text; save the file as UTF-8")]
    Encoding(usize),
    #[error("line {0} is indented with a tab, which YAML forbids; use spaces")]
    Tab(usize),
    #[error("line {0} has a curly quote or a no-break space; retype it with plain ones")]
    Typography(usize),
    #[error("line {0} is a Markdown fence that was copied along; remove it")]
    Fence(usize),
    #[error(transparent)]
    Yaml(#[from] serde_yaml::Error),
    #[error(transparent)]
    Conflict(#[from] Conflict),
}

pub(super) fn parse(bytes: &[u8], home: &Path) -> Result<Config, Invalid> {
    let own = read(bytes, home)?;
    let base = match own.extends_built_in {
        true => read(BUILT_IN.as_bytes(), home)?,
        false => Layer::default(),
    };
    Ok(own.over(&base, home)?)
}

fn read(bytes: &[u8], home: &Path) -> Result<Layer, Invalid> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let before = &bytes[..error.valid_up_to()];
        Invalid::Encoding(1 + memchr::memchr_iter(b'\n', before).count())
    })?;
    let text = text.trim_start_matches('\u{feff}');
    // YAML would take these for part of an entry, which would then never match.
    let typeset = |line: &str| {
        let code = line.split('#').next().unwrap_or_default();
        code.contains(['“', '”', '‘', '’', '\u{a0}'])
    };
    if let Some(index) = text.lines().position(typeset) {
        return Err(Invalid::Typography(index + 1));
    }
    let document = serde_yaml::Deserializer::from_str(text);
    (document.deserialize_map(Top(home))).map_err(|e| explain(e, text))
}

fn explain(error: serde_yaml::Error, text: &str) -> Invalid {
    let line = error.location().map_or(1, |at| at.line());
    let blamed = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    if blamed.trim_start_matches(' ').starts_with('\t') {
        return Invalid::Tab(line);
    }
    if blamed.starts_with("```") {
        return Invalid::Fence(line);
    }
    error.into()
}

fn seconds(text: &str) -> Result<Duration, Refusal> {
    number(text, 0.001..=MAX_SECONDS).map(Duration::from_secs_f64)
}

fn seconds_or_never(text: &str) -> Result<Option<Duration>, Refusal> {
    let time = Duration::from_secs_f64(number(text, 0.0..=MAX_SECONDS)?);
    Ok((!time.is_zero()).then_some(time))
}

fn count(text: &str) -> Result<u64, Refusal> {
    number(text, 1.0..=MAX_COUNT).map(|n| n as u64)
}

fn path(text: &str, home: &Path) -> Result<PathBuf, Refusal> {
    let path = expand_home(Path::new(text), home);
    if !path.is_absolute() {
        return Err(Refusal::Relative(excerpt(text)));
    }
    Ok(path)
}

/// A path that may start with `$PROJECT`.
fn project_path(text: &str, home: &Path) -> Result<PathBuf, Refusal> {
    if Path::new(text).starts_with(PROJECT) {
        return Ok(text.into());
    }
    path(text, home)
}

fn allowed_path(text: &str, home: &Path) -> Result<PathBuf, Refusal> {
    if Path::new(text) == Path::new(PROJECT) {
        return Ok(PROJECT.into());
    }
    path(text, home)
}

fn pattern(text: &str) -> Result<String, Refusal> {
    let is_fit =
        !text.contains(['/', ' ']) && glob::Pattern::new(&text.replace(['[', ']'], "")).is_ok();
    is_fit
        .then(|| entry(text))
        .ok_or_else(|| Refusal::NotPattern(excerpt(text)))?
}

/// Reads a key of a profile. Some of them may also stand at the top.
fn profile_key<'de, A: MapAccess<'de>>(
    key: &str,
    map: &mut A,
    home: &Path,
) -> Result<ProfileChange, A::Error> {
    let paths = |text: &str| project_path(text, home);
    match key {
        "ALLOWLIST" => entries(map, Adds, entry, |p| &mut p.allow),
        "DENYLIST" => entries(map, Adds, entry, |p| &mut p.deny),
        "HIDDEN_PATHS" => entries(map, Adds, paths, |p| &mut p.hidden_paths),
        "READ_PATHS" => entries(map, Adds, paths, |p| &mut p.read_paths),
        "PRIVATE_PATHS" => entries(map, Adds, paths, |p| &mut p.private_paths),
        "PROTECTED_PATHS" => entries(map, Adds, paths, |p| &mut p.protected_paths),
        "HIDDEN_ENV" => entries(map, Adds, pattern, |p| &mut p.hidden_env),
        "PASS_ENV" => entries(map, Adds, pattern, |p| &mut p.pass_env),
        "ALLOWED_DOMAINS" => entries(map, Adds, pattern, |p| &mut p.allowed_domains),
        // People write these three to narrow a profile, which adding would silently fail to do.
        "ALLOWED_PATHS" => entries(
            map,
            Replaces,
            |t| allowed_path(t, home),
            |p| &mut p.allowed_paths,
        ),
        "ALLOWED_HOSTS" => entries(map, Replaces, entry, |p| {
            p.allowed_hosts.get_or_insert_default()
        }),
        "CONFIRM_METHOD" => entries(
            map,
            Replaces,
            |t| choice(t, METHODS),
            |p| &mut p.confirm_methods,
        ),
        "ENABLE_WRITE_COMMANDS" => value(map, boolean, |p| &mut p.writes),
        "CONFIRM_BEFORE_EXEC" => value(map, boolean, |p| &mut p.confirm),
        "CONFINE" => value(map, |t| choice(t, CONFINEMENTS), |p| &mut p.confine),
        "DEFAULT_TIMEOUT_S" => value(map, seconds_or_never, |p| &mut p.default_timeout),
        _ => value(map, |t| choice(t, NETWORKS), |p| &mut p.network),
    }
}

/// Reads a key that holds for the whole server. None for any other key.
fn setting_key<'de, A: MapAccess<'de>>(
    key: &str,
    map: &mut A,
    home: &Path,
) -> Option<Result<SettingChange, A::Error>> {
    let mebibytes = |text: &str| Ok(count(text)? << 20);
    let mebibytes_or_off = |text: &str| if text == "0" { Ok(0) } else { mebibytes(text) };
    Some(match key {
        "DEFAULT_PROFILE" => setting(map, entry, |c| &mut c.default_profile),
        "BACKEND" => setting(map, |t| choice(t, BACKENDS), |c| &mut c.backend),
        "SHELL" => setting(map, |t| choice(t, SHELLS), |c| &mut c.shell),
        "MAX_WAIT_S" => setting(map, seconds, |c| &mut c.max_wait),
        "CONFIRM_TIMEOUT_S" => setting(map, seconds, |c| &mut c.confirm_timeout),
        "SSH_CONFIG" => setting(map, |t| path(t, home).map(Some), |c| &mut c.ssh_config),
        "MAX_SESSIONS" => setting(map, |t| Ok(count(t)? as usize), |c| &mut c.max_sessions),
        "MAX_LOG_MIB" => setting(map, mebibytes, |c| &mut c.max_log_bytes),
        "MAX_DISK_MIB" => setting(map, mebibytes, |c| &mut c.max_disk_bytes),
        "MAX_UNDO_MIB" => setting(map, mebibytes_or_off, |c| &mut c.max_undo_bytes),
        "IDLE_TTL_S" => setting(map, seconds_or_never, |c| &mut c.idle_ttl),
        _ => return None,
    })
}

fn scalar<'de, A: MapAccess<'de>, T>(
    map: &mut A,
    read: impl FnOnce(&str) -> Result<T, Refusal>,
) -> Result<T, A::Error> {
    map.next_value_seed(Scalar(read))
}

fn setting<'de, A: MapAccess<'de>, T: Clone + 'static>(
    map: &mut A,
    read: impl FnOnce(&str) -> Result<T, Refusal>,
    field: fn(&mut Config) -> &mut T,
) -> Result<SettingChange, A::Error> {
    let new = scalar(map, read)?;
    Ok(Box::new(move |config| field(config).clone_from(&new)))
}

fn value<'de, A: MapAccess<'de>, T: Copy + 'static>(
    map: &mut A,
    read: impl FnOnce(&str) -> Result<T, Refusal>,
    field: fn(&mut Profile) -> &mut T,
) -> Result<ProfileChange, A::Error> {
    let new = scalar(map, read)?;
    Ok(Box::new(move |profile| {
        *field(profile) = new;
        Vec::new()
    }))
}

fn entries<'de, A: MapAccess<'de>, T: Clone + PartialEq + 'static>(
    map: &mut A,
    plain: Plain,
    read: impl Fn(&str) -> Result<T, Refusal>,
    field: fn(&mut Profile) -> &mut Vec<T>,
) -> Result<ProfileChange, A::Error> {
    let change = map.next_value_seed(ListReader(plain, read))?;
    Ok(Box::new(move |profile| change.apply(field(profile))))
}

struct Top<'a>(&'a Path);

impl<'de> Visitor<'de> for Top<'_> {
    type Value = Layer;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("lines of the form `KEY: value`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Layer, A::Error> {
        let (home, mut layer, mut seen) = (self.0, Layer::default(), Vec::new());
        while let Some(key) = map.next_key_seed(Scalar(|k: &str| key(k, TOP_KEYS, &mut seen)))? {
            match key {
                "EXTENDS" => layer.extends_built_in = scalar(&mut map, |t| choice(t, BASES))?,
                "profiles" => layer.profiles = map.next_value_seed(Profiles(home))?,
                _ => match setting_key(key, &mut map, home) {
                    Some(change) => layer.settings.push(change?),
                    None => (layer.top.changes).push((key, profile_key(key, &mut map, home)?)),
                },
            }
        }
        Ok(layer)
    }
}

struct Profiles<'a>(&'a Path);

impl<'de> DeserializeSeed<'de> for Profiles<'_> {
    type Value = Vec<Section>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Vec<Section>, D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Profiles<'_> {
    type Value = Vec<Section>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("profile names, each with its keys indented below it")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Section>, A::Error> {
        let mut profiles: Vec<Section> = Vec::new();
        while let Some(name) = map.next_key_seed(Scalar(|name: &str| {
            if profiles.iter().any(|section| section.name == name) {
                return Err(Refusal::Repeated(excerpt(name)));
            }
            entry(name)
        }))? {
            profiles.push(map.next_value_seed(OneProfile(name, self.0))?);
        }
        Ok(profiles)
    }
}

struct OneProfile<'a>(String, &'a Path);

impl<'de> DeserializeSeed<'de> for OneProfile<'_> {
    type Value = Section;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Section, D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for OneProfile<'_> {
    type Value = Section;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a profile's keys, indented below its name")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Section, A::Error> {
        let Self(name, home) = self;
        let (mut section, mut seen) = (Section::default(), Vec::new());
        while let Some(key) =
            map.next_key_seed(Scalar(|k: &str| key(k, PROFILE_KEYS, &mut seen)))?
        {
            match key {
                "EXTENDS" => section.extends = Some(scalar(&mut map, entry)?),
                "ENABLED" => section.is_disabled = !scalar(&mut map, boolean)?,
                _ => (section.changes).push((key, profile_key(key, &mut map, home)?)),
            }
        }
        Ok(Section { name, ..section })
    }
}
