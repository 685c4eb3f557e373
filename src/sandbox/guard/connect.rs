//! `connect`, `listen` and `bind`. The keeper acts on its own copy of the address and the socket, so
//! the caller cannot change either after the check.

use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::io::Result;
use rustix::net::{AddressFamily, SocketType};

use super::call::{Call, HAS_TO_ASK, Reply, Work};
use super::destination;
use super::listener::errno_of;
use super::rules::GuardRules;
use super::socket::{Socket, family_of, internet_address, read_address};
use crate::sandbox::lending::{is_keepers_address, let_in};
use crate::sys::sockets::Transport;

pub(super) fn connect(rules: &Arc<GuardRules>, call: &Call) -> Result<Reply> {
    let mut address = read_address(call, call.arguments[1], call.int(2))?;
    let socket = Socket::of(call)?;
    // This dissolves a connection.
    if family_of(&address)? == AddressFamily::UNSPEC {
        return socket.connect(&address).map(Reply::Done);
    }
    if let Some(lender) = rules
        .lender
        .clone()
        .filter(|_| is_keepers_address(&address))
    {
        return Ok(Reply::Later(Box::new(move |_| {
            let connect = |real: &[u8]| Ok(socket.connect(real).map(drop)?);
            let_in(&lender, connect).map(|()| 0).map_err(errno_of)
        })));
    }
    let mut may_wait = socket.kind != SocketType::DGRAM && socket.blocks()?;
    let work: Work = match rules.network.clone() {
        Some(network) if socket.is_internet() && socket.is_stream() => {
            let to = internet_address(&mut address)?;
            may_wait |= network.may_wait(to);
            Box::new(move |call| {
                // The caller may have ended while the person was asked.
                let connect = |real| {
                    call.still_waits()?;
                    if real == to {
                        socket.connect(&address)?;
                    } else {
                        socket.connect(&socket.address_of(real))?;
                    }
                    Ok(())
                };
                network
                    .connect(call.thread, socket.file.as_fd(), to, &connect)
                    .map_err(errno_of)?;
                Ok(0)
            })
        }
        _ => match destination::judge(rules, call, &socket, address.clone()) {
            Err(HAS_TO_ASK) => {
                let rules = rules.clone();
                may_wait = true;
                Box::new(move |call| {
                    destination::judge(&rules, call, &socket, address)?.connect(&socket)
                })
            }
            judged => {
                let to = judged?;
                Box::new(move |_| to.connect(&socket))
            }
        },
    };
    if may_wait {
        Ok(Reply::Later(work))
    } else {
        work(call).map(Reply::Done)
    }
}

pub(super) fn listen(rules: &GuardRules, call: &Call) -> Result<Reply> {
    let socket = Socket::of(call)?;
    if socket.is_internet() {
        socket.receive_locally(rules)?;
    }
    rustix::net::listen(&socket.file, call.int(1)).map(|()| Reply::Done(0))
}

/// A UDP server never calls `listen`. The kernel does the binding, since Landlock has to judge a
/// unix socket's path. A caller that swaps the socket meanwhile can receive datagrams from other
/// machines, but can send none.
pub(super) fn bind(rules: &GuardRules, call: &Call) -> Result<Reply> {
    let socket = Socket::of(call)?;
    if socket.is_internet() && !socket.is_stream() {
        socket.receive_locally(rules)?;
    }
    // This is only for the note, so a bad address is left to the kernel.
    if let Some(network) = rules.network.as_ref().filter(|_| socket.is_internet())
        && let Ok(mut address) = read_address(call, call.arguments[1], call.int(2))
        && let Ok(address) = internet_address(&mut address)
    {
        let transport = if socket.is_stream() {
            Transport::Tcp
        } else {
            Transport::Udp
        };
        network.note_bind(transport, address.port());
    }
    Ok(Reply::Proceed)
}
