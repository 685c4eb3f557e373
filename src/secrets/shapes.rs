//! Secrets that are told by what stands around them: `--token X`, `API_KEY=X`, `Bearer X`, a URL's login.

use std::ops::Range;

use super::known::Secret;
use super::logins;
use super::mask::{Found, first_mask, is_name_character, merged, replace};
use super::names::{Says, is_among, says};
use super::piped;
use super::values::{
    is_blank, is_distinctive, is_known_token, is_path, is_reference, looks_random,
};
use super::words::{after_spaces, value_at};

/// These stand before the credentials in an `Authorization` header.
const SCHEMES: &str = "Bearer Basic Token";
/// Programs whose option for a password does not say so.
const PASSWORD_OPTIONS: [(&str, &str, Form); 5] = [
    ("mysql mysqldump mysqladmin mariadb", "-p", Form::Attached),
    ("sshpass login", "-p", Form::Next),
    ("redis-cli", "-a", Form::Next),
    ("curl", "-u", Form::AfterUser),
    ("curl", "--user", Form::AfterUser),
];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Attached,
    Next,
    AfterUser,
}

pub(super) struct Shape<'a> {
    pub(super) found: Found<'a>,
    /// False inside quotes and here-documents, which may hold prose or a program's source.
    is_argument: bool,
}

/// `command`, with masks for what looks like a secret. What a shell would expand or run stays.
pub(crate) fn mask_shapes(command: &str) -> String {
    let found = find(command, true).into_iter().map(|shape| shape.found);
    replace(command, 0..command.len(), &merged(found.collect()))
}

/// The secrets in `text` that are clear enough to be masked in later output too. Unless
/// `is_command`, it is input to a program.
pub(super) fn secrets_in(text: &str, is_command: bool) -> Vec<Secret> {
    let shapes = find(text, is_command).into_iter();
    let clear = shapes.filter_map(|Shape { found, is_argument }| {
        let value = &text[found.range];
        (is_argument || looks_random(value)).then(|| Secret::each_line(found.name, value))
    });
    clear.flatten().collect()
}

/// With `has_arguments`, what stands outside quotes is taken for a command's arguments.
pub(super) fn find(text: &str, has_arguments: bool) -> Vec<Shape<'_>> {
    let in_url = |login: logins::Login| Shape {
        found: Found {
            range: login.secret,
            name: "password",
        },
        is_argument: has_arguments,
    };
    let mut shapes: Vec<_> = logins::find(text).map(in_url).collect();
    let document = text
        .find("<<")
        .and_then(|at| Some(at + text[at..].find('\n')?));
    let arguments_end = document.unwrap_or(text.len()) * usize::from(has_arguments);
    shapes.extend(piped::passwords(text).map(|range| Shape {
        is_argument: range.start < arguments_end,
        found: Found {
            range,
            name: "password",
        },
    }));
    let (mut at, mut quote, mut options) = (0, None, Vec::new());
    while let Some(next) = text[at..].chars().next() {
        let length = text[at..].find(|c| !is_name_character(c));
        let word = at..length.map_or(text.len(), |length| at + length);
        at = word.end.max(at + next.len_utf8());
        match next {
            '"' | '\'' if quote.is_none() => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            '\\' if quote != Some('\'') && text[at..].starts_with(['"', '\'', '\\', '\n']) => {
                at += 1
            }
            ';' | '|' | '&' | '\n' if quote.is_none() => options.clear(),
            _ => {}
        }
        if word.is_empty() {
            continue;
        }
        let name = &text[word.clone()];
        for (programs, option, form) in PASSWORD_OPTIONS {
            if is_among(programs, name) && !options.contains(&(option, form)) {
                options.push((option, form));
            }
        }
        let is_argument = quote.is_none() && word.start < arguments_end;
        let found = password_option(text, word.clone(), &options)
            .or_else(|| named_value(text, word.clone(), is_argument))
            .or(is_known_token(name).then_some(Found {
                range: word,
                name: "token",
            }));
        shapes.extend(found.map(|found| Shape { found, is_argument }));
    }
    let is_masked = |range: &Range<usize>| first_mask(&text[range.clone()]).is_some();
    shapes.retain(|Shape { found, .. }| !is_code(text, &found.range) && !is_masked(&found.range));
    shapes
}

/// Whether a shell would run or expand some of this. Masking it would hide what the command did.
fn is_code(text: &str, range: &Range<usize>) -> bool {
    let value = &text[range.clone()];
    let is_literal = text[..range.start].ends_with('\'') && text[range.end..].starts_with('\'');
    value.contains("$(")
        || value.contains("${")
        || value.contains(['`', '\n'])
        || is_reference(value)
        || (value.starts_with('$') && !is_literal)
}

fn password_option<'a>(
    text: &'a str,
    word: Range<usize>,
    options: &[(&str, Form)],
) -> Option<Found<'a>> {
    let given = &text[word.clone()];
    let range = options.iter().find_map(|&(option, form)| match form {
        Form::Attached if given.starts_with(option) => value_at(text, word.start + option.len()),
        Form::Next if given == option => value_at(text, after_spaces(text, word.end)),
        Form::AfterUser if given == option => {
            let login = value_at(text, after_spaces(text, word.end))?;
            Some(login.start + text[login.clone()].find(':')? + 1..login.end)
        }
        _ => None,
    })?;
    let name = "password";
    (!is_blank(&text[range.clone()])).then_some(Found { range, name })
}

/// The secret that follows `word`, if that names one.
fn named_value(text: &str, word: Range<usize>, is_argument: bool) -> Option<Found<'_>> {
    let (given, rest) = (&text[word.clone()], &text[word.end..]);
    let after = |separators: &[char]| {
        let unquoted = rest.trim_start_matches(['"', '\'', '\\']);
        let value = unquoted.trim_start_matches(' ').strip_prefix(separators)?;
        Some(after_spaces(text, text.len() - value.len()))
    };
    let is_assignment = rest.starts_with('=');
    let is_option = given.starts_with('-') && rest.starts_with(' ');
    let start = match () {
        _ if is_assignment => word.end + 1,
        _ if is_option => after_spaces(text, word.end),
        _ => after(&[':', '='])?,
    };
    let name = given.trim_start_matches('-');
    let says = says(name);
    if !matches!(says, Says::Secret | Says::Maybe) {
        return None;
    }
    let mut range = value_at(text, start)?;
    let first_word = text[range.clone()].split(' ').next()?;
    let has_scheme = is_among(SCHEMES, first_word) && is_among("Authorization", name);
    if has_scheme {
        range = value_at(text, after_spaces(text, range.start + first_word.len()))?;
    }
    let value = &text[range.clone()];
    let is_query = text[..word.start].ends_with(['?', '&', ';']) && is_assignment;
    let is_json = rest.starts_with(['"', '\\']) && range.start > start;
    let is_secret = match says {
        _ if is_blank(value) || is_path(value) || value.contains("://") => false,
        _ if is_option && value.starts_with('-') => false,
        _ if has_scheme => true,
        Says::Secret if is_query || is_json => true,
        Says::Secret if is_argument && (is_assignment || is_option) => true,
        Says::Secret => is_distinctive(value) && value.contains(|c: char| c.is_ascii_digit()),
        _ => looks_random(value),
    };
    is_secret.then_some(Found { range, name })
}
