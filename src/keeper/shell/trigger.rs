//! How a command is put to the shell, so that it runs as it would in a script. The guesses here
//! choose only how tidy the result is, never what runs.

use std::borrow::Cow;

use crate::config::Shell;

/// This fixed line is all that passes through the line editor. It holds no text of the command.
const RUN: &str = r#" \builtin eval "$__mw_run""#;
const SURVIVE_ERREXIT: &str = r#" __mw_arm "$?" "$(trap -p ERR)" && :;"#;
const SURVIVE_EXPANSION_ERRORS: &str = r#" __mw_arm "$?" "$(trap -p ERR)" 1 && :;"#;
const WITHOUT_JOB_CONTROL: &str = " __mw_quiet && :;";

/// Whether the shell has background jobs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Jobs {
    None,
    Some,
    /// Job control stays on there, because stopping a remote command goes by process groups.
    Remote,
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || ";&|(){}".contains(c)
}

fn has_word(command: &str, words: &[&str]) -> bool {
    command
        .split(is_separator)
        .any(|word| words.contains(&word))
}

pub(super) fn starts_job(command: &str) -> bool {
    let stands_alone = |(at, _): (usize, &str)| {
        !command[..at].ends_with(['&', '>', '<', '|']) && !command[at + 1..].starts_with(['&', '>'])
    };
    command.match_indices('&').any(stands_alone)
}

/// The line that makes the shell source `command`.
pub(super) fn line(command: &str, shell: Shell, jobs: Jobs) -> String {
    if shell == Shell::Zsh {
        return RUN.into();
    }
    // With job control, bash announces a job's end in the middle of whichever command is running.
    // A job that is to outlast its command needs job control, to get a process group of its own.
    let would_announce = if starts_job(command) {
        has_word(command, &["wait"])
    } else {
        jobs == Jobs::Some
    };
    let is_quiet =
        would_announce && jobs != Jobs::Remote && !has_word(command, &["fg", "bg", "jobs"]);
    let may_use_errexit = has_word(command, &["set", "source", "."]);
    let is_shielded =
        can_be_shielded(command) && (code_lines(command) == 1 || can_be_grouped(command));
    let parts = [
        (may_use_errexit && !is_shielded, SURVIVE_ERREXIT),
        (is_shielded, SURVIVE_EXPANSION_ERRORS),
        (is_quiet, WITHOUT_JOB_CONTROL),
        (true, RUN),
    ];
    parts
        .into_iter()
        .filter_map(|(is_wanted, part)| is_wanted.then_some(part))
        .collect()
}

/// Whether the hooks' ERR trap alone may stand in for `set -e`. A command that could replace the
/// trap would then go on after a failure, which is worse than losing the session. The hooks look
/// at the functions that it calls.
fn can_be_shielded(command: &str) -> bool {
    let is_risky = |word: &str| {
        let word = word.trim_matches(['"', '\'', '\\']);
        word.eq_ignore_ascii_case("err")
            || ["ZERR", "TRAPZERR", "eval", "source", "errtrace"].contains(&word)
            || (word.starts_with('+') && word.contains('E'))
    };
    let is_dot = |statement: &str| {
        let is_prefix =
            |word: &&str| ["if", "then", "do", "else", "!", "builtin", "command"].contains(word);
        statement.split_whitespace().find(|word| !is_prefix(word)) == Some(".")
    };
    has_word(command, &["set"])
        && command.contains('$')
        && !command.split(is_separator).any(is_risky)
        && !command
            .split(|c| c != ' ' && c != '\t' && is_separator(c))
            .any(is_dot)
}

/// The end of a `set -…` with which the command begins, if nothing later turns an option off.
/// zsh runs no trap before an unset variable ends it under `set -e`, so the hooks turn that option
/// off, and their trap stands in for it.
fn strict_start(command: &str) -> Option<usize> {
    let remarks = command
        .split_inclusive('\n')
        .take_while(|line| !is_code(line));
    let before: usize = remarks.map(str::len).sum();
    let options = command[before..].trim_start().strip_prefix("set -")?;
    let length = options.find(|c: char| !c.is_ascii_alphabetic() && !" -".contains(c))?;
    let turns_off = |word: &str| {
        let letters = word
            .strip_prefix('+')
            .filter(|rest| rest.chars().all(|c| c.is_ascii_alphabetic()));
        letters.is_some_and(|letters| letters.contains(['e', 'o']))
            || word.ends_with("setopt")
            || word == "emulate"
    };
    let is_plain = can_be_shielded(command) && !command.split(is_separator).any(turns_off);
    (is_plain && options[length..].starts_with(['\n', ';']))
        .then(|| command.len() - options.len() + length)
}

fn is_code(line: &str) -> bool {
    !line.trim_start().starts_with('#') && !line.trim().is_empty()
}

fn code_lines(command: &str) -> usize {
    command.lines().filter(|line| is_code(line)).count()
}

fn can_be_grouped(command: &str) -> bool {
    !has_word(command, &["shopt", "alias"]) && !command.trim_end().ends_with('\\')
}

/// What the shell sources. After a failed `${x:?}` or `set -u` check an interactive bash goes on
/// with the next line, unless the lines are one group. A group is parsed before any of it runs, so
/// text that changes how later lines are parsed has to do without.
pub(super) fn script(command: &str, shell: Shell) -> Cow<'_, str> {
    if let Some(at) = strict_start(command).filter(|_| shell == Shell::Zsh) {
        return format!("{}; __mw_shield{}", &command[..at], &command[at..]).into();
    }
    let may_go_on = shell == Shell::Bash && command.contains('$') && code_lines(command) > 1;
    if may_go_on && can_be_grouped(command) {
        return format!("{{ {command}\n}}").into();
    }
    command.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn job_control_is_off_only_where_it_would_print() {
        for (command, jobs, is_off) in [
            ("a && b 2>&1 &>c |& d", Jobs::None, false),
            ("server &", Jobs::Some, false),
            ("a & b & wait", Jobs::None, true),
            ("ls", Jobs::Some, true),
            ("fg %1", Jobs::Some, false),
            ("a & wait", Jobs::Remote, false),
        ] {
            assert_eq!(
                line(command, Shell::Bash, jobs).contains(WITHOUT_JOB_CONTROL),
                is_off,
                "{command}"
            );
        }
    }
}
