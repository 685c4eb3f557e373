//! The logins in the settings of npm, pnpm and Yarn.

use std::collections::BTreeMap;
use std::path::PathBuf;

use reqwest::Url;
use serde_yaml::Value;

use super::login::{Kind, Place, Secret, decoded};
use super::sources::{Found, Sources};
use crate::environment::find_program;
use crate::sandbox::scrub::PLACEHOLDER;
use crate::sandbox::settings::{PNPM, YARN, original};
use crate::sandbox::toolchains::read_settings;

const PREFIX: &str = "npm_config_";
const SECRET_KEYS: [&str; 3] = ["_authtoken", "_auth", "_password"];
/// Other programs would send a placeholder in these to a forge, which then refuses even public data.
const READ_BY_OTHERS: [&str; 4] = ["GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN", "CI_JOB_TOKEN"];
/// Each of Yarn's settings, and its variable.
const YARN_SERVER: (&str, &str) = ("npmRegistryServer", "YARN_NPM_REGISTRY_SERVER");
const YARN_TOKEN: (&str, &str) = ("npmAuthToken", "YARN_NPM_AUTH_TOKEN");
const YARN_PAIR: (&str, &str) = ("npmAuthIdent", "YARN_NPM_AUTH_IDENT");
const YARN_AUTHORITIES: [(&str, &str); 2] = [
    ("httpsCaFilePath", "YARN_HTTPS_CA_FILE_PATH"),
    ("caFilePath", "YARN_CA_FILE_PATH"),
];

pub(super) fn read(sources: &Sources, found: &mut Found) {
    let mut named = read_npm(sources, found);
    named.extend(read_yarn(sources, found));
    for login in &mut found.logins {
        let places = named.iter().filter_map(Place::of);
        let here = places.filter(|place| place.has_server_of(&login.place));
        login.registries = here.map(|place| place.prefix).collect();
    }
}

/// `text` with the values of `${NAME}`, `${NAME?}` and `${NAME:-fallback}`. None if one is missing.
fn expand(text: &str, is_secret: bool, sources: &Sources, found: &mut Found) -> Option<String> {
    let (mut whole, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inner, after)) = after.split_once('}')
    {
        let (name, fallback) = match inner.split_once('-') {
            Some((name, fallback)) => (name.trim_end_matches(':'), Some(fallback)),
            None => (inner.trim_end_matches('?'), None),
        };
        let value = (sources.variable(name).or(fallback)).or(inner.ends_with('?').then_some(""));
        if is_secret && value.is_none_or(str::is_empty) {
            found.add_gap(format!(
                "the person's settings take a token from the variable {name}, which neither the server's environment nor their shell's start files set. They can export it there, and start the server again"
            ));
        }
        if is_secret {
            found.secret_variables.push(name.into());
            // A project's own settings often name it too, and pnpm and Yarn fail on one that is not set.
            let instead = if READ_BY_OTHERS.contains(&name) {
                ""
            } else {
                PLACEHOLDER
            };
            found
                .placeholders
                .extend(sources.variable(name).map(|_| (name.into(), instead)));
        }
        whole.extend([before, value?]);
        rest = after;
    }
    Some(whole + rest)
}

/// A line of an `.npmrc`.
fn setting(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.trim().split_once('=')?;
    let value = value.trim();
    let quoted = |mark| Some(value.strip_prefix(mark)?.split_once(mark)?.0);
    let bare = || value.split([';', '#']).next().map(str::trim_end);
    let value = quoted('"').or_else(|| quoted('\'')).or_else(bare)?;
    (!key.starts_with([';', '#'])).then_some((key.trim().trim_matches('"'), value))
}

/// `//host/path/:name` is for one registry, and `name` for none in particular.
fn split_key(key: &str) -> (String, String) {
    let parts = key.rsplit_once(':').filter(|_| key.starts_with("//"));
    let (place, name) = parts.unwrap_or(("", key));
    (place.into(), name.to_ascii_lowercase())
}

/// Returns the registries that the settings name.
fn read_npm(sources: &Sources, found: &mut Found) -> Vec<Url> {
    let mut all = BTreeMap::new();
    for name in [PNPM, ".npmrc"] {
        let text = sources.text(&original(name, &sources.home), found);
        for (key, value) in text.lines().filter_map(setting) {
            let key = split_key(&expand(key, false, sources, found).unwrap_or_default());
            if key.1 == "ca" || key.1 == "ca[]" {
                found.npm_authorities += &value.replace("\\n", "\n");
            }
            let value = expand(value, SECRET_KEYS.contains(&&*key.1), sources, found);
            all.extend(value.map(|value| (key, value)));
        }
    }
    for (name, value) in &sources.variables {
        if let Some((start, key)) = name.split_at_checked(PREFIX.len())
            && start.eq_ignore_ascii_case(PREFIX)
        {
            let key = split_key(key);
            let is_secret = SECRET_KEYS.contains(&&*key.1);
            found
                .secret_variables
                .extend(is_secret.then(|| name.clone()));
            all.insert(key, value.clone());
        }
    }
    let get = |place: &str, name: &str| all.get(&(place.into(), name.into()));
    let secret = |place: &str| {
        let pair = || Secret::basic(get(place, "username")?, &decoded(get(place, "_password")?)?);
        (get(place, "_authtoken").and_then(|token| Secret::bearer(token)))
            .or_else(|| Secret::pair(get(place, "_auth")?))
            .or_else(pair)
    };
    let named: Vec<Url> = (all.iter())
        .filter(|((_, name), _)| name == "registry" || name.ends_with(":registry"))
        .filter_map(|(_, url)| url.parse().ok())
        .collect();
    let mut places: Vec<_> = all.keys().map(|(place, _)| place).collect();
    places.dedup();
    for place in places.into_iter().filter(|place| !place.is_empty()) {
        let url = with_scheme(place, &named);
        url.inspect(|url| found.add(Kind::Npm, url, secret(place)));
    }
    let usual = get("", "registry").and_then(|url| url.parse().ok());
    usual.inspect(|url| found.add(Kind::Npm, url, secret("")));
    for url in &named {
        found.add(Kind::Npm, url, Secret::in_url(url));
    }
    let has_logins = found.has_logins();
    let global = || {
        let named = get("", "globalconfig").map(|file| sources.path(file));
        let prefix = get("", "prefix").map(|folder| sources.path(folder));
        has_logins.then(|| global_authorities(sources, named, prefix))?
    };
    let file = get("", "cafile").cloned().or_else(global);
    let file = file.map(|file| ("npm_config_cafile", sources.path(&file)));
    found.authority_files.extend(file);
    named
}

/// `cafile` in npm's settings for all users, which a company's machines often have.
fn global_authorities(
    sources: &Sources,
    named: Option<PathBuf>,
    prefix: Option<PathBuf>,
) -> Option<String> {
    let of_node = || {
        let node = find_program("node", sources.variable("PATH")?)?
            .canonicalize()
            .ok()?;
        Some(node.parent()?.parent()?.into())
    };
    let usual = prefix
        .or_else(of_node)
        .map(|prefix| prefix.join("etc/npmrc"));
    // Distributions move it to /etc.
    let mut files = named.or(usual).into_iter().chain(["/etc/npmrc".into()]);
    let text = files.find_map(|file| read_settings(&sources.trusted(&file)?))?;
    let found = text
        .lines()
        .filter_map(setting)
        .rfind(|(key, _)| *key == "cafile");
    found.map(|(_, file)| file.into())
}

/// `//host/path` means `https:`, unless the settings name that server only with `http:`.
fn with_scheme(place: &str, named: &[Url]) -> Option<Url> {
    if !place.starts_with("//") {
        return place.parse().ok();
    }
    let [secure, plain] =
        ["https", "http"].map(|scheme| format!("{scheme}:{place}").parse::<Url>());
    let (secure, plain) = (secure.ok()?, plain.ok()?);
    let is_named = |url: &Url| named.iter().any(|other| other.origin() == url.origin());
    Some(match is_named(&plain) && !is_named(&secure) {
        true => plain,
        false => secure,
    })
}

/// Returns the registries that the settings name.
fn read_yarn(sources: &Sources, found: &mut Found) -> Vec<Url> {
    let text = sources.text(&original(YARN, &sources.home), found);
    let top: Value = match text.is_empty() {
        true => Value::Null,
        false => serde_yaml::from_str(&text).unwrap_or_default(),
    };
    // Without a section, it is the setting at the top, which a variable overrides.
    let get = |section: Option<&Value>, setting: (&str, &str), found: &mut Found| {
        let is_secret = [YARN_TOKEN, YARN_PAIR].contains(&setting);
        if let Some(value) = sources.variable(setting.1).filter(|_| section.is_none()) {
            found
                .secret_variables
                .extend(is_secret.then(|| setting.1.into()));
            return Some(value.to_owned());
        }
        let value = section.unwrap_or(&top).get(setting.0)?.as_str()?;
        expand(value, is_secret, sources, found)
    };
    let sections = |name| {
        top.get(name)
            .and_then(Value::as_mapping)
            .into_iter()
            .flatten()
    };
    let usual = get(None, YARN_SERVER, found);
    let mut servers = Vec::new();
    for (place, section) in sections("npmRegistries") {
        servers.push((place.as_str().map(String::from), Some(section)));
    }
    servers.push((usual.clone(), None));
    for (_, section) in sections("npmScopes") {
        let server = get(Some(section), YARN_SERVER, found).or(usual.clone());
        servers.push((server, Some(section)));
    }
    let urls = servers
        .iter()
        .filter_map(|(url, _)| url.as_ref()?.parse().ok());
    let named: Vec<Url> = urls.collect();
    for (server, section) in servers {
        let secret = (get(section, YARN_TOKEN, found).and_then(|token| Secret::bearer(&token)))
            .or_else(|| Secret::pair(&get(section, YARN_PAIR, found)?));
        match server.and_then(|server| with_scheme(&server, &named)) {
            Some(url) => found.add(Kind::Npm, &url, secret),
            None if secret.is_some() => found.add_gap(
                "the person's settings for Yarn have a token with no npmRegistryServer beside it"
                    .into(),
            ),
            None => {}
        }
    }
    for setting in YARN_AUTHORITIES {
        let file = get(None, setting, found).map(|file| sources.home.join(sources.path(&file)));
        found
            .authority_files
            .extend(file.map(|file| (setting.1, file)));
    }
    named
}
