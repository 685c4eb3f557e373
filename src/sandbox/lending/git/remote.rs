//! The URLs for which a login is lent. An agent chooses them, and the person's git and ssh are given them.

use std::net::{IpAddr, Ipv6Addr};

use percent_encoding::percent_decode_str;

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

/// git decodes a URL for ssh and for credential helpers, and a server decodes its path.
fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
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
            && !decoded(url).contains(char::is_control)
            && !(is_https && decoded(path).split(['/', '\\']).any(|name| name == ".."));
        is_plain.then(|| Self {
            url: url.into(),
            is_https,
            host: host.to_ascii_lowercase(),
            port,
        })
    }

    /// A project's own tests start such servers, and the person has no login for those.
    pub(super) fn is_on_this_machine(&self) -> bool {
        // This reads `127.1` as ssh and curl do.
        let url = reqwest::Url::parse(&format!("https://{}", self.host)).ok();
        let host = url.as_ref().and_then(reqwest::Url::host_str);
        let host = host.unwrap_or(&self.host).trim_end_matches('.');
        let address = host.parse().map(|ip: IpAddr| ip.to_canonical());
        host == "localhost"
            || host.ends_with(".localhost")
            || address.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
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
            "https://code.test/app/%2e%2E/other",
            "https://x%0dhost%3dcode.test@other.test/app",
        ] {
            assert!(Remote::parse(url).is_none(), "{url}");
        }
    }

    #[test]
    fn each_spelling_of_this_machine_is_known() {
        let is_local = |host| {
            Remote::parse(&format!("ssh://{host}/app"))
                .unwrap()
                .is_on_this_machine()
        };
        for host in [
            "LocalHost.",
            "a.localhost",
            "127.1",
            "0x7f000001",
            "0.0.0.0",
            "[::1]",
            "[::ffff:127.0.0.1]",
        ] {
            assert!(is_local(host), "{host}");
        }
        assert!(
            !["code.test", "work", "203.0.113.22", "[2001:db8::7]"]
                .into_iter()
                .any(is_local)
        );
    }
}
