//! The parts of git's command line that the argument table cannot describe.

use super::super::expand::Arg;
use super::super::names::listed;
use super::super::usage::Usage;

const LEADING_FLAGS: &str = "-P --no-pager --no-optional-locks --literal-pathspecs";
const CONFIG_READS: &str = "-l --list --get --get-all --get-regexp --get-urlmatch";
const CONFIG_FLAGS: &str = "-z --null --global --system --local --worktree --show-origin \
    --show-scope --name-only --includes --no-includes --bool --int --path --all --regexp";

/// Splits off the harmless options before the subcommand. Returns the values of `-C`, and the rest.
pub fn after_leading_options(mut args: &[Arg]) -> (Vec<&Arg>, &[Arg]) {
    let mut folders = Vec::new();
    loop {
        match args {
            [option, folder, rest @ ..] if option.exact() == Some("-C") && folder.is_one_word() => {
                folders.push(folder);
                args = rest;
            }
            [flag, rest @ ..] if flag.exact().is_some_and(|f| listed(LEADING_FLAGS, f)) => {
                args = rest;
            }
            _ => return (folders, args),
        }
    }
}

/// `git config` reads no option after its first operand: `git config a.b --get` sets `a.b`.
pub fn config(args: &[Arg]) -> Usage {
    let mut usage = Usage::default();
    let (mut reads, mut has_operand) = (false, false);
    for (index, arg) in args.iter().enumerate().skip(1) {
        match arg.exact() {
            Some("get" | "list") if index == 1 => reads = true,
            Some(word) if !has_operand && listed(CONFIG_READS, word) => reads = true,
            Some(word) if !has_operand && listed(CONFIG_FLAGS, word) => {}
            Some(word) if !word.starts_with('-') => {
                if !reads && (has_operand || !word.contains('.')) {
                    usage.object(index, word);
                }
                has_operand = true;
            }
            _ => usage.object(index, &arg.text),
        }
    }
    usage
}
