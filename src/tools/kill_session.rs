//! `kill_session`: ending a session or job, or letting go of an adopted pane.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::approval::Call;
use crate::error::Result;

pub(crate) struct KillSession;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Killed {
    ok: bool,
}

impl Tool for KillSession {
    const NAME: &str = "kill_session";
    const DESCRIPTION: &str = "End a session or job and every process it started. To stop only the current command, send C-c.";
    const EFFECT: Effect = Effect::Runs;
    type Arguments = Arguments;
    type Result = Killed;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<Killed> {
        let session = services.supervisor.find(call, &given.session_id).await?;
        session.kill().await?;
        services.audit_act(call, "kill", &session.id);
        Ok(Killed { ok: true })
    }
}
