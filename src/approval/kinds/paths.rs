//! The question whether a confined command may use some paths outside the walls.

use super::kind::{Kind, Terms};
use crate::approval::columns::{COLUMNS, cut, fit};
use crate::approval::prompt::{BAR, Prompt, fact, quote_block};
use crate::approval::subject::{PathsQuestion, ShownPath};
use crate::permissions::Allowed;
use crate::text::inert;

impl ShownPath {
    fn verb(&self) -> &'static str {
        if self.opened.writes { "Write" } else { "Read" }
    }
}

impl Kind for PathsQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let who = if self.command.is_empty() {
            "session"
        } else {
            "command"
        };
        let mut out = format!("Open this to a sandboxed {who}? All other walls stay.\n\n");
        for one in &self.paths {
            out += &fact(
                one.verb(),
                &format!("{} ({})", one.opened.path.display(), one.noun),
            );
            out.extend(one.warning.map(|warning| fact("WARNING", warning)));
        }
        out += &prompt.closing_facts();
        quote_block(&mut out, "The command\n", &self.command);
        out
    }

    fn summary(&self, _: &Prompt) -> String {
        let first = &self.paths[0];
        let end = match self.paths.len() {
            1 => "?".into(),
            count => format!(" and {} MORE BELOW?", count - 1),
        };
        let warning = self.paths.iter().find_map(|one| one.warning);
        [
            fit(
                &format!("{} ", first.verb()),
                &first.opened.path.to_string_lossy(),
                &end,
            ),
            warning.map_or("All other walls stay".into(), |warning| {
                cut(&format!("WARNING: {warning}"), COLUMNS)
            }),
            cut(&format!("{BAR}{}", inert(&self.command)), COLUMNS),
        ]
        .join("\n")
    }

    fn grants(&self, _: &Prompt) -> Vec<Allowed> {
        self.paths
            .iter()
            .map(|one| Allowed::Path(one.opened.clone()))
            .collect()
    }

    fn terms(&self, prompt: &Prompt) -> Terms {
        Terms {
            once: "this one job or session only",
            what: "this to every command".into(),
            place: prompt.place_of_grant(" outside projects"),
            ..Terms::default()
        }
    }
}
