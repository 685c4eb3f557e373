//! The tool call that is being served, and what it asks permission for.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::prompt::{Answer, Prompt};
use crate::error::{Code, Result};

/// An MCP client that can show a question.
pub(crate) trait AskingClient: Send + Sync {
    /// Dropping the future withdraws the question.
    fn ask(&self, prompt: Arc<Prompt>) -> BoxFuture<'static, Answer>;
}

/// How the client can put a question to the person.
#[derive(Clone)]
pub(crate) enum Elicitation {
    Unsupported,
    /// By a request from the server.
    Request(Arc<dyn AskingClient>),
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
    /// When it stops waiting for the person's answer, if that is sooner.
    pub(crate) asks_until: Option<Instant>,
    pub(crate) cancel: CancellationToken,
    /// None when no call is open, so that nobody may be asked.
    pub(crate) elicitation: Option<Elicitation>,
    /// The root of its trace, which is exported only once every copy of the call is gone.
    pub(crate) span: Span,
}

impl Call {
    /// Work that no MCP client waits for.
    pub(crate) fn without_client(tool: &'static str, time: Duration, span: Span) -> Self {
        Self {
            tool,
            client: None,
            deadline: Instant::now() + time,
            asks_until: None,
            cancel: CancellationToken::new(),
            elicitation: None,
            span,
        }
    }

    /// The call, with `wait_s` as a bound on its questions too. A `wait_s` of 0 asks for a start in
    /// the background, which takes the answer.
    pub(crate) fn bounded_by(&self, wait: Option<Duration>) -> Self {
        /// The question has to be up by then.
        const LEAST: Duration = Duration::from_secs(1);
        let wait = wait.filter(|wait| !wait.is_zero());
        Self {
            asks_until: wait.map(|wait| self.within(Some(wait.max(LEAST)))),
            ..self.clone()
        }
    }

    /// For the last moment before something is started.
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() {
            return Err(Code::Declined.because("the call was cancelled, so nothing ran"));
        }
        Ok(())
    }

    /// The end of a wait that starts now.
    pub(crate) fn within(&self, time: Option<Duration>) -> Instant {
        time.and_then(|time| Instant::now().checked_add(time))
            .map_or(self.deadline, |end| end.min(self.deadline))
    }
}
