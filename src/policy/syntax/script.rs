//! A parsed text: its commands, and their words and redirections.

use std::ops::Range;

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .unwrap_or(text.len())
}

/// A piece of a word, after quote removal.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// Unquoted text, in which globs, braces and `~` are live.
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        quoted: bool,
    },
    /// An unsigned number that only the shell knows, such as `$?`.
    Number,
    /// A value that only the shell knows. If it `splits`, it can be any number of words.
    Unknown {
        splits: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub parts: Vec<Part>,
    pub span: Range<usize>,
}

impl Word {
    /// The text of a word that has no quotes or expansions.
    pub fn bare(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Bare(text)] => Some(text),
            _ => None,
        }
    }

    pub fn is_assignment(&self) -> bool {
        let Some(Part::Bare(text)) = self.parts.first() else {
            return false;
        };
        let (name, rest) = text.split_at(name_length(text));
        !name.is_empty() && (rest.starts_with(['=', '[']) || rest.starts_with("+="))
    }

    /// The text without quotes. Variables keep their names, and other expansions are left out.
    pub fn literal(&self) -> String {
        let mut literal = String::new();
        for part in &self.parts {
            match part {
                Part::Bare(text) | Part::Quoted(text) => literal.push_str(text),
                Part::Variable { name, .. } => literal.extend(["$", name]),
                Part::Number | Part::Unknown { .. } => {}
            }
        }
        literal
    }
}

#[derive(Debug)]
pub enum Redirect {
    Read(Word),
    Write(Word),
    /// The text of a here-document or here-string.
    Feed(String),
}

/// How a command is joined to the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Joint {
    #[default]
    Sequence,
    And,
    Or,
    Pipe,
}

#[derive(Debug)]
pub enum Body {
    Simple(Vec<Word>),
    Group(Script),
    Subshell(Script),
    /// Sections of which any may be skipped: `if`, `case`, and constructs that are not understood.
    Branches(Vec<Script>),
    While(Vec<Script>),
    For {
        name: String,
        values: Vec<Word>,
        body: Script,
    },
}

impl Default for Body {
    fn default() -> Self {
        Self::Simple(Vec::new())
    }
}

/// The inside of a command or process substitution.
#[derive(Debug)]
pub enum Substitution {
    Parsed(Script),
    Text(String),
}

#[derive(Debug, Default)]
pub struct Command {
    pub joint: Joint,
    pub negated: bool,
    /// `&` follows, which sends the whole `&&` list that ends here to the background.
    pub background: bool,
    pub body: Body,
    pub redirects: Vec<Redirect>,
    pub substitutions: Vec<Substitution>,
    pub span: Range<usize>,
}

pub type Script = Vec<Command>;

#[derive(Debug, Default)]
pub struct Reading {
    pub script: Script,
    /// Where the first construct that is not understood starts.
    pub doubt: Option<usize>,
    /// The tree is broken or differs from what a shell would read, so it may hide commands.
    pub misread: bool,
}
