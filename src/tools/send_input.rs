//! `send_input`: keys for a session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Seconds, wait_options};
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::actors::session::keys::Keystrokes;
use crate::actors::session::result::Output;
use crate::approval::Call;
use crate::error::{Code, Result};

pub(crate) struct SendInput;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: String,
    /// Text; a newline is Enter
    data: Option<String>,
    /// Pressed after data: Enter, C-c, C-d, Escape, Tab, Up, F5, M-x
    keys: Option<Vec<String>>,
    /// true: paste data (into an editor); false: type it. Default: code blocks are pasted
    paste: Option<bool>,
    /// Return once a line matches this regex
    wait_for: Option<String>,
    /// Longest wait; the command goes on after it
    wait_s: Option<Seconds>,
    /// Reply size; default 16384
    max_bytes: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Sent {
    ok: bool,
    #[serde(flatten)]
    output: Option<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for SendInput {
    const NAME: &str = "send_input";
    const DESCRIPTION: &str = "Type into a session: answer a prompt, drive a REPL or editor, or press C-c. \
        Give wait_s to get the reaction in the same call: the new output, or a full-screen program's screen, as soon as it wants more input. At the shell's prompt each line runs as a command, so check that the program has started; for commands prefer run_command.";
    const EFFECT: Effect = Effect::Runs;
    type Arguments = Arguments;
    type Result = Sent;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<Sent> {
        let names = given.keys.unwrap_or_default();
        if given.data.is_none() && names.is_empty() {
            return Err(Code::InvalidArgument.because(
                "there is nothing to send. Give `data`, `keys` or both; read_output only waits",
            ));
        }
        let keys = Keystrokes::new(&given.data.unwrap_or_default(), &names, given.paste)?;
        let options = wait_options(
            services,
            call,
            given.wait_for,
            given.wait_s,
            given.max_bytes,
        )
        .await?;
        let waits = options.is_asked();
        let call = &call.bounded_by(options.time);
        let session = services.supervisor.find(call, &given.session_id).await?;
        let mut output = session.type_keys(call, keys, options).await?;
        Ok(Sent {
            ok: true,
            note: output.note.take(),
            output: waits.then_some(output),
        })
    }
}
