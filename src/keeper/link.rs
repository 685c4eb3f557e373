//! The server's end of the connection to a keeper.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Launcher;
use super::protocol::{Event, Frame, Request, Role, Spec, Work, decode, encode, read_secret};
use crate::error::{Code, Error, Result};
use crate::state::{SessionFolder, connect_socket};

/// Requests that wait for a keeper which is not reading.
const MAX_QUEUED_REQUESTS: usize = 256;
const READ_BYTES: usize = 2048;

pub(crate) enum News {
    Event(Event),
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
    pub(crate) fn start(
        launcher: Arc<Launcher>,
        spec: Box<Spec>,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        let supply = Arc::clone(&launcher);
        let open = async move {
            let mut host = match spec.work {
                Work::Job { .. } => supply.for_job().await?,
                Work::Shell { .. } => supply.fresh().await?,
            };
            host.write_all(&encode(&Request::Start(spec))?).await?;
            Ok(host)
        };
        Self::over(open, "start a host process", Some(launcher), tell)
    }

    pub(crate) fn connect(
        folder: SessionFolder,
        take_over: bool,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        let open = async move {
            let mut host = UnixStream::from_std(connect_socket(&folder.socket())?)?;
            let Event::Greeting { secret_fd, .. } = receive(&mut host, &mut Vec::new()).await?
            else {
                return Err(io::Error::other("it sent no greeting"));
            };
            let secret = read_secret(&host, secret_fd)?;
            host.write_all(&encode(&Request::Hello {
                secret,
                role: Role::Driver { take_over },
            })?)
            .await?;
            Ok(host)
        };
        Self::over(open, "reach the session's host", None, tell)
    }

    fn over(
        open: impl Future<Output = io::Result<UnixStream>> + Send + 'static,
        doing: &'static str,
        launcher: Option<Arc<Launcher>>,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        let (requests, queue) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let task = tokio::spawn(async move {
            let mut host = match open.await {
                Ok(host) => host,
                Err(cause) => return tell(News::Closed(Some(Error::system(doing, &cause)))),
            };
            if let (Ok(()), Some(launcher)) = (relay(&mut host, queue, &tell).await, launcher) {
                launcher.keep(host);
            }
            tell(News::Closed(None));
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

/// Returns Ok when the keeper is free for another job.
async fn relay(
    host: &mut UnixStream,
    mut queue: mpsc::Receiver<Vec<u8>>,
    tell: &(impl Fn(News) + Sync),
) -> io::Result<()> {
    let mut inbox = Vec::new();
    loop {
        tokio::select! {
            biased;
            event = receive(host, &mut inbox) => match event? {
                Event::Free => return Ok(()),
                event => tell(News::Event(event)),
            },
            // If the keeper has gone, its last words are still to be read.
            Some(frame) = queue.recv() => drop(host.write_all(&frame).await),
        }
    }
}

async fn receive(host: &mut UnixStream, inbox: &mut Vec<u8>) -> io::Result<Event> {
    loop {
        if let Some(Frame::Message(event)) = decode(inbox)? {
            return Ok(event);
        }
        inbox.reserve(READ_BYTES);
        if host.read_buf(inbox).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}
