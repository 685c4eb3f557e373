//! The hosts that a command's arguments name.

use std::net::IpAddr;

use super::expand::{Arg, Shape};
use super::names::{is_number, listed};

/// What `dig` takes besides names. Its other `+` options can add to the name that is sent.
const QUERY_WORDS: &str = "a aaaa any caa cname mx ns ptr soa srv txt in +short +noall +answer \
    +authority +stats +nocmd +nocomments +tcp +dnssec +norecurse +multiline";

pub enum Host {
    /// The port is 0 where there is none.
    Named(String, u16),
    Unknown,
}

impl Host {
    /// Only a plain authority is read, since programs differ on where an odd one ends.
    pub fn of_url(url: &Arg) -> Self {
        let (scheme, rest) = match url.text.split_once("://") {
            Some((scheme, rest)) if scheme.bytes().all(|b| b.is_ascii_alphabetic()) => {
                (scheme, rest)
            }
            _ => ("http", url.text.as_str()),
        };
        let authority = rest.split('/').next().unwrap_or_default();
        let (user, address) = authority.split_once('@').unwrap_or(("", authority));
        let (name, port) = match address.rsplit_once(':') {
            Some((name, port)) if is_number(port) => (name, port.parse().ok()),
            _ if scheme.eq_ignore_ascii_case("https") => (address, Some(443)),
            _ => (address, Some(80)),
        };
        let bracketed = name.strip_prefix('[').and_then(|n| n.strip_suffix(']'));
        let name = match bracketed {
            Some(inside) => Some(inside).filter(|inside| inside.parse::<IpAddr>().is_ok()),
            None => Some(name).filter(|name| is_plain(name)),
        };
        let is_sure = url.shape != Shape::Anything && user.split(':').all(is_plain);
        match (name, port) {
            (Some(name), Some(port)) if is_sure => Self::Named(name.into(), port),
            _ => Self::Unknown,
        }
    }

    /// An operand of `ping` or `dig`. None if it is no host.
    pub fn of_operand(operand: &Arg) -> Option<Self> {
        let Some(word) = operand.exact() else {
            return Some(Self::Unknown);
        };
        let name = word.trim_start_matches('@');
        if listed(QUERY_WORDS, &word.to_ascii_lowercase()) {
            None
        } else if is_plain(name) || name.parse::<IpAddr>().is_ok() {
            Some(Self::Named(name.into(), 0))
        } else {
            Some(Self::Unknown)
        }
    }
}

fn is_plain(name: &str) -> bool {
    name.bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
}

pub fn is_loopback(name: &str) -> bool {
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_own)
}
