//! `read_output`: reading, searching and waiting for a session's or job's output.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Seconds, pattern, wait_options};
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::actors::session::result::{Output, Reading};
use crate::actors::session::wait::Goal;
use crate::approval::Call;
use crate::error::{Code, Result};
use crate::store::Stream;
use crate::text::excerpt;

const MAX_CONTEXT_LINES: u64 = 1000;

pub(crate) struct ReadOutput;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: String,
    /// Reply size; default 16384
    max_bytes: Option<u64>,
    /// Read from here instead: 0, or a cursor or start_cursor from a result
    cursor: Option<u64>,
    /// Skip to the newest output
    tail: Option<bool>,
    /// Return only lines matching this regex, from the whole log
    grep: Option<String>,
    /// Lines around each grep match
    context: Option<u64>,
    /// For a job: stdout or stderr
    stream: Option<String>,
    /// Return once a line matches this regex
    wait_for: Option<String>,
    /// Longest wait; the command goes on after it
    wait_s: Option<Seconds>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ReadResult {
    #[serde(flatten)]
    output: Output,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr: Option<String>,
}

impl Tool for ReadOutput {
    const NAME: &str = "read_output";
    const DESCRIPTION: &str = "Read a session's or job's output not yet returned; `more` says there is more. \
        With wait_s or wait_for it waits for the command to end or a match, so never poll. Also pages and searches all earlier output.";
    const EFFECT: Effect = Effect::Reads;
    type Arguments = Arguments;
    type Result = ReadResult;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<ReadResult> {
        let context = given.context.unwrap_or(0).min(MAX_CONTEXT_LINES) as usize;
        let reading = Reading {
            cursor: given.cursor,
            tail: given.tail == Some(true),
            grep: pattern(services, call, "grep", given.grep)
                .await?
                .map(|pattern| (pattern, context)),
            stream: given.stream.as_deref().map(stream).transpose()?,
        };
        let options = wait_options(
            services,
            call,
            given.wait_for,
            given.wait_s,
            given.max_bytes,
        )
        .await?;
        let session = services.supervisor.find(call, &given.session_id).await?;
        let mut output = session.wait(call, Goal::Read(reading), options).await?;
        Ok(ReadResult {
            stderr: output.stderr.take(),
            output,
        })
    }
}

fn stream(name: &str) -> Result<Stream> {
    let found = Stream::BOTH
        .into_iter()
        .find(|stream| stream.as_str().eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        Code::InvalidArgument.because(format!(
            "`stream` is `{}`. Give stdout or stderr",
            excerpt(name)
        ))
    })
}
