//! The one pane in which all of a server's jobs are shown. It runs `mcp-wezterm jobs-pane`, which
//! copies a socket to its screen.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::signs::Caption;
use super::tabs::Wezterm;
use crate::background::blocking;
use crate::clock::patience;
use crate::error::{Error, Result};
use crate::random;
use crate::store::{Pane, SessionId, StateFolder};
use crate::sys::bind_socket;

const VIEWER_PATIENCE: Duration = Duration::from_secs(3);
/// A pane that falls further behind skips ahead.
const MAX_QUEUED_PIECES: usize = 256;
const FRAME_TIME: Duration = Duration::from_millis(16);

#[derive(Clone)]
pub(crate) struct Feed {
    pub(crate) pane: Pane,
    pieces: mpsc::Sender<(SessionId, String)>,
    skipped: Arc<AtomicBool>,
}

impl Feed {
    /// Never waits. `text` must be inert, apart from styling of the caller's own.
    pub(crate) fn show(&self, job: &SessionId, text: String) {
        if self.pieces.try_send((job.clone(), text)).is_err() {
            self.skipped.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.pieces.is_closed()
    }

    pub(crate) async fn open(
        wezterm: &mut Wezterm,
        state: &StateFolder,
        agent: Option<String>,
    ) -> Result<Self> {
        let socket = state.sockets().join(format!("jobs-{}", random::word(8)));
        let path = socket.clone();
        let listener = blocking(move || {
            let listener = bind_socket(&path).and_then(UnixListener::from_std);
            listener.map_err(|cause| Error::storage("create the jobs pane's socket", &cause))
        })
        .await?;
        let mut arguments = vec!["jobs-pane".into(), socket.clone().into()];
        arguments.extend(agent.iter().map(|label| format!("--agent={label}").into()));
        let caption = Caption::of_jobs(agent);
        let connect = async {
            let pane = wezterm.open_tab(state, &caption, &arguments, None).await?;
            match timeout(patience(VIEWER_PATIENCE), listener.accept()).await {
                Ok(Ok((viewer, _))) => Ok((pane, viewer)),
                _ => Err(wezterm.give_up_on(&pane).await),
            }
        };
        let connected = connect.await;
        tokio::task::spawn_blocking(move || std::fs::remove_file(socket));
        let (pane, viewer) = connected?;
        let (pieces, queue) = mpsc::channel(MAX_QUEUED_PIECES);
        let feed = Self {
            pane,
            pieces,
            skipped: Arc::default(),
        };
        tokio::spawn(relay(viewer, queue, Arc::clone(&feed.skipped)));
        Ok(feed)
    }
}

async fn relay(
    mut viewer: UnixStream,
    mut queue: mpsc::Receiver<(SessionId, String)>,
    skipped: Arc<AtomicBool>,
) {
    let (mut pieces, mut last_job, mut mid_line) = (Vec::new(), None, false);
    loop {
        tokio::select! {
            1.. = queue.recv_many(&mut pieces, MAX_QUEUED_PIECES) => {}
            // The viewer says nothing, so this is its end.
            _ = viewer.read_u8() => return,
        }
        let mut frame = String::new();
        for (job, text) in pieces.drain(..) {
            if last_job.as_ref() != Some(&job) {
                frame += &format!(
                    "{}\x1b[2m── {job}\x1b[m\n",
                    if mid_line { "\n" } else { "" }
                );
                last_job = Some(job);
            }
            frame += &text;
            mid_line = !frame.ends_with('\n');
        }
        if skipped.swap(false, Ordering::Relaxed) {
            frame +=
                "\n\x1b[2m[this pane skipped ahead; `mcp-wezterm logs ID` has everything]\x1b[m\n";
        }
        if viewer.write_all(frame.as_bytes()).await.is_err() {
            return;
        }
        sleep(FRAME_TIME).await;
    }
}
