//! Undoing what was done with git, after the repository has been packed, pruned or worked in.

use super::*;

const REFS: &str =
    "git fsck --no-dangling 2>&1; git for-each-ref; git rev-parse --symbolic-full-name HEAD";
const PRUNE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";
const COMMIT: &str = "git commit -q --allow-empty -m";
/// A branch with a commit of its own.
const SIDE: &str =
    "git switch -qc side; echo side >side; git add side; git commit -qm side; git switch -q main";

/// The undo fails for `reason`, and changes nothing.
#[track_caller]
fn is_refused(workspace: &Workspace, id: &str, reason: &str) {
    let before = workspace.picture();
    assert_contains!(workspace.cli_error(&["undo", id]), reason);
    assert_eq!(workspace.picture(), before);
}

#[test]
fn refs_go_back_whether_they_are_loose_or_packed() {
    for packing in ["true", "git pack-refs --all"] {
        on_this_kernel(|workspace| {
            workspace.as_person(&format!("{SIDE}; git branch deep/er; git tag -am v1 v1"));
            let server = workspace.server();
            for command in [
                "git commit -qam agent",
                "git commit -qam agent; git gc -q",
                "git reset -q --soft HEAD~",
                "git branch new; git tag -am v0 v0",
                "git switch -qc new",
                "git branch -qD side deep/er; git tag -d v1",
                "git branch -m side renamed",
            ] {
                for later in ["true", "git gc -q", "git pack-refs --all --no-prune"] {
                    let refs = workspace.as_person(&format!("{packing}; {REFS}"));
                    let id = server.changes(command);
                    workspace.as_person(later);
                    workspace.cli(&["undo", &id]);
                    assert_eq!(
                        workspace.as_person(REFS),
                        refs,
                        "{packing}; {command}; {later}"
                    );
                }
            }
        });
    }
}

#[test]
fn other_refs_keep_their_values() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        workspace.as_person("git branch a; git branch b; git pack-refs --all");
        round_trip(workspace, &server, "git branch -qD a");
        let id = server.changes("git branch -qD a");
        workspace.as_person(&format!(
            "git branch -qD b; {COMMIT} person; git branch a2; git gc -q"
        ));
        workspace.cli(&["undo", &id]);
        assert_eq!(
            workspace.as_person("git branch --format='%(refname:short) %(subject)'"),
            "a second\na2 person\nmain person\n"
        );
        for packing in ["git gc -q", "git pack-refs --all --no-prune"] {
            workspace.as_person(&format!("git branch -f b; {COMMIT} earlier"));
            let id = server.changes(packing);
            let refs = workspace.as_person(&format!("{COMMIT} later; git gc -q; {REFS}"));
            workspace.cli(&["undo", &id]);
            assert_eq!(workspace.as_person(REFS), refs, "{packing}");
        }
    });
}

#[test]
fn packing_hides_no_conflict() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let id = server.changes("git branch new");
        workspace.as_person("git branch -f new HEAD~; git gc -q");
        is_refused(workspace, &id, "refs/heads/new: it has moved since");
        let id = server.changes("git branch -qD new");
        workspace.as_person("git branch new");
        is_refused(workspace, &id, "a ref of that name has been made since");
        workspace.as_person("git branch -m new new/er; git gc -q");
        is_refused(workspace, &id, "beside refs/heads/new/er");
    });
}

#[test]
fn nothing_is_made_to_point_at_a_pruned_object() {
    for (setup, command, path) in [
        (SIDE, "git branch -qD side", "refs/heads/side"),
        (
            &format!("{SIDE}; git branch sound; git gc -q"),
            "git branch -qD side sound",
            "packed-refs",
        ),
        ("git stash -q", "git stash clear", "logs/refs/stash"),
        ("git add notes", "git reset -q", "index"),
        (
            "git switch -q --detach; git commit -q --allow-empty -m x",
            "git switch -q main",
            "HEAD",
        ),
        (
            "git branch b; git branch -f b $(git commit-tree -m x HEAD:); git branch -f b",
            "git branch -qD b",
            "logs/refs/heads/b",
        ),
    ] {
        on_this_kernel(|workspace| {
            workspace.as_person(setup);
            let id = workspace.server().changes(command);
            workspace.as_person(PRUNE);
            is_refused(
                workspace,
                &id,
                &format!(".git/{path}: it would point at object"),
            );
            workspace.cli(&["undo", &id, "--force"]);
            if path == "packed-refs" {
                assert_eq!(workspace.as_person("git branch"), "* main\n  sound\n");
            }
            assert_eq!(
                workspace.as_person("git fsck --no-dangling 2>&1"),
                "",
                "{command}"
            );
        });
    }
}

#[test]
fn the_objects_that_an_agent_has_pruned_come_back_with_what_needs_them() {
    for packing in ["true", "git gc -q"] {
        on_this_kernel(|workspace| {
            let state = format!("{REFS}; git stash list; git show side:side :notes");
            let before = workspace.as_person(&format!(
                "git stash -q; {SIDE}; git add notes; {packing}; {state}"
            ));
            let server = workspace.server();
            let id = server.changes("git branch -qD side; git stash clear; git reset -q");
            server.changes(PRUNE);
            server.call("undo", json!({ "id": id }));
            assert_eq!(workspace.as_person(&state), before);
        });
    }
}

#[test]
fn borrowed_objects_count_and_an_index_forgets_its_pruned_trees() {
    on_this_kernel(|workspace| {
        workspace.as_person("git gc -q; git clone -qs . copy; git -C copy branch old HEAD~");
        let server = workspace.server();
        let id = server.changes("git -C copy branch -qD old");
        workspace.cli(&["undo", &id]);
        workspace.as_person("git -C copy rev-parse old; git rm -q --cached run; git write-tree");
        let id = server.changes("git add run");
        workspace.as_person(PRUNE);
        workspace.cli(&["undo", &id]);
        assert_eq!(
            workspace.as_person("git fsck --no-dangling 2>&1; git ls-files run"),
            ""
        );
    });
}

#[test]
fn a_branch_that_has_been_checked_out_since_stays() {
    on_this_kernel(|workspace| {
        let id = workspace.server().changes("git branch new");
        workspace.as_person("git switch -q new");
        is_refused(workspace, &id, "it has been checked out since");
        workspace.as_person("git switch -q main; git worktree add -q ../tree new");
        is_refused(workspace, &id, "src/tree. Switch to another branch");
        workspace.cli(&["undo", &id, "--force"]);
        workspace.as_person("git -C ../tree rev-parse HEAD && git worktree remove ../tree");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.as_person("git branch"), "* main\n");
    });
}

#[test]
fn a_head_that_has_moved_on_is_a_conflict() {
    let on_top = format!("git switch -qc mine; {COMMIT} person");
    for (command, later, reason) in [
        (
            "git switch -q side",
            &*format!("{COMMIT} person"),
            "it has moved since",
        ),
        ("git commit -qam agent", &on_top, "it is at mine"),
        ("git merge -q side", &on_top, "it is at mine"),
        (
            "git switch -q side",
            "git branch -qD main",
            "main, which has moved or gone",
        ),
        (
            "git switch -q side",
            "git worktree add -q ../tree main",
            "main, which is checked out in",
        ),
    ] {
        on_this_kernel(|workspace| {
            workspace.as_person(SIDE);
            let id = workspace.server().changes(command);
            workspace.as_person(later);
            is_refused(workspace, &id, reason);
        });
    }
}

#[test]
fn a_head_that_has_come_back_is_none_and_changes_are_undone_in_a_row() {
    on_this_kernel(|workspace| {
        let refs = workspace.as_person(&format!("{SIDE}; {REFS}"));
        let server = workspace.server();
        for command in [
            "git commit -qam one",
            "git switch -qc new",
            "git gc -q",
            "git merge -q side -m merge",
        ] {
            server.changes(command);
        }
        workspace.as_person("git switch -q side; git switch -q new; git gc -q");
        workspace.cli(&["undo", "--since", "1h"]);
        assert_eq!(workspace.as_person(REFS), refs);
        workspace.as_person("git init -q fresh");
        round_trip(workspace, &server, &format!("cd fresh; {COMMIT} first"));
    });
}

#[test]
fn in_a_linked_worktree_it_is_the_same() {
    on_this_kernel(|workspace| {
        let refs = workspace.as_person(&format!(
            "git worktree add -qb deep/work ../tree; git gc -q; {REFS}"
        ));
        let tree = workspace.project.with_file_name("tree");
        workspace.cli(&["trust", "../tree"]);
        let id = workspace
            .server_in(&tree)
            .changes(&format!("{COMMIT} agent"));
        workspace.as_person("git gc -q; git -C ../tree switch -qc mine");
        is_refused(workspace, &id, "it is at mine");
        workspace.as_person("git -C ../tree switch -q deep/work; git branch -qD mine");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.as_person(REFS), refs);
    });
}
