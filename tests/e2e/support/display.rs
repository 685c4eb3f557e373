//! A private X display, and a hand that presses zenity's buttons on it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;

use super::{Owned, World, signal, until, until_true};

pub struct Display {
    server: Owned,
}

/// From the dialog's right edge, where the buttons are.
#[derive(Clone, Copy)]
pub enum Button {
    Always = 40,
    Once = 150,
    Deny = 250,
}

impl Display {
    /// Also sets the world's DISPLAY.
    pub fn start(world: &mut World) -> Self {
        let mut command = world.command("Xvfb");
        command.args([
            "-displayfd",
            "1",
            "-screen",
            "0",
            "1280x800x24",
            "-nolisten",
            "tcp",
            "-noreset",
        ]);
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
        Self { server }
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

fn window(world: &World) -> Option<String> {
    xdotool(world, &["search", "--onlyvisible", "--name", "mcp-wezterm"])
        .lines()
        .next()
        .map(String::from)
}

#[track_caller]
pub fn dialog(world: &World) -> String {
    until("a dialog is shown", || window(world))
}

#[track_caller]
pub fn no_dialog(world: &World) {
    until_true("the dialog is gone", || window(world).is_none());
}

/// A click that comes before the dialog is laid out is lost, so it is repeated until the dialog closes.
#[track_caller]
pub fn click(world: &World, button: Button) {
    let id = dialog(world);
    until_true("the click closes the dialog", || {
        let geometry = xdotool(world, &["getwindowgeometry", "--shell", &id]);
        let size = |name| {
            geometry
                .lines()
                .find_map(|line| line.strip_prefix(name)?.parse::<i32>().ok())
        };
        if let (Some(width), Some(height)) = (size("WIDTH="), size("HEIGHT=")) {
            let (x, y) = (
                (width - button as i32).to_string(),
                (height - 25).to_string(),
            );
            xdotool(world, &["mousemove", "--window", &id, &x, &y, "click", "1"]);
        }
        window(world).as_ref() != Some(&id)
    });
}

pub fn press(world: &World, keys: &[&str]) {
    let id = dialog(world);
    xdotool(
        world,
        &[&["windowfocus", "--sync", &id, "key"], keys].concat(),
    );
}
