//! `sendto`, `sendmsg` and `sendmmsg`, which can name a destination. The keeper carries out those
//! that the caller could change after the check.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{Timeout, socket_timeout};
use rustix::net::{AddressFamily, SocketType};

use super::blocked::{SIGNAL_CHECK, yield_to_signals};
use super::call::{Call, HAS_TO_ASK, Reply};
use super::held_sockets::{self, OUT_OF_REACH};
use super::listener::errno_of;
use super::message::{MAX_PARTS, Message};
use super::process::Status;
use super::rules::GuardRules;
use super::socket::Socket;
use crate::sys;

/// A datagram socket counts as writable even while its receiver is full.
const DATAGRAM_RETRY: Duration = Duration::from_millis(1);

struct Sending {
    rules: Arc<GuardRules>,
    socket: Socket,
    flags: i32,
    /// How many messages there are, and how many of them are through.
    count: u64,
    done: u64,
    current: Option<Message>,
}

pub(super) fn send(rules: &Arc<GuardRules>, call: &Call) -> Result<Reply> {
    let (flags, count) = match call.number {
        libc::SYS_sendmsg => (call.int(2), 1),
        libc::SYS_sendto => (call.int(3), 1),
        _ => (
            call.int(3),
            u64::from(call.int(2).cast_unsigned()).min(MAX_PARTS),
        ),
    };
    // This would connect.
    if flags & libc::MSG_FASTOPEN != 0 {
        return Err(Errno::OPNOTSUPP);
    }
    // Where the message cannot choose its destination and the socket cannot be swapped, the kernel
    // sends it. The receiver then sees the caller's credentials.
    let is_alone = call.is_alone();
    let socket = match Socket::of(call) {
        Err(OUT_OF_REACH) if is_alone && held_sockets::is_stream(&call.look(call.int(0))?) => {
            return Ok(Reply::Proceed);
        }
        socket => socket?,
    };
    let is_sequenced = (socket.family, socket.kind) == (AddressFamily::UNIX, SocketType::SEQPACKET);
    if is_alone && (socket.is_stream() || is_sequenced) {
        return Ok(Reply::Proceed);
    }
    // The kernel would go on using the keeper's buffer.
    if flags & libc::MSG_ZEROCOPY != 0 {
        return Err(Errno::OPNOTSUPP);
    }
    let mut sending = Sending {
        rules: rules.clone(),
        socket,
        flags,
        count,
        done: 0,
        current: None,
    };
    let outcome = sending.advance(call);
    if outcome == Err(HAS_TO_ASK) || sending.has_to_wait(outcome) {
        return Ok(Reply::Later(Box::new(move |call| {
            let mut outcome = sending.advance(call);
            if sending.has_to_wait(outcome) {
                outcome = sending.wait_and_advance(call);
            }
            sending.result(call, outcome)
        })));
    }
    sending.result(call, outcome).map(Reply::Done)
}

impl Sending {
    /// Where the current `mmsghdr` is. The only `msghdr` of `sendmsg` is in the same place.
    fn entry(&self, call: &Call) -> u64 {
        call.arguments[1].wrapping_add(self.done * size_of::<libc::mmsghdr>() as u64)
    }

    fn has_to_wait(&self, outcome: Result<()>) -> bool {
        outcome == Err(Errno::AGAIN)
            && self.flags & libc::MSG_DONTWAIT == 0
            && self.socket.blocks() == Ok(true)
    }

    fn advance(&mut self, call: &Call) -> Result<()> {
        while self.done < self.count {
            let message = match self.current.take() {
                Some(message) => message,
                None if call.number == libc::SYS_sendto => {
                    Message::plain(&self.rules, call, &self.socket)?
                }
                None => Message::read(&self.rules, call, &self.socket, self.entry(call))?,
            };
            self.current
                .insert(message)
                .send(call, &self.socket, self.flags)?;
            if call.number != libc::SYS_sendmmsg {
                break;
            }
            self.count_message(call)?;
        }
        Ok(())
    }

    /// Tells the caller of `sendmmsg` how much of the current message went.
    fn count_message(&mut self, call: &Call) -> Result<()> {
        let sent = self.current.take().map_or(0, |message| message.sent as u32);
        let field = self
            .entry(call)
            .wrapping_add(size_of::<libc::msghdr>() as u64);
        call.write(field, &mut sent.to_ne_bytes())?;
        self.done += 1;
        Ok(())
    }

    fn wait_and_advance(&mut self, call: &Call) -> Result<()> {
        let (timeout, began) = (
            socket_timeout(&self.socket.file, Timeout::Send)?,
            Instant::now(),
        );
        loop {
            let writable = [(self.socket.file.as_fd(), PollFlags::OUT)];
            sys::wait(&writable, Some(Instant::now() + SIGNAL_CHECK)).map_err(errno_of)?;
            match self.advance(call) {
                Err(Errno::AGAIN) if timeout.is_none_or(|limit| began.elapsed() < limit) => {}
                outcome => return outcome,
            }
            yield_to_signals(call)?;
            if !self.socket.is_stream() {
                std::thread::sleep(DATAGRAM_RETRY);
            }
        }
    }

    /// As with the kernel, an error counts only if nothing was sent.
    fn result(&mut self, call: &Call, outcome: Result<()>) -> Result<i64> {
        let mut progress = self.current.as_ref().map_or(0, |message| message.sent);
        if call.number == libc::SYS_sendmmsg {
            if progress > 0 {
                self.count_message(call)?;
            }
            progress = self.done;
        }
        if progress > 0 {
            return Ok(progress as i64);
        }
        if outcome == Err(Errno::PIPE)
            && self.socket.is_stream()
            && self.flags & libc::MSG_NOSIGNAL == 0
        {
            raise_broken_pipe(call)?;
        }
        outcome.map(|()| 0)
    }
}

fn raise_broken_pipe(call: &Call) -> Result<()> {
    let status = Status::of(call.thread)?;
    let (process, thread) = (status.process()?.as_raw_pid(), call.thread.as_raw_pid());
    call.still_waits()?;
    // Before Linux 5.19, a handler would restart the unanswered call, again and again.
    if status.signals("SigCgt") & (1 << (libc::SIGPIPE - 1)) != 0 {
        call.answer(Some(Err(Errno::PIPE)));
    }
    // SAFETY: the call takes numbers only.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, libc::SIGPIPE) };
    Ok(())
}
