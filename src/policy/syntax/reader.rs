//! Turns tree-sitter's tree into commands, and checks it against the text on the way.

use std::mem::take;
use std::ops::Range;

use tree_sitter::Node;

use super::super::limits::{MAX_NESTING_LEVELS, TooLarge};
use super::super::names::listed;
use super::super::request::Dialect;
use super::nodes::{
    children, is_compound, is_flattened, is_redirection, is_statement, is_wordlike,
};
use super::parser::parse;
use super::script::{Body, Command, Joint, Reading, Script};
use super::words::ends_word;

/// A simple command that starts with one of these is a construct that the grammar missed.
pub(super) const RESERVED_WORDS: &str =
    "if then elif else fi for select while until do done case esac function coproc { } ! [[ ]]";

pub fn read(text: &str, dialect: Dialect, depth: usize) -> Result<Reading, TooLarge> {
    let tree = parse(text)?;
    let root = tree.root_node();
    let mut reader = Reader {
        text,
        dialect,
        depth,
        at: 0,
        found: Reading::default(),
    };
    let script = reader.sections(children(root))?.into_iter().flatten();
    reader.found.script = script.collect();
    reader.step_over(text.len()..text.len());
    if root.has_error() || text.contains('\0') {
        reader.at = 0;
        reader.misread();
    }
    Ok(reader.found)
}

pub(super) struct Reader<'a> {
    pub text: &'a str,
    pub dialect: Dialect,
    depth: usize,
    /// Every byte before this one is accounted for.
    pub at: usize,
    found: Reading,
}

/// A here-document whose operator has been read, and whose body has not.
pub(super) struct HereDocument {
    pub delimiter: String,
    pub expands: bool,
    pub indented: bool,
    /// The byte after the delimiter word.
    pub header_end: usize,
    /// The index of its command in the script.
    pub owner: usize,
}

/// The commands of one construct, while they are being read.
#[derive(Default)]
pub(super) struct Block {
    sections: Vec<Script>,
    script: Script,
    /// Whether the last command of `script` can still take words and redirections.
    open: bool,
    joint: Joint,
    negated: bool,
    pub here_document: Option<HereDocument>,
}

impl Block {
    /// The command being read, or a new one that starts at `span`.
    pub fn command(&mut self, span: Range<usize>) -> &mut Command {
        if !self.open {
            self.open = true;
            self.script.push(Command {
                joint: take(&mut self.joint),
                negated: take(&mut self.negated),
                span: span.clone(),
                ..Command::default()
            });
        }
        let last = self.script.len() - 1;
        self.script[last].span.end = span.end;
        &mut self.script[last]
    }

    pub fn script(&mut self) -> &mut Script {
        &mut self.script
    }
}

impl Reader<'_> {
    pub fn doubt(&mut self) {
        self.found.doubt.get_or_insert(self.at);
    }

    pub fn misread(&mut self) {
        self.doubt();
        self.found.misread = true;
    }

    /// The node's bytes. The tree is of masked text with one more newline, so they are clamped.
    pub fn span(&self, node: Node<'_>) -> Range<usize> {
        let clamp = |offset: usize| {
            (offset..self.text.len())
                .find(|&index| self.text.is_char_boundary(index))
                .unwrap_or(self.text.len())
        };
        clamp(node.start_byte())..clamp(node.end_byte())
    }

    /// Accounts for `span` and the white space before it. Tells whether that held a newline.
    pub fn step_over(&mut self, span: Range<usize>) -> bool {
        let gap = self.text.get(self.at..span.start).unwrap_or("?");
        // With no blank beside it, a backslash-newline joins the tokens around it into one.
        let joins = gap.starts_with("\\\n")
            && gap.split("\\\n").all(str::is_empty)
            && span.start < self.text.len();
        let mut pieces = gap.split("\\\n");
        if joins || !pieces.all(|piece| piece.trim_matches([' ', '\t', '\n']).is_empty()) {
            self.misread();
        }
        self.at = self.at.max(span.end);
        gap.split("\\\n").any(|piece| piece.contains('\n'))
    }

    /// Like `step_over`, where a newline ends the command before.
    pub fn advance(&mut self, span: Range<usize>, block: &mut Block) {
        if self.step_over(span) {
            block.open = false;
            if block.negated {
                self.misread();
            }
        }
    }

    /// Reads the commands among `nodes`. Each keyword between them starts a new section.
    ///
    /// Lists nest to the left without bound, and the grammar hangs a redirection on a whole list.
    /// Flattening them into the order of the text deals with both.
    pub fn sections(&mut self, mut nodes: Vec<Node<'_>>) -> Result<Vec<Script>, TooLarge> {
        self.depth += 1;
        if self.depth > MAX_NESTING_LEVELS + 1 {
            return Err(TooLarge::Nesting);
        }
        let mut block = Block::default();
        nodes.reverse();
        while let Some(node) = nodes.pop() {
            if is_flattened(node) {
                if node.kind() == "command" {
                    self.begin(node, &mut block);
                }
                nodes.extend(children(node).into_iter().rev());
            } else {
                self.item(node, &mut nodes, &mut block)?;
            }
        }
        if block.joint != Joint::Sequence || block.here_document.is_some() {
            self.misread();
        }
        self.depth -= 1;
        block.sections.push(block.script);
        Ok(block.sections)
    }

    /// A statement must not start in the middle of a command.
    fn begin(&mut self, node: Node<'_>, block: &mut Block) {
        let start = self.span(node).start;
        self.advance(start..start, block);
        if take(&mut block.open) {
            self.misread();
        }
    }

    fn item<'t>(
        &mut self,
        node: Node<'t>,
        later: &mut Vec<Node<'t>>,
        block: &mut Block,
    ) -> Result<(), TooLarge> {
        match node.kind() {
            "comment" => self.comment(node, block),
            ";" | "&" | "&&" | "||" | "|" | "|&" => self.control_operator(node, block),
            "heredoc_body" => self.here_document_body(node, block)?,
            "heredoc_end" => {}
            _ if is_redirection(node) => self.redirection(node, later, block)?,
            _ if is_compound(node) => {
                self.begin(node, block);
                let mut holder = Command::default();
                let body = self.compound(node, &mut holder)?;
                let command = block.command(self.span(node));
                (command.body, command.substitutions) = (body, holder.substitutions);
            }
            _ if is_wordlike(node) => self.simple_words(node, later, block)?,
            _ => self.keyword(node, block),
        }
        Ok(())
    }

    fn comment(&mut self, node: Node<'_>, block: &mut Block) {
        let span = self.span(node);
        let before = self.text[..span.start].chars().next_back();
        let after = self.text[span.end..].chars().next();
        let starts_word = before.is_none_or(|c| " \t\n;&|".contains(c));
        if !starts_word || after.is_some_and(|c| c != '\n') {
            self.misread();
        }
        self.advance(span, block);
    }

    fn control_operator(&mut self, node: Node<'_>, block: &mut Block) {
        let operator = &self.text[self.span(node)];
        self.advance(self.span(node), block);
        // `&>`, `;&` and `&|` are operators of their own.
        let merges = self.text[self.at..].starts_with(['&', '|', ';', '>']);
        if !take(&mut block.open) || merges {
            self.misread();
        }
        block.joint = match operator {
            "&&" => Joint::And,
            "||" => Joint::Or,
            "|" | "|&" => Joint::Pipe,
            _ => Joint::Sequence,
        };
        if let Some(last) = block.script.last_mut() {
            last.background |= operator == "&";
        }
    }

    fn keyword(&mut self, node: Node<'_>, block: &mut Block) {
        let (kind, span) = (node.kind(), self.span(node));
        self.advance(span.clone(), block);
        let delimited = self.text[span.end..].chars().next().is_none_or(ends_word);
        let in_place = match kind {
            "(" => !self.text[span.end..].starts_with('('),
            ")" => true,
            "!" => !block.open && self.text[span.end..].starts_with(' '),
            _ => listed(RESERVED_WORDS, kind) && !block.open && delimited,
        };
        if !in_place || (kind != "!" && block.joint != Joint::Sequence) {
            self.misread();
        }
        block.open = false;
        block.negated = kind == "!";
        if kind != "!" && !block.script.is_empty() {
            block.sections.push(take(&mut block.script));
        }
    }

    fn compound(&mut self, node: Node<'_>, holder: &mut Command) -> Result<Body, TooLarge> {
        let inner = children(node);
        let joined = |sections: Vec<Script>| sections.into_iter().flatten().collect();
        Ok(match (node.kind(), inner.first().map_or("", Node::kind)) {
            ("subshell", _) => Body::Subshell(joined(self.sections(inner)?)),
            ("compound_statement", "{") => Body::Group(joined(self.sections(inner)?)),
            ("if_statement", _) => Body::Branches(self.sections(inner)?),
            ("while_statement", _) => Body::While(self.sections(inner)?),
            ("for_statement", "for") => self.for_loop(node, &inner, holder)?,
            _ => self.opaque(node)?,
        })
    }

    fn for_loop(
        &mut self,
        node: Node<'_>,
        inner: &[Node<'_>],
        holder: &mut Command,
    ) -> Result<Body, TooLarge> {
        let Some((body, mut head)) = inner.split_last() else {
            return self.opaque(node);
        };
        let semicolon = head.split_last().filter(|(last, _)| last.kind() == ";");
        head = semicolon.map_or(head, |(_, rest)| rest);
        let mut words = self.words(head, holder)?;
        let name = match words.as_slice() {
            [_, name, keyword, ..] if keyword.bare() == Some("in") => name.bare(),
            _ => None,
        };
        let name = name.unwrap_or_default().to_owned();
        let body_start = self.span(*body).start;
        let separated = match semicolon {
            Some((semicolon, _)) => !self.step_over(self.span(*semicolon)),
            None => self.step_over(body_start..body_start),
        };
        if name.is_empty() || !separated {
            self.misread();
        }
        Ok(Body::For {
            name,
            values: words.split_off(words.len().min(3)),
            body: self.sections(vec![*body])?.into_iter().flatten().collect(),
        })
    }

    /// Finds the statements anywhere inside a construct that is not understood.
    fn opaque(&mut self, node: Node<'_>) -> Result<Body, TooLarge> {
        self.doubt();
        let mut sections = Vec::new();
        let mut later = children(node);
        later.reverse();
        while let Some(inner) = later.pop() {
            if is_statement(inner) || is_compound(inner) || inner.kind() == "file_redirect" {
                self.at = self.span(inner).start;
                sections.append(&mut self.sections(vec![inner])?);
            } else {
                later.extend(children(inner).into_iter().rev());
            }
        }
        self.at = self.span(node).end;
        // The grammar misses some backticks, and nothing has checked these.
        self.found.misread |= self.text[self.span(node)].contains(['`', '\\']);
        Ok(Body::Branches(sections))
    }
}
