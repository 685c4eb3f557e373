//! What matters most about a question, for a client that shows only its first three lines.

use super::columns::{columns, split_at_column};
use super::prompt::{BAR, Prompt, Subject};
use crate::policy::Always;
use crate::text::{inert, quote};

pub(super) const COLUMNS: usize = 100;
const NAME_COLUMNS: usize = 20;
const HOST_COLUMNS: usize = 45;

impl Prompt {
    /// Three lines: what it is, where it runs, and the text or its start.
    pub(crate) fn summary(&self) -> String {
        match &self.subject {
            Subject::Text => [self.what(), self.place(), self.start_of_text()].join("\n"),
            Subject::Project { shortcomings } => self.summarize_project(shortcomings),
            Subject::Connection { to, command } => self.summarize_connection(to, &command.0),
        }
    }

    /// What "always" grants, in a few words.
    pub(crate) fn always_in_brief(&self) -> Option<String> {
        match &self.always {
            Always::NotOffered => None,
            Always::ExactCommand => Some("this exact command in this folder".into()),
            Always::Prefixes(prefixes) => {
                let shown = |prefix: &String| format!("`{} …`", cut(&inert(prefix), NAME_COLUMNS));
                let prefixes: Vec<_> = prefixes.iter().map(shown).collect();
                Some(list("any ", &prefixes, false, COLUMNS / 2))
            }
        }
    }

    fn what(&self) -> String {
        let count = match self.text.lines().count() {
            0 => return self.heading.into(),
            1 => "1 line".into(),
            lines => format!("{lines} lines"),
        };
        let start = format!("{} {count}", self.heading);
        if self.programs.is_empty() && !self.has_other_programs {
            return start;
        }
        let names: Vec<_> = self.programs.iter().map(|name| program(name)).collect();
        let start = format!("{start}, programs: ");
        list(&start, &names, self.has_other_programs, COLUMNS)
    }

    fn place(&self) -> String {
        let machine = self.host.as_ref().map_or("On this machine".into(), |host| {
            format!("On REMOTE host {}", cut_middle(&inert(host), HOST_COLUMNS))
        });
        let Some(folder) = &self.folder else {
            return machine;
        };
        let start = format!("{machine}, in ");
        let folder = cut_middle(&inert(folder), COLUMNS - columns(&start));
        start + &folder
    }

    /// The warning comes first, where a narrow window does not cut it off.
    fn start_of_text(&self) -> String {
        let mut lines = self.text.lines();
        let first = lines
            .next()
            .map_or(String::new(), |line| format!("{BAR}{}", inert(line)));
        let further = match lines.count() {
            0 => None,
            1 => Some("1 more line".into()),
            count => Some(format!("{count} more lines")),
        };
        let mut more: Vec<String> = further.into_iter().collect();
        more.extend((!self.env.is_empty()).then(|| "variables".into()));
        more.extend(self.stdin.as_ref().map(|_| "stdin".into()));
        let line = |more: &[String]| match more {
            [] => first.clone(),
            _ => format!("MORE BELOW ({}) {first}", more.join(", ")),
        };
        if columns(&line(&more)) > COLUMNS {
            more.insert(0, "rest of this line".into());
        }
        cut(&line(&more), COLUMNS)
    }
}

/// A name that could pass for several, or for our own words, is quoted.
fn program(name: &str) -> String {
    let shown = cut(&inert(name), NAME_COLUMNS);
    let is_plain = |c: char| c.is_alphanumeric() || "._-+[".contains(c);
    if name.chars().all(is_plain) {
        shown
    } else {
        quote(&shown)
    }
}

/// As many items as fit, and then word of any others.
fn list(start: &str, items: &[String], has_others: bool, width: usize) -> String {
    let line = |count: usize| {
        let end = match (count, has_others || count < items.len()) {
            (_, false) => "",
            (0, true) => "cannot be listed",
            (_, true) => " and OTHERS",
        };
        format!("{start}{}{end}", items[..count].join(", "))
    };
    let fitting = (1..=items.len())
        .rev()
        .find(|&count| columns(&line(count)) <= width);
    line(fitting.unwrap_or(0))
}

pub(super) fn cut(text: &str, width: usize) -> String {
    if columns(text) <= width {
        return text.into();
    }
    format!("{}…", split_at_column(text, width - 1).0)
}

/// For paths and host names, whose ends both matter.
pub(super) fn cut_middle(text: &str, width: usize) -> String {
    if columns(text) <= width {
        return text.into();
    }
    let start = split_at_column(text, width / 3).0;
    let reversed: String = text.chars().rev().collect();
    let end_bytes = split_at_column(&reversed, width - width / 3 - 1).0.len();
    format!("{start}…{}", &text[text.len() - end_bytes..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use unicode_width::UnicodeWidthStr;

    use super::*;

    proptest! {
        #[test]
        fn any_summary_is_three_lines_that_fit(
            texts in prop::collection::vec("[a' 漢\u{301}\u{fe0f}❤\t\n\u{1b}]{1,150}", 3..12),
            has_more: bool,
        ) {
            let prompt = Prompt {
                host: Some(texts[1].clone()),
                folder: Some(texts[2].clone()),
                stdin: has_more.then(String::new),
                programs: texts.clone(),
                has_other_programs: has_more,
                ..Prompt::example(&texts[0])
            };
            let summary = prompt.summary();
            prop_assert_eq!(summary.lines().count(), 3);
            for line in summary.lines() {
                prop_assert!(line.width().max(line.chars().count()) <= 100, "{}", line);
            }
        }
    }
}
