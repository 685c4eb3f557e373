//! Makes one [`Config`] of the defaults, the built-in file and the person's file.
//!
//! A profile starts from the defaults. Each file then changes it twice: with its top level, and
//! with its section for that profile. So all that the person writes wins over all that is built in.

use std::path::Path;
use std::time::Duration;

use super::settings::{Backend, Config, Confine, ConfirmMethod, Network, Profile, Shell};
use crate::text::excerpt;

/// Changes a profile, and returns the entries that it was to remove but did not find.
pub(super) type ProfileChange = Box<dyn Fn(&mut Profile) -> Vec<String>>;
pub(super) type SettingChange = Box<dyn Fn(&mut Config)>;

/// What one file says.
#[derive(Default)]
pub(super) struct Layer {
    pub(super) extends_built_in: bool,
    pub(super) settings: Vec<SettingChange>,
    pub(super) top: Section,
    pub(super) profiles: Vec<Section>,
}

/// A profile's keys, or those at the top that hold for all profiles.
#[derive(Default)]
pub(super) struct Section {
    pub(super) name: String,
    /// The built-in profile to start from, in place of the one with this name.
    pub(super) extends: Option<String>,
    pub(super) is_disabled: bool,
    /// Each with its key.
    pub(super) changes: Vec<(&'static str, ProfileChange)>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Conflict {
    #[error("there is no profile `{0}` to be the default; set DEFAULT_PROFILE to one of: {1}")]
    NoDefault(String, String),
    #[error("every profile has `ENABLED: false`; keep at least one")]
    NoProfile,
    #[error(
        "profile `{0}` has $PROJECT in ALLOWED_PATHS, which only the kernel can hold it to; remove `CONFINE: off` and any `/`"
    )]
    OpenWorkspace(String),
    #[error(
        "{place} removes `{entry}`, which is not in that list; spell it as the list does, or take it out of REMOVE"
    )]
    NotListed { place: String, entry: String },
    #[error(
        "profile `{0}` has EXTENDS, so the file needs `EXTENDS: built-in` at its top; add that"
    )]
    NothingExtended(String),
    #[error("profile `{0}` names no built-in profile; use one of: {1}")]
    NotBuiltIn(String, String),
}

impl Layer {
    fn profile(&self, name: &str) -> Option<&Section> {
        self.profiles.iter().find(|section| section.name == name)
    }

    fn names(&self) -> Vec<&str> {
        self.profiles.iter().map(|section| &*section.name).collect()
    }

    /// `base` is empty unless this file extends it.
    pub(super) fn over(&self, base: &Self, home: &Path) -> Result<Config, Conflict> {
        let mut config = default_config();
        config.extends_built_in = self.extends_built_in;
        for change in base.settings.iter().chain(&self.settings) {
            change(&mut config);
        }
        self.check_references(base)?;
        config.profiles = self.profiles_over(base, home)?;
        if config.default_profile.is_empty() {
            config.default_profile = match config.profiles.as_slice() {
                [only] => only.name.clone(),
                _ => "read_only".into(),
            };
        }
        if config.profiles.is_empty() {
            return Err(Conflict::NoProfile);
        }
        if config.find(&config.default_profile).is_none() {
            let name = excerpt(&config.default_profile);
            return Err(Conflict::NoDefault(name, config.profile_names()));
        }
        Ok(config)
    }

    /// A misspelt name must not leave a profile without its walls, or one enabled that was meant to go.
    fn check_references(&self, base: &Self) -> Result<(), Conflict> {
        for section in &self.profiles {
            let only_disables = section.is_disabled && section.changes.is_empty();
            let (name, wanted) = match &section.extends {
                Some(_) if !self.extends_built_in => {
                    return Err(Conflict::NothingExtended(excerpt(&section.name)));
                }
                Some(other) => (format!("{}: EXTENDS: {other}", section.name), other),
                None if only_disables && self.extends_built_in => {
                    (section.name.clone(), &section.name)
                }
                None => continue,
            };
            if base.profile(wanted).is_none() {
                return Err(Conflict::NotBuiltIn(
                    excerpt(&name),
                    base.names().join(", "),
                ));
            }
        }
        Ok(())
    }

    fn profiles_over(&self, base: &Self, home: &Path) -> Result<Vec<Profile>, Conflict> {
        let mut names = base.names();
        names.extend((self.names().into_iter()).filter(|name| base.profile(name).is_none()));
        if names.is_empty() {
            names.push("read_only");
        }
        let (mut profiles, mut absent_at_top) = (Vec::new(), Vec::new());
        for name in names {
            let own = self.profile(name);
            let inherited = base.profile(own.and_then(|s| s.extends.as_deref()).unwrap_or(name));
            let mut profile = default_profile(name.into(), home);
            for section in [&base.top].into_iter().chain(inherited) {
                section.apply(&mut profile);
            }
            absent_at_top.push(self.top.apply(&mut profile));
            let absent = own.map_or(Vec::new(), |section| section.apply(&mut profile));
            if let Some((key, entry)) = absent.first() {
                let place = format!("{key} of profile `{}`", excerpt(name));
                return Err(not_listed(place, entry));
            }
            if !own.is_some_and(|section| section.is_disabled) {
                profiles.push(finished(profile)?);
            }
        }
        let is_in_no_profile = |entry: &&_| absent_at_top.iter().all(|all| all.contains(entry));
        match absent_at_top.iter().flatten().find(is_in_no_profile) {
            Some((key, entry)) => Err(not_listed((*key).into(), entry)),
            None => Ok(profiles),
        }
    }
}

impl Section {
    /// Returns the entries that it was to remove but did not find, each with its key.
    fn apply(&self, profile: &mut Profile) -> Vec<(&'static str, String)> {
        let mut absent = Vec::new();
        for (key, change) in &self.changes {
            absent.extend(change(profile).into_iter().map(|entry| (*key, entry)));
        }
        absent
    }
}

fn not_listed(place: String, entry: &str) -> Conflict {
    let entry = excerpt(entry);
    Conflict::NotListed { place, entry }
}

/// Takes `$PROJECT` out of the allowed paths, where it makes the profile a workspace.
fn finished(mut profile: Profile) -> Result<Profile, Conflict> {
    profile.is_workspace = profile.allowed_paths.iter().any(|path| path.is_relative());
    profile.allowed_paths.retain(|path| path.is_absolute());
    if profile.is_workspace {
        if !profile.wants_confinement() {
            return Err(Conflict::OpenWorkspace(excerpt(&profile.name)));
        }
        profile.confine = Confine::Required;
    }
    Ok(profile)
}

fn default_config() -> Config {
    Config {
        path: None,
        extends_built_in: false,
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
        max_undo_bytes: 4096 << 20,
        idle_ttl: Some(Duration::from_secs(86_400)),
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
