//! Accidents with git, and git's state after an undo.

use super::*;

const STATE: &str = "git fsck --no-dangling 2>&1; git log --all --format='%h %d'; git stash list; git status --porcelain --ignored";

#[test]
fn accidents_with_git_are_taken_back() {
    on_each_system(|workspace| {
        lived_in(workspace);
        workspace.as_person("git init -q inner && cd inner && echo x >x && git add x && git commit -qm x; cd ..; echo s >>run; git stash -q -- run; git add notes");
        let (server, state) = (workspace.server(), workspace.as_person(STATE));
        for command in [
            "git reset -q --hard HEAD~",
            "git clean -qffdx",
            "rm -rf .git inner",
            "git commit -qam agent",
            "git switch -qc other; git branch -qD main; git stash clear",
            "git reset -q --hard HEAD~; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
        ] {
            let id = server.changes(command);
            workspace.cli(&["undo", &id]);
            assert_eq!(workspace.as_person(STATE), state, "{command}");
            assert_eq!(
                workspace.as_person("cat .env; git -C inner show HEAD:x"),
                "API_KEY=k3Jd9s8Fh2Lq7Zx4Vb6N\nx\n"
            );
        }
    });
}

#[test]
fn an_agent_can_mend_its_own_removal_of_the_repository() {
    on_this_kernel(|workspace| round_trip(workspace, &workspace.server(), "rm -rf .git"));
}

#[test]
fn what_the_person_has_staged_since_stays_and_so_do_the_objects() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let id = server.changes("git add notes && git commit -qm agent");
        let commit = workspace.as_person("git rev-parse HEAD");
        workspace.as_person("git add src/main.c; touch run; git status");
        workspace.cli(&["undo", &id]);
        let state = workspace.as_person(&format!("git fsck --no-dangling 2>&1; git log -1 --format=%s; git status --porcelain; git cat-file -t {commit}"));
        assert_eq!(state, "second\nM  src/main.c\n?? notes\ncommit\n");
    });
}

#[test]
fn a_commit_on_top_or_a_git_at_work_is_a_conflict() {
    on_this_kernel(|workspace| {
        let id = workspace.server().changes("git commit -qam agent");
        workspace.as_person("touch .git/index.lock");
        assert_contains!(workspace.cli_error(&["undo", &id]), "git is at work");
        workspace.as_person("rm .git/index.lock; git commit -q --allow-empty -m person");
        let before = workspace.picture();
        assert_contains!(workspace.cli_error(&["undo", &id]), ".git/refs/heads/main");
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_new_repository_goes_whole_unless_it_has_been_used() {
    on_this_kernel(|workspace| {
        let (before, server) = (workspace.picture(), workspace.server());
        let id = server.changes("git clone -q . copy");
        workspace.as_person("cd copy; touch run; git status; git fetch -q");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.picture(), before);
        let id = server.changes("git clone -q . copy");
        workspace.as_person("git -C copy branch mine");
        assert_contains!(
            workspace.cli_error(&["undo", &id]),
            "copy/.git: the repository has been used"
        );
    });
}
