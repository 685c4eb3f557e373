//! What the actors need to know about the tool call that they serve.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::dialog::{Answer, Prompt};
use crate::error::{Code, Result};

type AskClient = dyn Fn(Arc<Prompt>) -> Pin<Box<dyn Future<Output = Answer> + Send>> + Send + Sync;

/// How the client can put a question to the person.
#[derive(Clone)]
pub(crate) enum Elicitation {
    Unsupported,
    /// By a request from the server. Dropping the future withdraws it.
    Request(Arc<AskClient>),
    /// By an `input_required` result, which the client answers by repeating the call.
    Retry {
        /// The one-time id and the answer that this call brings. Neither is trusted.
        brought: Option<(String, Answer)>,
        /// Set when this call is to end in a question.
        question: Arc<OnceLock<(String, Arc<Prompt>)>>,
    },
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) tool: &'static str,
    pub(crate) client: Option<String>,
    /// When it has to return, confirmation included.
    pub(crate) deadline: Instant,
    pub(crate) cancel: CancellationToken,
    /// None when no call is open, so that nobody may be asked.
    pub(crate) elicitation: Option<Elicitation>,
}

impl Call {
    /// Work that no MCP client waits for.
    pub(crate) fn own(
        tool: &'static str,
        time: Duration,
        elicitation: Option<Elicitation>,
    ) -> Self {
        Self {
            tool,
            client: None,
            deadline: Instant::now() + time,
            cancel: CancellationToken::new(),
            elicitation,
        }
    }

    /// For the last moment before something is started.
    pub(super) fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() {
            return Err(Code::Declined.because("the call was cancelled, so nothing ran"));
        }
        Ok(())
    }

    /// The end of a wait that starts now.
    pub(super) fn within(&self, time: Option<Duration>) -> Instant {
        time.and_then(|time| Instant::now().checked_add(time))
            .map_or(self.deadline, |end| end.min(self.deadline))
    }
}
