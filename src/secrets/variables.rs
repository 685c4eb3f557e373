//! Which part of a variable's value is a secret.

use super::known::Secret;
use super::names::{Says, says};
use super::shapes;
use super::values::{
    is_blank, is_distinctive, is_known_token, is_path, is_reference, looks_random,
};

/// How likely a variable is to hold a secret, by where it comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The desktop sets many variables with random values.
    Inherited,
    /// A `.env` file, or a call's `env`.
    Given,
    /// The configuration names it, in `HIDDEN_ENV` or `PASS_ENV`.
    Declared,
}

pub(super) fn secrets_of(name: &str, value: &str, origin: Origin) -> Vec<Secret> {
    let says = says(name);
    let is_url = value.contains("://") && !value.starts_with(['{', '[']);
    let is_whole = match says {
        _ if is_blank(value) || is_reference(value) || is_url || is_path(value) => false,
        _ if is_known_token(value) || value.contains("PRIVATE KEY-----") => true,
        Says::Secret => true,
        Says::Description => false,
        _ if origin == Origin::Declared => true,
        Says::Maybe => is_distinctive(value),
        Says::Nothing => origin == Origin::Given && looks_random(value),
    };
    let mut parts = Vec::from_iter(is_whole.then_some(value));
    // A URL or a JSON text also has secrets of its own, which programs print alone.
    if value.contains([':', '=']) {
        let shapes = shapes::find(value, false).into_iter();
        parts.extend(shapes.map(|shape| &value[shape.found.range]));
    }
    if is_url && (origin != Origin::Inherited || says == Says::Secret) {
        // The path of a webhook is its password.
        let path = value
            .split(['?', '#'])
            .flat_map(|url| url.split('/').skip(3));
        parts.extend(path.filter(|part| looks_random(part) && !part.contains(['=', '@'])));
    }
    let mut secrets = Vec::new();
    for part in parts {
        let mut found = Secret::each_line(name, &part.replace("\\n", "\n"));
        if is_url {
            let decoded = percent_encoding::percent_decode_str(part).decode_utf8_lossy();
            found.extend(Secret::each_line(name, &decoded));
        }
        // `\n` may also be two characters of a password.
        if !part.contains("-----") {
            found.extend(Secret::each_line(name, part));
        }
        secrets.append(&mut found);
    }
    // A weak part is told by the name that stands before it in the value, as in `?password=x`.
    if !is_whole && value.contains('=') {
        for shape in shapes::find(value, false) {
            let parts = Secret::each_line(shape.found.name, &value[shape.found.range]);
            secrets.extend(parts.into_iter().filter(|part| part.is_weak));
        }
    }
    secrets.dedup();
    secrets
}
