//! Which requests only read.

use hyper::header::HeaderValue;
use hyper::{Method, Uri};
use percent_encoding::percent_decode_str;

use super::login::{Login, decoded};
use crate::sandbox::scrub::PLACEHOLDER;

/// npm, pnpm and Yarn post the names of packages there, and get the known flaws of those.
const AUDITS: [&str; 3] = [
    "-/npm/v1/security/advisories/bulk",
    "-/npm/v1/security/audits/quick",
    "-/npm/v1/security/audits",
];
/// Registries hand out or list logins at these.
const ABOUT_LOGINS: [&str; 4] = [
    "/-/npm/v1/tokens",
    "/api/npm/auth",
    "/api/security/",
    "/access/api/",
];
/// Servers behind one another may each decode a path.
const MAX_DECODINGS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sandbox) enum Purpose {
    Read,
    /// It only reads, but has a body.
    Audit,
    Write,
}

/// What a request below the login's prefix does. An error is a clause that says why it gets no login.
pub(in crate::sandbox) fn purpose(
    login: &Login,
    method: &Method,
    url: &Uri,
) -> Result<Purpose, &'static str> {
    let unclear = "its address could be read in more than one way";
    let path = plain(url.path()).ok_or(unclear)?;
    let parts = path
        .split(['/', '\\'])
        .map(|part| part.split(';').next().unwrap_or(part));
    let parts: Vec<_> = parts
        .map(str::trim)
        .filter(|part| !["", "."].contains(part))
        .collect();
    // Some servers take the method from there.
    let names_method =
        plain(url.query().unwrap_or("")).is_none_or(|query| query.contains("method"));
    if names_method
        || parts
            .iter()
            .any(|part| part.bytes().all(|byte| byte == b'.'))
    {
        return Err(unclear);
    }
    let path = format!("/{}/", parts.join("/"));
    if ABOUT_LOGINS.iter().any(|known| path.contains(known)) {
        return Err("the registry hands out logins there");
    }
    let base = AUDITS.iter().find_map(|end| url.path().strip_suffix(end));
    match (method, base) {
        (&Method::GET | &Method::HEAD, _) => Ok(Purpose::Read),
        (&Method::POST, Some(base)) => {
            let mut known = login.registries.iter().chain([&login.place.prefix]);
            (url.query().is_none() && known.any(|path| path == base))
                .then_some(Purpose::Audit)
                .ok_or("the person's settings name no registry at that path")
        }
        (&Method::PUT | &Method::POST | &Method::PATCH | &Method::DELETE, _) => Ok(Purpose::Write),
        _ => Err("package tools do not use its method"),
    }
}

/// In lower case and fully decoded. None if it has a control character, or does not come to rest.
fn plain(text: &str) -> Option<String> {
    let mut text = text.to_owned();
    for _ in 0..MAX_DECODINGS {
        let next = percent_decode_str(&text).decode_utf8().ok()?.into_owned();
        if next == text {
            return (!text.contains(char::is_control)).then(|| text.to_lowercase());
        }
        text = next;
    }
    None
}

/// The token or password in an `Authorization` header.
fn secret_in(header: &HeaderValue) -> String {
    let text = String::from_utf8_lossy(header.as_bytes());
    let (scheme, value) = text.split_once(' ').unwrap_or((&text, ""));
    let pair = decoded(value).filter(|_| scheme.eq_ignore_ascii_case("basic"));
    match pair {
        Some(pair) => pair.split_once(':').map_or(&*pair, |(_, last)| last).into(),
        None => value.trim().into(),
    }
}

pub(in crate::sandbox) fn is_placeholder(header: &HeaderValue) -> bool {
    secret_in(header) == PLACEHOLDER
}

/// False for what a tool sends whose token has been hidden from it.
pub(in crate::sandbox) fn has_own_login(header: &HeaderValue) -> bool {
    let secret = secret_in(header);
    !["", "undefined", PLACEHOLDER].contains(&&*secret) && !secret.starts_with(['$', '*'])
}
