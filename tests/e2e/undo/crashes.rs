//! A crash loses nothing that was saved, and a store of an earlier release opens.

use rustix::process::Signal;

use super::*;

const FILES: usize = 1500;

/// Keepers and undos are killed at random moments. `CHAOS_ROUNDS` and `CHAOS_SEED` choose a longer or another run.
#[test]
fn chaos_kills_keepers_and_undos_and_nothing_is_lost() {
    in_pid_namespace(|| {
        on_this_kernel(|workspace| {
            workspace.as_person(&format!(
                "mkdir many; for n in $(seq {FILES}); do echo $n >many/$n; done"
            ));
            let (before, mut dice) = (workspace.picture(), Dice(setting("CHAOS_SEED", 1)));
            let many = workspace.project.join("many");
            let count = || many.read_dir().map_or(0, Iterator::count);
            for _ in 0..setting("CHAOS_ROUNDS", 25).div_ceil(8) {
                let server = workspace.server();
                let command = "cd many; for f in *; do case $f in *1) : >$f;; *2) mv $f $f.moved;; esac; done; rm *; sleep 999";
                let job = server.call("exec_once", with(inside(command), json!({ "wait_s": 0 })));
                let (keeper, left) = (
                    workspace.world.keeper_of(text(&job["session_id"])),
                    dice.below(FILES / 2),
                );
                while count() > left {}
                signal(keeper, Signal::KILL);
                until_true("the keeper is gone", || !is_alive(keeper));
                workspace.cli(&["kill", "--all"]);
                let change = listed(workspace).pop().unwrap();
                assert_contains!(change["note"], "interrupted");
                let mut undo =
                    Owned::spawn(workspace.product().args(["undo", text(&change["id"])]));
                let enough = count() + dice.below(FILES / 2);
                while count() < enough && is_alive(undo.pid()) {}
                signal(undo.pid(), Signal::KILL);
                undo.exit();
                workspace.cli(&["undo", text(&change["id"])]);
                assert_eq!(workspace.picture(), before);
            }
        });
    });
}

#[test]
fn folders_have_their_modes_after_an_undo_that_was_killed() {
    in_pid_namespace(|| {
        on_this_kernel(|workspace| {
            workspace.as_person("mkdir -p many/a many/b many/z; cd many; touch z/{1..3000}; chmod 775 . z; chmod 750 a; chmod 555 b");
            let before = workspace.picture();
            let id = workspace.server().changes("rm -rf many");
            let mut undo = Owned::spawn(workspace.product().args(["undo", &id]));
            while !workspace.project.join("many/z").exists() && is_alive(undo.pid()) {}
            signal(undo.pid(), Signal::KILL);
            undo.exit();
            workspace.cli(&["undo", &id]);
            assert_eq!(workspace.picture(), before);
        });
    });
}

/// The sample has a packed copy, a link, chunks, a symlink and a folder.
#[test]
fn a_store_of_format_1_opens_whole() {
    on_system(System::ThisKernel, |workspace| {
        let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/undo-format-1");
        let store = workspace
            .world
            .state_file()
            .with_extension("json.d")
            .join("undo");
        std::fs::create_dir_all(&store).unwrap();
        assert_eq!(
            workspace
                .world
                .run(
                    workspace
                        .world
                        .command("cp")
                        .arg("-r")
                        .arg(sample)
                        .arg(store.join("sample"))
                )
                .code,
            0
        );
        let mark = json!({ "root": workspace.project, "inode": 0, "born": null });
        std::fs::write(store.join("sample/project.json"), mark.to_string()).unwrap();
        workspace.as_person("umask 022; echo new >edited; echo made >made; chmod 644 edited made");
        // A change that is old enough is cleared, as the sample would be one day.
        workspace.as_person(&format!(
            r#"sed -i -E "s/(\"(started|ended)_at\":)[0-9]+/\1$(date +%s)000/g" {}/sample/*/about.json"#,
            store.display()
        ));
        let change = listed(workspace).remove(0);
        assert_has!(change, "paths": ["edited", "folder/deleted", "made", "sparse", "symlink"], "note": null);
        workspace.cli(&["undo", text(&change["id"])]);
        let back = workspace.as_person("cat edited folder/deleted; readlink symlink; stat -c '%a %s' sparse; tr -d '\\0' <sparse; ls made || true");
        assert_eq!(back, "old\ndeleted\nedited\n640 3145732\nend\n");

        workspace.as_person(&format!(
            "sed -i 's/\"version\":1/\"version\":2/' {}/sample/*/about.json",
            store.display()
        ));
        assert_contains!(
            workspace.cli_error(&["undo", text(&change["id"])]),
            "only a later release reads"
        );
        workspace.cli(&["prune", "--all"]);
        assert!(
            store
                .join("sample")
                .join(text(&change["id"]))
                .join("journal")
                .exists()
        );
    });
}
