//! No command leaves a repository that the person's git would enter, or push from, with settings or hooks that nobody has seen.

use crate::support::workspace::*;
use crate::support::*;

/// Runs a command whose one question is denied, and returns that question.
#[track_caller]
fn denied(server: &Server, command: &str) -> String {
    let command = format!("{command}; : >/dev/null");
    server.answered("exec_once", inside(&command), "deny").0
}

#[test]
fn no_index_leads_git_out_of_the_project() {
    on_each_system(|workspace| {
        let server = workspace.server();
        server.works(
            "set -e; git init -q nested; cp .git/index good; cp good bad
            GIT_INDEX_FILE=bad git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),zz/out
            sed -i s,zz/out,../out, bad; mkdir -p a/refs b c; for at in a b c; do cp bad $at/index; done",
        );
        for command in [
            "cp bad .git/index",
            "cp bad new; mv new .git/index",
            "cp bad nested/.git/index",
            "cp bad .git/sharedindex.1",
            "cp good linked; ln linked other; mv linked .git/index",
            "cp good open; exec 3>>open; mv open .git/index",
            "ln .git/index alias",
            "ln -sf ../bad .git/index",
            "mkdir a/objects",
            "mkdir d; mv b d/.git",
            "echo ../.. >c/commondir",
        ] {
            let note = server.inside(command)["note"].to_string();
            assert!(note.contains("git's configuration"), "{command}: {note}");
        }
        assert_eq!(
            workspace.as_person("git ls-files; grep -rl /out .git nested d; ls a c"),
            "README\na:\nindex\nrefs\n\nc:\nindex\n"
        );
        server.works("git add good && cp good .git/index && test $(git ls-files) = README");
        server.works(
            "git clone -q . split && git -C split update-index --split-index && cp -a split twin
            test $(git -C twin ls-files) = README",
        );
    });
}

#[test]
fn a_repository_is_staged_only_on_a_yes_however_the_index_is_written() {
    on_each_system(|workspace| {
        workspace.as_person(
            "git init -q old; git -C old commit -q --allow-empty -m x; git -C old config core.pager x",
        );
        let server = workspace.server();
        server.works(
            "set -e; cp .git/index other; export GIT_INDEX_FILE=other; git add old
            git branch with $(git commit-tree -p HEAD -m x $(git write-tree))",
        );
        for command in ["cp other .git/index", "git reset with", "git merge with"] {
            assert_contains!(denied(&server, command), "core.pager");
            assert_eq!(workspace.as_person("git ls-files"), "README\n");
        }
    });
}

#[test]
fn hooks_are_protected_among_packages_and_in_a_folder_without_head() {
    on_each_system(|workspace| {
        let server = workspace.server();
        server.works(
            "git init -q node_modules/p; mkdir -p a/{hooks,objects,refs,t/.git} b/{hooks,objects,worktrees}
            touch a/hooks/post-index-change; mkdir -p .git/modules/m/hooks; touch .git/modules/m/HEAD",
        );
        for command in [
            "echo x >node_modules/p/.git/hooks/post-index-change",
            "echo x >b/hooks/post-index-change",
            "mkdir a/worktrees",
            "ln -s $TMPDIR .git/modules/m/hooks/x",
        ] {
            server.meets_wall(command);
        }
        assert_contains!(denied(&server, "echo ../.. >a/t/.git/commondir"), "../..");
        server.works("mv node_modules/p node_modules/q && rm -rf node_modules");
    });
}

#[test]
fn a_repository_that_takes_anothers_place_keeps_its_remotes_or_asks() {
    const ADD: &str = "git init -q x/lib && git -C x/lib remote add";
    on_each_system(|workspace| {
        let cases = [
            ("rm -rf x", format!("{ADD} origin b.test:x")),
            ("mv x aside", format!("{ADD} fork b.test:x")),
            (
                "rm x/lib/.git/config",
                "cp y/lib/.git/config x/lib/.git".into(),
            ),
            ("mv x/lib/.git aside", "mv y/lib/.git x/lib".into()),
            ("rm -rf x", "mv y x".into()),
            ("rm -rf x", "ln -s y x".into()),
            (
                "rm -rf x/lib/.git",
                "echo gitdir: ../../../.git/modules/m >x/lib/.git".into(),
            ),
        ];
        workspace.as_person(&format!(
            "for case in $(seq 0 6); do (mkdir $case; cd $case; {ADD} origin https://me:secret@a.test/x
                git init -q y/lib; git -C y/lib remote add origin b.test:x); done"
        ));
        let removals =
            (cases.iter().enumerate()).map(|(case, it)| format!("(cd {case}; {})", it.0));
        workspace
            .server()
            .works(&Vec::from_iter(removals).join(" && "));
        let server = workspace.server();
        for (case, (_, arrival)) in cases.iter().enumerate() {
            assert_contains!(
                denied(&server, &format!("cd {case}; {arrival}")),
                "a.test/x"
            );
        }
        assert_eq!(
            workspace.as_person("for at in ?/x/lib; do git -C $at remote; done; true"),
            ""
        );
        workspace.as_person("! grep -r me:secret ~/.mcp-tools --include='*.remotes'");
        server.meets_wall(
            "mkdir 0/x/lib/.git/remotes; echo URL: b.test:x >0/x/lib/.git/remotes/origin",
        );
        let again = inside("git -C 0/x/lib remote add origin b.test:x");
        assert_has!(server.answered("exec_once", again, "once").1.unwrap(), "exit_code": 0);
        server.works(
            "set -e; git remote add origin a.test:y; for _ in 1 2; do
                git clone -q . copy; mv copy moved; mv moved copy; rm -rf copy
                git clone -qo other . $TMPDIR/copy; mv $TMPDIR/copy .; rm -rf copy
                git worktree add -q inner; git worktree remove inner
            done",
        );
    });
}

#[test]
fn a_template_hook_in_another_project_counts_by_its_content() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; git init -q ../other; mkdir -p ~/.templates/hooks own/hooks; echo agents >own/hooks/pre-push
            echo mine >~/.templates/hooks/pre-push; chmod +x {own,~/.templates}/hooks/pre-push
            git config --global init.templateDir ~/.templates",
        );
        let command = "git clone -q . ../other/a; git clone -q --template=own . ../other/b";
        let call = with(inside(command), json!({ "write_paths": ["~/src/other"] }));
        let (_, result) = workspace.server().answered("exec_once", call, "once");
        assert_contains!(result.unwrap()["note"], "b/.git/hooks/pre-push");
        assert_eq!(
            workspace.as_person(
                "cd ../other; cat ?/.git/hooks/pre-push; find . -name pre-push -perm -100"
            ),
            "mine\n./a/.git/hooks/pre-push\n"
        );
    });
}

#[test]
fn an_undo_does_not_put_a_repository_together() {
    on_each_system(|workspace| {
        let server = workspace.server();
        server.works(
            r"mkdir -p a/objects b; touch a/objects/x; printf '[core]\npager = x\n' >a/config
            git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),zz/out
            sed s,zz/out,../out, .git/index >b/index; git reset -q; git init -q --bare whole",
        );
        let ids = ["rm -r a/objects", "rm b/index", "rm -r whole"].map(|it| server.changes(it));
        server.works("mkdir a/refs b/{objects,refs}");
        for id in &ids[..2] {
            assert_contains!(
                server.refused("denied", "undo", json!({ "id": id })),
                "never judged"
            );
        }
        server.call("undo", json!({ "id": ids[2] }));
        assert!(workspace.world.has("src/app/whole/HEAD"));
    });
}

#[test]
fn a_library_that_writes_gits_files_in_place_reads_them_back_at_once() {
    on_each_system(|workspace| {
        let server = workspace.server();
        server.works("git clone -q . nested; cd nested; cp .git/index ../next; echo x >added; GIT_INDEX_FILE=$PWD/../next git add added");
        let library = r#"python3 -c '
from pathlib import Path
index, config = Path("nested/.git/index"), Path("nested/.git/config")
for file, content in (index, Path("next").read_bytes()), (config, config.read_bytes() + b"[user]\nname = Lib\n"):
    file.write_bytes(content)
    print(file.read_bytes() == content)'"#;
        assert_eq!(server.works(library), "True\nTrue\n");
        assert_eq!(
            workspace.as_person("cd nested; git ls-files; git config user.name"),
            "README\nadded\nLib\n"
        );
    });
}

#[test]
fn a_relative_hooks_path_holds_in_a_new_repository_at_once() {
    on_each_system(|workspace| {
        workspace.as_person(
            "set -e; mkdir -p tools/checks; echo mine >tools/checks/pre-push; git add .; git commit -qm checks
            git config --global core.hooksPath ./tools/checks",
        );
        let server = workspace.server();
        let plant = "mkdir -p tools/checks && echo x >tools/checks/pre-commit";
        let question = denied(&server, &format!("git init -q a; cd a; {plant}"));
        assert_contains!(question, "a/tools/checks");
        for command in [
            format!("mkdir b; cd b; {plant}; git init -q"),
            "git init -q c; ln -s ../b/tools c/tools".into(),
            "git init -q d; mv b/tools d".into(),
            "git init -q e; mv e/.git b".into(),
            "mkdir f; ln -s ../later f/tools; git init -q f".into(),
        ] {
            server.meets_wall(&command);
        }
        assert_eq!(
            workspace
                .as_person("for at in ?; do test -e $at/.git && ls $at/tools/checks/*; done; true"),
            ""
        );
        server.works("git clone -q . copy && test -s copy/tools/checks/pre-push && mv copy moved && rm -rf moved");
    });
}
