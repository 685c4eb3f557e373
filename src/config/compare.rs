//! What a configuration lacks that the built-in one has.

use std::path::{Path, PathBuf};

use super::settings::{Config, Confine, Network, Profile};

/// One way in which some profiles fall behind the built-in ones.
#[derive(Debug, PartialEq)]
pub(crate) struct Gap {
    pub(crate) profiles: Vec<String>,
    pub(crate) key: &'static str,
    pub(crate) kind: GapKind,
    pub(crate) entries: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GapKind {
    /// The built-in list closes these, and this one does not.
    LacksWalls,
    /// The built-in list allows these, and this one does not.
    LacksConveniences,
    /// This list opens these, and the built-in one does not.
    OpensMore,
    /// The entry is the built-in value, which is stricter.
    Looser,
}

impl Config {
    pub(crate) fn missing_profiles<'a>(&self, built_in: &'a Self) -> Vec<&'a str> {
        let names = built_in.profiles.iter().map(|profile| &*profile.name);
        names.filter(|name| self.find(name).is_none()).collect()
    }

    /// Profiles that have the same gap share one.
    pub(crate) fn gaps(&self, built_in: &Self, home: &Path) -> Vec<Gap> {
        let mut all: Vec<Gap> = Vec::new();
        for profile in &self.profiles {
            for (key, kind, entries) in gaps_of(profile, built_in, home) {
                let is_same =
                    |gap: &&mut Gap| (gap.key, gap.kind, &gap.entries) == (key, kind, &entries);
                match all.iter_mut().find(is_same) {
                    Some(gap) => gap.profiles.push(profile.name.clone()),
                    None => all.push(Gap {
                        profiles: vec![profile.name.clone()],
                        key,
                        kind,
                        entries,
                    }),
                }
            }
        }
        all
    }
}

/// A profile is compared with the built-in one of its name. One of the person's own is compared only
/// in its walls: with the built-in workspace if it is one, and otherwise with what all have in common.
fn gaps_of(
    own: &Profile,
    built_in: &Config,
    home: &Path,
) -> Vec<(&'static str, GapKind, Vec<String>)> {
    use GapKind::{LacksConveniences, LacksWalls, Looser, OpensMore};
    let namesake = built_in.find(&own.name);
    let models: Vec<_> = match namesake {
        Some(model) => vec![model],
        None => (built_in.profiles.iter())
            .filter(|model| model.is_workspace || !own.is_workspace)
            .collect(),
    };
    let paths = |theirs: &[PathBuf], ours: &[PathBuf]| -> Vec<String> {
        let is_covered = |path: &&PathBuf| ours.iter().any(|outer| path.starts_with(outer));
        let shown = |path: &PathBuf| match path.strip_prefix(home) {
            Ok(rest) => Path::new("~")
                .components()
                .chain(rest.components())
                .collect(),
            Err(_) => path.clone(),
        };
        let missing = theirs.iter().filter(|path| !is_covered(path)).map(shown);
        missing.map(|path| path.display().to_string()).collect()
    };
    let words = |theirs: &[String], ours: &[String]| -> Vec<String> {
        let missing = theirs.iter().filter(|word| !ours.contains(word));
        missing.cloned().collect()
    };
    let value = |is_looser: bool, text: &str| Vec::from_iter(is_looser.then(|| text.to_owned()));
    let against = |model: &Profile| {
        let protected = paths(&model.protected_paths, &own.protected_paths);
        let network = format!("{:?}", model.network).to_lowercase();
        let opens_network = own.network == Network::Any && model.network != Network::Any;
        let mut gaps = vec![
            ("DENYLIST", LacksWalls, words(&model.deny, &own.deny)),
            (
                "HIDDEN_PATHS",
                LacksWalls,
                paths(&model.hidden_paths, &own.hidden_paths),
            ),
            (
                "HIDDEN_ENV",
                LacksWalls,
                words(&model.hidden_env, &own.hidden_env),
            ),
            ("PROTECTED_PATHS", LacksWalls, protected),
            ("NETWORK", Looser, value(opens_network, &network)),
        ];
        if namesake.is_some() {
            let readable = [&own.read_paths[..], &own.allowed_paths].concat();
            let skips_question = own.writes && !own.confirm && model.confirm;
            let is_unconfined = own.confine == Confine::Off && model.confine != Confine::Off;
            let confine = format!("{:?}", model.confine).to_lowercase();
            gaps.extend([
                (
                    "PRIVATE_PATHS",
                    LacksWalls,
                    paths(&model.private_paths, &own.private_paths),
                ),
                (
                    "ALLOWED_PATHS",
                    OpensMore,
                    paths(&own.allowed_paths, &model.allowed_paths),
                ),
                (
                    "ENABLE_WRITE_COMMANDS",
                    Looser,
                    value(own.writes && !model.writes, "false"),
                ),
                ("CONFIRM_BEFORE_EXEC", Looser, value(skips_question, "true")),
                ("CONFINE", Looser, value(is_unconfined, &confine)),
                (
                    "ALLOWLIST",
                    LacksConveniences,
                    words(&model.allow, &own.allow),
                ),
                (
                    "READ_PATHS",
                    LacksConveniences,
                    paths(&model.read_paths, &readable),
                ),
                (
                    "PASS_ENV",
                    LacksConveniences,
                    words(&model.pass_env, &own.pass_env),
                ),
            ]);
        }
        gaps
    };
    let common = models.into_iter().map(against).reduce(|mut common, next| {
        for ((.., entries), (.., others)) in common.iter_mut().zip(next) {
            entries.retain(|entry| others.contains(entry));
        }
        common
    });
    let mut gaps = common.unwrap_or_default();
    gaps.retain(|(.., entries)| !entries.is_empty());
    gaps
}
