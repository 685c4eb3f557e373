//! What the look of a value says about it.

use super::names::is_among;

/// Services start their tokens with these, so that scanners can find them.
const TOKEN_PREFIXES: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- xoxp- xapp- sk- \
    sk_live_ sk_test_ rk_live_ whsec_ AKIA ASIA AIza npm_ pypi- hf_";
const MIN_TOKEN_BYTES: usize = 20;
const NO_VALUES: &str = "true false yes no on off none null nil 0 1";

/// Whether this is too little to be anybody's password.
pub(super) fn is_blank(value: &str) -> bool {
    !value.contains(char::is_alphanumeric) || is_among(NO_VALUES, value)
}

/// Whether this only says where the value comes from: `$NAME`, `${NAME:-x}` or `$(command)`.
pub(super) fn is_reference(value: &str) -> bool {
    let is_variable = |name: &str| {
        let is_capital = |b: u8| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_';
        name.bytes().all(is_capital)
    };
    value.starts_with('`')
        || value
            .strip_prefix('$')
            .is_some_and(|rest| rest.starts_with(['{', '(']) || is_variable(rest))
}

pub(super) fn is_path(value: &str) -> bool {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    ["/", "./", "../", "~/"]
        .iter()
        .any(|s| value.starts_with(s))
        && !(value.chars().all(is_base64) && looks_random(value))
}

pub(super) fn is_known_token(value: &str) -> bool {
    value.len() >= MIN_TOKEN_BYTES
        && (TOKEN_PREFIXES.split(' ')).any(|prefix| value.starts_with(prefix))
        && !value.contains(char::is_whitespace)
        && value.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

/// Whether a machine made this. Random text changes between digits, small letters and capitals at
/// about every second character, and words do so only where a new one starts.
pub(crate) fn looks_random(value: &str) -> bool {
    const MIN_BYTES: usize = 16;
    const MIN_RUN_BYTES: usize = 12;
    const MAX_BYTES_PER_CHANGE: usize = 4;
    let changes = |pair: &&[u8]| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    let is_random = |run: &str| {
        let count = run.as_bytes().windows(2).filter(changes).count();
        run.len() >= MIN_RUN_BYTES && count * MAX_BYTES_PER_CHANGE >= run.len()
    };
    // By chance, some hexadecimal numbers have few changes.
    let is_hexadecimal =
        |text: &str| text.len() >= 32 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    value.len() >= MIN_BYTES
        && !value.contains(char::is_whitespace)
        && (is_known_token(value) || is_hexadecimal(value) || runs.any(is_random))
}

/// Whether a text that holds this holds it because it is the secret. `postgres` and `3000` occur anyway.
pub(super) fn is_distinctive(value: &str) -> bool {
    let has = |kind: fn(&u8) -> bool| value.as_bytes().iter().any(kind);
    let has_symbol = has(|b| !b.is_ascii_alphanumeric() && !b" _-.".contains(b));
    let least = if has(u8::is_ascii_alphabetic) && (has(u8::is_ascii_digit) || has_symbol) {
        7
    } else if value.bytes().all(|b| b.is_ascii_alphabetic()) {
        15
    } else {
        12
    };
    value.len() >= least
}
