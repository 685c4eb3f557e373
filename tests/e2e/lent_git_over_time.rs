//! Lent fetches and pushes in everyday work: at once, cut short, and after the remote or a grant has changed.

use crate::lent_git::{COMMIT, HTTPS, SSH, store_password, with_forge};
use crate::support::asking::{fails, works};
use crate::support::workspace::{System, Workspace, inside};
use crate::support::*;

const REMEMBER_FETCH: (&str, &str) = ("Fetch from", "remember");

fn relays(workspace: &Workspace) -> String {
    format!("{}.d/relay", workspace.world.state_file().display())
}

fn everyday_options(url: &str) {
    with_forge(System::ThisKernel, url, |workspace, forge, _| {
        store_password(workspace);
        let teammate = |script: &str| forge.as_teammate(workspace, "app.git", script);
        teammate(&format!(
            "{COMMIT} theirs; git tag -am one v1; git push -q origin main main:old v1"
        ));
        let server = workspace.server();
        let rebase = format!(
            "{COMMIT} ours && git fetch -q && git pull -q --rebase origin main && git push -q --dry-run origin main"
        );
        works(&server, &rebase, &[REMEMBER_FETCH]);
        teammate(&format!(
            "{COMMIT} more; git push -q origin :old :v1; git tag -d v1; git tag -am two v1/final; git push -q origin main v1/final"
        ));
        let prune = "git tag -d v1 >/dev/null && git fetch -q --prune --tags --all && git for-each-ref --format='%(refname)' refs/tags refs/remotes/origin/old";
        assert_eq!(works(&server, prune, &[]), "refs/tags/v1/final\n");
        let atomic = "git worktree add -q $TMPDIR/tree && cd $TMPDIR/tree && git push -q --atomic --force-with-lease origin HEAD:main HEAD:topic";
        works(
            &server,
            atomic,
            &[("Push topic", "once"), ("FORCE-push main", "once")],
        );
        assert_eq!(
            forge.git(workspace, "app.git", "log --format=%s main"),
            "ours\ntheirs\nfirst\n"
        );
    });
}

#[test]
fn everyday_options_work_over_ssh() {
    everyday_options(SSH);
}

#[test]
fn everyday_options_work_over_https() {
    everyday_options(HTTPS);
}

#[test]
fn several_commands_fetch_at_once() {
    with_forge(System::ThisKernel, SSH, |workspace, _, _| {
        let server = workspace.server();
        works(&server, "git ls-remote", &[REMEMBER_FETCH]);
        let clone = format!("cd $(mktemp -d) && git clone -q {SSH} . && cat README");
        for call in [(); 3].map(|()| server.begin("exec_once", inside(&clone))) {
            assert_has!(server.outcome(call).unwrap(), "stdout": "app\n");
        }
    });
}

#[test]
fn what_a_killed_fetch_leaves_is_cleared_and_so_is_an_idle_relay() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        let (server, relays) = (workspace.server(), relays(workspace));
        let advance = format!("{COMMIT} theirs; git push -q; git rev-parse HEAD");
        forge.as_teammate(workspace, "app.git", &advance);
        works(&server, "git fetch -q", &[REMEMBER_FETCH]);
        let id = forge.as_teammate(workspace, "app.git", &advance);
        workspace.as_person(&format!(
            "set -e; cd {relays}/*/*.git; touch objects/pack/tmp_pack_left refs/fetched/{}.lock
            mkdir ../left.tmp ../left.git ../recent.git; touch -d '31 days ago' ../left.git",
            id.trim()
        ));
        assert_eq!(
            works(&server, "git fetch -q && git rev-parse origin/main", &[]),
            id
        );
        let left =
            format!("find {relays} -name '*left*' -printf '%f' -o -name recent.git -printf '%f'");
        assert_eq!(workspace.as_person(&left), "recent.git");
    });
}

#[test]
fn a_fetch_does_not_fill_the_disk() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        let relays = relays(workspace);
        workspace.as_person(&format!("mkdir -p -m 700 {relays}"));
        let as_root = |script: String| {
            let ran = workspace
                .world
                .run(workspace.world.command("sh").args(["-c", &script]));
            assert_eq!(ran.code, 0, "{}", ran.stderr);
        };
        as_root(format!(
            "mount -t tmpfs -o size=64m,mode=700 small {relays}"
        ));
        forge.as_teammate(
            workspace,
            "app.git",
            &format!("{COMMIT} theirs; git push -q"),
        );
        let failed = fails(&workspace.server(), "git fetch", &[REMEMBER_FETCH]);
        as_root(format!("umount -l {relays}"));
        assert_contains!(failed["stderr"], "less than 256 MiB free");
    });
}

#[test]
fn a_connection_that_is_kept_open_does_not_outlast_a_revoke() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        let server = workspace.server();
        works(&server, "git ls-remote", &[REMEMBER_FETCH]);
        let id = forge.git(workspace, "app.git", "rev-parse HEAD");
        let request = format!(
            r"0012command=fetch\n00010032want {}\n0009done\n0000",
            id.trim()
        );
        let held = format!(
            r#"{{ until [ -e go ]; do sleep 0.05; done; printf '{request}'; }} | eval "$GIT_SSH_COMMAND git@code.test \"git-upload-pack 'app.git'\"" >answer"#
        );
        let call = server.begin("exec_once", inside(&held));
        until_true("the keeper has answered", || {
            workspace.world.has("src/app/answer")
                && workspace.world.read("src/app/answer").contains("version 2")
        });
        let grants = workspace.cli(&["grants"]);
        let grant = grants.lines().find(|line| line.contains("fetch from"));
        workspace.cli(&["revoke", grant.unwrap().split(' ').next().unwrap()]);
        let connections = forge.ssh_connections();
        workspace.as_person("touch go");
        server.answer(&server.question(), "deny");
        server.outcome(call).unwrap();
        assert_contains!(workspace.world.read("src/app/answer"), "no longer lent");
        assert_eq!(forge.ssh_connections(), connections);
    });
}

#[test]
fn a_remembered_push_does_not_bring_back_a_deleted_branch() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        let (server, push) = (workspace.server(), "git push -q origin HEAD:topic");
        works(&server, push, &[("Push topic", "remember")]);
        forge.git(workspace, "app.git", "branch -D topic");
        fails(&server, push, &[("push topic", "deny")]);
        assert_eq!(forge.git(workspace, "app.git", "branch --list topic"), "");
    });
}

#[test]
fn the_reason_at_the_end_of_a_long_refusal_reaches_the_command() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        let hook = format!("{}/app.git/hooks/pre-receive", forge.folder.display());
        workspace.as_person(&format!(
            r"printf '#!/bin/sh\nseq 300\necho A ticket is missing\nexit 1\n' >{hook}; chmod +x {hook}"
        ));
        let questions = [("Push topic", "once")];
        let said = fails(
            &workspace.server(),
            "git push origin HEAD:topic",
            &questions,
        );
        assert_contains!(
            said["stderr"],
            "lines are left out",
            "remote: A ticket is missing"
        );
    });
}

fn first_push(system: System, url: &str) {
    with_forge(system, url, |workspace, forge, _| {
        store_password(workspace);
        let server = workspace.server();
        let first = format!("git switch -qc topic && {COMMIT} ours");
        works(&server, &first, &[]);
        fails(&server, "git push -u origin topic", &[(" ours", "deny")]);
        assert_eq!((forge.ssh_connections(), forge.requests().len()), (0, 0));
        works(
            &server,
            "git push -qu origin topic",
            &[("Push topic", "once")],
        );
        let more = format!("{COMMIT} more && git push -q");
        works(&server, &more, &[("At most 1 new commit", "remember")]);
        works(&server, &more, &[]);
        assert_eq!(
            forge.git(workspace, "app.git", "log --format=%s topic"),
            "more\nmore\nours\nfirst\n"
        );
        let audit = workspace.cli(&["audit", "--json"]);
        assert_eq!(audit.matches(r#""rule":"push""#).count(), 3, "{audit}");
        fails(&server, "git fetch", &[("Fetch from", "deny")]);
    });
}

#[test]
fn a_push_with_no_earlier_fetch_asks_once_over_ssh() {
    first_push(System::ThisKernel, SSH);
}

#[test]
fn a_push_with_no_earlier_fetch_asks_once_over_https_without_user_namespaces() {
    first_push(System::NoUserNamespaces, HTTPS);
}

#[test]
fn a_push_that_holds_more_than_its_question_showed_asks_again() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        // The remote has lost a commit that the project takes it to have.
        workspace.as_person(&format!(
            "{COMMIT} dropped; git update-ref refs/remotes/origin/main HEAD; {COMMIT} ours"
        ));
        let questions = [("At most 1 new commit", "once"), (" dropped", "deny")];
        fails(&workspace.server(), "git push origin main", &questions);
        assert_eq!(
            forge.git(workspace, "app.git", "log --format=%s"),
            "first\n"
        );
    });
}

#[test]
fn a_revoke_reaches_a_running_command_whatever_the_answer_was() {
    with_forge(System::ThisKernel, SSH, |workspace, _, _| {
        let server = workspace.server();
        let wait_for = |file| format!("until [ -e {file} ]; do sleep 0.05; done");
        let (asked, answered, revoked) =
            (wait_for("asked"), wait_for("answered"), wait_for("revoked"));
        for (asker, answer) in [
            ("git ls-remote", "remember"),
            ("git ls-remote", "always"),
            ("bash -c ': </dev/tcp/203.0.113.22/22'", "remember"),
        ] {
            let script = format!(
                "timeout 60 {asker} & {asked}; kill $!; wait; touch gone; {answered}; {asker} && touch used; {revoked}; {asker}"
            );
            let call = server.begin("exec_once", with(inside(&script), json!({ "wait_s": 80 })));
            let question = server.question();
            workspace.as_person("touch asked");
            until_true("the asker has gone", || workspace.world.has("src/app/gone"));
            server.answer(&question, answer);
            workspace.as_person("touch answered");
            until_true("the yes is used", || workspace.world.has("src/app/used"));
            let grant = || {
                let grants = workspace.cli(&["grants"]);
                let row = grants
                    .lines()
                    .find(|row| row.contains("fetch from") || row.contains(":22"));
                row.map(|row| row.split(' ').next().unwrap().to_owned())
            };
            until_true("the grant is listed", || grant().is_some());
            workspace.cli(&["revoke", &grant().unwrap()]);
            workspace.as_person("touch revoked");
            server.answer(&server.question(), "deny");
            assert_ne!(server.outcome(call).unwrap()["exit_code"], 0);
            workspace.as_person("rm asked gone answered used revoked");
        }
    });
}

#[test]
fn no_login_is_offered_for_a_url_that_is_not_plain_or_leads_to_this_machine() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        store_password(workspace);
        workspace.configure("ALLOWED_DOMAINS: [code.test, localhost]");
        let server = workspace.server();
        for url in [
            "https://code.test/public/%2e%2e/app.git",
            "https://code.test/app.git?x",
            "https://person:not-the-password@code.test/app.git",
            "https://localhost:8443/app.git",
        ] {
            fails(&server, &format!("git ls-remote '{url}'"), &[]);
        }
        let requests = forge.requests();
        assert!(!requests.is_empty() && !requests.concat().contains(" as person"));
    });
}
