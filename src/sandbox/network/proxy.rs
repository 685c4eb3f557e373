//! The proxy's socket and thread, and whom it serves.
//!
//! Anything on the machine can connect to a port on loopback. So the proxy holds on to each socket
//! that this keeper connects to it for a command, and serves only the other ends of those.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::addresses::{PROXIES, canonical};
use super::forward;
use super::gate::Gate;

/// Further ones wait their turn. Each takes up to four of the keeper's usual 1024 descriptors.
const MAX_CONNECTIONS: usize = 128;
const MAX_WAITING: usize = 256;
/// After running out of descriptors, say.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The commands' ends of the connections that have not been accepted yet.
#[derive(Default)]
struct Expected(Mutex<VecDeque<Arc<TcpStream>>>);

impl Expected {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<TcpStream>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No other socket can have both of these addresses while that one is held.
    fn claim(&self, from: SocketAddr, to: SocketAddr) -> bool {
        let is =
            |found: io::Result<SocketAddr>, wanted| found.is_ok_and(|a| canonical(a) == wanted);
        let mut sockets = self.lock();
        let index = (sockets.iter())
            .position(|socket| is(socket.local_addr(), from) && is(socket.peer_addr(), to));
        index.and_then(|index| sockets.remove(index)).is_some()
    }
}

pub(super) struct Proxy {
    address: SocketAddr,
    /// Until the first connection starts the thread.
    idle: Mutex<Option<TcpListener>>,
    expected: Arc<Expected>,
    gate: Arc<Gate>,
    stop: CancellationToken,
}

impl Proxy {
    pub(super) fn bind(gate: Arc<Gate>) -> io::Result<Self> {
        let listener = TcpListener::bind((PROXIES, 0))?;
        Ok(Self {
            address: listener.local_addr()?,
            idle: Mutex::new(Some(listener)),
            expected: Arc::default(),
            gate,
            stop: CancellationToken::new(),
        })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Has `connect` connect a command's socket to the proxy.
    pub(super) fn let_in(
        &self,
        socket: BorrowedFd<'_>,
        connect: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        self.start()?;
        // Programs call connect again to learn how the first call went.
        if rustix::net::getpeername(socket).is_ok() {
            return connect();
        }
        let socket = Arc::new(TcpStream::from(socket.try_clone_to_owned()?));
        let mut expected = self.expected.lock();
        if expected.len() >= MAX_WAITING {
            expected.pop_front();
        }
        expected.push_back(Arc::clone(&socket));
        drop(expected);
        connect().inspect_err(|error| {
            if error.raw_os_error() != Some(libc::EINPROGRESS) {
                (self.expected.lock()).retain(|other| !Arc::ptr_eq(other, &socket));
            }
        })
    }

    fn start(&self) -> io::Result<()> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(listener) = &*idle else {
            return Ok(());
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .max_blocking_threads(MAX_CONNECTIONS)
            .build()?;
        rustix::net::listen(listener, MAX_WAITING as i32)?;
        listener.set_nonblocking(true)?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener.try_clone()?)?
        };
        let (expected, gate) = (Arc::clone(&self.expected), Arc::clone(&self.gate));
        let serving = accept(listener, self.address, expected, gate);
        let serving = self.stop.clone().run_until_cancelled_owned(serving);
        std::thread::Builder::new()
            .name("proxy".into())
            .spawn(move || {
                runtime.block_on(serving);
                runtime.shutdown_background();
            })?;
        *idle = None;
        Ok(())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop.cancel();
        self.gate.questions.set_server(false);
    }
}

async fn accept(
    listener: tokio::net::TcpListener,
    address: SocketAddr,
    expected: Arc<Expected>,
    gate: Arc<Gate>,
) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        match listener.accept().await {
            Ok((client, from)) if expected.claim(from, address) => {
                tokio::spawn(forward::serve(client, Arc::clone(&gate), place));
            }
            Ok(_stranger) => {}
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}
