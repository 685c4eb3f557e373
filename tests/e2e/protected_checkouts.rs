//! Which versions of a protected path git may bring without a question: files, symlinks and submodules.

use crate::protected_edits::{BRANCHES, allowed, asked, state};
use crate::support::workspace::*;
use crate::support::*;

/// The person has committed three versions of `mise.toml`. `v1` is the second, and `v2` the third.
const TAGGED: &str = "set -e; echo first >mise.toml; git add .; git commit -qm first
    echo second >mise.toml; git commit -qam second; git tag v1; git pack-refs --all
    echo third >mise.toml; git commit -qam third; git tag v2";

/// The submodule `lib` has protected files. `other` pins it to a later commit, which changes them.
const SUBMODULE: &str = "set -e; git config --global protocol.file.allow always; git clone -q . ../lib; cd ../lib; mkdir .vscode .zed
    for at in .vscode/a .zed/b .envrc mise.toml c d e; do echo $at >$at; done; git add .; git commit -qm more
    cd ../app; git submodule -q add ../lib lib; git commit -qm lib; git switch -qc other; cd lib
    git rm -qr .zed; echo later | tee .vscode/a .envrc .mcp.json; git add .; git commit -qm later
    cd ..; git commit -qam later; git switch -q main; git submodule -q update";

#[track_caller]
fn is_asked_and_taken_back(workspace: &Workspace, server: &Server, command: &str, shown: &str) {
    let before = state(workspace);
    let (question, result) = asked(server, command, "deny");
    assert_contains!(question, shown);
    assert_ne!(result["exit_code"], 0, "{command}");
    assert_eq!(state(workspace), before, "{command}");
}

#[test]
fn git_goes_back_to_the_persons_older_versions_without_a_question() {
    on_each_system(|workspace| {
        workspace.as_person(TAGGED);
        let server = workspace.server();
        for command in [
            "git checkout -q v1 -- mise.toml",
            "git revert --no-edit HEAD >/dev/null",
            "git switch -qd v1",
            "git bisect start HEAD v1~ >/dev/null",
        ] {
            assert_eq!(
                server.works(&format!("{command} && cat mise.toml")),
                "second\n"
            );
            workspace.as_person("git bisect reset; git switch -qfC main v2");
        }
    });
}

#[test]
fn a_yes_to_an_agents_content_holds_until_the_person_changes_the_file_themselves() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(TAGGED);
        let server = workspace.server();
        allowed(
            &server,
            "git switch -qc own; echo agents >mise.toml; git commit -qam own",
        );
        server.works("git switch -q main && git switch -q own");
        workspace.as_person("git switch -q main");
        is_asked_and_taken_back(workspace, &server, "git switch -q own", "+agents");
    });
}

#[test]
fn a_teammates_symlink_is_added_changed_and_removed_without_a_question() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person(
            "set -e; git switch -qc links; mkdir -p tools/zed; echo one | tee tools/env tools/zed/a
            ln -sf README mise.toml; ln -s tools/env .envrc; ln -s tools/zed .zed; ln -s ../README .vscode/link
            git add .; git commit -qm links; git switch -qc moved
            ln -sf zz .envrc; rm .zed .vscode/link; mkdir .zed; echo two | tee .zed/a .vscode/link tools/env
            git add .; git commit -qm moved; git switch -q main; git clone -q . ../plain",
        );
        let server = workspace.server();
        let files = "git diff-index HEAD; git status -s; find . -name .git -prune -o ! -type d -printf '%p %y %l\\n' -type f -exec cksum {} + | sort";
        for branch in ["links", "moved", "links", "main", "moved", "main"] {
            let command = format!("set -e; git switch -q {branch}; {files}");
            let outside = workspace.as_person(&format!("cd ../plain; {command}"));
            assert_eq!(server.works(&command), outside, "{branch}");
        }
        let through = "git switch -q links; echo mine >tools/env";
        assert_contains!(asked(&server, through, "deny").0, "tools/env", "+mine");
        assert_eq!(workspace.as_person("cat .envrc"), "one\n");
    });
}

#[test]
fn an_agents_symlink_and_its_content_behind_a_teammates_are_questions() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person(
            "set -e; git switch -qc link; ln -s local.sh .envrc; git add .; git commit -qm link; git switch -q main",
        );
        let server = workspace.server();
        server.works("echo planted >local.sh");
        let committed = "blob=$(printf zz | git hash-object -w --stdin); git update-index --add --cacheinfo 120000,$blob,.envrc; git restore .envrc";
        for (command, shown) in [
            ("git switch -q link", "+planted"),
            ("ln -s local.sh .envrc", "+planted"),
            ("ln -sf zz mise.toml", "symlink to zz"),
            (committed, "symlink to zz"),
        ] {
            let before = state(workspace);
            let (question, result) = asked(&server, command, "deny");
            assert_contains!(question, shown);
            assert_ne!(result["exit_code"], 0, "{command}");

            assert_eq!(state(workspace), before, "{command}");
        }
        allowed(&server, "ln -sf ../zz .vscode/settings.json");
        assert_eq!(
            workspace.as_person("ls -A .vscode; readlink .vscode/*"),
            "settings.json\n../zz\n"
        );
        assert_contains!(allowed(&server, "rm .vscode/settings.json"), "removed");
        let outside = "ln -s $(realpath $TMPDIR)/x .envrc";
        assert_contains!(server.meets_wall(outside), "where commands can write");
    });
}

#[test]
fn a_submodule_follows_the_commit_that_a_branch_pins_without_a_question() {
    on_each_system(|workspace| {
        workspace.as_person(SUBMODULE);
        let (before, server) = (state(workspace), workspace.server());
        let show = "git status -s; cat lib/.envrc; ls -d lib/.[mz]*";
        let update = format!("git switch -q other && git submodule -q update && {show}");
        assert_eq!(server.works(&update), "later\nlib/.mcp.json\n");
        let back = format!("git switch -q --recurse-submodules main && {show}");
        assert_eq!(server.works(&back), ".envrc\nlib/.zed\n");
        let elsewhere = "git diff --output=lib/.git HEAD other";
        assert_contains!(server.meets_wall(elsewhere), "lib/.git", "lead elsewhere");
        assert_eq!(state(workspace), before);
    });
}

#[test]
fn an_agents_commit_in_a_submodule_is_a_question_and_the_note_names_the_whole_path() {
    on_each_system(|workspace| {
        workspace.as_person(SUBMODULE);
        let server = workspace.server();
        server.works(&format!(
            "set -e; cd lib; blob=$(echo forged | git hash-object -w --stdin); {}; git branch made $commit; cd ..
            git update-index --cacheinfo 160000,$commit,lib; git commit -qm pin",
            crate::protected_edits::COMMIT_BLOB
        ));
        workspace.as_person("git branch kept");
        let (question, result) = asked(&server, "git submodule update", "deny");
        assert_contains!(question, "lib/mise.toml", "+forged");
        assert_contains!(result["note"], "lib/mise.toml");
        let note = server.meets_wall("git -C lib mv mise.toml moved");
        assert_contains!(note, "app/lib/mise.toml");
        assert!(!note.contains("app/mise.toml"), "{note}");
        is_asked_and_taken_back(workspace, &server, "git -C lib rm -q .envrc", "lib/.envrc");
    });
}

#[test]
fn removing_a_submodule_is_one_question_whatever_is_in_it() {
    on_each_system(|workspace| {
        workspace.as_person(SUBMODULE);
        // Some of these come before `.git` in the folder's order.
        workspace.as_person(
            "set -e; cd lib; for n in $(seq 20); do mkdir $n; echo $n >$n/.envrc; done; git add .; git commit -qm many; cd ..; git commit -qam many",
        );
        let server = workspace.server();
        is_asked_and_taken_back(workspace, &server, "git rm -q lib", "lib/.git (removed)");
        asking::works(&server, "git rm -q lib", &[("lib/.git (removed)", "once")]);
        assert_eq!(
            workspace.as_person("test ! -e lib && git status -s"),
            "M  .gitmodules\nD  lib\n"
        );
    });
}
