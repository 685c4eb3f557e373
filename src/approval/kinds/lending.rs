//! The question whether one of the person's logins may be used for a running command.

use super::kind::{Kind, Terms};
use crate::approval::columns::{COLUMNS, cut, fit};
use crate::approval::prompt::{BAR, Prompt, fact, quote_block};
use crate::approval::subject::LendingQuestion;
use crate::permissions::{Allowed, Lending};
use crate::text::inert;

impl LendingQuestion {
    /// The part of the heading that may be cut short, between the parts that may not.
    fn heading(&self) -> (String, String, &'static str) {
        let (before, middle, after) = match &self.loan.lending {
            Lending::Fetch { remote } => {
                ("Fetch from ".into(), remote.clone(), " with your login?")
            }
            Lending::Push { remote, branch } => (
                "Push ".into(),
                format!("{branch} to {remote}"),
                " with your login?",
            ),
            Lending::ChangeRefs { remote, changes } => (
                "With your login, ".into(),
                format!("{changes} at {remote}"),
                "?",
            ),
            Lending::Sign { kind, key } => (
                format!("Sign commits and tags with your {kind} key "),
                key.clone(),
                "?",
            ),
            Lending::ReadRegistry { url } => (
                "Read the registry ".into(),
                url.clone(),
                " with your token?",
            ),
            Lending::Publish { url } => ("PUBLISH to ".into(), url.clone(), " with your token?"),
        };
        (before, middle, after)
    }
}

impl Kind for LendingQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let (before, middle, after) = self.heading();
        let mut out = format!("{before}{}{after}\n\n", inert(&middle));
        out += &fact("Login", "stays outside the walls; the agent cannot read it");
        if let Some(project) = &prompt.project {
            out += &fact("Project", &project.root.to_string_lossy());
        }
        out += &prompt.closing_facts();
        let details: Vec<_> = self.loan.details.iter().map(|line| inert(line)).collect();
        quote_block(&mut out, "What it is for\n", &details.join("\n"));
        quote_block(&mut out, "The command\n", &self.command);
        out
    }

    fn summary(&self, prompt: &Prompt) -> String {
        let (before, middle, after) = self.heading();
        let quoted = |text: &str| cut(&format!("{BAR}{}", inert(text)), COLUMNS);
        let mut lines = vec![fit(&before, &middle, after)];
        lines.extend(self.loan.details.iter().take(2).map(|line| quoted(line)));
        if let (1, Some(project)) = (lines.len(), &prompt.project) {
            lines.push(fit("For the project ", &project.root.to_string_lossy(), ""));
        }
        lines.push(quoted(&self.command));
        lines.truncate(3);
        lines.join("\n")
    }

    fn grants(&self, _: &Prompt) -> Vec<Allowed> {
        let login = Some(self.loan.lending.clone()).filter(Lending::can_be_granted);
        Vec::from_iter(login.map(|login| Allowed::Lending { login }))
    }

    fn terms(&self, prompt: &Prompt) -> Terms {
        let (once, what) = match self.loan.lending {
            Lending::Fetch { .. } => ("this command only", "fetching from this remote"),
            Lending::Push { .. } => ("this push only", "fast-forwards of this branch"),
            Lending::ChangeRefs { .. } => ("this push only", ""),
            Lending::Sign { .. } => ("this command only", "signing with this key"),
            Lending::ReadRegistry { .. } => ("this command only", "reading this registry"),
            Lending::Publish { .. } => ("this request only", ""),
        };
        Terms {
            once,
            what: what.into(),
            brief: matches!(self.loan.lending, Lending::Push { .. })
                .then(|| "later fast-forwards of this branch too".into()),
            place: prompt.place_of_grant(" under this profile"),
            ..Terms::default()
        }
    }
}
