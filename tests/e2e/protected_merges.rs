//! git merges two edits of the person's or a teammate's to a protected file without a question.

use crate::protected_checkouts::is_asked_and_taken_back;
use crate::protected_edits::{COMMIT_BLOB, allowed};
use crate::support::workspace::*;

/// `main` and `apart` each change other lines of `mise.toml` in two commits. `clash` changes one of `main`'s.
const EDITS: &str = r#"set -e; edit() { sed -i "s/^$1$/$2/" mise.toml; git commit -qam "Say $2 (not $1), it's \$fine"; }
    seq 30 >mise.toml; git add .; git commit -qm base; git branch apart; git branch clash
    edit 2 two; edit 8 eight; git tag start; git switch -q apart; edit 20 twenty; edit 28 last
    git switch -q clash; edit 2 deux; edit 14 quatorze; git switch -q main"#;

#[test]
fn a_merge_of_the_persons_edits_and_its_conflicts_need_no_question() {
    on_each_system(|workspace| {
        workspace.as_person(EDITS);
        workspace.as_person("cp -a . ../plain");
        let server = workspace.server();
        for command in [
            "git merge --no-edit apart",
            "git rebase apart",
            "git cherry-pick apart~ apart",
            "git pull --no-rebase --no-edit . apart",
            "git revert --no-edit HEAD~",
            "git merge --no-edit apart; git worktree add -d new; cmp mise.toml new/mise.toml; git worktree remove new",
            "git worktree add -d new; git -C new merge --no-edit apart; git merge $(git -C new rev-parse HEAD); git worktree remove new",
            "! git merge clash; cat mise.toml >&3; git merge --abort",
            "! git -c merge.conflictStyle=zdiff3 rebase clash; cat mise.toml >&3; git rebase --abort",
            "! git -c merge.conflictStyle=diff3 cherry-pick clash~; cat mise.toml >&3; git cherry-pick --abort",
            "! git pull --no-rebase . clash; cat mise.toml >&3; git merge --abort",
            "rm -f .git/index; git -c core.autocrlf=true reset --hard; git -c core.autocrlf=true merge --no-edit apart",
        ] {
            let script = format!(
                "set -e; {{ {command}; }} 3>&1 >/dev/null 2>&1; cat -v mise.toml; git reset -q --hard start"
            );
            let outside = workspace.as_person(&format!("cd ../plain; {script}"));
            assert_eq!(server.works(&script), outside, "{command}");
            // Each is to be made again, and not known from the one before.
            let data = workspace.world.state_file().with_extension("json.d");
            workspace.as_person(&format!(
                "rm -f {}/origins/*.{{merged,had}}",
                data.display()
            ));
        }
    });
}

#[test]
fn a_merge_with_any_words_of_an_agents_is_a_question() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(EDITS);
        let server = workspace.server();
        server.works(&format!(
            "set -e; blob=$(seq 30 | sed s/^25/agents/ | git hash-object -w --stdin); {}
            git branch made $commit; git branch '$(planted)' clash
            git branch worded $(git commit-tree -p clash~2 -m 'planted words' clash~^{{tree}})",
            COMMIT_BLOB.replace("HEAD", "main~2")
        ));
        let driver = "echo 'mise.toml merge=own' >.git/info/attributes; git -c merge.own.driver";
        for (command, shown) in [
            ("git merge --no-edit made", "+agents"),
            ("git merge '$(planted)'", "$(planted)"),
            ("git cherry-pick worded", "planted words"),
            // Each line is the person's, but no merge gives this order.
            (
                &format!("{driver}='git merge-file %A %O %B; sort -o %A %A' merge apart"),
                "+twenty",
            ),
            (
                &format!("{driver}='git merge-file %A %O %B; echo planted >>%A' merge apart"),
                "+planted",
            ),
        ] {
            is_asked_and_taken_back(workspace, &server, command, shown);
        }
    });
}

#[test]
fn the_persons_uncommitted_edit_comes_back_from_a_stash_onto_another_version() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(EDITS);
        workspace.as_person("cp -a . ../plain");
        let server = workspace.server();
        for (line, command) in [
            (12, "git stash; git merge --no-edit apart; git stash pop"),
            (13, "git rebase --autostash apart"),
            (14, "git merge --autostash --no-edit apart"),
            (20, "git stash; git merge --no-edit apart; ! git stash pop"),
        ] {
            let edit = format!("git reset -q --hard start; sed -i {line}s/$/dirty/ mise.toml");
            workspace.as_person(&edit);
            let script = format!("set -e; {{ {command}; }} >/dev/null 2>&1; cat mise.toml");
            let outside = workspace.as_person(&format!("cd ../plain; {edit}; {script}"));
            assert_eq!(server.works(&script), outside, "{command}");
        }
        // An agent's edit has had a yes as it was, and not as part of a merge.
        workspace.as_person("git reset -q --hard start; git stash clear");
        allowed(&server, "sed -i 16s/$/agents/ mise.toml");
        is_asked_and_taken_back(
            workspace,
            &server,
            "git rebase --autostash apart",
            "+16agents",
        );
    });
}
