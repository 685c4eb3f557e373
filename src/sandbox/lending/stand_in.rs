//! A program that this binary stands in for inside the walls.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use super::channel::Channel;
use super::lender::Lender;
use super::variables::Variables;

pub(super) struct StandIn {
    /// The file name under which it is run.
    pub(super) name: &'static str,
    /// Leads commands to it. It is given its path inside the walls, and is called for each new sandbox.
    pub(super) set_up: fn(&Lender, &Path, &mut Variables),
    /// Inside the walls, with the arguments after its name. An error is printed, and it then exits with 1.
    pub(super) run: fn(Vec<OsString>) -> io::Result<ExitCode>,
    /// In the keeper, on a thread of its own, for each [`Channel::open`] with this name. Any program
    /// inside the walls can be at the other end.
    pub(super) serve: fn(&Lender, &Channel) -> io::Result<()>,
}
