//! The shape of the source: imports point down the list in src/lib.rs, and never form a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

type Module = Vec<String>;

/// Each file's code by its module path, without comments, strings and unit tests.
fn sources() -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let noise = Regex::new(r"//.*|pub\([^)]*\)|(?s)#\[cfg\(test\)\]\nmod tests \{.*").unwrap();
    let files = glob::glob(&format!("{}/**/*.rs", root.display())).unwrap();
    let read = |file: std::path::PathBuf| {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
        let text = std::fs::read_to_string(&file).unwrap();
        let module: Module = parts.filter(|part| part != "mod").collect();
        (module, noise.replace_all(&text, "").into_owned())
    };
    let is_product = |(module, _): &(Module, String)| {
        !module
            .iter()
            .any(|part| ["lib", "main", "tests"].contains(&&**part))
    };
    files.flatten().map(read).filter(is_product).collect()
}

/// Every path in `code`, with the braces of `use` trees spelt out.
fn paths(code: &str) -> Vec<Module> {
    let tokens = Regex::new(r"\w+|::|\S").unwrap();
    let (mut all, mut open, mut path, mut last) = (Vec::new(), Vec::new(), Module::new(), "");
    for token in tokens.find_iter(code).map(|found| found.as_str()) {
        match token {
            "::" => {}
            "{" if last == "::" => open.push(path.clone()),
            _ if last == "::" => path.push(token.into()),
            _ => {
                let prefix = open.last().cloned().unwrap_or_default();
                all.push(std::mem::replace(&mut path, prefix));
                path.push(token.into());
                open.truncate(open.len().saturating_sub((token == "}").into()));
            }
        }
        last = token;
    }
    all.retain(|path| path.len() > 1);
    all
}

/// For each file, the files that it names.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources();
    let target = |own: &Module, path: Module| {
        let mut at = if path[0] == "crate" {
            Vec::new()
        } else {
            own.clone()
        };
        for part in path
            .into_iter()
            .filter(|part| part != "crate" && part != "self")
        {
            if part == "super" {
                at.pop();
            } else if sources.contains_key(&[&at[..], std::slice::from_ref(&part)].concat()) {
                at.push(part);
            } else if part.starts_with(|c: char| c.is_alphanumeric() || c == '*') {
                return Some(at).filter(|at| at != own && !at.is_empty());
            } else {
                return None;
            }
        }
        Some(at).filter(|at| at != own && !at.is_empty())
    };
    let of = |(own, code): (&Module, &String)| {
        let named = paths(code).into_iter().filter_map(|path| target(own, path));
        (own.clone(), named.collect())
    };
    sources.iter().map(of).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = imports();
    assert!(left[&vec!["error".to_owned()]].len() < left[&vec!["cli".to_owned()]].len());
    // A file that imports none of the others, or that none of them imports, is in no circle.
    loop {
        let before = left.clone();
        left.retain(|file, named| {
            named.retain(|other| before.contains_key(other));
            !named.is_empty() && before.values().any(|others| others.contains(file))
        });
        if left == before {
            break;
        }
    }
    let describe = |(file, named): (&Module, &BTreeSet<Module>)| {
        let named: Vec<_> = named.iter().map(|other| other.join("/")).collect();
        format!("{} -> {}\n", file.join("/"), named.join(", "))
    };
    assert!(
        left.is_empty(),
        "{}",
        left.iter().map(describe).collect::<String>()
    );
}

#[test]
fn imports_point_down_the_list_of_modules() {
    let rows: Vec<_> = include_str!("../../src/lib.rs")
        .lines()
        .filter(|line| line.starts_with("//! | ["))
        .collect();
    let row_of = |module: &Module| {
        let row = rows
            .iter()
            .position(|row| row.contains(&format!("[`{}`]", module[0])));
        row.unwrap_or_else(|| panic!("src/lib.rs does not list {}", module[0]))
    };
    let mut upward = Vec::new();
    for (file, named) in imports() {
        let above = named.iter().filter(|other| row_of(other) < row_of(&file));
        upward.extend(above.map(|other| format!("{} -> {}", file.join("/"), other.join("/"))));
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
