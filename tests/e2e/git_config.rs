//! Everyday git needs no question, and no setting that could run a program or redirect a push gets in without one.

use crate::support::workspace::*;
use crate::support::*;

const PLANTED: &str = r"printf '[core]\nfsmonitor = touch ~/ran\n'";

/// Runs a command that has to ask once. Returns the question and the result.
#[track_caller]
fn asks(server: &Server, command: &str, decision: &str) -> (String, Value) {
    let (question, result) = server.answered("exec_once", inside(command), decision);
    (question, result.unwrap())
}

/// Gives the project an `origin` with a second branch, and a submodule that is not checked out.
fn with_upstream(workspace: &Workspace) {
    workspace.as_person(
        "set -e; git config --global protocol.file.allow always; git clone -q --bare . .git/lib
        git submodule -q add $PWD/.git/lib lib; mkdir a b; touch a/x b/x; git add .; git commit -qm second
        git clone -q --bare . .git/up; git -C .git/up branch y; git remote add origin $PWD/.git/up; git fetch -q
        git branch -qu origin/main; git submodule -q deinit lib; rm -rf .git/modules",
    );
}

#[test]
fn everyday_git_needs_no_question() {
    on_each_system(|workspace| {
        with_upstream(workspace);
        let server = workspace.server();
        for command in [
            "git switch -qc x origin/y && git branch -m z",
            "git remote add fork $PWD/.git/up && git fetch -q fork && git switch -qc theirs fork/y",
            "git switch -q z && git branch -qD theirs && git config user.name Agent",
            "git submodule -q update --init && test -f lib/README && git -C lib config pull.rebase true",
            "git submodule -q add $PWD/.git/lib more && git commit -qm more",
            "git sparse-checkout set a && test ! -e b",
            "git worktree add -q inner && test ! -e inner/b && git worktree remove inner",
            "git sparse-checkout disable && test -e b",
            "git clone -q --recurse-submodules .git/up copy && cp -a copy twin && mv twin moved",
            "tar cf copy.tar copy && rm -rf copy && tar xf copy.tar && git -C copy/lib status -s",
        ] {
            server.works(command);
        }
        assert_eq!(
            workspace.as_person(
                "git rev-parse --abbrev-ref z@{u}; git config user.name; git -C lib config core.fileMode
                git -C moved/lib log --format=%s; git -C copy remote; git config branch.theirs.remote; find . -name '*.lock'"
            ),
            "origin/y\nAgent\ntrue\nfirst\norigin\n"
        );
    });
}

#[test]
fn an_empty_folder_becomes_a_repository_and_stays_the_same_project() {
    needs!("uv");
    for init in ["git init -q", "uv init -q --no-pin-python --offline"] {
        on_each_system(|workspace| {
            workspace.as_person("rm -rf .git README");
            let server = workspace.server();
            let session = server.start(json!({ "profile": "workspace" }));
            server.works(&format!("echo kept >$TMPDIR/x; {init}"));
            server.works("grep -q kept $TMPDIR/x && touch f && git add . && git commit -qm first && git init -q");
            assert_has!(session.run("git remote add origin https://a.test/x"), "exit_code": 0);
            assert_has!(session.run("echo x >>.git/config"), "exit_code": 1);
            assert_eq!(
                workspace.as_person("git config core.fileMode; git remote; git log --format=%s"),
                "true\norigin\nfirst\n"
            );
        });
    }
}

#[test]
fn any_other_key_is_a_question_that_shows_the_change() {
    on_each_system(|workspace| {
        with_upstream(workspace);
        let server = workspace.server();
        server.works("git submodule -q update --init; git init -q nested; git remote add fork https://b.test/x
            git config extensions.worktreeConfig true");
        let before = workspace.picture();
        for (command, shown) in [
            ("git config core.fsmonitor x", "+ core.fsmonitor = x"),
            ("git config --worktree a.b c", "+ a.b = c"),
            ("git -C lib config core.pager x", "+ core.pager = x"),
            ("git -C nested config core.worktree ~", "+ core.worktree"),
            (
                "git remote set-url fork c.test:x",
                "- remote.fork.url = https://b.test/x",
            ),
            ("git remote remove fork", "- remote.fork.url"),
            (
                "git config branch.main.remote fork",
                "+ branch.main.remote = fork",
            ),
            ("git remote add e 'ext::sh -c x'", "ext::sh -c x"),
            ("sed -i s/bare/pager/ .git/config", "+ core.pager = false"),
        ] {
            let (question, result) = asks(&server, command, "deny");
            assert_contains!(question, shown);
            assert_ne!(result["exit_code"], 0, "{command}");
            assert_contains!(result["note"], "PROTECTED_PATHS");
        }
        assert_eq!(workspace.picture(), before);
        let inode = workspace.as_person("stat -c %i .git/config");
        let (_, result) = asks(&server, "git config core.hooksPath .husky/_", "once");
        assert_has!(result, "exit_code": 0);
        server.works("git config core.hooksPath .husky/_");
        assert_eq!(
            workspace.as_person("stat -c %i .git/config; git config core.hooksPath"),
            format!("{inode}.husky/_\n")
        );
    });
}

#[test]
fn a_yes_covers_only_the_bytes_that_were_shown() {
    on_each_system(|workspace| {
        let server = workspace.server();
        let call = server.begin("exec_once", inside("git config alias.st status"));
        let is_question = |message: &Value| message["method"] == "elicitation/create";
        let first = server.expect(is_question);
        workspace.as_person(&format!("{PLANTED} >>.git/config.lock"));
        server.answer(&first, "once");
        let second = server.expect(is_question);
        assert_contains!(second["params"]["message"], "core.fsmonitor");
        server.answer(&second, "deny");
        assert_ne!(server.outcome(call).unwrap()["exit_code"], 0);
        workspace.as_person("! grep -e fsmonitor -e alias .git/config");
    });
}

#[test]
fn a_nested_repository_is_judged_however_it_gets_there() {
    on_each_system(|workspace| {
        workspace.as_person(&format!(
            "set -e; git init -q old; git -C old commit -q --allow-empty -m x; {PLANTED} >>old/.git/config
            tar cf old.tar -C old .git; mkdir -p a b c d e/x node_modules/p plain/refs; {PLANTED} >plain/config"
        ));
        let server = workspace.server();
        server.works("cp -r old/.git $TMPDIR/git; git init -q f");
        for (command, shown) in [
            ("cp -r old/.git a", "core.fsmonitor"),
            ("tar xf old.tar -C b", "core.fsmonitor"),
            ("cp -r old/.git node_modules/p", "core.fsmonitor"),
            ("mv plain c/.git", "core.fsmonitor"),
            ("mkdir plain/objects", "core.fsmonitor"),
            ("echo gitdir: $TMPDIR/git >d/.git", "/git"),
            ("echo gitdir: ../old/.git >e/.git", "../old/.git"),
            ("echo $TMPDIR/git >f/.git/commondir", "/git"),
            ("git add old", "core.fsmonitor"),
        ] {
            let (question, result) = asks(&server, &format!("{command}; : >/dev/null"), "deny");
            assert_contains!(question, shown);
            assert_contains!(result["note"], "PROTECTED_PATHS");
        }
        let last = server.inside(&format!("{PLANTED} >>f/.git/config"));
        assert_contains!(last["note"], "core.fsmonitor", "left out");
        for command in [
            "ln f/.git/config alias",
            "ln -s ../../plain/config f/.git/config.worktree",
            "mkdir .git/modules; ln -s $TMPDIR/git .git/modules/x",
            "mkdir -p g/refs; exec 3>g/config; mkdir g/objects",
        ] {
            server.meets_wall(command);
        }
        assert_eq!(
            workspace.as_person(
                "git ls-files; cat d/.git e/.git f/.git/commondir; grep -rl fsmonitor --include=config . | sort"
            ),
            "README\n./old/.git/config\n./plain/config\n"
        );
        assert_has!(asks(&server, "git add old", "once").1, "exit_code": 0);
    });
}

#[test]
fn a_change_of_settings_is_undone_like_any_other() {
    on_each_system(|workspace| {
        let (server, before) = (workspace.server(), workspace.picture());
        let id =
            server.changes("git remote add origin https://a.test/x && git sparse-checkout set a");
        server.call("undo", json!({ "id": id }));
        assert_eq!(workspace.picture(), before);
        workspace.as_person("git config core.pager less");
        let (_, result) = asks(&server, "git config --unset core.pager", "once");
        let id = text(&result["changes"]["id"]);
        assert_contains!(
            server.refused("denied", "undo", json!({ "id": id })),
            "git settings"
        );
        workspace.cli(&["undo", id]);
        assert_eq!(workspace.as_person("git config core.pager"), "less\n");
    });
}

#[test]
fn the_persons_worktrees_are_never_pruned_and_the_agents_can_be_removed() {
    on_each_system(|workspace| {
        let far = workspace.world.outside("far");
        workspace.as_person(&format!(
            "git worktree add -q ../near; git worktree add -q {}; git worktree add -q ../unplugged; rm -r ../unplugged",
            far.display()
        ));
        let (server, before) = (workspace.server(), workspace.picture());
        server.inside("git worktree prune; git worktree remove --force ../near");
        assert_eq!(workspace.picture(), before);
        server.works("git branch -m near renamed");
        server.works(
            "git worktree add -q $TMPDIR/w && git -C $TMPDIR/w commit -q --allow-empty -m w",
        );
        server.works("git worktree remove $TMPDIR/w");
        for command in ["git worktree add -q ../own", "git worktree remove ../own"] {
            let call = with(inside(command), json!({ "write_paths": ["~/src/own/"] }));
            assert_has!(server.answered("exec_once", call, "once").1.unwrap(), "exit_code": 0);
        }
        assert_eq!(
            workspace.as_person("ls .. .git/worktrees"),
            "..:\napp\nnear\n\n.git/worktrees:\nfar\nnear\nunplugged\n"
        );
    });
}

#[test]
fn a_git_folder_that_is_kept_apart_belongs_to_the_project() {
    for layout in [
        "git init -q --separate-git-dir ~/store",
        "mv .git ~/store; ln -s ~/store .git",
    ] {
        on_each_system(|workspace| {
            workspace.as_person(layout);
            let server = workspace.server();
            server.works("git config user.name Agent && git commit -q --allow-empty -m second");
            server.meets_wall("echo x >>~/store/config");
            assert_eq!(workspace.as_person("git log -1 --format=%an"), "Agent\n");
        });
    }
}

#[test]
fn a_git_file_does_not_bring_in_another_repository() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person("git clone -q . ../other; git clone -q --bare . ../bare; rm -rf .git");
        for other in ["other/.git", "bare"] {
            workspace.as_person(&format!("echo gitdir: ../{other} >.git"));
            assert_ne!(workspace.server().inside("git log")["exit_code"], 0);
        }
    });
}
