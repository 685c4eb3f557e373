//! The server's end of the connection to a keeper.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Code, Error, Result};
use crate::keeper::protocol::{
    Event, FIRST_ID, Numbered, Request, Role, Spec, VERSION, decode_event, encode, read_secret,
};
use crate::store::SessionFolder;
use crate::sys::connect_socket;

/// Requests that wait for a keeper which is not reading.
const MAX_QUEUED_REQUESTS: usize = 256;
const READ_BYTES: usize = 2048;

/// What a link tells its session actor. All but `Event` are its last message.
pub(in crate::actors) enum LinkEvent {
    Event(Event),
    /// The job is over, and its keeper can take another.
    Free(UnixStream),
    /// The keeper speaks another version of the protocol, so it was sent nothing.
    OtherVersion,
    /// The error is set if the keeper was never reached.
    Closed(Option<Error>),
}

/// A link sends `Start` or `Hello` by itself, as request [`FIRST_ID`]. Dropping the link
/// disconnects: a session goes on, and a job is ended.
pub(super) struct Link {
    requests: mpsc::Sender<Vec<u8>>,
    _task: AbortOnDropHandle<()>,
}

impl Link {
    /// Has the idle `keeper` start a session or job.
    pub(super) fn start(
        spec: Box<Spec>,
        keeper: impl Future<Output = Result<UnixStream>> + Send + 'static,
        tell: impl Fn(LinkEvent) + Send + Sync + 'static,
    ) -> Self {
        let open = async move {
            let start = first_frame(Request::Start(spec))
                .map_err(|cause| Error::system("pass on the command", &cause))?;
            let mut keeper = keeper.await?;
            // If the fork failed, this write does too, and the reason is waiting to be read.
            let _ = keeper.write_all(&start).await;
            Ok(Some(keeper))
        };
        Self::over(open, tell)
    }

    /// Connects to the keeper of a running session.
    pub(super) fn connect(
        folder: SessionFolder,
        role: Role,
        tell: impl Fn(LinkEvent) + Send + Sync + 'static,
    ) -> Self {
        let open = async move {
            let greeted = greet(folder, role).await;
            greeted.map_err(|cause| Error::system("reach the session's keeper", &cause))
        };
        Self::over(open, tell)
    }

    /// `open` gives None for a keeper of another version.
    fn over(
        open: impl Future<Output = Result<Option<UnixStream>>> + Send + 'static,
        tell: impl Fn(LinkEvent) + Send + Sync + 'static,
    ) -> Self {
        let (requests, queue) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let task = tokio::spawn(async move {
            tell(match open.await {
                Ok(Some(mut keeper)) => match relay(&mut keeper, queue, &tell).await {
                    Ok(()) => LinkEvent::Free(keeper),
                    Err(_) => LinkEvent::Closed(None),
                },
                Ok(None) => LinkEvent::OtherVersion,
                Err(error) => LinkEvent::Closed(Some(error)),
            });
        });
        Self {
            requests,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// A request to a keeper that has gone is lost, and [`LinkEvent::Closed`] follows.
    pub(super) fn send(&self, id: u64, request: &Request) -> Result<()> {
        let frame = encode(&Numbered { id, request })
            .map_err(|cause| Error::system("pass on the request", &cause))?;
        match self.requests.try_send(frame) {
            Err(mpsc::error::TrySendError::Full(_)) => {
                Err(Code::LimitReached.because("256 requests are waiting for this session. Let them finish, or end it with kill_session"))
            }
            _ => Ok(()),
        }
    }
}

fn first_frame(request: Request) -> io::Result<Vec<u8>> {
    encode(&Numbered {
        id: FIRST_ID,
        request,
    })
}

async fn greet(folder: SessionFolder, role: Role) -> io::Result<Option<UnixStream>> {
    let mut keeper = reach(folder.socket()).await?;
    let secret = match receive(&mut keeper, &mut Vec::new()).await? {
        Event::Greeting { version, .. } if version != VERSION => return Ok(None),
        Event::Greeting { secret_fd, .. } => read_secret(&keeper, secret_fd)?,
        _ => return Err(io::Error::other("it sent no greeting")),
    };
    let hello = first_frame(Request::Hello { secret, role })?;
    keeper.write_all(&hello).await?;
    Ok(Some(keeper))
}

/// A keeper makes its socket anew if that was removed, which takes it a moment.
async fn reach(socket: PathBuf) -> io::Result<UnixStream> {
    const ATTEMPTS: usize = 80;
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
    tell: &(impl Fn(LinkEvent) + Sync),
) -> io::Result<()> {
    let mut inbox = Vec::new();
    loop {
        tokio::select! {
            biased;
            event = receive(keeper, &mut inbox) => match event? {
                Event::Free => return Ok(()),
                event => tell(LinkEvent::Event(event)),
            },
            // A failed write is ignored, since the keeper's last events may still be unread.
            Some(frame) = queue.recv() => drop(keeper.write_all(&frame).await),
        }
    }
}

async fn receive(keeper: &mut UnixStream, inbox: &mut Vec<u8>) -> io::Result<Event> {
    loop {
        if let Some(event) = decode_event(inbox)? {
            return Ok(event);
        }
        inbox.reserve(READ_BYTES);
        if keeper.read_buf(inbox).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}
