//! Kinds of programs, by name.

use super::expand::Arg;
use super::{base_name, listed};

pub const SHELLS: &str = "bash sh zsh dash ash ksh mksh rbash fish csh tcsh nu elvish xonsh pwsh";
const LOGINS: &str = "ssh mosh telnet rsh rlogin su sudo doas runuser login newgrp pkexec run0 \
    tmux screen zellij byobu script chroot nsenter unshare busybox";
const INTERPRETERS: &str = "python pypy ipython perl ruby irb node nodejs deno bun php lua luajit \
    tclsh R Rscript julia ghci guile erl iex expect gdb sqlite psql mysql mariadb redis-cli mongosh";
/// These run whatever their arguments say, so no prefix of theirs is a fair thing to approve.
const RUNNERS: &str = "awk gawk mawk nawk sed source . npx uvx bunx parallel alias export declare \
    typeset local readonly unset set shopt setopt enable hash let read printf test [ fc bind";
const SUBCOMMAND_TOOLS: &str = "git cargo rustup go npm pnpm yarn pip pip3 uv poetry conda gem \
    bundle composer dotnet mvn gradle docker podman kubectl helm terraform gh aws gcloud az \
    systemctl hostnamectl timedatectl loginctl service ip apt apt-get dnf yum snap brew";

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
    let has_operand = args.iter().any(|arg| !arg.text.starts_with('-'));
    let waits = if is_shell(name) {
        !listed(SHELLS, name) || !has_operand || any("-i -s")
    } else {
        is_interpreter(name) && (is_client || !has_operand || any("-i"))
    };
    waits && !any("--version --help -V")
}

/// The words that "always" would approve for this command, if it may be offered at all.
pub fn approvable_prefix<'a>(program: &'a str, args: &'a [Arg]) -> Option<Vec<&'a str>> {
    let name = base_name(program);
    let plain = |word: &str| {
        word.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-+./:".contains(c))
    };
    // A relative path names another file in each folder.
    let relative = program.contains('/') && !program.starts_with('/');
    let runs_anything = is_shell(name) || is_interpreter(name) || listed(RUNNERS, name);
    if name.is_empty() || relative || runs_anything || !plain(program) {
        return None;
    }
    if !listed(SUBCOMMAND_TOOLS, name) {
        return Some(vec![program]);
    }
    let subcommand = args.first()?.exact()?;
    let is_word = plain(subcommand) && subcommand.starts_with(|c: char| c.is_ascii_lowercase());
    is_word.then(|| vec![program, subcommand])
}
