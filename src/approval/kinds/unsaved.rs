//! The question whether a running command may destroy files that cannot be saved for undo.

use super::kind::{Kind, Terms};
use crate::approval::columns::{COLUMNS, cut, fit};
use crate::approval::prompt::{BAR, Prompt, fact, quote_block};
use crate::approval::subject::UnsavedQuestion;
use crate::text::inert;

impl Kind for UnsavedQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let mut out = String::from("Let this command destroy files with NO UNDO?\n\n");
        out += &fact(
            "File",
            &format!("{} ({})", self.file.path, self.file.size()),
        );
        out += &fact(
            "Also",
            "any further file of this command that cannot be saved",
        );
        if let Some(project) = &prompt.project {
            out += &fact("Project", &project.root.to_string_lossy());
        }
        out += &prompt.closing_facts();
        quote_block(&mut out, "The command\n", &self.command);
        out
    }

    fn summary(&self, _: &Prompt) -> String {
        [
            fit(
                "Destroy ",
                &self.file.path,
                " and maybe more, with NO UNDO?",
            ),
            cut(
                &inert(&format!("{}: {}", self.file.size(), self.file.why)),
                COLUMNS,
            ),
            cut(&format!("{BAR}{}", inert(&self.command)), COLUMNS),
        ]
        .join("\n")
    }

    fn terms(&self, _: &Prompt) -> Terms {
        Terms {
            once: "until this command ends",
            ..Terms::default()
        }
    }
}
