//! The question whether agents may work in a project.

use super::{Kind, Terms};
use crate::approval::columns::fit;
use crate::approval::prompt::{Prompt, fact};
use crate::permissions::{Allowed, Project};
use crate::text::{inert, quote};

const HEADING: &str = "Let agents work in this project?";

/// The project is the prompt's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProjectQuestion {
    /// What this system cannot enforce.
    pub(crate) shortcomings: Vec<String>,
}

fn folders(prompt: &Prompt) -> impl Iterator<Item = String> {
    let folders = prompt.project.iter().flat_map(Project::folders);
    folders.map(|folder| folder.to_string_lossy().into_owned())
}

impl Kind for ProjectQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let mut out = format!("{HEADING}\n\n");
        out.extend(folders(prompt).map(|folder| fact("Writes", &folder)));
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
        let mut lines = vec![format!("{HEADING}{warning}")];
        lines.extend(folders(prompt).map(|folder| fit("Writable: ", &folder, "")));
        lines.push("Answer remember, and this project is not asked about again".into());
        lines[..3.min(lines.len())].join("\n")
    }

    fn grants(&self, _: &Prompt) -> Vec<Allowed> {
        vec![Allowed::Project]
    }

    fn terms(&self, _: &Prompt) -> Terms {
        Terms {
            once: "this one job or session only",
            what: "this project".into(),
            brief: None,
            place: " (the usual choice)".into(),
            usual_choice: Some("no more questions about this project"),
        }
    }

    fn advice_without_asking(&self, prompt: &Prompt) -> String {
        let mut root = inert(&folders(prompt).next().unwrap_or_default());
        if root.contains(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)) {
            root = quote(&root);
        }
        format!(
            ". The person can allow the project by running `mcp-wezterm trust {root}` in a terminal of their own"
        )
    }
}
