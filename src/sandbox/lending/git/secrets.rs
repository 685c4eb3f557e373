//! Finds the secrets with which the person's git logs in, since a remote may repeat them in an error.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// Starts a line on stderr that repeats one of a credential helper's answer.
const MARK: &str = "mcp-wezterm-helper ";
/// A longer user name may be the token itself.
const MAX_NAME_BYTES: usize = 19;

/// A value for `credential.helper` that runs the shell text in `variable`, and marks its answer for
/// [`from_helpers`]. Its own messages are dropped, since they could hold any secret. It is never told
/// to erase, so that an agent's failed fetch cannot log the person out.
pub(super) fn watched_helper(variable: &str) -> String {
    let run = format!(r#"eval "${variable} $1" 2>/dev/null"#);
    let repeat = format!(
        r#"while IFS= read -r line; [ -n "$line" ]; do printf '\n{MARK}%s\n' "$line" >&2; printf '%s\n' "$line"; done"#
    );
    format!("!f() {{ case $1 in get) {run} | {repeat};; store) {run};; esac; }}; f")
}

pub(super) fn from_helpers(stderr: &str) -> impl Iterator<Item = &str> {
    stderr.lines().filter_map(
        |line| match line.strip_prefix(MARK)?.trim_end().split_once('=')? {
            ("password" | "credential" | "oauth_refresh_token", secret) => Some(secret),
            ("username", name) if name.len() > MAX_NAME_BYTES && !name.contains('@') => Some(name),
            _ => None,
        },
    )
}

/// `header` is a value of `http.extraHeader`.
pub(super) fn from_header(header: &str) -> Vec<String> {
    let value = header.split_once(':').map_or("", |(_, value)| value);
    let token = value.split_whitespace().last().unwrap_or_default();
    let pair = STANDARD.decode(token).ok();
    let pair = pair.and_then(|bytes| String::from_utf8(bytes).ok());
    let password = pair.as_deref().and_then(|pair| pair.split_once(':'));
    let password = password.map(|(_, password)| password);
    password
        .into_iter()
        .chain([token])
        .map(Into::into)
        .collect()
}

/// The passwords in a `.netrc` that may be sent to `host`.
pub(super) fn from_netrc(text: &str, host: &str) -> Vec<String> {
    let mut words = text.split_whitespace().map(|word| word.trim_matches('"'));
    let (mut applies, mut passwords) = (false, Vec::new());
    while let Some(word) = words.next() {
        match word {
            "default" => applies = true,
            "machine" => applies = words.next().is_some_and(|it| it.eq_ignore_ascii_case(host)),
            "password" => passwords.extend(words.next().filter(|_| applies).map(String::from)),
            _ => {}
        }
    }
    passwords
}
