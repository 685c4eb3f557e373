//! The desktop dialog.

use std::io;
use std::process::Output;

use rustix::process::Signal;
use tokio::process::Command;

use super::{Answer, Prompt};
use crate::environment::{command_path, find_program, has_display, memory_file};
use crate::text::excerpt;

const ONCE: &str = "Allow once";
const ALWAYS: &str = "Always";
const WIDTH_PIXELS: usize = 820;
const LINE_PIXELS: usize = 20;
const FRAME_PIXELS: usize = 130;
const MAX_HEIGHT_PIXELS: usize = 640;
const COLUMNS: usize = 80;
pub(crate) const NO_DISPLAY: &str = "the server has no display (put DISPLAY or WAYLAND_DISPLAY in its client entry; `mcp-wezterm client-config` prints one)";
pub(crate) const NOT_INSTALLED: &str = "zenity is not installed (install the zenity package)";

/// Dropping the future closes the dialog.
pub(crate) async fn ask(prompt: &Prompt) -> Answer {
    if !has_display() {
        return Answer::Unavailable(NO_DISPLAY.into());
    }
    let Some(program) = find_program("zenity", command_path().await) else {
        return Answer::Unavailable(NOT_INSTALLED.into());
    };
    match show(Command::new(program), prompt).await {
        Ok(output) => answer(&output),
        Err(cause) => Answer::Unavailable(format!("zenity could not be run: {cause}")),
    }
}

/// A text box scrolls, knows no markup, and takes its text from stdin, where `ps` does not show it.
async fn show(mut zenity: Command, prompt: &Prompt) -> io::Result<Output> {
    let text = prompt.render();
    let lines: usize = text.lines().map(|line| 1 + line.len() / COLUMNS).sum();
    let height = (FRAME_PIXELS + lines * LINE_PIXELS).min(MAX_HEIGHT_PIXELS);
    zenity.args([
        "--text-info",
        "--title=mcp-wezterm: an agent asks",
        "--font=Monospace 11",
        "--cancel-label=Deny",
    ]);
    zenity.args([
        format!("--ok-label={ONCE}"),
        format!("--width={WIDTH_PIXELS}"),
        format!("--height={height}"),
    ]);
    if prompt.always != crate::policy::Always::NotOffered {
        zenity.arg(format!("--extra-button={ALWAYS}"));
    }
    // zenity decodes its input by the locale, and complains in its language.
    zenity.env("LC_ALL", "C.UTF-8").env_remove("LANGUAGE");
    // From a pipe, zenity would decode piece by piece, and garble a character that two pieces share.
    zenity
        .arg("--filename=/dev/stdin")
        .stdin(memory_file(text.as_bytes())?)
        .kill_on_drop(true);
    // SAFETY: this is a bare system call. It closes the dialog when the server is killed.
    unsafe {
        zenity.pre_exec(|| {
            Ok(rustix::process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        })
    };
    zenity.output().await
}

/// No, Escape, the extra button and a display that cannot be opened are all exit code 1.
fn answer(output: &Output) -> Answer {
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(0) => Answer::Once,
        Some(1) if output.stdout.trim_ascii() == ALWAYS.as_bytes() => Answer::Always,
        Some(1) if said.contains("open display") => Answer::Unavailable(
            "zenity cannot open the display (check DISPLAY and XAUTHORITY in the client entry)"
                .into(),
        ),
        Some(1) if !said.contains("Fatal IO error") => Answer::Deny,
        _ => Answer::Unavailable(format!(
            "zenity ended without an answer ({}: {})",
            output.status,
            excerpt(said.trim())
        )),
    }
}
