//! Kinds of programs, by name.

use super::expand::Arg;
use super::names::{base_name, listed};

pub const SHELLS: &str = "bash sh zsh dash ash ksh mksh rbash fish csh tcsh nu elvish xonsh pwsh";
const LOGINS: &str = "ssh mosh telnet rsh rlogin su sudo doas runuser login newgrp pkexec run0 \
    tmux screen zellij byobu script chroot nsenter unshare busybox";
const INTERPRETERS: &str = "python pypy ipython perl ruby irb node nodejs deno bun php lua luajit \
    tclsh R Rscript julia ghci guile erl iex expect gdb sqlite psql mysql mariadb redis-cli mongosh";
/// These start a program in a container or an environment of theirs.
const LAUNCHERS: &str = "docker podman kubectl uv poetry pipenv conda bundle";
/// Options of shells and interpreters whose value is not the script.
const VALUED_OPTIONS: &str = "-o -O -I -W -X --rcfile --init-file --require --import";

/// Whether this is a known shell, multiplexer or remote login.
pub fn is_shell(program: &str) -> bool {
    // A login shell's name starts with a dash.
    let name = base_name(program).trim_start_matches('-');
    listed(SHELLS, name) || listed(LOGINS, name)
}

fn is_interpreter(name: &str) -> bool {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    listed(INTERPRETERS, unversioned)
}

/// Whether a program that wraps no command would read code from the terminal.
pub fn takes_typed_code(name: &str, args: &[Arg]) -> bool {
    let any = |list| args.iter().any(|arg| listed(list, &arg.text));
    let is_client = listed("sqlite3 psql mysql mariadb redis-cli mongosh gdb", name);
    let is_value = |index: usize| index > 0 && listed(VALUED_OPTIONS, &args[index - 1].text);
    let has_operand = (0..args.len()).any(|i| !args[i].text.starts_with('-') && !is_value(i));
    let waits = if is_shell(name) {
        !listed(SHELLS, name) || !has_operand || any("-i -s")
    } else if listed(LAUNCHERS, name) {
        let is_bare = |last: &Arg| is_shell(&last.text) || is_interpreter(base_name(&last.text));
        let takes_input =
            any("-i -it -ti --interactive --stdin") || args.last().is_some_and(is_bare);
        any("shell attach") || (any("run exec") && takes_input)
    } else {
        is_interpreter(name) && (is_client || !has_operand || any("-i"))
    };
    waits && !any("--version --help -V")
}

/// Whether the command acts on the shell's history or jobs, which differ from one time to the next.
pub fn depends_on_shell_state(name: &str, args: &[Arg]) -> bool {
    let names_job = args.iter().any(|arg| arg.text.starts_with('%'));
    listed("fc r fg bg", name) || (name == "kill" && names_job)
}
