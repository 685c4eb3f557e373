//! The documentation keeps in step with the product.

use crate::support::*;

#[test]
fn the_tool_reference_has_exactly_the_tools_and_their_arguments() {
    let world = World::new();
    let tools = world.server().tools();
    let describe = |tool: &Value| {
        let schema = &tool["inputSchema"];
        let is_required = |name: &str| {
            schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&json!(name)))
        };
        let names = schema["properties"].as_object().unwrap().keys();
        let arguments: Vec<_> = names
            .map(|name| format!("{name}{}", if is_required(name) { "" } else { "?" }))
            .collect();
        (text(&tool["name"]).to_owned(), arguments.join(" "))
    };
    let table = include_str!("../../docs/tools.md")
        .split("\n\n")
        .find(|block| block.starts_with("| Tool |"))
        .unwrap();
    let documented = table.lines().skip(2).map(|row| {
        let cells: Vec<_> = row
            .split('|')
            .map(|cell| cell.trim().trim_matches('`').to_owned())
            .collect();
        (cells[1].clone(), cells[2].clone())
    });
    assert_eq!(
        documented.collect::<Vec<_>>(),
        tools.iter().map(describe).collect::<Vec<_>>()
    );
}
