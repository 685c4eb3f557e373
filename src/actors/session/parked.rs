//! The callers that wait for output. Each is looked at when something has happened, and never in between.

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Asker;
use super::handle::{Caller, Message, Ticket};
use super::output::Part;
use super::result::Output;
use super::search::Search;
use super::shared::Shared;
use super::view::SessionView;
use super::wait::{Goal, Next, Wait};
use crate::actors::address::reply_later;
use crate::error::{Error, Result};
use crate::keeper::protocol::{Answer, Request};
use crate::output::Pattern;
use crate::store::Status;
use crate::telemetry;

const MAX_NOTES: usize = 8;
/// A result up to this size is built even while the client is not reading.
const LARGE_BYTES: usize = 4096;
/// How many copies of a result's text exist until it has been serialised.
const COPIES: usize = 4;

struct ParkedCall {
    ticket: Ticket,
    caller: Caller,
    wait: Wait,
    searching: Option<AbortOnDropHandle<()>>,
    /// Whether its result waits for the client to read others.
    is_held_up: bool,
}

#[derive(Default)]
pub(super) struct ParkedCalls {
    calls: Vec<ParkedCall>,
    awaiting_room: Option<AbortOnDropHandle<()>>,
    /// Notes to add to the next result.
    notes: Vec<String>,
    /// A note that is added to every result while it is set.
    pub(super) standing_note: Option<String>,
}

impl ParkedCalls {
    pub(super) fn park(&mut self, goal: Goal, caller: Caller, shared: &mut Shared) {
        let until = caller.options.end(&goal, &caller.call);
        let wait = Wait::new(goal, caller.options.clone(), until, &shared.view);
        self.calls.push(ParkedCall {
            ticket: shared.new_ticket(),
            caller,
            wait,
            searching: None,
            is_held_up: false,
        });
    }

    pub(super) fn add_note(&mut self, note: String) {
        self.notes
            .extend((self.notes.len() < MAX_NOTES).then_some(note));
    }

    pub(super) fn follow(&mut self, view: &SessionView) {
        self.calls
            .iter_mut()
            .for_each(|parked| parked.wait.follow(view));
    }

    pub(super) fn on_refreshed(&mut self, ticket: Ticket, outcome: Result<()>) {
        self.update(ticket, outcome, |wait, ()| wait.refreshed());
    }

    pub(super) fn on_searched(&mut self, ticket: Ticket, outcome: Result<Search>) {
        self.update(ticket, outcome, Wait::searched);
    }

    pub(super) fn on_screen(&mut self, ticket: Ticket, outcome: Result<Answer>, status: &Status) {
        self.update(ticket, outcome, |wait, answer| match answer {
            Answer::Screen(screen) => wait.saw_screen(Some(screen), status),
            _ => wait.saw_screen(None, status),
        });
    }

    fn update<T>(&mut self, ticket: Ticket, outcome: Result<T>, take: impl FnOnce(&mut Wait, T)) {
        let Some(index) = self.calls.iter().position(|parked| parked.ticket == ticket) else {
            return;
        };
        match outcome {
            Ok(value) => take(&mut self.calls[index].wait, value),
            Err(error) => drop(self.calls.remove(index).caller.reply.send(Err(error))),
        }
    }

    pub(super) fn refuse_all(&mut self, error: &Error) {
        for parked in self.calls.drain(..) {
            let _ = parked.caller.reply.send(Err(error.clone()));
        }
    }

    pub(super) fn alarm(&self) -> Option<Instant> {
        self.calls
            .iter()
            .filter(|parked| !parked.is_held_up)
            .filter_map(|parked| parked.wait.alarm())
            .min()
    }

    /// Answers every call whose wait has ended, and gets the others what they need.
    pub(super) async fn serve(&mut self, shared: &mut Shared) {
        for mut parked in std::mem::take(&mut self.calls) {
            if matches!(parked.wait.goal, Goal::Command) && parked.caller.call.cancel.is_cancelled()
            {
                // A job's keeper may not have replied yet, and its command is its first.
                let run = parked.wait.run.as_ref().map_or(1, |run| run.number);
                shared.keeper.tell(&Request::Stop { run });
                continue;
            }
            if parked.caller.reply.is_closed() {
                continue;
            }
            parked.is_held_up &= !shared.services.delivery.has_room();
            if parked.is_held_up {
                self.calls.push(parked);
                continue;
            }
            match parked
                .wait
                .next(&shared.view, shared.keeper.is_established())
            {
                Next::Answer
                    if !shared.services.delivery.has_room() && is_large(&parked.wait, shared) =>
                {
                    parked.is_held_up = true;
                }
                Next::Answer => {
                    self.answer(parked, shared).await;
                    continue;
                }
                Next::Refresh => shared
                    .keeper
                    .ask(&Request::Sync, Asker::Wait(parked.ticket)),
                Next::Screen => shared
                    .keeper
                    .ask(&Request::Screen, Asker::WaitsScreen(parked.ticket)),
                Next::Search(search) => {
                    let (ticket, folder) = (parked.ticket, shared.folder.clone());
                    let pattern = parked.caller.options.pattern.as_ref();
                    let is_slow = pattern.is_some_and(Pattern::is_slow);
                    let step = (shared.services.searches.clone())
                        .run(is_slow, move || search.step(&folder));
                    let step = async move { Message::Searched(ticket, step.await) };
                    parked.searching = Some(shared.address.tell_later(step));
                }
                Next::Nothing if parked.wait.wants_output() => {
                    shared.keeper.watch(shared.view.status.progress())
                }
                Next::Nothing => {}
            }
            self.calls.push(parked);
        }
        if self.calls.iter().any(|parked| parked.is_held_up) {
            self.wake_on_room(shared);
        }
    }

    /// One task serves all calls: an aborted one keeps its memory until the actor yields.
    fn wake_on_room(&mut self, shared: &Shared) {
        if (self.awaiting_room.as_ref()).is_none_or(AbortOnDropHandle::is_finished) {
            let delivery = shared.services.delivery.clone();
            self.awaiting_room = Some(shared.address.tell_later(async move {
                delivery.room().await;
                Message::Wake
            }));
        }
    }

    async fn answer(&mut self, parked: ParkedCall, shared: &mut Shared) {
        let (caller, mut wait) = (parked.caller, parked.wait);
        let run = wait.run.as_ref().or(shared.view.status.run.as_ref());
        if let Some(command) = run.and_then(|run| run.label.traceparent.as_deref())
            && !matches!(wait.goal, Goal::Command)
        {
            telemetry::link(&caller.call.span, command);
        }
        let mut output = wait.describe(&shared.view);
        if let Some(note) = &self.standing_note {
            output.add_note(note);
        }
        // They are kept for the read that follows.
        if matches!(wait.goal, Goal::Peek { .. }) {
            self.notes.iter().for_each(|note| output.add_note(note));
        }
        let parts = wait.parts(&shared.view);
        let bytes = parts.as_deref().map_or(0, reply_bytes);
        output.share = Some(shared.services.delivery.hold(bytes * COPIES));
        match parts {
            Err(error) => drop(caller.reply.send(Err(error))),
            // A search moves no cursor, so the actor need not wait for it.
            Ok(parts) if parts.iter().any(Part::is_grep) => {
                let reads: Vec<_> = parts.iter().map(|part| part.read(shared)).collect();
                reply_later(caller.reply, async move {
                    for (index, (part, read)) in parts.iter().zip(reads).enumerate() {
                        part.add_to(&mut output, read.await?, index == 0, 0);
                    }
                    Ok(output)
                });
            }
            Ok(parts) => {
                let outcome = self.read(&parts, &caller, output, shared).await;
                if outcome.is_ok() && !caller.reply.is_closed() {
                    wait.mark_reported(&mut shared.view);
                }
                let _ = caller.reply.send(outcome);
            }
        }
    }

    /// The actor waits for this, so that no two results hold the same text.
    async fn read(
        &mut self,
        parts: &[Part],
        caller: &Caller,
        mut output: Output,
        shared: &mut Shared,
    ) -> Result<Output> {
        let mut pages = Vec::new();
        for part in parts {
            pages.push(part.read(shared).await?);
        }
        // A caller that has given up must not move the cursors.
        if parts.is_empty() || caller.reply.is_closed() {
            return Ok(output);
        }
        for (index, (part, page)) in parts.iter().zip(pages).enumerate() {
            let unread_before = part.move_cursor(&page, &mut shared.view);
            part.add_to(&mut output, page, index == 0, unread_before);
        }
        output.show_screen(caller.options.max_bytes);
        self.notes.drain(..).for_each(|note| output.add_note(&note));
        Ok(output)
    }
}

fn reply_bytes(parts: &[Part]) -> usize {
    parts.iter().map(Part::reply_bytes).sum()
}

fn is_large(wait: &Wait, shared: &Shared) -> bool {
    wait.parts(&shared.view)
        .is_ok_and(|parts| reply_bytes(&parts) > LARGE_BYTES)
}
