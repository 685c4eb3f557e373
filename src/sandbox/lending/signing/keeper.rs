//! Answers the stand-in, or whatever else inside the walls speaks for it.

use std::io;

use super::errand::Errand;
use super::failure::Failure;
use super::request::{Reply, Request, gpg_home};
use super::{gpg, ssh};
use crate::sandbox::lending::channel::Channel;
use crate::sandbox::lending::lender::Lender;

pub(super) fn serve(lender: &Lender, channel: &Channel) -> io::Result<()> {
    let request = channel.receive()?;
    let is_check = matches!(
        request,
        Request::SshVerify { .. } | Request::GpgVerify { .. }
    );
    let reply = answer(&Errand { lender, channel }, request).map_err(|failure| {
        let way = failure.way();
        // Older releases of git do not show what gpg says. The lender notes its own refusals.
        if !is_check && !matches!(failure, Failure::Refused(_)) {
            lender.note(format!("a signature ({failure})"), &way);
        }
        if way.is_empty() {
            failure.to_string()
        } else {
            format!("{failure}. To go on, {way}")
        }
    });
    channel.send(&reply)
}

fn answer(errand: &Errand<'_>, request: Request) -> Result<Reply, Failure> {
    match request {
        Request::GpgSign { home, .. } | Request::GpgVerify { home, .. }
            if home != gpg_home(errand.home()) =>
        {
            Ok(Reply::NotThePersons)
        }
        Request::GpgSign { key, object, .. } => gpg::sign(errand, &key, &object),
        Request::GpgVerify {
            signature, object, ..
        } => gpg::verify(errand, &signature, &object),
        Request::SshSign {
            file,
            public_key,
            agent,
            object,
        } => ssh::sign(
            errand,
            &file,
            public_key.as_deref(),
            agent.as_deref(),
            &object,
        ),
        Request::SshVerify {
            signers,
            signature,
            check,
            object,
        } => ssh::verify(errand, &signers, &signature, &check, &object),
        Request::SshDefaultKey => ssh::default_key(errand),
    }
}
