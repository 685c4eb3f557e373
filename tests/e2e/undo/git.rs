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

#[test]
fn a_split_index_is_merged_too() {
    for percent in [0, 100] {
        on_this_kernel(|workspace| {
            workspace.as_person(&format!("git config core.splitIndex true; git config splitIndex.maxPercentChange {percent}; mkdir many; (cd many; touch $(seq 300)); git add many; git commit -qm many; git update-index --split-index"));
            let id = workspace
                .server()
                .changes("git add notes; git rm -qr --cached run 'many/1*'");
            workspace.as_person("git add src/main.c; git rm -q many/77");
            workspace.cli(&["undo", &id]);
            let state = workspace.as_person("git fsck --no-dangling 2>&1; git status --porcelain");
            assert_eq!(state, "D  many/77\nM  src/main.c\n?? notes\n");
        });
    }
}

#[test]
fn a_tracked_file_in_a_cache_is_kept_like_any_other() {
    const FILES: &str = "build/a node_modules/p/a tagged/a node_modules/inner/a";
    for setup in ["true", "git update-index --split-index"] {
        on_this_kernel(|workspace| {
            workspace.as_person(&format!(
                "echo build >>.gitignore; mkdir -p build node_modules/p tagged; git init -q node_modules/inner; touch tagged/CACHEDIR.TAG {FILES}
                git add -f build/a node_modules/p/a tagged/a; git commit -qm built; git -C node_modules/inner add a; {setup}
                echo edit | tee {FILES}"
            ));
            let server = workspace.server();
            for command in [
                "rm -rf build node_modules tagged",
                &format!("echo agent | tee {FILES}"),
                "git rm -qr --cached build; rm -r build",
                "rm -rf .git; rm -r build",
            ] {
                workspace.as_person("echo output >build/out");
                let id = server.changes(&format!("{command}; rm -f build/out"));
                assert_contains!(workspace.cli(&["diff", &id]), "-edit");
                workspace.cli(&["prune"]);
                workspace.cli(&["undo", &id]);
                let left = workspace.as_person(&format!("cat {FILES}; ls build"));
                assert_eq!(left, "edit\nedit\nedit\nedit\na\n", "{command}");
            }
            let id = server.changes("echo new >build/new; git add -f build/new");
            assert_contains!(workspace.cli(&["diff", &id]), "+new");
        });
    }
}

#[test]
fn a_clone_by_hard_links_works_or_its_note_names_a_way_that_does() {
    on_each_system(|workspace| {
        let server = workspace.server();
        let result = server.inside("git clone -q --local . copy");
        if result["exit_code"] != 0 {
            assert_contains!(text(&result["note"]), "git clone --no-hardlinks");
            server.works("git clone -q --no-hardlinks . copy");
        }
        assert_eq!(workspace.as_person("cat copy/README"), "app\n");
    });
}
