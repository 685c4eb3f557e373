//! The question whether git's configuration may get a key that could run a program or redirect a push.

use super::kind::{Kind, Terms};
use crate::approval::columns::{COLUMNS, cut, fit};
use crate::approval::prompt::{BAR, Prompt, fact, quote_block};
use crate::approval::subject::GitConfigQuestion;
use crate::sandbox::Occasion;
use crate::text::inert;

impl Kind for GitConfigQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let mut out = String::from(match self.change.occasion {
            Occasion::Change => "Let this command change git's configuration?\n\n",
            Occasion::Arrival => "Let this command put a repository with these settings here?\n\n",
            Occasion::Staging => {
                "Let your `git status` enter a repository with these settings?\n\n"
            }
        });
        out += &fact("Path", &self.change.path);
        out += &prompt.closing_facts();
        quote_block(&mut out, "The settings\n", &self.shown_lines().join("\n"));
        quote_block(&mut out, "The command\n", &self.command);
        out
    }

    fn summary(&self, _: &Prompt) -> String {
        let lines = self.shown_lines();
        let shown = |line: &String| cut(&format!("{BAR}{line}"), COLUMNS);
        let mut summary = vec![fit("Allow these git settings in ", &self.change.path, "?")];
        match &lines[..] {
            [_, _, .., last] => {
                summary.extend([shown(last), format!("and {} more lines", lines.len() - 1)]);
            }
            all => summary.extend(all.iter().map(shown)),
        }
        summary.join("\n")
    }

    fn terms(&self, _: &Prompt) -> Terms {
        Terms {
            once: "these settings, which then stay",
            ..Terms::default()
        }
    }
}

impl GitConfigQuestion {
    /// A newline in a value must not look like another setting.
    fn shown_lines(&self) -> Vec<String> {
        self.change.lines.iter().map(|line| inert(line)).collect()
    }
}
