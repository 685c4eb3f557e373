//! The URLs for which a login is lent. An agent chooses them, and the person's git and ssh are given them.

use std::net::{IpAddr, Ipv6Addr};

use crate::secrets::{mask_shapes, without_logins};

const MAX_URL_BYTES: usize = 512;
const HTTPS_PORT: u16 = 443;

/// It names a host and a path, in characters that mean nothing to a shell, and holds no secret.
#[derive(Clone)]
pub(super) struct Remote {
    pub(super) url: String,
    pub(super) is_https: bool,
    /// In lower case. For ssh it may be an alias.
    pub(super) host: String,
    /// It means something only for https.
    pub(super) port: u16,
}

fn is_word(text: &str, marks: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_plain)
}

impl Remote {
    /// Takes `https://[USER@]HOST[:PORT]/PATH`, the same with `ssh://`, and `[USER@]HOST:PATH`.
    pub(super) fn parse(url: &str) -> Option<Self> {
        if url.len() > MAX_URL_BYTES || without_logins(url).is_some() || mask_shapes(url) != url {
            return None;
        }
        let (scheme, (authority, path)) = match url.split_once("://") {
            Some((scheme @ ("https" | "ssh"), rest)) => (scheme, rest.split_once('/')?),
            Some(_) => return None,
            None => {
                let after_address = url.find(']').unwrap_or(0);
                let colon = after_address + url[after_address..].find(':')?;
                ("", (&url[..colon], &url[colon + 1..]))
            }
        };
        let (user, place) = authority.rsplit_once('@').unwrap_or(("git", authority));
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) if is_word(port, "") => (host, port.parse().ok()?),
            Some(_) => return None,
            None => (place, HTTPS_PORT),
        };
        let host = match host
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(address) => address.parse::<Ipv6Addr>().ok().map(|_| address)?,
            None => is_word(host, "._-").then_some(host)?,
        };
        let is_https = scheme == "https";
        let is_plain = is_word(user, if is_https { "._-+%" } else { "._-+@" })
            && is_word(path, "/._-~+=@,% ")
            && !(is_https && path.split('/').any(|name| name == ".."));
        is_plain.then(|| Self {
            url: url.into(),
            is_https,
            host: host.to_ascii_lowercase(),
            port,
        })
    }

    /// A project's own tests start such servers, and the person has no login for those.
    pub(super) fn is_on_this_machine(&self) -> bool {
        self.host == "localhost"
            || self.host.ends_with(".localhost")
            || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_host_and_path_is_a_remote() {
        for (url, host) in [
            ("git@code.test:team/app.git", "code.test"),
            ("work:/srv/app", "work"),
            ("git@[2001:db8::7]:~bob/app", "2001:db8::7"),
            ("ssh://git@code.test:2222/~/app", "code.test"),
            ("https://bob@Code.test:8443/a%20b/app", "code.test"),
        ] {
            assert_eq!(
                Remote::parse(url).map(|it| it.host).as_deref(),
                Some(host),
                "{url}"
            );
        }
        for url in [
            "ext::sh",
            "fd::7",
            "/srv/app",
            "./a:b",
            "file:///srv/app",
            "http://code.test/app",
            "-oProxyCommand=x:app",
            "-x@code.test:app",
            "ssh://-x/app",
            "ssh://%2dx@code.test/app",
            "code.test:-x",
            "a;b:app",
            "$(x)@code.test:app",
            "code.test:app\n",
            "https://bob:hunter2hunter2@code.test/app",
            "https://code.test/app/../other",
            "https://code.test/app?x",
        ] {
            assert!(Remote::parse(url).is_none(), "{url}");
        }
    }
}
