//! One record's worth of input: a call's, with the calls that go on with its unfinished line.

use super::proof::{Proof, Reader, Sight};
use super::spelling::{Key, Stroke, strokes};
use crate::store::audit::{HIDDEN_INPUT, MAX_COMMAND_CHARS};

/// What goes beyond either is hidden.
const MAX_PARTS: usize = 512;
const MAX_BYTES: usize = 2 * MAX_COMMAND_CHARS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Pending,
    Shown,
    Hidden,
}

pub(super) struct Text {
    pub(super) text: String,
    pub(super) proof: Proof,
    pub(super) verdict: Verdict,
    reader: Reader,
    /// Whether it can have reached the log.
    may_echo: bool,
    /// How many line ends had been printed when it was begun.
    pub(super) newlines: u64,
}

enum Part {
    Text(Text),
    Key(Key),
}

#[derive(Default)]
pub(super) struct Typed {
    parts: Vec<Part>,
    bytes: usize,
    is_cut: bool,
}

impl Text {
    pub(super) fn is_pending(&self) -> bool {
        self.verdict == Verdict::Pending && !self.is_blank()
    }

    fn is_hidden(&self) -> bool {
        self.verdict != Verdict::Shown && !self.is_blank()
    }

    fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// On a full screen, a key that was not shown was a command, and text may follow it.
    fn goes_on(&self, sight: &Sight) -> bool {
        match sight.is_full_screen {
            true => self.verdict == Verdict::Shown,
            false => self.newlines == sight.newlines,
        }
    }

    /// The whole of it has to be shown anew.
    fn add(&mut self, more: &str, reader: Reader) {
        self.text += more;
        if reader != self.reader {
            (self.proof, self.may_echo) = (Proof::Nothing, true);
        }
        self.verdict = match &mut self.proof {
            Proof::Nothing => Verdict::Hidden,
            _ if self.verdict == Verdict::Shown && more.trim().is_empty() => Verdict::Shown,
            Proof::SecondEcho(first) => {
                *first = None;
                Verdict::Pending
            }
            _ => Verdict::Pending,
        };
    }
}

impl Typed {
    /// How `input` is recorded until there is proof.
    pub(super) fn unproven(input: &str) -> String {
        let mut typed = Self::default();
        typed.add(input, Reader::Hiding, &Sight::default(), false);
        typed.spelt()
    }

    /// Takes one write to the terminal. `is_behind`: earlier text on this line has not been shown yet.
    pub(super) fn add(&mut self, press: &str, reader: Reader, sight: &Sight, is_behind: bool) {
        let mut is_first_line = true;
        for stroke in strokes(press) {
            if let Stroke::Text(text) = stroke {
                self.bytes += text.len();
            }
            self.is_cut |= self.bytes > MAX_BYTES || self.parts.len() >= MAX_PARTS;
            match (stroke, self.parts.last_mut()) {
                _ if self.is_cut => return,
                (Stroke::Text(more), Some(Part::Text(last))) if last.goes_on(sight) => {
                    last.add(more, reader);
                }
                (Stroke::Text(text), _) => {
                    let proof = match Proof::of_first_line(reader, sight) {
                        _ if !is_first_line => Proof::of_later_line(reader),
                        Proof::AtCursor(_) | Proof::Choice(_) if is_behind => Proof::AtPrompt,
                        proof => proof,
                    };
                    let is_drawn = reader == Reader::Editor && sight.is_full_screen;
                    self.parts.push(Part::Text(Text {
                        text: text.into(),
                        verdict: match proof {
                            Proof::Nothing => Verdict::Hidden,
                            _ => Verdict::Pending,
                        },
                        proof,
                        reader,
                        may_echo: reader != Reader::Hiding && !is_drawn,
                        newlines: sight.newlines,
                    }));
                }
                // What is erased may never have been shown.
                (Stroke::Backspace, Some(Part::Text(last)))
                    if !last.text.is_empty() && !sight.is_full_screen =>
                {
                    last.text.pop();
                }
                (Stroke::Backspace, _) => {
                    (self.parts).push(Part::Key(Key::Other("<Backspace>".into())));
                }
                (Stroke::Key(key), _) => {
                    is_first_line &= matches!(key, Key::Other(_));
                    self.parts.push(Part::Key(key));
                }
            }
        }
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &Text> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text),
            Part::Key(_) => None,
        })
    }

    pub(super) fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        self.parts.iter_mut().filter_map(|part| match part {
            Part::Text(text) => Some(text),
            Part::Key(_) => None,
        })
    }

    pub(super) fn may_echo(&self) -> bool {
        self.is_cut || self.texts().any(|it| it.may_echo)
    }

    /// The hidden texts that the log may have, each with whether it must. None if they are not all known.
    /// A single key is an answer or a command, and would be found in any line.
    pub(super) fn hidden_echoes(&self) -> Option<Vec<(&str, bool)>> {
        let hidden = self.texts().filter(|it| it.may_echo && it.is_hidden());
        let hidden = hidden.map(|it| (it.text.trim(), matches!(it.proof, Proof::SecondEcho(_))));
        let longer = hidden.filter(|(text, _)| text.chars().nth(1).is_some());
        (!self.is_cut).then(|| longer.collect())
    }

    /// The text that was shown, and the names of keys. One mark stands for hidden text and the keys within it.
    pub(super) fn spelt(&self) -> String {
        let mut is_hidden = vec![self.is_cut; self.parts.len() + 1];
        for (at, part) in self.parts.iter().enumerate().rev() {
            // The start of a hidden text is hidden too.
            is_hidden[at] = matches!(part, Part::Text(it) if it.is_hidden() || is_hidden[at + 1]);
        }
        let (mut spelt, mut mark_end) = (String::new(), None);
        for (at, is_hidden) in is_hidden.into_iter().enumerate() {
            match self.parts.get(at) {
                _ if is_hidden => match mark_end {
                    Some(end) => spelt.truncate(end),
                    None => {
                        spelt += HIDDEN_INPUT;
                        mark_end = Some(spelt.len());
                    }
                },
                Some(Part::Text(it)) => {
                    spelt += &it.text;
                    mark_end = mark_end.filter(|_| it.is_blank());
                }
                Some(Part::Key(key)) => {
                    spelt += key.name();
                    mark_end = mark_end.filter(|_| !matches!(key, Key::Signal(_)));
                }
                None => {}
            }
        }
        spelt
    }
}
