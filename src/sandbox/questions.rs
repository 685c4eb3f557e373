//! What is asked of the person, and their answers.
//!
//! Calls wait here on threads of their own. The keeper's loop carries the questions to the
//! server and the answers back, and says when a command begins and ends.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::event::{EventfdFlags, eventfd};
use serde::{Deserialize, Serialize};

use super::lookups::Lookups;
use super::refusals::Refusals;
use super::want::Want;
use crate::permissions::{Allowed, Lending};

const MAX_OPEN_QUESTIONS: usize = 16;
/// For each of the two lists. The oldest answer goes first, and its question is asked again.
const MAX_ANSWERS: usize = 256;
const NO_SERVER: &str = "no server that could ask the person is connected to this session";

/// For the whole process, so that a late answer to one job cannot fit a question of the next.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// What the server has to hear.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    Asked {
        id: u64,
        want: Want,
    },
    Withdrawn {
        id: u64,
    },
    /// A login is being used. Only the server can give that a span.
    Lent(Lending),
}

/// The server's answer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ruling {
    /// For the rest of the command.
    Once,
    /// A grant covers it. This holds until that is revoked, the command ends or its server goes.
    Granted,
    /// For the rest of the command, with a clause that says why.
    No(String),
}

type Outcome = Result<(), String>;

struct Question {
    id: u64,
    want: Want,
    outcome: Arc<OnceLock<Outcome>>,
}

#[derive(Default)]
struct State {
    has_server: bool,
    open: Vec<Question>,
    notices: Vec<Notice>,
    has_rung: bool,
    for_command: Vec<(Want, Outcome)>,
    /// What the server has allowed by a grant.
    by_server: Vec<Want>,
    /// They tell whether such a grant has been revoked.
    lookups: Option<Arc<dyn Lookups>>,
}

impl State {
    fn is_revoked(&self, want: &Want) -> bool {
        let allowed = match want {
            Want::Connection(to) => Allowed::Connection { to: to.clone() },
            Want::Lending(loan) => Allowed::Lending {
                login: loan.lending.clone(),
            },
            _ => return false,
        };
        (self.lookups.as_ref()).is_some_and(|lookups| !lookups.is_listed(&allowed))
    }

    fn answer_for(&self, want: &Want) -> Option<Outcome> {
        let given = self
            .for_command
            .iter()
            .find(|(known, _)| known.is_same_question(want));
        ((self.by_server.contains(want) && !self.is_revoked(want)).then_some(Ok(())))
            .or_else(|| given.map(|(_, outcome)| outcome.clone()))
    }
}

pub(crate) struct Questions {
    state: Mutex<State>,
    /// Readable while there are notices.
    bell: OwnedFd,
    refusals: Refusals,
}

impl Questions {
    pub(super) fn new(refusals: Refusals) -> io::Result<Self> {
        Ok(Self {
            state: Mutex::default(),
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            refusals,
        })
    }

    pub(super) fn heed_revocations(&self, lookups: &Arc<dyn Lookups>) {
        self.lock().lookups = Some(Arc::clone(lookups));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks until there is an answer. A no is recorded, and comes with a clause that says why.
    pub(super) fn ask(&self, want: &Want, is_granted: impl Fn() -> bool) -> Outcome {
        if is_granted() {
            return Ok(());
        }
        let mut state = self.lock();
        let outcome = match state
            .open
            .iter()
            .find(|question| question.want.is_same_question(want))
        {
            Some(question) => Arc::clone(&question.outcome),
            None => match state.answer_for(want) {
                Some(outcome) => return self.record(want, outcome),
                None if !state.has_server => return self.record(want, Err(NO_SERVER.into())),
                None if state.open.len() >= MAX_OPEN_QUESTIONS => {
                    let why =
                        format!("{MAX_OPEN_QUESTIONS} other questions are waiting for the person");
                    return self.record(want, Err(why));
                }
                None => self.open(&mut state, want),
            },
        };
        drop(state);
        // The question stays open, for a program that tries again.
        let outcome = crate::sys::interruption::wait_for(&outcome).cloned();
        outcome.ok_or("the program did not wait for the answer")?
    }

    /// Whether [`Self::ask`] would wait for the person, unless a grant covers it.
    pub(super) fn is_undecided(&self, want: &Want) -> bool {
        let state = self.lock();
        state.has_server && state.answer_for(want).is_none()
    }

    pub(super) fn has_yes(&self, want: &Want) -> bool {
        self.lock().answer_for(want) == Some(Ok(()))
    }

    pub(super) fn tell_of_lending(&self, lending: &Lending) {
        let mut state = self.lock();
        if state.has_server {
            self.announce(&mut state, Notice::Lent(lending.clone()));
        }
    }

    fn open(&self, state: &mut State, want: &Want) -> Arc<OnceLock<Outcome>> {
        let (id, outcome) = (LAST_ID.fetch_add(1, Ordering::Relaxed), Arc::default());
        state.open.push(Question {
            id,
            want: want.clone(),
            outcome: Arc::clone(&outcome),
        });
        self.announce(
            state,
            Notice::Asked {
                id,
                want: want.clone(),
            },
        );
        outcome
    }

    fn announce(&self, state: &mut State, notice: Notice) {
        state.notices.push(notice);
        // It fails only when the counter is full, and then the bell rings already.
        let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
    }

    /// Wakes the keeper's loop.
    pub(super) fn ring(&self) {
        let mut state = self.lock();
        state.has_rung = true;
        let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
    }

    fn record(&self, want: &Want, outcome: Outcome) -> Outcome {
        if let Err(why) = &outcome {
            self.refusals.add(want.refusal(why));
        }
        outcome
    }

    fn settle(&self, question: &Question, outcome: Outcome) {
        let _ = question.outcome.set(self.record(&question.want, outcome));
    }

    pub(crate) fn has_open(&self) -> bool {
        !self.lock().open.is_empty()
    }

    pub(crate) fn take_notices(&self) -> Vec<Notice> {
        let mut state = self.lock();
        if std::mem::take(&mut state.has_rung) || !state.notices.is_empty() {
            let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        }
        std::mem::take(&mut state.notices)
    }

    pub(crate) fn answer(&self, id: u64, ruling: Ruling) {
        let mut state = self.lock();
        let Some(index) = state.open.iter().position(|question| question.id == id) else {
            return;
        };
        let question = state.open.remove(index);
        let (want, mut outcome) = (question.want.clone(), Ok(()));
        match ruling {
            Ruling::Once | Ruling::Granted if want.is_asked_each_time() => {}
            Ruling::Granted => keep(&mut state.by_server, want),
            Ruling::Once => keep(&mut state.for_command, (want, Ok(()))),
            Ruling::No(why) => {
                outcome = Err(why);
                keep(&mut state.for_command, (want, outcome.clone()));
            }
        }
        self.settle(&question, outcome);
    }

    /// A server has come or gone. A new one is asked what the last left open.
    pub(crate) fn set_server(&self, can_ask: bool) {
        let mut state = self.lock();
        state.has_server = can_ask;
        state.by_server.clear();
        for question in std::mem::take(&mut state.open) {
            if can_ask {
                let (id, want) = (question.id, question.want.clone());
                self.announce(&mut state, Notice::Asked { id, want });
                state.open.push(question);
            } else {
                self.settle(&question, Err(NO_SERVER.into()));
            }
        }
    }

    /// Forgets the answers that were given to something in the background since the last command.
    pub(crate) fn begin_command(&self) {
        self.lock().for_command.clear();
    }

    /// Withdraws what is still open. Those refusals are recorded when this returns.
    pub(crate) fn end_command(&self) {
        let mut state = self.lock();
        state.for_command.clear();
        state.by_server.clear();
        for question in std::mem::take(&mut state.open) {
            let why = "the command ended before the person had answered";
            self.settle(&question, Err(why.into()));
            self.announce(&mut state, Notice::Withdrawn { id: question.id });
        }
    }
}

/// Readable when [`Questions::take_notices`] has something.
impl AsFd for Questions {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

fn keep<T>(answers: &mut Vec<T>, answer: T) {
    if answers.len() >= MAX_ANSWERS {
        answers.remove(0);
    }
    answers.push(answer);
}
