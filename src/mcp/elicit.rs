//! Asking the person through the MCP client, in both forms that the protocol has had.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, CancelledNotificationParam, ClientResult, ElicitRequest, InputRequest,
    InputRequiredResult, ProtocolVersion, RequestId,
};
use rmcp::service::{Peer, PeerRequestOptions, RequestContext};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::approval::{Answer, INTERACTIVE, Prompt};
use crate::approval::{AskingClient, Elicitation};

const FIELD: &str = "decision";

pub(super) fn support(
    request: &CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Elicitation {
    let declared = context
        .client_capabilities()
        .and_then(|capabilities| capabilities.elicitation);
    if declared.is_none_or(|modes| modes.form.is_none() && modes.url.is_some()) {
        return Elicitation::Unsupported;
    }
    // Revisions are dates, so their text sorts as they do.
    if context
        .protocol_version()
        .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
    {
        let answer = request
            .input_responses
            .as_ref()
            .and_then(|responses| responses.get(FIELD))
            .map(answer);
        return Elicitation::Retry {
            brought: request.request_state.clone().zip(answer),
            question: Arc::default(),
        };
    }
    Elicitation::Request(Arc::new(context.peer.clone()))
}

impl AskingClient for Peer<RoleServer> {
    fn ask(&self, prompt: Arc<Prompt>) -> BoxFuture<'static, Answer> {
        Box::pin(ask(self.clone(), prompt))
    }
}

/// The result that carries the question, if the call ended in one.
pub(super) fn input_required(elicitation: &Elicitation) -> Option<InputRequiredResult> {
    let Elicitation::Retry { question, .. } = elicitation else {
        return None;
    };
    let (id, prompt) = question.get()?;
    let requests = [(FIELD.to_owned(), InputRequest::Elicitation(form(prompt)?))];
    Some(InputRequiredResult::new(
        Some(requests.into()),
        Some(id.clone()),
    ))
}

/// A client may show only the first three lines of the message, but it shows the field apart from
/// that. So the message starts with a summary, and the field says what a yes grants.
fn form(prompt: &Prompt) -> Option<ElicitRequest> {
    let mut choices = vec!["deny", "once"];
    let mut title = String::from("Allow it?");
    choices.extend(prompt.offers_always().then_some("always"));
    choices.extend(prompt.can_remember.then_some("remember"));
    title.extend(prompt.answers_in_brief().map(|brief| format!(" ({brief})")));
    let explain = |(label, grant): (&str, String)| format!("{}: {grant}", label.to_lowercase());
    let mut description = prompt.answers().map(explain).collect::<Vec<_>>().join("; ");
    if prompt.interactive {
        description = format!("If you allow it, {INTERACTIVE}. {description}");
    }
    let field = json!({
        "type": "string",
        "title": title,
        "description": description,
        "enum": choices,
        "default": "deny",
    });
    let schema = json!({ "type": "object", "properties": { FIELD: field }, "required": [FIELD] });
    let message = format!("{}\n\n{}", prompt.summary(), prompt.render());
    let parameters = json!({ "mode": "form", "message": message, "requestedSchema": schema });
    serde_json::from_value(parameters)
        .ok()
        .map(ElicitRequest::new)
}

/// Anything but a clear yes is a no.
fn answer(result: &Value) -> Answer {
    match (result["action"].as_str(), result["content"][FIELD].as_str()) {
        (Some("accept"), Some("once")) => Answer::Once,
        (Some("accept"), Some("always")) => Answer::Always,
        (Some("accept"), Some("remember")) => Answer::Remember,
        _ => Answer::Deny,
    }
}

/// Tells the client to take the question down when it is dropped unanswered.
struct Withdrawal(Option<(Peer<RoleServer>, RequestId)>);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        if let (Some((peer, id)), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            let notice = CancelledNotificationParam::new(
                Some(id),
                Some("the question was withdrawn".into()),
            );
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}

async fn ask(peer: Peer<RoleServer>, prompt: Arc<Prompt>) -> Answer {
    let failed = |cause: &dyn std::fmt::Display| {
        Answer::Unavailable(format!(
            "the client could not show the question ({}); CONFIRM_METHOD: zenity uses a dialog instead",
            crate::text::excerpt(&cause.to_string())
        ))
    };
    let Some(request) = form(&prompt) else {
        return failed(&"it could not be encoded");
    };
    let pending = match peer
        .send_cancellable_request(request.into(), PeerRequestOptions::no_options())
        .await
    {
        Ok(pending) => pending,
        Err(cause) => return failed(&cause),
    };
    let mut withdrawal = Withdrawal(Some((peer, pending.id.clone())));
    let response = pending.await_response().await;
    withdrawal.0 = None;
    match response {
        Ok(ClientResult::ElicitResult(result)) => answer(&json!(result)),
        Ok(_) => Answer::Deny,
        Err(cause) => failed(&cause),
    }
}
