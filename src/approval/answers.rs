//! What every kind of question has: its texts, the answers that it offers, and what they grant.

use super::prompt::{Prompt, fact, quote_block};
use super::subject::Subject;
use crate::permissions::{Grant, Lifetime, Scope};
use crate::text::inert;

impl Prompt {
    pub(crate) fn render(&self) -> String {
        self.subject.kind().render(self)
    }

    pub(crate) fn summary(&self) -> String {
        self.subject.kind().summary(self)
    }

    pub(crate) fn title(&self) -> String {
        self.subject.kind().title(self)
    }

    pub(crate) fn for_audit_log(&self) -> String {
        self.subject.kind().for_audit_log(self)
    }

    pub(crate) fn advice_without_asking(&self) -> String {
        self.subject.kind().advice_without_asking(self)
    }

    /// Whether the proposal itself is still to be judged after a yes.
    pub(crate) fn is_preliminary(&self) -> bool {
        matches!(
            self.subject,
            Subject::Project(_) | Subject::Paths(_) | Subject::Ssh(_)
        )
    }

    pub(crate) fn offers_always(&self) -> bool {
        !self.subject.kind().grants(self).is_empty()
    }

    /// The grants that a yes of this lifetime makes.
    pub(crate) fn grants(&self, lifetime: &Lifetime, by: &str) -> Vec<Grant> {
        let scope = Scope {
            profile: self.profile.clone(),
            host: self.host.clone(),
            project: self.project.clone(),
        };
        let grant = |allowed| Grant::new(allowed, scope.clone(), lifetime.clone(), by);
        self.subject
            .kind()
            .grants(self)
            .into_iter()
            .map(grant)
            .collect()
    }

    /// Each yes that is offered, and all that it grants. The one to recommend comes first.
    pub(crate) fn answers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let terms = self.subject.kind().terms(self);
        let remember = format!("allows {}{} until you revoke it", terms.what, terms.place);
        let always = format!("allows {} until the server exits", terms.what);
        let mut all = [
            Some(("Once", terms.once.into())),
            self.offers_always().then_some(("Always", always)),
            self.can_remember.then_some(("Remember", remember)),
        ];
        if terms.usual_choice.is_some() {
            all.reverse();
        }
        all.into_iter().flatten()
    }

    /// A few words on the answers that last, for a form that may show nothing else about them.
    pub(crate) fn answers_in_brief(&self) -> Option<String> {
        let terms = self.subject.kind().terms(self);
        if let Some(why) = terms.usual_choice {
            return Some(format!("remember is the usual choice: {why}"));
        }
        let brief = terms.brief.filter(|_| self.offers_always())?;
        let remember = if self.can_remember { ", remember" } else { "" };
        Some(format!("always{remember}: {brief}"))
    }

    /// Where a remembered answer holds. `elsewhere` is for this machine, outside any project.
    pub(super) fn place_of_grant(&self, elsewhere: &str) -> String {
        match (&self.project, &self.host) {
            (Some(project), _) => format!(" in {}", inert(&project.root.to_string_lossy())),
            (None, Some(_)) => " on this host".into(),
            (None, None) => elsewhere.into(),
        }
    }

    pub(super) fn closing_facts(&self) -> String {
        let mut out = fact("Profile", &self.profile) + &fact("Why", &self.why) + "\n";
        out.extend(self.answers().map(|(label, grant)| fact(label, &grant)));
        out + &self.agents_reason()
    }

    pub(super) fn agents_reason(&self) -> String {
        let (mut out, reason) = (String::new(), self.reason.0.as_deref().unwrap_or_default());
        quote_block(&mut out, "The agent's reason, in its own words\n", reason);
        out
    }
}
