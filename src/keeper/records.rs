//! The audit records of what only a keeper sees. None of them holds anything up if it cannot be written.

use super::protocol::Spec;
use crate::store::audit::{self, Decision, LINK_DROPPED, Record};
use crate::store::{Run, SessionInfo, Status};

pub(super) fn write(spec: &Spec, record: impl Into<Record>) {
    let _ = audit::append_act(&spec.disk.state, record, false);
}

/// Something that happened to `session`, while `run` was its command.
pub(super) fn act(session: &SessionInfo, run: Option<&Run>, action: &str, by: &str) -> Decision {
    let traceparent = run.and_then(|run| run.label.traceparent.as_deref());
    Decision {
        during: run.and_then(|run| run.label.audit_id.clone()),
        trace_id: traceparent.and_then(|it| Some(it.split('-').nth(1)?.into())),
        ..Decision::act_on(session, action, by)
    }
}

/// `run` is the command that was cut off, if there was one.
pub(super) fn dropped_link(spec: &Spec, session: &SessionInfo, run: Option<&Run>) {
    write(spec, act(session, run, LINK_DROPPED, "nobody"));
}

/// For a command that has ended with no server there to record it.
pub(super) fn exit(spec: &Spec, status: &Status) {
    if let Some(record) = status.run.as_ref().and_then(Record::exit) {
        write(spec, record);
    }
}
