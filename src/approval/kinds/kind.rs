//! What each kind of question has to say.

use crate::approval::prompt::Prompt;
use crate::permissions::Allowed;

pub(in crate::approval) trait Kind {
    /// The full text.
    fn render(&self, prompt: &Prompt) -> String;

    /// Three lines, for a client that shows no more.
    fn summary(&self, prompt: &Prompt) -> String;

    /// One line, which a notification may show too.
    fn title(&self, prompt: &Prompt) -> String {
        self.summary(prompt)
            .lines()
            .next()
            .unwrap_or_default()
            .into()
    }

    fn for_audit_log(&self, prompt: &Prompt) -> String {
        prompt.why.clone()
    }

    /// What "always" and "remember" grant. If it is empty, they are not offered.
    fn grants(&self, _: &Prompt) -> Vec<Allowed> {
        Vec::new()
    }

    fn terms(&self, prompt: &Prompt) -> Terms;

    /// How the person can say yes without being asked, to go at the end of an error.
    fn advice_without_asking(&self, _: &Prompt) -> String {
        String::new()
    }
}

/// The words that tell the person what each yes grants.
#[derive(Default)]
pub(in crate::approval) struct Terms {
    pub(in crate::approval) once: &'static str,
    /// What "always" and "remember" allow.
    pub(in crate::approval) what: String,
    /// The same in a few words, where the summary does not make it plain.
    pub(in crate::approval) brief: Option<String>,
    /// Where "remember" holds. It starts with a space.
    pub(in crate::approval) place: String,
    /// Why "remember" is recommended, if it is.
    pub(in crate::approval) usual_choice: Option<&'static str>,
}
