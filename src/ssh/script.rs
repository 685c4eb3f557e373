//! The shell text that is sent to the far side.
//!
//! The remote login shell may be fish or csh, so it only ever sees fixed words in single quotes.
//! Everything of the user's goes through standard input, where `ps` does not show it either.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::error::{Code, Error};
use crate::text::{excerpt, quote};

/// Reads a script from standard input.
pub(crate) const READ_SCRIPT: &str = "exec sh -s";
/// One argument holds 128 KiB at most, so a longer command is read from descriptor 3.
pub(crate) const MAX_ARGUMENT_BYTES: usize = 120 * 1024;
pub(crate) const READ_LONG_COMMAND: &str =
    r#"IFS= read -rd "" __mw_text <&3; exec 3<&-; eval "$__mw_text""#;

const STOP: &str = include_str!("stop.sh");
const JOB: &str = include_str!("job.sh");

pub(crate) struct Setting<'a> {
    pub(crate) cwd: Option<&'a str>,
    pub(crate) env: &'a BTreeMap<String, String>,
    /// Goes in every mark.
    pub(crate) secret: &'a str,
}

impl Setting<'_> {
    fn enter(&self) -> String {
        match self.cwd {
            None | Some("~") => "cd".into(),
            Some(cwd) if cwd.starts_with('/') => format!("cd {}", quote(cwd)),
            Some(cwd) => format!("cd ~/{}", quote(cwd.strip_prefix("~/").unwrap_or(cwd))),
        }
    }

    /// The names were checked to be identifiers.
    fn exports(&self) -> String {
        self.env
            .iter()
            .fold(String::new(), |mut lines, (name, value)| {
                let _ = writeln!(lines, "export {name}={}", quote(value));
                lines
            })
    }
}

/// `marker` is the entry of the environment by which the job's processes are known.
pub(crate) fn job(
    setting: &Setting<'_>,
    marker: &str,
    command: &str,
    stdin: Option<&str>,
) -> String {
    let (secret, enter, exports) = (setting.secret, setting.enter(), setting.exports());
    let feed = stdin.map_or("</dev/null".into(), |text| {
        format!(
            "printf %b {} |",
            quote(&text.replace('\\', r"\\").replace('\0', r"\0000"))
        )
    });
    let (feed, redirect) = if stdin.is_some() {
        (&*feed, "")
    } else {
        ("", &*feed)
    };
    let text = if command.len() > MAX_ARGUMENT_BYTES {
        format!(
            "{} 3<<'{secret}'\n{command}\n{secret}",
            quote(READ_LONG_COMMAND)
        )
    } else {
        quote(command)
    };
    let portable = if is_portable(command) { "1" } else { "" };
    // The braces make sh read all of the script before it runs any.
    format!(
        "{{\nsecret={secret} marker={marker} portable={portable}\nenter() {{ {enter}; }}\n\
         job() {{ {feed} (\nunset BASH_ENV ENV\n{exports}exec \"$1\" \"$2\" 2>&5 4<&- 5>&- -c {text}\n) {redirect}; }}\n{}{}}}\n",
        code_of(STOP),
        code_of(JOB)
    )
}

/// sh reads its script at a cost per byte, and has no use for comments.
fn code_of(script: &str) -> String {
    let lines = script.split_inclusive('\n').map(str::trim_start);
    lines.filter(|line| !line.starts_with('#')).collect()
}

/// Whether sh is sure to read `command` as bash does, which is how it was judged.
fn is_portable(command: &str) -> bool {
    let command = command.replace("&&", ";").replace("2>&1", "");
    command.len() <= MAX_ARGUMENT_BYTES
        && !command.contains(['$', '&', '`', '(', '{', '[', '\\', '!'])
        && !command.contains("<<")
}

/// Asks for [`session`] by a mark, and runs it in bash.
pub(crate) fn bootstrap(secret: &str) -> String {
    let mark = |kind: &str| format!(r#"printf "\033]133;{kind};mw={secret};$0\007""#);
    format!(
        r#"exec sh -c 'command -v bash >/dev/null && exec bash --norc -c "$1" ""; {}' bash 'IFS=$(printf "\035") read -rs -d "$(printf "\036")" -p "$({})" early text; printf -v text %b "$text"; eval "$text"'"#,
        mark("X"),
        mark("I")
    )
}

/// Starts the interactive shell, with `rc` as its only rc file.
pub(crate) fn session(setting: &Setting<'_>, rc: &str) -> String {
    format!(
        "{} || {{ printf '\\033]133;X;mw={};cwd\\007'; exit 1; }}\n{}exec \"$BASH\" --rcfile <(printf %s {}) -i",
        setting.enter(),
        setting.secret,
        setting.exports(),
        quote(rc)
    )
}

/// `text` in a form that a terminal passes on unchanged, for `printf %b`. The first delimiter sets
/// it apart from anything that was typed early.
pub(crate) fn in_band(text: &str) -> Vec<u8> {
    let mut encoded = String::from("\x1d");
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if byte != b'\\' => encoded.push(char::from(byte)),
            _ => drop(write!(encoded, "\\x{byte:02x}")),
        }
    }
    (encoded + "\x1e").into_bytes()
}

/// Stops the `command` of the shell `pid`, or without one ends the shell and all it started.
/// `session` and `command` are the entries of the environment by which their processes are known.
pub(crate) fn stop(session: &str, pid: u32, command: Option<&str>) -> String {
    let call = match command {
        Some(command) => format!("stop_command {session} {pid} {command}"),
        None => format!("end_session {session} {pid}"),
    };
    format!("{{\n{}{call}\nexit 0\n}}\n", code_of(STOP))
}

/// What an `X` mark from the far side means.
pub(crate) fn refusal(cause: &str, cwd: Option<&str>) -> Error {
    if cause == "cwd" {
        return Code::InvalidArgument.because(format!(
            "`cwd` {} is not a folder that can be entered on the remote host. Give another, or none for the home folder",
            excerpt(cwd.unwrap_or("~"))
        ));
    }
    Code::SshFailed.because(
        "the remote host has no bash, so sessions cannot be policed there. exec_once can run plain commands \
         under sh: words, quotes, globs, `|`, `;`, `&&` and file redirections, with no `$`, brackets or backslashes",
    )
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, Stdio};

    use super::*;
    use crate::random;

    /// The signal that a stop aimed at a process of the session `owner` brings it, if any.
    fn fate(owner: &str, session: &str, command: Option<&str>) -> Option<i32> {
        let _children = crate::CHILDREN.read();
        let mut cat = Command::new("cat");
        // SAFETY: `signal` may be called between fork and exec. Under `nohup` this one is ignored.
        unsafe {
            cat.pre_exec(|| {
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut shell = cat
            .env("SESSION", owner)
            .stdin(Stdio::piped())
            .process_group(0)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        // Until it answers, its variables may not be in place.
        shell.stdin.as_ref().unwrap().write_all(b"x").unwrap();
        shell.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let script = stop(&format!("SESSION={session}"), shell.id(), command);
        let run = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert!(run.status.success());
        shell.wait().unwrap().signal()
    }

    #[test]
    fn a_stop_spares_a_stranger_that_has_the_shells_id() {
        let (ours, theirs) = (random::secret(), random::secret());
        let command = format!("COMMAND={}", random::secret());
        assert_eq!(fate(&theirs, &ours, Some(&command)), None);
        assert_eq!(fate(&theirs, &ours, None), None);
        assert_eq!(fate(&ours, &ours, None), Some(libc::SIGHUP));
    }
}
