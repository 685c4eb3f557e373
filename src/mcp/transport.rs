//! Standard input and output as an MCP transport.
//!
//! rmcp's own transport would leave a client waiting for ever: it does not answer a line that is
//! not JSON, or an overlong one whose id comes last, and answers an invalid request without its
//! id. The test below shows that. Its writer cannot be used alone either, since answers to bad
//! lines share the output, and `Delivery` has to know when each write ends.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::pin::Pin;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::call::delivery::Delivery;
use crate::text::excerpt;

/// Room for a command and its stdin at their limits, with every byte escaped.
const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_QUEUED_MESSAGES: usize = 64;
const READ_BYTES: usize = 64 * 1024;

type Input = BufReader<Pin<Box<dyn AsyncRead + Send>>>;
type Output = Pin<Box<dyn AsyncWrite + Send>>;

pub(crate) struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<Vec<u8>>,
}

impl Stdio {
    /// `ended` fires when the client has gone. The task ends when the last reply is written.
    pub(crate) fn open(ended: CancellationToken, delivery: Delivery) -> (Self, JoinHandle<()>) {
        let (received, incoming) = mpsc::channel(MAX_QUEUED_MESSAGES);
        let (outgoing, unsent) = mpsc::channel(MAX_QUEUED_MESSAGES);
        let (complaints, input_ended) = (outgoing.clone(), ended.clone());
        tokio::spawn(async move {
            let _ = read_all(
                BufReader::with_capacity(READ_BYTES, input()),
                received,
                complaints,
            )
            .await;
            input_ended.cancel();
        });
        let writer = tokio::spawn(async move {
            let _ = write_all(output(), unsent, delivery).await;
            ended.cancel();
        });
        (Self { incoming, outgoing }, writer)
    }
}

/// Node gives its children sockets.
fn as_socket(fd: BorrowedFd<'_>) -> Option<UnixStream> {
    let file = std::fs::File::from(fd.try_clone_to_owned().ok()?);
    file.metadata()
        .ok()
        .filter(|metadata| metadata.file_type().is_socket())?;
    let socket = std::os::unix::net::UnixStream::from(std::os::fd::OwnedFd::from(file));
    socket
        .set_nonblocking(true)
        .and_then(|()| UnixStream::from_std(socket))
        .ok()
}

/// Polls a pipe or socket directly. rmcp's `stdio()` goes through a thread for each read and write,
/// which was measured to make a `ping` about a sixth slower.
fn input() -> Pin<Box<dyn AsyncRead + Send>> {
    match (
        io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .and_then(pipe::Receiver::from_owned_fd),
        as_socket(io::stdin().as_fd()),
    ) {
        (Ok(pipe), _) => Box::pin(pipe),
        (_, Some(socket)) => Box::pin(socket),
        _ => Box::pin(tokio::io::stdin()),
    }
}

fn output() -> Output {
    match (
        io::stdout()
            .as_fd()
            .try_clone_to_owned()
            .and_then(pipe::Sender::from_owned_fd),
        as_socket(io::stdout().as_fd()),
    ) {
        (Ok(pipe), _) => Box::pin(pipe),
        (_, Some(socket)) => Box::pin(socket),
        _ => Box::pin(tokio::io::stdout()),
    }
}

async fn write_all(
    mut output: Output,
    mut unsent: mpsc::Receiver<Vec<u8>>,
    delivery: Delivery,
) -> io::Result<()> {
    while let Some(mut line) = unsent.recv().await {
        line.push(b'\n');
        delivery.set_writing(true);
        output.write_all(&line).await?;
        output.flush().await?;
        delivery.set_writing(false);
    }
    Ok(())
}

async fn read_all(
    mut input: Input,
    received: mpsc::Sender<ClientJsonRpcMessage>,
    complaints: mpsc::Sender<Vec<u8>>,
) -> io::Result<()> {
    let mut has_begun = false;
    loop {
        let mut line = Vec::new();
        if (&mut input)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .await?
            == 0
        {
            return Ok(());
        }
        let parsed = if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            let (start, end) = (
                line[..READ_BYTES].to_vec(),
                skip_line(&mut input, line).await?,
            );
            Err(complaint(
                id_near_an_end(&start, &end),
                ErrorCode::INVALID_REQUEST,
                "too_large: the message is over the limit of 16 MiB. Send less at a time",
            ))
        } else {
            parse(
                line.strip_prefix("\u{feff}".as_bytes())
                    .unwrap_or(&line)
                    .trim_ascii(),
            )
        };
        match parsed {
            // rmcp gives up on a connection that opens with a response.
            Ok(Some(message))
                if has_begun || matches!(message, ClientJsonRpcMessage::Request(_)) =>
            {
                has_begun = true;
                received
                    .send(message)
                    .await
                    .map_err(|_| io::ErrorKind::BrokenPipe)?;
            }
            Ok(_) => {}
            Err(complaint) => complaints
                .send(complaint)
                .await
                .map_err(|_| io::ErrorKind::BrokenPipe)?,
        }
    }
}

/// Reads to the end of an overlong line, and returns its last bytes.
async fn skip_line(input: &mut Input, mut line: Vec<u8>) -> io::Result<Vec<u8>> {
    loop {
        line.drain(..line.len().saturating_sub(READ_BYTES));
        if line.ends_with(b"\n")
            || input
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .await?
                == 0
        {
            return Ok(line);
        }
    }
}

/// Clients put the id before or after the parameters. Without it, they would wait for ever.
fn id_near_an_end(start: &[u8], end: &[u8]) -> Value {
    let find = |pattern: &str, text: &[u8]| {
        let found =
            regex::bytes::Regex::new(&pattern.replace("ID", r#""id"\s*:\s*(\d+|"[^"\\]*")"#))
                .ok()?
                .captures(text)?;
        serde_json::from_slice(&found[1]).ok()
    };
    find(r"^\s*\{[^{]*?ID", start)
        .or_else(|| find(r"ID[^}]*\}\s*$", end))
        .unwrap_or_default()
}

/// The error is the line to answer with. None is for what takes no answer.
fn parse(line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Vec<u8>> {
    if line.is_empty() {
        return Ok(None);
    }
    if let Ok(message) = serde_json::from_slice(line) {
        return Ok(Some(message));
    }
    let value: Value = serde_json::from_slice(line).map_err(|cause| {
        let message = format!(
            "the line is not JSON ({}). Send one JSON-RPC message a line",
            excerpt(&cause.to_string())
        );
        complaint(id_near_an_end(line, line), ErrorCode::PARSE_ERROR, &message)
    })?;
    let is_notification = value["method"].is_string() && value.get("id").is_none();
    if is_notification || value.get("result").or(value.get("error")).is_some() {
        return Ok(None);
    }
    let message = r#"this is not a valid request. Send one object with "jsonrpc": "2.0", an id, a method and that method's params"#;
    Err(complaint(
        value.get("id").cloned().unwrap_or_default(),
        ErrorCode::INVALID_REQUEST,
        message,
    ))
}

fn complaint(id: Value, code: ErrorCode, message: &str) -> Vec<u8> {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
        .to_string()
        .into_bytes()
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (line, outgoing) = (serde_json::to_vec(&message), self.outgoing.clone());
        async move {
            outgoing
                .send(line?)
                .await
                .map_err(|_| io::ErrorKind::BrokenPipe.into())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rmcp::transport::async_rw::AsyncRwTransport;

    use super::*;

    /// When this fails, see whether rmcp's transport can replace this one.
    #[tokio::test]
    async fn rmcp_alone_does_not_answer_a_bad_line_with_its_id() {
        let padding = "x".repeat(MAX_LINE_BYTES as usize);
        let overlong =
            format!(r#"{{"method":"ping","params":{{"a":"{padding}"}},"jsonrpc":"2.0","id":903}}"#);
        for (line, answers) in [
            (r#"{"jsonrpc":"2.0","id":903,"method":"ping""#, 0),
            (&overlong, 0),
            (r#"{"id":903}"#, 1),
        ] {
            let (output, mut client) = tokio::io::duplex(READ_BYTES);
            let input = io::Cursor::new(format!("{line}\n"));
            let mut transport = AsyncRwTransport::new_server(input, output);
            assert!(transport.receive().await.is_none());
            drop(transport);
            let mut written = String::new();
            client.read_to_string(&mut written).await.unwrap();
            assert_eq!(
                (written.lines().count(), written.contains("903")),
                (answers, false)
            );
        }
    }
}
