//! WezTerm's real GUI on a private display. These run whenever `wezterm-gui` is on PATH.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use crate::support::display::Display;
use crate::support::pty::Terminal;
use crate::support::*;

/// The person's first pane stores each key as it comes.
const CONFIG: &str = "
local config = {
  front_end = 'Software', check_for_updates = false, use_ime = false, cursor_blink_rate = 0,
  animation_fps = 1, initial_cols = 110, initial_rows = 12,
  default_prog = { 'sh', '-c', 'stty -icanon -echo; cat >>~/typed' },
}
";
const WITH_MODULE: &str = "
local module = dofile(os.getenv 'MODULE')
module.apply_to_config(config)
require('wezterm').on('update-status', function()
  local file = io.open(os.getenv 'HOME' .. '/status', 'w')
  file:write('<', module.status(), '>')
  file:close()
end)
";

/// In the order in which they have to end.
struct Desktop {
    programs: Vec<Owned>,
    _display: Display,
    world: World,
}

impl Desktop {
    /// Without a WezTerm yet. Calls to the notification service are noted in the file `bus`.
    fn bare(settings: &str, lua: &str) -> Option<Self> {
        let Some(gui) = find("wezterm-gui") else {
            skip("wezterm-gui is not on PATH");
            return None;
        };
        let needed = [
            "Xvfb",
            "openbox",
            "xdotool",
            "zenity",
            "dbus-daemon",
            "dbus-monitor",
        ];
        needed.into_iter().all(has).then_some(())?;
        let mut world = World::with(settings);
        world.set("PATH", format!("/usr/bin:/bin:{}", gui.parent()?.display()));
        world.set("LANG", "C.UTF-8");
        world.set("LIBGL_ALWAYS_SOFTWARE", "1");
        world.set(
            "MODULE",
            concat!(env!("CARGO_MANIFEST_DIR"), "/wezterm/mcp_wezterm.lua"),
        );
        world.write(".wezterm.lua", &format!("{CONFIG}{lua}return config"));
        let _display = Display::start(&mut world);

        let socket = world.outside("bus");
        let address = format!("unix:path={}", socket.display());
        let rules = r#"<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>"#;
        let config = format!(
            r#"<busconfig><listen>{address}</listen><policy context="default">{rules}</policy></busconfig>"#
        );
        let config = world.write("bus.xml", &config);
        let bus = Owned::spawn(
            world
                .command("dbus-daemon")
                .arg("--config-file")
                .arg(config)
                .stderr(Stdio::null()),
        );
        until_true("the bus listens", || UnixStream::connect(&socket).is_ok());
        world.set("DBUS_SESSION_BUS_ADDRESS", address);
        let log = File::create(world.home.join("bus")).unwrap();
        let monitor = Owned::spawn(world.command("dbus-monitor").stdout(log));
        until_true("the bus is watched", || {
            world.read("bus").contains("NameLost")
        });
        Some(Self {
            programs: vec![monitor, bus],
            _display,
            world,
        })
    }

    fn start(lua: &str) -> Option<Self> {
        let mut this = Self::bare("", lua)?;
        let mut command = this.world.command("wezterm-gui");
        command.args(["start", "--always-new-process"]);
        let gui = Owned::spawn(command.stderr(Stdio::null()));
        let socket = this
            .world
            .outside(&format!("wezterm/gui-sock-{}", gui.pid()));
        this.programs.insert(0, gui);
        this.world.set("WEZTERM_UNIX_SOCKET", socket);
        until_true("the person's pane has the keyboard", || {
            this.focused() == 0 && this.world.has("typed")
        });
        Some(this)
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let ran = self.world.run(self.world.command(program).args(arguments));
        ran.stdout.trim().into()
    }

    fn xdotool(&self, arguments: &[&str]) -> String {
        self.run("xdotool", arguments)
    }

    fn cli(&self, arguments: &[&str]) -> String {
        self.run(
            "wezterm",
            &[&["cli", "--no-auto-start"], arguments].concat(),
        )
    }

    fn listing(&self, verb: &str) -> Vec<Value> {
        serde_json::from_str(&self.cli(&[verb, "--format", "json"])).unwrap_or_default()
    }

    fn focused(&self) -> Value {
        let clients = self.listing("list-clients").into_iter();
        let mut panes = clients.map(|client| client["focused_pane_id"].clone());
        panes.find(Value::is_u64).unwrap_or_default()
    }

    fn pane(&self, id: &Value) -> Value {
        let mut panes = self.listing("list").into_iter();
        panes.find(|pane| pane["pane_id"] == *id).unwrap()
    }

    #[track_caller]
    fn titled(&self, pane: &Value, title: &str) {
        until_true(title, || self.pane(pane)["tab_title"] == title);
    }

    fn active_title(&self) -> String {
        self.xdotool(&["getactivewindow", "getwindowname"])
    }

    /// WezTerm begins each notification by asking the service what it can do.
    #[track_caller]
    fn notified(&self, times: usize) {
        let count = || {
            self.world
                .read("bus")
                .matches("member=GetCapabilities")
                .count()
        };
        until_true("the person is notified", || count() >= times);
        assert_eq!(count(), times);
    }

    /// Types `Q` all through `work`, and returns how often.
    fn typing(&self, work: impl FnOnce()) -> usize {
        let is_done = AtomicBool::new(false);
        let before = self.world.read("typed").len();
        std::thread::scope(|scope| {
            let hand = scope.spawn(|| {
                let (mut count, began) = (0, std::time::Instant::now());
                while !is_done.load(Ordering::Relaxed) && began.elapsed() < TIME_LIMIT / 2 {
                    self.xdotool(&["type", "--delay", "40", "QQQQQQQQQQ"]);
                    count += 10;
                }
                count
            });
            until_true("keys arrive", || self.world.read("typed").len() > before);
            work();
            is_done.store(true, Ordering::Relaxed);
            hand.join().unwrap()
        })
    }

    /// A server that cannot reach the X server, as on Wayland.
    fn server_without_x(&self) -> Server {
        Server::spawn(self.world.command(BINARY).env_remove("DISPLAY")).initialized(json!({}))
    }

    /// Opens another window, and minimises the first.
    fn look_away(&self) {
        let first = self.xdotool(&["getactivewindow"]);
        let other: Value = self.cli(&["spawn", "--new-window"]).parse().unwrap();
        until_true("the new window has the keyboard", || {
            self.focused() == other
        });
        self.xdotool(&["windowminimize", "--sync", &first]);
    }
}

fn start<'a>(server: &'a Server, name: &str) -> (Session<'a>, Value) {
    let started = server.call("start_session", json!({ "name": name }));
    assert_has!(started, "backend": "wezterm");
    (
        server.session(text(&started["session_id"])),
        started["wezterm_pane_id"].clone(),
    )
}

#[test]
fn opening_tabs_and_asking_for_the_focus_take_no_key_from_a_typing_person() {
    let Some(desktop) = Desktop::start("") else {
        return;
    };
    let server = desktop.world.server();
    let names = ["one", "two", "three"];
    let typed = desktop.typing(|| {
        for name in names {
            let (_, pane) = start(&server, name);
            assert_has!(desktop.pane(&pane), "window_id": 0, "workspace": "default");
        }
        assert!(server.exec("echo job")["wezterm_pane_id"].is_u64());
        let focused = server.session("two").call("focus_ui", json!({}));
        assert_contains!(focused["note"].to_string(), "typing elsewhere");
    });
    until_true("every key has arrived", || {
        desktop.world.read("typed").len() == typed
    });
    assert_eq!(desktop.focused(), 0);
    for name in names {
        assert!(!server.session(name).screen().contains('Q'));
        assert!(!desktop.world.cli(&["logs", name]).stdout.contains('Q'));
    }
    desktop.notified(1);
}

#[test]
fn keys_that_run_on_into_a_new_pane_are_dropped_until_the_person_pauses() {
    let Some(desktop) = Desktop::start("") else {
        return;
    };
    let server = desktop.world.server();
    let (session, pane) = start(&server, "raised");
    session.run("true");
    // Keys for another program are unknown to WezTerm, which sees an idle person.
    let mut command = desktop.world.command("zenity");
    command
        .args(["--entry", "--title=elsewhere"])
        .env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
    let _other = Owned::spawn(command.stderr(Stdio::null()));
    until_true("another program has the keyboard", || {
        desktop.active_title() == "elsewhere"
    });
    let keys = "q".repeat(2000);
    let hand = Owned::spawn(
        desktop
            .world
            .command("xdotool")
            .args(["type", "--delay", "40", &keys]),
    );
    assert_eq!(session.call("focus_ui", json!({})).get("note"), None);
    assert_eq!(desktop.focused(), pane);
    drop(hand);
    desktop.xdotool(&["keyup", "q"]);
    until_true("the person has paused", || {
        desktop.listing("list-clients").iter().any(|client| {
            client["focused_pane_id"] == pane && client["idle_time"]["secs"].as_u64() >= Some(3)
        })
    });
    desktop.xdotool(&["type", "chosen"]);
    assert!(!session.screen_with("chosen").contains("qq"));
}

#[test]
fn focus_ui_raises_a_minimised_window_or_else_notifies_and_says_so() {
    let Some(desktop) = Desktop::start("") else {
        return;
    };
    let server = desktop.server_without_x();
    let (session, _) = start(&server, "wanted");
    desktop.look_away();
    assert_contains!(
        session.call("focus_ui", json!({}))["note"].to_string(),
        "minimised",
        "notify"
    );
    desktop.notified(1);
    server.close();

    let server = desktop.world.server();
    let session = server.session("wanted");
    assert_eq!(session.call("focus_ui", json!({})).get("note"), None);
    assert_contains!(desktop.active_title(), "agent: wanted");
    desktop.xdotool(&["type", "echo he''re\n"]);
    session.wait_for("^here");
}

#[test]
fn a_tab_shows_its_agent_and_state_and_a_password_prompt_notifies() {
    let Some(desktop) = Desktop::start("") else {
        return;
    };
    let server = desktop.world.server();
    let (session, pane) = start(&server, "build");
    let subject = format!("build · {}", text(&server.list()[0]["agent"]));
    desktop.titled(&pane, &format!("agent: {subject}"));
    session.run_with(&format!("{UNTIL_GO}; false"), json!({ "wait_s": 0 }));
    desktop.titled(&pane, &format!("agent: [running] {subject}"));
    desktop.world.write("go", "");
    desktop.titled(&pane, &format!("agent: [failed] {subject}"));
    session.run_with("read -sp Password: p; sleep 80", json!({ "wait_s": 0 }));
    desktop.titled(&pane, &format!("agent: [needs you] {subject}"));
    desktop.notified(1);
    session.call("focus_ui", json!({}));
    assert_contains!(desktop.active_title(), "agent: [needs you] build");
    desktop.xdotool(&["type", "secret\n"]);
    desktop.titled(&pane, &format!("agent: [running] {subject}"));
    session.send("\x03");
    desktop.titled(&pane, &format!("agent: [failed] {subject}"));
    session.run("printf '\\033]0;forged\\007\\033kforged\\033\\\\ pri''nted'; false");
    until_true("the pane has it", || {
        desktop
            .cli(&["get-text", "--pane-id", &pane.to_string()])
            .contains("printed")
    });
    assert_contains!(desktop.pane(&pane)["title"].to_string(), "agent: ");

    let jobs = desktop.pane(&server.exec("true")["wezterm_pane_id"]);
    let modes = desktop.run("stty", &["-a", "-F", text(&jobs["tty_name"])]);
    assert!(
        modes.contains("-icanon"),
        "line mode without echo shows a padlock"
    );
}

#[test]
fn the_lua_module_counts_agents_jumps_to_them_and_raises_the_window() {
    let Some(desktop) = Desktop::start(WITH_MODULE) else {
        return;
    };
    let status =
        |text: &str| until_true(text, || desktop.world.read("status") == format!("<{text}>"));
    let servers = [desktop.server_without_x(), desktop.server_without_x()];
    let (first, first_pane) = start(&servers[0], "deploy");
    let (second, second_pane) = start(&servers[1], "install");
    for session in [&first, &second] {
        session.run_with("read -sp Password: p", json!({ "wait_s": 0 }));
    }
    status("2 agents need you");
    for pane in [&first_pane, &second_pane, &first_pane] {
        desktop.xdotool(&["key", "ctrl+shift+a"]);
        until_true("the next has the keyboard", || desktop.focused() == *pane);
    }
    second.call("kill_session", json!({}));
    status("1 agent needs you");
    desktop.look_away();
    first.call("focus_ui", json!({}));
    until_true("its window is in front", || {
        desktop.active_title().contains("deploy")
    });
    first.send("\x03");
    status("");
}

#[test]
fn a_question_notifies_and_top_jumps_to_a_pane() {
    let Some(desktop) = Desktop::start(WITH_MODULE) else {
        return;
    };
    let world = &desktop.world;
    let server = world.server();
    let (session, pane) = start(&server, "deploy");
    session.run("false");
    let top = Terminal::run(world.command(BINARY).arg("top"));
    top.screen_with("failed 1");
    desktop.look_away();
    top.press("w");
    until_true("the pane has the keyboard", || desktop.focused() == pane);
    assert_contains!(desktop.active_title(), "deploy");

    let call = server.begin(
        "exec_once",
        json!({ "command": "touch ./x", "profile": "ask" }),
    );
    desktop.notified(1);
    until_true("it is counted", || {
        world.read("status") == "<1 agent needs you>"
    });
    top.screen_with("question  ");
    top.press("\rdeny\r");
    server.failure(call, "declined");
    until_true("it is no longer counted", || world.read("status") == "<>");
}

#[test]
fn an_install_with_only_the_wezterm_program_is_started() {
    let Some(mut desktop) = Desktop::bare("BACKEND: wezterm", "") else {
        return;
    };
    let folder = desktop.world.outside("applications");
    fs::create_dir(&folder).unwrap();
    symlink(find("wezterm").unwrap(), folder.join("wezterm")).unwrap();
    desktop
        .world
        .set("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    for (has_display, program) in [(true, "wezterm-gui"), (false, "wezterm-mux-server")] {
        let server = if has_display {
            desktop.world.server()
        } else {
            desktop.server_without_x()
        };
        start(&server, program);
        let started = desktop.world.processes(&format!("/{program}"));
        assert!(!started.is_empty());
        started.iter().for_each(|&pid| signal(pid, Signal::KILL));
        let sockets = || {
            fs::read_dir(desktop.world.outside("wezterm"))
                .unwrap()
                .flatten()
        };
        until_true("it has gone", || {
            sockets().all(|file| UnixStream::connect(file.path()).is_err())
        });
    }
}

#[test]
fn doctor_says_why_a_flatpak_is_of_no_use() {
    if find("wezterm").is_some_and(|program| program.starts_with("/usr")) {
        return skip("WezTerm is installed for all users");
    }
    let world = World::new();
    world.write(
        ".local/share/flatpak/app/org.wezfurlong.wezterm/current",
        "",
    );
    assert_contains!(world.cli(&["doctor"]).stdout, "Flatpak", "AppImage");
}
