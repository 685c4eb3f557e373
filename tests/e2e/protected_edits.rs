//! A protected file changes on a yes that shows the diff, or when git brings the person's own content.

use crate::support::workspace::*;
use crate::support::*;

/// `main` and `other` differ in protected files of each kind, and in ordinary files around them.
pub const BRANCHES: &str = "set -e; mkdir -p .vscode web/.zed .idea; echo old | tee .vscode/settings.json mise.toml web/.envrc .idea/gone .nvim.lua -- -a zz
    git add .; git commit -qm old; git switch -qc other; git rm -qr .idea .nvim.lua; mkdir -p .husky/lib
    echo new | tee .vscode/settings.json mise.toml web/.envrc web/.zed/added .husky/lib/run .mcp.json -- -a zz; chmod +x .husky/lib/run
    git add .; git commit -qm new; echo newer | tee mise.toml .vscode/settings.json; git commit -qam newer; git switch -q main";

/// A commit on top of `HEAD`, in `$commit`, which has the blob `$blob` as `mise.toml`.
pub const COMMIT_BLOB: &str = "export GIT_INDEX_FILE=$TMPDIR/index; git read-tree HEAD
    git update-index --add --cacheinfo 100644,$blob,mise.toml --cacheinfo 100644,$blob,-a
    commit=$(git commit-tree -p HEAD -m made $(git write-tree)); unset GIT_INDEX_FILE";

pub fn state(workspace: &Workspace) -> String {
    workspace.as_person(
        "git rev-parse HEAD --symbolic-full-name HEAD; git ls-files -s; git stash list; git status; ls .git | grep -vE 'ORIG_HEAD|AUTO_MERGE'
        find . -name .git -prune -o -printf '%p %m\\n' -type f -exec cksum {} + | sort",
    )
}

/// The one question of a command, and its result after `decision`.
#[track_caller]
pub fn asked(server: &Server, command: &str, decision: &str) -> (String, Value) {
    let (question, outcome) = server.answered("exec_once", inside(command), decision);
    (question, outcome.unwrap())
}

#[track_caller]
pub fn allowed(server: &Server, command: &str) -> String {
    let (question, result) = asked(server, command, "once");
    assert!(
        result["exit_code"] == 0 && result.get("note").is_none(),
        "{command}: {result}"
    );
    question
}

#[test]
fn git_brings_the_persons_content_without_a_question() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person("git clone -q . ../plain");
        let (before, server) = (state(workspace), workspace.server());
        let files = "git diff-index HEAD; git status -s; find . -name .git -prune -o -type f -printf '%p %m\\n' -exec cksum {} + | sort; ls -A";
        for command in [
            "git switch -q other",
            "git switch -q main",
            "git cherry-pick other~ other >/dev/null",
            "git reset -q --hard other~2",
            "git pull -q --ff-only . other",
            "git reset -q --hard other~2; echo mine >mine; git add mine; git commit -qm mine; git rebase -q other",
            "git reset -q --hard other~2; echo mine >mine; git add mine; git commit -qm mine; git merge -q --no-edit other",
            "git reset -q --hard other~2; git format-patch --stdout ..other | git am -q",
            "git gc -q; git reset -q --hard other~2",
        ] {
            let outside = format!(
                "cd ../plain; git branch -q other origin/other 2>/dev/null; set -e; {command}; {files}"
            );
            assert_eq!(
                server.works(&format!("set -e; {command}; {files}")),
                workspace.as_person(&outside),
                "{command}"
            );
        }
        assert_eq!(state(workspace).lines().next(), before.lines().next());
    });
}

#[test]
fn a_stash_takes_and_returns_the_persons_uncommitted_files() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person(
            "mkdir -p .claude/commands; echo mine | tee .claude/settings.json .claude/commands/a .envrc mise.toml",
        );
        let (before, server) = (state(workspace), workspace.server());
        let away = "git stash -qu && git status -s && cat mise.toml && ! test -e .claude";
        assert_eq!(server.works(away), "old\n");
        server.works("git stash pop -q");
        assert_eq!(state(workspace), before);
        for command in [
            "rm .envrc",
            "echo x >zz; git rm -qf -- -a mise.toml",
            "git clean -fdq",
        ] {
            workspace.as_person("echo unsaved >.claude/commands/a");
            let before = state(workspace);
            let (question, result) = asked(&server, command, "deny");
            assert_contains!(question, "removed");
            assert_ne!(result["exit_code"], 0);
            assert_eq!(state(workspace), before, "{command}");
        }
    });
}

#[test]
fn an_agents_content_is_asked_about_and_a_no_takes_the_command_back() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person("echo 'the agents notes' >notes; git add .; git commit -qm notes");
        let server = workspace.server();
        let write =
            |text| format!("blob=$(echo {text} | git hash-object -w --stdin); {COMMIT_BLOB}");
        for (making, shown) in [
            (format!("{}; git update-ref refs/remotes/origin/main $commit", write("forged")), "+forged"),
            (format!("blob=$(git rev-parse HEAD:notes); {COMMIT_BLOB}"), "+the agents notes"),
            (
                format!("git clone -q --no-local --bare . $TMPDIR/far; cd $TMPDIR/far; {}; git branch x $commit; cd - >/dev/null
                    git -c fetch.unpackLimit=1 fetch -q $TMPDIR/far x", write("packed")),
                "+packed",
            ),
        ] {
            server.works(&format!("{making}; git branch -f made $commit"));
            workspace.as_person("git gc -q");
            let before = state(workspace);
            for command in ["git switch made; git commit -qam next; true", "git rebase made"] {
                let (question, result) = asked(&server, command, "deny");
                assert_contains!(question, "mise.toml", "-old", shown, "taken back");
                assert_contains!(result["note"], "said no", "had changed was taken back");
                assert_ne!(result["exit_code"], 0);
                assert_eq!(state(workspace), before, "{command}");
            }
        }
        allowed(&server, "git switch -q made");
        let again = "git switch -q main && git switch -q made && git status -s && cat mise.toml";
        assert_eq!(server.works(again), "packed\n");
    });
}

#[test]
fn objects_that_came_in_unseen_put_every_commit_in_doubt() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(BRANCHES);
        let server = workspace.server();
        server.works(&format!(
            "set -e; mkdir side; export GIT_OBJECT_DIRECTORY=$PWD/side GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects
            blob=$(echo unseen | git hash-object -w --stdin); {COMMIT_BLOB}; git branch made $commit
            echo $PWD/side >.git/objects/info/alternates"
        ));
        workspace.as_person("git repack -qad; rm -r .git/objects/info/alternates side");
        assert_contains!(asked(&server, "git switch made", "deny").0, "+unseen");
    });
}

#[test]
fn a_switch_to_a_symlink_that_no_answer_opens_is_refused_whole() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person("git switch -q other; ln -s web .github; git add .; git commit -qm link; git switch -q main");
        let (before, server) = (state(workspace), workspace.server());
        assert_contains!(server.meets_wall("git switch other"), "taken back");
        assert_eq!(state(workspace), before);
        let session = server.start(json!({ "profile": "workspace" }));
        assert_contains!(session.run("git merge other")["note"], "taken back");
        assert_eq!(state(workspace), before);
        assert_has!(session.run("git switch -q --detach other~"), "exit_code": 0);
    });
}

#[test]
fn any_program_edits_a_protected_file_on_a_yes_and_none_on_a_no() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let server = workspace.server();
        for (command, shown, check, expected) in [
            ("echo one >mise.toml", "+one", "cat mise.toml", "one\n"),
            (
                "echo two >>mise.toml",
                "+two",
                "cat mise.toml",
                "one\ntwo\n",
            ),
            (
                "sed -i s/one/three/ mise.toml",
                "+three",
                "cat mise.toml; ls sed* 2>&-; true",
                "three\ntwo\n",
            ),
            (
                "sed -i s/old/four/ .vscode/settings.json",
                "+four",
                "cat .vscode/*",
                "four\n",
            ),
            (
                "echo five >$TMPDIR/x; mv $TMPDIR/x web/.envrc",
                "+five",
                "cat web/.envrc",
                "five\n",
            ),
            (
                "chmod 755 web/.envrc",
                "to 755",
                "stat -c %a web/.envrc",
                "755\n",
            ),
            ("rm .nvim.lua", "removed", "test ! -e .nvim.lua", ""),
            (
                "mkdir .zed && echo six >.zed/a && echo seven >.zed/b",
                "+seven",
                "cat .zed/*",
                "six\nseven\n",
            ),
            (
                "cd .git/hooks; echo 'echo eight' >pre-push && chmod +x pre-push",
                "+echo eight",
                ".git/hooks/pre-push",
                "eight\n",
            ),
        ] {
            let before = workspace.picture();
            let (question, result) = asked(&server, command, "deny");
            assert_contains!(question, shown);
            assert_contains!(result["note"], "which is protected", "said no");
            assert_ne!(result["exit_code"], 0, "{command}");
            assert_eq!(workspace.picture(), before, "{command}");
            allowed(&server, command);
            assert_eq!(workspace.as_person(check), expected, "{command}");
        }
    });
}

#[test]
fn a_session_waits_for_the_answer_and_the_edit_can_be_undone() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let (before, server) = (state(workspace), workspace.server());
        let session = server.start(json!({ "profile": "workspace" }));
        let call = json!({ "session_id": session.id, "command": "echo x >mise.toml; echo y >.envrc", "wait_s": 30 });
        let result = server.answered("run_command", call, "once").1.unwrap();
        assert_has!(result["changes"], "modified": 1, "created": 1);
        assert_eq!(workspace.as_person("cat mise.toml .envrc"), "x\ny\n");
        workspace.cli(&["undo", text(&result["changes"]["id"])]);
        assert_eq!(state(workspace), before);
    });
}

#[test]
fn what_the_keeper_has_written_keeps_or_gets_its_mount() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(BRANCHES);
        let server = workspace.server();
        let mounted = "for at in mise.toml .mcp.json .husky .vscode; do grep -c \"/app/$at ro\" /proc/self/mountinfo; done";
        let other = server.start(json!({ "profile": "workspace" }));
        let switch = format!("git switch -q other; {mounted}");
        assert_eq!(server.works(&switch), "1\n1\n1\n1\n");
        let theirs = format!(
            "grep -c '/app/mise.toml ro' /proc/{}/mountinfo",
            text(&other.run("echo $$")["stdout"]).trim()
        );
        server.works("git switch -q main");
        assert_eq!(workspace.as_person(&theirs), "1\n");
    });
}

#[test]
fn opening_without_a_change_asks_nothing_and_a_draft_is_frozen_when_it_is_shown() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let server = workspace.server();
        let open = r#"python3 -c "print(open('mise.toml', 'rb+').read()); open('.vscode/settings.json', 'a')"; echo old >web/.envrc"#;
        let result = server.inside(open);
        assert_has!(result, "stdout": "b'old\\n'\n", "exit_code": 0);
        assert!(result.get("changes").is_none(), "{result}");
        let swap = "exec 3>mise.toml; echo shown >&3; exec 4</dev/fd/3 3>&-; : >/dev/null; echo unseen >/dev/fd/4";
        assert_contains!(allowed(&server, swap), "+shown");
        assert_eq!(workspace.as_person("cat mise.toml"), "shown\n");
        for command in ["seq 20000 >mise.toml", r"printf '\377' >mise.toml"] {
            assert_contains!(server.meets_wall(command), "no question can show");
        }
        assert_eq!(workspace.as_person("cat mise.toml"), "shown\n");
    });
}

#[test]
fn what_the_keeper_has_fetched_first_is_a_teammates() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(BRANCHES);
        let server = workspace.server();
        let repository = format!("{}/.git\0", workspace.project.display());
        let name = repository
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
                (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
            });
        let data = workspace.world.state_file().with_extension("json.d");
        let relay = format!("{}/relay/{name:016x}/origin.git", data.display());
        server.works(&format!(
            "blob=$(echo pushed | git hash-object -w --stdin); {COMMIT_BLOB}; git branch pushed $commit"
        ));
        workspace.as_person(&format!(
            "set -e; git clone -q --no-local . ../mate; cd ../mate; git branch -q pushed origin/pushed
            echo theirs >mise.toml; git commit -qam theirs; git bundle create -q ../app/bundle main
            git init -q --bare {relay}; git -C {relay} fetch -q $PWD 'refs/heads/*:refs/fetched/*'"
        ));
        let pull = "git pull -q --ff-only bundle main && cat mise.toml";
        assert_eq!(server.works(pull), "theirs\n");
        assert_contains!(asked(&server, "git switch pushed", "deny").0, "+pushed");
    });
}

#[test]
fn a_submodule_is_taken_out_whole_on_a_yes_and_stays_whole_on_a_no() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; git config --global protocol.file.allow always; git clone -q . ../lib; cd ../lib; mkdir .vscode .zed
            for at in .vscode/a .zed/b .envrc mise.toml c d e; do echo $at >$at; done; git add .; git commit -qm more
            cd ../app; git submodule -q add ../lib lib; git commit -qm lib",
        );
        let (before, server) = (state(workspace), workspace.server());
        let deinit = "git submodule -q deinit lib";
        let (question, result) = asked(&server, deinit, "deny");
        assert_contains!(question, "lib/.git", "removed");
        assert_contains!(result["note"], "said no");
        assert_ne!(result["exit_code"], 0);
        assert_eq!(state(workspace), before);
        allowed(&server, deinit);
        assert_eq!(workspace.as_person("ls -A lib; git status -s"), "");
        server.works("git config submodule.lib.url https://a.test/lib; git submodule -q update --init --no-fetch");
        assert_eq!(state(workspace), before);
        server.meets_wall("rm lib/.git");
    });
}

#[test]
fn a_move_that_meets_a_protected_file_is_taken_back() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let (before, server) = (state(workspace), workspace.server());
        assert_contains!(server.meets_wall("git mv zz mise.toml web"), "taken back");
        assert_eq!(state(workspace), before);
    });
}

#[test]
fn the_persons_content_needs_no_question_with_crlf_or_in_an_inner_worktree() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let server = workspace.server();
        let inner = "git worktree add -qd .trees/one main && cd .trees/one && git switch -qd other && git status -s && cat mise.toml";
        assert_eq!(server.works(inner), "newer\n");
        let made = format!(
            "cd .trees/one; blob=$(echo forged | git hash-object -w --stdin); {COMMIT_BLOB}; git switch -qd $commit"
        );
        assert_contains!(asked(&server, &made, "deny").0, "+forged");
        workspace.as_person("rm -rf .trees; git config core.autocrlf true");
        server.works("git switch -q other");
        assert_eq!(
            workspace.as_person("git status -s; tr '\\r' R <mise.toml"),
            "newerR\n"
        );
        assert_eq!(server.works("git switch -q main && git status -s"), "");
    });
}

#[test]
fn a_file_that_is_removed_and_written_again_is_one_change_or_none() {
    needs!("python3");
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        let (before, server) = (state(workspace), workspace.server());
        let python = |code: &str| format!(r#"python3 -c "import os, shutil; {code}""#);
        let again = |text: &str| {
            python(&format!(
                "os.remove('.idea/gone'); print('{text}', file=open('.idea/gone', 'w'))"
            ))
        };
        server.works(&again("old"));
        let (file, folder) = (
            python("os.remove('mise.toml')"),
            python("shutil.rmtree('.idea')"),
        );
        for command in [&file, &folder, &again("new")] {
            assert_ne!(asked(&server, command, "deny").1["exit_code"], 0);
            assert_eq!(state(workspace), before, "{command}");
        }
        assert_contains!(allowed(&server, &again("new")), "-old", "+new");
        allowed(&server, &file);
        asking::works(
            &server,
            &folder,
            &[(".idea/gone", "once"), ("folder removed", "once")],
        );
        assert_eq!(
            workspace.as_person("git status -s"),
            " D .idea/gone\n D mise.toml\n"
        );
    });
}

#[test]
fn a_new_repository_gets_the_persons_template_hooks_and_no_others_of_their_names() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; rm -rf .git README; mkdir -p ~/.templates/hooks/more; cd ~/.templates/hooks; echo mine | tee pre-push more/a
            chmod +x pre-push; ln -s /bin/true post-merge; git config --global init.templateDir ~/.templates",
        );
        let server = workspace.server();
        server.works("git init -q && git init -q nested && git init -q --bare bare");
        for git in [".git", "nested/.git", "bare"] {
            let same = format!(
                "diff -r --no-dereference ~/.templates/hooks {git}/hooks && test -x {git}/hooks/pre-push && echo same"
            );
            assert_eq!(workspace.as_person(&same), "same\n");
        }
        server.works("mkdir -p file/hooks link/hooks; echo other >file/hooks/pre-push; ln -s /bin/false link/hooks/post-merge");
        let (question, _) = asked(&server, "git init -q --template=file one", "deny");
        assert_contains!(question, "one/.git/hooks/pre-push", "+other");
        server.meets_wall("git init -q --template=link two");
        server.meets_wall("git init -q --bare --template= file");
        assert_eq!(
            workspace.as_person(
                "find one two file -name pre-push -o -name post-merge -o -path file/objects"
            ),
            "file/hooks/pre-push\n"
        );
    });
}
