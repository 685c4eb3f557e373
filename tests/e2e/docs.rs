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

#[test]
fn the_command_line_reference_has_every_subcommand_and_its_options() {
    let world = World::new();
    let pages = [
        include_str!("../../docs/command-line.md"),
        include_str!("../../docs/undo.md"),
    ]
    .concat();
    let help = world.cli(&["--help"]).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names: Vec<_> = listed
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(names.contains(&"init"), "{help}");
    for name in names {
        let is_about_it = |row: &&str| {
            let usage = row.split(" | ").next().unwrap_or_default();
            row.starts_with("| `")
                && [format!("`{name} "), format!("`{name}`")]
                    .iter()
                    .any(|it| usage.contains(it))
        };
        assert!(pages.lines().any(|row| is_about_it(&row)), "{name}");
        let help = world.cli(&[name, "-h"]).stdout;
        let options = help
            .lines()
            .filter(|line| line.trim_start().starts_with("--"));
        for option in options.filter_map(|line| line.split_whitespace().next()) {
            assert!(pages.contains(option), "{name} {option}");
        }
    }
}
