//! The calls that Chromium makes to its maker by itself, for updates, the time, and forms that it sees.
//!
//! Nobody has asked for them, so the person is not asked about them either. They are refused unless
//! their host is allowed already, and the browser does without. This only ever takes a way out away,
//! so it does not matter that any program can pass for a browser.

use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::Pid;

/// No page loads anything from these. Those that pages use too, such as accounts.google.com, are asked about.
const SERVICES: &str = "update.googleapis.com clients2.google.com clients2.googleusercontent.com \
    redirector.gvt1.com edgedl.me.gvt1.com content-autofill.googleapis.com clientservices.googleapis.com \
    optimizationguide-pa.googleapis.com safebrowsing.googleapis.com safebrowsingohttpgateway.googleapis.com \
    passwordsleakcheck-pa.googleapis.com android.clients.google.com mtalk.google.com";
/// An argument of the process that makes the connections of Chromium, and of all that is built on it.
const NETWORK_PROCESS: &[u8] = b"--utility-sub-type=network.mojom.NetworkService";
/// Chromium asks for a route to this address, to learn whether the machine has IPv6. It sends nothing.
pub(super) const ROUTE_PROBE: SocketAddr = SocketAddr::new(
    IpAddr::V6(Ipv6Addr::new(0x2001, 0x4860, 0x4860, 0, 0, 0, 0, 0x8888)),
    443,
);
const MAX_COMMAND_BYTES: u64 = 4096;
const MAX_KEPT: usize = 32;

pub(super) const WHY: &str = "the browser calls that host by itself, so the person is not asked";

pub(super) fn is_browser(thread: Pid) -> bool {
    let mut words = Vec::new();
    File::open(format!("/proc/{}/cmdline", thread.as_raw_pid()))
        .and_then(|file| file.take(MAX_COMMAND_BYTES).read_to_end(&mut words))
        .is_ok_and(|_| memchr::memmem::find(&words, NETWORK_PROCESS).is_some())
}

pub(super) fn is_service(host: &str) -> bool {
    SERVICES.split_whitespace().any(|known| known == host)
}

/// The hosts and ports that a command's browsers did not get.
#[derive(Default)]
pub(super) struct TurnedAway(Mutex<Vec<(String, u16)>>);

impl TurnedAway {
    fn lock(&self) -> MutexGuard<'_, Vec<(String, u16)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, host: &str, port: u16) {
        let (mut all, this) = (self.lock(), (host.into(), port));
        if all.len() < MAX_KEPT && !all.contains(&this) {
            all.push(this);
        }
    }

    /// The note, if one of `texts` shows that such a host was wanted after all.
    pub(super) fn take(&self, texts: &[&str]) -> Option<String> {
        let urls = std::mem::take(&mut *self.lock()).into_iter();
        let mut urls = urls.map(|(host, port)| match port {
            80 => format!("http://{host}"),
            443 => format!("https://{host}"),
            _ => format!("http://{host}:{port}"),
        });
        let url = urls.find(|url| texts.iter().any(|text| text.contains(url)))?;
        Some(format!(
            "the sandbox refused the browser {url} without a question, since browsers call that host by themselves. To go on, run `curl -sI {url}` before the browser in the same command, which asks the person"
        ))
    }
}
