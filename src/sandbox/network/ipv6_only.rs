//! Tells that a command has failed because it insists on IPv6. Placeholders and the proxy have IPv4
//! addresses, so such a program finds no address that it would use.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::addresses::PROXIES;

const MAX_NAMES: usize = 256;
/// curl says only this much when it has had no address to try.
const CURL_TRIED_NOTHING: [&str; 2] = [
    "curl: (7) Couldn't connect to server",
    "curl: (7) Could not connect to server",
];
const WAY: &str =
    "To go on, let the program use IPv4, as by leaving out `-6`. It then reaches IPv6 hosts too";

/// What one command has done.
#[derive(Default)]
struct Seen {
    /// The first name whose IPv6 address was asked for.
    as_ipv6: Option<String>,
    as_ipv4: HashSet<String>,
    has_connected: bool,
}

#[derive(Default)]
pub(super) struct Ipv6Signs(Mutex<Seen>);

impl Ipv6Signs {
    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_ipv4_query(&self, name: &str) {
        let mut seen = self.lock();
        if seen.as_ipv4.len() < MAX_NAMES || seen.as_ipv6.as_deref() == Some(name) {
            seen.as_ipv4.insert(name.into());
        }
    }

    pub(super) fn note_ipv6_query(&self, name: &str) {
        let mut seen = self.lock();
        // With a full list, it could not be told whether the other query has come.
        if seen.as_ipv4.len() < MAX_NAMES {
            seen.as_ipv6.get_or_insert_with(|| name.into());
        }
    }

    /// To anything but the resolver.
    pub(super) fn note_connection(&self) {
        self.lock().has_connected = true;
    }

    pub(super) fn clear(&self) {
        *self.lock() = Seen::default();
    }

    /// The note for `command`, should it have failed with this output.
    pub(super) fn take(&self, command: &str, has_failed: bool, output: &str) -> Option<String> {
        let seen = std::mem::take(&mut *self.lock());
        has_failed.then_some(())?;
        if let Some(name) = seen.as_ipv6.filter(|name| !seen.as_ipv4.contains(name)) {
            return Some(format!(
                "{name} was looked up for IPv6 only, and the sandbox gives names IPv4 addresses. {WAY}"
            ));
        }
        let proxy = PROXIES.to_string();
        let misses_proxy = |line: &str| line.contains(&proxy) && line.contains(" resolve ");
        let has_tried_nothing = CURL_TRIED_NOTHING.iter().any(|it| output.contains(it));
        let insists = output.lines().any(misses_proxy)
            || (has_tried_nothing && !seen.has_connected)
            || (asks_for_ipv6(command) && (has_tried_nothing || !seen.has_connected));
        insists.then(|| {
            format!("a program seems to use IPv6 only, and the sandbox gives names and its proxy IPv4 addresses. {WAY}")
        })
    }
}

/// Whether `command` gives curl or wget that option, beside a URL with a name.
fn asks_for_ipv6(command: &str) -> bool {
    let is_option = |word: &str| {
        let letters = word.strip_prefix('-').unwrap_or_default();
        ["--ipv6", "--inet6-only"].contains(&word)
            || (letters.contains('6') && letters.chars().all(|c| c == '6' || c.is_alphabetic()))
    };
    command.split([';', '|', '&', '\n', '(']).any(|part| {
        let is_other = |word: &&str| !matches!(word.rsplit('/').next(), Some("curl" | "wget"));
        !part.contains("://[") && part.split_whitespace().skip_while(is_other).any(is_option)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_option_counts_only_where_curl_or_wget_gets_it() {
        for (command, expected) in [
            ("x=$(/usr/bin/curl -fsS6 h.test)", true),
            ("wget --inet6-only h.test", true),
            ("curl h.test | head -6", false),
            ("curl -m60 h.test", false),
            ("curl -6 http://[::1]/", false),
        ] {
            assert_eq!(asks_for_ipv6(command), expected, "{command}");
        }
    }
}
