//! Which programs get a login. This is no wall, since a program can take any name. It leaves the
//! connections of all others as they are: Java, for one, would not trust the proxy's certificate.

use std::fs::File;
use std::io::Read;

use rustix::process::Pid;

const MAX_COMMAND_BYTES: u64 = 4096;
const INTERPRETERS: [&str; 4] = ["node", "nodejs", "python", "pypy"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sandbox) enum Tool {
    Node,
    Python,
    Curl,
}

impl Tool {
    pub(in crate::sandbox) fn of_process(thread: Pid) -> Option<Self> {
        let file = File::open(format!("/proc/{}/cmdline", thread.as_raw_pid())).ok()?;
        let mut words = Vec::new();
        file.take(MAX_COMMAND_BYTES).read_to_end(&mut words).ok()?;
        Self::of_command(&String::from_utf8_lossy(&words))
    }

    /// Each of the words ends in a zero byte.
    pub(super) fn of_command(words: &str) -> Option<Self> {
        // npm writes a title over its arguments.
        if words.starts_with("npm ") {
            return Some(Self::Node);
        }
        let mut words = words.split('\0');
        let mut program = name(words.next()?);
        if INTERPRETERS.contains(&program) {
            let words = words.map(|word| word.strip_prefix("-m").unwrap_or(word));
            let mut operands = words.filter(|word| !word.is_empty() && !word.starts_with('-'));
            program = name(operands.next()?);
        }
        match program {
            "npm" | "npx" | "pnpm" | "pnpx" | "yarn" | "yarnpkg" | "corepack" => Some(Self::Node),
            "pip" | "__pip" | "uv" | "uvx" => Some(Self::Python),
            "curl" => Some(Self::Curl),
            _ => None,
        }
    }
}

/// Without folder, version and ending.
fn name(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    let ends_name = |c: char| c.is_ascii_digit() || c == '-' || c == '.';
    file.split(ends_name).next().unwrap_or(file)
}
