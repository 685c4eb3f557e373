//! `read_screen`: what a person sees in a session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Seconds, wait_options};
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::actors::session::result::Output;
use crate::actors::session::wait::Goal;
use crate::approval::Call;
use crate::error::Result;
use crate::keeper::protocol::Highlight;

pub(crate) struct ReadScreen;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Id or name
    session_id: String,
    /// Return once a row matches this regex
    wait_for: Option<String>,
    /// Longest wait for that, or else for the screen to settle
    wait_s: Option<Seconds>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ScreenResult {
    screen: String,
    rows: usize,
    cols: usize,
    cursor_row: usize,
    cursor_col: usize,
    highlights: Vec<Highlight>,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    matched: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for ReadScreen {
    const NAME: &str = "read_screen";
    const DESCRIPTION: &str = "Return a session's screen as a person sees it. `highlights` is the text in reverse video or on a colour, such as a menu's choice.";
    const EFFECT: Effect = Effect::Reads;
    type Arguments = Arguments;
    type Result = ScreenResult;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<ScreenResult> {
        let options = wait_options(services, call, given.wait_for, given.wait_s, None).await?;
        let session = services.supervisor.find(call, &given.session_id).await?;
        let mut waited = Output::default();
        if options.is_asked() {
            waited = session.wait(call, Goal::Screen, options).await?;
        }
        let (screen, status, note) = match waited.screen {
            Some(screen) => (screen, waited.status, waited.note),
            None => {
                let capture = session.screen().await?;
                (capture.screen, capture.status, capture.note)
            }
        };
        Ok(ScreenResult {
            screen: screen.screen,
            rows: screen.rows,
            cols: screen.cols,
            cursor_row: screen.cursor_row,
            cursor_col: screen.cursor_col,
            highlights: screen.highlights,
            status: status.as_str(),
            matched: waited.matched,
            note,
        })
    }
}
