//! `focus_ui`: bringing a session in front of the person.

use schemars::JsonSchema;
use serde::Deserialize;

use super::results::Shown;
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::call::Call;
use crate::error::Result;

pub(crate) struct FocusUi;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: String,
}

impl Tool for FocusUi {
    const NAME: &str = "focus_ui";
    const DESCRIPTION: &str = "Show a session to the person in WezTerm, for instance so they can type a password. Opens a pane if it has none.";
    const EFFECT: Effect = Effect::Arranges;
    type Arguments = Arguments;
    type Result = Shown;

    async fn call(services: &Services, _: &Call, given: Arguments) -> Result<Shown> {
        let session = services.supervisor.find(&given.session_id).await?;
        Ok(Shown::new(&session, Some(session.show(true).await?)))
    }
}
