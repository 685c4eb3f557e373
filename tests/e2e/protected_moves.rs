//! `git mv` to or from a protected name is a question, and a submodule stays protected wherever it goes.

use crate::protected_checkouts::{SUBMODULE, is_asked_and_taken_back};
use crate::protected_edits::{BRANCHES, allowed, state};
use crate::support::workspace::*;
use crate::support::*;

#[test]
fn git_moves_a_file_or_folder_to_or_from_a_protected_name_on_a_yes() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person(
            "set -e; mkdir -p conf/deep; echo inner >conf/deep/run; chmod +x conf/deep/run; ln -s README link
            mkdir -p links/deep; ln -s ../../web/data links/deep/out; ln -s deep/out links/in; echo behind >web/data
            git add .; git commit -qm more; git clone -q . ../plain",
        );
        let server = workspace.server();
        server.works("echo agents >web/data; git commit -qam data");
        workspace.as_person("git -C ../plain pull -q");
        let files = "git status -s; find . -name .git -prune -o -printf '%p %m %l\\n' -type f -exec cksum {} + | sort";
        for (command, shown) in [
            (
                "git mv mise.toml tools.txt",
                "mise.toml (moved to tools.txt)",
            ),
            ("git mv README .envrc", "+app"),
            ("git mv -f zz .nvim.lua", "zz"),
            ("git mv -- -a .nvim.lua web", "web/.nvim.lua (new file"),
            ("git mv .vscode editor", "(moved to editor/settings.json)"),
            ("git mv conf .zed", "+inner"),
            ("git mv link .mcp.json", "symlink to README"),
            ("git mv links .helix", "+agents"),
            ("git mv .helix links", "(moved to links/deep/out)"),
        ] {
            is_asked_and_taken_back(workspace, &server, command, shown);
            allowed(&server, command);
            let outside = workspace.as_person(&format!("cd ../plain; {command}; {files}"));
            assert_eq!(workspace.as_person(files), outside, "{command}");
            workspace.as_person("git commit -qm moved; git -C ../plain commit -qm moved");
        }
        let after = "git mv .envrc free && echo x >>free && echo x >>editor/settings.json";
        allowed(&server, after);
        server.meets_wall("echo x >>.zed/deep/run");
    });
}

#[test]
fn no_answer_lets_git_move_a_hidden_file_or_one_of_its_own() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person(
            "set -e; mkdir -p conf/{objects,refs} half/{objects,refs} links kept; echo secret | tee {.idea,kept}/closed; touch conf/{objects,refs}/a
            ln -s ../web/.zed links/b; ln -s b/../.envrc links/a; git add .; git commit -qm more",
        );
        workspace.configure("HIDDEN_PATHS: [$PROJECT/.idea/closed, $PROJECT/kept/closed]");
        let (before, server) = (state(workspace), workspace.server());
        for command in [
            "git mv .idea open",
            "git mv kept .zed",
            "git mv conf .zed",
            "git mv links .zed",
            "git mv mise.toml half/index",
            "git mv mise.toml web/HEAD",
            "git mv mise.toml .git/hooks/pre-commit",
        ] {
            asking::fails(&server, command, &[]);
            assert_eq!(state(workspace), before, "{command}");
        }
    });
}

#[test]
fn only_git_moves_a_submodule_and_only_within_the_working_tree() {
    on_each_system(|workspace| {
        // With no protected name in it, only its `.git` is in the way.
        workspace.as_person(SUBMODULE);
        workspace
            .as_person("git -C lib rm -qr . ; git -C lib commit -qm none; git commit -qam none");
        let (before, server) = (state(workspace), workspace.server());
        for command in [
            "mv lib plain",
            "git mv lib .git/lib",
            "git mv lib .zed",
            "echo x >lib/.git",
        ] {
            asking::fails(&server, command, &[]);
            assert_eq!(state(workspace), before, "{command}");
        }
        // git dies at its first write, which comes after the move and before it mends the submodule's `.git`.
        server.inside("mkdir -p a/b; ulimit -c 0 -f 0; git mv lib a/b/lib");
        let own = "git -C a/b/lib rev-parse --resolve-git-dir .git";
        assert_contains!(workspace.as_person(own), ".git/modules/lib");
        server.meets_wall("echo x >a/b/lib/.git");
    });
}
