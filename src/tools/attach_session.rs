//! `attach_session`: taking a session over, or adopting a person's pane.

use schemars::JsonSchema;
use serde::Deserialize;

use super::results::Shown;
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::approval::Call;
use crate::error::{Code, Result};

pub(crate) struct AttachSession;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: Option<String>,
    /// From list_sessions with include_panes
    wezterm_pane_id: Option<u64>,
    /// Policy profile for that pane
    profile: Option<String>,
}

impl Tool for AttachSession {
    const NAME: &str = "attach_session";
    const DESCRIPTION: &str = "Take over a session that another server drives (session_id), or ask the person to let you read a pane they opened (wezterm_pane_id).";
    const EFFECT: Effect = Effect::Arranges;
    type Arguments = Arguments;
    type Result = Shown;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<Shown> {
        match (given.session_id, given.wezterm_pane_id) {
            (Some(id), None) => match take_over(services, call, &id).await {
                // That was the actor of an earlier call, which the keeper has turned away.
                Err(error) if error.code == Code::Busy => take_over(services, call, &id).await,
                shown => shown,
            },
            (None, Some(pane)) => {
                Shown::of_live(&services.supervisor.adopt(call, pane, given.profile).await?).await
            }
            _ => {
                Err(Code::InvalidArgument.because("give one of `session_id` and `wezterm_pane_id`"))
            }
        }
    }
}

async fn take_over(services: &Services, call: &Call, id: &str) -> Result<Shown> {
    let session = services.supervisor.find_or_take(call, id, true).await?;
    let shown = Shown::of_live(&session).await?;
    services.audit_act(call, "takeover", &session.id);
    Ok(shown)
}
