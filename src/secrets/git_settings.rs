//! The secrets in git's configuration.

use super::known::Secret;
use super::logins::without_logins;
use super::names::{Says, says};
use super::shapes;
use super::values::{is_blank, is_known_token};
use crate::git::Setting;

/// The login and the rest of a proxy that is written without a scheme, as git allows.
fn bare_proxy_login<'a>(key: &str, text: &'a str) -> Option<(&'a str, &'a str)> {
    text.rsplit_once('@')
        .filter(|_| key == "proxy" && !text.contains("://"))
}

/// The secrets in `text`, which is a value or a subsection.
fn parts<'a>(key: &str, text: &'a str) -> Vec<&'a str> {
    // A value that starts with `!` is a command, which may fetch the secret.
    let is_named = says(key) == Says::Secret && !is_blank(text) && !text.starts_with('!');
    if is_named || is_known_token(text) {
        return vec![text];
    }
    if let Some((login, _)) = bare_proxy_login(key, text) {
        return Vec::from_iter(login.split_once(':').map(|(_, password)| password));
    }
    let shapes = shapes::find(text, true).into_iter();
    shapes.map(|shape| &text[shape.found.range]).collect()
}

pub(super) fn secrets_of(setting: &Setting) -> Vec<Secret> {
    let name = format!("{}.{}", setting.section, setting.key);
    let in_value = parts(&setting.key, setting.value.as_deref().unwrap_or_default());
    let in_header = parts("", setting.subsection.as_deref().unwrap_or_default());
    let all = in_value.into_iter().chain(in_header);
    all.flat_map(|part| Secret::each_line(&name, part))
        .collect()
}

/// `setting` without the logins in its URLs. None if it has a secret even then.
pub(crate) fn without_secrets(setting: &Setting) -> Option<Setting> {
    let clean = |text: &String| match bare_proxy_login(&setting.key, text) {
        Some((_, rest)) => rest.into(),
        None => without_logins(text).unwrap_or_else(|| text.clone()),
    };
    let cleaned = Setting {
        subsection: setting.subsection.as_ref().map(clean),
        value: setting.value.as_ref().map(clean),
        ..setting.clone()
    };
    secrets_of(&cleaned).is_empty().then_some(cleaned)
}
