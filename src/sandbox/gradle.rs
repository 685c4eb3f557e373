//! What a project's home gets of the person's Gradle properties and init scripts, and the note about the rest.
//!
//! Builds name their properties freely, so any of them may be a secret. One is copied only if its
//! value or its name shows that it is none. A script cannot lose a line, so it is copied whole or not at all.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::scrub::{has_word, mentions_secret, scrubbed, without_url_secrets};
use super::ways::shown;
use crate::environment::variable;
use crate::secrets::looks_random;

/// These three are below the home folder.
pub(super) const FOLDER: &str = ".gradle";
pub(super) const PROPERTIES: &str = ".gradle/gradle.properties";
pub(super) const SCRIPTS: &str = ".gradle/init.d";
const SCRIPT_ENDINGS: [&str; 2] = [".gradle", ".gradle.kts"];
pub(super) const MAX_SCRIPTS: usize = 64;
/// It is a comment in both of Gradle's languages.
pub(super) const NO_SCRIPT: &str =
    "// The person's script is left out, since it may hold a secret.\n";

const GRADLES_OWN: [&str; 4] = ["org.gradle.", "systemProp.http", "android.", "kotlin."];
/// How the names of settings end.
const SETTINGS: &str = "url uri repo repository mirror host port dir directory folder path home version \
    env environment flavor flavour profile mode type level variant target channel region locale \
    language encoding group threads forks size timeout";
/// An address with such a name is itself the secret.
const SECRET_ADDRESSES: &str = "hook dsn signed private";
/// Addresses and paths have no longer word, unless that is a token.
const MAX_WORD_BYTES: usize = 19;
const MAX_NAMES_SHOWN: usize = 6;

const FAILED: [&str; 2] = ["FAILURE: Build ", "BUILD FAILED"];
const SOURCES_FAULT: [&str; 2] = ["> Compilation failed", "> Compilation error"];

/// Where the person's Gradle has `name`, which is below [`FOLDER`].
pub(super) fn original(name: &str, home: &Path) -> PathBuf {
    let moved = variable("GRADLE_USER_HOME").map(PathBuf::from);
    match (moved, Path::new(name).strip_prefix(FOLDER)) {
        (Some(folder), Ok(inside)) if folder.is_absolute() => folder.join(inside),
        _ => home.join(name),
    }
}

/// The names below the home folder that the person's init scripts have or may have.
pub(super) fn scripts(home: &Path) -> Vec<String> {
    let entries = original(SCRIPTS, home).read_dir();
    let mut names: Vec<_> = (entries.into_iter().flatten().flatten())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| SCRIPT_ENDINGS.iter().any(|end| name.ends_with(end)))
        .filter(|name| !name.contains(char::is_control))
        .map(|name| format!("{SCRIPTS}/{name}"))
        .collect();
    names.sort();
    let first = SCRIPT_ENDINGS.map(|end| format!("{FOLDER}/init{end}"));
    first.into_iter().chain(names).collect()
}

pub(super) fn is_harmless_script(text: &str) -> bool {
    let mut words = text.split(|c: char| c.is_whitespace() || "\"'(),=".contains(c));
    !mentions_secret(text) && without_url_secrets(text).0 == text && !words.any(looks_random)
}

/// The harmless properties, and the names of the others.
pub(super) fn properties(text: &str) -> (String, Vec<String>) {
    let (mut kept, mut names) = (String::new(), Vec::new());
    for line in logical_lines(text) {
        let (name, value) = line
            .split_once(['=', ':', ' ', '\t'])
            .unwrap_or((&line, ""));
        let value = value.trim_matches(['=', ' ', '\t']);
        let clean = if GRADLES_OWN.iter().any(|own| name.starts_with(own)) {
            scrubbed(PROPERTIES, &format!("{line}\n"))
        } else {
            let value = harmless_value(name, value);
            value.map_or_else(String::new, |value| format!("{name}={value}\n"))
        };
        // A word on its own may be a secret that has slipped out of its line.
        if clean.is_empty() && !value.is_empty() && !looks_random(name) {
            names.push(name.into());
        }
        kept += &clean;
    }
    (kept, names)
}

/// Each property on one line, without the comments.
fn logical_lines(text: &str) -> Vec<String> {
    let (mut all, mut goes_on) = (Vec::<String>::new(), false);
    for line in text.replace("\r\n", "\n").split(['\r', '\n']) {
        let line = line.trim_start();
        if !goes_on && (line.is_empty() || line.starts_with(['#', '!'])) {
            continue;
        }
        let begun = all.pop_if(|_| goes_on).unwrap_or_default();
        goes_on = (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
        all.push(begun + &line[..line.len() - usize::from(goes_on)]);
    }
    all
}

fn harmless_value(name: &str, value: &str) -> Option<String> {
    static NUMBER_OR_VERSION: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^\d{1,3}((\.\d{1,3}){1,3}(-(SNAPSHOT|(?i:rc|alpha|beta)\d{0,2}))?)?$").ok()
    });
    if ["true", "false"].contains(&value) {
        return Some(value.into());
    }
    if mentions_secret(name) || has_word(name, SECRET_ADDRESSES) {
        return None;
    }
    if NUMBER_OR_VERSION.as_ref()?.is_match(value) {
        return Some(value.into());
    }
    let name = name.to_lowercase();
    let is_setting = SETTINGS.split_whitespace().any(|end| name.ends_with(end));
    // Java's own tools write `https\://`.
    let (clean, _) = without_url_secrets(&value.replace("\\:", ":"));
    let is_plain = |word: &str| word.len() <= MAX_WORD_BYTES;
    let is_harmless = is_setting
        && !clean.contains(['@', '?', ';', '=', '\\'])
        && !looks_random(&clean)
        && clean.split(|c: char| !c.is_alphanumeric()).all(is_plain);
    is_harmless.then_some(clean)
}

/// What the project's Gradle lacks of the person's settings.
#[derive(Clone, Default)]
pub(super) struct LeftOut {
    pub(super) properties: Vec<String>,
    pub(super) scripts: Vec<PathBuf>,
}

impl LeftOut {
    /// The note for a command that has failed with this output. `outside` is the way to run without the walls.
    pub(super) fn explain(&self, output: &str, outside: &str) -> Option<String> {
        let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        if !says(&FAILED) || says(&SOURCES_FAULT) {
            return None;
        }
        let mut properties = Vec::from_iter(&self.properties);
        properties.sort_by_key(|name| !output.contains(*name));
        let lacks = [
            listed("properties", &properties),
            listed("init scripts", &self.scripts),
        ];
        let lacks = lacks.into_iter().flatten();
        let lacks = lacks.reduce(|one, other| format!("{one}, and {other}"))?;
        let is_projects =
            |name: &&String| !name.starts_with("systemProp.") && !name.starts_with(GRADLES_OWN[0]);
        let by_variable = properties.into_iter().find(is_projects).map_or(String::new(), |name| {
            format!(
                "have the person give a property's value for the call's `env`, as in `ORG_GRADLE_PROJECT_{}`, or ",
                shown(name)
            )
        });
        Some(format!(
            "in the sandbox, Gradle runs without {lacks}, which may hold secrets. If the build needs one, {by_variable}{outside}"
        ))
    }
}

fn listed(kind: &str, names: &[impl AsRef<Path>]) -> Option<String> {
    let first = names.iter().take(MAX_NAMES_SHOWN).map(shown);
    let first = first.reduce(|all, next| format!("{all}, {next}"))?;
    Some(match names.len().saturating_sub(MAX_NAMES_SHOWN) {
        0 => format!("the person's {kind} {first}"),
        more => format!("the person's {kind} {first} and {more} more"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_property_is_kept_only_if_it_shows_that_it_is_no_secret() {
        for (text, kept) in [
            ("signingEnabled = true", "signingEnabled=true\n"),
            ("lib: 1.2.3-SNAPSHOT", "lib=1.2.3-SNAPSHOT\n"),
            ("buildFlavor=staging\r\n", "buildFlavor=staging\n"),
            ("repoUrl=https\\://me:pw@h/m", "repoUrl=https://h/m\n"),
            (
                "org.gradle.jvmargs=-a \\\n  -b",
                "org.gradle.jvmargs=-a -b\n",
            ),
            (
                "org.gradle.caching=true\rmine=abc",
                "org.gradle.caching=true\n",
            ),
            ("org.gradle.jvmargs=-a \\\n -Dpassword=abc", ""),
            ("mine=abc\\\nbuildType=def", ""),
            ("# mine=abc\n", ""),
            ("card=1234", ""),
            ("keyPath=abc", ""),
            ("dbUrl=jdbc:oracle:thin:me/abc@h", ""),
            ("dbUrl=jdbc:sqlserver://h;pwd=abc", ""),
            ("chatUrl=https://h/services/abcdefghijklmnopqrstuvwx", ""),
        ] {
            assert_eq!(properties(text).0, kept, "{text}");
        }
        assert_eq!(properties("mine=abc\nstray\nn=1").1, ["mine"]);
    }

    #[test]
    fn a_script_with_any_sign_of_a_secret_is_left_out() {
        assert!(is_harmless_script(
            "maven { url = 'http://h/m'; allowInsecureProtocol = true }"
        ));
        for script in [
            "credentials { username 'me' }",
            "maven { url 'https://me:abc@h/m' }",
            "ext.mine = 'x7Kq2Lm9Zr4Tb8Wc1N'",
        ] {
            assert!(!is_harmless_script(script), "{script}");
        }
    }
}
