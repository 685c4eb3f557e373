//! The line that makes the shell source the agent's command. It is the only text of the agent's
//! that passes through the line editor, and holds nothing of the command itself.

use crate::config::Shell;

const RUN: &str = r#" \builtin eval "$__mw_run""#;
const SURVIVE_ERREXIT: &str = r#" __mw_arm $? "$(trap -p ERR)" && :;"#;
const WITHOUT_JOB_CONTROL: &str = " __mw_quiet && :;";
const ERREXIT_SIGNS: [&str; 4] = ["set -", "source ", ". /", ". ./"];

/// Whether the shell has background jobs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Jobs {
    None,
    Some,
    /// Job control stays on there, because stopping a remote command goes by process groups.
    Remote,
}

/// The guesses here choose only how tidy the result is, never what runs.
pub(super) fn line(command: &str, shell: Shell, jobs: Jobs) -> String {
    let has_word = |words: &[&str]| {
        command
            .split(|c: char| !c.is_alphanumeric() && c != '-')
            .any(|word| words.contains(&word))
    };
    let starts_job = command.match_indices('&').any(|(at, _)| {
        !command[..at].ends_with(['&', '>', '<', '|']) && !command[at + 1..].starts_with(['&', '>'])
    });
    // With job control, zsh announces a job's start in the command's output, and bash a job's end.
    let would_announce = match shell {
        Shell::Zsh => starts_job,
        Shell::Bash if starts_job => has_word(&["wait"]),
        Shell::Bash => jobs == Jobs::Some,
    };
    let is_quiet = would_announce && jobs != Jobs::Remote && !has_word(&["fg", "bg", "jobs"]);
    let may_use_errexit =
        shell == Shell::Bash && ERREXIT_SIGNS.iter().any(|sign| command.contains(sign));
    let parts = [
        (may_use_errexit, SURVIVE_ERREXIT),
        (is_quiet, WITHOUT_JOB_CONTROL),
        (true, RUN),
    ];
    parts
        .into_iter()
        .filter_map(|(is_wanted, part)| is_wanted.then_some(part))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn job_control_is_off_only_where_it_would_print() {
        for (command, shell, jobs, is_off) in [
            ("a && b 2>&1 &>c |& d", Shell::Zsh, Jobs::Some, false),
            ("a &", Shell::Zsh, Jobs::None, true),
            ("server &", Shell::Bash, Jobs::Some, false),
            ("a & b & wait", Shell::Bash, Jobs::None, true),
            ("ls", Shell::Bash, Jobs::Some, true),
            ("fg %1", Shell::Bash, Jobs::Some, false),
            ("a & wait", Shell::Bash, Jobs::Remote, false),
        ] {
            assert_eq!(
                line(command, shell, jobs).contains(WITHOUT_JOB_CONTROL),
                is_off,
                "{command}"
            );
        }
    }
}
