//! Keeping a tab titled. This runs beside the viewer, so it needs no server, and neither commands
//! nor the screen wait for it.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::PollFlags;
use tokio::runtime::Runtime;

use super::cli::Instance;
use super::signs::Caption;
use crate::store::tabs::{self, Card, Posted};
use crate::store::{SessionFolder, StateFolder, StatusFile, questions};
use crate::sys;
use crate::sys::watch::{Change, Watches};

/// Changes are gathered for this long, so that quick commands cost no call of WezTerm.
const SETTLE_TIME: Duration = Duration::from_millis(300);

/// What a tab shows.
pub(crate) enum Content {
    Session(SessionFolder),
    /// The jobs of the agent with this label.
    Jobs(Option<String>),
}

/// Blocks for as long as the tab's content can be followed.
pub(crate) fn keep_titled(
    runtime: &Runtime,
    (wezterm, pane): (&Instance, u64),
    state: &StateFolder,
    content: &Content,
) -> io::Result<()> {
    let changes = Watches::new()?;
    let own_status = match content {
        Content::Session(folder) => Some(changes.add(&folder.status_file())?),
        Content::Jobs(_) => None,
    };
    // Without these, as on a full disk, the title still follows the session.
    let _ = tabs::create_folder(state).and_then(|()| changes.add(&tabs::folder(state)));
    let _ = (state.create_all()).and_then(|()| changes.add(&state.questions()));
    let (mut open, mut cards) = (questions::open(state), tabs::cards(state));
    let (mut announced, mut titled) = (None, None);
    let mut posted: Option<(Card, Option<Posted>)> = None;
    loop {
        let caption = match content {
            Content::Jobs(agent) => Some(Caption::of_jobs(agent.clone())),
            Content::Session(folder) => match StatusFile::probe(folder).map(|probe| probe.file) {
                Ok(file) if file.status.is_ended() => return Ok(()),
                Ok(file) => Some(Caption::of_session(&file.about, &file.status)),
                Err(_) => None,
            },
        };
        if let Some(caption) = caption.map(|alone| alone.among(&cards, &open)) {
            if (posted.as_ref()).is_none_or(|(card, _)| *card != caption.card) {
                posted = Some((caption.card.clone(), tabs::post(state, &caption.card).ok()));
            }
            if announced.as_ref() != Some(&caption) {
                let mut out = io::stdout().lock();
                out.write_all(caption.announcement(announced.as_ref()).as_bytes())?;
                out.flush()?;
            }
            let title = caption.title();
            if titled.as_ref() != Some(&title) {
                let outcome = runtime.block_on(wezterm.set_title(pane, &title));
                titled = outcome.ok().map(|()| title);
            }
            announced = Some(caption);
        }
        sys::wait(&[(changes.as_fd(), PollFlags::IN)], None)?;
        std::thread::sleep(SETTLE_TIME);
        let (mut is_only_own, placed) = (true, tabs::placed_sign(pane));
        for change in changes.take() {
            match change {
                Change::At(watch, _) if Some(watch) == own_status => continue,
                Change::At(_, name) if name.as_ref() != Some(&placed) => {}
                // Whoever opened the tab has given it a first title, maybe over this one's.
                _ => titled = None,
            }
            is_only_own = false;
        }
        if !is_only_own {
            (open, cards) = (questions::open(state), tabs::cards(state));
        }
    }
}
