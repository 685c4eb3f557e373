//! Which variables a command may set without leaving the allow list.

use super::names::{is_number, listed};

const HARMLESS: &str = "TZ TERM COLORTERM NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE CI \
    SYSTEMD_COLORS TIME_STYLE QUOTING_STYLE BLOCK_SIZE RUST_BACKTRACE";
/// Lower-case names that bash, zsh or common programs give a meaning.
const SPECIAL: &str = "path cdpath fpath manpath mailpath module_path fignore psvar watch argv \
    status pipestatus prompt histchars signals options commands functions aliases galiases \
    saliases builtins reswords modules parameters widgets keymaps history historywords dirstack \
    nameddirs userdirs usergroups jobdirs jobstates jobtexts funcstack termcap terminfo mapfile \
    langinfo errnos sysparams auto_resume";
/// Upper-case names that scripts like, and that no shell or listed program reads.
const CUSTOMARY: &str = "DIR FILE FILES SRC DEST BASE ROOT REPO TARGET BRANCH COMMIT PATTERN LOG \
    LOGFILE OUT URL UNIT SERVICE PID COUNT START END";
const SPECIAL_STARTS: [&str; 6] = ["zsh_", "zle_", "dis_", "npm_", "mcp_", "func"];
const SPECIAL_ENDS: [&str; 2] = ["_proxy", "_functions"];

/// Whether this setting can change only how output looks.
pub fn is_harmless(name: &str, value: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+.:@,/%".contains(c);
    // A time zone, terminal or locale can be given as the path of a file to load.
    let names_file = value.trim_start_matches(':').starts_with('/') || value.contains("..");
    if names_file || !value.chars().all(plain) {
        return false;
    }
    match name {
        // zsh evaluates these as arithmetic.
        "COLUMNS" | "LINES" => is_number(value),
        "LANG" | "LANGUAGE" => keeps_ascii(value),
        _ if name.starts_with("LC_") => {
            name.bytes().all(|b| b.is_ascii_uppercase() || b == b'_') && keeps_ascii(value)
        }
        _ => listed(HARMLESS, name),
    }
}

/// In GBK, Big5 and Shift JIS a backslash can be half of a letter, which changes how a shell reads.
fn keeps_ascii(locale: &str) -> bool {
    let locale = locale.to_ascii_lowercase();
    let east_asian = ["zh", "ja", "ko"].iter().any(|l| locale.starts_with(l));
    !east_asian || locale.ends_with(".utf-8") || locale.ends_with(".utf8")
}

/// Whether a text may set this variable: it means nothing to a shell or a program.
pub fn is_scratch(name: &str) -> bool {
    let lower = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_';
    match name.as_bytes() {
        [letter] => letter.is_ascii_alphabetic(),
        [b'a'..=b'z', ..] => {
            name.bytes().all(lower)
                && !listed(SPECIAL, name)
                && !SPECIAL_STARTS.iter().any(|start| name.starts_with(start))
                && !SPECIAL_ENDS.iter().any(|end| name.ends_with(end))
        }
        _ => listed(CUSTOMARY, name),
    }
}
