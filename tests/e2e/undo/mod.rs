//! Whatever a confined command does to the project can be seen and taken back.

mod crashes;
mod files;
mod git;
mod git_later;
mod jobs;
mod limits;
mod other_work;
mod parallel;
mod random;
mod seeing;
mod turns;
mod walls;

use crate::support::workspace::*;
use crate::support::*;

/// The folders `q1` to `q8`, each with 60 files that nothing else has a copy of.
const FOLDERS: &str =
    "for d in $(seq 8); do mkdir q$d; for i in $(seq 60); do echo mine-$d-$i. >q$d/$i; done; done";

/// Tracked, edited, untracked and ignored files, and a commit that is nowhere else.
fn lived_in(workspace: &Workspace) {
    workspace.as_person(
        r"mkdir -p src/deep empty && seq 30 >src/main.c && echo deep >src/deep/x && printf '#!/bin/sh\n' >run && chmod 750 run
        printf '.env\n*.o\nnode_modules\n' >.gitignore && ln -s src/main.c link && git add . && git commit -qm second
        echo 'a day of work' >>src/main.c && echo draft >notes && echo API_KEY=k3Jd9s8Fh2Lq7Zx4Vb6N >.env",
    );
}

fn on_this_kernel(test: impl FnOnce(&mut Workspace)) {
    on_system(System::ThisKernel, |workspace| {
        lived_in(workspace);
        test(workspace);
    });
}

fn listed(workspace: &Workspace) -> Vec<Value> {
    serde_json::from_str(&workspace.cli(&["changes", "--json"])).unwrap()
}

fn store(workspace: &Workspace) -> std::path::PathBuf {
    let state = workspace.world.state_file();
    state.with_extension("json.d").join("undo")
}

fn store_kib(workspace: &Workspace) -> u64 {
    let size = workspace.as_person(&format!("du -sk {} | cut -f1", store(workspace).display()));
    size.trim().parse().unwrap()
}

/// Undoes `command`, and then the undo, and then that. Each time all is as it was at that point.
#[track_caller]
fn round_trip(workspace: &Workspace, server: &Server, command: &str) {
    let before = workspace.picture();
    let mut id = server.changes(command);
    let after = workspace.picture();
    assert_ne!(before, after, "{command}");
    for expected in [&before, &after, &before] {
        let undone = server.call("undo", json!({ "id": id }));
        assert_eq!(workspace.picture(), *expected, "{command}: {undone}");
        id = text(&undone["changes"]["id"]).into();
    }
}
