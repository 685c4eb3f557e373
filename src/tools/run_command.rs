//! `run_command`: one command in a session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Seconds, wait_options};
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::actors::session::result::Output;
use crate::approval::Call;
use crate::error::Result;

pub(crate) struct RunCommand;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: String,
    /// Shell text; may be several lines
    command: String,
    /// Stop the command after this; default: never
    timeout_s: Option<Seconds>,
    /// Return once a line matches this regex
    wait_for: Option<String>,
    /// Longest wait; the command goes on after it
    wait_s: Option<Seconds>,
    /// Reply size; default 16384
    max_bytes: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct CommandResult {
    #[serde(flatten)]
    output: Output,
    #[serde(skip_serializing_if = "Option::is_none")]
    cwd: Option<String>,
}

impl Tool for RunCommand {
    const NAME: &str = "run_command";
    const DESCRIPTION: &str = "Run a command in a session and wait for it. Returns just its output, exit_code and cwd. \
        Status `running`: go on with read_output and wait_s. Status `waiting_input`: answer with send_input.";
    const EFFECT: Effect = Effect::Runs;
    type Arguments = Arguments;
    type Result = CommandResult;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<CommandResult> {
        let options = wait_options(
            services,
            call,
            given.wait_for,
            given.wait_s,
            given.max_bytes,
        )
        .await?;
        let timeout = given
            .timeout_s
            .map(Seconds::time)
            .filter(|time| !time.is_zero());
        let call = &call.bounded_by(options.time);
        let session = services.supervisor.find(call, &given.session_id).await?;
        let mut output = session.run(call, given.command, timeout, options).await?;
        Ok(CommandResult {
            cwd: output.cwd.take(),
            output,
        })
    }
}
