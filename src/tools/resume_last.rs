//! `resume_last`: the live session that was used last.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::interrupted;
use super::results::Shown;
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::approval::Call;
use crate::error::{Code, Result};
use crate::store::Kind;
use crate::text::inert;

pub(crate) struct ResumeLast;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Resumed {
    #[serde(flatten)]
    shown: Shown,
    cwd: Option<String>,
}

impl Tool for ResumeLast {
    const NAME: &str = "resume_last";
    const DESCRIPTION: &str = "Get back this project's live session used last, for instance after a restart. After a reboot, says what was running and where.";
    const EFFECT: Effect = Effect::Arranges;
    type Arguments = Arguments;
    type Result = Resumed;

    async fn call(services: &Services, call: &Call, _: Arguments) -> Result<Resumed> {
        let mut all = services.supervisor.list().await?;
        all.retain(|(info, _)| services.config.profile(Some(&info.profile)).is_ok());
        let (lost, by_person) = (interrupted::newest(&all), interrupted::by_person(&all));
        all.retain(|(info, status)| info.kind == Kind::Session && !status.is_ended());
        all.sort_by_key(|(info, status)| (status.used_at, info.created_at));
        for (info, status) in all.iter().rev() {
            // One that is driven elsewhere, is refused by the person or does not answer is passed over.
            match services.supervisor.find(call, info.id.as_str()).await {
                Ok(session) if let Ok(shown) = Shown::of_live(&session).await => {
                    let cwd = status.cwd.as_deref().map(inert);
                    return Ok(Resumed { shown, cwd });
                }
                Err(error) if error.code == Code::ConfirmPending => return Err(error),
                _ => {}
            }
        }
        let advice = if lost.is_empty() {
            by_person.map_or("Start one with start_session".into(), |note| {
                format!("Note that {note}")
            })
        } else {
            let lines: String = lost.iter().map(|one| format!("\n- {one}")).collect();
            format!("However, {}:{lines}", interrupted::ADVICE)
        };
        Err(Code::UnknownSession.because(format!(
            "this project has no live session that another server does not drive. {advice}"
        )))
    }
}
