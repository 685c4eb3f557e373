//! Following input to a program until it is clear what of it the audit log may have. A record is
//! written at once with its text hidden, and gets each text for which a [`Proof`] comes.

use std::time::{Duration, Instant};

use super::proof::{Proof, Reader, Sight, before_echo};
use super::spelling::{Stroke, strokes};
use super::typed::{Text, Typed, Verdict};
use crate::output::names_secret;

/// Past this many, the oldest is settled as it stands.
const MAX_ENTRIES: usize = 64;
/// An echo is looked for in this much output after the latest input.
const MAX_WATCHED_BYTES: usize = 256 * 1024;
/// And with this much work, in characters of the screen and texts that they are compared with.
const MAX_WORK: usize = 1 << 20;
/// A program may answer a text as short as this before its Enter, right behind the echo.
const SHORT_BYTES: usize = 32;
/// A person who types again after this long has taken over anew.
const TAKEOVER_TIME: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Transcript {
    entries: Vec<Entry>,
    newlines: u64,
    bytes_to_watch: usize,
    work_left: usize,
    /// The line ends, the row and the line's length at the last echo, which proves only one text.
    last_echo: Option<(u64, usize, usize)>,
    last_prompt: String,
    person_typed_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Entry {
    /// The id of its record, and the text that this has. None for the person's typing.
    record: Option<(String, String)>,
    pub(super) typed: Typed,
    /// Where the log ended when it was begun.
    pub(super) from: u64,
    /// How much of it has not been written to the terminal yet.
    unwritten: usize,
    /// Whether its last line is unfinished. More pieces get no records of their own: their number would
    /// give a password's length away, and a secret can only be masked whole.
    is_open: bool,
    /// Whether later text has been shown, and so any echo of this has come.
    is_passed: bool,
}

/// How far the program has got with its input.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Progress {
    Working,
    /// It seems to wait, but an echo may be on its way.
    Waiting,
    /// It is on this machine, has read everything, and waits.
    Done,
    Ended,
}

impl Entry {
    fn is_complete(&self) -> bool {
        !self.is_open && self.unwritten == 0
    }

    fn give_up(&mut self) {
        let pending = self.typed.texts_mut().filter(|it| it.is_pending());
        pending.for_each(|it| it.verdict = Verdict::Hidden);
    }
}

impl Transcript {
    /// Whether these keys of the person's are the first of a takeover.
    pub(super) fn saw_person(&mut self, now: Instant) -> bool {
        let last = self.person_typed_at.replace(now);
        last.is_none_or(|last| now - last >= TAKEOVER_TIME)
    }

    pub(super) fn saw_agent(&mut self) {
        self.person_typed_at = None;
    }

    /// Takes the agent's `presses`, before they are written. Returns the text for a new record with this `id`,
    /// unless they go on with an earlier one.
    pub(super) fn expect(
        &mut self,
        presses: &str,
        id: &str,
        log_end: u64,
        is_waiting: bool,
    ) -> Option<String> {
        let entry = self.entry(true, presses, log_end, is_waiting);
        entry.unwritten += presses.len();
        entry.record.is_none().then(|| {
            let text = Typed::unproven(presses);
            entry.record = Some((id.into(), text.clone()));
            text
        })
    }

    fn entry(&mut self, is_agents: bool, keys: &str, from: u64, is_waiting: bool) -> &mut Entry {
        let goes_on = |it: &Entry| it.is_open && it.record.is_some() == is_agents;
        if !self.entries.last().is_some_and(goes_on) {
            for earlier in &mut self.entries {
                earlier.is_open = false;
                if is_waiting {
                    earlier.give_up();
                }
            }
            self.entries.push(Entry {
                from,
                ..Entry::default()
            });
        }
        let last = self.entries.len() - 1;
        let entry = &mut self.entries[last];
        entry.is_open = !matches!(strokes(keys).last(), Some(Stroke::Key(_)));
        entry
    }

    /// The next of the agent's presses is written now.
    pub(super) fn agent_pressed(&mut self, mut press: &str, reader: Reader, sight: &Sight) {
        let (mut reader, is_behind) = (reader, self.begin_watch(sight));
        for entry in self.entries.iter_mut().filter(|it| it.unwritten > 0) {
            let (own, rest) = press.split_at(press.floor_char_boundary(entry.unwritten));
            entry.typed.add(own, reader, sight, is_behind);
            entry.unwritten -= own.len();
            // Several calls are written as one only when nothing reads.
            (press, reader) = (rest, Reader::Busy);
        }
    }

    /// The person's keys are followed only to know where the log may have a password of theirs.
    pub(super) fn person_pressed(&mut self, keys: &str, reader: Reader, sight: &Sight, from: u64) {
        let is_behind = self.begin_watch(sight);
        let entry = self.entry(false, keys, from, false);
        entry.typed.add(keys, reader, sight, is_behind);
    }

    /// Returns whether the echo of earlier text is still due at the cursor.
    fn begin_watch(&mut self, sight: &Sight) -> bool {
        (self.bytes_to_watch, self.work_left) = (MAX_WATCHED_BYTES, MAX_WORK);
        !sight.is_full_screen && self.pending().any(|it| it.newlines == sight.newlines)
    }

    fn pending(&self) -> impl Iterator<Item = &Text> {
        let texts = self.entries.iter().flat_map(|it| it.typed.texts());
        texts.filter(|it| it.is_pending())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn newlines(&self) -> u64 {
        self.newlines
    }

    /// The bytes after which the screen has to be looked at, since an echo may end with them.
    /// Each comes with whether that holds in the middle of a word too.
    pub(super) fn last_bytes(&self) -> Vec<(u8, bool)> {
        if self.bytes_to_watch == 0 || self.work_left == 0 {
            return Vec::new();
        }
        let end = |it: &Text| {
            Some((
                it.text.trim_end().bytes().last()?,
                it.text.len() <= SHORT_BYTES,
            ))
        };
        let mut ends: Vec<_> = self.pending().filter_map(end).collect();
        ends.sort_unstable();
        ends.dedup();
        ends
    }

    pub(super) fn saw_output(&mut self, output: &[u8]) {
        self.newlines += memchr::memchr_iter(b'\n', output).count() as u64;
        self.bytes_to_watch = self.bytes_to_watch.saturating_sub(output.len());
    }

    /// Looks for an echo that ends at the cursor. `is_whole`: no more text follows at once.
    pub(super) fn look(&mut self, now: &Sight, is_whole: bool) {
        let place = Some((now.newlines, now.row, now.line.len()));
        if place == self.last_echo && !now.is_full_screen {
            return;
        }
        let entries = self.entries.iter_mut().enumerate();
        let texts = entries.flat_map(|(at, it)| it.typed.texts_mut().map(move |text| (at, text)));
        let mut pending: Vec<_> = texts.filter(|(_, it)| it.is_pending()).collect();
        self.work_left = (self.work_left).saturating_sub(now.line.len() + 2 * pending.len());
        for turn in 0..pending.len() {
            let (entry, it) = &mut pending[turn];
            let Some(prompt) = before_echo(&now.line, &it.text) else {
                continue;
            };
            if let Proof::SecondEcho(first @ None) = &mut it.proof {
                (*first, self.last_echo) = (Some(now.newlines), place);
                return;
            }
            // A REPL takes lines in order. Out of turn, a password could pass for a word of another line.
            let is_next = turn == 0 && is_whole;
            if it.proof.is_in_place(&it.text, prompt, now)
                || (is_next && it.proof.is_at_prompt(prompt, &self.last_prompt, now))
            {
                (it.verdict, self.last_echo) = (Verdict::Shown, place);
                if names_secret(prompt) {
                    (it.verdict, it.proof) = (Verdict::Hidden, Proof::Nothing);
                }
                let passed = *entry;
                for (_, earlier) in &mut pending[..turn] {
                    earlier.verdict = Verdict::Hidden;
                }
                for earlier in &mut self.entries[..passed] {
                    earlier.is_passed = true;
                }
                return prompt.clone_into(&mut self.last_prompt);
            }
        }
    }

    /// Ends a line that the program has shown and left without an Enter, unless it `starts_secret`.
    pub(super) fn close_left_line(&mut self, starts_secret: impl FnOnce(&str) -> bool) {
        if let Some(entry) = self.entries.last_mut().filter(|it| it.is_open)
            && let Some(last) = entry.typed.texts().last()
            && last.verdict == Verdict::Shown
            && last.newlines < self.newlines
        {
            entry.is_open = starts_secret(&entry.typed.spelt());
        }
    }

    /// Returns the records that have more text now, by id; and the entries that need no more following.
    pub(super) fn settle(&mut self, progress: Progress) -> (Vec<(String, String)>, Vec<Entry>) {
        let surplus = self.entries.len().saturating_sub(MAX_ENTRIES);
        let (mut changed, mut settled) = (Vec::new(), Vec::new());
        for (at, mut entry) in std::mem::take(&mut self.entries).into_iter().enumerate() {
            let is_complete = entry.is_complete();
            let is_forced = progress == Progress::Ended || (at < surplus && is_complete);
            let is_pending = entry.typed.texts().any(Text::is_pending);
            let has_no_echo = entry.typed.hidden_echoes().is_some_and(|it| it.is_empty());
            let is_over =
                progress == Progress::Done || entry.is_passed || (has_no_echo && !is_pending);
            let is_settled = is_forced || (is_complete && is_over);
            let is_due = is_complete && (!is_pending || progress >= Progress::Waiting);
            if let Some((id, recorded)) = entry.record.as_mut().filter(|_| is_settled || is_due) {
                let text = entry.typed.spelt();
                // If its command ended before any of it was written, the first record stands.
                if text != *recorded && !text.is_empty() {
                    recorded.clone_from(&text);
                    changed.push((id.clone(), text));
                }
            }
            match is_settled {
                true => settled.push(entry),
                false => self.entries.push(entry),
            }
        }
        (changed, settled)
    }

    /// From where on the log may have an echo that has not been looked for yet.
    pub(super) fn unsettled_from(&self) -> Option<u64> {
        let first = self
            .entries
            .iter()
            .find(|it| it.unwritten > 0 || it.typed.may_echo());
        first.map(|it| it.from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step that starts with `⌨` is a call of the agent's, and any other is output. Returns the records.
    fn records(reader: Reader, steps: &[&str]) -> String {
        let (mut transcript, mut sight) = (Transcript::default(), Sight::default());
        let mut records = Vec::new();
        for step in steps {
            if let Some(keys) = step.strip_prefix('⌨') {
                records.extend(transcript.expect(keys, &records.len().to_string(), 0, false));
                transcript.agent_pressed(keys, reader, &sight);
                continue;
            }
            for (at, letter) in step.char_indices() {
                if letter == '\n' {
                    transcript.saw_output(b"\n");
                    (sight.line, sight.newlines) = (String::new(), transcript.newlines());
                } else {
                    sight.line.push(letter);
                    let rest = &step[at + letter.len_utf8()..];
                    transcript.look(&sight, rest.is_empty() || rest.starts_with('\n'));
                }
            }
        }
        for (id, text) in transcript.settle(Progress::Ended).0 {
            records[id.parse::<usize>().unwrap()] = text;
        }
        records.join("|").replace("(hidden input)", "…")
    }

    #[test]
    fn text_is_recorded_only_where_a_waiting_program_has_shown_it() {
        use Reader::{Busy, Echoing, Editor, Hiding, Unseen};
        let cases: &[(Reader, &[&str], &str)] = &[
            (Echoing, &["⌨y\r", "y\n"], "y\n"),
            (Echoing, &["⌨pw\r", "\n"], "…\n"),
            (Echoing, &["Name: ", "⌨me\rpw\r", "me\npw\n"], "me\n…\n"),
            (Echoing, &["API token: ", "⌨pw\r", "pw\n"], "…\n"),
            (Hiding, &["$ ", "⌨pw\r", "pw\n"], "…\n"),
            (
                Hiding,
                &["⌨p", "⌨w\x7f", "⌨\x1b[Dx\r", "⌨\x03"],
                "…\n|<C-c>",
            ),
            (Busy, &["==> ", "⌨pw\r", "pw\n"], "…\n"),
            (Busy, &["⌨1+1\r", "1+1\n>>> 1+1\n"], "1+1\n"),
            (Editor, &["Wort ", "⌨pw\r", "**\n"], "…\n"),
            (Editor, &["Wort ", "⌨**\r", "**\n"], "…\n"),
            (Editor, &["⌨pg\r", "\npg", "=# "], "…\n"),
            (Editor, &[">>> ", "⌨a\rb\r", "a\n... b\n"], "a\nb\n"),
            (
                Editor,
                &[">>> ", "⌨a\rpw\r", "a\nWort:\ngot: pw\n"],
                "a\n…\n",
            ),
            (Editor, &[">>> ", "⌨ab", "ab", "⌨\x7fc\r", "\n"], "…\n"),
            (Unseen, &["$ ", "⌨l", "l", "⌨s\r", "s\n"], "ls\n"),
            (Unseen, &["Go on? [y/N] ", "⌨y\r", "y\n"], "y\n"),
            (Unseen, &["⌨pw\r", "pw\n"], "…\n"),
            (Unseen, &["Loading: ", "⌨pw\r", "pw\n"], "…\n"),
            (Unseen, &["Loading: ", "⌨y", "y", "⌨pw\r", "pw\n"], "…\n"),
            (Unseen, &["(Pdb) ", "⌨next\r", "next\n"], "next\n"),
            (Unseen, &["Working... ", "⌨pw\r", "pw\n"], "…\n"),
            (Unseen, &["[2/9] ", "⌨pw\r", "pw\n"], "…\n"),
            (
                Unseen,
                &["$ ", "⌨db -p\r", "⌨db\r", "db -p\n"],
                "db -p\n|…\n",
            ),
            (Unseen, &["$ ", "⌨me\rme\r", "me\n\n"], "me\n…\n"),
        ];
        for (reader, steps, expected) in cases {
            assert_eq!(records(*reader, steps), *expected, "{reader:?} {steps:?}");
        }
    }

    #[test]
    fn input_beyond_the_limit_is_hidden() {
        let long = format!("⌨a\r{}\r", "b".repeat(1 << 20));
        assert_eq!(records(Reader::Echoing, &[&long, "a\n"]), "a\n…");
    }

    #[test]
    fn a_takeover_lasts_until_the_agent_acts_or_the_person_rests() {
        let (mut transcript, now) = (Transcript::default(), Instant::now());
        assert!(transcript.saw_person(now) && !transcript.saw_person(now));
        assert!(transcript.saw_person(now + TAKEOVER_TIME));
        transcript.saw_agent();
        assert!(transcript.saw_person(now + TAKEOVER_TIME));
    }
}
