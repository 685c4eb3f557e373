//! The question whether agents may work in a project.

use super::kind::{Kind, Terms};
use crate::approval::columns::fit;
use crate::approval::prompt::{Prompt, fact};
use crate::approval::subject::ProjectQuestion;
use crate::permissions::{Allowed, Project};
use crate::text::{inert, quote};

fn folders(prompt: &Prompt) -> impl Iterator<Item = String> {
    let folders = prompt.project.iter().flat_map(Project::folders);
    folders.map(|folder| folder.to_string_lossy().into_owned())
}

impl ProjectQuestion {
    fn heading(&self) -> &'static str {
        if self.is_new {
            "Let agents work in this project?"
        } else {
            "Let this agent work in another project?"
        }
    }
}

impl Kind for ProjectQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let mut out = format!("{}\n\n", self.heading());
        out.extend(folders(prompt).map(|folder| fact("Writes", &folder)));
        if let Some(from) = &self.from {
            out += &fact(
                "Note",
                &format!("this agent's own project is {}", from.display()),
            );
        }
        let means = "their commands can read, change and delete what is there";
        out += &fact("Means", means);
        out.extend(self.shortcomings.iter().map(|one| fact("WARNING", one)));
        out + &prompt.closing_facts()
    }

    fn summary(&self, prompt: &Prompt) -> String {
        let warning = match self.shortcomings[..] {
            [] => "",
            _ => " WARNING BELOW: this system cannot enforce every wall",
        };
        let mut lines = vec![format!("{}{warning}", self.heading())];
        lines.extend(folders(prompt).map(|folder| fit("Writable: ", &folder, "")));
        lines.push(match &self.from {
            Some(from) => fit("The agent's own project is ", &from.to_string_lossy(), ""),
            None => "Answer remember, and this project is not asked about again".into(),
        });
        lines[..3.min(lines.len())].join("\n")
    }

    fn grants(&self, _: &Prompt) -> Vec<Allowed> {
        let crossing = self.from.clone().map(|from| Allowed::Crossing { from });
        self.is_new
            .then_some(Allowed::Project)
            .into_iter()
            .chain(crossing)
            .collect()
    }

    fn terms(&self, _: &Prompt) -> Terms {
        let once = "this one job or session only";
        if !self.is_new {
            let what = "the agents of its own project to work here".into();
            return Terms {
                once,
                what,
                ..Terms::default()
            };
        }
        Terms {
            once,
            what: "this project".into(),
            brief: None,
            place: " (the usual choice)".into(),
            usual_choice: Some("no more questions about this project"),
        }
    }

    fn advice_without_asking(&self, prompt: &Prompt) -> String {
        if !self.is_new {
            return ". The person can start an agent in that project, or this server with `--project`".into();
        }
        let mut root = inert(&folders(prompt).next().unwrap_or_default());
        if root.contains(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)) {
            root = quote(&root);
        }
        format!(
            ". The person can allow the project by running `mcp-wezterm trust {root}` in a terminal of their own"
        )
    }
}
