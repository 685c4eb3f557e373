//! The logins in the settings of pip and uv, and in `.netrc`.

use std::path::PathBuf;

use reqwest::Url;
use toml_edit::{DocumentMut, Item, TableLike};

use super::login::{Kind, Login, Place, Secret};
use super::sources::{Found, Sources};
use super::tools::Tool;
use crate::sandbox::scrub::PLACEHOLDER;
use crate::sandbox::settings::{UV, original};

const URL_VARIABLES: &str = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS UV_DEFAULT_INDEX \
    UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS";
const URL_KEYS: [&str; 3] = ["index-url", "extra-index-url", "find-links"];
/// An index's files lie beside this folder, not in it.
const INDEX_FOLDERS: [&str; 2] = ["/simple", "/+simple"];

/// An index's URL, and the name that uv knows it by.
type Index = (String, Option<String>);

pub(super) fn read(sources: &Sources, found: &mut Found) {
    let mut indexes = in_variables(sources);
    indexes.extend(read_uv(sources, found));
    indexes.extend(read_pip(sources, found));
    let (mut places, mut named) = (Vec::new(), Vec::new());
    for (url, name) in indexes {
        let Ok(mut url) = url.parse::<Url>() else {
            continue;
        };
        let path = url.path().trim_end_matches('/').to_owned();
        let above = INDEX_FOLDERS.iter().find_map(|end| path.strip_suffix(end));
        url.set_path(above.unwrap_or(&path));
        let variables = name.as_deref().map(variables_of);
        let by_name = (variables.clone()).and_then(|names| named_secret(names, sources, found));
        named.extend(variables.zip(Place::of(&url)));
        found.add(Kind::Index, &url, by_name.or_else(|| Secret::in_url(&url)));
        places.extend(Place::of(&url));
    }
    read_netrc(&places, sources, found);
    for ([user, password], place) in named {
        // With `authenticate = "always"`, uv makes no request without a login.
        let is_its = |login: &Login| {
            login.is_for(Tool::Python, &place.host, place.port)
                && place.prefix.starts_with(&login.place.prefix)
        };
        if found.logins.iter().any(is_its) {
            found
                .placeholders
                .extend([(user, "user"), (password, PLACEHOLDER)]);
        }
    }
    for name in sources.variables.keys() {
        if name.starts_with("UV_INDEX_")
            && name.ends_with("_PASSWORD")
            && !found.secret_variables.contains(name)
        {
            found.add_gap(format!("{name} is for an index that the person's own settings do not name. They can add its name and URL as an [[index]] to ~/{UV}, and start the server again"));
        }
    }
}

/// `places` are those of the indexes.
fn read_netrc(places: &[Place], sources: &Sources, found: &mut Found) {
    let file = sources.path(sources.variable("NETRC").unwrap_or("~/.netrc"));
    for (machine, user, password) in machines(&sources.text(&file, found)) {
        let Ok(mut url) = format!("https://{machine}/").parse::<Url>() else {
            continue;
        };
        let Some(usual) = Place::of(&url).filter(|place| place.prefix == "/") else {
            continue;
        };
        let named = places.iter().filter(|place| place.host == usual.host);
        for port in named.map(|place| place.port).chain([usual.port]) {
            if url.set_port(Some(port)).is_ok() {
                found.add(Kind::Netrc, &url, Secret::basic(&user, &password));
            }
        }
    }
}

fn in_variables(sources: &Sources) -> Vec<Index> {
    let values = URL_VARIABLES.split_whitespace();
    let values = values.filter_map(|name| sources.variable(name));
    let index = |word: &str| match word.split_once('=') {
        Some((name, url)) if !name.contains(':') => (url.into(), Some(name.into())),
        _ => (word.into(), None),
    };
    values.flat_map(str::split_whitespace).map(index).collect()
}

/// Those in which uv finds the user and the password of the index with this name.
fn variables_of(name: &str) -> [String; 2] {
    let name = name.to_ascii_uppercase();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    ["USERNAME", "PASSWORD"].map(|end| format!("UV_INDEX_{name}_{end}"))
}

fn named_secret(
    [user, password]: [String; 2],
    sources: &Sources,
    found: &mut Found,
) -> Option<Secret> {
    let value = |name| sources.variable(name).unwrap_or_default();
    let secret = Secret::basic(value(&user), value(&password))?;
    found.secret_variables.extend([user, password]);
    Some(secret)
}

fn read_uv(sources: &Sources, found: &mut Found) -> Vec<Index> {
    let named = sources.variable("UV_CONFIG_FILE").map(PathBuf::from);
    let own = named.unwrap_or_else(|| original(UV, &sources.home));
    let mut indexes = Vec::new();
    for file in [own, "/etc/uv/uv.toml".into()] {
        let text = Some(sources.text(&file, found)).filter(|text| !text.is_empty());
        let Some(top) = text.and_then(|text| text.parse::<DocumentMut>().ok()) else {
            continue;
        };
        for table in [Some(top.as_item()), top.get("pip")].into_iter().flatten() {
            for item in URL_KEYS.iter().filter_map(|key| table.get(key)) {
                let listed = item.as_array().into_iter().flatten();
                let urls = listed.filter_map(|url| url.as_str()).chain(item.as_str());
                indexes.extend(urls.map(|url| (url.into(), None)));
            }
            let tables =
                (table.get("index").cloned()).and_then(|all| all.into_array_of_tables().ok());
            for index in tables.iter().flatten() {
                let text = |key| {
                    TableLike::get(index, key)
                        .and_then(Item::as_str)
                        .map(String::from)
                };
                indexes.extend(text("url").map(|url| (url, text("name"))));
            }
        }
    }
    indexes
}

fn read_pip(sources: &Sources, found: &mut Found) -> Vec<Index> {
    let own = [".config/pip/pip.conf", ".pip/pip.conf"].map(|name| original(name, &sources.home));
    let systems = ["/etc/pip.conf", "/etc/xdg/pip/pip.conf"].map(PathBuf::from);
    let mut indexes = Vec::new();
    for file in own.iter().chain(&systems) {
        let (text, mut key) = (sources.text(file, found), String::new());
        for line in text.lines() {
            let mut value = line.trim();
            if value.starts_with(['#', ';']) {
                continue;
            }
            // Any other line goes on with the last setting's value.
            if let Some((name, rest)) = value.split_once(['=', ':'])
                && !rest.starts_with("//")
            {
                (key, value) = (
                    name.trim().to_ascii_lowercase().replace('_', "-"),
                    rest.trim(),
                );
                let file = (key == "cert").then(|| ("PIP_CERT", sources.path(value)));
                found.authority_files.extend(file);
            }
            if URL_KEYS.contains(&&*key) {
                indexes.extend(value.split_whitespace().map(|url| (url.into(), None)));
            }
        }
    }
    indexes
}

/// The words of a line of `.netrc`, up to a comment.
fn words(line: &str) -> Vec<String> {
    let (mut all, mut rest) = (Vec::new(), line.chars().peekable());
    while let Some(first) = rest.find(|c| !c.is_whitespace()) {
        if first == '#' && all.last().is_none_or(|last| last != "password") {
            break;
        }
        let is_quoted = first == '"';
        let mut word = String::from_iter((!is_quoted).then_some(first));
        while let Some(c) = rest.next() {
            match c {
                '"' if is_quoted => break,
                '\\' if is_quoted => word.extend(rest.next()),
                _ if c.is_whitespace() && !is_quoted => break,
                _ => word.push(c),
            }
        }
        all.push(word);
    }
    all
}

/// Each machine with its user and password. `default` names no host, so it is left out.
fn machines(netrc: &str) -> Vec<(String, String, String)> {
    let mut all: Vec<(String, String, String)> = Vec::new();
    let (mut is_in_macro, mut tokens) = (false, Vec::new());
    for line in netrc.lines() {
        is_in_macro &= !line.trim().is_empty();
        is_in_macro |= line.trim_start().starts_with("macdef ");
        tokens.extend(words(line).into_iter().filter(|_| !is_in_macro));
    }
    let mut tokens = tokens.into_iter();
    while let Some(key) = tokens.next() {
        let value = (key != "default")
            .then(|| tokens.next())
            .flatten()
            .unwrap_or_default();
        match (&*key, all.last_mut()) {
            ("machine" | "default", _) => all.push((value, String::new(), String::new())),
            ("login" | "user", Some((_, user, _))) => *user = value,
            ("password", Some((_, _, password))) => *password = value,
            _ => {}
        }
    }
    all.retain(|(machine, ..)| !machine.is_empty());
    all
}
