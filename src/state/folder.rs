//! Where things lie beside the state file.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};

use super::{SessionId, StatusFile, StatusProbe};
use crate::config::{Config, USUAL_CONFIG, expand_home};
use crate::environment::variable;
use crate::output::LogReader;

const DEFAULT_STATE_FILE: &str = ".mcp-tools/mcp-wezterm/state/sessions.json";
/// A stopped process may hold a lock for ever.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stream {
    #[default]
    Stdout,
    Stderr,
}

impl Stream {
    pub(crate) const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct StateFolder {
    file: PathBuf,
}

impl StateFolder {
    pub(crate) fn locate(home: &Path) -> io::Result<Self> {
        let file = match variable("STATE_FILE") {
            Some(name) => std::path::absolute(expand_home(Path::new(&name), home))?,
            None => home.join(DEFAULT_STATE_FILE),
        };
        Ok(Self { file })
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    /// Named after the state file, so that two of those in one folder share no sessions.
    pub(crate) fn data(&self) -> PathBuf {
        with_suffix(&self.file, ".d")
    }

    pub(crate) fn audit_file(&self) -> PathBuf {
        self.file.with_file_name("audit.jsonl")
    }

    /// For the sockets of the jobs pane and of shared ssh connections.
    pub(crate) fn sockets(&self) -> PathBuf {
        self.data().join("run")
    }

    /// The files that say what may run and what has run, which no command should write.
    pub(crate) fn own_files(&self, config: &Config, home: &Path) -> Vec<PathBuf> {
        let audit = self.audit_file();
        let files = [
            self.file.clone(),
            self.data(),
            super::audit::older_file(&audit),
            audit,
            home.join(USUAL_CONFIG),
        ];
        files
            .into_iter()
            .chain(config.path.clone())
            .chain(config.ssh_config.clone())
            .collect()
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        create_private_folder(&self.sockets())
    }

    pub(crate) fn session(&self, id: &SessionId) -> SessionFolder {
        SessionFolder(self.data().join(id.as_str()))
    }

    pub(crate) fn ids(&self) -> io::Result<Vec<SessionId>> {
        let entries = match fs::read_dir(self.data()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let names = entries
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter_map(|name| name.try_into().ok()).collect())
    }

    /// Every session and job, oldest first. No keeper is spoken to, so none can hold this up.
    pub(crate) fn survey(&self) -> io::Result<Vec<StatusProbe>> {
        let ids = self.ids()?;
        let mut all: Vec<_> = ids
            .iter()
            .filter_map(|id| StatusFile::probe(&self.session(id)).ok())
            .collect();
        all.sort_by_key(|probe| probe.file.about.created_at);
        Ok(all)
    }

    /// The session with this id, else the live one of this name, else the newest that had it.
    pub(crate) fn find(&self, id_or_name: &str) -> io::Result<Option<StatusProbe>> {
        if let Ok(id) = SessionId::try_from(id_or_name.to_owned())
            && let Ok(probe) = StatusFile::probe(&self.session(&id))
        {
            return Ok(Some(probe));
        }
        let mut named = self.survey()?;
        named.retain(|probe| probe.file.about.name.as_deref() == Some(id_or_name));
        Ok(named
            .into_iter()
            .max_by_key(|probe| !probe.file.status.is_ended()))
    }

    /// Removes the sockets that killed servers left behind.
    pub(crate) fn clear_dead_sockets(&self) {
        for entry in fs::read_dir(self.sockets()).into_iter().flatten().flatten() {
            let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
            if connect_socket(&entry.path()).is_err_and(refused) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SessionFolder(PathBuf);

impl SessionFolder {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        create_private_folder(&self.0)
    }

    pub(crate) fn status_file(&self) -> PathBuf {
        self.0.join("host.json")
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    /// The hooks and the current command: the only part that a confined shell can read.
    pub(crate) fn shell(&self) -> PathBuf {
        self.0.join("shell")
    }

    /// `TMPDIR` of confined commands.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.0.join("tmp")
    }

    pub(crate) fn log(&self, stream: Stream) -> PathBuf {
        self.0.join(format!("{}.log", stream.as_str()))
    }

    pub(crate) fn reader(&self, stream: Stream) -> io::Result<LogReader> {
        LogReader::open(&self.log(stream))
    }
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options for a file that only its owner may read. A named pipe in its place fails, and does not block.
pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600).custom_flags(libc::O_NONBLOCK);
    options
}

pub(super) fn lock(file: &File) -> io::Result<()> {
    let asked = Instant::now();
    loop {
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) if asked.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(1));
            }
            outcome => return Ok(outcome?),
        }
    }
}

/// A socket's address holds 108 bytes, so a socket is reached through a descriptor of its folder.
fn by_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let folder = File::open(folder)?;
    act(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
}

/// The listener does not block.
pub(crate) fn bind_socket(path: &Path) -> io::Result<UnixListener> {
    let listener = by_short_path(path, |short| UnixListener::bind(short))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Neither this call nor the stream blocks, even when the other side is stopped.
pub(crate) fn connect_socket(path: &Path) -> io::Result<UnixStream> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    by_short_path(path, |short| {
        Ok(rustix::net::connect(&socket, &SocketAddrUnix::new(short)?)?)
    })?;
    Ok(socket.into())
}
