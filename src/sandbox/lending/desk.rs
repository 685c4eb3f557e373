//! The keeper's end of the stand-ins' connections.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::net::sockopt::socket_peercred;
use rustix::process::getpid;

use super::channel::{Channel, RELEASE};
use super::lender::Lender;
use super::stand_ins;

/// Each takes a thread, and may run a program.
const MAX_SERVED: usize = 64;

/// Counts among the served for as long as it lives.
struct Place(Arc<Lender>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.served.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Serves a command's socket, which `connect` connects to the `sockaddr` that it is given.
pub(in crate::sandbox) fn let_in(
    lender: &Arc<Lender>,
    connect: impl FnOnce(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let place = Place(Arc::clone(lender));
    if lender.served.fetch_add(1, Ordering::Relaxed) >= MAX_SERVED {
        let what = format!("a login, since {MAX_SERVED} programs are using one already");
        lender.note(what, "run fewer at a time");
        return Err(io::Error::from_raw_os_error(libc::EMFILE));
    }
    let name = crate::random::secret();
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    listener.set_nonblocking(true)?;
    let family = (libc::AF_UNIX as u16).to_ne_bytes();
    connect(&[&family[..], &[0], name.as_bytes()].concat())?;
    // Anyone can connect to an abstract name. The command's socket is the one that this process connected.
    let channel = loop {
        let (stream, _) = listener.accept()?;
        if socket_peercred(&stream).is_ok_and(|peer| peer.pid == getpid()) {
            break Channel(stream);
        }
    };
    let thread = std::thread::Builder::new().name("lending".into());
    thread
        .spawn(move || {
            // Moved as a whole, so that the place is held until the thread ends.
            let place = place;
            serve(&place.0, &channel)
        })
        .map(drop)
}

fn serve(lender: &Lender, channel: &Channel) -> io::Result<()> {
    let (release, name): (String, String) = channel.receive()?;
    let Some(stand_in) = stand_ins::named(name.as_bytes()).filter(|_| release == RELEASE) else {
        return channel.send(&Err::<(), _>(
            "this session began before an upgrade of mcp-wezterm, and can no longer be lent a login. Use exec_once, or start a new session",
        ));
    };
    channel.send(&Ok::<_, String>(()))?;
    (stand_in.serve)(lender, channel)
}
