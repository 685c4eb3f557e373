//! `MAX_UNDO_MIB`, and `prune`.

use super::*;

const RANDOM: &str = "head -c 3000000 /dev/urandom";

#[test]
fn what_cannot_be_saved_waits_for_the_persons_yes() {
    on_each_system(|workspace| {
        workspace.configure("MAX_UNDO_MIB: 2");
        workspace.as_person(&format!("{RANDOM} >one; cp one two"));
        let (before, server) = (workspace.picture(), workspace.server());
        for command in ["rm one", ": >one"] {
            let (question, outcome) = server.answered("exec_once", inside(command), "deny");
            assert_contains!(question, "one", "NO UNDO", "MAX_UNDO_MIB");
            assert_contains!(
                outcome.unwrap()["note"],
                "could not be undone",
                "the person said no"
            );
        }
        let alone = workspace.world.run(workspace.product().args([
            "exec",
            "--profile",
            "workspace",
            "rm one",
        ]));
        assert_contains!(alone.stderr, "nobody could be asked");
        assert_eq!(workspace.picture(), before);
        // A move saves nothing, and so asks nothing.
        round_trip(workspace, &server, "mv one moved");
        let (_, outcome) = server.answered("exec_once", inside("rm README one two"), "once");
        let result = outcome.unwrap();
        assert_contains!(result["note"], "2 file(s) could not be saved");
        assert_contains!(workspace.cli(&["changes"]), "2 file(s) could not be saved");
        let id = text(&result["changes"]["id"]);
        assert_contains!(
            workspace.cli_error(&["undo", id]),
            "one: its old content was not saved"
        );
        for refusal in [
            workspace.cli_error(&["undo", id]),
            server.refused("storage_failed", "undo", json!({ "id": id })),
        ] {
            assert_contains!(refusal, "no undo can bring these back");
            assert!(!refusal.contains("later changes"), "{refusal}");
        }
        workspace.cli(&["undo", id, "--force"]);
        assert_eq!(workspace.as_person("ls"), "README\n");
    });
}

#[test]
fn what_can_be_rebuilt_goes_first_and_asks_nothing() {
    on_this_kernel(|workspace| {
        workspace.configure("MAX_UNDO_MIB: 8");
        workspace.as_person(&format!("mkdir node_modules out; touch out/CACHEDIR.TAG; for f in node_modules/m out/o mine.o thesis; do {RANDOM} >$f; done"));
        let server = workspace.server();
        server.changes(&format!("{RANDOM} >agents.o"));
        let cache = server.changes("rm -r node_modules");
        server.changes("rm agents.o");
        let own = ["rm mine.o", "rm thesis"].map(|command| server.changes(command));
        assert_contains!(
            server.inside("rm -r out")["note"],
            "1 file(s) that can be rebuilt were not saved"
        );
        assert!(store_kib(workspace) <= 8 << 10);
        let all = listed(workspace);
        assert_has!(all[1], "id": cache);
        assert_contains!(all[1]["note"], "dropped");
        for id in own {
            workspace.cli(&["undo", &id]);
        }
        assert_eq!(
            workspace.as_person("cat mine.o thesis | wc -c"),
            "6000000\n"
        );
    });
}

#[test]
fn a_change_older_than_seven_days_makes_room_and_prune_keeps_the_younger() {
    on_this_kernel(|workspace| {
        workspace.configure("MAX_UNDO_MIB: 4");
        workspace.as_person(&format!("{RANDOM} >one; cp one two"));
        let server = workspace.server();
        let old = server.changes("rm one");
        assert_contains!(
            server.answered("exec_once", inside("rm two"), "deny").0,
            "NO UNDO"
        );
        let store = workspace
            .world
            .state_file()
            .with_extension("json.d")
            .join("undo");
        workspace.as_person(&format!(r#"sed -i "s/\"started_at\":[0-9]*/\"started_at\":$(date -d '8 days ago' +%s)000/" {}/*/{old}/about.json"#, store.display()));
        let young = server.changes("rm two");
        assert_contains!(listed(workspace)[0]["note"], "dropped");
        assert_contains!(workspace.cli_error(&["undo", &old]), "dropped");
        assert_contains!(workspace.cli(&["prune"]), "kept 1 recent change(s)");
        workspace.cli(&["undo", &young]);
        workspace.cli(&["prune", "--all"]);
        assert!(listed(workspace).is_empty() && store_kib(workspace) < 40);
    });
}

#[test]
fn a_large_file_that_is_rewritten_in_place_is_not_copied_each_time() {
    on_this_kernel(|workspace| {
        workspace.as_person("head -c 20000000 /dev/urandom >data");
        let (server, mut steps) = (workspace.server(), Vec::new());
        for at in 0..5 {
            let before = workspace.picture();
            steps.push((
                server.changes(&format!(
                    "echo {at}{at} | dd of=data bs=1M seek={at} conv=notrunc"
                )),
                before,
            ));
        }
        assert!(store_kib(workspace) < 26_000, "{}", store_kib(workspace));
        for (id, before) in steps.iter().rev() {
            workspace.cli(&["undo", id]);
            assert_eq!(workspace.picture(), *before);
        }
    });
}

#[test]
fn a_limit_of_zero_turns_undo_off() {
    on_this_kernel(|workspace| {
        workspace.configure("MAX_UNDO_MIB: 0");
        let result = workspace.server().inside("rm notes");
        assert!(
            result["exit_code"] == 0 && result.get("changes").is_none(),
            "{result}"
        );
    });
}

#[test]
fn an_undo_says_that_a_cache_which_was_not_saved_is_gone() {
    on_this_kernel(|workspace| {
        workspace.configure("MAX_UNDO_MIB: 2");
        workspace.as_person(&format!(
            "echo build >>.gitignore; mkdir -p build/sub build/void; {RANDOM} >build/sub/o"
        ));
        let id = workspace.server().changes("rm -r build notes");
        assert_contains!(
            workspace.cli_error(&["undo", &id, "--path", "build"]),
            "nothing was changed",
            "cannot be brought back"
        );
        assert_contains!(
            workspace.cli(&["undo", &id]),
            "undone: 1 created",
            "1 file(s) cannot be brought back",
            "build/sub/o"
        );
        assert!(!workspace.project.join("build").exists());
    });
}

#[test]
fn what_destroys_nothing_of_a_large_file_asks_nothing() {
    on_each_system(|workspace| {
        workspace.configure("MAX_UNDO_MIB: 2");
        workspace.as_person(&format!("{RANDOM} >big; touch -d 2020-01-01 big"));
        let (before, server) = (workspace.picture(), workspace.server());
        for idle in [
            "touch big; [ -n \"$(find big -mmin -9)\" ]",
            ": >>big",
            "cp big copy; mv copy big",
        ] {
            let result = server.inside(idle);
            assert_has!(result, "exit_code": 0, "stderr": "");
            assert_eq!(
                (result.get("changes"), result.get("note")),
                (None, None),
                "{idle}"
            );
        }
        for command in [
            "echo one >>big; echo two >>big",
            "echo one >>big; mv big moved",
        ] {
            let id = server.changes(command);
            assert_contains!(
                workspace.cli_error(&["undo", &id]),
                "cannot be saved",
                "--force"
            );
            workspace.cli(&["undo", &id, "--force"]);
            assert_eq!(workspace.picture(), before, "{command}");
        }
        for harmful in [
            "python3 -c 'open(\"big\", \"a\").truncate(0)'",
            "cp big copy; printf other | dd of=copy conv=notrunc; mv copy big; rm copy",
            ": >>big; rm big",
            "true >big; touch -d 2021-01-01 big",
        ] {
            let (question, outcome) = server.answered("exec_once", inside(harmful), "deny");
            assert_contains!(question, "NO UNDO");
            assert_eq!(outcome.unwrap().get("changes"), None, "{harmful}");
            assert_eq!(workspace.picture(), before, "{harmful}");
        }
        let grown = inside("echo more >>big; rm big");
        assert_contains!(server.answered("exec_once", grown, "deny").0, "NO UNDO");
    });
}

#[test]
fn a_git_gc_that_writes_the_same_large_pack_asks_nothing() {
    on_this_kernel(|workspace| {
        workspace.configure("MAX_UNDO_MIB: 2");
        workspace.as_person(&format!(
            "{RANDOM} >big; git add big; git commit -qm big; git gc -q; git gc -q"
        ));
        let result = workspace.server().inside("git gc -q && git fsck");
        assert_has!(result, "exit_code": 0);
        assert_eq!(result.get("note"), None);
    });
}
