//! Keeps one question listed for `questions` and `top`, and takes their answers.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::actors::address::Reply;
use crate::approval::{Answer, Prompt};
use crate::background::blocking;
use crate::clock::{Moment, patience};
use crate::error::{Code, Result};
use crate::random;
use crate::reason::PersonsReason;
use crate::store::StateFolder;
use crate::store::pauses::{self, Pause};
use crate::store::questions::{self, OpenQuestion, Posting};

const ID_CHARS: usize = 6;
const MAX_CONNECTIONS: usize = 16;
/// A terminal sends its answer as soon as it has connected.
const PATIENCE: Duration = Duration::from_secs(2);

pub(in crate::actors) enum News {
    /// From the person, and one that the question offers.
    Answer(Answer, Option<PersonsReason>, Reply<()>),
    /// The person has stopped the agent. With the terminal that says so, if one does.
    Stopped(Option<PersonsReason>, Option<Reply<()>>),
    /// The question is not listed, for this reason.
    Failed(String),
}

/// Dropping it takes the question off the list.
pub(super) struct Listing {
    pub(super) id: String,
    expires: watch::Sender<Instant>,
    _task: AbortOnDropHandle<()>,
}

impl Listing {
    /// `tell` is given the listing's id with each piece of news.
    pub(super) fn start(
        state: &StateFolder,
        agent: Option<String>,
        prompt: &Arc<Prompt>,
        expires: Instant,
        tell: impl Fn(String, News) + Send + Sync + 'static,
    ) -> Self {
        let (expires, expiry) = watch::channel(expires);
        let id = format!("q{}", random::word(ID_CHARS));
        let listed = Arc::new(Listed {
            id: id.clone(),
            state: state.clone(),
            agent,
            prompt: Arc::clone(prompt),
            secret: random::secret(),
            asked_at: Moment::now(),
            tell: Box::new(tell),
        });
        let task = tokio::spawn(async move {
            let Err(cause) = listed.serve(expiry).await;
            tracing::warn!("a question cannot be listed: {cause}");
            (listed.tell)(listed.id.clone(), News::Failed(cause.to_string()));
        });
        Self {
            id,
            expires,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(super) fn set_expiry(&self, at: Instant) {
        self.expires
            .send_if_modified(|old| std::mem::replace(old, at) != at);
    }
}

struct Listed {
    id: String,
    state: StateFolder,
    agent: Option<String>,
    prompt: Arc<Prompt>,
    secret: String,
    asked_at: Moment,
    tell: Box<dyn Fn(String, News) + Send + Sync>,
}

/// Removes a file when it is dropped, but not on the runtime's thread.
struct Litter(PathBuf);

impl Drop for Litter {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        let _ = Handle::try_current()
            .map(|runtime| runtime.spawn_blocking(|| std::fs::remove_file(path)));
    }
}

impl Listed {
    async fn serve(
        self: &Arc<Self>,
        mut expiry: watch::Receiver<Instant>,
    ) -> io::Result<Infallible> {
        let this = Arc::clone(self);
        let listen = move || {
            Posting::listen(&this.state, &this.id).map(|(socket, path)| (socket, Litter(path)))
        };
        let (listener, _socket_file) = spawn_blocking(listen).await??;
        let listener = UnixListener::from_std(listener)?;
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let expires = *expiry.borrow_and_update();
        let mut _posted = self.post(expires).await?;
        // `stop` may have looked for questions just before this one was there.
        if let Some(stop) = self.find_stop().await {
            (self.tell)(self.id.clone(), News::Stopped(stop.reason, None));
        }
        loop {
            let place = Arc::clone(&places).acquire_owned().await;
            tokio::select! {
                Ok(()) = expiry.changed() => {
                    let expires = *expiry.borrow_and_update();
                    _posted = self.post(expires).await?;
                }
                accepted = listener.accept() => {
                    let (this, stream) = (Arc::clone(self), accepted?.0);
                    // A task of its own, since an answer ends this one before it is acknowledged.
                    tokio::spawn(async move { drop((this.converse(stream).await, place)) });
                }
            }
        }
    }

    async fn post(self: &Arc<Self>, expires: Instant) -> io::Result<(Litter, Posting)> {
        let this = Arc::clone(self);
        let post = move || {
            let prompt = &this.prompt;
            let question = OpenQuestion {
                id: this.id.clone(),
                agent: this.agent.clone(),
                session: prompt.session.clone(),
                profile: prompt.profile.clone(),
                summary: prompt.title(),
                text: prompt.render(),
                offers_always: prompt.offers_always(),
                offers_remember: prompt.can_remember,
                asked_at: this.asked_at,
                expires_at: Moment::now() + expires.saturating_duration_since(Instant::now()),
            };
            let posting = Posting::new(&this.state, question, this.secret.clone())?;
            Ok((Litter(posting.card_path.clone()), posting))
        };
        spawn_blocking(post).await?
    }

    async fn find_stop(&self) -> Option<Pause> {
        let (state, agent) = (self.state.clone(), self.agent.clone());
        let found = spawn_blocking(move || pauses::find(&state, agent.as_deref())).await;
        found.ok()?.filter(|pause| pause.is_stop)
    }

    async fn converse(&self, mut stream: UnixStream) -> io::Result<()> {
        let fd = timeout(patience(PATIENCE), stream.read_i32()).await??;
        let (peer, secret) = (
            rustix::io::fcntl_dupfd_cloexec(&stream, 0)?,
            self.secret.clone(),
        );
        let verdict = match blocking(move || questions::read_reply(peer, fd, &secret)).await {
            Ok((reply, reason)) => self.pass_on(reply, reason).await,
            Err(refusal) => Err(refusal),
        };
        stream.write_all(&serde_json::to_vec(&verdict)?).await
    }

    async fn pass_on(&self, reply: questions::Reply, reason: Option<PersonsReason>) -> Result<()> {
        let (answer, is_offered) = match reply {
            questions::Reply::Once => (Answer::Once, true),
            questions::Reply::Always => (Answer::Always, self.prompt.offers_always()),
            questions::Reply::Remember => (Answer::Remember, self.prompt.can_remember),
            questions::Reply::Deny => (Answer::Deny, true),
        };
        if !is_offered {
            return Err(Code::InvalidArgument.because(format!(
                "this question does not offer `{}`, and is still open. `mcp-wezterm approve {}` allows it once",
                answer.as_str(),
                self.id
            )));
        }
        let (taken, verdict) = oneshot::channel();
        let news = match self.find_stop().await {
            Some(stop) => News::Stopped(stop.reason, Some(taken)),
            None => News::Answer(answer, reason, taken),
        };
        (self.tell)(self.id.clone(), news);
        verdict
            .await
            .unwrap_or_else(|_| Err(questions::not_open(&self.id)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_is_one_line_and_has_no_password() {
        let mut prompt = Prompt {
            heading: "Type this?",
            text: "hunter2\n".into(),
            ..Prompt::default()
        };
        assert_eq!(prompt.title(), "Type this? hunter2⏎");
        prompt.is_secret = true;
        assert_eq!(prompt.title(), "Type this?");
    }
}
