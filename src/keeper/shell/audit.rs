//! A session's own audit records: input to its programs, takeovers, and the closing of its tab.

use std::time::Instant;

use super::clients::ClientId;
use super::prompt::Stage;
use super::state::Session;
use super::transcript::{is_one_line, is_signal, spelt};
use crate::keeper::protocol::Typist;
use crate::keeper::records;
use crate::output::{asks_for_value, page, shows_password_prompt};
use crate::store::Stream;
use crate::store::audit::{self, Decision, MAX_COMMAND_CHARS, TAB_CLOSED, WITHHELD};
use crate::text::clip;

/// How much of the output that follows held input is searched for a password prompt, from each end.
const SEARCHED_BYTES: u64 = 64 * 1024;

const BY_PANE: &str = "pane";

impl Session {
    fn act(&self, action: &str, by: &str) -> Decision {
        let about = &self.status_file.content.about;
        Decision {
            cwd: self.status.cwd.clone(),
            ..records::act(about, self.status.current(), action, by)
        }
    }

    /// That the person types, and never what.
    pub(super) fn record_takeover(&mut self, client: ClientId) {
        // `attach` records its own.
        if self.clients.is_pane(client) && self.transcript.saw_person(Instant::now()) {
            records::write(&self.shell.spec, self.act("takeover", BY_PANE));
        }
    }

    pub(super) fn record_closed_tab(&mut self) {
        if self.protocol.stage() != Stage::Ended && !self.status.killed {
            records::write(&self.shell.spec, self.act(TAB_CLOSED, BY_PANE));
        }
    }

    /// To be called before `input` reaches the program.
    pub(super) fn record_input(&mut self, input: &str, typist: Typist) {
        self.transcript.saw_agent();
        // Input to the person's own program has been judged, and has its record from that.
        if input.is_empty()
            || self
                .status
                .current()
                .is_none_or(|run| run.command.is_none())
        {
            return;
        }
        let is_password = self.asks_for_password() && !is_signal(input);
        if self.transcript.continues_password(input, is_password) {
            return;
        }
        let text = clip(input, 2 * MAX_COMMAND_CHARS).replace('\r', "\n");
        let masked = self.terminal.capture.finder.mask_known(&text);
        let program = self.status.foreground.as_deref().unwrap_or("a program");
        let record = Decision {
            client: typist.client,
            tool: typist.tool,
            trace_id: typist.trace_id,
            command: audit::command_text(&spelt(&masked), is_password),
            verdict: "allow".into(),
            rule: format!("input to {program}"),
            ..self.act("input", "policy")
        };
        let is_asked_for = self.status.waiting.is_some() && is_one_line(input);
        if is_password || is_asked_for || is_signal(input) {
            records::write(&self.shell.spec, record);
        } else if self.transcript.is_full() {
            let command = WITHHELD.into();
            records::write(&self.shell.spec, Decision { command, ..record });
        } else {
            let log_end = self.flush_log();
            self.transcript.hold(record, log_end);
        }
    }

    /// Some programs read a password key by key, to show stars for it, and ssh relays every key,
    /// so the prompt counts too. Without echo any prompt for a value does, since its words may be in any language.
    fn asks_for_password(&self) -> bool {
        let line = self.terminal.capture.cleaner.line();
        let (_, echoes) = self.terminal.line_mode();
        let is_prompt = shows_password_prompt(line, "") || (!echoes && asks_for_value(line));
        self.status.secret
            || self.terminal.hides_input()
            || (self.terminal.full_screen.is_none() && is_prompt)
    }

    /// `is_taken` is whether the program itself, and no relay such as ssh, has read all input.
    pub(super) fn follow_held_input(&mut self, is_waiting: bool, is_taken: bool) {
        if !self.transcript.is_holding() {
            return;
        }
        let is_taken = is_taken && !self.keys.has_held_input();
        let is_over = (self.transcript).follow(self.status.secret, is_taken, Instant::now());
        if is_waiting || is_over {
            self.record_held_input();
        }
    }

    pub(super) fn record_held_input(&mut self) {
        if !self.transcript.is_holding() {
            return;
        }
        let (released, end) = (self.transcript.release(), self.flush_log());
        let typed = released.records.iter().map(|record| &*record.command);
        let typed = typed.collect::<String>();
        let has_no_prompt = |start: u64| {
            let log = self.shell.spec.folder.reader(Stream::Stdout);
            let range = start..end.min(start + SEARCHED_BYTES);
            log.and_then(|log| page(&log, range, SEARCHED_BYTES as usize))
                .is_ok_and(|page| !shows_password_prompt(&page.text, &typed))
        };
        let tail = end.saturating_sub(SEARCHED_BYTES);
        let is_safe = !released.saw_password_prompt
            && has_no_prompt(released.from)
            && (tail <= released.from || has_no_prompt(tail))
            && !shows_password_prompt(self.terminal.capture.cleaner.line(), &typed);
        for mut record in released.records {
            if !is_safe {
                record.command = WITHHELD.into();
            }
            records::write(&self.shell.spec, record);
        }
    }
}
