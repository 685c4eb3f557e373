//! Which versions of a protected path git may bring without a question: files, symlinks and submodules.

use crate::protected_edits::{BRANCHES, allowed, asked, state};
use crate::support::workspace::*;
use crate::support::*;

/// The person has committed three versions of `mise.toml`. `v1` is the second, and `v2` the third.
const TAGGED: &str = "set -e; echo first >mise.toml; git add .; git commit -qm first
    echo second >mise.toml; git commit -qam second; git tag v1; git pack-refs --all
    echo third >mise.toml; git commit -qam third; git tag v2";

/// The submodule `lib` has protected files. `other` pins it to a later commit, which changes them.
pub const SUBMODULE: &str = "set -e; git config --global protocol.file.allow always; git clone -q . ../lib; cd ../lib; mkdir .vscode .zed
    for at in .vscode/a .zed/b .envrc mise.toml c d e; do echo $at >$at; done; git add .; git commit -qm more
    cd ../app; git submodule -q add ../lib lib; git commit -qm lib; git switch -qc other; cd lib
    git rm -qr .zed; echo later | tee .vscode/a .envrc .mcp.json; git add .; git commit -qm later
    cd ..; git commit -qam later; git switch -q main; git submodule -q update";

#[track_caller]
pub fn is_asked_and_taken_back(workspace: &Workspace, server: &Server, command: &str, shown: &str) {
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
        let note = server.meets_wall("cd lib; mv mise.toml moved");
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

#[test]
fn git_moves_a_submodule_without_a_question_and_it_stays_protected() {
    on_each_system(|workspace| {
        workspace.as_person(SUBMODULE);
        let (before, server) = (state(workspace), workspace.server());
        let id = server.changes("mkdir a && git mv lib a/lib");
        workspace.cli(&["undo", &id]);
        assert_eq!(state(workspace), before);
        server.works("git mv lib two && mkdir -p a/b && git mv two a/b/lib && git mv a/b/lib a/up && git commit -qm moved");
        assert_eq!(
            workspace.as_person("git status -s; cat a/up/.git; git -C a/up status -s; git -C a/up config core.worktree"),
            "gitdir: ../../.git/modules/lib\n../../../a/up\n"
        );
        for command in [
            "echo x >a/up/.git",
            "mv a/up plain",
            "mkdir node_modules; git mv a/up node_modules",
        ] {
            server.meets_wall(command);
        }
    });
}

#[test]
fn git_absorbs_a_nested_repository_and_asks_only_about_unsafe_keys() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; for at in plain paged odd; do git clone -q . $at; git submodule -q add ./$at $at; done
            git commit -qm three; git -C paged config core.pager x",
        );
        let server = workspace.server();
        server.meets_wall("mkdir -p .git/modules; mv plain/.git .git/modules/plain");
        let id = server.changes("git submodule -q absorbgitdirs plain");
        let (question, _) = asked(&server, "git submodule absorbgitdirs paged", "deny");
        assert_contains!(question, "core.pager");
        workspace.as_person("mkdir odd/.git/info/lefthook-remotes");
        server.meets_wall("git submodule absorbgitdirs odd");
        assert_eq!(
            workspace.as_person(
                "git status -s; cat plain/.git; ls .git/modules; git -C plain config core.worktree"
            ),
            "gitdir: ../.git/modules/plain\nplain\n../../../plain\n"
        );
        workspace.cli(&["undo", &id]);
        workspace.as_person("test -d plain/.git && git -C plain fsck");
    });
}

#[test]
fn an_agent_undoes_its_own_switches_but_not_past_a_change_of_the_persons() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let (before, server) = (state(workspace), workspace.server());
        let ids = ["git switch -qd other~", "git switch -q other"].map(|it| server.changes(it));
        for id in ids.iter().rev() {
            server.call("undo", json!({ "id": id }));
        }
        assert_eq!(state(workspace), before);
        let id = server.changes("git switch -q other");
        workspace.as_person("rm .mcp.json; ln -s zz .envrc");
        let gone = asked(&server, "rm .envrc", "once").1["changes"]["id"].clone();
        assert_contains!(
            server.refused("denied", "undo", json!({ "id": gone })),
            ".envrc is protected"
        );
        server.call("undo", json!({ "id": id, "paths": ["mise.toml"] }));
        workspace.as_person("seq 9 >mise.toml");
        let id = asked(&server, "sed -i s/1/one/ mise.toml", "once").1["changes"]["id"].clone();
        workspace.as_person("echo mine >>mise.toml");
        assert_contains!(
            server.refused("denied", "undo", json!({ "id": id })),
            "mise.toml is protected"
        );
    });
}

#[test]
fn vim_saves_a_protected_file_with_a_plain_wq() {
    needs!("vim");
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let server = workspace.server();
        // By itself, vim makes no backup of a file in `/tmp`.
        for file in ["mise.toml", ".vscode/settings.json"] {
            let vim = format!(
                "vim -es -u NONE -i NONE -N -c 'set backupskip=' -c 'normal oadded' -c wq -c cq {file} </dev/null"
            );
            assert_contains!(allowed(&server, &vim), "+added");
            assert_eq!(workspace.as_person(&format!("cat {file}")), "old\nadded\n");
        }
        workspace.as_person("chmod a-w mise.toml");
        server.works("test ! -w mise.toml && test ! -w missing && test -w README");
    });
}

#[test]
fn a_note_names_a_hidden_file_beside_a_protected_one() {
    on_each_system(|workspace| {
        workspace.as_person("echo x >closed");
        workspace.configure("HIDDEN_PATHS: [$PROJECT/closed]");
        let note = workspace
            .server()
            .meets_wall("echo x >.git/config; cat closed");
        assert_contains!(note, ".git/config", "closed, which is hidden");
    });
}
