//! `mcp-wezterm diff`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use super::select::{Selected, Selection};
use crate::cli::pager;
use crate::cli::person::require_person;
use crate::cli::setup::{Outcome, Setup};
use crate::environment::variable;
use crate::text::inert_lines;
use crate::undo::{Patch, PatchOptions, join_overlaps};

pub(in crate::cli) fn run(setup: &Setup, selection: &Selection) -> Outcome {
    show(setup, selection, pager::Wait::IfLong)
}

pub(in crate::cli) fn show(setup: &Setup, selection: &Selection, wait: pager::Wait) -> Outcome {
    // It has old secrets in it, unmasked.
    require_person("diff")?;
    let Some(Selected {
        history,
        mut changes,
        paths,
    }) = selection.load(setup)?
    else {
        return Ok(ExitCode::SUCCESS);
    };
    join_overlaps(&mut changes);
    let is_terminal = io::stdout().is_terminal();
    let options = PatchOptions {
        with_binaries: !is_terminal,
        is_shown: &|path: &Path| paths.is_empty() || paths.iter().any(|it| path.starts_with(it)),
    };
    let mut patch = Patch::new(&history, &changes, &options);
    let remarks = |patch: &Patch<'_>| {
        let each = changes
            .iter()
            .filter_map(|it| Some(format!("{}: {}", it.listed.about.id, it.listed.remark()?)));
        each.chain(patch.remark())
            .map(|remark| format!("mcp-wezterm: {remark}\n"))
            .collect::<String>()
    };
    if !is_terminal {
        patch.write(None, |part| io::stdout().write_all(part))?;
        io::stderr().write_all(remarks(&patch).as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    pager::page(wait, |input| {
        patch.write(None, |part| input.write_all(coloured(part).as_bytes()))?;
        input.write_all(remarks(&patch).as_bytes())
    })?;
    Ok(ExitCode::SUCCESS)
}

/// One file's part of a patch. Nothing in it can act on the terminal.
fn coloured(part: &[u8]) -> String {
    let text = inert_lines(&String::from_utf8_lossy(part));
    if variable("NO_COLOR").is_some() {
        return text;
    }
    let (mut out, mut is_heading) = (String::new(), true);
    for line in text.lines() {
        is_heading = (is_heading || line.starts_with("diff ")) && !line.starts_with("@@");
        let style = match line.as_bytes().first() {
            _ if is_heading => "1",
            Some(b'@') => "36",
            Some(b'+') => "32",
            Some(b'-') => "31",
            _ => "0",
        };
        out += &format!("\x1b[{style}m{line}\x1b[m\n");
    }
    out
}
