//! Reads a run of word nodes, and the substitutions inside it.

use std::ops::Range;

use tree_sitter::Node;

use super::super::limits::TooLarge;
use super::super::names::listed;
use super::nodes::{children, take_word_nodes};
use super::reader::{Block, RESERVED_WORDS, Reader};
use super::script::{Body, Command, Substitution, Word};
use super::words::{Splitter, Token, ends_word};

impl Reader<'_> {
    pub fn simple_words<'t>(
        &mut self,
        first: Node<'t>,
        later: &mut Vec<Node<'t>>,
        block: &mut Block,
    ) -> Result<(), TooLarge> {
        let start = self.span(first).start;
        self.advance(start..start, block);
        let mut run = take_word_nodes(later, first.end_byte(), self.text);
        run.insert(0, first);
        let command = block.command(start..start);
        let words = self.words(&run, command)?;
        self.add_words(words, command);
        Ok(())
    }

    pub fn add_words(&mut self, mut words: Vec<Word>, command: &mut Command) {
        command.span.end = self.at;
        self.drop_descriptor(&mut words);
        match &mut command.body {
            Body::Simple(all) => {
                let first = words.first().and_then(Word::bare);
                if all.is_empty() && first.is_some_and(|word| listed(RESERVED_WORDS, word)) {
                    self.misread();
                }
                all.reserve_exact(words.len());
                all.append(&mut words);
            }
            _ if words.is_empty() => {}
            _ => self.misread(),
        }
    }

    /// The words that a run of nodes covers. Their substitutions are added to `command`.
    pub fn words(
        &mut self,
        run: &[Node<'_>],
        command: &mut Command,
    ) -> Result<Vec<Word>, TooLarge> {
        let (Some(first), Some(last)) = (run.first(), run.last()) else {
            return Ok(Vec::new());
        };
        let span = self.span(*first).start..self.span(*last).end;
        self.step_over(span.start..span.start);
        let mut words = Vec::new();
        self.split(run, span, command, |splitter| {
            while let Some(token) = splitter.token() {
                match token {
                    Token::Word(word) => words.push(word),
                    Token::Operator(_) => splitter.misread = true,
                }
            }
        })?;
        let rest = &self.text[self.at..];
        // A word that goes on is not this word, and in zsh `word(..)` can run code.
        let rest = rest.trim_start_matches("\\\n");
        if rest.starts_with(|c| c == '(' || !ends_word(c)) {
            self.misread();
        }
        Ok(words)
    }

    /// Runs `consume` on a splitter for `span`, which knows the substitutions under `nodes`.
    pub fn split(
        &mut self,
        nodes: &[Node<'_>],
        span: Range<usize>,
        command: &mut Command,
        consume: impl FnOnce(&mut Splitter<'_>),
    ) -> Result<(), TooLarge> {
        let mut parsed = Vec::new();
        if self.text[span.clone()].contains('(') {
            parsed = self.substitutions(nodes, command)?;
        }
        let mut splitter = Splitter::new(self.text, span.clone(), self.dialect, &parsed);
        consume(&mut splitter);
        self.at = span.start;
        if splitter.misread || splitter.unclosed || splitter.parsed_met != parsed.len() {
            self.misread();
        } else if splitter.doubt {
            self.doubt();
        }
        self.at = span.end;
        let unparsed = splitter.unparsed.into_iter().map(Substitution::Text);
        command.substitutions.extend(unparsed);
        Ok(())
    }

    /// Reads the outermost `$(..)` and `<(..)` under `nodes`, and returns where their insides are.
    fn substitutions(
        &mut self,
        nodes: &[Node<'_>],
        command: &mut Command,
    ) -> Result<Vec<Range<usize>>, TooLarge> {
        let mut spans = Vec::new();
        let mut later: Vec<Node<'_>> = nodes.iter().rev().copied().collect();
        while let Some(node) = later.pop() {
            match children(node).as_slice() {
                [open, inner @ .., close] if listed("$( <( >(", open.kind()) => {
                    let inside = self.span(*open).end..self.span(*close).end.saturating_sub(1);
                    self.at = inside.start;
                    let script = self.sections(inner.to_vec())?.into_iter().flatten();
                    let script = Substitution::Parsed(script.collect());
                    command.substitutions.push(script);
                    self.step_over(inside.end..inside.end);
                    spans.push(inside.start..inside.end.max(inside.start));
                }
                [open, ..] if open.kind() == "`" => {}
                inner => later.extend(inner.iter().rev()),
            }
        }
        Ok(spans)
    }
}
