//! The way for a request that the keeper itself sends on a command's behalf.

use std::net::{SocketAddr, ToSocketAddrs};

use hyper::header::HeaderValue;

use super::Network;
use super::addresses::{is_loopback, of_loopback_host, plain_host, with_port};
use super::gate::Route;
use super::upstream::{Scheme, Upstream};

pub(in crate::sandbox) enum Way {
    Direct(Vec<SocketAddr>),
    /// The URL of the person's proxy, and their login to it.
    Through(String, Option<HeaderValue>),
}

/// None unless `host` is another machine, which a command can reach without a question. `network` is None
/// under `NETWORK: any`. `named_proxy` takes the place of the person's variables, and is empty for no proxy.
pub(in crate::sandbox) fn way_to(
    network: Option<&Network>,
    named_proxy: Option<&str>,
    is_https: bool,
    (host, port): (&str, u16),
) -> Option<Way> {
    let host = plain_host(host).filter(|it| of_loopback_host(it).is_none())?;
    let scheme = if is_https {
        Scheme::Https
    } else {
        Scheme::Http
    };
    let usual = network.map_or_else(
        || Upstream::from_environment().into(),
        |it| it.gate.upstream.clone(),
    );
    let upstream = match named_proxy {
        None => usual,
        Some("") => Upstream::new(std::iter::empty()).into(),
        Some(url) => usual.named_proxy(url)?.upstream,
    };
    let route = match network {
        Some(network) => (network.gate).allowed_route(&upstream, scheme, &host, port)?,
        None => match upstream.hop(scheme, &host, port).ok()? {
            Some(hop) => Route::Through(hop),
            None => Route::Direct((&*host, port).to_socket_addrs().ok()?.collect()),
        },
    };
    match route {
        Route::Through(hop) => {
            let url = format!("http://{}", with_port(&hop.host, hop.port));
            Some(Way::Through(url, hop.credentials))
        }
        Route::Direct(addresses) => {
            // A command can be the server there.
            let is_own = |it: &SocketAddr| {
                let address = it.ip().to_canonical();
                is_loopback(address) || address.is_unspecified()
            };
            (!addresses.is_empty() && !addresses.iter().any(is_own))
                .then_some(Way::Direct(addresses))
        }
    }
}
