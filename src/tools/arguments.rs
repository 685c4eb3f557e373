//! Arguments that several tools share.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::actors::Services;
use crate::actors::session::wait::WaitOptions;
use crate::approval::Call;
use crate::approval::proposal::{Setting, WantedPath};
use crate::background::blocking;
use crate::error::{Code, Result};
use crate::output::Pattern;
use crate::text::{clip, excerpt};
use crate::tools::reply_limits::reply_limits;

/// Longer times are the same as never, and would overflow.
const MAX_SECONDS: f64 = 1e9;
/// A longer reason would push the facts of a question out of sight.
const MAX_REASON_CHARS: usize = 300;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Seconds(f64);

impl Seconds {
    pub(super) fn time(self) -> Duration {
        Duration::from_secs_f64(self.0.clamp(0.0, MAX_SECONDS))
    }
}

pub(super) async fn wait_options(
    services: &Services,
    call: &Call,
    wait_for: Option<String>,
    wait_s: Option<Seconds>,
    max_bytes: Option<u64>,
) -> Result<WaitOptions> {
    let asked = max_bytes.filter(|&bytes| bytes > 0);
    let (max_bytes, max_lines) = reply_limits(call.client.as_deref(), asked);
    Ok(WaitOptions {
        pattern: pattern(services, call, "wait_for", wait_for).await?,
        time: wait_s.map(Seconds::time),
        max_bytes,
        max_lines,
    })
}

/// `name` is that of the argument.
pub(super) async fn pattern(
    services: &Services,
    call: &Call,
    name: &'static str,
    text: Option<String>,
) -> Result<Option<Pattern>> {
    let Some(text) = text else { return Ok(None) };
    if let Some(known) = services.last_pattern.get(&text, call.cancel.clone()) {
        return Ok(Some(known));
    }
    let refuse = move |cause: regex::Error| {
        let cause = cause.to_string();
        let cause = cause
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        Code::InvalidArgument.because(format!("`{name}` is not a usable regular expression: {cause}. Put a backslash before ( [ . * + ? to match them as text"))
    };
    let cancel = call.cancel.clone();
    let pattern = blocking(move || Pattern::new(&text, cancel).map_err(refuse)).await?;
    services.last_pattern.set(&pattern);
    Ok(Some(pattern))
}

/// The arguments with which a call asks to get past a wall.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WayOn {
    /// Ask the person to let it read these
    read_paths: Option<Vec<String>>,
    /// Or write these folders, files, devices or sockets
    write_paths: Option<Vec<String>>,
    /// Last resort: ask to run outside the sandbox
    unconfined: Option<bool>,
    /// Why; shown to the person
    reason: Option<String>,
}

impl WayOn {
    pub(super) fn into_setting(self) -> Setting {
        let wanted = |paths: Option<Vec<String>>, writes| {
            paths
                .into_iter()
                .flatten()
                .map(move |text| WantedPath { text, writes })
        };
        let one_line = |reason: String| {
            clip(
                &reason.split_whitespace().collect::<Vec<_>>().join(" "),
                MAX_REASON_CHARS,
            )
        };
        Setting {
            paths: wanted(self.read_paths, false)
                .chain(wanted(self.write_paths, true))
                .collect(),
            unconfined: self.unconfined == Some(true),
            reason: self.reason.map(one_line),
            ..Setting::default()
        }
    }
}

/// The names go into shell text on remote hosts, so they have to be identifiers.
pub(super) fn variables(env: Option<BTreeMap<String, String>>) -> Result<BTreeMap<String, String>> {
    let all = env.unwrap_or_default();
    let is_identifier = |key: &str| {
        key.starts_with(|c: char| !c.is_ascii_digit())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match all.keys().find(|key| !is_identifier(key)) {
        Some(key) => Err(Code::InvalidArgument.because(format!(
            "`env` has the name `{}`. Use letters, digits and `_`, not starting with a digit",
            excerpt(key)
        ))),
        None => Ok(all),
    }
}
