//! What is shown of one command. Whatever its texts hold, they stay text in both forms.

use crate::text::{inert, inert_lines};

const NAME_COLUMNS: usize = 10;
const MIN_FENCE_TICKS: usize = 3;

#[derive(Default)]
pub(super) struct Sheet {
    /// In local time.
    pub(super) time: String,
    pub(super) id: String,
    pub(super) facts: Vec<(&'static str, String)>,
    pub(super) parts: Vec<Part>,
}

pub(super) struct Part {
    pub(super) title: &'static str,
    /// For Markdown's colours.
    pub(super) language: &'static str,
    pub(super) pieces: Vec<Piece>,
}

pub(super) enum Piece {
    Text(String),
    /// Words of our own, in Markdown. They must hold nobody else's text.
    Remark(String),
}

impl Part {
    pub(super) fn new(title: &'static str, pieces: Vec<Piece>) -> Self {
        Self {
            title,
            language: "text",
            pieces,
        }
    }
}

impl Sheet {
    /// An empty value is left out.
    pub(super) fn add(&mut self, name: &'static str, value: Option<impl ToString>) {
        let value = value.map(|it| it.to_string()).filter(|it| !it.is_empty());
        self.facts.extend(value.map(|value| (name, value)));
    }

    /// Other people's lines are indented, so that none can pass for one of ours.
    pub(super) fn plain(&self) -> Vec<String> {
        let fact = |name: &str, value: &str| format!("{name:NAME_COLUMNS$}{}", inert(value));
        let mut lines = vec![fact("Id", &self.id), fact("Time", &self.time)];
        lines.extend(self.facts.iter().map(|(name, value)| fact(name, value)));
        for part in &self.parts {
            lines.extend([String::new(), format!("{}:", part.title)]);
            for piece in &part.pieces {
                match piece {
                    Piece::Text(text) => {
                        lines.extend(inert_lines(text).lines().map(|line| format!("  {line}")));
                    }
                    Piece::Remark(remark) => lines.push(format!("({remark})")),
                }
            }
        }
        lines
    }

    pub(super) fn markdown(&self) -> String {
        let mut out = format!("## {} {}\n\n", code(&self.time), code(&self.id));
        for (name, value) in &self.facts {
            out += &format!("- {name}: {}\n", code(value));
        }
        for part in &self.parts {
            out += &format!("\n**{}**\n", part.title);
            for piece in &part.pieces {
                out += &match piece {
                    Piece::Text(text) => format!("\n{}", fenced(text, part.language)),
                    Piece::Remark(remark) => format!("\n({remark})\n"),
                };
            }
        }
        out
    }
}

/// A longer run of backticks than any in `text`.
fn ticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

/// `text` as Markdown's inline code.
pub(super) fn code(text: &str) -> String {
    let text = if text.is_empty() {
        "-".into()
    } else {
        inert(text)
    };
    let (ticks, gap) = (ticks(&text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{gap}{text}{gap}{ticks}")
}

fn fenced(text: &str, language: &str) -> String {
    let text = inert_lines(text.strip_suffix('\n').unwrap_or(text));
    let fence = ticks(&text, MIN_FENCE_TICKS);
    format!("{fence}{language}\n{text}\n{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_close_its_own_code() {
        assert_eq!(code("`a``\n# b"), "``` `a``⏎# b ```");
        assert_eq!(
            fenced("````\r# a\x1b[2J\n", "text"),
            "`````text\n````<U+000D># a<U+001B>[2J\n`````\n"
        );
    }
}
