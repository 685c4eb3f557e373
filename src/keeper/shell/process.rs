//! The process on the terminal: a local shell with our hooks, or ssh on its way to one.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Pid, getpid};

use super::terminal::Terminal;
use crate::config::Shell as Dialect;
use crate::environment::{HISTORY_HOOK, PAGERS};
use crate::error::{Error, Result};
use crate::keeper::protocol::Spec;
use crate::keeper::spawn;
use crate::random;
use crate::sandbox::Sandbox;
use crate::ssh::{Role, script};
use crate::sys::{Streams, memory_file, processes};
use crate::text::{inert, quote};

const TERM: &str = "xterm-256color";
const COMMAND_VARIABLE: &str = "MCP_WEZTERM_COMMAND";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RcFiles {
    Read,
    /// One of them broke the session. The shell is being killed, and will start again without them.
    Restarting,
    Skipped,
}

pub(super) struct Shell {
    pub(super) spec: Spec,
    pub(super) sandbox: Option<Sandbox>,
    pub(super) secret: String,
    pub(super) pid: Pid,
    /// Its command line, by which an `exec` is noticed.
    arguments: Vec<String>,
    pub(super) rc_files: RcFiles,
    /// The file that a local shell sources.
    command_file: Option<File>,
    /// The shell's id on the far side, and the tag of its current command's processes.
    pub(super) remote_pid: Option<u32>,
    command_tag: String,
}

impl Shell {
    pub(super) fn start(spec: Spec, terminal: &Terminal) -> Result<Self> {
        let mut shell = Self {
            rc_files: if spec.confinement.is_none() {
                RcFiles::Read
            } else {
                RcFiles::Skipped
            },
            sandbox: spawn::sandbox(&spec, Some(&terminal.path), None)?,
            spec,
            secret: random::secret(),
            pid: getpid(),
            arguments: Vec::new(),
            command_file: None,
            remote_pid: None,
            command_tag: random::secret(),
        };
        shell.spawn(terminal)?;
        Ok(shell)
    }

    pub(super) fn is_remote(&self) -> bool {
        self.spec.route.is_some()
    }

    pub(super) fn spawn(&mut self, terminal: &Terminal) -> Result<()> {
        let slave = || {
            terminal
                .slave()
                .map_err(|cause| Error::system("open the terminal", &cause))
        };
        if let Some(route) = &self.spec.route {
            let mut ssh = route.command(Role::Session, &script::bootstrap(&self.secret));
            ssh.stdin(slave()?)
                .stdout(slave()?)
                .stderr(slave()?)
                .env("TERM", TERM);
            self.pid = spawn::start_ssh(ssh, true)?.0;
            return Ok(());
        }
        let (command, slave) = (self.local()?, slave()?);
        let arguments = command
            .get_args()
            .map(|word| word.to_string_lossy().into_owned());
        self.arguments = std::iter::once(self.spec.about.shell.program().into())
            .chain(arguments)
            .collect();
        let streams = Streams {
            files: &[slave.as_fd(); 3],
            is_terminal: true,
        };
        self.pid = spawn::start_shell(&command, &streams, self.sandbox.as_ref())?;
        Ok(())
    }

    fn local(&mut self) -> Result<Command> {
        let start = self
            .write_files()
            .map_err(|cause| Error::storage("write the shell's hooks", &cause))?;
        let dialect = self.spec.about.shell;
        let mut command = spawn::local_shell(dialect.program(), &self.spec, self.sandbox.as_ref())?;
        match dialect {
            // bash expands ENV, so the path goes through a variable. With --rcfile it would still
            // read the system's rc file.
            Dialect::Bash => command
                .arg("--posix")
                .env("ENV", "$__mw_start_file")
                .env("__mw_start_file", start),
            Dialect::Zsh => command.env("ZDOTDIR", self.spec.folder.shell()),
        };
        command.arg("-i").env("TERM", TERM);
        Ok(command)
    }

    fn write_files(&mut self) -> io::Result<PathBuf> {
        let folder = self.spec.folder.shell();
        fs::create_dir_all(&folder)?;
        // When the shell is started again, a command may be waiting in the file.
        if self.command_file.is_none() {
            let file = File::create(folder.join("command"))?;
            // With a block of its own, it takes a short command on a full disk too.
            file.write_all_at(b"\n", 0)?;
            self.command_file = Some(file);
        }
        fs::write(
            self.hooks_file(),
            self.hooks(&folder.join("command").to_string_lossy()),
        )?;
        let start = folder.join(if self.spec.about.shell == Dialect::Zsh {
            ".zshenv"
        } else {
            "start"
        });
        let rc = if self.rc_files == RcFiles::Read {
            "own"
        } else {
            "none"
        };
        fs::write(
            &start,
            format!("{}{}\n", self.prelude(rc), self.load_hooks()),
        )?;
        Ok(start)
    }

    fn hooks_file(&self) -> PathBuf {
        self.spec.folder.shell().join("hooks")
    }

    /// The line that installs the hooks in a local shell.
    pub(super) fn load_hooks(&self) -> String {
        format!(
            r" \builtin . {}",
            quote(&self.hooks_file().to_string_lossy())
        )
    }

    fn prelude(&self, rc: &str) -> String {
        let about = &self.spec.about;
        let label = about
            .project
            .as_ref()
            .map(|_| format!("[{}] ", inert(&about.profile)));
        let zdotdir = self
            .spec
            .env
            .get("ZDOTDIR")
            .cloned()
            .or_else(|| std::env::var("ZDOTDIR").ok());
        let text = match self.spec.about.shell {
            Dialect::Bash => &[HISTORY_HOOK, include_str!("../hooks/start.bash")].concat(),
            Dialect::Zsh => include_str!("../hooks/start.zsh"),
        };
        format!(
            "__mw_rc={rc} __mw_label={} __mw_zdotdir={}\n{text}",
            quote(&label.unwrap_or_default()),
            quote(&zdotdir.unwrap_or_default())
        )
    }

    /// Without a `file`, commands come through the terminal.
    fn hooks(&self, file: &str) -> String {
        let text = match self.spec.about.shell {
            Dialect::Bash => &[HISTORY_HOOK, include_str!("../hooks/hooks.bash")].concat(),
            Dialect::Zsh => include_str!("../hooks/hooks.zsh"),
        };
        // An rc file may have set a pager again.
        let pagers = PAGERS
            .iter()
            .filter_map(|&name| Some(format!(" {name}={}", quote(self.spec.env.get(name)?))));
        // The person's aliases must not be expanded inside the hooks.
        let (aliases_off, aliases_on) = match self.spec.about.shell {
            Dialect::Bash => (
                r"\builtin shopt -u expand_aliases",
                "builtin shopt -s expand_aliases",
            ),
            Dialect::Zsh => (r"\builtin unsetopt aliases", "builtin setopt aliases"),
        };
        format!(
            "{aliases_off}\n__mw_secret={} __mw_file={}\nexport{}\n{text}{aliases_on}\n",
            self.secret,
            quote(file),
            pagers.collect::<String>()
        )
    }

    /// What the far side runs in order to become this session's shell.
    pub(super) fn remote_script(&self) -> Vec<u8> {
        let setting = script::Setting {
            cwd: self.spec.cwd.as_deref(),
            env: &self.spec.env,
            secret: &self.secret,
        };
        script::in_band(&script::session(
            &setting,
            &(self.prelude("login") + &self.hooks("")),
        ))
    }

    pub(super) fn remote_command(&self, text: &str) -> Vec<u8> {
        [b"\x1d", self.command_tag.as_bytes(), &script::in_band(text)].concat()
    }

    /// Puts `text` where a local shell will source it. A remote one gets a new tag instead, so that
    /// from here on a stop spares earlier commands' processes.
    pub(super) fn store_command(&mut self, text: &str) -> Result<()> {
        if self.is_remote() {
            self.command_tag = random::secret();
        }
        let write = |file: &File| {
            file.write_all_at(text.as_bytes(), 0)
                .and_then(|()| file.set_len(text.len() as u64))
        };
        let written = self.command_file.as_ref().map_or(Ok(()), write);
        written.map_err(|cause| Error::storage("hand the command to the shell", &cause))
    }

    /// Empties the file of a command that is over.
    pub(super) fn erase_command(&self) {
        if let Some(file) = &self.command_file {
            // The next command replaces the text in any case.
            let _ = file.write_all_at(b"\n", 0).and_then(|()| file.set_len(1));
        }
    }

    /// The children of the shell, and the orphans that the keeper has adopted.
    pub(super) fn started_processes(&self) -> Vec<Pid> {
        let mut all = processes::children(getpid());
        all.retain(|&pid| pid != self.pid);
        if !self.is_remote() {
            all.extend(processes::children(self.pid));
        }
        all
    }

    /// The command line of the program that has replaced the shell by `exec`, if one has.
    pub(super) fn replacement(&self) -> Option<Vec<String>> {
        Some(processes::arguments(self.pid)).filter(|now| *now != self.arguments && !now.is_empty())
    }

    /// Accepts a program that replaced the shell by `exec`, if it is a plain interactive shell of the same
    /// kind.
    pub(super) fn adopt_replacement(&mut self) -> bool {
        let name = processes::stat(self.pid).map(|stat| stat.name);
        let interactive = |word: &String| {
            matches!(
                &**word,
                "-i" | "-l" | "-il" | "-li" | "-f" | "--login" | "--norc" | "--noprofile"
            )
        };
        let plain = |arguments: &Vec<String>| arguments[1..].iter().all(interactive);
        let adopted = self
            .replacement()
            .filter(plain)
            .filter(|_| name.as_deref() == Some(self.spec.about.shell.program()));
        adopted
            .map(|arguments| self.arguments = arguments)
            .is_some()
    }

    /// Signals cannot cross ssh, so a second channel stops the command, or with `whole` the session.
    pub(super) fn stop_remote(&self, whole: bool) {
        let (Some(route), Some(pid)) = (&self.spec.route, self.remote_pid) else {
            return;
        };
        let session = self.spec.about.id.marker();
        let command = (!whole).then(|| format!("{COMMAND_VARIABLE}={}", self.command_tag));
        if let Ok(text) = memory_file(script::stop(&session, pid, command.as_deref()).as_bytes()) {
            let mut ssh = route.command(Role::Channel, script::READ_SCRIPT);
            ssh.stdin(text).stdout(Stdio::null()).stderr(Stdio::null());
            // If this fails the command does not stop, and the session is hung up for that.
            let _ = spawn::start_ssh(ssh, false);
        }
    }
}
