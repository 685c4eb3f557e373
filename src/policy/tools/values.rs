//! Checks for values that decide whether an option or operand changes something.

use std::sync::LazyLock;

use regex::Regex;

use super::super::expand::{Arg, Shape};
use super::super::names::{is_number, listed};

/// Longer programs are asked about, which bounds the time that matching takes.
const MAX_PROGRAM_BYTES: usize = 4096;

pub fn is_date_format(operand: &str) -> bool {
    operand.starts_with('+')
}

pub fn is_no_assignment(operand: &str) -> bool {
    !operand.contains('=')
}

/// binutils read more arguments from `@file`.
pub fn is_no_response_file(operand: &str) -> bool {
    !operand.starts_with('@')
}

pub fn is_no_file(output: &str) -> bool {
    matches!(output, "-" | "/dev/null" | "/dev/stdout" | "/dev/stderr")
}

pub fn is_reading_method(method: &str) -> bool {
    matches!(method, "GET" | "HEAD")
}

/// `@file` would send that file's lines.
pub fn is_inline_header(header: &str) -> bool {
    !header.starts_with('@') && !header.contains(['\r', '\n'])
}

pub fn is_plain_write_out(format: &str) -> bool {
    !format.starts_with('@') && !format.contains("%output")
}

/// less takes the text after `+` for keys that were typed, and `!` among them runs a command.
pub fn is_reading_less(operand: &str) -> bool {
    operand.strip_prefix('+').is_none_or(|keys| {
        let searches = keys.strip_prefix('/').is_some_and(is_plain_search);
        searches || is_number(keys) || matches!(keys, "g" | "G" | "F")
    })
}

/// In less, a control character ends a search, and `$` ends an option so that another can follow.
pub fn is_plain_search(pattern: &str) -> bool {
    pattern
        .chars()
        .all(|c| c == ' ' || (c.is_ascii_graphic() && c != '$'))
}

pub fn is_reading_reflog(operand: &str) -> bool {
    !listed("expire delete drop write", operand)
}

/// tar reaches `host:file` through a remote shell.
pub fn is_local_archive(archive: &str) -> bool {
    !archive.contains(':')
}

pub fn is_web_url(url: &str) -> bool {
    let scheme = url.split_once("://").map_or("", |(scheme, _)| scheme);
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

/// The file of a value such as `@file` or `field=@file`.
pub fn without_at_sign(value: &Arg) -> Arg {
    let after_field = value.text.find("=@").map(|offset| offset + 2);
    value.tail(after_field.unwrap_or(usize::from(value.text.starts_with('@'))))
}

/// Whether fetching this only reads, and the local file that it names.
pub fn url(arg: &Arg, surely_url: bool) -> (bool, Option<Arg>) {
    if is_web_url(&arg.text) {
        return (arg.shape != Shape::Anything, None);
    }
    let (start, rest) = arg.text.split_once(':').unwrap_or((&arg.text, ""));
    if start.eq_ignore_ascii_case("file") {
        return (arg.is_known(), Some(file_url_path(rest, arg.is_known())));
    }
    // Other schemes can send any bytes to a service, and curl's own globs can spell a scheme.
    let is_host = !rest.starts_with('/') && !arg.text.contains(['{', '[']);
    let authority = arg.text.split('/').next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let guessed = ["dict.", "smtp.", "ldap."]
        .iter()
        .any(|p| host.to_lowercase().starts_with(p));
    (
        arg.is_known() && is_host && !guessed,
        (!surely_url).then(|| without_at_sign(arg)),
    )
}

/// Whether wget may save this URL under a name that starts with a dot.
pub fn may_name_dot_file(url: &Arg) -> bool {
    let path = percent_decoded(url.text.split(['?', '#']).next().unwrap_or_default());
    // `host:file` is short for an FTP address.
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_dotted = name.split(':').any(|piece| piece.starts_with('.'));
    is_dotted || matches!(url.shape, Shape::Partial | Shape::Anything)
}

fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok())
        {
            Some(byte) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            None => bytes.extend(b"%".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn file_url_path(after_scheme: &str, known: bool) -> Arg {
    let path = match after_scheme.strip_prefix("//") {
        Some(with_host) => &with_host[with_host.find('/').unwrap_or(with_host.len())..],
        None => after_scheme,
    };
    let decoded = percent_decoded(path);
    // curl removes `..` from the text before the kernel sees it, so links lead elsewhere.
    let plain = !decoded.contains(['{', '[', '?', '#', '\u{fffd}']) && !decoded.contains("..");
    Arg::new(
        decoded,
        if known && plain {
            Shape::Exact
        } else {
            Shape::Partial
        },
    )
}

/// Accepts only the commands that print, delete, quit or substitute without `w` and `e`.
pub fn is_reading_sed(script: &str) -> bool {
    static SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
        // Versions of sed differ on a delimiter inside brackets, so none is accepted there.
        let pattern = |d: &str| {
            let bracket =
                format!(r"\[\^?(?:[^\]\[\\\n{d}^]|\[:[a-z]+:\])(?:[^\]\[\\\n{d}]|\[:[a-z]+:\])*\]");
            format!(r"(?:[^\\\n\[{d}]|\\[^\n]|{bracket})*")
        };
        let substitute =
            |d: &str| format!(r"s{d}{}{d}(?:[^\\\n{d}]|\\[^\n])*{d}[gpiI0-9]*", pattern(d));
        let substitutes = ["/", r"\|", "#", ",", "@"].map(substitute).join("|");
        let address = format!(r"(?:[0-9]+(?:~[0-9]+)?|\$|/{}/I?)", pattern("/"));
        let range = format!(r"(?:{address}(?:,(?:{address}|\+[0-9]+))?)? *!? *");
        let command =
            format!(r" *(?:{range}\{{ *)?{range}(?:[pPdDnNgGhHxqQl=]|{substitutes})?[ }}]*");
        Regex::new(&format!(r"\A{command}(?:[;\n]{command})*\z")).expect("the pattern is constant")
    });
    script.len() <= MAX_PROGRAM_BYTES && SCRIPT.is_match(script)
}

/// Refuses every word and sign by which awk can run, open or write something.
pub fn is_reading_awk(program: &str) -> bool {
    let risky = [
        "system",
        "getline",
        "ARGV",
        "ARGC",
        "SYMTAB",
        "extension",
        "@",
        "\\\n",
    ];
    // `>` and `|` redirect only in a print statement; before the first one they compare or match.
    let after_print = program.find("print").map_or("", |start| &program[start..]);
    !risky.iter().any(|word| program.contains(word)) && !after_print.contains(['>', '|'])
}
