//! A new clone or worktree gets the person's and teammates' protected files unasked, and an agent's on a yes.

use crate::lent_git::with_forge;
use crate::protected_checkouts::{SUBMODULE, is_asked_and_taken_back};
use crate::protected_edits::{BRANCHES, COMMIT_BLOB, allowed, asked};
use crate::support::workspace::*;
use crate::support::*;

/// Commits protected files of each kind, which the project has never had. The tag `v1` has an older one.
const THEIRS: &str = "mkdir -p .vscode .cursor docs gh/hooks; echo older >mise.toml; git add .; git commit -qm older; git tag -am v1 v1
    echo theirs | tee mise.toml .vscode/tasks.json docs/rules gh/hooks/a >/dev/null; ln -s ../docs/rules .cursor/rules; ln -s gh .github
    git add .; git commit -qm theirs";
const SHOW: &str = "git status -s; cat mise.toml .cursor/rules .github/hooks/a";
const SHOWN: &str = "theirs\ntheirs\ntheirs\n";

/// Makes the branch `made`, with an agent's `mise.toml`.
pub fn made(text: &str) -> String {
    format!(
        "blob=$(echo {text} | git hash-object -w --stdin); {COMMIT_BLOB}; git branch -f made $commit"
    )
}

#[test]
fn an_agents_commit_reaches_a_new_clone_or_worktree_only_on_a_yes() {
    on_each_system(|workspace| {
        workspace.as_person(BRANCHES);
        workspace.server().works(&made("forged"));
        // No agent can write this one, but it has an agent's commit.
        workspace.as_person("git clone -q --bare . ~/.local/mirror.git");
        workspace.configure("profiles: {workspace: {READ_PATHS: [~/.local/mirror.git]}}");
        let server = workspace.server();
        for command in [
            "git worktree add -qd new made",
            "git clone -qb made . new",
            "git clone -qb made ~/.local/mirror.git new",
            "git clone -qn . new && git -C new checkout -q made",
            "git worktree add -qd --no-checkout new made && git -C new reset -q --hard",
            "git init -q new && git -C new pull -q .. made",
        ] {
            is_asked_and_taken_back(workspace, &server, command, "+forged");
            assert_contains!(allowed(&server, command), "new/mise.toml");
            assert_eq!(
                workspace.as_person(
                    "git -C new status -s; cat new/mise.toml; rm -rf new; git worktree prune"
                ),
                "forged\n"
            );
        }
        let later = "git clone -qn . new";
        server.works(later);
        is_asked_and_taken_back(workspace, &server, "git -C new checkout made", "+forged");
        let persons = "git -C new checkout -q other && git -C new status -s && cat new/mise.toml";
        assert_eq!(server.works(persons), "newer\n");
    });
}

#[test]
fn a_new_repository_lets_no_program_write_a_protected_file_unasked() {
    on_each_system(|workspace| {
        let server = workspace.server();
        let link = |name: &str| {
            format!(
                "mkdir -p own/hooks; echo planted >own/hooks/a; blob=$(printf own | git hash-object -w --stdin)
                git update-index --add --cacheinfo 120000,$blob,{name}; git restore {name}"
            )
        };
        for write in [
            "mkdir .vscode; echo planted >.vscode/tasks.json",
            "git config -f .envrc a.b planted",
            "echo planted >a; git diff --no-index --output=.envrc /dev/null a",
            "echo planted >a; git diff --no-index /dev/null a | sed 's,/a$,/.envrc,; s,/a ,/.envrc ,' | git apply",
            "echo planted >a; git add a; git mv a .envrc",
            "echo planted >a; git add a; git checkout-index --prefix=.vscode/ a",
            &link(".github"),
        ] {
            let command = format!("git init -q x; cd x; {write}");
            let (question, result) = asked(&server, &command, "deny");
            assert_contains!(question, "planted");
            assert_ne!(result["exit_code"], 0, "{write}");
            let left = "ls -d x/.envrc x/.vscode/* x/.github 2>/dev/null; rm -rf x";
            assert_eq!(workspace.as_person(left), "", "{write}");
        }
        server.works("mkdir own template; touch own/pre-commit; ln -s $PWD/own template/hooks");
        for command in [
            "git init -q --template=template x",
            "git init -q y; git init -q y/.claude; git config -f y/.claude/.git/a.md a.b c",
        ] {
            server.meets_wall(command);
        }
        workspace.as_person("test ! -L x/.git/hooks && test ! -e y/.claude/.git/a.md");
        workspace.as_person(
            "mkdir ~/.templates ~/.hooks; touch ~/.hooks/pre-push; ln -s ~/.hooks ~/.templates/hooks; git config --global init.templateDir ~/.templates",
        );
        workspace
            .server()
            .works("git init -q z && test -L z/.git/hooks");
    });
}

#[test]
fn a_repository_on_this_machine_counts_unless_an_agent_can_write_it() {
    on_each_system(|workspace| {
        workspace.as_person(&format!(
            "set -e; rm -rf .git; git init -q ../lib; cd ../lib; {THEIRS}
            git switch -qc hooks; git rm -q .github .cursor/rules; mkdir hooks; echo elsewhere >hooks/a
            git add .; git commit -qm hooks; git switch -q main"
        ));
        workspace.configure("profiles: {workspace: {READ_PATHS: [~/src/lib]}}");
        let server = workspace.server();
        let shallow = "--depth 1 file://$HOME/src/lib";
        for (url, at) in [
            ("../lib", "whole"),
            ("../lib", "whole"),
            (shallow, "shallow"),
        ] {
            let clone =
                format!("rm -rf {at}/.git {at}; git clone -q {url} {at} && cd {at} && {SHOW}");
            assert_eq!(server.works(&clone), SHOWN);
        }
        let (question, _) = asked(
            &server,
            "mkdir web; git clone -qb hooks ../lib web/.github",
            "deny",
        );
        assert_contains!(question, "web/.github/hooks/a", "+elsewhere");

        server.works(&format!(
            "set -e; git clone -q --bare ../lib own.git; cd own.git; {}",
            made("forged")
        ));
        for command in [
            "git clone -qb made own.git new",
            "git clone -qn own.git new; cd new; git remote add lib ~/src/lib; git checkout -q made",
        ] {
            let result = server.inside(command);
            assert_contains!(result["note"], "said no");
            workspace.as_person("test ! -e new");
        }
    });
}

#[test]
fn a_clone_does_not_decide_what_a_symlink_outside_it_leads_to() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(
            "set -e; git switch -qc link; ln -s tools/rc .envrc; git add .; git commit -qm link; git switch -q main
            mkdir web; ln -s ../shared/rc web/.envrc
            git init -q ../lib; cd ../lib; echo elsewhere >rc; git add .; git commit -qm rc",
        );
        workspace.configure("profiles: {workspace: {READ_PATHS: [~/src/lib]}}");
        let server = workspace.server();
        server.works("git clone -q ../lib tools");
        for command in ["git clone -q ../lib shared", "git switch -q link"] {
            is_asked_and_taken_back(workspace, &server, command, "+elsewhere");
        }
    });
}

#[test]
fn a_clone_in_another_project_is_judged_too() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(BRANCHES);
        workspace.as_person("git init -q ../other");
        let server = workspace.server();
        server.works(&made("forged"));
        let command = "git clone -q . ../other/a; git clone -qb made . ../other/b";
        let call = with(inside(command), json!({ "write_paths": ["~/src/other"] }));
        let (_, result) = server.answered("exec_once", call, "once");
        assert_contains!(result.unwrap()["note"], "other/b/mise.toml", "said no");
        workspace.as_person("test ! -e ../other/b/mise.toml");
    });
}

#[test]
fn a_clone_with_a_lent_login_needs_no_question() {
    clone_from_a_remote("git@code.test:public.git", "Fetch from");
}

#[test]
fn a_clone_from_an_allowed_host_needs_no_question() {
    clone_from_a_remote("https://code.test/public.git", "Connect to");
}

fn clone_from_a_remote(url: &str, first: &str) {
    with_forge(System::ThisKernel, url, |workspace, forge, _| {
        forge.host(workspace, "public.git");
        let push = format!("{THEIRS}; git push -q --tags origin main");
        forge.as_teammate(workspace, "public.git", &push);
        let server = workspace.server();
        asking::works(&server, "git ls-remote", &[(first, "remember")]);
        let old = format!(
            "git -c advice.detachedHead=false clone -q --depth 1 -b v1 {url} old 2>&- && cat old/mise.toml"
        );
        assert_eq!(server.works(&old), "older\n");
        for (folder, options) in [("shallow", "--depth 1"), ("whole", "")] {
            let clone = format!("git clone -q {options} {url} {folder} && cd {folder} && {SHOW}");
            assert_eq!(server.works(&clone), SHOWN, "{clone}");
        }
        let back = "git -C whole switch -qd v1 && cat whole/mise.toml";
        assert_eq!(server.works(back), "older\n");

        let forged = format!("cd whole; {}; git switch -q made", made("forged"));
        assert_contains!(asked(&server, &forged, "deny").0, "+forged");
        // The file of the remote's commit is replaced by that of another.
        let swapped = format!(
                "cd whole; mv .git/objects/pack .git/packs; for pack in .git/packs/*.pack; do git unpack-objects -q <$pack; done
                {}; file() {{ echo .git/objects/${{1:0:2}}/${{1:2}}; }}; tip=$(git rev-parse origin/main)
                cp -f $(file $commit) $(file $tip); git switch -q made",
                made("swapped")
            );
        assert_contains!(asked(&server, &swapped, "deny").0, "+swapped");
    });
}

#[test]
fn a_commands_own_server_is_no_remote() {
    needs!("python3");
    internet::in_own_network(|_| {
        on_system(System::ThisKernel, |workspace| {
            workspace.world.write(
                "src/app/serve.py",
                r#"import http.server, subprocess, sys, threading
class Refs(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/x-git-upload-pack-advertisement")
        self.end_headers()
        self.wfile.write(subprocess.check_output("git upload-pack --advertise-refs .".split()))
server = http.server.HTTPServer(("127.0.0.1", 0), Refs)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run(["git", "remote", "add", "own", f"http://localhost:{server.server_port}/a"])
sys.exit(subprocess.run("git switch -q made".split()).returncode)
"#,
            );
            workspace.as_person("git clone -q . new");
            let command = format!("cd new; {}; python3 ../serve.py", made("served"));
            for network in ["ask", "any"] {
                workspace.configure(&format!("profiles: {{workspace: {{NETWORK: {network}}}}}"));
                assert_contains!(asked(&workspace.server(), &command, "deny").0, "+served");
            }
        });
    });
}

#[test]
fn a_submodule_follows_its_remote_and_a_commit_before_it_without_a_question() {
    on_each_system(|workspace| {
        workspace.as_person(SUBMODULE);
        workspace.as_person("cd ../lib; echo unpinned >.envrc; git commit -qam unpinned");
        workspace.configure("profiles: {workspace: {READ_PATHS: [~/src/lib]}}");
        let server = workspace.server();
        let remote =
            "git submodule -q update --remote && cat lib/.envrc && git submodule -q update";
        assert_eq!(server.works(remote), "unpinned\n");
        let clone =
            "git clone -q --recurse-submodules . new && git -C new status -s && cat new/lib/.envrc";
        assert_eq!(server.works(clone), ".envrc\n");
        workspace.as_person("rm -rf new");

        let before = "git -C lib status >/dev/null; git checkout -q --recurse-submodules main~";
        let back = "git checkout -q --recurse-submodules main && git status -s && cat lib/.envrc";
        server.works(&format!("{before} && test ! -e lib"));
        assert_eq!(server.works(back), ".envrc\n");
        workspace.as_person("echo untracked >lib/.mcp.json");
        let (question, _) = asked(&server, &format!("{before}; rm lib/.mcp.json"), "deny");
        assert_contains!(question, "lib/.mcp.json (removed)");
    });
}

#[test]
fn a_submodule_that_was_taken_back_can_be_added_again_unless_it_has_been_used() {
    on_each_system(|workspace| {
        workspace.as_person("git config --global protocol.file.allow always");
        let server = workspace.server();
        server.works(&format!(
            "git clone -q --bare . own.git; cd own.git; {}",
            made("forged")
        ));
        let add = "git submodule -q add -b made $PWD/own.git lib";
        is_asked_and_taken_back(workspace, &server, add, "+forged");
        let (_, added) = asked(&server, add, "once");
        workspace.cli(&["undo", text(&added["changes"]["id"])]);
        workspace.as_person("test ! -e .git/modules");

        let (_, added) = asked(&server, add, "once");
        workspace
            .as_person("cd lib; git branch mine $(git commit-tree -p HEAD -m mine HEAD^{tree})");
        let refused = workspace.cli_error(&["undo", text(&added["changes"]["id"])]);
        assert_contains!(refused, "has been used since");
        workspace.as_person("git -C lib fsck");
    });
}
