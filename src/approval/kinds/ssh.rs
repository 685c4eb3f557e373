//! The question whether an agent may log in to a host over ssh.

use super::kind::{Kind, Terms};
use crate::approval::columns::{COLUMNS, cut, fit};
use crate::approval::prompt::{BAR, Prompt, fact, quote_block};
use crate::approval::subject::SshQuestion;
use crate::permissions::Allowed;
use crate::text::inert;

const MEANS: &str = "it uses your keys, and no sandbox holds over there";

fn heading(prompt: &Prompt) -> String {
    fit(
        "Connect to ",
        prompt.host.as_deref().unwrap_or_default(),
        " over ssh?",
    )
}

impl Kind for SshQuestion {
    fn render(&self, prompt: &Prompt) -> String {
        let mut out = format!("{}\n\n", heading(prompt));
        out += &fact("Host", prompt.host.as_deref().unwrap_or_default());
        out += &(fact("Means", MEANS) + &prompt.closing_facts());
        quote_block(&mut out, "The command that asked first\n", &self.command);
        out
    }

    fn summary(&self, prompt: &Prompt) -> String {
        let command = cut(&format!("{BAR}{}", inert(&self.command)), COLUMNS);
        [
            heading(prompt),
            fit("For the profile ", &prompt.profile, ""),
            command,
        ]
        .join("\n")
    }

    fn grants(&self, _: &Prompt) -> Vec<Allowed> {
        vec![Allowed::Ssh]
    }

    fn terms(&self, _: &Prompt) -> Terms {
        Terms {
            once: "this one job or session only",
            what: "this host".into(),
            place: " under this profile".into(),
            ..Terms::default()
        }
    }
}
