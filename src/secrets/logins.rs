//! The logins in URLs.

use std::ops::Range;

use super::values::{is_blank, is_reference, looks_random};

const MAX_LOGIN_BYTES: usize = 4096;

/// A login that holds a secret.
pub(super) struct Login {
    /// From after the `://` to after the `@`.
    whole: Range<usize>,
    /// The password, or a token in the user's place, or both.
    pub(super) secret: Range<usize>,
}

pub(super) fn find(text: &str) -> impl Iterator<Item = Login> {
    let starts = text.match_indices("://").map(|(at, mark)| at + mark.len());
    starts.filter_map(|start| {
        let rest = &text[start..text.floor_char_boundary(start + MAX_LOGIN_BYTES)];
        let ends_url = |c: char| c.is_whitespace() || c == '"' || c == '\'';
        let url = rest.split(ends_url).next()?;
        let login = &url[..login_length(url)?];
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let end = start + login.len();
        let secret = if looks_random(user) {
            start..end
        } else if is_reference(password) || is_blank(password) {
            return None;
        } else {
            end - password.len()..end
        };
        let whole = start..end + 1;
        Some(Login { whole, secret })
    })
}

/// People leave `@` and `/` in a password unescaped.
fn login_length(url: &str) -> Option<usize> {
    let authority = url.split('/').next()?;
    let host = authority.split(['?', '#', ',']).next()?;
    let (name, after) = host.split_once(':').unwrap_or((host, ""));
    let is_port = after.bytes().all(|b| b.is_ascii_digit()) || after.starts_with(['$', '{']);
    if !host.contains('@') && (is_port || name.starts_with('[')) {
        return None;
    }
    let before_next_url = || url.split("://").next()?.find('@');
    authority.rfind('@').or_else(before_next_url)
}

/// `text` with no logins in its URLs, if it had any. A user's name alone stays.
pub(crate) fn without_logins(text: &str) -> Option<String> {
    let (mut out, mut at) = (String::new(), 0);
    for Login { whole, .. } in find(text) {
        out.push_str(&text[at..whole.start.max(at)]);
        at = whole.end.max(at);
    }
    (at > 0).then(|| out + &text[at..])
}
