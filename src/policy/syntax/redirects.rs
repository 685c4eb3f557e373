//! Reads redirections and here-documents.

use tree_sitter::Node;

use super::super::limits::TooLarge;
use super::super::names::is_number;
use super::fallback_parse::measure_here_document;
use super::nodes::take_word_nodes;
use super::reader::{Block, HereDocument, Reader};
use super::script::{Command, Redirect, Word};

impl Reader<'_> {
    /// A digit that touches a redirection is its descriptor, and no argument.
    pub fn drop_descriptor(&mut self, words: &mut Vec<Word>) {
        let rest = self.text[self.at..].trim_start_matches("\\\n");
        let Some(last) = words.last().filter(|_| rest.starts_with(['<', '>', '&'])) else {
            return;
        };
        let last = last.bare().unwrap_or_default();
        let number = is_number(last);
        if rest.starts_with('&') {
            // zsh, unlike bash, takes the digit of `2&>` for a descriptor.
            if number && rest.starts_with("&>") {
                self.doubt();
            }
            return;
        }
        // `{name}>` assigns to a variable, and zsh knows only descriptors of one digit.
        if self.text[..self.at].ends_with('}') || (number && last.len() > 1) {
            self.doubt();
        }
        // After `1<file`, a write to /dev/stdout would truncate that file.
        if number && last != "0" && rest.starts_with('<') {
            self.doubt();
        }
        words.pop_if(|_| number);
    }

    pub fn redirection<'t>(
        &mut self,
        node: Node<'t>,
        later: &mut Vec<Node<'t>>,
        block: &mut Block,
    ) -> Result<(), TooLarge> {
        let (operator, span) = (node.kind(), self.span(node));
        self.advance(span.clone(), block);
        let run = take_word_nodes(later, node.end_byte(), self.text);
        if self.text[span.end..].starts_with(['(', '<', '>', '&', '|', '!']) {
            self.misread();
        }
        let command = block.command(span);
        let mut words = self.words(&run, command)?;
        let target = (!words.is_empty() && !operator.ends_with("&-")).then(|| words.remove(0));
        // A POSIX shell reads `a &>f b` as two commands, and `>&-b` differs between shells.
        if !words.is_empty() && (operator.starts_with('&') || operator.ends_with("&-")) {
            self.doubt();
        }
        self.add_words(words, command);
        match (operator, target) {
            ("<&-" | ">&-", _) => {}
            (_, None) => self.misread(),
            ("<<" | "<<-", Some(word)) => self.here_document_start(&word, operator, block),
            (_, Some(word)) => self.target(operator, word, command),
        }
        Ok(())
    }

    fn target(&mut self, operator: &str, word: Word, command: &mut Command) {
        let bare = word.bare().unwrap_or_default();
        // In `<1>f` the digit is a descriptor, and to zsh `<1-9>` is a glob.
        let numeric = bare.bytes().all(|b| b.is_ascii_digit() || b == b'-');
        if numeric && !bare.is_empty() && self.text[word.span.end..].starts_with(['<', '>']) {
            self.doubt();
        }
        match operator {
            "<&" if matches!(bare, "-" | "0") => {}
            ">&" if matches!(bare, "-" | "1" | "2") => {}
            // What any other descriptor is open on cannot be told.
            "<&" | ">&" if is_number(bare) => self.doubt(),
            "<<<" => command.redirects.push(Redirect::Feed(word.literal())),
            "<" => command.redirects.push(Redirect::Read(word)),
            _ => command.redirects.push(Redirect::Write(word)),
        }
    }

    fn here_document_start(&mut self, word: &Word, operator: &str, block: &mut Block) {
        let delimiter = word.literal();
        let plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        let spelled = self.text[word.span.clone()].trim_matches(['\'', '"', '\\']);
        if spelled.is_empty() || !spelled.chars().all(plain) || block.here_document.is_some() {
            self.misread();
        }
        block.here_document = Some(HereDocument {
            delimiter,
            expands: word.bare().is_some(),
            indented: operator == "<<-",
            header_end: word.span.end,
            owner: block.script().len() - 1,
        });
    }

    /// The text from `start` to just past the tree's end of the body. Looking further for the end
    /// of each of many bodies would be quadratic.
    fn claimed_body(&self, start: usize, body: Node<'_>) -> &str {
        let end = self.span(body).end.max(start);
        let lines = self.text[end..].split_inclusive('\n').take(2);
        &self.text[start..end + lines.map(str::len).sum::<usize>()]
    }

    /// The grammar ends a body at any line that starts with the delimiter, and skips some of its
    /// substitutions. So the body is measured and scanned here, and the tree must agree.
    pub fn here_document_body(
        &mut self,
        node: Node<'_>,
        block: &mut Block,
    ) -> Result<(), TooLarge> {
        let newline = |document: &HereDocument| {
            let offset = self.text[document.header_end..].find('\n')?;
            Some(document.header_end + offset).filter(|&newline| newline >= self.at)
        };
        let document = block.here_document.take();
        let Some((newline, document)) = document.and_then(|d| Some((newline(&d)?, d))) else {
            self.misread();
            return Ok(());
        };
        self.step_over(newline..newline);
        let start = newline + 1;
        let (length, last_line) = measure_here_document(
            self.claimed_body(start, node),
            &document.delimiter,
            document.indented,
        );
        let body = &self.text[start..start + length];
        let early_end = |line: &str| line.trim_start().starts_with(&document.delimiter);
        let joins_lines = document.expands && body.contains("\\\n");
        if last_line.is_none() || joins_lines || body.lines().any(early_end) {
            self.misread();
        }
        let mut orphan = Command::default();
        let owner = block.script().get_mut(document.owner);
        if owner.is_none() {
            self.misread();
        }
        let command = owner.unwrap_or(&mut orphan);
        command.redirects.push(Redirect::Feed(body.to_owned()));
        if document.expands {
            self.split(&[node], start..start + length, command, |splitter| {
                splitter.expanding_text(None);
            })?;
        }
        self.at = start + length + last_line.unwrap_or(0);
        Ok(())
    }
}
