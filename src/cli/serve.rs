//! `mcp-wezterm`: the MCP server.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceExt;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::setup::{Outcome, Setup, termination};
use crate::actors::{self, Services};
use crate::clock::patience;
use crate::error::{Code, Result};
use crate::mcp::{Server, Stdio};

/// After the end of input, for calls that are nearly done.
const LAST_CALLS_TIME: Duration = Duration::from_millis(300);
/// Enough for a busy disk, and over before a client loses patience with its server.
const SAVE_TIME: Duration = Duration::from_millis(1200);

pub(super) fn run(setup: &Setup) -> Outcome {
    let config = setup.config()?;
    if io::stdin().is_terminal() {
        let hint = "mcp-wezterm is waiting for an MCP client on standard input. `mcp-wezterm init` sets one up; Ctrl-C ends this.";
        writeln!(io::stderr(), "{hint}")?;
    }
    setup.traced(async {
        let signal = termination()?;
        let (services, supervisor) = actors::start(config, setup.state.clone(), setup.home.clone()).await?;
        let client_gone = CancellationToken::new();
        let (transport, writer) = Stdio::open(client_gone.clone(), services.delivery.clone());
        // A task of its own, never dropped: that would cancel the open calls, and so stop their commands.
        tokio::spawn(serve(Server::new(Arc::clone(&services)), transport, client_gone.clone()));
        services.wezterm.keep_tabs(setup.state.clone(), setup.home.clone());
        let early = services.supervisor.clone();
        tokio::spawn(async move { early.reconcile().await.map_err(|error| tracing::warn!("{error}")) });
        tokio::select! {
            () = client_gone.cancelled() => drop(timeout(LAST_CALLS_TIME, writer).await),
            _ = signal => {}
            _ = supervisor => return Err(Code::Internal.because("the supervisor failed. Sessions go on; start the server again").into()),
        }
        match timeout(patience(SAVE_TIME), save(&services)).await {
            Ok(Ok(())) => {}
            _ => tracing::warn!("the cursors could not be saved, so the next server may repeat some output"),
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Each try waits a while for the lock, which another server may hold for longer on a busy disk.
async fn save(services: &Services) -> Result<()> {
    loop {
        match services.supervisor.save().await {
            Err(error) if error.code == Code::Busy => {}
            outcome => return outcome,
        }
    }
}

async fn serve(server: Server, transport: Stdio, client_gone: CancellationToken) {
    match server.serve(transport).await {
        Ok(service) => drop(service.waiting().await),
        Err(cause) if !client_gone.is_cancelled() => {
            tracing::error!("the client could not be served: {cause}")
        }
        Err(_) => {}
    }
    client_gone.cancel();
}
