//! The process from which a server's keepers are forked. They then share most of their memory, and
//! start without loading the program. It is sent the secrets that the person's start files export, then
//! one socket for each keeper, and ends with the server.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::process::Command;
use tokio::task::spawn_blocking;

use super::protocol::{Event, FIRST_ID};
use super::wire::Connection;
use crate::environment;
use crate::error::Error;
use crate::sys::{self, lineage::KEEPER_ARGUMENTS};

const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(1));
/// More than start files can export, even with each byte escaped.
const MAX_SECRETS_BYTES: u64 = 8 << 20;

/// Returns in each new keeper, with its connection; and with None once the server has gone.
pub(super) fn fork_keepers() -> io::Result<Option<Connection>> {
    let requests = sys::take_stdin_socket()?;
    sys::detach()?;
    environment::keep_exported_secrets(receive_secrets(&requests)?);
    while let Some(socket) = receive(&requests)? {
        let mut server = Connection::new(socket.into())?;
        match sys::fork() {
            Ok(true) => return sys::become_keeper().map(|()| Some(server)),
            Ok(false) => {}
            Err(cause) => {
                let error = Error::system("start a keeper process", &cause);
                server.send(&Event::refusal(FIRST_ID, error));
            }
        }
    }
    Ok(None)
}

/// Their length, and JSON. In the environment, every command would inherit them.
fn receive_secrets(mut requests: &UnixStream) -> io::Result<environment::Secrets> {
    let (mut length, mut json) = ([0; 8], Vec::new());
    requests.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length).min(MAX_SECRETS_BYTES);
    requests.take(length).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

fn receive(requests: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(
            requests,
            &mut [IoSliceMut::new(&mut [0])],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
        _ => None,
    }))
}

/// The server's connection to its forker, which is started when it is first needed.
#[derive(Default)]
pub(crate) struct Forker(Option<tokio::net::UnixStream>);

impl Forker {
    /// Returns a connection to a new keeper. A forker that has died is replaced.
    pub(crate) async fn new_keeper(&mut self) -> io::Result<tokio::net::UnixStream> {
        let (ours, theirs) = pair()?;
        if let Some(running) = &self.0
            && send(running, &theirs).await.is_ok()
        {
            return Ok(ours);
        }
        send(self.0.insert(start().await?), &theirs).await?;
        Ok(ours)
    }
}

fn pair() -> io::Result<(tokio::net::UnixStream, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((tokio::net::UnixStream::from_std(ours)?, theirs.into()))
}

async fn start() -> io::Result<tokio::net::UnixStream> {
    let ((mut ours, theirs), [name, subcommand]) = (pair()?, KEEPER_ARGUMENTS);
    let mut command = Command::new(sys::THIS_PROGRAM);
    command
        .arg0(name)
        .arg(subcommand)
        .env_clear()
        .envs(environment::for_keepers(crate::login::command_path().await))
        .stdin(theirs)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    spawn_blocking(move || command.spawn()).await??;
    let json = serde_json::to_vec(&environment::exported_secrets())?;
    ours.write_u64_le(json.len() as u64).await?;
    ours.write_all(&json).await?;
    Ok(ours)
}

async fn send(forker: &tokio::net::UnixStream, socket: &OwnedFd) -> io::Result<()> {
    let write = || {
        let (mut space, sockets) = ([MaybeUninit::uninit(); CONTROL_BYTES], [socket.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&sockets));
        Ok(sendmsg(
            forker,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::NOSIGNAL,
        )?)
    };
    forker.async_io(Interest::WRITABLE, write).await.map(drop)
}
