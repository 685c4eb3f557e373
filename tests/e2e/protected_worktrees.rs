//! A worktree or clone beside the project is judged like one in it, and one that cannot be made leaves nothing.

use crate::protected_clones::made;
use crate::protected_edits::{BRANCHES, state};
use crate::support::workspace::*;
use crate::support::*;

/// The result, and the questions about protected files, each of which gets `decision`.
fn beside(server: &Server, command: &str, decision: &str) -> (Value, Vec<String>) {
    let arguments = with(inside(command), json!({ "write_paths": ["~/src/side"] }));
    let (call, mut questions) = (server.begin("exec_once", arguments), Vec::new());
    loop {
        let message = server.expect(|it| {
            it["method"] == "elicitation/create" || (it["id"] == call && it.get("method").is_none())
        });
        match message["params"]["message"].as_str() {
            None => return (message["result"]["structuredContent"].clone(), questions),
            Some(question) if question.starts_with("Write ") => server.answer(&message, "once"),
            Some(question) => {
                questions.push(question.into());
                server.answer(&message, decision);
            }
        }
    }
}

fn all_of_git(workspace: &Workspace) -> String {
    state(workspace) + &workspace.as_person("git branch; git worktree list; git fsck --no-dangling")
}

#[test]
fn an_agents_content_reaches_a_worktree_or_clone_beside_the_project_only_on_a_yes() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let server = workspace.server();
        server.works(&made("forged"));
        for command in [
            "git worktree add -qd ../side made",
            "git clone -qb made . ../side",
            "git worktree add -qd ../side && echo forged >../side/mise.toml",
        ] {
            for (decision, count) in [("deny", "0\n"), ("once", "1\n")] {
                let (result, questions) = beside(&server, command, decision);
                assert_eq!(questions.len(), 1, "{command}: {result}");
                assert_contains!(questions[0], "side/mise.toml", "+forged");
                assert_eq!(
                    result["exit_code"] == 0,
                    decision == "once",
                    "{command}: {result}"
                );
                let left =
                    "cat ../side/mise.toml | grep -c forged; rm -rf ../side; git worktree prune";
                assert_eq!(workspace.as_person(left), count, "{command}");
            }
        }
        let before = all_of_git(workspace);
        beside(&server, "git worktree add -qb side ../side made", "deny");
        assert_eq!(all_of_git(workspace), before);
        assert_eq!(workspace.as_person("ls -A ../side"), "");
    });
}

#[test]
fn a_worktree_beside_the_project_comes_and_goes_with_the_persons_files_unasked() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let (before, server) = (all_of_git(workspace), workspace.server());
        for command in [
            "git clone -q . ../side/x && rm -rf ../side/x",
            "git worktree add -qd ../side other",
            "git -C ../side switch -qd main",
            "git worktree remove ../side",
        ] {
            let (result, questions) = beside(&server, command, "deny");
            assert!(
                result["exit_code"] == 0 && questions.is_empty(),
                "{command}: {result}"
            );
        }
        assert_eq!(all_of_git(workspace), before);
        workspace.as_person("test ! -e ../side; git worktree add -qd ../side");
        let (_, questions) = beside(&server, "echo own >../side/mise.toml", "deny");
        assert_contains!(questions[0], "+own");
        assert_eq!(workspace.as_person("cat ../side/mise.toml"), "old\n");
    });
}

#[test]
fn a_worktree_beside_the_project_gets_its_submodules_unasked_but_no_tree_elsewhere() {
    on_each_system(|workspace| {
        workspace.as_person(
            "git config --global protocol.file.allow always
            git init -q lib-source && echo text >lib-source/file
            git -C lib-source add . && git -C lib-source commit -qm lib
            git submodule -q add $PWD/lib-source lib && git commit -qm lib",
        );
        let server = workspace.server();
        for command in [
            "git worktree add -qd ../side",
            "git -C ../side submodule -q update --init && grep text ../side/lib/file",
        ] {
            let (result, questions) = beside(&server, command, "deny");
            assert!(
                result["exit_code"] == 0 && questions.is_empty(),
                "{command}: {result} {questions:?}"
            );
        }
        for tree in ["src/other", "src/side", "src/side/.vscode"] {
            let tree = workspace.world.home.join(tree);
            let command = format!("git -C ../side/lib config core.worktree {}", tree.display());
            let (_, questions) = beside(&server, &command, "deny");
            assert_contains!(questions.concat(), "core.worktree");
        }
    });
}

#[test]
fn a_worktree_that_cannot_be_made_leaves_no_branch_or_folder() {
    on_each_system(|workspace| {
        workspace.as_person("mkdir .claude .zed .zed/empty");
        let (before, server) = (all_of_git(workspace), workspace.server());
        for (folder, way) in [
            (".claude/worktrees/x", ".worktrees/NAME"),
            (".zed/empty", ".worktrees/NAME"),
            ("../side", "write_paths"),
        ] {
            let result = server.inside(&format!("git worktree add -b x {folder}"));
            assert_contains!(result["note"], way);
            assert_eq!(all_of_git(workspace), before, "{folder}");
        }
        server.works("git worktree add -qb x .worktrees/x");
    });
}
