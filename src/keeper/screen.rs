//! The terminal emulator: what a person would see, and the answers to a program's queries.

use std::cell::RefCell;
use std::fmt::Write;
use std::rc::Rc;

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, Osc52, Term, TermMode};
use alacritty_terminal::vte::ansi::{Color, NamedColor, Processor, Rgb};

use super::highlights;
use super::protocol::{Highlight, Screen, Size};
use crate::output::{Sequence, Token};
use crate::secrets::{Found, Secrets, replace, replace_in_rows};

/// A program that asks without reading gets no more answers than this.
const MAX_ANSWER_BYTES: usize = 4096;
const MAX_HIGHLIGHTS: usize = 64;

/// The modes that a viewer's terminal has to share, with their DEC numbers.
const SHARED_MODES: &[(TermMode, u16)] = &[
    (TermMode::APP_CURSOR, 1),
    (TermMode::LINE_WRAP, 7),
    (TermMode::SHOW_CURSOR, 25),
    (TermMode::MOUSE_REPORT_CLICK, 1000),
    (TermMode::MOUSE_DRAG, 1002),
    (TermMode::MOUSE_MOTION, 1003),
    (TermMode::SGR_MOUSE, 1006),
    (TermMode::BRACKETED_PASTE, 2004),
];
const ATTRIBUTES: &[(Flags, u8)] = &[
    (Flags::BOLD, 1),
    (Flags::DIM, 2),
    (Flags::ITALIC, 3),
    (Flags::ALL_UNDERLINES, 4),
    (Flags::INVERSE, 7),
    (Flags::HIDDEN, 8),
    (Flags::STRIKEOUT, 9),
];

#[derive(Clone, Default)]
struct Answers(Rc<RefCell<String>>);

impl EventListener for Answers {
    fn send_event(&self, event: Event) {
        let answer = match event {
            Event::PtyWrite(answer) => answer,
            // Light on dark: the real colours are each viewer's own.
            Event::ColorRequest(index, format) => {
                let level = if index == NamedColor::Background as usize {
                    0
                } else {
                    0xcc
                };
                format(Rgb {
                    r: level,
                    g: level,
                    b: level,
                })
            }
            _ => return,
        };
        let mut answers = self.0.borrow_mut();
        if answers.len() < MAX_ANSWER_BYTES {
            answers.push_str(&answer);
        }
    }
}

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        self.rows.into()
    }

    fn screen_lines(&self) -> usize {
        self.rows.into()
    }

    fn columns(&self) -> usize {
        self.cols.into()
    }
}

pub(super) struct Emulator {
    term: Term<Answers>,
    parser: Processor,
    answers: Answers,
    /// Whether a program has confined scrolling to part of the screen.
    has_margins: bool,
    /// While it sleeps, the screen is kept as its size and what draws it, and the grid is tiny.
    asleep: Option<(Size, String)>,
}

impl Emulator {
    pub(super) fn new(size: Size) -> Self {
        let config = Config {
            scrolling_history: 0,
            osc52: Osc52::Disabled,
            ..Config::default()
        };
        let answers = Answers::default();
        Self {
            term: Term::new(config, &size, answers.clone()),
            parser: Processor::new(),
            answers,
            has_margins: false,
            asleep: None,
        }
    }

    pub(super) fn can_sleep(&self) -> bool {
        self.asleep.is_none() && !self.has_margins && !self.is_full_screen()
    }

    /// Frees the grids, which are most of a keeper's memory.
    pub(super) fn sleep(&mut self) {
        let size = Size {
            rows: self.term.screen_lines() as u16,
            cols: self.term.columns() as u16,
        };
        let drawing = self.redraw();
        *self = Self::new(Size::MIN);
        // For its modes.
        self.feed(drawing.as_bytes());
        self.asleep = Some((size, drawing));
    }

    fn wake(&mut self) {
        if let Some((size, drawing)) = self.asleep.take() {
            *self = Self::new(size);
            self.feed(drawing.as_bytes());
        }
    }

    pub(super) fn take(&mut self, token: Token<'_>) {
        self.wake();
        match token {
            Token::Sequence(sequence, bytes) => {
                if let Sequence::Csi {
                    action: 'r',
                    flavour: None,
                    ..
                } = sequence
                {
                    let whole = format!("\x1b[1;{}r", self.term.screen_lines());
                    self.has_margins = bytes != b"\x1b[r" && bytes != whole.as_bytes();
                }
                self.feed(bytes);
            }
            Token::Text(text) => self.feed(&text[self.scrolled_off(text)..]),
        }
    }

    /// How much of `text` would leave no trace: one screenful of lines takes the cursor to the
    /// bottom, and a second replaces every row. The rest starts with a CR, so in the first column.
    fn scrolled_off(&self, text: &[u8]) -> usize {
        const SHIFT_OUT: u8 = 0x0e;
        const SHIFT_IN: u8 = 0x0f;
        let cut = memchr::memrchr_iter(b'\n', text).nth(2 * self.term.screen_lines());
        let is_safe = |&cut: &usize| {
            !self.has_margins
                && text[..cut].ends_with(b"\r")
                && memchr::memchr2(SHIFT_OUT, SHIFT_IN, &text[..cut]).is_none()
        };
        cut.filter(is_safe).map_or(0, |cut| cut - 1)
    }

    fn feed(&mut self, bytes: &[u8]) {
        self.parser.advance(&mut self.term, bytes);
        if self.parser.sync_timeout().sync_timeout().is_some() {
            self.parser.stop_sync(&mut self.term);
        }
    }

    pub(super) fn take_answers(&mut self) -> String {
        self.answers.0.take()
    }

    pub(super) fn resize(&mut self, size: Size) {
        self.wake();
        self.term.resize(size);
    }

    pub(super) fn application_keys(&self) -> bool {
        self.term.mode().contains(TermMode::APP_CURSOR)
    }

    pub(super) fn brackets_pastes(&self) -> bool {
        self.term.mode().contains(TermMode::BRACKETED_PASTE)
    }

    pub(super) fn is_full_screen(&self) -> bool {
        self.term.mode().contains(TermMode::ALT_SCREEN)
    }

    pub(super) fn hides_cursor(&self) -> bool {
        !self.term.mode().contains(TermMode::SHOW_CURSOR)
    }

    /// Each row's cells, without the blank ones at its end.
    fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = &Cell>> {
        let blank = |cell: &Cell| {
            cell.c == ' ' && cell.bg == Cell::default().bg && !cell.flags.contains(Flags::INVERSE)
        };
        (0..self.term.screen_lines()).map(move |row| {
            let cells = &self.term.grid()[Line::from(row)][..];
            let used = cells
                .iter()
                .rposition(|cell| !blank(cell))
                .map_or(0, |last| last + 1);
            cells[..used]
                .iter()
                .filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER))
        })
    }

    fn cursor(&self) -> (usize, usize) {
        let point = self.term.grid().cursor.point;
        (usize::try_from(point.line.0).unwrap_or(0), point.column.0)
    }

    pub(super) fn is_in_last_row(&self) -> bool {
        self.cursor().0 + 1 == self.term.screen_lines()
    }

    /// The row in which the cursor's line starts, and that line as far as the cursor.
    pub(super) fn line_to_cursor(&self) -> (usize, String) {
        let (grid, (last, column)) = (self.term.grid(), self.cursor());
        let cells = |row: usize| &grid[Line::from(row)][..];
        // Some line editors break a long line by themselves.
        let is_full = |cell: &Cell| {
            cell.flags.contains(Flags::WRAPLINE) || (cell.c != ' ' && !self.is_full_screen())
        };
        let earlier = (0..last).rev();
        let first = last
            - earlier
                .take_while(|row| cells(*row).last().is_some_and(is_full))
                .count();
        let end = column + usize::from(grid.cursor.input_needs_wrap);
        // Python's marks the break with a backslash.
        let unbroken = |row: usize| match cells(row).split_last() {
            Some((end, rest)) if end.c == '\\' && !end.flags.contains(Flags::WRAPLINE) => rest,
            _ => cells(row),
        };
        let line = (first..last)
            .flat_map(unbroken)
            .chain(cells(last).iter().take(end));
        let line = line.filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER));
        (first, line.flat_map(characters).collect())
    }

    fn text(&self) -> String {
        let lines = self
            .rows()
            .map(|row| row.flat_map(characters).collect::<String>());
        let lines: Vec<_> = lines.map(|line| line.trim_end().to_owned()).collect();
        lines.join("\n").trim_end().to_owned()
    }

    /// `lines` are the rows as text, and `secrets` says where each has one.
    fn highlights(&self, lines: &[&str], secrets: &[Vec<Found<'_>>]) -> Vec<Highlight> {
        let rows: Vec<_> = (0..self.term.screen_lines())
            .map(|row| &self.term.grid()[Line::from(row)][..])
            .collect();
        let with_text = |(row, columns): (usize, std::ops::Range<usize>)| {
            let line = lines.get(row)?;
            let offset = |column: usize| {
                let cells = rows[row][..column].iter();
                let cells = cells.filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER));
                line.floor_char_boundary(cells.flat_map(characters).map(char::len_utf8).sum())
            };
            let text = replace(
                line,
                offset(columns.start)..offset(columns.end),
                &secrets[row],
            );
            (!text.trim().is_empty()).then(|| Highlight {
                row,
                start_col: columns.start,
                end_col: columns.end,
                text: text.trim().into(),
            })
        };
        let found = highlights::find(&rows).into_iter();
        found.filter_map(with_text).take(MAX_HIGHLIGHTS).collect()
    }

    pub(super) fn snapshot(&mut self, secrets: &Secrets) -> Screen {
        self.wake();
        let text = self.text();
        let lines: Vec<_> = text.split('\n').collect();
        let found = secrets.find_in_rows(&lines, self.term.columns());
        let (cursor_row, cursor_col) = self.cursor();
        Screen {
            screen: replace_in_rows(&lines, &found),
            highlights: self.highlights(&lines, &found),
            is_stale: false,
            rows: self.term.screen_lines(),
            cols: self.term.columns(),
            cursor_row,
            cursor_col,
        }
    }

    /// What brings a terminal in any state to this screen.
    pub(super) fn redraw(&self) -> String {
        if let Some((_, drawing)) = &self.asleep {
            return drawing.clone();
        }
        let set = |on| if on { 'h' } else { 'l' };
        let mut out = format!(
            "\x1b[?1049{}\x1b[r\x1b[m\x1b[H\x1b[2J",
            set(self.is_full_screen())
        );
        let mut style = style_of(&Cell::default());
        for (number, row) in (1..).zip(self.rows()) {
            let _ = write!(out, "\x1b[{number}H");
            for cell in row {
                let wanted = style_of(cell);
                if wanted != style {
                    out.push_str(&wanted);
                    style = wanted;
                }
                out.extend(characters(cell));
            }
        }
        for &(mode, number) in SHARED_MODES {
            let _ = write!(
                out,
                "\x1b[?{number}{}",
                set(self.term.mode().contains(mode))
            );
        }
        let (row, column) = self.cursor();
        let pen = style_of(&self.term.grid().cursor.template);
        out + &format!("{pen}\x1b[{};{}H", row + 1, column + 1)
    }
}

fn characters(cell: &Cell) -> impl Iterator<Item = char> {
    let base = if cell.c.is_control() { ' ' } else { cell.c };
    std::iter::once(base).chain(cell.zerowidth().into_iter().flatten().copied())
}

fn style_of(cell: &Cell) -> String {
    let mut style = String::from("\x1b[0");
    for (_, number) in ATTRIBUTES
        .iter()
        .filter(|(flags, _)| cell.flags.intersects(*flags))
    {
        let _ = write!(style, ";{number}");
    }
    for (colour, layer) in [(cell.fg, 38), (cell.bg, 48)] {
        let _ = match colour {
            Color::Named(name) if (name as usize) < 16 => {
                write!(style, ";{layer};5;{}", name as usize)
            }
            Color::Named(_) => Ok(()),
            Color::Indexed(index) => write!(style, ";{layer};5;{index}"),
            Color::Spec(Rgb { r, g, b }) => write!(style, ";{layer};2;{r};{g};{b}"),
        };
    }
    style + "m"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_what_scrolls_off_changes_nothing() {
        let size = Size { rows: 5, cols: 20 };
        for count in 0..30 {
            let (mut whole, mut skipping) = (Emulator::new(size), Emulator::new(size));
            for emulator in [&mut whole, &mut skipping] {
                emulator.feed(b"old text that wraps around\r\nmore\x1b[H");
            }
            let text: String = (0..count)
                .map(|n| format!("{}\r\n", "x".repeat(n * 7 % 31)))
                .collect();
            whole.feed(text.as_bytes());
            skipping.take(Token::Text(text.as_bytes()));
            assert_eq!(skipping.redraw(), whole.redraw());
            assert_eq!(skipping.scrolled_off(text.as_bytes()) > 0, count > 11);
        }
    }

    #[test]
    fn a_choice_stands_out_and_the_panel_around_it_does_not() {
        let panel = |text| format!("\x1b[44m    \x1b[47m {text} \x1b[44m\r\n");
        let dialog = ["Pick", "one ", "\x1b[44mtwo \x1b[47m", "four", "five"].map(panel);
        for (drawing, expected) in [
            ("a\r\n \x1b[7m日\x1b[31mb \x1b[m c", vec![(1, 1, 5, "日b")]),
            (
                "\x1b[42mx\r\ny\r\nz",
                vec![(0, 0, 1, "x"), (1, 0, 1, "y"), (2, 0, 1, "z")],
            ),
            ("\x1b[1;31mbold\x1b[7m \x1b[m", vec![]),
            (
                &format!("\x1b[44m\x1b[2J{}", dialog.concat()),
                vec![(2, 5, 9, "two")],
            ),
        ] {
            let mut emulator = Emulator::new(Size { rows: 8, cols: 20 });
            emulator.feed(drawing.as_bytes());
            let found = emulator.snapshot(&Secrets::default()).highlights;
            let found = found
                .iter()
                .map(|h| (h.row, h.start_col, h.end_col, h.text.as_str()));
            assert_eq!(found.collect::<Vec<_>>(), expected, "{drawing:?}");
        }
    }

    #[test]
    fn sleeping_changes_nothing() {
        let size = Size { rows: 5, cols: 20 };
        let [mut slept, mut awake] = [size; 2].map(Emulator::new);
        for text in ["one\r\n\x1b[7mtwo\x1b[?1h", "\r\n日本 $ ", "more"] {
            slept.take(Token::Text(text.as_bytes()));
            awake.take(Token::Text(text.as_bytes()));
            slept.sleep();
            assert!(slept.application_keys());
        }
        assert_eq!(
            format!("{:?}", slept.snapshot(&Secrets::default())),
            format!("{:?}", awake.snapshot(&Secrets::default()))
        );
    }

    #[test]
    fn a_redraw_reproduces_the_screen() {
        let size = Size { rows: 5, cols: 20 };
        let (mut first, mut second) = (Emulator::new(size), Emulator::new(size));
        first.feed(
            "\x1b[?1049h\x1b[?1h\x1b[1;31m日本\x1b[0m x\r\n\x1b[44m  \x1b[4;3He\u{301}".as_bytes(),
        );
        second.feed(b"old text");
        second.feed(first.redraw().as_bytes());
        assert_eq!(
            second.snapshot(&Secrets::default()).screen,
            "日本 x\n\n\n  e\u{301}"
        );
        assert_eq!(second.redraw(), first.redraw());
        assert!(second.application_keys() && second.is_full_screen());
    }
}
