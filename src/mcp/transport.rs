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
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::lines::{self, Line, Parsed};
use super::outbox::{Outbox, Queued};
use crate::actors::delivery::Delivery;

/// Room for a command and its stdin at their limits, with every byte escaped.
const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_QUEUED_MESSAGES: usize = 1;
const READ_BYTES: usize = 64 * 1024;

type Input = BufReader<Pin<Box<dyn AsyncRead + Send>>>;
type Output = Pin<Box<dyn AsyncWrite + Send>>;

pub(crate) struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outbox: Outbox,
}

impl Stdio {
    /// `ended` fires when the client has gone. The task ends when the last reply is written.
    pub(crate) fn open(ended: CancellationToken, delivery: Delivery) -> (Self, JoinHandle<()>) {
        let (received, incoming) = mpsc::channel(MAX_QUEUED_MESSAGES);
        let (outbox, unsent) = Outbox::new(delivery.clone());
        let (complaints, input_ended, backlog) = (outbox.clone(), ended.clone(), delivery.clone());
        tokio::spawn(async move {
            let _ = read_all(
                BufReader::with_capacity(READ_BYTES, input()),
                received,
                complaints,
                backlog,
            )
            .await;
            input_ended.cancel();
        });
        let writer = tokio::spawn(async move {
            let _ = write_all(output(), unsent, delivery).await;
            ended.cancel();
        });
        (Self { incoming, outbox }, writer)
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
    mut unsent: mpsc::UnboundedReceiver<Queued>,
    delivery: Delivery,
) -> io::Result<()> {
    while let Some((line, _share)) = unsent.recv().await {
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
    outbox: Outbox,
    delivery: Delivery,
) -> io::Result<()> {
    let mut has_begun = false;
    while let Some(line) = read_line(&mut input).await? {
        for message in open(line, &outbox)? {
            // rmcp gives up on a connection that opens with a response.
            has_begun |= matches!(message, ClientJsonRpcMessage::Request(_));
            if let Some(id) = cancelled(&message) {
                outbox.settle(id, None)?;
            }
            if has_begun {
                let sent = received.send(message).await;
                sent.map_err(|_| io::ErrorKind::BrokenPipe)?;
            }
        }
        delivery.room_for_requests().await;
    }
    Ok(())
}

async fn read_line(input: &mut Input) -> io::Result<Option<Line>> {
    let mut line = Vec::new();
    if input
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await?
        == 0
    {
        return Ok(None);
    }
    if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
        let start = line[..READ_BYTES].to_vec();
        let refusal = lines::overlong(&start, &skip_line(input, line).await?);
        return Ok(Some(Line::One(Parsed::Refused(refusal))));
    }
    if line.len() <= READ_BYTES {
        return Ok(Some(lines::parse(&line)));
    }
    Ok(Some(spawn_blocking(move || lines::parse(&line)).await?))
}

/// Answers what is refused, and returns the rest.
fn open(line: Line, outbox: &Outbox) -> io::Result<Vec<ClientJsonRpcMessage>> {
    let (all, is_batch) = match line {
        Line::One(one) => (vec![one], false),
        Line::Batch(all) => (all, true),
    };
    let (mut messages, mut answers) = (Vec::new(), Vec::new());
    for parsed in all {
        match parsed {
            Parsed::Message(message) => messages.push(*message),
            Parsed::Refused(answer) => answers.push(answer.to_string().into_bytes()),
            Parsed::Nothing => {}
        }
    }
    let id_of = |message: &ClientJsonRpcMessage| match message {
        ClientJsonRpcMessage::Request(request) => Some(request.id.clone()),
        _ => None,
    };
    if is_batch {
        outbox.begin_batch(messages.iter().filter_map(id_of).collect(), answers)?;
    } else if let Some(answer) = answers.pop() {
        outbox.send(answer)?;
    }
    Ok(messages)
}

fn cancelled(message: &ClientJsonRpcMessage) -> Option<&RequestId> {
    let ClientJsonRpcMessage::Notification(sent) = message else {
        return None;
    };
    match &sent.notification {
        ClientNotification::CancelledNotification(cancel) => cancel.params.request_id.as_ref(),
        _ => None,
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

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let line = serde_json::to_vec(&message).map_err(io::Error::from);
        std::future::ready(line.and_then(|line| match answered {
            Some(id) => self.outbox.settle(id, Some(line)),
            None => self.outbox.send(line),
        }))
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
