//! `start_session`: a persistent shell on a terminal.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{WayOn, variables};
use super::results::backend;
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::actors::{Launch, Workload};
use crate::approval::Call;
use crate::approval::proposal::Setting;
use crate::error::{Code, Result};
use crate::keeper::protocol::Size;
use crate::store::ReportedStatus;
use crate::text::misleads;

const MAX_NAME_CHARS: usize = 64;

pub(crate) struct StartSession;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    #[schemars(description = "ssh alias or user@name[:port]; default: this machine")]
    host: Option<String>,
    /// Working folder
    cwd: Option<String>,
    /// Extra variables
    env: Option<BTreeMap<String, String>>,
    /// Policy profile; see the server's instructions
    profile: Option<String>,
    /// Usable in place of session_id
    name: Option<String>,
    /// Terminal width; default 200
    cols: Option<u64>,
    /// Terminal height; default 36
    rows: Option<u64>,
    #[serde(flatten)]
    way_on: WayOn,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Started {
    session_id: String,
    wezterm_pane_id: Option<u64>,
    backend: &'static str,
    profile: String,
    confined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for StartSession {
    const NAME: &str = "start_session";
    const DESCRIPTION: &str = "Start a persistent shell in a real terminal that the person can watch. It keeps its folder, variables and jobs, and outlives this server. \
        Use it for long builds, servers and interactive programs, then call run_command.";
    const EFFECT: Effect = Effect::Connects;
    type Arguments = Arguments;
    type Result = Started;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<Started> {
        let setting = Setting {
            host: given.host,
            cwd: given.cwd,
            env: variables(given.env)?,
            profile: given.profile,
            ..given.way_on.into_setting()
        };
        let is_unfit =
            |name: &String| name.chars().count() > MAX_NAME_CHARS || name.contains(misleads);
        if given.name.as_ref().is_some_and(is_unfit) {
            return Err(Code::InvalidArgument.because(format!(
        "`name` may have up to {MAX_NAME_CHARS} printable characters. Give a shorter, plain one"
    )));
        }
        let workload = Workload::Session {
            name: given.name,
            size: size(given.rows, given.cols)?,
        };
        let started = services
            .supervisor
            .launch(call, Launch { setting, workload })
            .await?;
        Ok(Started {
            session_id: started.info.id.to_string(),
            wezterm_pane_id: started.pane.as_ref().map(|pane| pane.id),
            backend: backend(started.pane.as_ref()),
            profile: started.info.profile,
            confined: started.info.confined,
            status: started.status.map(ReportedStatus::as_str),
            note: started.note,
        })
    }
}

fn size(rows: Option<u64>, cols: Option<u64>) -> Result<Option<Size>> {
    let side = |name: &str, given: Option<u64>, of: fn(Size) -> u16| {
        let (least, most) = (of(Size::MIN), of(Size::MAX));
        let value = given.map_or(Ok(of(Size::DEFAULT)), u16::try_from).ok();
        value
            .filter(|value| (least..=most).contains(value))
            .ok_or_else(|| {
                Code::InvalidArgument
                    .because(format!("`{name}` is out of range. Give {least} to {most}"))
            })
    };
    let size = Size {
        rows: side("rows", rows, |size| size.rows)?,
        cols: side("cols", cols, |size| size.cols)?,
    };
    Ok(rows.or(cols).map(|_| size))
}
