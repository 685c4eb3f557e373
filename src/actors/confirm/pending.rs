//! What the audit log and the trace say of a question after its call has returned.

use tokio::time::Instant;

use crate::actors::persistence::PersistenceHandle;
use crate::approval::Call;
use crate::store::audit::{Decision, Record};
use crate::telemetry;

pub(super) const ANSWERED: &str = "answered";
pub(super) const ASKED_AGAIN: &str = "asked_again";
const WITHDRAWN: &str = "withdrawn";

/// A record whose outcome is `confirm_pending`. However its question ends, dropping this says so.
pub(in crate::actors) struct Pending {
    audit_id: String,
    /// The call's span itself is not kept, since that would hold back its trace.
    traceparent: Option<String>,
    since: Instant,
    outcome: &'static str,
    persistence: PersistenceHandle,
}

impl Pending {
    pub(in crate::actors) fn new(
        audit_id: &str,
        call: &Call,
        persistence: &PersistenceHandle,
    ) -> Self {
        Self {
            audit_id: audit_id.into(),
            traceparent: telemetry::traceparent(&call.span),
            since: Instant::now(),
            outcome: WITHDRAWN,
            persistence: persistence.clone(),
        }
    }

    pub(super) fn settle(mut self, outcome: &'static str) {
        self.outcome = outcome;
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let record = Record::settled(std::mem::take(&mut self.audit_id), self.outcome);
        self.persistence.audit_later(record);
    }
}

/// Gives an ending that no call was there for a span, in the trace of the call that left it `pending`.
pub(super) fn traced(ending: Decision, method: &str, pending: Option<&Pending>) -> Record {
    let span = tracing::info_span!(
        parent: None,
        "confirm",
        terminal.command.id = pending.map(|pending| &pending.audit_id),
        terminal.session.id = ending.session,
        confirm.method = method,
        confirm.decision = ending.outcome,
        confirm.late_ms = pending.map(|pending| pending.since.elapsed().as_millis() as i64),
    );
    let parent = pending.and_then(|pending| pending.traceparent.as_deref());
    telemetry::continue_trace(&span, parent, None);
    Record::from(Decision {
        id: crate::random::command_id(),
        during: pending.map(|pending| pending.audit_id.clone()),
        trace_id: telemetry::trace_id(&span),
        ..ending
    })
}
