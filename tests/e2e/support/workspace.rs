//! A project in a lived-in home folder, and the built-in configuration, for an ordinary user.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::{Server, Value, World, has, json, require, text, with};

const NOBODY: u32 = 65534;

/// The kinds of system that people run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum System {
    ThisKernel,
    LandlockAbi3,
    NoUserNamespaces,
}

pub struct Workspace {
    pub world: World,
    pub system: System,
    /// `~/src/app`, a git repository with one commit.
    pub project: PathBuf,
}

/// Asks the kernel: a product that had lost its confinement would say that there is none.
pub fn has_landlock() -> bool {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call takes no rules, and only returns a number.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0_usize,
            0_usize,
            ASK_VERSION,
        )
    };
    require(abi > 0, "this kernel has no Landlock")
}

/// Runs `test` once for each system that can be played here.
pub fn on_each_system(test: impl Fn(&mut Workspace)) {
    for system in [
        System::ThisKernel,
        System::LandlockAbi3,
        System::NoUserNamespaces,
    ] {
        on_system(system, &test);
    }
}

/// Runs `test` if `system` can be played here.
pub fn on_system(system: System, test: impl FnOnce(&mut Workspace)) {
    let can_be_played = match system {
        System::ThisKernel => true,
        System::LandlockAbi3 => require(
            cfg!(feature = "test-hooks"),
            "an older Landlock needs --features test-hooks",
        ),
        System::NoUserNamespaces => has("bwrap"),
    };
    if can_be_played && has_landlock() && has("git") {
        println!("on {system:?}");
        test(&mut Workspace::new(system));
    }
}

impl Workspace {
    pub fn new(system: System) -> Self {
        let mut world = World::new();
        world.env.remove("CONFIG");
        world.set("TMPDIR", world.outside(""));
        if system == System::LandlockAbi3 {
            world.set("MCP_WEZTERM_TEST_LANDLOCK_ABI", "3");
        }
        // The build folder may be closed to an ordinary user.
        world.binary = world.outside("mcp-wezterm");
        world.copy_binary(&world.binary);
        world.write(
            ".gitconfig",
            "[include]\n\tpath = .config/identity\n[init]\n\tdefaultBranch = main\n",
        );
        world.write(
            ".config/identity",
            "[user]\n\tname = Test\n\temail = test@example.org\n",
        );
        world.write(".ssh/id_ed25519", "private key\n");
        world.write("notes.txt", "personal\n");
        world.write("src/app/README", "app\n");
        let this = Self {
            project: world.home.join("src/app"),
            world,
            system,
        };
        this.as_person("git init -q && git add . && git commit -qm first");
        this
    }

    /// A program in the project, as the ordinary user, to whom all files written so far are given.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.world.command(program);
        if rustix::process::getuid().is_root() {
            let mut chown = self.world.command("chown");
            self.world.run(
                chown
                    .args(["-R", &format!("{NOBODY}:{NOBODY}")])
                    .arg(self.world.outside("")),
            );
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.project);
        command
    }

    /// Runs shell text in the project, outside any sandbox.
    #[track_caller]
    pub fn as_person(&self, script: &str) -> String {
        let ran = self.world.run(self.command("bash").args(["-c", script]));
        assert_eq!(ran.code, 0, "{script}: {}", ran.stderr);
        ran.stdout
    }

    /// The product, on this workspace's system.
    pub fn product(&self) -> Command {
        if self.system != System::NoUserNamespaces {
            return self.command(&self.world.binary);
        }
        let mut command = self.command("bwrap");
        command
            .args(["--dev-bind", "/", "/", "--unshare-user", "--disable-userns"])
            .arg(&self.world.binary);
        command
    }

    /// A server that was started in the project, whose client can ask. The project is not trusted yet.
    pub fn untrusted_server(&self) -> Server {
        Server::spawn(&mut self.product()).initialized(json!({ "elicitation": {} }))
    }

    /// Another repository in `~/src`, which is trusted.
    pub fn other_project(&self, name: &str) -> PathBuf {
        self.world
            .write(&format!("src/{name}/src/main.c"), "their work\n");
        self.as_person(&format!("cd ../{name} && git init -q"));
        let folder = self.world.home.join("src").join(name);
        assert_eq!(
            self.world
                .run(self.product().arg("trust").arg(&folder))
                .code,
            0
        );
        folder
    }

    /// A server that was started in `folder`, whose client can ask.
    pub fn server_in(&self, folder: &std::path::Path) -> Server {
        Server::spawn(self.product().current_dir(folder)).initialized(json!({ "elicitation": {} }))
    }

    /// What a command of the product prints, which has to succeed.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> String {
        let ran = self.world.run(self.product().args(arguments));
        assert_eq!(ran.code, 0, "{arguments:?}: {}", ran.stderr);
        ran.stdout
    }

    /// Every path in the project, with its type, mode, target and content. Git's objects are left out.
    pub fn picture(&self) -> String {
        self.as_person(
            r"{ find . -name objects -prune -o -printf '%p %y %m %l\n'; find . -name objects -prune -o -type f -exec cksum {} +; } | cat -v | sort",
        )
    }

    /// Adds settings to the built-in configuration.
    pub fn configure(&self, settings: &str) {
        self.world.write(
            ".config/mcp-wezterm/config.yaml",
            &format!("EXTENDS: built-in\n{settings}\n"),
        );
    }

    /// What a command of the product says as it fails.
    #[track_caller]
    pub fn cli_error(&self, arguments: &[&str]) -> String {
        let ran = self.world.run(self.product().args(arguments));
        assert_ne!(ran.code, 0, "{arguments:?}: {}", ran.stdout);
        ran.stderr
    }

    pub fn server(&self) -> Server {
        let trusted = self.world.run(self.product().args(["trust", "."]));
        assert_eq!(trusted.code, 0, "{}", trusted.stderr);
        self.untrusted_server()
    }
}

/// The arguments of `exec_once` for `command` in the workspace.
pub fn inside(command: &str) -> Value {
    json!({ "command": command, "profile": "workspace" })
}

/// The same under `ops`.
pub fn ops(command: &str) -> Value {
    json!({ "command": command, "profile": "ops" })
}

impl Server {
    #[track_caller]
    pub fn inside(&self, command: &str) -> Value {
        self.call("exec_once", inside(command))
    }

    /// What a command prints that has to succeed without a note.
    #[track_caller]
    pub fn works(&self, command: &str) -> String {
        self.works_with(command, json!({}))
    }

    #[track_caller]
    pub fn works_with(&self, command: &str, more: Value) -> String {
        let result = self.call("exec_once", with(inside(command), more));
        assert!(
            result["exit_code"] == 0 && result.get("note").is_none(),
            "{command}: {result}"
        );
        text(&result["stdout"]).into()
    }

    /// The id of the change that a command has to make.
    #[track_caller]
    pub fn changes(&self, command: &str) -> String {
        let result = self.inside(command);
        assert!(result["changes"]["id"].is_string(), "{command}: {result}");
        text(&result["changes"]["id"]).into()
    }

    /// The note of a command that has to fail at a wall.
    #[track_caller]
    pub fn meets_wall(&self, command: &str) -> String {
        let result = self.inside(command);
        let note = result["note"].as_str().unwrap_or_default();
        assert!(
            result["exit_code"] != 0 && note.contains("sandbox"),
            "{command}: {result}"
        );
        note.into()
    }
}
