//! From the bytes of the file to a [`Config`]: its keys and their defaults.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::settings::{Backend, Config, Confine, ConfirmMethod, Network, PROJECT, Profile, Shell};
use super::values::{Refusal, Scalar, boolean, choice, entry, key, list, number};
use crate::text::excerpt;
use crate::text::expand_home;

const MAX_SECONDS: f64 = 1e9;
const MAX_COUNT: f64 = 1e6;

const TOP_KEYS: &[&str] = &[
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
    "IDLE_TTL_S",
    "HIDDEN_PATHS",
    "HIDDEN_ENV",
    "PASS_ENV",
    "NETWORK",
    "ALLOWED_DOMAINS",
    "profiles",
];
const PROFILE_KEYS: &[&str] = &[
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
    #[error("there is no profile `{0}` to be the default; set DEFAULT_PROFILE to one of: {1}")]
    NoDefault(String, String),
    #[error(
        "profile `{0}` has $PROJECT in ALLOWED_PATHS, which only the kernel can hold it to; remove `CONFINE: off` and any `/`"
    )]
    OpenWorkspace(String),
}

pub(super) fn parse(bytes: &[u8], home: &Path) -> Result<Config, Invalid> {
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
    let mut config = (document.deserialize_map(Top(home))).map_err(|e| explain(e, text))?;
    if config.default_profile.is_empty() {
        config.default_profile = match config.profiles.as_slice() {
            [only] => only.name.clone(),
            _ => "read_only".into(),
        };
    }
    if config.find(&config.default_profile).is_none() {
        let name = excerpt(&config.default_profile);
        return Err(Invalid::NoDefault(name, config.profile_names()));
    }
    for profile in config
        .profiles
        .iter_mut()
        .filter(|profile| profile.is_workspace)
    {
        if !profile.wants_confinement() {
            return Err(Invalid::OpenWorkspace(excerpt(&profile.name)));
        }
        profile.confine = Confine::Required;
    }
    Ok(config)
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

/// Reads a key that is valid both at the top and in a profile.
fn shared_key<'de, A: MapAccess<'de>>(
    key: &str,
    map: &mut A,
    into: &mut Draft,
    home: &Path,
) -> Result<(), A::Error> {
    let profile = &mut into.profile;
    match key {
        "ALLOWLIST" => profile.allow = map.next_value_seed(list(entry))?,
        "DENYLIST" => profile.deny = map.next_value_seed(list(entry))?,
        "HIDDEN_PATHS" => {
            profile.hidden_paths = map.next_value_seed(list(|t| project_path(t, home)))?
        }
        "HIDDEN_ENV" => profile.hidden_env = map.next_value_seed(list(pattern))?,
        "PASS_ENV" => profile.pass_env = map.next_value_seed(list(pattern))?,
        "ALLOWED_DOMAINS" => profile.allowed_domains = map.next_value_seed(list(pattern))?,
        _ => into.network = Some(scalar(map, |t| choice(t, NETWORKS))?),
    }
    Ok(())
}

/// A profile before the top level's settings are folded in.
struct Draft {
    profile: Profile,
    network: Option<Network>,
}

impl Draft {
    fn new(name: String, home: &Path) -> Self {
        Self {
            profile: default_profile(name, home),
            network: None,
        }
    }

    fn under(self, top: &Self) -> Profile {
        let (own, all) = (self.profile, &top.profile);
        Profile {
            allow: [&all.allow[..], &own.allow].concat(),
            deny: [&all.deny[..], &own.deny].concat(),
            hidden_paths: [&all.hidden_paths[..], &own.hidden_paths].concat(),
            hidden_env: [&all.hidden_env[..], &own.hidden_env].concat(),
            pass_env: [&all.pass_env[..], &own.pass_env].concat(),
            allowed_domains: [&all.allowed_domains[..], &own.allowed_domains].concat(),
            network: self.network.or(top.network).unwrap_or_default(),
            ..own
        }
    }
}

fn default_profile(name: String, home: &Path) -> Profile {
    Profile {
        name,
        writes: false,
        confirm: true,
        confirm_methods: vec![
            ConfirmMethod::Zenity,
            ConfirmMethod::Elicitation,
            ConfirmMethod::Terminal,
        ],
        allow: Vec::new(),
        deny: Vec::new(),
        allowed_paths: vec![home.to_owned()],
        is_workspace: false,
        read_paths: Vec::new(),
        private_paths: Vec::new(),
        protected_paths: Vec::new(),
        hidden_paths: Vec::new(),
        hidden_env: Vec::new(),
        pass_env: Vec::new(),
        network: Network::Any,
        allowed_domains: Vec::new(),
        allowed_hosts: None,
        confine: Confine::Auto,
        default_timeout: Some(Duration::from_secs(60)),
    }
}

struct Top<'a>(&'a Path);

impl<'de> Visitor<'de> for Top<'_> {
    type Value = Config;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("lines of the form `KEY: value`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Config, A::Error> {
        let home = self.0;
        let mut config = Config {
            path: None,
            profiles: Vec::new(),
            default_profile: String::new(),
            backend: Backend::Auto,
            shell: Shell::Bash,
            max_wait: Duration::from_secs(50),
            confirm_timeout: Duration::from_secs(300),
            ssh_config: None,
            max_sessions: 512,
            max_log_bytes: 64 << 20,
            max_disk_bytes: 4096 << 20,
            idle_ttl: Some(Duration::from_secs(86_400)),
        };
        let (mut top, mut drafts, mut seen) =
            (Draft::new(String::new(), home), Vec::new(), Vec::new());
        while let Some(key) = map.next_key_seed(Scalar(|k: &str| key(k, TOP_KEYS, &mut seen)))? {
            match key {
                "DEFAULT_PROFILE" => config.default_profile = scalar(&mut map, entry)?,
                "BACKEND" => config.backend = scalar(&mut map, |t| choice(t, BACKENDS))?,
                "SHELL" => config.shell = scalar(&mut map, |t| choice(t, SHELLS))?,
                "MAX_WAIT_S" => config.max_wait = scalar(&mut map, seconds)?,
                "CONFIRM_TIMEOUT_S" => config.confirm_timeout = scalar(&mut map, seconds)?,
                "SSH_CONFIG" => config.ssh_config = Some(scalar(&mut map, |t| path(t, home))?),
                "MAX_SESSIONS" => config.max_sessions = scalar(&mut map, count)? as usize,
                "MAX_LOG_MIB" => config.max_log_bytes = scalar(&mut map, count)? << 20,
                "MAX_DISK_MIB" => config.max_disk_bytes = scalar(&mut map, count)? << 20,
                "IDLE_TTL_S" => config.idle_ttl = scalar(&mut map, seconds_or_never)?,
                "profiles" => drafts = map.next_value_seed(Profiles(home))?,
                _ => shared_key(key, &mut map, &mut top, home)?,
            }
        }
        if drafts.is_empty() {
            drafts.push(Draft::new("read_only".into(), home));
        }
        config.profiles = drafts.into_iter().map(|draft| draft.under(&top)).collect();
        Ok(config)
    }
}

fn scalar<'de, A: MapAccess<'de>, T>(
    map: &mut A,
    read: impl FnOnce(&str) -> Result<T, Refusal>,
) -> Result<T, A::Error> {
    map.next_value_seed(Scalar(read))
}

struct Profiles<'a>(&'a Path);

impl<'de> DeserializeSeed<'de> for Profiles<'_> {
    type Value = Vec<Draft>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Vec<Draft>, D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Profiles<'_> {
    type Value = Vec<Draft>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("profile names, each with its keys indented below it")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Draft>, A::Error> {
        let mut profiles: Vec<Draft> = Vec::new();
        while let Some(name) = map.next_key_seed(Scalar(|name: &str| {
            if profiles.iter().any(|draft| draft.profile.name == name) {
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
    type Value = Draft;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Draft, D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for OneProfile<'_> {
    type Value = Draft;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a profile's keys, indented below its name")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Draft, A::Error> {
        let Self(name, home) = self;
        let mut draft = Draft::new(name, home);
        let mut seen = Vec::new();
        while let Some(key) =
            map.next_key_seed(Scalar(|k: &str| key(k, PROFILE_KEYS, &mut seen)))?
        {
            let profile = &mut draft.profile;
            match key {
                "ENABLE_WRITE_COMMANDS" => profile.writes = scalar(&mut map, boolean)?,
                "CONFIRM_BEFORE_EXEC" => profile.confirm = scalar(&mut map, boolean)?,
                "CONFIRM_METHOD" => {
                    profile.confirm_methods = map.next_value_seed(list(|t| choice(t, METHODS)))?;
                }
                "ALLOWED_PATHS" => {
                    profile.allowed_paths = map.next_value_seed(list(|t| allowed_path(t, home)))?;
                    profile.is_workspace =
                        profile.allowed_paths.iter().any(|path| path.is_relative());
                    profile.allowed_paths.retain(|path| path.is_absolute());
                }
                "READ_PATHS" => {
                    profile.read_paths = map.next_value_seed(list(|t| project_path(t, home)))?
                }
                "PRIVATE_PATHS" => {
                    profile.private_paths = map.next_value_seed(list(|t| project_path(t, home)))?
                }
                "PROTECTED_PATHS" => {
                    profile.protected_paths =
                        map.next_value_seed(list(|t| project_path(t, home)))?
                }
                "ALLOWED_HOSTS" => profile.allowed_hosts = Some(map.next_value_seed(list(entry))?),
                "CONFINE" => profile.confine = scalar(&mut map, |t| choice(t, CONFINEMENTS))?,
                "DEFAULT_TIMEOUT_S" => {
                    profile.default_timeout = scalar(&mut map, seconds_or_never)?
                }
                _ => shared_key(key, &mut map, &mut draft, home)?,
            }
        }
        Ok(draft)
    }
}
