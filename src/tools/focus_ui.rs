//! `focus_ui`: bringing a session in front of the person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::results::Shown;
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::approval::Call;
use crate::error::Result;

pub(crate) struct FocusUi;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Focused {
    #[serde(flatten)]
    shown: Shown,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for FocusUi {
    const NAME: &str = "focus_ui";
    const DESCRIPTION: &str = "Show a session to the person in WezTerm, for instance so they can type a password. Opens a pane if it has none.";
    const EFFECT: Effect = Effect::Arranges;
    type Arguments = Arguments;
    type Result = Focused;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<Focused> {
        let session = services.supervisor.find(call, &given.session_id).await?;
        let pane = session.show().await?;
        let note = services.wezterm.focus(&session.id, pane.clone()).await?;
        let shown = Shown::new(&session, Some(pane));
        Ok(Focused { shown, note })
    }
}
