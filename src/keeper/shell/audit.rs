//! A session's own audit records: input to its programs, takeovers, and the closing of its tab.

use std::ops::Range;
use std::time::Instant;

use super::clients::ClientId;
use super::front::Front;
use super::prompt::Stage;
use super::proof::{Reader, Sight};
use super::state::Session;
use super::terminal::Mode;
use super::transcript::{Entry, Progress};
use crate::keeper::protocol::Typist;
use crate::keeper::records;
use crate::output::{Token, lines_with};
use crate::store::Stream;
use crate::store::audit::{self, Decision, Record, TAB_CLOSED};
use crate::sys::waiting::Reading;

/// Past this many hidden texts in one input, all output since counts as their echo.
const MAX_SEARCHED_TEXTS: usize = 64;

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

    /// To be called before `presses` reach the program.
    pub(super) fn record_input(&mut self, presses: &str, typist: Typist) {
        self.transcript.saw_agent();
        if presses.is_empty() {
            return;
        }
        let (act, log_end) = (self.act("input", "policy"), self.flush_log());
        let is_waiting = self.status.waiting.is_some();
        let Some(text) = (self.transcript).expect(presses, &act.id, log_end, is_waiting) else {
            return;
        };
        let program = self.status.foreground.as_deref().unwrap_or("a program");
        let record = Decision {
            client: typist.client,
            tool: typist.tool,
            trace_id: typist.trace_id,
            command: audit::command_text(&text, false),
            verdict: "allow".into(),
            rule: format!("input to {program}"),
            ..act
        };
        records::write(&self.shell.spec, record);
        self.follow_input(Progress::Working);
    }

    /// To be called just before the agent's `press` is written.
    pub(super) fn follow_agents_press(&mut self, press: &[u8]) {
        let press = String::from_utf8_lossy(press);
        let (reader, sight) = (self.reader(&press), self.sight());
        self.transcript.agent_pressed(&press, reader, &sight);
        self.follow_input(Progress::Working);
    }

    /// The same for the person's. Only the agent's commands are kept for `show`.
    pub(super) fn follow_persons_keys(&mut self, keys: &[u8]) {
        let is_agents = (self.status.current()).is_some_and(|run| run.command.is_some());
        if is_agents && self.protocol.stage() == Stage::Running {
            let (keys, log_end) = (String::from_utf8_lossy(keys), self.flush_log());
            let (reader, sight) = (self.reader(&keys), self.sight());
            (self.transcript).person_pressed(&keys, reader, &sight, log_end);
            self.follow_input(Progress::Working);
        }
    }

    fn reader(&self, press: &str) -> Reader {
        // Before the look at the program: if it reads after this, it has dealt with all earlier input.
        let is_next = !self.terminal.has_unread_input();
        let front = match self.shell.is_remote() {
            true => Front::remote(),
            false => Front::find(self.shell.pid, &self.terminal, false),
        };
        let (mode, (by_line, echoes)) = (self.terminal.mode(), self.terminal.line_mode());
        // A program that reads key by key may want no more than one.
        let is_one_read = by_line || press.trim_end_matches('\r').chars().count() <= 1;
        match front.reading {
            _ if by_line && !echoes => Reader::Hiding,
            _ if echoes && !(is_next && is_one_read) => Reader::Busy,
            Reading::No if echoes || front.is_relayed => Reader::Busy,
            Reading::Blocked if echoes => Reader::Echoing,
            Reading::Blocked if front.is_relayed && is_next => Reader::Editor,
            _ if !echoes && !front.is_relayed && mode == Mode::Keys => Reader::Editor,
            _ => Reader::Unseen,
        }
    }

    fn sight(&self) -> Sight {
        let emulator = &self.terminal.emulator;
        let (row, line) = emulator.line_to_cursor();
        Sight {
            line,
            row,
            is_last_row: emulator.is_in_last_row(),
            is_full_screen: emulator.is_full_screen(),
            takes_pastes: emulator.brackets_pastes(),
            newlines: self.transcript.newlines(),
        }
    }

    /// Shows a program's output, and looks at the screen wherever the echo of some input may end.
    pub(super) fn show_and_watch(&mut self, token: Token<'_>) {
        let (Token::Text(mut text), false) = (token, self.transcript.is_empty()) else {
            return self.terminal.show(token);
        };
        let mut ends = self.transcript.last_bytes();
        while !text.is_empty() {
            let is_end = |at: &usize| {
                let ends_word = text.get(at + 1).is_none_or(|next| *next <= b' ');
                (ends.iter()).any(|(byte, is_short)| *byte == text[*at] && (ends_word || *is_short))
            };
            let end = (0..text.len()).find(is_end);
            let piece;
            (piece, text) = text.split_at(end.map_or(text.len(), |at| at + 1));
            self.terminal.show(Token::Text(piece));
            self.transcript.saw_output(piece);
            if end.is_some() {
                let is_whole = text.first().is_none_or(u8::is_ascii_control);
                self.transcript.look(&self.sight(), is_whole);
                ends = self.transcript.last_bytes();
            }
        }
    }

    /// Adds to records the text that has been shown, and notes for `show` where the log has other input.
    pub(super) fn follow_input(&mut self, progress: Progress) {
        if self.transcript.is_empty() {
            return;
        }
        let finder = self.terminal.capture.finder.clone();
        (self.transcript).close_left_line(|text| finder.lock().known_secrets().may_go_on(text));
        let (changed, settled) = self.transcript.settle(progress);
        for (id, text) in changed {
            let command = audit::command_text(&finder.mask_known(&text), false);
            records::write(&self.shell.spec, Record::Shown { id, command });
        }
        let echoes: Vec<_> = settled.iter().flat_map(|it| self.echoes_of(it)).collect();
        if let Some(run) = &mut self.status.run {
            echoes.into_iter().for_each(|echo| run.echoes.add(echo));
            run.echoes.unknown_from = self.transcript.unsettled_from();
        }
    }

    /// The parts of the log that may have the hidden text of `entry`.
    fn echoes_of(&mut self, entry: &Entry) -> Vec<Range<u64>> {
        let hidden = entry.typed.hidden_echoes();
        if hidden.as_ref().is_some_and(Vec::is_empty) {
            return Vec::new();
        }
        let since = entry.from..self.flush_log();
        let search = || {
            let log = self.shell.spec.folder.reader(Stream::Stdout).ok()?;
            let mut all = Vec::new();
            for (text, is_echoed) in hidden.filter(|it| it.len() <= MAX_SEARCHED_TEXTS)? {
                let lines = lines_with(&log, since.clone(), text).ok()?;
                // Other output has cut the echo in two.
                if is_echoed && lines.is_empty() {
                    return None;
                }
                all.extend(lines);
            }
            Some(all)
        };
        search().unwrap_or_else(|| vec![since.clone()])
    }
}
