//! What reaches a question from outside this server: terminals' answers, stops, and others' grants.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::actor::{ConfirmActor, LOOK_TIME, Queue};
use super::handle::Message;
use super::listing::{Listing, News};
use super::question::{Question, State, declined};
use crate::approval::Prompt;
use crate::clock::Moment;
use crate::config::ConfirmMethod;
use crate::permissions::Lifetime;

impl ConfirmActor {
    /// Shows terminals exactly the questions that are unanswered.
    pub(super) fn list(&self, queue: &mut Queue) {
        let mut newest = None;
        for question in &mut queue.questions {
            if !question.is_unanswered() {
                (question.listing, question.lookout) = (None, None);
            } else if let Some(listing) = &question.listing {
                listing.set_expiry(question.expires);
            } else {
                let address = self.address.clone();
                let tell = move |id, news| address.tell(Message::Listed(id, news));
                question.listing = Some(Listing::start(
                    &self.state,
                    self.agent.label(),
                    &question.prompt,
                    question.expires,
                    tell,
                ));
                question.lookout = self.look_out(&question.prompt);
                newest = Some(question.prompt.title());
            }
        }
        if let Some(summary) = newest {
            self.wezterm.asked(summary);
        }
    }

    /// Another server may be answered "remember" for the same thing, or the person may run `trust`.
    fn look_out(&self, prompt: &Arc<Prompt>) -> Option<AbortOnDropHandle<()>> {
        let wanted = prompt.grants(&Lifetime::UntilRevoked, "");
        let (policy, prompt, since) = (self.policy.clone(), Arc::clone(prompt), Moment::now());
        (prompt.can_remember && !wanted.is_empty()).then(|| {
            self.address.tell_later(async move {
                loop {
                    tokio::time::sleep(LOOK_TIME).await;
                    if policy.are_stored(wanted.clone(), since).await == Ok(true) {
                        return Message::Covered(prompt);
                    }
                }
            })
        })
    }

    pub(super) fn hear(&self, queue: &mut Queue, id: &str, news: News) {
        let is_meant = |question: &&mut Question| {
            question
                .listing
                .as_ref()
                .is_some_and(|listing| listing.id == id)
        };
        let Some(question) = queue.questions.iter_mut().find(is_meant) else {
            return;
        };
        match news {
            News::Stopped(reason, answerer) => {
                question.methods = [ConfirmMethod::Terminal].into();
                question.answerer = answerer;
                let prompt = Arc::clone(&question.prompt);
                self.decide(queue, &prompt, Err(declined(reason)));
                // No call is to meet this no once the pause is lifted.
                queue
                    .questions
                    .retain(|other| other.prompt != prompt || !other.callers.is_empty());
            }
            News::Answer(answer, reason, answerer) => {
                question.methods = [ConfirmMethod::Terminal].into();
                if reason.is_some() {
                    // The call that is to hear it may be repeated late.
                    question.expires = Instant::now() + self.timeout;
                }
                (question.answerer, question.reason) = (Some(answerer), reason);
                let prompt = Arc::clone(&question.prompt);
                self.settle(queue, &prompt, answer);
            }
            News::Failed(cause) => {
                question.listing_failure = Some(format!(
                    "no terminal can be shown the question ({cause}; check the folder of STATE_FILE)"
                ));
                // Opening it again meets that obstacle.
                if question.method() == ConfirmMethod::Terminal {
                    question.state = State::Queued;
                }
            }
        }
    }
}
