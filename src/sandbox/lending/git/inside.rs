//! What git's two stand-ins share.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::process::ExitCode;

use super::forecast::Forecast;
use super::request::{Request, Route, Service};
use crate::sandbox::lending::channel::Channel;

const BUFFER_BYTES: usize = 64 * 1024;

/// Where no keeper answers, there is nothing to lend.
pub(super) fn route(stand_in: &str, url: &str) -> io::Result<Route> {
    let channel = match Channel::open(stand_in) {
        Err(cause) if cause.kind() == io::ErrorKind::NotConnected => return Ok(Route::Direct),
        channel => channel?,
    };
    channel.send(&Request::Route { url: url.into() })?;
    channel.receive()
}

/// Waits while the person is asked.
pub(super) fn connect(stand_in: &str, url: &str, service: Service) -> io::Result<Channel> {
    let (channel, url) = (Channel::open(stand_in)?, url.into());
    let forecast = (service == Service::Push)
        .then(Forecast::of_caller)
        .flatten();
    channel.send(&Request::Connect {
        url,
        service,
        forecast,
    })?;
    channel.receive_outcome().map(|()| channel)
}

/// Standard output without a buffer.
pub(super) fn to_git() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Carries git's protocol both ways, until the keeper is done. git reports what has failed.
pub(super) fn carry(Channel(keeper): Channel) -> io::Result<ExitCode> {
    let to_keeper = keeper.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        copy(io::stdin(), &to_keeper);
        to_keeper.shutdown(Shutdown::Write)
    })?;
    copy(&keeper, to_git()?);
    Ok(ExitCode::SUCCESS)
}

/// `io::copy` would use `splice`, which keeps git from its pipe while this waits for the socket.
fn copy(mut from: impl Read, mut to: impl Write) {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..length]).is_ok()
    {}
}
