//! The question whether a running command may change protected files. It shows the whole change.

use super::kind::{Kind, Terms};
use crate::approval::columns::{COLUMNS, cut, fit};
use crate::approval::prompt::{BAR, Prompt, fact, quote_block};
use crate::approval::subject::EditQuestion;
use crate::text::inert;

impl Kind for EditQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let mut out = String::from("Let this command change what is PROTECTED?\n\n");
        for file in &self.edits.files {
            out += &fact("File", &format!("{} ({})", file.path, file.what));
        }
        if self.edits.is_checkout {
            out += &fact(
                "If no",
                "git stops, and the command's changes are taken back",
            );
        }
        if let Some(project) = &prompt.project {
            out += &fact("Project", &project.root.to_string_lossy());
        }
        out += &prompt.closing_facts();
        for file in &self.edits.files {
            let title = format!("The change to {}\n", inert(&file.path));
            quote_block(&mut out, &title, file.diff.as_deref().unwrap_or_default());
        }
        quote_block(&mut out, "The command\n", &self.command);
        out
    }

    fn summary(&self, _: &Prompt) -> String {
        [
            fit("Change the protected ", &self.edits.to_string(), "?"),
            "Your tools may run it outside the walls. Read the change below first.".into(),
            cut(&format!("{BAR}{}", inert(&self.command)), COLUMNS),
        ]
        .join("\n")
    }

    fn terms(&self, _: &Prompt) -> Terms {
        Terms {
            once: "exactly this change",
            ..Terms::default()
        }
    }
}
