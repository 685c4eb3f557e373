//! Copying a tunnel's bytes. Downloads stay in the kernel.

use std::io;
use std::time::Duration;

use hyper::body::Bytes;
use rustix::net::{SendFlags, Shutdown, send, shutdown, sockopt};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::{AsyncWriteExt, BufReader, Interest};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

const BUFFER_BYTES: usize = 64 * 1024;
/// Each takes two descriptors. Further downloads are copied through a buffer.
const MAX_PIPES: usize = 32;
/// The most that is asked for: pipes count against a limit for all of a user's processes.
const PIPE_BYTES: usize = 256 * 1024;
/// A pipe counts pieces rather than bytes, and a socket's pieces are larger than a page.
const MAX_SPLICE_BYTES: usize = 2 << 20;
/// After this much silence the kernel checks that the command is still there.
const PROBE_AFTER: Duration = Duration::from_secs(60);

pub(super) struct End {
    stream: TcpStream,
    /// What was read from it along with the HTTP head.
    early: Bytes,
}

impl End {
    pub(super) fn new(stream: TcpStream, early: Bytes) -> Self {
        Self { stream, early }
    }

    /// For a protocol in which the server does not speak first.
    pub(super) fn into_stream(self) -> TcpStream {
        self.stream
    }
}

/// `near` is the command. Returns when both have finished sending, or either has failed.
pub(super) async fn run(mut near: End, mut far: End) -> io::Result<()> {
    sockopt::set_tcp_keepidle(&near.stream, PROBE_AFTER)?;
    sockopt::set_socket_keepalive(&near.stream, true)?;
    far.stream.write_all(&near.early).await?;
    near.stream.write_all(&far.early).await?;
    let (from_near, to_near) = near.stream.split();
    let (from_far, mut to_far) = far.stream.split();
    let upload = async {
        let mut from_near = BufReader::with_capacity(BUFFER_BYTES, from_near);
        tokio::io::copy_buf(&mut from_near, &mut to_far).await?;
        to_far.shutdown().await
    };
    let download = async {
        tokio::select! {
            outcome = download(from_far.as_ref(), to_near.as_ref()) => outcome,
            _ = to_near.ready(Interest::ERROR) => Err(io::ErrorKind::ConnectionReset.into()),
        }
    };
    tokio::try_join!(upload, download).map(drop)
}

async fn download(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    static PIPES: Semaphore = Semaphore::const_new(MAX_PIPES);
    from.readable().await?;
    let Ok(_pipe) = PIPES.try_acquire() else {
        return copy(from, to).await;
    };
    let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    let flags = SpliceFlags::NONBLOCK | SpliceFlags::MOVE;
    let (mut total, mut is_widened) = (0, false);
    loop {
        let fill = || Ok(splice(from, None, &inlet, None, MAX_SPLICE_BYTES, flags)?);
        let mut held = from.async_io(Interest::READABLE, fill).await?;
        if held == 0 {
            return Ok(shutdown(to, Shutdown::Write)?);
        }
        total = held.saturating_add(total);
        while held > 0 {
            let drain = || Ok(splice(&outlet, None, to, None, held, flags)?);
            held -= to.async_io(Interest::WRITABLE, drain).await?;
        }
        if total > PIPE_BYTES && !is_widened {
            // A narrow pipe is only slower.
            let _ = fcntl_setpipe_size(&inlet, PIPE_BYTES);
            is_widened = true;
        }
    }
}

async fn copy(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let fill = || Ok(rustix::io::read(from, &mut buffer[..])?);
        let length = from.async_io(Interest::READABLE, fill).await?;
        if length == 0 {
            return Ok(shutdown(to, Shutdown::Write)?);
        }
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let drain = || Ok(send(to, rest, SendFlags::NOSIGNAL)?);
            rest = &rest[to.async_io(Interest::WRITABLE, drain).await?..];
        }
    }
}
