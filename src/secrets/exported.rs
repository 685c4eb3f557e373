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
    let capitals = name.to_ascii_uppercase();
    // The keeper needs a proxy's login, and keeps it from confined commands.
    if capitals.ends_with("_PROXY") {
        return Some(value.into());
    }
    let value = without_logins(value).unwrap_or(value.into());
    let has_hint = HINTS_IN_NAME.iter().any(|hint| capitals.contains(hint)) && !is_path(&value);
    let mut words = value.split([' ', '=', ';']);
    let is_telling =
        |word| LOGIN_OPTIONS.contains(&word) || (!word.contains('/') && looks_random(word));
    let is_secret =
        has_hint || words.any(is_telling) || !secrets_of(name, &value, Origin::Given).is_empty();
    (!is_secret).then_some(value)
}
