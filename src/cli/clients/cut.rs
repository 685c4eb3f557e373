//! Cutting a setting out of a file's text. The parsers' own removal would take nearby comments with it.

use std::ops::Range;

use jsonc_parser::cst::{CstNode, CstRootNode};
use toml_edit::{Item, Table};

/// `node` is a property of an object, or an element of a list.
pub(super) fn json_without(root: &CstRootNode, node: CstNode) -> String {
    let is_on_line = |other: &CstNode| other.is_comma() || other.is_trivia() && !other.is_newline();
    let has_comment = {
        let before = node.previous_siblings().take_while(is_on_line);
        let mut beside = before.chain(node.next_siblings().take_while(is_on_line));
        beside.any(|other| other.is_comment())
    };
    if !has_comment {
        node.remove();
        return root.to_string();
    }
    let comma = (node.trailing_comma().map(CstNode::from))
        .or_else(|| node.previous_siblings().find(CstNode::is_comma));
    let space = (node.previous_sibling()).filter(CstNode::is_whitespace);
    let parts = comma.iter().chain(&space).chain([&node]);
    without(&root.to_string(), parts.map(json_range).collect())
}

fn json_range(node: &CstNode) -> Range<usize> {
    let mut start = 0;
    for level in node.ancestors().map(CstNode::from).chain([node.clone()]) {
        let lengths = level.previous_siblings().map(|it| it.to_string().len());
        start += lengths.sum::<usize>();
    }
    start..start + node.to_string().len()
}

/// `item` must have been parsed from `text`, and lie in no inline table.
pub(super) fn toml_without(text: &str, item: &Item) -> String {
    without(text, item_lines(text, item))
}

/// The same for one table of a list.
pub(super) fn toml_without_table(text: &str, table: &Table) -> String {
    without(text, table_lines(text, table))
}

fn item_lines(text: &str, item: &Item) -> Vec<Range<usize>> {
    match item {
        Item::None => Vec::new(),
        Item::Value(value) => Vec::from_iter(value.span().map(|span| line(text, span))),
        Item::Table(table) => table_lines(text, table),
        Item::ArrayOfTables(all) => all.iter().flat_map(|it| table_lines(text, it)).collect(),
    }
}

fn table_lines(text: &str, table: &Table) -> Vec<Range<usize>> {
    let has_header = !table.is_implicit() && !table.is_dotted();
    let header = table.span().filter(|_| has_header).map(|span| {
        let Range { start, end } = line(text, span);
        // The empty line that sets a table apart goes with it.
        start - usize::from(text[..start].ends_with("\n\n"))..end
    });
    let inner = table.iter().flat_map(|(_, item)| item_lines(text, item));
    header.into_iter().chain(inner).collect()
}

/// From the start of the line to its end, or to the comment there.
fn line(text: &str, span: Range<usize>) -> Range<usize> {
    let start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
    let rest = &text[span.end..];
    let length = match rest.find(['#', '\n']) {
        Some(at) => at + usize::from(rest[at..].starts_with('\n')),
        None => rest.len(),
    };
    start..span.end + length
}

fn without(text: &str, ranges: Vec<Range<usize>>) -> String {
    let is_kept = |(at, _): &(usize, char)| !ranges.iter().any(|range| range.contains(at));
    let kept = text.char_indices().filter(is_kept);
    kept.map(|(_, character)| character).collect()
}
