//! WezTerm's real GUI on a private display.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use super::display::Display;
use super::*;

/// The person's first pane stores each key as it comes.
const CONFIG: &str = "
local config = {
  front_end = 'Software', check_for_updates = false, use_ime = false, cursor_blink_rate = 0,
  animation_fps = 1, initial_cols = 110, initial_rows = 12,
  default_prog = { 'sh', '-c', 'stty -icanon -echo; cat >>~/typed' },
}
";
pub const WITH_MODULE: &str = "
local module = dofile(os.getenv 'MODULE')
module.apply_to_config(config)
require('wezterm').on('update-status', function()
  local file = io.open(os.getenv 'HOME' .. '/status', 'w')
  file:write('<', module.status(), '>')
  file:close()
end)
";

/// In the order in which they have to end.
pub struct Desktop {
    programs: Vec<Owned>,
    _display: Display,
    pub world: World,
}

impl Desktop {
    /// Without a WezTerm yet. Calls to the notification service are noted in the file `bus`.
    pub fn bare(settings: &str, lua: &str) -> Option<Self> {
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

    pub fn start(lua: &str) -> Option<Self> {
        let mut this = Self::bare("", lua)?;
        this.start_wezterm();
        Some(this)
    }

    pub fn start_wezterm(&mut self) {
        let mut command = self.world.command("wezterm-gui");
        command
            .args(["start", "--always-new-process"])
            .env_remove("WEZTERM_UNIX_SOCKET");
        let gui = Owned::spawn(command.stderr(Stdio::null()));
        let socket = self
            .world
            .outside(&format!("wezterm/gui-sock-{}", gui.pid()));
        self.programs.insert(0, gui);
        self.world.set("WEZTERM_UNIX_SOCKET", socket);
        until_true("the person's pane has the keyboard", || {
            self.focused() == 0 && self.world.has("typed")
        });
    }

    pub fn kill_wezterm(&mut self) {
        self.programs.remove(0);
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        let ran = self.world.run(self.world.command(program).args(arguments));
        ran.stdout.trim().into()
    }

    pub fn xdotool(&self, arguments: &[&str]) -> String {
        self.run("xdotool", arguments)
    }

    pub fn cli(&self, arguments: &[&str]) -> String {
        self.run(
            "wezterm",
            &[&["cli", "--no-auto-start"], arguments].concat(),
        )
    }

    pub fn listing(&self, verb: &str) -> Vec<Value> {
        serde_json::from_str(&self.cli(&[verb, "--format", "json"])).unwrap_or_default()
    }

    pub fn focused(&self) -> Value {
        let clients = self.listing("list-clients").into_iter();
        let mut panes = clients.map(|client| client["focused_pane_id"].clone());
        panes.find(Value::is_u64).unwrap_or_default()
    }

    pub fn pane(&self, id: &Value) -> Value {
        let mut panes = self.listing("list").into_iter();
        panes.find(|pane| pane["pane_id"] == *id).unwrap()
    }

    #[track_caller]
    pub fn titled(&self, pane: &Value, title: &str) {
        until_true(title, || self.pane(pane)["tab_title"] == title);
    }

    pub fn active_title(&self) -> String {
        self.xdotool(&["getactivewindow", "getwindowname"])
    }

    /// WezTerm begins each notification by asking the service what it can do.
    #[track_caller]
    pub fn notified(&self, times: usize) {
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
    pub fn typing(&self, work: impl FnOnce()) -> usize {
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
    pub fn server_without_x(&self) -> Server {
        Server::spawn(self.world.command(BINARY).env_remove("DISPLAY")).initialized(json!({}))
    }

    /// Opens another window, and minimises the first.
    pub fn look_away(&self) {
        let first = self.xdotool(&["getactivewindow"]);
        let other: Value = self.cli(&["spawn", "--new-window"]).parse().unwrap();
        until_true("the new window has the keyboard", || {
            self.focused() == other
        });
        self.xdotool(&["windowminimize", "--sync", &first]);
    }
}
