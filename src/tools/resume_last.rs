//! `resume_last`: the live session that was used last.

use schemars::JsonSchema;
use serde::Deserialize;

use super::interrupted;
use super::results::Shown;
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::approval::Call;
use crate::error::{Code, Result};
use crate::store::Kind;

pub(crate) struct ResumeLast;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {}

impl Tool for ResumeLast {
    const NAME: &str = "resume_last";
    const DESCRIPTION: &str = "Get back the live session used last, for instance after a restart. After a reboot, says what was running and where.";
    const EFFECT: Effect = Effect::Arranges;
    type Arguments = Arguments;
    type Result = Shown;

    async fn call(services: &Services, _: &Call, _: Arguments) -> Result<Shown> {
        let mut all = services.supervisor.list().await?;
        all.retain(|(info, _)| services.config.profile(Some(&info.profile)).is_ok());
        let lost = interrupted::newest(&all);
        all.retain(|(info, status)| info.kind == Kind::Session && !status.is_ended());
        all.sort_by_key(|(info, status)| (status.used_at, info.created_at));
        for (info, _) in all.iter().rev() {
            // One that is driven elsewhere, is outside --profiles or does not answer is passed over.
            if let Ok(session) = services.supervisor.find(info.id.as_str()).await
                && let Ok(shown) = Shown::of_live(&session).await
            {
                return Ok(shown);
            }
        }
        let advice = if lost.is_empty() {
            "Start one with start_session".into()
        } else {
            let lines: String = lost.iter().map(|one| format!("\n- {one}")).collect();
            format!("However, {}:{lines}", interrupted::ADVICE)
        };
        Err(Code::UnknownSession.because(format!(
            "there is no live session that another server does not drive. {advice}"
        )))
    }
}
