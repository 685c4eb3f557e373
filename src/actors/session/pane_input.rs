//! Input to an adopted pane is recorded as hidden, and gets the lines that the pane then shows at a prompt.

use std::time::Duration;

use tokio::time::sleep;

use super::adopted::Adoption;
use super::stray;
use crate::actors::authorizer::Authorized;
use crate::output::{is_repl_prompt, names_secret};
use crate::store::audit::{self, HIDDEN_INPUT, Record};
use crate::wezterm::Before;

/// The pause before each look at the pane is twice the last, which makes 25 s in all.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LOOKS: u32 = 9;

impl Adoption {
    /// `earlier` is what other calls have typed of the first line.
    pub(super) async fn record_shown(self, typed: Authorized, earlier: String, before: Before) {
        let last = before.text.lines().last().unwrap_or_default();
        let Some(prompt) = last.strip_suffix(earlier.trim_end()).map(str::trim_end) else {
            return;
        };
        let gapped = format!("{prompt} ");
        let is_awaited = is_repl_prompt(&gapped) || (before.is_editing && !prompt.is_empty());
        if !is_awaited || names_secret(&gapped) {
            return;
        }
        let mut lines = Vec::new();
        for line in typed.masked_text.split_inclusive('\n') {
            let is_stray =
                !prompt.ends_with('>') && stray::may_be_password(line, &typed.proposal).await;
            // Half a secret cannot be masked. The call that ends the line records all of it.
            lines.push((!is_stray && line.ends_with('\n')).then_some(line));
        }
        let mut recorded = 0;
        for look in 0..LOOKS {
            if recorded == lines.iter().flatten().count() {
                return;
            }
            sleep(FIRST_PAUSE * 2_u32.pow(look)).await;
            let Ok(screen) = self.pane.text_since(&before.text).await else {
                return;
            };
            let shown = shown_lines(&screen, prompt, &lines);
            let count = shown.iter().flatten().count();
            if count > recorded {
                recorded = count;
                let hidden = format!("{HIDDEN_INPUT}\n");
                let text: String = shown.iter().map(|it| it.unwrap_or(&hidden)).collect();
                self.services.persistence.audit_later(Record::Shown {
                    id: typed.audit_id.clone(),
                    command: audit::command_text(&text, false),
                });
            }
        }
    }
}

/// Those of `lines` that `screen` has behind `prompt`, in order. Blanks do not count, since lines wrap.
fn shown_lines<'a>(screen: &str, prompt: &str, lines: &[Option<&'a str>]) -> Vec<Option<&'a str>> {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    // What is echoed on a later line than the prompt was not typed to it.
    let rows: Vec<_> = screen.lines().map(squeezed).collect();
    let (prompt, mut next) = (squeezed(prompt), 0);
    let mut find = |line: &str| {
        let wanted = prompt.clone() + &squeezed(line);
        let has_it = |at: &usize| {
            let mut shown = rows[*at..].iter().flat_map(|row| row.chars());
            rows[*at].len() > prompt.len() && wanted.chars().all(|it| shown.next() == Some(it))
        };
        let found = (next..rows.len()).find(has_it);
        next = found.map_or(next, |at| at + 1);
        found.is_some()
    };
    let shown = lines.iter().map(|line| line.filter(|line| find(line)));
    shown.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_echo_behind_the_prompt_counts() {
        let lines = [Some("echo long\n"), Some("pw\n"), Some("ls\n")];
        assert_eq!(
            shown_lines("$ echo lo\nng\npw\n$\npw\n$ ls", "$", &lines),
            [lines[0], None, lines[2]]
        );
    }
}
