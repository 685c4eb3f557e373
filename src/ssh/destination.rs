//! The `host` argument.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::permissions::{Connection, HostSet};
use crate::text::{clip, excerpt, inert};

const SSH_PORT: u16 = 22;
const MAX_HOST_BYTES: usize = 255;
const MAX_REASON_CHARS: usize = 600;

/// An ssh alias or `[user@]name[:port]`, in which nothing can pass for an option or for shell text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Destination {
    user: Option<String>,
    name: String,
    port: Option<u16>,
}

impl Destination {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::split(text).ok_or_else(|| {
            Code::InvalidArgument.because(format!(
                "`host` is `{}`. Give an ssh alias, user@name or user@name:port, in letters, digits, `.`, `_` and `-` (an IPv6 address in brackets)",
                excerpt(text)
            ))
        })
    }

    /// Whether an entry of `ALLOWED_DOMAINS` names it.
    pub(crate) fn is_among(&self, domains: &[String]) -> bool {
        HostSet(domains.to_vec()).holds(&Connection {
            host: self.name.to_ascii_lowercase(),
            port: self.port.unwrap_or(SSH_PORT),
            private_address: None,
            program: None,
        })
    }

    fn split(text: &str) -> Option<Self> {
        let plain = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && word.len() <= MAX_HOST_BYTES
                && word
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let (user, rest) = match text.split_once('@') {
            Some((user, rest)) => (Some(plain(user).then(|| user.to_owned())?), rest),
            None => (None, text),
        };
        let (name, port) = match rest.strip_prefix('[') {
            Some(rest) => rest
                .split_once(']')
                .filter(|(ip, _)| ip.parse::<std::net::Ipv6Addr>().is_ok())?,
            None => Some(rest.split_at(rest.find(':').unwrap_or(rest.len())))
                .filter(|(name, _)| plain(name))?,
        };
        let port = match port {
            "" => None,
            port => Some(
                port.strip_prefix(':')?
                    .parse()
                    .ok()
                    .filter(|&port| port > 0)?,
            ),
        };
        Some(Self {
            user,
            name: name.to_owned(),
            port,
        })
    }

    pub(super) fn arguments(&self) -> Vec<String> {
        let user = self.user.iter().map(|user| format!("-l{user}"));
        let port = self.port.iter().map(|port| format!("-p{port}"));
        user.chain(port)
            .chain(["--".into(), self.name.clone()])
            .collect()
    }

    /// `said` is what ssh printed.
    pub(crate) fn failure(&self, what: &str, said: &str) -> Error {
        let lines: Vec<_> = said
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        let last = lines[lines.len().saturating_sub(3)..].join(" ");
        let reason = if last.is_empty() {
            "ssh gave no reason".into()
        } else {
            inert(&clip(last.trim_end_matches('.'), MAX_REASON_CHARS))
        };
        let advice = if said.contains("Permission denied") || said.contains("Host key verification")
        {
            "Set up a key, or use start_session, where the person can answer ssh in the pane"
        } else {
            "Nothing is retried; the next call connects anew"
        };
        Code::SshFailed.because(format!("{what} ({self}): {reason}. {advice}"))
    }

    /// A pattern has the form of a host, with `*` and `?`. A user or port that it leaves out may be any.
    pub(crate) fn matches(&self, pattern: &str) -> bool {
        let fits = |pattern: &str, text: &str| {
            let pattern = glob::Pattern::new(&pattern.to_ascii_lowercase());
            pattern.is_ok_and(|pattern| pattern.matches(&text.to_ascii_lowercase()))
        };
        let (user, rest) = pattern.split_once('@').unwrap_or(("*", pattern));
        let (name, port) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((name, port)) => (name, port.strip_prefix(':').unwrap_or("*")),
            None => rest.split_once(':').unwrap_or((rest, "*")),
        };
        let own_port = self.port.map(|port| port.to_string()).unwrap_or_default();
        fits(user, self.user.as_deref().unwrap_or_default())
            && fits(name, &self.name)
            && fits(port, &own_port)
    }
}

impl Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(user) = &self.user {
            write!(f, "{user}@")?;
        }
        if self.name.contains(':') {
            write!(f, "[{}]", self.name)?;
        } else {
            f.write_str(&self.name)?;
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_split_into_separate_arguments() {
        for (text, arguments) in [
            ("box", "-- box"),
            ("me@a.b:22", "-lme -p22 -- a.b"),
            ("[::1]:2", "-p2 -- ::1"),
        ] {
            let host = Destination::parse(text).unwrap();
            assert_eq!(
                (host.arguments().join(" "), host.to_string()),
                (arguments.into(), text.into())
            );
        }
    }

    #[test]
    fn nothing_passes_for_an_option_or_shell_text() {
        for text in [
            "-oProxyCommand=x",
            "-a@b",
            "a@-b",
            "a b",
            "a;b",
            "a$(b)",
            "a@b@c",
            "a:0",
            "a:x",
            "a:",
            "%h",
            "[x]",
            "a\n",
        ] {
            assert_eq!(
                Destination::parse(text).unwrap_err().code,
                Code::InvalidArgument,
                "{text}"
            );
        }
    }

    #[test]
    fn patterns_match_part_by_part() {
        for (pattern, host, expected) in [
            ("*.example", "me@Web.example:2", true),
            ("web*", "web@other", false),
            ("deploy@web?", "deploy@web1", true),
            ("deploy@web?", "root@web1", false),
            ("deploy@web?", "web1", false),
            ("box:22", "box:23", false),
            ("[::1]", "me@[::1]:22", true),
        ] {
            assert_eq!(
                Destination::parse(host).unwrap().matches(pattern),
                expected,
                "{pattern} {host}"
            );
        }
    }
}
