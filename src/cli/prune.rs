//! `mcp-wezterm prune`.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::ExitCode;

use super::person::is_agents_command;
use super::setup::{Outcome, Setup};
use crate::store::{Stream, agents, archive, load_saved};
use crate::text::inert;
use crate::undo::Trim;

const BLOCK_BYTES: u64 = 512;
const BLOCKS_PER_MIB: f64 = 2048.0;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Also output that a running agent has not read yet, and all that is saved for undo
    #[arg(long)]
    all: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let state = &setup.state;
    let (probes, live, saved) = (state.survey()?, agents::live(state), load_saved(state));
    let (mut cleared, archived_bytes) = archive::clear(state)?;
    let (mut blocks, mut kept) = (archived_bytes / BLOCK_BYTES, 0);
    let running = probes.iter().filter(|probe| probe.has_keeper);
    let in_use: Vec<_> = running
        .filter_map(|probe| probe.file.about.project.clone())
        .collect();
    for probe in probes.into_iter().filter(|probe| !probe.has_keeper) {
        let (about, status) = (probe.file.about, probe.file.status);
        let cursors = saved.get(&about.id).map_or([0; 2], |saved| saved.cursors);
        let has_reader = live
            .iter()
            .any(|agent| Some(&agent.label) == about.agent.as_ref());
        if has_reader && !status.is_read(about.kind, cursors) && !arguments.all {
            kept += 1;
            continue;
        }
        let folder = state.session(&about.id);
        let size = |stream| fs::metadata(folder.log(stream)).map_or(0, |log| log.blocks());
        blocks += Stream::BOTH.map(size).iter().sum::<u64>();
        match fs::remove_dir_all(folder.path()) {
            // A server has just cleared it.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            removed => removed?,
        }
        cleared += 1;
    }
    let size = blocks as f64 / BLOCKS_PER_MIB;
    writeln!(
        io::stdout(),
        "cleared {cleared} ended session(s) and job(s), {size:.1} MiB"
    )?;
    if kept > 0 {
        writeln!(
            io::stdout(),
            "kept {kept} that running agents have not read yet; --all clears those too"
        )?;
    }
    prune_undo(setup, arguments.all)?;
    if let count @ 1.. = crate::sandbox::prune_relays(&state.paths().relay)? {
        writeln!(
            io::stdout(),
            "cleared what was fetched from {count} git remote(s)"
        )?;
    }
    for entry in state
        .paths()
        .projects
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
    {
        let Ok(project) = entry.path().join("project").read_link() else {
            continue;
        };
        let is_gone = project.try_exists().is_ok_and(|exists| !exists);
        // A session goes on in a project that has been renamed.
        if is_gone
            && !in_use
                .iter()
                .any(|used| used.repository().starts_with(&project))
        {
            remove_home(&entry.path())?;
            let project = inert(&project.to_string_lossy());
            writeln!(
                io::stdout(),
                "cleared the home and caches of {project}, which is gone"
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Only the person can give up the last seven days.
fn prune_undo(setup: &Setup, all: bool) -> io::Result<()> {
    let trim = if all && !is_agents_command() {
        Trim::All
    } else {
        Trim::Old
    };
    let usage = setup.state.undo_store(0).trim(trim);
    let [freed, left] = [usage.freed_bytes, usage.bytes].map(|it| it as f64 / f64::from(1 << 20));
    if usage.freed_bytes > 0 {
        writeln!(
            io::stdout(),
            "cleared {freed:.1} MiB that was saved for undo"
        )?;
    }
    if usage.changes > 0 {
        let (count, advice) = (
            usage.changes,
            if all { "" } else { "; --all clears those too" },
        );
        writeln!(
            io::stdout(),
            "kept {count} recent change(s) for undo, {left:.1} MiB{advice}"
        )?;
    }
    Ok(())
}

/// Go makes the folders of its cache read-only, and mount points have no permissions at all.
fn remove_home(folder: &Path) -> io::Result<()> {
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(inner.map(|entry| entry.path()));
    }
    fs::remove_dir_all(folder)
}
