//! Which answers a question offers, and what each of them grants.

use super::prompt::{Prompt, Subject};
use crate::policy::Always;
use crate::store::grants::{Allowed, Scope};
use crate::text::{inert, quote};

impl Prompt {
    pub(crate) fn is_about_project(&self) -> bool {
        matches!(self.subject, Subject::Project { .. })
    }

    pub(crate) fn offers_always(&self) -> bool {
        self.subject != Subject::Text || self.always != Always::NotOffered
    }

    /// What "remember" stores, and where that holds.
    pub(crate) fn grants(&self) -> Vec<Allowed> {
        match (&self.subject, &self.always) {
            (Subject::Project { .. }, _) => vec![Allowed::Project],
            (Subject::Connection { to, .. }, _) => vec![Allowed::Connection { to: to.clone() }],
            (Subject::Text, Always::NotOffered) => Vec::new(),
            (Subject::Text, Always::Prefixes(all)) => {
                let grant = |prefix| Allowed::Prefix { prefix };
                all.iter().cloned().map(grant).collect()
            }
            (Subject::Text, Always::ExactCommand) => vec![Allowed::Command {
                command: self.text.clone(),
                folder: self.folder.clone(),
            }],
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope {
            profile: self.profile.clone(),
            host: self.host.clone(),
            project: self.project.clone(),
        }
    }

    /// Each yes that is offered, and all that it grants. The one to recommend comes first.
    pub(crate) fn answers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let (once, what) = match (&self.subject, &self.always) {
            (Subject::Project { .. }, _) => ("this one job or session only", "this project".into()),
            (Subject::Connection { .. }, _) => ("this command only", "this host and port".into()),
            (_, Always::Prefixes(all)) => (
                "this call only",
                format!("`{} …`", inert(&all.join(" …`, `"))),
            ),
            _ => ("this call only", "this exact command in this folder".into()),
        };
        let place = match (&self.project, &self.host, &self.always) {
            (_, _, Always::ExactCommand) => String::new(),
            _ if self.is_about_project() => " (the usual choice)".into(),
            (Some(project), ..) => format!(" in {}", inert(&project.root.to_string_lossy())),
            (None, Some(_), _) => " on this host".into(),
            (None, None, _) if self.subject == Subject::Text => " outside projects".into(),
            (None, None, _) => " under this profile".into(),
        };
        let remember = format!("allows {what}{place} until you revoke it");
        let always = format!("allows {what} until the server exits");
        let mut all = [
            Some(("Once", once.into())),
            self.offers_always().then_some(("Always", always)),
            self.can_remember.then_some(("Remember", remember)),
        ];
        if self.is_about_project() {
            all.reverse();
        }
        all.into_iter().flatten()
    }

    /// How the person can say yes without being asked, to go at the end of an error.
    pub(crate) fn advice_without_asking(&self) -> String {
        let Some(project) = self.project.as_ref().filter(|_| self.is_about_project()) else {
            return String::new();
        };
        let mut root = inert(&project.root.to_string_lossy());
        if root.contains(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)) {
            root = quote(&root);
        }
        format!(
            ". The person can allow the project by running `mcp-wezterm trust {root}` in a terminal of their own"
        )
    }
}
