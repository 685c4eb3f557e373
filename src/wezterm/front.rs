//! Bringing a pane in front of the person, or else calling them to it.

use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::cli::{CliError, Gui, Instance, Listed};
use super::hold::{KeyHold, PAUSE};
use super::signs::{notification, print_in, user_variable};
use super::x11;
use crate::random;
use crate::store::Pane;

/// WezTerm rounds the time of the last key down, so this is a pause of one to two seconds.
const IDLE_SECONDS: u64 = 2;
const TYPING_PATIENCE: Duration = Duration::from_secs(3);
const RECHECK: Duration = Duration::from_millis(250);
const DESKTOP_PATIENCE: Duration = Duration::from_secs(4);

/// Returns a note for the agent unless the pane is known to be in front.
pub(crate) async fn bring_forward(
    pane: &Pane,
    hold: Option<KeyHold>,
) -> Result<Option<String>, CliError> {
    let wezterm = Instance::of(pane).await?;
    let panes = wezterm.list().await?;
    let listed = among(&panes, pane)?;
    let Some(mut gui) = wezterm.gui().await? else {
        wezterm.activate(pane.id).await?;
        let note = "no WezTerm window is attached, so the person cannot see the pane. Ask them to run `wezterm connect unix` or `mcp-wezterm attach`";
        return Ok(Some(note.into()));
    };
    let was_selected = gui.focused_pane_id == Some(pane.id);
    let until = Instant::now() + TYPING_PATIENCE;
    while !was_selected && gui.idle_time.secs < IDLE_SECONDS {
        if Instant::now() > until {
            let why = "the person is typing elsewhere, so the pane was not put in front";
            return Ok(Some(call_person(listed, why).await));
        }
        sleep(RECHECK).await;
        gui = wezterm.gui().await?.ok_or(CliError::Gone)?;
    }
    // Someone who is typing in this very pane loses no keys.
    let hold = hold.filter(|_| !was_selected || gui.idle_time.secs >= IDLE_SECONDS);
    let appear = appear(&wezterm, &gui, listed, &panes);
    let is_raised = KeyHold::during(hold.as_ref(), appear).await?;
    sleep(PAUSE).await;
    // WezTerm names the pane that last had the keyboard, so only a change proves anything.
    let has_keyboard = |now: Gui| now.focused_pane_id == Some(pane.id);
    if is_raised || (!was_selected && wezterm.gui().await?.is_some_and(has_keyboard)) {
        return Ok(None);
    }
    let why = "the pane's tab is selected, but its window may be covered or minimised: the desktop did not confirm raising it";
    Ok(Some(call_person(listed, why).await))
}

/// For the person's own request, which need not wait until they stop typing. Returns whether the pane
/// is known to be in front.
pub(crate) async fn jump_to(pane: &Pane) -> Result<bool, CliError> {
    let wezterm = Instance::of(pane).await?;
    let panes = wezterm.list().await?;
    match wezterm.gui().await? {
        Some(gui) => appear(&wezterm, &gui, among(&panes, pane)?, &panes).await,
        None => wezterm.activate(pane.id).await.map(|()| false),
    }
}

fn among<'a>(panes: &'a [Listed], pane: &Pane) -> Result<&'a Listed, CliError> {
    let listed = panes.iter().find(|listed| listed.pane_id == pane.id);
    listed.ok_or_else(|| CliError::Failed(format!("pane {} has closed", pane.id)))
}

/// Returns whether the desktop confirmed that the pane's window is in front.
async fn appear(
    wezterm: &Instance,
    gui: &Gui,
    pane: &Listed,
    panes: &[Listed],
) -> Result<bool, CliError> {
    if !gui.shows(pane) {
        match gui.window_for_tabs(panes).filter(|_| pane.is_ours()) {
            Some(window) => {
                wezterm.move_to(pane.pane_id, window).await?;
                // It is in a new tab now.
                wezterm.set_title(pane.pane_id, &pane.tab_title).await?;
            }
            None => return wezterm.activate(pane.pane_id).await.map(|()| false),
        }
    }
    wezterm.activate(pane.pane_id).await?;
    // For the Lua module: on Wayland only WezTerm itself can raise its window.
    print_in(pane, user_variable("raise", &random::word(8))).await;
    let (pid, title) = (gui.pid, pane.title.clone());
    let raise = spawn_blocking(move || x11::raise(pid, &title));
    Ok(matches!(
        timeout(DESKTOP_PATIENCE, raise).await,
        Ok(Ok(Ok(true)))
    ))
}

async fn call_person(pane: &Listed, why: &str) -> String {
    let tab = if pane.is_ours() {
        &pane.tab_title
    } else {
        &pane.title
    };
    if print_in(
        pane,
        notification("An agent wants you to look at a tab", tab),
    )
    .await
    {
        format!("{why}. WezTerm was asked to notify them; also tell them yourself")
    } else {
        format!("{why}. They could not be notified, so tell them yourself")
    }
}
