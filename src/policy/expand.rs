//! Turns words into the arguments that a program would get, as far as those can be told.

use std::collections::HashMap;

use glob::Pattern;

use super::folders::Folders;
use super::names::is_number;
use super::paths::{Files, WILDCARDS, may_match_parent};
use super::syntax::{Part, Word};

/// Marks the place of an unknown value in the text of an argument.
pub const UNKNOWN: &str = "\u{fffd}";
/// A name that `find` gives to its command. No shell text can spell it, since it holds a NUL.
pub const FOUND: &str = "./\u{fffd}\0";
const MAX_BRACE_WORDS: usize = 256;
/// How much text braces and variables may add to one request.
const MAX_GROWTH_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Exact,
    /// One of several matches of a glob, whose order depends on the locale.
    Match,
    /// A glob that is not expanded, with its pattern.
    Glob(String),
    /// One word, of which some is unknown.
    Partial,
    /// Any number of words with any text.
    Anything,
}

#[derive(Clone, Debug)]
pub struct Arg {
    pub text: String,
    pub shape: Shape,
}

impl Arg {
    pub fn new(text: impl Into<String>, shape: Shape) -> Self {
        let text = text.into();
        Self { text, shape }
    }

    pub fn exact(&self) -> Option<&str> {
        (self.shape == Shape::Exact).then_some(&self.text)
    }

    /// The text is what the program gets.
    pub fn is_known(&self) -> bool {
        matches!(self.shape, Shape::Exact | Shape::Match)
    }

    pub fn is_one_word(&self) -> bool {
        matches!(self.shape, Shape::Exact | Shape::Partial)
    }

    pub fn may_be_many(&self) -> bool {
        matches!(self.shape, Shape::Glob(_) | Shape::Anything)
    }

    /// It may turn out to be an option that its text does not show.
    pub fn may_hide_option(&self) -> bool {
        match self.shape {
            Shape::Exact => false,
            Shape::Match => self.text.starts_with('-'),
            Shape::Glob(_) => self.text.starts_with(['-', '*', '?', '[']),
            Shape::Partial => self.text.starts_with('-') || self.text.starts_with(UNKNOWN),
            Shape::Anything => true,
        }
    }

    /// The argument from byte `start` on, as a value joined to an option.
    pub fn tail(&self, start: usize) -> Self {
        let shape = match self.shape {
            Shape::Glob(_) => Shape::Anything,
            ref other => other.clone(),
        };
        Self::new(&self.text[start..], shape)
    }
}

pub struct Expander {
    /// The variables whose values are known.
    pub variables: HashMap<String, Arg>,
    growth_left: usize,
}

impl Expander {
    pub fn new() -> Self {
        Self {
            variables: HashMap::new(),
            growth_left: MAX_GROWTH_BYTES,
        }
    }

    fn grow(&mut self, bytes: usize) -> bool {
        self.growth_left = self.growth_left.saturating_sub(bytes);
        self.growth_left > 0
    }

    /// Appends the word's arguments, with globs left as they are. False if it is not understood.
    pub fn expand(&mut self, word: &Word, home: &str, at: &Folders, out: &mut Vec<Arg>) -> bool {
        let has_braces =
            |part: &Part| matches!(part, Part::Bare(text) if text.contains(['{', '}']));
        if !word.parts.iter().any(has_braces) {
            out.push(self.join(&word.parts, home, at));
            return true;
        }
        let Some(alternatives) = self.alternatives(word) else {
            out.push(Arg::new(word.literal(), Shape::Anything));
            return false;
        };
        // bash drops an empty alternative, and zsh keeps it.
        let (empty, full): (Vec<_>, Vec<_>) = alternatives.iter().partition(|a| a.is_empty());
        out.extend(full.into_iter().map(|parts| self.join(parts, home, at)));
        empty.is_empty()
    }

    /// Brace expansion, for braces that hold no quotes, expansions or other braces.
    fn alternatives(&mut self, word: &Word) -> Option<Vec<Vec<Part>>> {
        let mut all = vec![Vec::new()];
        for part in &word.parts {
            let Part::Bare(text) = part else {
                all.iter_mut().for_each(|parts| parts.push(part.clone()));
                continue;
            };
            for piece in text.split_inclusive('}') {
                let (before, choices) = brace_choices(piece)?;
                let count = all.len() * choices.len();
                if count > MAX_BRACE_WORDS || !self.grow(count * word.span.len()) {
                    return None;
                }
                let pairs = all.iter().flat_map(|a| choices.iter().map(move |c| (a, c)));
                all = pairs
                    .map(|(a, c)| appended(a, [before, c].concat()))
                    .collect();
            }
        }
        Some(all)
    }

    fn join(&mut self, parts: &[Part], home: &str, at: &Folders) -> Arg {
        let mut joined = Joined::default();
        for (index, part) in parts.iter().enumerate() {
            match part {
                Part::Bare(text) if index == 0 && text.starts_with('~') => {
                    joined.tilde(&text[1..], parts.len() == 1, home);
                }
                Part::Bare(text) => joined.bare(text),
                Part::Quoted(text) => joined.quoted(text),
                Part::Number => {
                    // A leading digit tells it from an option.
                    joined.quoted("0");
                    joined.unknown(false);
                }
                Part::Unknown { splits } => joined.unknown(*splits),
                Part::Variable { name, quoted } => match self.value(name, home, at) {
                    Some(value) => joined.value(&value, *quoted),
                    None => joined.unknown(!quoted),
                },
            }
        }
        joined.finish()
    }

    fn value(&mut self, name: &str, home: &str, at: &Folders) -> Option<Arg> {
        let value = match (self.variables.get(name), name) {
            _ if self.growth_left == 0 => return None,
            (Some(value), _) => value.clone(),
            (None, "HOME") => Arg::new(home, Shape::Exact),
            (None, "PWD") => Arg::new(at.only()?.to_str()?, Shape::Exact),
            (None, _) => return None,
        };
        self.grow(value.text.len()).then_some(value)
    }
}

/// An argument being put together, both as text and as a glob pattern.
#[derive(Default)]
struct Joined {
    text: String,
    /// Exists from the first unquoted wildcard on.
    pattern: Option<String>,
    has_bracket: bool,
    partial: bool,
    splits: bool,
}

impl Joined {
    fn bare(&mut self, text: &str) {
        if text.contains(WILDCARDS) && self.pattern.is_none() {
            self.pattern = Some(Pattern::escape(&self.text));
        }
        self.has_bracket |= text.contains('[');
        self.pattern.iter_mut().for_each(|p| p.push_str(text));
        self.text.push_str(text);
    }

    fn quoted(&mut self, text: &str) {
        if let Some(pattern) = &mut self.pattern {
            // Quotes inside brackets have no spelling in a pattern.
            self.splits |= self.has_bracket;
            pattern.push_str(&Pattern::escape(text));
        }
        self.text.push_str(text);
    }

    fn unknown(&mut self, splits: bool) {
        self.text.push_str(UNKNOWN);
        self.partial = true;
        self.splits |= splits;
    }

    fn tilde(&mut self, rest: &str, whole_word: bool, home: &str) {
        if rest.starts_with('/') || (rest.is_empty() && whole_word) {
            self.quoted(home);
        } else {
            self.unknown(false);
        }
        self.bare(rest);
    }

    fn value(&mut self, value: &Arg, quoted: bool) {
        let fragile = value.text.is_empty()
            || value.text.contains([' ', '\t', '\n', '\\', '('])
            || value.text.contains(WILDCARDS);
        match value.shape {
            Shape::Exact | Shape::Match if quoted || !fragile => self.quoted(&value.text),
            // One unknown match stands for them all, and is judged as its glob is.
            Shape::Glob(_) if quoted => self.bare(&value.text),
            _ => self.unknown(!quoted),
        }
    }

    fn finish(self) -> Arg {
        // A `[` that nothing closes is plain text, as in the command of that name.
        let globs = self.text.contains(['*', '?', ']']);
        let shape = match self.pattern.filter(|_| globs) {
            _ if self.splits => Shape::Anything,
            Some(pattern) if self.partial || may_match_parent(&pattern) => Shape::Anything,
            Some(pattern) => Shape::Glob(pattern),
            None if self.partial => Shape::Partial,
            None => Shape::Exact,
        };
        Arg::new(self.text, shape)
    }
}

fn appended(parts: &[Part], text: String) -> Vec<Part> {
    let mut parts = parts.to_vec();
    match parts.last_mut() {
        Some(Part::Bare(last)) => last.push_str(&text),
        _ if text.is_empty() => {}
        _ => parts.push(Part::Bare(text)),
    }
    parts
}

/// Splits `before{a,b}` into `before` and its choices. Text without braces has one choice.
fn brace_choices(piece: &str) -> Option<(&str, Vec<String>)> {
    let literal = || Some((piece, vec![String::new()]));
    let Some((before, rest)) = piece.split_once('{') else {
        return literal().filter(|_| !piece.ends_with('}'));
    };
    let inside = rest.strip_suffix('}').filter(|i| !i.contains('{'))?;
    if inside.contains(',') {
        return Some((before, inside.split(',').map(str::to_owned).collect()));
    }
    let Some((first, last)) = inside.split_once("..") else {
        return literal();
    };
    let unpadded = |text: &str| is_number(text) && (text == "0" || !text.starts_with('0'));
    let number = |text: &str| text.parse::<usize>().ok().filter(|_| unpadded(text));
    let numbers = (number(first)?..=number(last)?).take(MAX_BRACE_WORDS + 1);
    let choices: Vec<String> = numbers.map(|n| n.to_string()).collect();
    (!choices.is_empty()).then_some((before, choices))
}

/// Replaces each glob by its matches where those can be told, and leaves the others as they are.
pub fn expand_globs(args: &[Arg], at: &Folders, files: &mut Files<'_>) -> Vec<Arg> {
    let mut expanded = Vec::with_capacity(args.len());
    for arg in args {
        let matches = match &arg.shape {
            Shape::Glob(_) if !files.is_local() => None,
            Shape::Glob(pattern) if pattern.starts_with('/') => files.glob("/".as_ref(), pattern),
            Shape::Glob(pattern) => at.only().and_then(|folder| files.glob(folder, pattern)),
            _ => None,
        };
        match matches.as_deref() {
            None => expanded.push(arg.clone()),
            Some([]) => expanded.push(Arg::new(&arg.text, Shape::Exact)),
            Some([only]) => expanded.push(Arg::new(only, Shape::Exact)),
            Some(many) => expanded.extend(many.iter().map(|text| Arg::new(text, Shape::Match))),
        }
    }
    expanded
}
