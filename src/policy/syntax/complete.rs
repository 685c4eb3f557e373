//! Tells whether typed text is a whole command, or needs more lines.

use super::super::limits::MAX_TEXT_BYTES;
use super::super::names::listed;
use super::fallback_parse::{LEADING_KEYWORDS, tokens};
use super::parser::parse;
use super::words::Token;

/// False only when more lines could complete `text`, which ends in a newline. An outright syntax
/// error is complete, and so is text past a limit: both are then judged, instead of waited on.
pub fn is_complete(text: &str) -> bool {
    if text.len() > MAX_TEXT_BYTES {
        return true;
    }
    let found = tokens(text);
    let mut open = Open::default();
    if !found.tokens.iter().all(|token| open.accept(token)) {
        return true;
    }
    let ends_in_newline = matches!(found.tokens.last(), Some(Token::Operator("\n")));
    if text.ends_with("\\\n") && !ends_in_newline && !found.open_quote {
        return false;
    }
    let unfinished = found.open_quote || open.needs_command || !open.closers.is_empty();
    if found.open_here_document && !text.contains("((") {
        return false;
    }
    // Tokens alone misjudge some whole commands, such as a shift in arithmetic.
    !(unfinished || found.open_here_document)
        || parse(text).map_or(true, |tree| !tree.root_node().has_error())
}

/// The constructs that the tokens so far have left open.
#[derive(Default)]
struct Open {
    closers: Vec<&'static str>,
    in_command: bool,
    needs_command: bool,
    previous: &'static str,
}

impl Open {
    /// False if no further text could make this token right.
    fn accept(&mut self, token: &Token) -> bool {
        let previous = std::mem::take(&mut self.previous);
        let after_redirection = previous.contains(['<', '>']);
        match token {
            // The name after `function` leaves the next word in command position.
            Token::Word(_) if previous == "function" => {
                (self.in_command, self.needs_command) = (false, true);
                true
            }
            Token::Word(word) => self.word(word.bare().unwrap_or_default()),
            Token::Operator(operator) => {
                self.previous = operator;
                !after_redirection && self.operator(operator, previous)
            }
        }
    }

    fn word(&mut self, word: &str) -> bool {
        self.needs_command = false;
        if self.in_command && !(word == "]]" && self.closers.last() == Some(&"]]")) {
            return true;
        }
        self.in_command = !listed(LEADING_KEYWORDS, word);
        match word {
            "if" => self.closers.push("fi"),
            "case" => self.closers.push("esac"),
            "for" | "while" | "until" | "select" => self.closers.push("done"),
            "{" => self.closers.push("}"),
            "[[" => self.closers.push("]]"),
            "function" => self.previous = "function",
            "then" | "elif" | "else" => return self.closers.last() == Some(&"fi"),
            "do" => return self.closers.last() == Some(&"done"),
            "fi" | "esac" | "done" | "}" | "]]" => return self.closers.pop() == Some(word),
            _ => {}
        }
        true
    }

    fn operator(&mut self, operator: &str, previous: &str) -> bool {
        let in_case = self.closers.last() == Some(&"esac");
        let had_command = std::mem::take(&mut self.in_command);
        match operator {
            "\n" => true,
            "(" => {
                self.closers.push(")");
                true
            }
            ")" if in_case => true,
            ")" => {
                // `name()` still lacks its body.
                self.needs_command = previous == "(";
                self.closers.pop() == Some(")")
            }
            ";;" => in_case || self.closers.last() == Some(&")"),
            ";" | "&" => had_command || previous == ")" || in_case,
            "&&" | "||" | "|" | "|&" => {
                self.needs_command = true;
                had_command || previous == ")"
            }
            _ => {
                self.in_command = true;
                true
            }
        }
    }
}
