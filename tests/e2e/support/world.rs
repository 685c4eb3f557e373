//! A scratch HOME and state folder, and everything that runs in them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::TempDir;

use super::process::with_variable;
use super::{Owned, Server, TIME_LIMIT, Value, json, signal, until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcp-wezterm");

/// The variable behind [`World::set_patience`].
pub const PATIENCE: &str = "MCP_WEZTERM_TEST_PATIENCE_S";
/// Longer than a busy machine stalls.
const PATIENCE_S: u64 = 20;

/// `mkdir` stands in for a dangerous command.
const RULES: &str = "
ALLOWLIST: [ls, cat, echo, pwd, sleep, seq]
DENYLIST: [mkdir]
DEFAULT_PROFILE: free
profiles:
  free: {ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false, ALLOWED_PATHS: [/]}
  ask: {ENABLE_WRITE_COMMANDS: true, ALLOWED_PATHS: [/]}
  look: {ALLOWED_PATHS: [~]}
  listed: {ALLOWED_PATHS: [~], CONFINE: off}
";

/// Dropping it ends its sessions, and fails the test if any process is left after that.
pub struct World {
    root: TempDir,
    pub home: PathBuf,
    pub env: BTreeMap<String, String>,
    pub binary: PathBuf,
    /// For each program that it runs to its end.
    pub time_limit: Duration,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        Self::with("")
    }

    /// `settings` are added to the usual rules.
    pub fn with(settings: &str) -> Self {
        Self::configured(&format!("{settings}{RULES}"))
    }

    pub fn configured(config: &str) -> Self {
        let root = tempfile::Builder::new()
            .prefix("mw")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir()
            .unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        fs::create_dir(&home).unwrap();
        let mut world = Self {
            root,
            home,
            env: BTreeMap::new(),
            binary: BINARY.into(),
            time_limit: TIME_LIMIT,
        };
        fs::write(world.outside("config.yaml"), config).unwrap();
        world.set("HOME", world.home.clone());
        world.set("PATH", "/usr/bin:/bin");
        world.set("CONFIG", world.outside("config.yaml"));
        // So that no WezTerm of the person who runs the tests is found.
        world.set("XDG_RUNTIME_DIR", world.outside(""));
        world.set("TEST_WORLD", world.outside(""));
        world.set_patience(PATIENCE_S);
        world
    }

    /// The product waits at least this long before it takes a keeper, WezTerm, a collector or the disk
    /// to be stuck. A test in which one is stuck lowers it; 0 leaves the product's own limits.
    pub fn set_patience(&mut self, seconds: u64) {
        self.set(PATIENCE, seconds.to_string());
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env
            .insert(name.into(), value.as_ref().to_str().unwrap().into());
    }

    /// A path beside the home folder.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if content.starts_with("#!") {
            write_script(&path, content);
        } else {
            fs::write(&path, content).unwrap();
        }
        path
    }

    /// By `cp`, for the same reason as in [`write_script`].
    pub fn copy_binary(&self, to: &Path) {
        assert_eq!(self.run(self.command("cp").arg(BINARY).arg(to)).code, 0);
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.home.join(name).exists()
    }

    pub fn state_file(&self) -> PathBuf {
        self.env.get("STATE_FILE").map_or(
            self.home.join(".mcp-tools/mcp-wezterm/state/sessions.json"),
            PathBuf::from,
        )
    }

    pub fn folder_of(&self, id: &str) -> PathBuf {
        Path::new(&format!("{}.d", self.state_file().display())).join(id)
    }

    pub fn keeper_of(&self, id: &str) -> u32 {
        let card = || {
            serde_json::from_slice::<Value>(&fs::read(self.folder_of(id).join("host.json")).ok()?)
                .ok()
        };
        until("the card can be read", card)["pid"].as_u64().unwrap() as u32
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.home)
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, command: &mut Command) -> Ran {
        let mut files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command
            .stdout(files[0].try_clone().unwrap())
            .stderr(files[1].try_clone().unwrap());
        let code = Owned::spawn(command)
            .exit_within(self.time_limit)
            .code()
            .unwrap_or(-1);
        let [stdout, stderr] = files.each_mut().map(|file| {
            let mut text = String::new();
            file.rewind()
                .and_then(|()| file.read_to_string(&mut text))
                .unwrap();
            text
        });
        Ran {
            code,
            stdout,
            stderr,
        }
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.run(self.command(&self.binary).args(arguments))
    }

    pub fn server(&self) -> Server {
        Server::spawn(&mut self.command(&self.binary)).initialized(json!({}))
    }

    /// A server whose client declares elicitation.
    pub fn asking_server(&self) -> Server {
        Server::spawn(&mut self.command(&self.binary)).initialized(json!({ "elicitation": {} }))
    }

    pub fn audit(&self) -> Vec<Value> {
        self.cli(&["audit", "--json"])
            .stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// This world's processes whose command line has `part`.
    pub fn processes(&self, part: &str) -> Vec<u32> {
        self.all_processes()
            .into_iter()
            .filter(|(_, line)| line.contains(part))
            .map(|(pid, _)| pid)
            .collect()
    }

    fn all_processes(&self) -> Vec<(u32, String)> {
        with_variable(&format!("TEST_WORLD={}", self.env["TEST_WORLD"]))
    }
}

/// A file cannot be run while it is open for writing, as it is in a child that another test has just
/// forked. The lock ends with the last such copy.
fn write_script(path: &Path, content: &str) {
    let mut file = fs::File::create(path).unwrap();
    file.lock().unwrap();
    file.write_all(content.as_bytes()).unwrap();
    drop(file);
    fs::File::open(path).unwrap().lock_shared().unwrap();
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.command(BINARY).args(["kill", "--all"]).output();
        let began = Instant::now();
        while !self.all_processes().is_empty() && began.elapsed() < TIME_LIMIT / 3 {
            std::thread::sleep(Duration::from_millis(10));
        }
        let left = self.all_processes();
        left.iter().for_each(|(pid, _)| signal(*pid, Signal::KILL));
        assert!(
            left.is_empty() || std::thread::panicking(),
            "left behind: {left:?}"
        );
    }
}
