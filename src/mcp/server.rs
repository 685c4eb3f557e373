//! What rmcp calls: the list of tools, and one call from its request to its result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, InitializeRequestParams,
    InitializeResult, JsonObject, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::{Instrument, Span, field};

use super::{arguments, elicit, instructions, render, schema};
use crate::actors::Services;
use crate::approval::Call;
use crate::clock::patience;
use crate::error::{Code, Result};
use crate::telemetry::{self, metrics};
use crate::text::{excerpt, nearest};
use crate::tools::TOOLS;
use crate::tools::tool::{Effect, Entry};

const PROGRESS_TIME: Duration = Duration::from_secs(1);
/// Waits end this much before `MAX_WAIT_S`, so that the reply is out by then.
const REPLY_TIME: Duration = Duration::from_millis(50);
/// For a call that is stuck past its deadline, as on a stopped keeper or a disk that does not answer.
const LAST_RESORT: Duration = Duration::from_secs(1);

/// An open call takes one permit, and another for each [`BYTES_PER_PERMIT`] of its arguments.
const MAX_OPEN_CALL_PERMITS: usize = 4096;
const BYTES_PER_PERMIT: usize = 4096;
/// These bypass that limit, so that an agent can always end what it has started.
const UNLIMITED_TOOLS: [&str; 2] = ["kill_session", "list_sessions"];

pub(crate) struct Server {
    services: Arc<Services>,
    open_calls: Semaphore,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(
                env!("CARGO_PKG_NAME"),
                env!("CARGO_PKG_VERSION"),
            ))
            .with_instructions(instructions::instructions(&self.services.config))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        self.announce(&request.client_info.name).await;
        self.negotiate_initialize(&request)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        // The newest protocol has no `initialize`.
        if let Some(client) = context.client_info() {
            self.announce(&client.name).await;
        }
        Ok(ListToolsResult::with_all_items(schema::describe_all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let began = Instant::now();
        #[cfg(feature = "test-hooks")]
        if let Some(actor) = request.name.strip_prefix("test/fail/") {
            let failed = self.services.fail(actor).await;
            return Ok(render::result(failed.map(|()| serde_json::json!({ "ok": true }))).into());
        }
        let mut tools = TOOLS.iter().zip(&*schema::INPUTS);
        let (tool, input) = tools
            .find(|(tool, _)| tool.name == request.name)
            .ok_or_else(|| unknown_tool(&request.name))?;
        let span = call_span(tool, &context);
        let call = Call {
            tool: tool.name,
            client: context.client_info().map(|client| excerpt(&client.name)),
            deadline: began + self.services.config.max_wait.saturating_sub(REPLY_TIME),
            asks_until: None,
            cancel: context.ct.clone(),
            elicitation: Some(elicit::support(&request, &context)),
            span: span.clone(),
        };
        let outcome = tokio::select! {
            biased;
            outcome = self.serve(tool, input, request, &call).instrument(span.clone()) => outcome,
            never = report_progress(&context, began) => never,
        };
        let question = call.elicitation.as_ref().and_then(elicit::input_required);
        let failure = outcome
            .as_ref()
            .err()
            .filter(|_| question.is_none())
            .map(|error| error.code.as_str());
        if let Some(code) = failure {
            span.record("error.type", code)
                .record("otel.status_code", "ERROR");
        }
        span.in_scope(|| {
            tracing::info!(
                tool = tool.name,
                outcome = failure.unwrap_or("ok"),
                "call ended"
            )
        });
        metrics::call(tool.name, began.elapsed(), failure);
        Ok(question.map_or_else(|| render::result(outcome).into(), Into::into))
    }
}

impl Server {
    pub(crate) fn new(services: Arc<Services>) -> Self {
        telemetry::hold_spans();
        Self {
            services,
            open_calls: Semaphore::new(MAX_OPEN_CALL_PERMITS),
        }
    }

    /// Puts the agent on the person's list before its first call, unless the disk is stuck.
    async fn announce(&self, client: &str) {
        let _ = timeout(
            patience(LAST_RESORT),
            self.services.agent.arrive(Some(&excerpt(client))),
        )
        .await;
    }

    /// Always answers: rmcp would send nothing after a panic.
    async fn serve(
        &self,
        tool: &Entry,
        input: &JsonObject,
        request: CallToolRequestParams,
        call: &Call,
    ) -> Result<Value> {
        let arguments = arguments::decode(tool.name, input, request.arguments.unwrap_or_default())?;
        let needed = 1 + arguments::text_bytes(&arguments) / BYTES_PER_PERMIT;
        let permits = self.open_calls.try_acquire_many(needed as u32);
        if permits.is_err() && !UNLIMITED_TOOLS.contains(&tool.name) {
            return Err(Code::LimitReached.because("too many calls, or too large ones, are open at once, so this one did nothing. Repeat it when some have ended"));
        }
        let work = async {
            let only_reads = tool.effect == Effect::Reads;
            self.services.supervisor.admit(call, only_reads).await?;
            (tool.call)(&self.services, call, arguments).await
        };
        let work = AssertUnwindSafe(work).catch_unwind();
        match timeout_at(call.deadline + patience(LAST_RESORT), work).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(Code::Internal.because("the call hit a bug, which the server's log describes. Sessions are unharmed")),
            Err(_) => Err(Code::Internal.because("the call did not end within MAX_WAIT_S; a keeper, WezTerm or the disk is slow or stopped. What it started may go on: check with list_sessions before repeating it")),
        }
    }
}

fn unknown_tool(name: &str) -> ErrorData {
    let names: Vec<_> = TOOLS.iter().map(|tool| tool.name).collect();
    let near = nearest(&excerpt(name), &names).unwrap_or_default();
    ErrorData::invalid_params(
        format!(
            "there is no tool `{}`; the nearest is `{near}`",
            excerpt(name)
        ),
        None,
    )
}

/// A root span, named by the MCP semantic conventions.
fn call_span(tool: &Entry, context: &RequestContext<RoleServer>) -> Span {
    let span = tracing::info_span!(
        parent: None,
        "tools/call",
        otel.name = %format_args!("tools/call {}", tool.name),
        otel.kind = "server",
        otel.status_code = field::Empty,
        mcp.method.name = "tools/call",
        gen_ai.tool.name = tool.name,
        gen_ai.operation.name = "execute_tool",
        jsonrpc.request.id = %context.id,
        mcp.protocol.version = context.protocol_version().map(field::display),
        network.transport = "pipe",
        "error.type" = field::Empty,
        terminal.session.id = field::Empty,
        terminal.command.id = field::Empty,
    );
    telemetry::continue_trace(
        &span,
        context.meta.get_traceparent(),
        context.meta.get_tracestate(),
    );
    span
}

/// Never returns.
async fn report_progress<T>(context: &RequestContext<RoleServer>, began: Instant) -> T {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    loop {
        tokio::time::sleep(PROGRESS_TIME).await;
        let seconds = began.elapsed().as_secs();
        let progress = ProgressNotificationParam::new(token.clone(), seconds as f64)
            .with_message(format!("waiting for {seconds} s"));
        // A failed notification does not fail the call.
        let _ = context.peer.notify_progress(progress).await;
    }
}
