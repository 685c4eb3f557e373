//! The person's own proxy, as the keeper's variables name it.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper::http::uri::Authority;
use hyper_util::client::proxy::matcher::Matcher;

use super::addresses::{self, is_loopback, plain_host, with_port};

/// What curl and most others assume where a proxy's URL has no port.
const USUAL_PORTS: [u16; 3] = [80, 443, CURL_PORT];
const CURL_PORT: u16 = 1080;

#[derive(Clone, Copy)]
pub(super) enum Scheme {
    Http,
    /// A tunnel, whatever goes through it.
    Https,
}

/// A proxy to go through.
pub(super) struct Hop {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) credentials: Option<HeaderValue>,
}

pub(super) struct Upstream {
    matcher: Matcher,
    no_proxy: String,
    /// Every variable that names a proxy, such as `npm_config_proxy` too, and their values.
    names: Vec<String>,
    urls: Vec<String>,
    loopback_ports: OnceLock<Vec<u16>>,
}

/// A proxy that a program's own settings name. The keeper's proxy answers in its place, and goes
/// through it to the hosts that are allowed.
pub(super) struct NamedProxy {
    host: String,
    port: u16,
    pub(super) upstream: Arc<Upstream>,
}

impl NamedProxy {
    /// `name` is what `address` stands for, if that is a placeholder.
    pub(super) fn is_at(&self, name: Option<&str>, address: IpAddr, port: u16) -> bool {
        port == self.port
            && (name == Some(&self.host) || addresses::known(&self.host).contains(&address))
    }
}

impl Upstream {
    /// `url` is read as curl reads it. None unless it is an `http://` proxy.
    pub(super) fn named_proxy(&self, url: &str) -> Option<NamedProxy> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let authority: Authority = rest.trim_end_matches('/').parse().ok()?;
        let (port, url) = match authority.port_u16() {
            Some(port) => (port, format!("http://{authority}")),
            None => (CURL_PORT, format!("http://{authority}:{CURL_PORT}")),
        };
        let variables = [
            ("all_proxy".into(), url),
            ("no_proxy".into(), self.no_proxy.clone()),
        ];
        Some(NamedProxy {
            host: plain_host(authority.host()).filter(|_| scheme == "http")?,
            port,
            upstream: Arc::new(Self::new(variables.into_iter())),
        })
    }

    pub(super) fn from_environment() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::new(std::env::vars_os().filter_map(text))
    }

    pub(super) fn new(variables: impl Iterator<Item = (String, String)>) -> Self {
        let ends_with = |name: &str, end| name.to_ascii_lowercase().ends_with(end);
        let mut set: Vec<_> = variables
            .filter(|(name, value)| ends_with(name, "_proxy") && !value.is_empty())
            .collect();
        // Lower case comes last in this order, and wins, as it does for curl.
        set.sort();
        let value = |wanted: &str| {
            let found = (set.iter()).rfind(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.clone()).unwrap_or_default()
        };
        let matcher = Matcher::builder()
            .all(value("all_proxy"))
            .http(value("http_proxy"))
            .https(value("https_proxy"))
            .no(value("no_proxy"))
            .build();
        let no_proxy = value("no_proxy");
        let (names, urls) = (set.into_iter())
            .filter(|(name, value)| !ends_with(name, "no_proxy") && value.contains(':'))
            .unzip();
        Self {
            matcher,
            no_proxy,
            names,
            urls,
            loopback_ports: OnceLock::new(),
        }
    }

    pub(super) fn variables(&self) -> &[String] {
        &self.names
    }

    pub(super) fn is_on_loopback(&self, port: u16) -> bool {
        let ports_of = |url: &String| {
            let url: Uri = url.parse().ok()?;
            let found = addresses::known(&plain_host(url.host()?)?);
            let ports = url.port_u16().map_or(USUAL_PORTS.into(), |port| vec![port]);
            found.into_iter().any(is_loopback).then_some(ports)
        };
        let find = || self.urls.iter().filter_map(ports_of).flatten().collect();
        self.loopback_ports.get_or_init(find).contains(&port)
    }

    /// None where the person's variables say to connect directly.
    pub(super) fn hop(&self, scheme: Scheme, host: &str, port: u16) -> io::Result<Option<Hop>> {
        let scheme = match scheme {
            Scheme::Http => "http",
            Scheme::Https => "https",
        };
        let target = format!("{scheme}://{}", with_port(host, port));
        let target = target.parse().map_err(io::Error::other)?;
        let Some(proxy) = self.matcher.intercept(&target) else {
            return Ok(None);
        };
        let url = proxy.uri();
        match (url.scheme_str(), url.host().and_then(plain_host)) {
            (Some("http"), Some(host)) => Ok(Some(Hop {
                host,
                port: url.port_u16().unwrap_or(80),
                credentials: proxy.basic_auth().cloned(),
            })),
            _ => Err(io::Error::other(
                "the person's own proxy is not an http:// one, the only kind that the sandbox can go through. They can name such a one in HTTPS_PROXY and HTTP_PROXY, or set NETWORK: any",
            )),
        }
    }
}
