//! Results that several tools share.

use schemars::JsonSchema;
use serde::Serialize;

use crate::actors::SessionHandle;
use crate::error::Result;
use crate::store::Pane;

pub(super) fn backend(pane: Option<&Pane>) -> &'static str {
    pane.map_or("embedded", |_| "wezterm")
}

/// A session, and where a person can see it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Shown {
    ok: bool,
    session_id: String,
    wezterm_pane_id: Option<u64>,
}

impl Shown {
    pub(super) fn new(session: &SessionHandle, pane: Option<Pane>) -> Self {
        Self {
            ok: true,
            session_id: session.id.to_string(),
            wezterm_pane_id: pane.map(|pane| pane.id),
        }
    }

    /// An error if the session has ended.
    pub(super) async fn of_live(session: &SessionHandle) -> Result<Self> {
        match session.describe().await? {
            view if view.status.is_ended() => Err(view.ended()),
            view => Ok(Self::new(session, view.status.pane)),
        }
    }
}
