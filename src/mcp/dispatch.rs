//! From a tool's arguments to its method on [`Terminals`].

use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::Arguments;
use crate::actors::{Call, Keystrokes, Launch, Reading, Terminals, Waiting};
use crate::error::{Code, Result};
use crate::state::Stream;
use crate::text::excerpt;

const DEFAULT_REPLY_BYTES: u64 = 16 * 1024;
const MAX_REPLY_BYTES: u64 = 1 << 20;
const MAX_CONTEXT_LINES: u64 = 1000;

fn value(result: impl Serialize) -> Result<Value> {
    serde_json::to_value(result)
        .map_err(|cause| Code::Internal.because(format!("could not encode the result: {cause}")))
}

pub(super) async fn call(
    terminals: &Terminals,
    call: &Call,
    mut arguments: Arguments,
) -> Result<Value> {
    let given = &mut arguments;
    let session = given.text("session_id");
    let id = session.as_deref().unwrap_or_default();
    match call.tool {
        "exec_once" => {
            let input = (given.required("command"), given.text("stdin"));
            value(
                terminals
                    .exec_once(
                        call,
                        launch(given)?,
                        input,
                        given.seconds("timeout_s"),
                        waiting(given)?,
                    )
                    .await?,
            )
        }
        "start_session" => value(
            terminals
                .start_session(call, launch(given)?, given.session_name("name")?)
                .await?,
        ),
        "run_command" => value(
            terminals
                .run_command(
                    call,
                    id,
                    given.required("command"),
                    given.seconds("timeout_s"),
                    waiting(given)?,
                )
                .await?,
        ),
        "send_input" => value(
            terminals
                .send_input(call, id, keystrokes(given)?, waiting(given)?)
                .await?,
        ),
        "read_output" => value(
            terminals
                .read_output(call, id, reading(given)?, waiting(given)?)
                .await?,
        ),
        "read_screen" => value(terminals.read_screen(id).await?),
        "wait_any" => Ok(
            json!({ "sessions": terminals.wait_any(call, &session_ids(given)?, waiting(given)?).await? }),
        ),
        "check_command" => value(
            terminals
                .check(launch(given)?, given.required("command"))
                .await?,
        ),
        "list_sessions" => value(
            terminals
                .list_sessions(given.flag("include_ended"), given.flag("include_panes"))
                .await?,
        ),
        "kill_session" => terminals
            .kill_session(id)
            .await
            .map(|()| json!({ "ok": true })),
        "focus_ui" => value(terminals.focus(id).await?),
        "attach_session" => match (&session, given.integer("wezterm_pane_id")) {
            (Some(id), None) => value(terminals.attach(id).await?),
            (None, Some(pane)) => value(
                terminals
                    .attach_pane(call, pane, given.text("profile").as_deref())
                    .await?,
            ),
            _ => {
                Err(Code::InvalidArgument.because("give one of `session_id` and `wezterm_pane_id`"))
            }
        },
        "resume_last" => value(terminals.resume_last().await?),
        tool => Err(Code::Internal.because(format!("{tool} has no handler"))),
    }
}

fn launch(given: &mut Arguments) -> Result<Launch> {
    Ok(Launch {
        host: given.text("host"),
        cwd: given.text("cwd"),
        env: given.variables("env")?,
        profile: given.text("profile"),
    })
}

fn waiting(given: &mut Arguments) -> Result<Waiting> {
    let max_bytes = given
        .integer("max_bytes")
        .filter(|&bytes| bytes > 0)
        .unwrap_or(DEFAULT_REPLY_BYTES)
        .min(MAX_REPLY_BYTES);
    Ok(Waiting {
        pattern: given.pattern("wait_for")?,
        time: given.seconds("wait_s"),
        max_bytes: max_bytes as usize,
    })
}

fn keystrokes(given: &mut Arguments) -> Result<Keystrokes> {
    let (data, keys) = (given.text("data"), given.list("keys"));
    if data.is_none() && keys.is_empty() {
        return Err(Code::InvalidArgument.because(
            "there is nothing to send. Give `data`, `keys` or both; read_output only waits",
        ));
    }
    Keystrokes::new(&data.unwrap_or_default(), &keys)
}

fn reading(given: &mut Arguments) -> Result<Reading> {
    let stream = |name: String| {
        let found = Stream::BOTH
            .into_iter()
            .find(|stream| stream.as_str().eq_ignore_ascii_case(&name));
        found.ok_or_else(|| {
            Code::InvalidArgument.because(format!(
                "`stream` is `{}`. Give stdout or stderr",
                excerpt(&name)
            ))
        })
    };
    let context = given.integer("context").unwrap_or(0).min(MAX_CONTEXT_LINES) as usize;
    Ok(Reading {
        cursor: given.integer("cursor"),
        tail: given.flag("tail"),
        grep: given.pattern("grep")?.map(|pattern| (pattern, context)),
        stream: given.text("stream").map(stream).transpose()?,
    })
}

fn session_ids(given: &mut Arguments) -> Result<Vec<String>> {
    let ids = Some(given.list("session_ids")).filter(|ids| !ids.is_empty());
    ids.ok_or_else(|| Code::InvalidArgument.because("`session_ids` is empty. Give at least one"))
}
