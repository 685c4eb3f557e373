//! The question about a command, or about other text that the agent wants to type.

use super::kind::{Kind, Terms};
use crate::approval::columns::{COLUMNS, columns, cut, cut_middle};
use crate::approval::prompt::{BAR, INTERACTIVE, Prompt, fact, quote_block};
use crate::permissions::{Allowed, CommandInput};
use crate::policy::Always;
use crate::store::audit;
use crate::text::{excerpt, inert, quote};

const NAME_COLUMNS: usize = 20;
const HOST_COLUMNS: usize = 45;
const SHORT_BYTES: usize = 240;
const SHORT_LINES: usize = 5;
const EXACT_COMMAND: &str = "this exact command in this folder";

pub(super) struct Text;

impl Kind for Text {
    /// Each line of the agent's text stands behind a bar, so that it cannot imitate the facts. Only
    /// a short text comes before them, since a long one would push them out of sight.
    fn render(&self, prompt: &Prompt) -> String {
        let is_short =
            prompt.text.len() <= SHORT_BYTES && prompt.text.lines().count() <= SHORT_LINES;
        let (above, below) = if is_short {
            (&*prompt.text, "")
        } else {
            ("", &*prompt.text)
        };
        let mut out = format!("{}\n", prompt.heading);
        quote_block(&mut out, "", above);
        out.push('\n');
        let mut fact = |label: &str, value: &str| out += &fact(label, value);
        let place = prompt
            .host
            .as_ref()
            .map_or("this machine".into(), |host| format!("REMOTE host {host}"));
        fact(
            "Where",
            &prompt
                .folder
                .as_ref()
                .map_or(place.clone(), |folder| format!("{place}, in {folder}")),
        );
        fact(
            "Profile",
            &prompt
                .session
                .as_ref()
                .map_or(prompt.profile.clone(), |id| {
                    format!("{}, session {id}", prompt.profile)
                }),
        );
        fact("Why", &prompt.why);
        if let Some(names) = prompt.changed_names() {
            fact(
                "WARNING",
                &format!("it may run files that changed while agents could write them: {names}"),
            );
        }
        for (label, grant) in prompt.answers().filter(|(label, _)| *label != "Once") {
            fact(label, &grant);
        }
        if prompt.interactive {
            fact("Note", INTERACTIVE);
        }
        let extras = [
            (!prompt.env.is_empty()).then_some("variables"),
            prompt.stdin.as_ref().map(|_| "standard input"),
        ];
        let lines = below.lines().count();
        let parts = (lines > 0)
            .then(|| format!("{lines} line(s) of text"))
            .into_iter()
            .chain(extras.into_iter().flatten().map(String::from));
        let parts: Vec<_> = parts.collect();
        if !parts.is_empty() {
            fact("Below", &parts.join(", then "));
        }
        out += &prompt.agents_reason();
        let variables = prompt
            .env
            .iter()
            .map(|(name, value)| inert(&format!("{name}={value}")) + "\n");
        quote_block(&mut out, "", below);
        quote_block(&mut out, "Variables\n", &variables.collect::<String>());
        quote_block(
            &mut out,
            "Standard input\n",
            prompt.stdin.as_deref().unwrap_or_default(),
        );
        out
    }

    /// What it is, where it runs, and the text or its start.
    fn summary(&self, prompt: &Prompt) -> String {
        [prompt.what(), prompt.place(), prompt.start_of_text()].join("\n")
    }

    fn title(&self, prompt: &Prompt) -> String {
        if prompt.is_secret {
            return prompt.heading.into();
        }
        format!("{} {}", prompt.heading, excerpt(&prompt.text))
    }

    fn for_audit_log(&self, prompt: &Prompt) -> String {
        audit::command_text(&prompt.masked_text.0, prompt.is_secret)
    }

    fn grants(&self, prompt: &Prompt) -> Vec<Allowed> {
        match &prompt.always {
            Always::NotOffered => Vec::new(),
            Always::Prefixes(all) => {
                let grant = |prefix| Allowed::Prefix { prefix };
                all.iter().cloned().map(grant).collect()
            }
            Always::ExactCommand => vec![Allowed::Command {
                command: prompt.text.clone(),
                folder: prompt.folder.clone(),
                input: CommandInput {
                    env: prompt.env.clone(),
                    stdin: prompt.stdin.clone(),
                },
            }],
        }
    }

    fn terms(&self, prompt: &Prompt) -> Terms {
        let once = "this call only";
        let Always::Prefixes(all) = &prompt.always else {
            return Terms {
                once,
                what: EXACT_COMMAND.into(),
                brief: Some(EXACT_COMMAND.into()),
                ..Terms::default()
            };
        };
        let shown = |prefix: &String| format!("`{} …`", cut(&inert(prefix), NAME_COLUMNS));
        let shown: Vec<_> = all.iter().map(shown).collect();
        Terms {
            once,
            what: format!("`{} …`", inert(&all.join(" …`, `"))),
            brief: Some(list("any ", &shown, false, COLUMNS / 2)),
            place: prompt.place_of_grant(" outside projects"),
            usual_choice: None,
        }
    }
}

impl Prompt {
    fn changed_names(&self) -> Option<String> {
        let folder = self.folder.as_deref().unwrap_or("/");
        self.changed.as_ref()?.names(folder.as_ref())
    }

    fn what(&self) -> String {
        let count = match self.text.lines().count() {
            0 => return self.heading.into(),
            1 => "1 line".into(),
            lines => format!("{lines} lines"),
        };
        let start = format!("{} {count}", self.heading);
        if self.programs.is_empty() && !self.has_other_programs {
            return start;
        }
        let names: Vec<_> = self.programs.iter().map(|name| program(name)).collect();
        let start = format!("{start}, programs: ");
        list(&start, &names, self.has_other_programs, COLUMNS)
    }

    fn place(&self) -> String {
        let machine = self.host.as_ref().map_or("On this machine".into(), |host| {
            format!("On REMOTE host {}", cut_middle(&inert(host), HOST_COLUMNS))
        });
        let Some(folder) = &self.folder else {
            return machine;
        };
        let start = format!("{machine}, in ");
        let folder = cut_middle(&inert(folder), COLUMNS - columns(&start));
        start + &folder
    }

    /// The warning comes first, where a narrow window does not cut it off.
    fn start_of_text(&self) -> String {
        let mut lines = self.text.lines();
        let first = lines
            .next()
            .map_or(String::new(), |line| format!("{BAR}{}", inert(line)));
        let further = match lines.count() {
            0 => None,
            1 => Some("1 more line".into()),
            count => Some(format!("{count} more lines")),
        };
        let mut more: Vec<String> = further.into_iter().collect();
        more.extend(self.changed_names().map(|_| "agents changed code".into()));
        more.extend((!self.env.is_empty()).then(|| "variables".into()));
        more.extend(self.stdin.as_ref().map(|_| "stdin".into()));
        let line = |more: &[String]| match more {
            [] => first.clone(),
            _ => format!("MORE BELOW ({}) {first}", more.join(", ")),
        };
        if columns(&line(&more)) > COLUMNS {
            more.insert(0, "rest of this line".into());
        }
        cut(&line(&more), COLUMNS)
    }
}

/// A name that could pass for several, or for our own words, is quoted.
fn program(name: &str) -> String {
    let shown = cut(&inert(name), NAME_COLUMNS);
    let is_plain = |c: char| c.is_alphanumeric() || "._-+[".contains(c);
    if name.chars().all(is_plain) {
        shown
    } else {
        quote(&shown)
    }
}

/// As many items as fit, and then word of any others.
fn list(start: &str, items: &[String], has_others: bool, width: usize) -> String {
    let line = |count: usize| {
        let end = match (count, has_others || count < items.len()) {
            (_, false) => "",
            (0, true) => "cannot be listed",
            (_, true) => " and OTHERS",
        };
        format!("{start}{}{end}", items[..count].join(", "))
    };
    let fitting = (1..=items.len())
        .rev()
        .find(|&count| columns(&line(count)) <= width);
    line(fitting.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use unicode_width::UnicodeWidthStr;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_summary_is_three_lines_that_fit(
            texts in prop::collection::vec("[a' 漢\u{301}\u{fe0f}❤\t\n\u{1b}]{1,150}", 3..12),
            has_more: bool,
        ) {
            let prompt = Prompt {
                host: Some(texts[1].clone()),
                folder: Some(texts[2].clone()),
                stdin: has_more.then(String::new),
                programs: texts.clone(),
                has_other_programs: has_more,
                ..Prompt::example(&texts[0])
            };
            let summary = prompt.summary();
            prop_assert_eq!(summary.lines().count(), 3);
            for line in summary.lines() {
                prop_assert!(line.width().max(line.chars().count()) <= 100, "{}", line);
            }
        }
    }
}
