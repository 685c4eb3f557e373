//! The server's end of the connection to a keeper.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use super::forker::new_keeper;
use super::protocol::{Event, Frame, Request, Role, Spec, decode, encode, read_secret};
use crate::error::{Code, Error, Result};
use crate::store::SessionFolder;
use crate::sys::connect_socket;

/// Requests that wait for a keeper which is not reading.
const MAX_QUEUED_REQUESTS: usize = 256;
const READ_BYTES: usize = 2048;

pub(crate) enum News {
    Event(Event),
    /// The job is over, and its keeper can take another. Nothing more will come.
    Free(UnixStream),
    /// Nothing more will come. The error is for a keeper that was never reached.
    Closed(Option<Error>),
}

/// The first reply is to the `Start` or `Hello` that the link sends by itself. Dropping the link
/// disconnects: a session goes on, and a job is ended.
pub(crate) struct Link {
    requests: mpsc::Sender<Vec<u8>>,
    _task: AbortOnDropHandle<()>,
}

impl Link {
    /// A `spare` keeper is one that has finished a job. A session gets a new one, which has none of
    /// the memory that jobs have used.
    pub(crate) fn start(
        spec: Box<Spec>,
        spare: Option<UnixStream>,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        // A spare keeper says nothing, so anything but silence means that it has died.
        let is_alive = |keeper: &UnixStream| {
            rustix::io::read(keeper, &mut [0]) == Err(rustix::io::Errno::AGAIN)
        };
        let open = async move {
            let mut keeper = match spare.filter(is_alive) {
                Some(keeper) => keeper,
                None => new_keeper().await?,
            };
            // A keeper that could not be started has left its reason to be read.
            let _ = keeper.write_all(&encode(&Request::Start(spec))?).await;
            Ok(keeper)
        };
        Self::over(open, "start a keeper process", tell)
    }

    pub(crate) fn connect(
        folder: SessionFolder,
        take_over: bool,
        agent: Option<String>,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        let open = async move {
            let mut keeper = reach(folder.socket()).await?;
            let Event::Greeting { secret_fd, .. } = receive(&mut keeper, &mut Vec::new()).await?
            else {
                return Err(io::Error::other("it sent no greeting"));
            };
            let secret = read_secret(&keeper, secret_fd)?;
            keeper
                .write_all(&encode(&Request::Hello {
                    secret,
                    role: Role::Driver {
                        take_over,
                        can_ask: true,
                        agent,
                    },
                })?)
                .await?;
            Ok(keeper)
        };
        Self::over(open, "reach the session's keeper", tell)
    }

    fn over(
        open: impl Future<Output = io::Result<UnixStream>> + Send + 'static,
        doing: &'static str,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        let (requests, queue) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let task = tokio::spawn(async move {
            let mut keeper = match open.await {
                Ok(keeper) => keeper,
                Err(cause) => return tell(News::Closed(Some(Error::system(doing, &cause)))),
            };
            tell(match relay(&mut keeper, queue, &tell).await {
                Ok(()) => News::Free(keeper),
                Err(_) => News::Closed(None),
            });
        });
        Self {
            requests,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// A request to a keeper that has gone is lost, and [`News::Closed`] follows.
    pub(crate) fn send(&self, request: &Request) -> Result<()> {
        let frame =
            encode(request).map_err(|cause| Error::system("pass on the request", &cause))?;
        match self.requests.try_send(frame) {
            Err(mpsc::error::TrySendError::Full(_)) => {
                Err(Code::LimitReached.because("256 requests are waiting for this session. Let them finish, or end it with kill_session"))
            }
            _ => Ok(()),
        }
    }
}

/// A keeper makes its socket anew if that was removed, which takes it a moment.
async fn reach(socket: PathBuf) -> io::Result<UnixStream> {
    const ATTEMPTS: usize = 20;
    const PAUSE: Duration = Duration::from_millis(100);
    let mut attempts = 1..ATTEMPTS;
    loop {
        let path = socket.clone();
        match spawn_blocking(move || connect_socket(&path)).await? {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && attempts.next().is_some() => {
                tokio::time::sleep(PAUSE).await;
            }
            outcome => return UnixStream::from_std(outcome?),
        }
    }
}

/// Returns Ok when the keeper is free for another job.
async fn relay(
    keeper: &mut UnixStream,
    mut queue: mpsc::Receiver<Vec<u8>>,
    tell: &(impl Fn(News) + Sync),
) -> io::Result<()> {
    let mut inbox = Vec::new();
    loop {
        tokio::select! {
            biased;
            event = receive(keeper, &mut inbox) => match event? {
                Event::Free => return Ok(()),
                event => tell(News::Event(event)),
            },
            // If the keeper has gone, its last words are still to be read.
            Some(frame) = queue.recv() => drop(keeper.write_all(&frame).await),
        }
    }
}

async fn receive(keeper: &mut UnixStream, inbox: &mut Vec<u8>) -> io::Result<Event> {
    loop {
        if let Some(Frame::Message(event)) = decode(inbox)? {
            return Ok(event);
        }
        inbox.reserve(READ_BYTES);
        if keeper.read_buf(inbox).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}
