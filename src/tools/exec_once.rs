//! `exec_once`: one command in a fresh bash, as a job.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Seconds, WayOn, variables, wait_options};
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::actors::session::result::Output;
use crate::actors::session::wait::Goal;
use crate::actors::{Launch, Workload};
use crate::approval::Call;
use crate::approval::proposal::Setting;
use crate::error::Result;
use crate::store::ReportedStatus;

pub(crate) struct ExecOnce;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Shell text; may be several lines
    command: String,
    #[schemars(description = "ssh alias or user@name[:port]; default: this machine")]
    host: Option<String>,
    /// Stop the command after this; default: the profile's; 0: never
    timeout_s: Option<Seconds>,
    /// Working folder
    cwd: Option<String>,
    /// Policy profile; see the server's instructions
    profile: Option<String>,
    /// Extra variables
    env: Option<BTreeMap<String, String>>,
    /// Standard input
    stdin: Option<String>,
    /// Longest wait; the command goes on after it
    wait_s: Option<Seconds>,
    /// Reply size; default 16384
    max_bytes: Option<u64>,
    #[serde(flatten)]
    way_on: WayOn,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct JobResult {
    #[serde(flatten)]
    output: Output,
    stderr: String,
    session_id: String,
    wezterm_pane_id: Option<u64>,
    confined: bool,
}

impl Tool for ExecOnce {
    const NAME: &str = "exec_once";
    const DESCRIPTION: &str = "Run one command in a fresh bash, with no terminal and no state kept. Returns stdout, stderr and exit_code. \
        The first choice for a quick, self-contained command. If status is `running`, go on with read_output or wait_any on its session_id.";
    const EFFECT: Effect = Effect::Runs;
    type Arguments = Arguments;
    type Result = JobResult;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<JobResult> {
        let launch = Launch {
            setting: Setting {
                host: given.host,
                cwd: given.cwd,
                env: variables(given.env)?,
                profile: given.profile,
                ..given.way_on.into_setting()
            },
            workload: Workload::Job {
                command: given.command,
                stdin: given.stdin,
                timeout: given.timeout_s.map(Seconds::time),
            },
        };
        let options = wait_options(services, call, None, given.wait_s, given.max_bytes).await?;
        let call = &call.bounded_by(options.time);
        let job = services.supervisor.launch(call, launch).await?;
        let mut output = job.session.wait(call, Goal::Command, options).await?;
        if output.status == ReportedStatus::Running {
            output.add_note("still running: go on with read_output or wait_any. A job ends with this server, so use a session for long work");
        }
        Ok(JobResult {
            stderr: output.stderr.take().unwrap_or_default(),
            output,
            session_id: job.info.id.to_string(),
            wezterm_pane_id: job.pane.map(|pane| pane.id),
            confined: job.info.confined,
        })
    }
}
