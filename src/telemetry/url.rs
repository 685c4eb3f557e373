//! A collector's address, split so that its credentials cannot be printed by accident.

use std::fmt;

use base64::Engine;
use hyper::Uri;
use hyper::header::HeaderValue;

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

pub(crate) struct Url {
    pub(super) secure: bool,
    /// A name or an address, without the brackets that IPv6 has in a URL.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// The host and port as they were written.
    pub(super) authority: String,
    pub(super) path: String,
    /// Empty, or starts with `?`. Some services take their key here.
    pub(super) query: String,
    /// The `Authorization` header that `user:password@` stands for.
    pub(super) authorization: Option<HeaderValue>,
}

impl Url {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let (secure, default_port) = match uri.scheme_str()? {
            "http" => (false, HTTP_PORT),
            "https" => (true, HTTPS_PORT),
            _ => return None,
        };
        let whole = uri.authority()?.as_str();
        let (authorization, authority) = match whole.rsplit_once('@') {
            Some((credentials, authority)) => (Some(basic(credentials)?), authority),
            None => (None, whole),
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        // `Uri` reads a port that is out of range as no port at all.
        let port = match authority.strip_prefix(host)? {
            "" => default_port,
            port => port.strip_prefix(':')?.parse().ok()?,
        };
        Some(Self {
            secure,
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            authority: authority.to_owned(),
            path: uri.path().to_owned(),
            query: uri.query().map(|q| format!("?{q}")).unwrap_or_default(),
            authorization,
        })
    }

    pub(super) fn origin(&self) -> String {
        let scheme = if self.secure { "https" } else { "http" };
        format!("{scheme}://{}", self.authority)
    }
}

/// Leaves out the user, the password and the query.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path)
    }
}

fn basic(credentials: &str) -> Option<HeaderValue> {
    let mut plain: Vec<u8> = percent_encoding::percent_decode_str(credentials).collect();
    if !credentials.contains(':') {
        plain.push(b':');
    }
    let encoded = base64::engine::general_purpose::STANDARD.encode(plain);
    format!("Basic {encoded}").try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_become_a_header_and_are_never_shown() {
        let url = Url::parse("https://me:p%40ss@example.test/in?key=secret").unwrap();
        assert_eq!(url.to_string(), "https://example.test/in");
        assert_eq!(url.port, 443);
        assert_eq!(url.authorization.unwrap(), "Basic bWU6cEBzcw==");
    }

    #[test]
    fn an_ipv6_host_loses_its_brackets() {
        let url = Url::parse("http://[::1]:4318").unwrap();
        assert_eq!((url.host.as_str(), url.port), ("::1", 4318));
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["a:4318", "ftp://a", "http://:1", "http://a:99999", "a b"] {
            assert!(Url::parse(text).is_none(), "{text}");
        }
    }
}
