//! The desktop dialog.

use std::io;
use std::pin::pin;
use std::process::{Output, Stdio};

use tokio::process::Command;

use super::feed;
use super::page::Page;
use super::prompt::{Answer, Prompt};
use crate::background::blocking;
use crate::environment::{has_display, own_command};
use crate::login::command_path;
use crate::text::excerpt;

const WIDTH_PIXELS: usize = 860;
const ROW_PIXELS: usize = 19;
/// Title, margins, buttons and a spare row in zenity 4, which needs more than zenity 3.
const FRAME_PIXELS: usize = 210;
/// zenity is told to exit with this whenever the person closes it. Its own code for a no is 1,
/// which is also what it exits with when it loses the display.
const CLOSED_BY_PERSON: i32 = 10;
pub(crate) const NO_DISPLAY: &str = "the server has no display (have its client entry pass on DISPLAY and WAYLAND_DISPLAY; `mcp-wezterm client-config` prints one)";
pub(crate) const NOT_INSTALLED: &str = "zenity is not installed (install the zenity package)";

/// A button that says yes. zenity prints its label when it is pressed.
struct Approval {
    label: &'static str,
    answer: Answer,
    is_offered: fn(&Prompt) -> bool,
}

static APPROVALS: [Approval; 3] = [
    Approval {
        label: "Allow once",
        answer: Answer::Once,
        is_offered: |_| true,
    },
    Approval {
        label: "Always",
        answer: Answer::Always,
        is_offered: Prompt::offers_always,
    },
    Approval {
        label: "Remember",
        answer: Answer::Remember,
        is_offered: |prompt| prompt.can_remember,
    },
];

fn offered(prompt: &Prompt) -> impl Iterator<Item = &'static Approval> {
    APPROVALS
        .iter()
        .filter(|button| (button.is_offered)(prompt))
}

/// Dropping the future closes the dialog.
pub(crate) async fn ask(prompt: &Prompt, agent: Option<&str>) -> Answer {
    if !has_display() {
        return Answer::Unavailable(NO_DISPLAY.into());
    }
    // zenity may be in a folder that only the login profile adds.
    command_path().await;
    let mut was_too_soon = false;
    loop {
        let Ok(Some(program)) = blocking(|| Ok(own_command("zenity"))).await else {
            return Answer::Unavailable(NOT_INSTALLED.into());
        };
        let page = Page::new(prompt, was_too_soon);
        let (output, was_noticed) = match show(command(program.into(), prompt, agent, &page), &page)
            .await
        {
            Ok(shown) => shown,
            Err(cause) => return Answer::Unavailable(format!("zenity could not be run: {cause}")),
        };
        match offered(prompt).find(|button| output.stdout.trim_ascii() == button.label.as_bytes()) {
            Some(button) if was_noticed => return button.answer.clone(),
            Some(_) => was_too_soon = true,
            None => return no_approval(&output),
        }
    }
}

/// A text box scrolls, knows no markup, and takes its text from stdin, where `ps` does not show it.
fn command(mut zenity: Command, prompt: &Prompt, agent: Option<&str>, page: &Page) -> Command {
    let height = FRAME_PIXELS + page.rows_in_sight() * ROW_PIXELS;
    // Enter presses OK and Escape presses Cancel. Neither button can be left out, so both deny.
    zenity.args([
        "--text-info",
        "--font=Monospace 11",
        "--ok-label=Deny",
        "--cancel-label=Close",
    ]);
    zenity.args([
        format!(
            "--title=mcp-wezterm: an agent asks{}",
            agent.map(|label| format!(" ({label})")).unwrap_or_default()
        ),
        format!("--width={WIDTH_PIXELS}"),
        format!("--height={height}"),
    ]);
    zenity.args(offered(prompt).map(|button| format!("--extra-button={}", button.label)));
    // These go before the DIALOG_ variables of the same names.
    for way in ["OK", "CANCEL", "ESC", "EXTRA"] {
        zenity.env(format!("ZENITY_{way}"), CLOSED_BY_PERSON.to_string());
    }
    zenity.env("ZENITY_ERROR", "255");
    // zenity decodes its input by the locale, and complains in its language.
    zenity.env("LC_ALL", "C.UTF-8").env_remove("LANGUAGE");
    // So that the dialog closes when the server is killed.
    crate::sys::die_with_parent(zenity.as_std_mut());
    zenity
}

/// How zenity ended, and whether the person had had time to notice it by then.
async fn show(mut zenity: Command, page: &Page) -> io::Result<(Output, bool)> {
    let mut child = zenity
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut ended = pin!(child.wait_with_output());
    tokio::select! {
        biased;
        output = &mut ended => Ok((output?, false)),
        fed = feed::until_noticed(input, &page.rows) => Ok((ended.await?, fed.is_ok())),
    }
}

fn no_approval(output: &Output) -> Answer {
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.code() == Some(CLOSED_BY_PERSON) {
        Answer::Deny
    } else if said.contains("open display") {
        Answer::Unavailable(
            "zenity cannot open the display (check DISPLAY and XAUTHORITY in the client entry)"
                .into(),
        )
    } else {
        Answer::Unavailable(format!(
            "zenity ended without an answer ({}: {}); check that the display is still there",
            output.status,
            excerpt(said.trim().lines().last().unwrap_or_default())
        ))
    }
}
