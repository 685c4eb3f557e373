//! A private mux server: the real one if it is on PATH, else the stand-in in tests/wezterm.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::{Owned, Value, World, find, has, skip, until, until_true};

pub struct Mux<'a> {
    pub process: Owned,
    world: &'a World,
}

/// Puts a WezTerm on the world's PATH. False when there is none to be had.
pub fn install(world: &mut World) -> bool {
    let real = find("wezterm-mux-server").and(find("wezterm"));
    if real.is_none() {
        skip("the real WezTerm, which is not on PATH; it ran against the stand-in");
    }
    let stand_in = || Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/wezterm/wezterm");
    let program = real.clone().unwrap_or_else(stand_in);
    world.set(
        "PATH",
        format!("/usr/bin:/bin:{}", program.parent().unwrap().display()),
    );
    real.is_some() || has("python3")
}

pub fn socket(world: &World) -> PathBuf {
    world.outside("wezterm/sock")
}

impl<'a> Mux<'a> {
    pub fn start(world: &'a World) -> Self {
        let mut command = world.command("wezterm-mux-server");
        let process = Owned::spawn(
            command
                .env("SHELL", "/bin/sh")
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        );
        until_true("the mux listens", || {
            UnixStream::connect(socket(world)).is_ok()
        });
        let mux = Self { process, world };
        until_true("the mux has its first pane", || !mux.panes().is_empty());
        mux
    }

    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> String {
        let mut command = self.world.command("wezterm");
        command
            .env("WEZTERM_UNIX_SOCKET", socket(self.world))
            .args(["cli", "--no-auto-start"])
            .args(arguments);
        let ran = self.world.run(&mut command);
        assert_eq!(ran.code, 0, "{arguments:?}: {}", ran.stderr);
        ran.stdout
    }

    #[track_caller]
    pub fn on(&self, pane: &Value, verb: &str, arguments: &[&str]) -> String {
        self.cli(&[&[verb, "--pane-id", &pane.to_string()], arguments].concat())
    }

    pub fn panes(&self) -> Vec<Value> {
        serde_json::from_str(&self.cli(&["list", "--format", "json"])).unwrap()
    }

    pub fn pane(&self, id: &Value) -> Option<Value> {
        self.panes().into_iter().find(|pane| pane["pane_id"] == *id)
    }

    #[track_caller]
    pub fn shows(&self, pane: &Value, part: &str) -> String {
        until(&format!("pane {pane} shows {part}"), || {
            Some(self.on(pane, "get-text", &[])).filter(|text| text.contains(part))
        })
    }

    /// A shell of the person's own.
    pub fn open_shell(&self) -> Value {
        self.cli(&["spawn", "--new-window", "--", "/bin/sh"])
            .trim()
            .parse()
            .unwrap()
    }
}
