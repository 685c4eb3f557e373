//! A private X display with a window manager, and a hand that works zenity on it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::Signal;

use super::{Owned, World, find, signal, until, until_true};

const SCREEN_WIDTH: usize = 1366;
const SCREEN_HEIGHT: usize = 768;

/// Runs the real zenity, after noting the server's id and the pipe that it feeds. If the file `hold`
/// is there, zenity is slow to start, and the server stands still until [`release`]. Whatever the
/// test does meanwhile then comes "at once", however busy the machine is.
const LAUNCHER: &str = r#"#!/bin/sh
echo "$PPID $(readlink /proc/$$/fd/0)" >"$HOME/launched"
if [ -e "$HOME/hold" ]; then
    sleep 2
    kill -STOP "$PPID"
fi
exec "$REAL_ZENITY" "$@"
"#;

pub struct Display {
    _manager: Owned,
    server: Owned,
}

/// Counted from the right, in a dialog that has all five.
#[derive(Clone, Copy)]
pub enum Button {
    Remember,
    Always,
    Once,
    Deny,
    Close,
}

impl Display {
    /// Also gives the world a DISPLAY, and the zenity that is on the test's own PATH.
    pub fn start(world: &mut World) -> Self {
        let mut command = world.command("Xvfb");
        command
            .args(["-displayfd", "1", "-nolisten", "tcp", "-noreset"])
            .args([
                "-screen",
                "0",
                &format!("{SCREEN_WIDTH}x{SCREEN_HEIGHT}x24"),
            ])
            .arg("-fbdir")
            .arg(world.outside(""));
        let mut server = Owned::spawn(command.stdout(Stdio::piped()).stderr(Stdio::null()));
        let number = BufReader::new(server.0.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        world.set("DISPLAY", format!(":{number}"));
        // Otherwise GTK starts bus daemons that outlive the test.
        world.set("DBUS_SESSION_BUS_ADDRESS", "disabled:");
        world.set("NO_AT_BRIDGE", "1");

        let launcher = world.write("bin/zenity", LAUNCHER);
        fs::set_permissions(launcher, fs::Permissions::from_mode(0o755)).unwrap();
        world.set("REAL_ZENITY", find("zenity").unwrap());
        let path = format!("{}/bin:{}", world.home.display(), world.env["PATH"]);
        world.set("PATH", path);

        let mut command = world.command("openbox");
        command.args(["--startup", "touch managed"]);
        let manager = Owned::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
        until_true("the window manager is up", || world.has("managed"));
        Self {
            _manager: manager,
            server,
        }
    }
}

impl Drop for Display {
    /// TERM lets it remove its socket.
    fn drop(&mut self) {
        signal(self.server.pid(), Signal::TERM);
        let _ = self.server.0.wait();
    }
}

fn xdotool(world: &World, arguments: &[&str]) -> String {
    world.run(world.command("xdotool").args(arguments)).stdout
}

pub fn window(world: &World) -> Option<String> {
    xdotool(
        world,
        &["search", "--onlyvisible", "--name", "an agent asks"],
    )
    .lines()
    .next()
    .map(String::from)
}

#[track_caller]
pub fn dialog(world: &World) -> String {
    until("a dialog has the keyboard", || {
        window(world).filter(|id| xdotool(world, &["getactivewindow"]).trim() == id)
    })
}

#[track_caller]
pub fn no_dialog(world: &World) {
    until_true("the dialog is gone", || window(world).is_none());
}

/// The server's id, and the pipe to the newest zenity.
fn launched(world: &World) -> (u32, String) {
    let note = world.read("launched");
    let (server, pipe) = note.trim().split_once(' ').unwrap();
    (server.parse().unwrap(), pipe.into())
}

/// Lets the server go on that the file `hold` stopped.
pub fn release(world: &World) {
    signal(launched(world).0, Signal::CONT);
}

/// Waits until a yes would count, which is when the server closes its pipe to zenity.
#[track_caller]
pub fn take_time(world: &World) {
    dialog(world);
    let (server, pipe) = launched(world);
    until_true("the dialog has been up for long enough", || {
        let mut files = fs::read_dir(format!("/proc/{server}/fd"))
            .unwrap()
            .flatten();
        !files.any(|file| fs::read_link(file.path()).is_ok_and(|to| to.as_os_str() == &*pipe))
    });
}

/// A click that comes before the dialog is laid out is lost, so it is repeated until the dialog closes.
#[track_caller]
pub fn click(world: &World, button: Button) {
    let id = dialog(world);
    let version = world.run(world.command(&world.env["REAL_ZENITY"]).arg("--version"));
    let (from_right, step, from_bottom) = if version.stdout.starts_with("3.") {
        (64, 117, 25)
    } else {
        (105, 162, 50)
    };
    until_true("the click closes the dialog", || {
        let geometry = xdotool(world, &["getwindowgeometry", "--shell", &id]);
        let size = |name| {
            geometry
                .lines()
                .find_map(|line| line.strip_prefix(name)?.parse::<i32>().ok())
        };
        if let (Some(width), Some(height)) = (size("WIDTH="), size("HEIGHT=")) {
            let (x, y) = (
                (width - from_right - step * button as i32).to_string(),
                (height - from_bottom).to_string(),
            );
            xdotool(world, &["mousemove", "--window", &id, &x, &y, "click", "1"]);
        }
        window(world).as_ref() != Some(&id)
    });
}

/// Each key goes alone, to whichever window has the keyboard.
pub fn press(world: &World, keys: &[&str]) {
    for key in keys {
        xdotool(world, &["key", key]);
    }
}

/// Whether the screen shows a row of 20 `█`: a dark bar of that size with light on both sides.
pub fn shows_bar(world: &World) -> bool {
    let file = fs::read(world.outside("Xvfb_screen0")).unwrap();
    let pixels = &file[file.len() - SCREEN_WIDTH * SCREEN_HEIGHT * 4..];
    let has_bar = |line: &&[u8]| {
        let green: Vec<_> = line.chunks(4).map(|pixel| pixel[1]).collect();
        let runs: Vec<_> = green.split(|&level| level > 200).collect();
        let mut inner = runs.iter().skip(1).rev().skip(1);
        inner.any(|run| (160..200).contains(&run.len()))
    };
    pixels.chunks(SCREEN_WIDTH * 4).filter(has_bar).count() >= 12
}
