//! The verdict and the kernel read one set of permissions, and the walls follow the disk.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::support::workspace::*;
use crate::support::*;

/// `judged` has the lists of `read_only` and no sandbox, so only its verdict keeps a path hidden.
fn configure(workspace: &Workspace, hidden: &[impl AsRef<str>], protected: &[impl AsRef<str>]) {
    let list = |all: Vec<&str>| json!(all);
    let hidden = list(hidden.iter().map(AsRef::as_ref).collect());
    let protected = list(protected.iter().map(AsRef::as_ref).collect());
    let writes = "ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false";
    let config = format!(
        "ALLOWLIST: [cat, grep, echo, cd]
DENYLIST: [mkfs]
HIDDEN_PATHS: {hidden}
DEFAULT_PROFILE: read_only
profiles:
  read_only: {{ENABLE_WRITE_COMMANDS: false, ALLOWED_PATHS: ['~/src'], CONFINE: required}}
  judged: {{ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: true, ALLOWED_PATHS: ['~/src'], CONFINE: off, PROTECTED_PATHS: {protected}}}
  workspace: {{{writes}, ALLOWED_PATHS: [$PROJECT], CONFINE: required, PROTECTED_PATHS: {protected}}}"
    );
    workspace
        .world
        .write(".config/mcp-wezterm/config.yaml", &config);
}

const NONE: [&str; 0] = [];

fn search(server: &Server, profile: &str, folder: &str) -> String {
    let call = json!({ "command": "grep -rhs KEY .", "profile": profile, "cwd": folder });
    text(&server.call("exec_once", call)["stdout"]).into()
}

#[test]
fn a_pattern_hides_wherever_it_has_its_wildcards() {
    on_each_system(|workspace| {
        let hidden = [
            "$PROJECT/.env",
            "$PROJECT/**/*.pem",
            "~/src/*/secrets/token",
        ];
        configure(workspace, &hidden, &NONE);
        for project in ["app", "other"] {
            for file in [".env", "a.pem", "deep/.er/b.pem", "secrets/token"] {
                workspace
                    .world
                    .write(&format!("src/{project}/{file}"), "KEY=secret\n");
            }
            workspace
                .world
                .write(&format!("src/{project}/deep/open"), "KEY=open\n");
        }
        let server = workspace.server();
        assert_eq!(search(&server, "read_only", "."), "KEY=open\n");
        assert_eq!(search(&server, "workspace", "."), "KEY=open\n");
        // Neither granted nor the one that the server was started in.
        assert_eq!(search(&server, "read_only", "~/src/other"), "KEY=open\n");
        let unconfined = json!({ "command": "grep -r KEY deep", "profile": "judged", "cwd": "." });
        assert_has!(server.call("check_command", unconfined), "verdict": "confirm", "rule": "HIDDEN_PATHS");
    });
}

#[test]
fn a_file_that_comes_to_match_is_hidden_from_the_next_command_on() {
    on_each_system(|workspace| {
        configure(workspace, &["$PROJECT/**/*.env", "$PROJECT/old"], &NONE);
        workspace.world.write("src/app/deep/open", "KEY=open\n");
        workspace.world.write("src/app/old", "KEY=old\n");
        let server = workspace.server();
        let profiles = ["read_only", "workspace"];
        let sessions =
            profiles.map(|profile| server.start(json!({ "profile": profile, "cwd": "." })));
        for (session, profile) in sessions.iter().zip(profiles) {
            assert_has!(session.run("grep -rhs KEY ."), "stdout": "KEY=open\n");
            assert_eq!(search(&server, profile, "."), "KEY=open\n");
        }
        // The second is how an editor saves: it puts a new file in the old one's place.
        workspace.as_person("echo KEY=new > deep/a.env; echo KEY=saved > draft; mv draft old");
        for (session, profile) in sessions.iter().zip(profiles) {
            assert_eq!(search(&server, profile, "."), "KEY=open\n");
            if workspace.system == System::NoUserNamespaces {
                let command = json!({ "command": "grep -rhs KEY ." });
                assert_contains!(
                    session.refused("denied", "run_command", command),
                    "a.env",
                    "start_session"
                );
            } else {
                assert_has!(session.run("grep -rhs KEY ."), "stdout": "KEY=open\n");
            }
        }
    });
}

#[test]
fn a_hidden_file_cannot_be_moved_out_of_its_pattern() {
    on_system(System::ThisKernel, |workspace| {
        configure(workspace, &["$PROJECT/conf/*.env"], &["$PROJECT/.envrc"]);
        workspace.world.write("src/app/conf/open", "KEY=open\n");
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        workspace.as_person("echo KEY=new > conf/a.env");
        assert_has!(session.run("mv conf moved"), "exit_code": 1);
        assert_eq!(search(&server, "workspace", "."), "KEY=open\n");
    });
}

#[test]
fn a_protected_pattern_keeps_new_files_out_too() {
    on_each_system(|workspace| {
        configure(workspace, &NONE, &["$PROJECT/*/.envrc"]);
        let server = workspace.server();
        server.works("mkdir -p a/b a/c && echo planted > a/b/.envrc && mv a/c c");
        server.meets_wall("echo planted > a/.envrc");
        server.meets_wall("mv a/b b");
        assert!(!workspace.world.has("src/app/a/.envrc") && !workspace.world.has("src/app/b"));
    });
}

#[test]
fn hooks_that_the_person_moves_are_protected_from_the_next_command_on() {
    on_each_system(|workspace| {
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        assert_has!(session.run("mkdir hooks later && echo a > hooks/README"), "exit_code": 0);
        workspace.as_person("git config core.hooksPath hooks");
        assert_has!(session.run("echo planted > hooks/pre-commit"), "exit_code": 1);
        server.works("true");
        // An editor may also write the file in place.
        workspace.as_person(r"printf '[core]\nhooksPath = later\n' >> .git/config");
        assert_has!(session.run("echo planted > later/pre-commit"), "exit_code": 1);
        server.meets_wall("echo planted > later/pre-commit");
        assert_eq!(
            workspace.as_person("find hooks later -type f"),
            "hooks/README\n"
        );
    });
}

/// `PERMISSIONS_SEED` and `PERMISSIONS_ROUNDS` give other and longer runs.
#[test]
fn the_verdict_and_the_kernel_agree_on_generated_paths() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (seed, cases): (u32, u32) = (
        setting("PERMISSIONS_SEED", 1),
        setting("PERMISSIONS_ROUNDS", 6),
    );
    let path = |folders: &'static [&'static str], files: &'static [&'static str]| {
        let folders = prop::collection::vec(prop::sample::select(folders), 0..3);
        (folders, prop::sample::select(files))
            .prop_map(|(folders, file)| [folders, vec![file]].concat().join("/"))
    };
    let file = path(
        &["a", "ab", ".b", "c d", "vendor"],
        &["x.env", ".env", "key", "kay", "é"],
    );
    let pattern = || {
        let rest = path(
            &["a", "a*", "*", "**", "?b"],
            &["*.env", "k?y", "key", "?", "ab", ".b"],
        );
        let start = prop::sample::select(
            &[
                "$PROJECT",
                "$PROJECT/**",
                "~/src/app",
                "~/src/*",
                "~/**/app",
            ][..],
        );
        prop::collection::vec(
            (start, rest).prop_map(|(start, rest)| format!("{start}/{rest}")),
            1..4,
        )
    };
    let scene = (
        prop::collection::btree_set(file, 12..20),
        pattern(),
        pattern(),
    );
    let outcomes = std::cell::RefCell::new(BTreeSet::new());
    on_each_system(|workspace| {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(8));
        let config = Config {
            cases,
            max_shrink_iters: 0,
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new_with_rng(config, random).run(&scene, |(files, hidden, protected)| {
            workspace.as_person("git clean -fdxq");
            for file in &files {
                workspace.world.write(&format!("src/app/{file}"), "content\n");
            }
            configure(workspace, &hidden, &protected);
            let server = workspace.server();
            for file in &files {
                let call = |command: &str, profile| json!({ "command": command, "profile": profile, "cwd": "." });
                let verdict = |command| server.call("check_command", call(command, "judged"))["verdict"].clone();
                // A search names no file, so under `read_only` the kernel alone decides.
                let name = file.rsplit('/').next().unwrap();
                let found = server.call("exec_once", call(&format!("grep -rls --include={name} content"), "read_only"));
                let is_found = text(&found["stdout"]).lines().any(|line| line == file);
                let (read, write) = (format!("cat '{file}'"), format!("echo more >> '{file}'"));
                let works = |command| server.call("exec_once", call(command, "workspace"))["exit_code"] == 0;
                let may_read = verdict(&read) == "allow";
                let verdicts = (may_read, may_read && verdict(&write) != "deny");
                prop_assert_eq!(verdicts, (works(&read), works(&write)), "{}", file);
                prop_assert_eq!(verdicts.0, is_found, "{}", file);
                outcomes.borrow_mut().insert(verdicts);
            }
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    });
    let (open, hidden, protected) = ((true, true), (false, false), (true, false));
    assert!(!has_landlock() || outcomes.into_inner() == [open, hidden, protected].into());
}
