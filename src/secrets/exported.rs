//! Which of the variables in the person's start files commands may get. An MCP client passes on a
//! secret only when told to, so here a doubt is enough to keep one back.

use super::logins::without_logins;
use super::values::{is_path, looks_random};
use super::variables::{Origin, secrets_of};

const HINTS_IN_NAME: [&str; 7] = ["PASS", "SECRET", "TOKEN", "KEY", "AUTH", "CRED", "WEBHOOK"];
/// curl's ways to give a login.
const LOGIN_OPTIONS: [&str; 3] = ["-u", "--user", "--proxy-user"];

/// `value` without its logins. None if what is left may still be a secret.
pub(crate) fn harmless_part(name: &str, value: &str) -> Option<String> {
    // The keeper needs a proxy's login, and keeps it from confined commands.
    if name.to_ascii_uppercase().ends_with("_PROXY") {
        return Some(value.into());
    }
    let value = without_logins(value).unwrap_or(value.into());
    let hints = |name: &str| {
        HINTS_IN_NAME
            .iter()
            .any(|hint| name.to_ascii_uppercase().contains(hint))
    };
    // Options such as `-Dhttp.proxyPassword=x` have names of their own.
    let inner = value
        .split([' ', ';'])
        .filter_map(|word| word.split_once('='));
    let has_hint = inner
        .chain([(name, &*value)])
        .any(|(name, value)| hints(name) && !is_path(value));
    let mut words = value.split([' ', '=', ';']);
    let is_telling =
        |word| LOGIN_OPTIONS.contains(&word) || (!word.contains('/') && looks_random(word));
    let is_secret =
        has_hint || words.any(is_telling) || !secrets_of(name, &value, Origin::Given).is_empty();
    (!is_secret).then_some(value)
}
