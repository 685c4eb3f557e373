//! `check_command`: a verdict, without running or asking.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::approval::Call;
use crate::approval::proposal::Setting;
use crate::error::Result;

pub(crate) struct CheckCommand;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Shell text; may be several lines
    pub(crate) command: String,
    /// Policy profile; see the server's instructions
    pub(crate) profile: Option<String>,
    /// Working folder
    pub(crate) cwd: Option<String>,
    #[schemars(description = "ssh alias or user@name[:port]; default: this machine")]
    pub(crate) host: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Check {
    pub(crate) verdict: &'static str,
    pub(crate) reason: String,
    pub(crate) rule: String,
}

impl Tool for CheckCommand {
    const NAME: &str = "check_command";
    const DESCRIPTION: &str = "Ask whether a command would be allowed, confirmed or denied, and why. Runs nothing and asks nobody.";
    const EFFECT: Effect = Effect::Reads;
    type Arguments = Arguments;
    type Result = Check;

    async fn call(services: &Services, _: &Call, given: Arguments) -> Result<Check> {
        let setting = Setting {
            host: given.host,
            cwd: given.cwd,
            profile: given.profile,
            ..Setting::default()
        };
        let (proposal, _) = services.policy.propose(given.command, setting).await?;
        let judgement = services.policy.judge(&proposal.into()).await?;
        Ok(Check {
            verdict: judgement.verdict.as_str(),
            reason: judgement.reason,
            rule: judgement.rule,
        })
    }
}
