//! The matcher for `ALLOWED_DOMAINS`.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::grant::Connection;
use super::paths::{MAX_NAME_BYTES, is_pattern, name_matches};

/// Each pattern is a host name or an address with `*` and `?`, and may end in `:port`. An IPv6
/// address with a port goes in brackets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostSet(pub(crate) Vec<String>);

impl HostSet {
    /// Whether an entry opens this port of this machine, by any of loopback's usual names.
    pub(crate) fn holds_local_port(&self, port: u16) -> bool {
        ["localhost", "127.0.0.1", "::1"].into_iter().any(|host| {
            self.holds(&Connection {
                host: host.into(),
                port,
                private_address: Some(std::net::Ipv4Addr::LOCALHOST.into()),
                program: None,
            })
        })
    }

    /// Anyone can point a name that fits a wildcard at a private address. So a private address
    /// takes an exact entry, or a pattern of addresses such as `10.0.*`.
    pub(crate) fn holds(&self, to: &Connection) -> bool {
        let is_address = to.host.parse::<IpAddr>().is_ok();
        let covers_private = |pattern: &str| {
            !is_pattern(pattern.trim_end_matches(":*"))
                || (is_address && !pattern.starts_with(['*', '?']))
        };
        self.0.iter().any(|pattern| {
            matches(pattern, to) && (to.private_address.is_none() || covers_private(pattern))
        })
    }
}

fn matches(pattern: &str, to: &Connection) -> bool {
    let (name, only_port) = match pattern.rsplit_once(':') {
        Some((name, port)) if name.ends_with(']') || !name.contains(':') => (name, Some(port)),
        _ => (pattern, None),
    };
    let plain = |name: &str| {
        name.trim_matches(['[', ']'])
            .trim_end_matches('.')
            .to_ascii_lowercase()
    };
    // A name that is too long to compare would count as a match, which here would allow it.
    name.len().max(to.host.len()) <= MAX_NAME_BYTES
        && only_port.is_none_or(|only| only == "*" || only == to.port.to_string())
        && name_matches(&plain(name), &plain(&to.host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_neither_a_private_address_nor_an_overlong_name() {
        let set = HostSet(vec!["*.example:443".into(), "db.test".into()]);
        let holds = |host: &str, port, private: Option<&str>| {
            set.holds(&Connection {
                program: None,
                host: host.into(),
                port,
                private_address: private.map(|address| address.parse().unwrap()),
            })
        };
        assert!(holds("A.example.", 443, None) && !holds("a.example", 80, None));
        assert!(holds("db.test", 1, Some("10.0.0.1")));
        assert!(!holds("a.example", 443, Some("10.0.0.1")));
        assert!(!holds(&"a".repeat(300), 443, None));
    }
}
