//! Finds commands in text that tree-sitter cannot parse, by splitting it at the operators.
//! That is a guess, so it serves to deny and never to allow.

use std::mem::take;

use super::super::names::{is_number, listed};
use super::super::request::Dialect;
use super::script::{Body, Command, Part, Redirect, Script, Substitution, Word};
use super::words::{Splitter, Token};

/// Words after which a command starts.
pub const LEADING_KEYWORDS: &str = "if then elif else while until do ! { coproc";

pub struct Tokens {
    pub tokens: Vec<Token>,
    pub substitutions: Vec<String>,
    pub open_quote: bool,
    pub open_here_document: bool,
}

/// The tokens of `text`, without its comments and here-documents.
pub fn tokens(text: &str) -> Tokens {
    let mut splitter = Splitter::new(text, 0..text.len(), Dialect::Bash, &[]);
    let mut tokens = Vec::new();
    let mut delimiters = Vec::new();
    let mut open_here_document = false;
    while let Some(token) = splitter.token() {
        match (tokens.last(), &token) {
            (Some(Token::Operator(operator @ ("<<" | "<<-"))), Token::Word(word)) => {
                delimiters.push((word.clone(), *operator == "<<-"));
            }
            (_, Token::Operator("\n")) => {
                for (delimiter, indented) in delimiters.drain(..) {
                    open_here_document |= !skip_here_document(&mut splitter, &delimiter, indented);
                }
            }
            _ => {}
        }
        tokens.push(token);
    }
    Tokens {
        tokens,
        substitutions: splitter.unparsed,
        open_quote: splitter.unclosed,
        open_here_document,
    }
}

/// The length of a here-document's body, and that of the line which ends it, if one does.
pub fn measure_here_document(
    text: &str,
    delimiter: &str,
    indented: bool,
) -> (usize, Option<usize>) {
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        let bare = line.strip_suffix('\n').unwrap_or(line);
        if bare.trim_start_matches(|c| indented && c == '\t') == delimiter {
            return (length, Some(bare.len()));
        }
        length += line.len();
    }
    (length, None)
}

fn skip_here_document(splitter: &mut Splitter<'_>, delimiter: &Word, indented: bool) -> bool {
    let rest = splitter.rest();
    let (length, last_line) = measure_here_document(rest, &delimiter.literal(), indented);
    if delimiter.bare().is_some() {
        let mut body = Splitter::new(rest, 0..length, Dialect::Bash, &[]);
        body.expanding_text(None);
        splitter.unparsed.append(&mut body.unparsed);
    }
    splitter.at += length + last_line.unwrap_or(0);
    last_line.is_some()
}

/// Takes each run of words between control operators for a command.
pub fn read_without_tree(text: &str) -> Script {
    let found = tokens(text);
    let mut script = Script::new();
    let mut command = Command::default();
    let mut words: Vec<Word> = Vec::new();
    let mut redirection: Option<&str> = None;
    for token in found.tokens.into_iter().chain([Token::Operator("\n")]) {
        match (token, redirection.take()) {
            (Token::Word(word), Some("<")) => command.redirects.push(Redirect::Read(word)),
            (Token::Word(word), Some(">" | ">>" | ">|" | "&>" | "&>>")) => {
                command.redirects.push(Redirect::Write(word));
            }
            (Token::Word(_), Some(_)) => {}
            (Token::Word(word), None) if words.is_empty() && is_leading_keyword(&word) => {}
            (Token::Word(word), None) => words.push(word),
            (Token::Operator(operator), _) if operator.contains(['<', '>']) => {
                let before = |word: &Word| text[word.span.end..].starts_with(operator);
                words.pop_if(|word| word.bare().is_some_and(is_number) && before(word));
                redirection = Some(operator);
            }
            (Token::Operator(_), _) => {
                if let (Some(first), Some(last)) = (words.first(), words.last()) {
                    command.span = first.span.start..last.span.end;
                }
                command.body = Body::Simple(take(&mut words));
                script.push(take(&mut command));
            }
        }
    }
    let substitutions = found.substitutions.into_iter().map(Substitution::Text);
    command.substitutions = substitutions.collect();
    script.push(command);
    script
}

fn is_leading_keyword(word: &Word) -> bool {
    word.bare()
        .is_some_and(|bare| listed(LEADING_KEYWORDS, bare))
}

/// The words of a list entry, or `None` if it is no simple command.
pub fn simple_words(entry: &str) -> Option<Vec<String>> {
    let literal = |token| match token {
        Token::Word(word) => Some(word.literal()),
        Token::Operator(_) => None,
    };
    tokens(entry.trim())
        .tokens
        .into_iter()
        .map(literal)
        .collect()
}

/// The code of `text` without white space, and without the prose in quotes and comments.
pub fn skeleton(text: &str) -> String {
    let mut skeleton = String::new();
    for token in tokens(text).tokens {
        match token {
            Token::Operator(operator) => skeleton.push_str(operator.trim()),
            Token::Word(word) => skeleton.extend(word.parts.iter().map(|part| match part {
                Part::Bare(text) => text,
                _ => "'",
            })),
        }
    }
    skeleton
}
