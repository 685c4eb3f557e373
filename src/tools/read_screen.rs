//! `read_screen`: what a person sees in a session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::call::Call;
use crate::error::Result;

pub(crate) struct ReadScreen;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ScreenResult {
    screen: String,
    rows: usize,
    cols: usize,
    cursor_row: usize,
    cursor_col: usize,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

impl Tool for ReadScreen {
    const NAME: &str = "read_screen";
    const DESCRIPTION: &str = "Return a session's screen as a person sees it. For full-screen programs such as vi, top or less.";
    const EFFECT: Effect = Effect::Reads;
    type Arguments = Arguments;
    type Result = ScreenResult;

    async fn call(services: &Services, _: &Call, given: Arguments) -> Result<ScreenResult> {
        let capture = services
            .supervisor
            .find(&given.session_id)
            .await?
            .screen()
            .await?;
        Ok(ScreenResult {
            screen: capture.screen.screen,
            rows: capture.screen.rows,
            cols: capture.screen.cols,
            cursor_row: capture.screen.cursor_row,
            cursor_col: capture.screen.cursor_col,
            status: capture.status.as_str(),
            note: capture.note,
        })
    }
}
