//! Telling a command from a password that has missed its program and reached a shell's prompt.

use std::path::Path;

use crate::approval::proposal::Proposal;
use crate::background::blocking;
use crate::login::command_path;

/// What bash or zsh runs without a file of that name. One that is missing here is only recorded later.
const SHELL_WORDS: &str = "! . : [ [[ { alias bg break builtin case cd command declare dirs disown echo eval exec exit \
    export false fg for function hash history if jobs kill let local logout popd printf pushd pwd read readonly return \
    select set setopt shift shopt source test time trap true type typeset ulimit umask unalias unset until wait while";
/// With these, a line can do something although its first word is no command.
const ACTIVE: [&str; 8] = ["\n", "<", ">", "(", ")", "`", "${", "$["];
const SEPARATORS: [char; 3] = [';', '&', '|'];
const MAX_PASSWORD_BYTES: usize = 4096;

/// Whether `line` names no command that is known here. A session's own shell may know more.
pub(super) async fn may_be_password(line: &str, place: &Proposal) -> bool {
    let Some(programs) = programs_of(line) else {
        return false;
    };
    // A remote host's programs are not known here, and the exit code tells only of the last one.
    if place.host.is_some() && programs.len() > 1 {
        return false;
    }
    let path = command_path().await;
    let cwd = place.cwd.clone().filter(|_| place.host.is_none());
    let exists = move |name: &String| match name.contains('/') {
        true => (Path::new(cwd.as_deref().unwrap_or("/")).join(name)).is_file(),
        false => std::env::split_paths(path).any(|folder| folder.join(name).is_file()),
    };
    let look = move || Ok(!programs.iter().any(exists));
    blocking(look).await.unwrap_or(true)
}

/// The programs that `line` would start. None if it may do anything else.
fn programs_of(line: &str) -> Option<Vec<String>> {
    let line = line.trim();
    // The exit code tells only of the last command, so the others have to be bare names.
    let is_open = |it: char| it.is_whitespace() || "${*?[~".contains(it);
    if line.len() > MAX_PASSWORD_BYTES
        || ACTIVE.iter().any(|sign| line.contains(sign))
        || (line.contains(SEPARATORS) && line.contains(is_open))
    {
        return None;
    }
    let program = |word: &str| {
        let name = word.replace(['\'', '"', '\\'], "");
        let is_own = SHELL_WORDS.split(' ').any(|own| own == name);
        (!is_own && !is_assignment(word)).then_some(name)
    };
    let commands = line.split(SEPARATORS);
    (commands.filter_map(|it| it.split_whitespace().next()))
        .map(program)
        .collect()
}

fn is_assignment(word: &str) -> bool {
    let rest = word.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_');
    word.contains('=') && rest.starts_with(['=', '+', '['])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_can_do_more_than_start_its_programs_is_no_password() {
        for (line, programs) in [
            ("pa$$w0rd!", "pa$$w0rd!"),
            ("open sesame now", "open"),
            ("Tr0ub&d;or", "Tr0ub d or"),
            ("x;'r'm", "x rm"),
        ] {
            assert_eq!(programs_of(line).unwrap().join(" "), programs);
        }
        for line in [
            "x; rm a",
            "rm$IFS.;x",
            "x $(rm a)",
            "x `rm a`",
            "x >a",
            "x\nrm a",
            "A=1 x",
            "cd a",
            "exit;x",
        ] {
            assert_eq!(programs_of(line), None, "{line}");
        }
    }
}
