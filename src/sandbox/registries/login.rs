//! A login, and the addresses that it is for.

use std::fmt::{self, Display};
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::HeaderValue;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use rustls::pki_types::ServerName;

use super::tools::Tool;

const HTTPS_PORT: u16 = 443;
/// A longer user name may be the token itself.
const MAX_NAME_BYTES: usize = 19;

/// Every `https://` URL below a path.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::sandbox) struct Place {
    pub(super) host: String,
    pub(super) port: u16,
    /// It ends in a slash.
    pub(super) prefix: String,
}

impl Place {
    /// None unless it is an `https://` URL of another machine. Any program could take a local port.
    pub(super) fn of(url: &Url) -> Option<Self> {
        let host = url.host_str()?.trim_matches(['[', ']']);
        let host = host.trim_end_matches('.');
        let is_local = match host.parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            Err(_) => host == "localhost" || host.ends_with(".localhost"),
        };
        (url.scheme() == "https" && !is_local && ServerName::try_from(host).is_ok()).then(|| Self {
            host: host.into(),
            port: url.port().unwrap_or(HTTPS_PORT),
            prefix: format!("{}/", url.path().trim_end_matches('/')),
        })
    }

    pub(super) fn has_server_of(&self, other: &Self) -> bool {
        self.host == other.host && self.port == other.port
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "https://[{}]", self.host)?,
            false => write!(f, "https://{}", self.host)?,
        }
        if self.port != HTTPS_PORT {
            write!(f, ":{}", self.port)?;
        }
        f.write_str(&self.prefix)
    }
}

/// Whose settings a login is from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// npm's, pnpm's or Yarn's.
    Npm,
    /// pip's or uv's.
    Index,
    /// That file has logins for more than registries.
    Netrc,
}

/// It has no `Debug`, so that it cannot get into a log.
#[derive(Clone)]
pub(in crate::sandbox) struct Secret {
    /// The value of `Authorization`.
    pub(in crate::sandbox) header: HeaderValue,
    /// What a registry could repeat of it.
    pub(super) parts: Vec<String>,
}

impl Secret {
    pub(super) fn bearer(token: &str) -> Option<Self> {
        (!token.is_empty()).then_some(())?;
        Self::new(format!("Bearer {token}"), vec![token.into()])
    }

    pub(super) fn basic(user: &str, password: &str) -> Option<Self> {
        let may_be_token = user.len() > MAX_NAME_BYTES && !user.contains('@');
        (may_be_token || !password.is_empty()).then_some(())?;
        let pair = format!("{user}:{password}");
        let encoded = STANDARD.encode(&pair);
        let mut parts = vec![encoded.clone(), pair, password.into()];
        parts.extend(may_be_token.then(|| user.into()));
        Self::new(format!("Basic {encoded}"), parts)
    }

    /// `pair` is `user:password`, as it is or in base64.
    pub(super) fn pair(pair: &str) -> Option<Self> {
        let pair = decoded(pair).unwrap_or(pair.into());
        let (user, password) = pair.split_once(':')?;
        Self::basic(user, password)
    }

    pub(super) fn in_url(url: &Url) -> Option<Self> {
        let plain = |part| percent_decode_str(part).decode_utf8_lossy();
        Self::basic(&plain(url.username()), &plain(url.password().unwrap_or("")))
    }

    fn new(header: String, mut parts: Vec<String>) -> Option<Self> {
        let mut value = HeaderValue::from_str(&header).ok()?;
        value.set_sensitive(true);
        parts.push(header);
        Some(Self {
            header: value,
            parts,
        })
    }
}

pub(super) fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(base64).ok()?).ok()
}

#[derive(Clone)]
pub(in crate::sandbox) struct Login {
    pub(in crate::sandbox) place: Place,
    pub(in crate::sandbox) secret: Secret,
    pub(super) kind: Kind,
    /// The paths of the registries that the settings name on that server.
    pub(super) registries: Vec<String>,
}

impl Login {
    pub(super) fn is_for(&self, tool: Tool, host: &str, port: u16) -> bool {
        let fits = matches!(
            (tool, self.kind),
            (Tool::Node | Tool::Curl, Kind::Npm)
                | (Tool::Python | Tool::Curl, Kind::Index)
                | (Tool::Python, Kind::Netrc)
        );
        fits && self.place.host == host && self.place.port == port
    }

    /// The one with the longest prefix of `path`, and of those the first.
    pub(in crate::sandbox) fn choose<'a>(logins: &'a [Self], path: &str) -> Option<&'a Self> {
        (logins.iter().rev())
            .filter(|login| path.starts_with(&login.place.prefix))
            .max_by_key(|login| login.place.prefix.len())
    }
}
