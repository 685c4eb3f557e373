//! The syntax of `.env` files. Each library has its own, so this reads what any of them would.

use super::mask::is_name_character;

/// A name, and its value: as the file spells it, and again as a program gets it if that differs.
/// An assignment that is commented out counts, since it often holds the key for production.
pub(super) fn parse(text: &str) -> Vec<(&str, String)> {
    let (mut rest, mut all) = (text.trim_start_matches('\u{feff}'), Vec::new());
    while !rest.is_empty() {
        let line_end = rest.find(['\n', '\r']).map_or(rest.len(), |at| at + 1);
        let Some((name, start)) = assignment(&rest[..line_end]) else {
            rest = &rest[line_end..];
            continue;
        };
        let is_comment = rest.trim_start().starts_with('#');
        let limit = if is_comment { line_end } else { rest.len() };
        let mut end = line_end;
        if let Some(quoted) = quoted(&rest[start..limit]) {
            end = end.max(start + quoted.len() + 2);
            all.push((name, quoted.into()));
            if rest[start..].starts_with('"') && quoted.contains('\\') {
                all.push((name, unescaped(quoted)));
            }
        } else {
            let line = &rest[start..line_end];
            let comments = [" #", "\t#"].iter().filter_map(|mark| line.find(mark));
            let value = line[..comments.min().unwrap_or(line.len())].trim();
            if !(value.starts_with('#') && rest[..start].ends_with([' ', '\t'])) {
                all.push((name, value.trim_start_matches(['"', '\'']).into()));
            }
        }
        rest = &rest[end..];
    }
    all
}

/// The name that `line` assigns to, and where the value starts.
fn assignment(line: &str) -> Option<(&str, usize)> {
    let is_comment = line.trim_start().starts_with('#');
    let rest = line.trim_start_matches([' ', '\t', '#']);
    let rest = rest.strip_prefix("export ").unwrap_or(rest).trim_start();
    let (name, rest) = rest.split_at(rest.find(|c| !is_name_character(c))?);
    let rest = rest.trim_start_matches([' ', '\t']);
    let with_colon = || rest.strip_prefix(": ").filter(|_| !is_comment);
    let value = rest.strip_prefix('=').or_else(with_colon)?;
    let start = line.len() - value.trim_start_matches([' ', '\t']).len();
    (!name.is_empty()).then_some((name, start))
}

/// What is between the quote with which `text` starts and its partner, on whichever line. A quote
/// that opens another value is no partner, so one that was left out costs no later assignment.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| "\"'`".contains(*c))?;
    let (inner, mut is_escaped) = (&text[1..], false);
    let end = inner.find(|c| {
        let closes = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped && quote == '"';
        closes
    })?;
    let after = inner[end + 1..].trim_start_matches([' ', '\t']);
    (after.is_empty() || after.starts_with(['\n', '\r', '#', ';'])).then(|| &inner[..end])
}

fn unescaped(text: &str) -> String {
    let (mut out, mut characters) = (String::new(), text.chars());
    while let Some(next) = characters.next() {
        match (next == '\\').then(|| characters.next()).flatten() {
            None => out.push(next),
            Some('n') => out.push('\n'),
            Some('r') => out.push('\r'),
            Some(escaped @ ('"' | '\\' | '$' | '`')) => out.push(escaped),
            Some(other) => out.extend(['\\', other]),
        }
    }
    out
}
