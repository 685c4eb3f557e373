//! What the subcommands start from.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};

use crate::clock::patience;
use crate::config::{Config, ConfigError};
use crate::environment::variable;
use crate::error::Code;
use crate::git;
use crate::store::{StateFolder, StatusProbe};
use crate::telemetry::{self, TelemetryError};
use crate::text::excerpt;
use crate::text::expand_home;

/// With the 600 ms that the server gives its last calls and its snapshot, this keeps an exit within a second.
const FLUSH_TIME: Duration = Duration::from_millis(350);
const MAX_BLOCKING_THREADS: usize = 64;
const THREAD_LIFE: Duration = Duration::from_secs(u32::MAX as u64);

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Telemetry(#[from] TelemetryError),
    #[error(transparent)]
    Call(#[from] crate::error::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("HOME is not set, and this user has no home folder. Set HOME")]
    NoHome,
}

pub(super) type Outcome = Result<ExitCode, Failure>;

#[derive(Clone)]
pub(super) struct Setup {
    pub(super) home: PathBuf,
    pub(super) state: StateFolder,
    /// From `--config` or `CONFIG`.
    pub(super) config_file: Option<PathBuf>,
    pub(super) profiles: Vec<String>,
}

impl Setup {
    pub(super) fn new(
        config_file: Option<PathBuf>,
        profiles: Vec<String>,
    ) -> Result<Self, Failure> {
        let home = std::env::home_dir()
            .filter(|home| home.is_absolute())
            .ok_or(Failure::NoHome)?;
        let config_file = config_file.or_else(|| variable("CONFIG").map(PathBuf::from));
        Ok(Self {
            state: StateFolder::locate(&home)?,
            home,
            config_file,
            profiles,
        })
    }

    /// Makes `dir` the working folder, which is where an agent's project is looked for.
    pub(super) fn enter_project(&mut self, dir: &Path) -> Result<(), Failure> {
        let anchored = |file: &PathBuf| std::path::absolute(expand_home(file, &self.home));
        self.config_file = self.config_file.as_ref().map(anchored).transpose()?;
        let folder = expand_home(dir, &self.home);
        let fault = match git::project_around(&folder, &self.home) {
            _ if !folder.is_dir() => "is not a folder that exists",
            None => "is the home folder, or lies above it",
            Some(_) => return Ok(std::env::set_current_dir(folder)?),
        };
        let dir = excerpt(&dir.to_string_lossy());
        Err(Code::InvalidArgument
            .because(format!("--project {dir} {fault}. Give a project's folder"))
            .into())
    }

    pub(super) fn config(&self) -> Result<Config, ConfigError> {
        let mut config = Config::load(self.config_file.as_deref(), &self.home)?;
        // Other servers may offer the profiles that this one leaves out.
        crate::login::set_up(&config, &self.state);
        config.limit_profiles(&self.profiles).map(|()| config)
    }

    pub(super) fn session(&self, id_or_name: &str) -> Result<StatusProbe, Failure> {
        let unknown = || {
            Code::UnknownSession.because(format!(
                "there is no session `{}` in {}. `mcp-wezterm sessions` lists them; set STATE_FILE if the server has another",
                excerpt(id_or_name),
                self.state.file().display()
            ))
        };
        let found = self.state.find(id_or_name)?;
        let live = found.iter().filter(|probe| !probe.file.status.is_ended());
        let ids: Vec<_> = live.map(|probe| probe.file.about.id.as_str()).collect();
        if ids.len() > 1 {
            let (name, ids) = (excerpt(id_or_name), ids.join(", "));
            let advice = format!(
                "several projects have a session named `{name}`. Give one of the ids {ids}"
            );
            return Err(Code::InvalidArgument.because(advice).into());
        }
        Ok(found.into_iter().next().ok_or_else(unknown)?)
    }

    /// Runs `work` with diagnostics and tracing.
    pub(super) fn with_telemetry<T>(
        &self,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let log_file = variable("LOG_FILE").map(|name| expand_home(name.as_ref(), &self.home));
        let telemetry = telemetry::init(log_file.as_deref())?;
        let outcome = work();
        telemetry.shutdown(patience(FLUSH_TIME));
        outcome
    }

    /// The same, on a runtime.
    pub(super) fn traced<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.with_telemetry(|| {
            let runtime = runtime()?;
            let outcome = runtime.block_on(work);
            // This closes the open spans, and does not wait for a read of standard input.
            runtime.shutdown_background();
            outcome
        })
    }
}

/// One thread: a message between actors then costs no wake-up.
pub(super) fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        // Threads are kept, since none could be started to kill a command that has used up the process limit.
        .thread_keep_alive(THREAD_LIFE)
        .build()
}

/// Catches the signals that ask a program to end. The future gives the number of the first.
pub(super) fn termination() -> io::Result<impl Future<Output = i32>> {
    // Caught and ignored, so that a file size limit is a failed write, like a full disk.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    let [term, interrupt, hangup] = [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::hangup(),
    ]
    .map(signal);
    let (mut term, mut interrupt, mut hangup) = (term?, interrupt?, hangup?);
    Ok(async move {
        tokio::select! {
            _ = term.recv() => libc::SIGTERM,
            _ = interrupt.recv() => libc::SIGINT,
            _ = hangup.recv() => libc::SIGHUP,
        }
    })
}
