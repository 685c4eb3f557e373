//! Confinement by Landlock: what a profile's commands can read and write, whatever they are.

pub(crate) mod network;
mod refusals;

use std::cell::Cell;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags, path_beneath_rules,
};
use serde::{Deserialize, Serialize};

use crate::config::{Confine, Profile};
use crate::error::{Code, Result};

/// The newest Landlock whose rights have been thought through here.
const NEWEST_ABI: i32 = 9;

/// What programs need in order to run.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/proc",
    "/sys",
    "/nix/store",
    "/snap",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/run/resolvconf",
    "/run/utmp",
    "/run/udev",
    "/run/log/journal",
    "/var/lib/dbus",
];
/// The sockets of name look-ups, `systemctl status` and `hostnamectl`.
const SERVICES: &[&str] = &[
    "/run/dbus",
    "/run/systemd",
    "/run/nscd",
    "/run/avahi-daemon",
    "/var/lib/sss",
];
/// Often a link to a file in /run that is replaced now and then. A rule applies to the file.
const RESOLVER: &str = "/etc/resolv.conf";
const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
const DEVICE: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | IoctlDev});
const DEVICES: &[&str] = &["/dev/null", "/dev/tty"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Confinement {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
}

/// This kernel's Landlock version; 0 without one.
pub(crate) fn kernel_abi() -> i32 {
    const ASK_VERSION: libc::c_uint = 1;
    let no_rules = std::ptr::null::<libc::c_void>();
    // SAFETY: with this flag the call takes a null pointer, and only returns a number.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            no_rules,
            0_usize,
            ASK_VERSION,
        )
    };
    let abi = i32::try_from(abi).unwrap_or(0).clamp(0, NEWEST_ABI);
    // Lets tests play an older kernel.
    #[cfg(feature = "test-hooks")]
    let abi = std::env::var("MCP_WEZTERM_TEST_LANDLOCK_ABI")
        .ok()
        .and_then(|cap| cap.parse().ok())
        .map_or(abi, |cap| abi.min(cap));
    abi
}

impl Confinement {
    /// None where the lists alone apply. `path` is the `PATH` that commands get.
    pub(crate) fn of(profile: &Profile, remote: bool, path: &str) -> Result<Option<Self>> {
        let obstacle = match () {
            () if remote && profile.confine != Confine::Off => "a remote host cannot be confined",
            () if !profile.wants_confinement() => return Ok(None),
            () if kernel_abi() == 0 => "this kernel has no Landlock (Linux 5.13 or later)",
            () => return Ok(Some(Self::around(profile, path))),
        };
        if profile.confine == Confine::Required {
            return Err(Code::Denied.because(format!(
                "profile `{}` has CONFINE: required, and {obstacle}. Use another profile, or have the person set CONFINE: auto",
                profile.name
            )));
        }
        Ok(None)
    }

    fn around(profile: &Profile, path: &str) -> Self {
        let holds_programs = |folder: &PathBuf| {
            folder.is_absolute()
                && ["bin", "sbin", "shims"]
                    .iter()
                    .any(|name| folder.ends_with(name))
        };
        let programs = std::env::split_paths(path).filter(holds_programs);
        let covered = |folder: &PathBuf| SYSTEM.iter().any(|system| folder.starts_with(system));
        let mut read: Vec<_> = programs.filter(|folder| !covered(folder)).collect();
        let mut write = Vec::new();
        let granted = if profile.writes {
            &mut write
        } else {
            &mut read
        };
        granted.extend_from_slice(&profile.allowed_paths);
        Self { read, write }
    }

    /// The rules as a descriptor, for [`enter`]. `terminal` is the session's own.
    pub(crate) fn ruleset(&self, terminal: Option<&Path>) -> io::Result<OwnedFd> {
        let ruleset = self.build(terminal).map_err(io::Error::other)?;
        ruleset.ok_or_else(|| io::Error::other("the kernel refused the Landlock rules"))
    }

    fn build(&self, terminal: Option<&Path>) -> Result<Option<OwnedFd>, RulesetError> {
        let all = AccessFs::from_all(ABI::from(kernel_abi()));
        let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let rules = SPARE
            .take()
            .map_or_else(system_rules, Ok)?
            .add_rules(path_beneath_rules([RESOLVER], READ))?
            .add_rules(path_beneath_rules(terminal, all & DEVICE))?
            .add_rules(path_beneath_rules(&self.read, READ))?
            .add_rules(path_beneath_rules(&self.write, write))?;
        Ok(rules.into())
    }
}

thread_local! {
    static SPARE: Cell<Option<RulesetCreated>> = const { Cell::new(None) };
}

/// Builds the part of the rules that is the same for every command, so that the next need not wait for it.
pub(crate) fn prepare_ahead() {
    SPARE.set(system_rules().ok());
}

fn system_rules() -> Result<RulesetCreated, RulesetError> {
    let abi = ABI::from(kernel_abi());
    let (all, scopes) = (AccessFs::from_all(abi), Scope::from_all(abi));
    // By default the crate would drop what the kernel lacks, and `confined` could be untrue.
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(all)?;
    if !scopes.is_empty() {
        rules = rules.scope(scopes)?;
    }
    // A path that does not exist is passed over, which only ever grants less.
    (rules.create()?.set_compatibility(CompatLevel::BestEffort))
        .add_rules(path_beneath_rules(SYSTEM, READ))?
        .add_rules(path_beneath_rules(
            SERVICES,
            all & (READ | AccessFs::ResolveUnix),
        ))?
        .add_rules(path_beneath_rules(DEVICES, all & DEVICE))
}

/// Confines the calling process for good. It allocates nothing, so it may run between fork and exec.
pub(crate) fn enter(ruleset: BorrowedFd<'_>) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the call takes a descriptor and flags, and touches no memory.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
