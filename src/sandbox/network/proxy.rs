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

use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::addresses::{PROXIES, canonical};
use super::direct::Connect;
use super::forward::Caller;
use super::gate::{Gate, Route};
use super::pending::Pending;
use super::places::{MAX_CONNECTIONS, Places};
use super::registry::{Borrowing, Visit};
use super::relay::{self, End};
use super::target::Target;
use super::upstream::Upstream;
use super::{forward, resolver};

/// Connections that are accepted and have no place: those that wait for one, and the resolver's.
const MAX_UNPLACED: usize = 64;
const MAX_WAITING: usize = 256;
/// Each takes a descriptor and a thread. A further `connect` is held, as if its socket blocked.
const MAX_PENDING: usize = 128;
/// After running out of descriptors, say.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

const FULL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
/// How long a client that is turned away has to read why.
const LINGER: Duration = Duration::from_secs(1);

/// What a command's connection is served with.
pub(super) enum Service {
    /// With the proxies to go through.
    Http(Arc<Upstream>, Caller),
    /// TLS in the place of the registry at this host and port.
    Registry(Borrowing, String, u16),
    Resolver,
    /// The bytes of a connection that the keeper has made for it.
    Relay(End),
}

type Waiting = VecDeque<(Arc<TcpStream>, Service)>;

/// The commands' ends of the connections that have not been accepted yet.
#[derive(Default)]
struct Expected(Mutex<Waiting>);

impl Expected {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No other socket can have both of these addresses while that one is held.
    fn claim(&self, from: SocketAddr, to: SocketAddr) -> Option<Service> {
        let is =
            |found: io::Result<SocketAddr>, wanted| found.is_ok_and(|a| canonical(a) == wanted);
        let mut sockets = self.lock();
        let index = (sockets.iter())
            .position(|(socket, _)| is(socket.local_addr(), from) && is(socket.peer_addr(), to));
        sockets.remove(index?).map(|(_, service)| service)
    }
}

/// The first connection starts it.
enum Thread {
    Idle(TcpListener),
    Running(Handle),
}

pub(super) struct Proxy {
    address: SocketAddr,
    thread: Mutex<Thread>,
    expected: Arc<Expected>,
    gate: Arc<Gate>,
    places: Arc<Places>,
    pending: Arc<Semaphore>,
    stop: CancellationToken,
}

impl Proxy {
    pub(super) fn bind(gate: Arc<Gate>) -> io::Result<Self> {
        let listener = TcpListener::bind((PROXIES, 0))?;
        Ok(Self {
            address: listener.local_addr()?,
            thread: Mutex::new(Thread::Idle(listener)),
            expected: Arc::default(),
            gate,
            places: Arc::new(Places::new()),
            pending: Arc::new(Semaphore::new(MAX_PENDING)),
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
        service: Service,
        connect: Connect<'_>,
    ) -> io::Result<()> {
        self.runtime()?;

        let socket = Arc::new(TcpStream::from(socket.try_clone_to_owned()?));
        let mut expected = self.expected.lock();
        if expected.len() >= MAX_WAITING {
            expected.pop_front();
        }
        expected.push_back((Arc::clone(&socket), service));
        drop(expected);
        connect(self.address).inspect_err(|error| {
            if error.raw_os_error() != Some(libc::EINPROGRESS) {
                (self.expected.lock()).retain(|(other, _)| !Arc::ptr_eq(other, &socket));
            }
        })
    }

    /// Leaves a command's socket connecting, and relays it to `target` once that is allowed and has
    /// answered. False if the socket cannot wait that way.
    pub(super) fn connect_later(
        &self,
        socket: BorrowedFd<'_>,
        target: &Target,
        connect: Connect<'_>,
    ) -> bool {
        let start = || {
            let (runtime, room) = (self.runtime().ok()?, Arc::clone(&self.pending));
            let room = room.try_acquire_owned().ok()?;
            let pending = Pending::begin(socket, connect)?;
            let (target, gate, places) = (
                target.clone(),
                Arc::clone(&self.gate),
                Arc::clone(&self.places),
            );
            Some(runtime.spawn(async move {
                let (judged, judge) = (target.clone(), Arc::clone(&gate));
                let route =
                    tokio::task::spawn_blocking(move || judged.route(&judge, true)).await??;
                let far = target.open(&gate, &route).await?;
                serve(
                    pending.complete().await?,
                    Service::Relay(far),
                    gate,
                    places,
                    room,
                )
                .await
            }))
        };
        start().is_some()
    }

    /// Blocks until the keeper has a connection of its own to `target`.
    pub(super) fn open(&self, target: Target, route: Route) -> io::Result<End> {
        let gate = Arc::clone(&self.gate);
        let (sender, outcome) = std::sync::mpsc::sync_channel(1);
        let opening = async move { sender.send(target.open(&gate, &route).await).is_ok() };
        self.runtime()?.spawn(opening);
        outcome.recv().map_err(io::Error::other)?
    }

    pub(super) fn runtime(&self) -> io::Result<Handle> {
        let mut thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner);
        let listener = match &*thread {
            Thread::Idle(listener) => listener,
            Thread::Running(runtime) => return Ok(runtime.clone()),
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
        let serving = accept(
            listener,
            self.address,
            expected,
            gate,
            Arc::clone(&self.places),
        );
        let serving = self.stop.clone().run_until_cancelled_owned(serving);
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("proxy".into())
            .spawn(move || {
                runtime.block_on(serving);
                runtime.shutdown_background();
            })?;
        *thread = Thread::Running(handle.clone());
        Ok(handle)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop.cancel();
        self.gate.rules.questions.set_server(false);
    }
}

async fn accept(
    listener: tokio::net::TcpListener,
    address: SocketAddr,
    expected: Arc<Expected>,
    gate: Arc<Gate>,
    places: Arc<Places>,
) {
    let room = Arc::new(Semaphore::new(MAX_UNPLACED));
    while let Ok(unplaced) = Arc::clone(&room).acquire_owned().await {
        let Ok((client, from)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if let Some(service) = expected.claim(from, address) {
            let (gate, places) = (Arc::clone(&gate), Arc::clone(&places));
            tokio::spawn(serve(client, service, gate, places, unplaced));
        }
    }
}

async fn serve(
    mut client: tokio::net::TcpStream,
    service: Service,
    gate: Arc<Gate>,
    places: Arc<Places>,
    unplaced: OwnedSemaphorePermit,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    if matches!(service, Service::Resolver) {
        return resolver::serve_stream(client, &gate).await;
    }
    let Some(place) = places.take().await else {
        gate.note_full_proxy(MAX_CONNECTIONS);
        if matches!(service, Service::Http(..)) {
            client.write_all(FULL).await?;
            // Closing with the request unread would reset the connection.
            let mut sink = tokio::io::sink();
            tokio::time::timeout(LINGER, tokio::io::copy(&mut client, &mut sink)).await??;
        }
        return Ok(());
    };
    drop(unplaced);
    match service {
        Service::Relay(far) => relay::run(End::new(client, Default::default()), far).await?,
        Service::Http(upstream, caller) => {
            forward::serve(client, gate, upstream, caller, place).await
        }
        Service::Registry(borrowing, host, port) => {
            let upstream = Arc::clone(&gate.upstream);
            let visit = Visit::new(borrowing, gate, upstream, host, port);
            visit.serve(client, &place).await?;
        }
        Service::Resolver => {}
    }
    Ok(())
}
