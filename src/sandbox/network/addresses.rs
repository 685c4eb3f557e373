//! Kinds of address, and the names that are known without asking a name server.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// Every keeper's proxy listens here, on a port of its own, so each can tell the others' from a dev server.
pub(super) const PROXIES: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 77, 87, 1));
const HOSTS_FILE: &str = "/etc/hosts";
const MAX_NAME_BYTES: usize = 253;

/// An IPv4 address in IPv6's clothing is judged as what it is.
pub(super) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

/// The kernel takes the unspecified address to mean loopback.
pub(super) fn is_loopback(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

/// The address, if it is this machine or its surroundings rather than the internet.
pub(super) fn private(address: IpAddr) -> Option<IpAddr> {
    let is_private = match address {
        IpAddr::V4(v4) => {
            // 100.64.0.0/10, which carriers, VPNs and some clouds use.
            let is_shared = matches!(v4.octets(), [100, 64..128, ..]);
            v4.is_private() || v4.is_link_local() || is_shared
        }
        IpAddr::V6(v6) => v6.is_unique_local() || v6.is_unicast_link_local(),
    };
    (is_private || is_loopback(address)).then_some(address)
}

/// A URL's host in the one spelling that is judged, shown and stored. None if it is no host.
pub(super) fn plain_host(host: &str) -> Option<String> {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.');
    if let Ok(address) = host.parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    ((1..=MAX_NAME_BYTES).contains(&host.len()) && host.bytes().all(is_plain))
        .then(|| host.to_ascii_lowercase())
}

pub(super) fn with_port(host: &str, port: u16) -> String {
    if host.contains(':') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

/// The addresses of a host that means loopback on every machine.
pub(super) fn of_loopback_host(host: &str) -> Option<Vec<IpAddr>> {
    if host == "localhost" || host.ends_with(".localhost") {
        return Some(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let address = host.parse().ok().filter(|address| is_loopback(*address))?;
    Some(vec![address])
}

/// What `host` stands for, as far as that can be told without sending it anywhere.
pub(super) fn known(host: &str) -> Vec<IpAddr> {
    if let Ok(address) = host.parse() {
        return vec![address];
    }
    of_loopback_host(host).unwrap_or_else(|| {
        let hosts = std::fs::read(HOSTS_FILE).unwrap_or_default();
        listed(&String::from_utf8_lossy(&hosts), host)
    })
}

pub(super) fn listed(hosts_file: &str, host: &str) -> Vec<IpAddr> {
    let address_in = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = words.next()?;
        words.find(|name| name.eq_ignore_ascii_case(host))?;
        Some(address.parse::<IpAddr>().ok()?.to_canonical())
    };
    hosts_file.lines().filter_map(address_in).collect()
}
