//! Keeping a session's tab titled. This runs beside the viewer, so it needs no server, and neither
//! commands nor the screen wait for it.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::PollFlags;
use tokio::runtime::Runtime;

use super::cli::Instance;
use super::signs::Caption;
use crate::store::{SessionFolder, StatusFile};
use crate::sys::{self, watch::Watches};

/// Changes are gathered for this long, so that quick commands cost no call of WezTerm.
const SETTLE_TIME: Duration = Duration::from_millis(300);

/// Blocks for as long as the session's status can be followed.
pub(crate) fn keep_titled(
    runtime: &Runtime,
    wezterm: &Instance,
    pane: u64,
    folder: &SessionFolder,
) -> io::Result<()> {
    let changes = Watches::new()?;
    changes.add(&folder.status_file())?;
    let (mut announced, mut titled) = (None, None);
    loop {
        if let Ok(probe) = StatusFile::probe(folder) {
            if probe.file.status.is_ended() {
                return Ok(());
            }
            let caption = Some(Caption::of_session(&probe.file.about, &probe.file.status));
            if let Some(new) = caption.as_ref().filter(|_| caption != announced) {
                let mut out = io::stdout().lock();
                out.write_all(new.announcement(announced.as_ref()).as_bytes())?;
                out.flush()?;
            }
            if let Some(new) = caption.as_ref().filter(|_| caption != titled) {
                let outcome = runtime.block_on(wezterm.set_title(pane, &new.title()));
                titled = outcome.ok().map(|()| new.clone());
            }
            announced = caption;
        }
        sys::wait(&[(changes.as_fd(), PollFlags::IN)], None)?;
        std::thread::sleep(SETTLE_TIME);
        changes.take();
    }
}
