//! Confinement by Landlock: what a profile's commands can read and write, whatever they are.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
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
    // Often a link into /run; a rule applies to what the link leads to.
    "/etc/resolv.conf",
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
    // Tests play older kernels. A release build cannot be talked down.
    let cap = cfg!(debug_assertions).then(|| std::env::var("MCP_WEZTERM_TEST_LANDLOCK_ABI").ok());
    cap.flatten()
        .and_then(|cap| cap.parse().ok())
        .map_or(abi, |cap| abi.min(cap))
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
        let ruleset = self
            .build(ABI::from(kernel_abi()), terminal)
            .map_err(io::Error::other)?;
        ruleset.ok_or_else(|| io::Error::other("the kernel refused the Landlock rules"))
    }

    fn build(&self, abi: ABI, terminal: Option<&Path>) -> Result<Option<OwnedFd>, RulesetError> {
        let all = AccessFs::from_all(abi);
        let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
        let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let device =
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        // By default the crate would drop what the kernel lacks, and `confined` could be untrue.
        let mut rules = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(all)?;
        let scopes: BitFlags<Scope> = Scope::from_all(abi);
        if !scopes.is_empty() {
            rules = rules.scope(scopes)?;
        }
        // A path that does not exist is passed over, which only ever grants less.
        let rules = (rules.create()?.set_compatibility(CompatLevel::BestEffort))
            .add_rules(path_beneath_rules(SYSTEM, read))?
            .add_rules(path_beneath_rules(
                SERVICES,
                all & (read | AccessFs::ResolveUnix),
            ))?
            .add_rules(path_beneath_rules(DEVICES, all & device))?
            .add_rules(path_beneath_rules(terminal, all & device))?
            .add_rules(path_beneath_rules(&self.read, read))?
            .add_rules(path_beneath_rules(&self.write, write))?;
        Ok(rules.into())
    }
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
