//! Sorts tree-sitter's nodes by how the reader treats them.

use tree_sitter::Node;

pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

pub fn is_statement(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "command"
            | "list"
            | "pipeline"
            | "redirected_statement"
            | "negated_command"
            | "declaration_command"
            | "unset_command"
    )
}

/// Nodes that only group their children, which are read in the order of the text.
pub fn is_flattened(node: Node<'_>) -> bool {
    match node.kind() {
        "command" | "list" | "pipeline" | "redirected_statement" | "negated_command" => true,
        "file_redirect" | "heredoc_redirect" | "herestring_redirect" => true,
        "do_group" | "elif_clause" | "else_clause" => true,
        "ERROR" => node.child_count() > 0,
        _ => false,
    }
}

pub fn is_compound(node: Node<'_>) -> bool {
    match node.kind() {
        "subshell" | "compound_statement" | "function_definition" => true,
        "if_statement" | "case_statement" => true,
        "while_statement" | "for_statement" | "c_style_for_statement" => true,
        // `[` is an ordinary command, whose words the grammar takes for an expression.
        "test_command" => node.child(0).is_none_or(|open| open.kind() != "["),
        _ => false,
    }
}

pub fn is_redirection(node: Node<'_>) -> bool {
    let kind = node.kind();
    kind.starts_with(['<', '>']) && !kind.ends_with('(') || kind.starts_with("&>")
}

/// Nodes whose text is taken for words. The splitter then checks that it is.
pub fn is_wordlike(node: Node<'_>) -> bool {
    match node.kind() {
        "comment" | "heredoc_body" | "heredoc_end" => false,
        "$" | "==" | "=~" => true,
        _ => node.is_named() && !is_flattened(node) && !is_compound(node),
    }
}

/// Takes the word-like nodes that follow the byte `end` on the same line. `later` is a stack.
pub fn take_word_nodes<'t>(later: &mut Vec<Node<'t>>, mut end: usize, text: &str) -> Vec<Node<'t>> {
    let mut run = Vec::new();
    while let Some(node) = later.pop_if(|node| {
        let gap = text.get(end..node.start_byte()).unwrap_or_default();
        is_wordlike(*node) && !gap.split("\\\n").any(|piece| piece.contains('\n'))
    }) {
        end = node.end_byte();
        run.push(node);
    }
    run
}
