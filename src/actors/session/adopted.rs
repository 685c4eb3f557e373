//! The actor of a pane that a person opened and let the agent use. The person's yes lasts as long as this server.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::time::Instant;
use tracing::Instrument;

use super::handle::{Caller, Message, Request, ScreenCapture};
use super::keys::Keystrokes;
use super::line::Line;
use super::result::Output;
use super::typing::special_keys;
use super::view::SessionView;
use super::wait::{Goal, WaitOptions};
use crate::actors::address::{Address, reply_later};
use crate::actors::runner::SimpleActor;
use crate::actors::services::Services;
use crate::approval::Call;
use crate::approval::proposal::{Proposal, ProposalKind};
use crate::background::blocking;
use crate::error::{Code, Result};
use crate::keeper::protocol::Screen;
use crate::output::Pattern;
use crate::store::ReportedStatus;
use crate::wezterm::{AdoptedPane, Capture};

const CAPTURE_NOTE: &str = "this is a screen capture of a person's pane: lines are cut at its width, text that scrolled far off is gone, and there is no cursor or exit code";

#[derive(Clone)]
pub(in crate::actors) struct Adoption {
    pub(in crate::actors) view: SessionView,
    pub(in crate::actors) pane: AdoptedPane,
    pub(in crate::actors) address: Address<Message>,
    pub(in crate::actors) services: Arc<Services>,
}

pub(in crate::actors) struct AdoptedActor {
    adoption: Adoption,
    line: Line,
    queue: VecDeque<(Keystrokes, Caller)>,
    is_typing: bool,
}

impl SimpleActor for AdoptedActor {
    type Message = Message;

    async fn handle(&mut self, message: Message) {
        match message {
            Message::Request(request) => self.on_request(request),
            Message::Typed(unfinished) => {
                self.is_typing = false;
                if let Some(text) = unfinished {
                    self.line.track(0, text);
                }
            }
            _ => {}
        }
        if !self.is_typing
            && let Some((keys, caller)) = self.queue.pop_front()
        {
            self.is_typing = true;
            let span = caller.call.span.clone();
            let preview = self.line.preview(0, keys.text(false));
            let earlier = self.line.preview(0, "").1;
            let typing = self
                .adoption
                .clone()
                .type_keys(keys, preview, earlier, caller);
            tokio::spawn(typing.instrument(span));
        }
    }
}

impl AdoptedActor {
    pub(in crate::actors) fn new(adoption: Adoption) -> Self {
        Self {
            adoption,
            line: Line::default(),
            queue: VecDeque::new(),
            is_typing: false,
        }
    }

    fn on_request(&mut self, request: Request) {
        let (adoption, pane) = (&self.adoption, self.adoption.pane.clone());
        match request {
            Request::Type(keys, caller) => self.queue.push_back((keys, caller)),
            Request::Wait(Goal::Read(reading), Caller { call, options, reply }) => {
                let grep = reading.grep.map(|(pattern, _)| pattern);
                reply_later(reply, read(pane, call, options, grep, String::new()));
            }
            Request::Wait(Goal::Screen, Caller { call, options, reply }) => {
                reply_later(reply, read(pane, call, options, None, String::new()));
            }
            Request::Run { caller, .. } | Request::Wait(_, caller) => drop(caller.reply.send(Err(Code::InvalidArgument.because(
                "this is a person's pane, where commands have no known start, end or exit code. Use send_input and read_output on it",
            )))),
            Request::Screen(reply) => reply_later(reply, async move {
                let Capture { text, listed } = pane.screen().await?;
                let screen = Screen { screen: text, rows: listed.size.rows, cols: listed.size.cols, cursor_row: listed.cursor_y, cursor_col: listed.cursor_x, ..Screen::default() };
                Ok(ScreenCapture { screen, status: ReportedStatus::Idle, note: Some(CAPTURE_NOTE.into()) })
            }),
            Request::Describe(reply) => drop(reply.send(Ok(adoption.view.clone()))),
            Request::Show(reply) => reply_later(reply, async move { pane.locate().await }),
            // The pane is let go of, and stays open.
            Request::Kill(reply) => {
                adoption.services.supervisor.leave(&adoption.view.info.id, &adoption.address, false);
                let _ = reply.send(Ok(()));
            }
            Request::Save(reply) => drop(reply.send(Ok(()))),
        }
    }
}

impl Adoption {
    async fn type_keys(
        self,
        keys: Keystrokes,
        preview: (String, String),
        earlier: String,
        caller: Caller,
    ) {
        let ((lines, unfinished), call, options) = (preview, caller.call, caller.options);
        let input = keys.text(false);
        let send = async {
            let text = format!("{lines}{unfinished}");
            let has_text = !text.trim().is_empty() || input.contains(|key: char| !key.is_control());
            // Nobody is asked about a pane that is gone.
            self.pane.locate().await?;
            let proposal = Proposal {
                kind: ProposalKind::PaneInput,
                is_secret: has_text,
                ..self.view.propose(text + &special_keys(input))?
            };
            let typed = self.services.authorizer.authorize(&call, proposal).await?;
            let before = self.pane.type_text(input).await?;
            if has_text {
                tokio::spawn(self.clone().record_shown(typed, earlier, before.clone()));
            }
            Ok(before.text)
        };
        let before = send.await;
        self.address
            .tell(Message::Typed(before.is_ok().then_some(unfinished)));
        let _ = caller.reply.send(match before {
            Ok(before) if options.is_asked() => read(self.pane, call, options, None, before).await,
            outcome => outcome.map(|_| Output::default()),
        });
    }
}

/// The newest text. The pattern is looked for below the lines that were there `before`.
async fn read(
    pane: AdoptedPane,
    call: Call,
    options: WaitOptions,
    grep: Option<Pattern>,
    before: String,
) -> Result<Output> {
    let until = if options.is_asked() {
        call.within(options.time)
    } else {
        Instant::now()
    };
    let watched = call
        .cancel
        .run_until_cancelled(pane.watch(options.pattern, before, until))
        .await;
    let (mut text, matched) =
        watched.unwrap_or_else(|| Err(Code::Declined.because("the call was cancelled")))?;
    if let Some(grep) = grep {
        text = blocking(move || Ok(grep.matching_lines(&text))).await?;
    }
    let omitted = text.ceil_char_boundary(text.len().saturating_sub(options.max_bytes));
    Ok(Output {
        stdout: text.split_off(omitted),
        omitted_bytes: omitted as u64,
        matched,
        note: Some(CAPTURE_NOTE.into()),
        ..Output::default()
    })
}
