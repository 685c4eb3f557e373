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

    /// Fails if the session cannot be used any more.
    pub(super) async fn of_live(session: &SessionHandle) -> Result<Self> {
        let view = session.describe().await?;
        view.check_usable()?;
        Ok(Self::new(session, view.status.pane))
    }
}
