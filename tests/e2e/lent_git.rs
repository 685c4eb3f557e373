//! Fetch and push with the person's login, which stays outside the walls. Each test has a network of its own.

use crate::support::asking::{asking, fails, works};
use crate::support::collector::{Collector, Transport};
use crate::support::forge::{Forge, PASSWORD};
use crate::support::internet::{Internet, in_own_network};
use crate::support::workspace::{System, Workspace, inside, on_system};
use crate::support::*;

pub const SSH: &str = "git@code.test:app.git";
pub const HTTPS: &str = "https://code.test/app.git";
pub const COMMIT: &str = "git commit -q --allow-empty -m";

/// The forge has `app.git`, and the project has it as `origin` at `url`.
pub fn with_forge(system: System, url: &str, test: impl FnOnce(&mut Workspace, &Forge, &Internet)) {
    needs!("sshd", "ssh", "ssh-agent");
    in_own_network(|internet| {
        on_system(system, |workspace| {
            let forge = Forge::start(internet, workspace);
            forge.host(workspace, "app.git");
            workspace.as_person(&format!("git remote add origin {url}"));
            test(workspace, &forge, internet);
        });
    });
}

pub fn store_password(workspace: &Workspace) {
    workspace.as_person(&format!(
        "git config --global credential.helper store; echo https://person:{PASSWORD}@code.test >~/.git-credentials"
    ));
}

fn fetch_and_push(system: System, url: &str) {
    with_forge(system, url, |workspace, forge, _| {
        store_password(workspace);
        forge.as_teammate(
            workspace,
            "app.git",
            &format!("{COMMIT} theirs; git tag -am one v1; git push -q origin main v1"),
        );
        workspace.world.write(
            "src/app/.git/hooks/pre-push",
            "#!/bin/sh\ncat ~/notes.txt 2>/dev/null || echo hook inside\n",
        );
        workspace.as_person("chmod +x .git/hooks/pre-push");
        let server = workspace.server();
        let fetch = format!("Fetch from {url} with your login?");
        let pull = "git pull -q origin main && git fetch -q && git describe && git remote -v";
        let printed = works(&server, pull, &[(fetch.as_str(), "remember")]);
        assert_eq!(
            printed,
            format!("v1\n{}", workspace.as_person("git remote -v"))
        );

        let big = "head -c 3000000 /dev/urandom >big && git add big";
        let push = format!("{big} && {COMMIT} ours && git push -q origin HEAD:topic");
        assert_eq!(
            works(&server, &push, &[(" ours", "remember")]),
            "hook inside\n"
        );
        let session = server.start(json!({ "profile": "workspace" }));
        let pushed = session.run(&format!("{COMMIT} more && git push -q origin HEAD:topic"));
        assert_has!(pushed, "exit_code": 0);
        assert_eq!(
            forge.git(workspace, "app.git", "log --format=%s topic"),
            "more\nours\ntheirs\nfirst\n"
        );
        let clone = format!(
            "git clone -q {url} /tmp/copy-$$ && cd /tmp/copy-$$ && git fsck && git branch -r"
        );
        let clone = clone.replace("/tmp/", "$TMPDIR/");
        assert_contains!(
            works(&server, &clone, &[]),
            "origin/HEAD -> origin/main",
            "origin/topic"
        );
    });
}

#[test]
fn fetch_and_push_work_over_ssh() {
    fetch_and_push(System::ThisKernel, SSH);
}

#[test]
fn fetch_and_push_work_over_https() {
    fetch_and_push(System::ThisKernel, HTTPS);
}

#[test]
fn fetch_and_push_work_over_an_ssh_alias_without_user_namespaces() {
    fetch_and_push(System::NoUserNamespaces, "work:app.git");
}

#[test]
fn fetch_and_push_work_over_https_without_user_namespaces() {
    fetch_and_push(System::NoUserNamespaces, HTTPS);
}

#[test]
fn a_remembered_push_covers_only_fast_forwards_of_its_branch() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        let (server, refs) = (workspace.server(), || {
            forge.git(workspace, "app.git", "show-ref")
        });
        let first = format!("git fetch -q && {COMMIT} one && git push -q origin HEAD:topic");
        works(
            &server,
            &first,
            &[
                ("Fetch from", "remember"),
                ("Push topic to git@code.test:app.git", "remember"),
            ],
        );
        let before = refs();
        for (push, question) in [
            (
                "git commit -q --amend --allow-empty -m two && git push -f origin HEAD:topic",
                "1 new commit(s), 1 LOST",
            ),
            ("git push origin :topic", "DELETE topic at"),
            ("git tag v1 && git push origin v1", "push the tag v1 at"),
            ("git push origin main", "Push main to"),
            (
                "git tag data $(echo text | git hash-object -w --stdin) && git push origin data",
                "FILES that are in no commit",
            ),
            (
                "git push origin HEAD:refs/for/main",
                "push refs/for/main at",
            ),
        ] {
            let refused = fails(&server, push, &[(question, "deny")]);
            assert_contains!(refused["stderr"], "remote rejected", "the person said no");
            assert_contains!(refused["note"], "the person's login to");
        }
        // One no stops the part that is allowed too.
        let both = format!(
            "git reset -q --hard origin/topic && {COMMIT} three && git push origin HEAD:topic v1"
        );
        fails(&server, &both, &[("the tag v1", "deny")]);
        assert_contains!(
            fails(&server, "git push -o merge origin HEAD:topic", &[])["stderr"],
            "push options"
        );
        assert_eq!(refs(), before);

        let twice = "git push -q origin HEAD:other && git push -q origin :other && git push -q origin HEAD:other";
        works(
            &server,
            twice,
            &[
                ("Push other", "once"),
                ("DELETE other", "once"),
                ("Push other", "once"),
            ],
        );
        works(
            &server,
            "git push -qf origin v1^{}:topic",
            &[("FORCE-push topic", "once")],
        );
        assert_eq!(
            forge.git(workspace, "app.git", "log -1 --format=%s topic"),
            "two\n"
        );
    });
}

#[test]
fn a_yes_does_not_overwrite_what_was_pushed_while_the_person_read() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        let server = workspace.server();
        works(&server, "git fetch -q", &[("Fetch from", "always")]);
        let call = server.begin(
            "exec_once",
            inside("git commit -q --amend -m ours && git push -f origin main"),
        );
        let question = server.question();
        forge.as_teammate(
            workspace,
            "app.git",
            &format!("{COMMIT} theirs; git push -q"),
        );
        server.answer(&question, "once");
        assert_contains!(server.outcome(call).unwrap()["stderr"], "stale info");
        assert_eq!(
            forge.git(workspace, "app.git", "log -1 --format=%s"),
            "theirs\n"
        );
    });
}

#[test]
fn the_remotes_refusal_and_remarks_reach_the_command() {
    with_forge(System::LandlockAbi3, SSH, |workspace, forge, _| {
        let hook = format!("{}/app.git/hooks/update", forge.folder.display());
        workspace.as_person(&format!(
            r"printf '#!/bin/sh\necho Open a review\n[ $1 != refs/heads/main ]\n' >{hook}; chmod +x {hook}"
        ));
        let push = format!("{COMMIT} ours && git push origin main main:topic");
        let questions = [
            ("The host is code.test", "once"),
            ("Push main", "once"),
            ("Push topic", "once"),
        ];
        let said = fails(&workspace.server(), &push, &questions);
        assert_contains!(
            said["stderr"],
            "remote: Open a review",
            "main -> main (hook declined)",
            "[new branch]"
        );
    });
}

#[test]
fn shallow_clones_private_submodules_and_empty_remotes_work() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        store_password(workspace);
        forge.host(workspace, "lib.git");
        let add = "git submodule -q add https://code.test/lib.git; git commit -qm lib; git push -q";
        forge.as_teammate(workspace, "app.git", add);
        forge.as_teammate(
            workspace,
            "lib.git",
            &format!("{COMMIT} later; git push -q"),
        );
        forge.git(workspace, ".", "init -q --bare empty.git");
        let server = workspace.server();
        let url = format!("ssh://git@code.test:2222{}/app.git", forge.folder.display());
        let clone = format!(
            "cd /tmp && git clone -q --depth 1 --recurse-submodules --shallow-submodules {url} copy && cd copy
            git log --format=%s; git -C lib log --format=%s"
        );
        let questions = [
            ("ssh://git@code.test:2222/", "remember"),
            ("code.test/lib.git", "once"),
        ];
        assert_eq!(works(&server, &clone, &questions), "lib\nfirst\n");
        let deepen = format!(
            "cd /tmp/copy && {COMMIT} ours && git push -q && git fetch -q --unshallow --no-recurse-submodules && git log --format=%s"
        );
        assert_eq!(
            works(&server, &deepen, &[("Push main", "once")]),
            "ours\nlib\nfirst\n"
        );
        let partial = format!(
            "cd /tmp && git clone -q --filter=blob:none {url} partial && cat partial/README"
        );
        assert_eq!(works(&server, &partial, &[]), "app\n");
        let first = "git ls-remote work:empty.git && git push -q work:empty.git main && git ls-remote work:empty.git main";
        assert_contains!(
            works(
                &server,
                first,
                &[("Fetch from work:", "once"), (" first", "once")]
            ),
            "refs/heads/main"
        );
    });
}

#[test]
fn each_way_of_keeping_a_password_logs_in_and_none_can_be_read() {
    with_forge(System::ThisKernel, HTTPS, |workspace, forge, _| {
        let basic = workspace.as_person(&format!("printf person:{PASSWORD} | base64"));
        let basic = basic.trim();
        workspace.world.set("GIT_TRACE_CURL", "1");
        workspace.world.set("GIT_TRACE_REDACT", "0");
        workspace.as_person("cp ~/.gitconfig ~/plain");
        // The helper lingers, so that the command below sees its command line.
        let helper = format!(
            "'!f() {{ echo error: old-{PASSWORD} >&2; sleep 0.3; echo username=person; echo password={PASSWORD}; }}; f'"
        );
        for set_up in [
            format!("git config --global credential.helper {helper}"),
            format!("echo machine code.test login person password {PASSWORD} >~/.netrc"),
            format!(
                "git config --global url.https://person:{PASSWORD}@code.test/.insteadOf https://code.test/"
            ),
            format!(
                "git config --global http.https://code.test.extraHeader 'Authorization: Basic {basic}'"
            ),
            format!(
                "git config --global includeIf.gitdir:~/src/.path .work; git config -f ~/.work credential.helper {helper}"
            ),
        ] {
            workspace.as_person(&format!(
                "rm -f ~/.netrc; cp ~/plain ~/.gitconfig; {set_up}"
            ));
            let server = workspace.server();
            let watched = "rm -f over; (until [ -e over ]; do cat /proc/[0-9]*/{cmdline,environ}; done 2>/dev/null | tr '\\0' '\\n' | awk '!seen[$0]++ { print; fflush() }' >seen) &
                export GIT_TRACE=1 GIT_CURL_VERBOSE=1 GIT_TRACE_PACKET=1
                git -c 'credential.helper=!cat >>log' fetch 2>log; code=$?
                git ls-remote https://code.test/missing.git 2>>log; git ls-remote https://code.test/echo 2>>log; git config -l >>log; touch over; wait; exit $code";
            let result = asking(
                &server,
                watched,
                &[
                    ("app.git", "once"),
                    ("missing.git", "once"),
                    ("echo", "once"),
                ],
            );
            let seen = workspace.as_person("cat seen log");
            assert_eq!(
                result["exit_code"],
                0,
                "{set_up}: {}",
                workspace.as_person("cat log")
            );
            assert_contains!(seen, "ls-remote", "not found", "remote: No access for ***");
            assert!(!seen.contains("error: old-"), "{set_up}");
            let stored = workspace
                .world
                .audit()
                .iter()
                .map(Value::to_string)
                .collect::<String>();
            for text in [seen, stored, result.to_string()] {
                let leak = text
                    .lines()
                    .find(|line| line.contains(PASSWORD) || line.contains(basic));
                assert_eq!(leak, None, "{set_up}");
            }
        }
        assert!(
            forge
                .requests()
                .iter()
                .any(|request| request.ends_with(" as person"))
        );
    });
}

#[test]
fn a_public_clone_from_an_allowed_host_needs_no_question_and_gets_no_login() {
    with_forge(System::ThisKernel, HTTPS, |workspace, forge, _| {
        forge.host(workspace, "public.git");
        let clone = "cd $(mktemp -d) && git clone -q --depth 1 https://code.test/public.git . && git fetch -q --unshallow && cat README";
        let server = workspace.server();
        assert_eq!(
            works(&server, clone, &[("Connect to code.test:443", "remember")]),
            "app\n"
        );
        store_password(workspace);
        assert_eq!(works(&server, clone, &[]), "app\n");
        fails(&server, "git fetch", &[("Fetch from", "deny")]);
        assert!(
            !forge
                .requests()
                .iter()
                .any(|request| request.ends_with(" as person"))
        );
        works(&server, "git fetch", &[("Fetch from", "once")]);
    });
}

#[test]
fn no_host_is_reached_without_a_yes_and_nothing_of_the_project_runs_outside() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, internet| {
        store_password(workspace);
        let server = workspace.server();
        fails(&server, "git fetch", &[("Fetch from", "deny")]);
        assert_eq!(forge.ssh_connections(), 0);
        let moved = fails(
            &server,
            "git ls-remote https://code.test/moved/app",
            &[("Fetch from", "once")],
        );
        assert_contains!(moved["stderr"], "follows no redirect");
        assert!(!internet.was_looked_up("elsewhere"));

        workspace
            .world
            .write("src/app/wrapper", "touch ~/ran; exec ssh \"$@\"\n");
        workspace.as_person("git config core.sshCommand 'sh ~/src/app/wrapper'");
        works(&server, "git fetch -q", &[("Fetch from", "remember")]);
        workspace.as_person("git config --global core.sshCommand 'sh ~/src/app/wrapper'");
        assert_contains!(
            fails(&server, "git fetch", &[])["stderr"],
            "wrapper, which agents can write"
        );
        assert!(!workspace.world.has("ran"));

        workspace.configure("profiles: {workspace: {NETWORK: none}}");
        let connections = forge.ssh_connections();
        let refused = fails(&workspace.server(), "git fetch", &[]);
        assert_eq!(forge.ssh_connections(), connections);
        assert_contains!(refused["note"], "set NETWORK: ask");
        workspace.configure("profiles: {workspace: {NETWORK: ask}}");
        workspace.as_person("git config --global --unset core.sshCommand");
        works(&workspace.server(), "git fetch -q", &[]);
    });
}

#[test]
fn a_login_that_would_prompt_fails_at_once_and_is_not_erased() {
    with_forge(System::ThisKernel, SSH, |workspace, _, _| {
        let askpass = workspace
            .world
            .write("askpass", "#!/bin/sh\ntouch ~/prompted\n");
        workspace.as_person("chmod +x ~/askpass; git config --global credential.helper store");
        workspace.world.set("SSH_ASKPASS", &askpass);
        workspace.world.set("GIT_ASKPASS", &askpass);
        workspace.world.set("SSH_ASKPASS_REQUIRE", "force");
        let server = workspace.server();
        for (change, url, sign) in [
            ("true", HTTPS, "terminal prompts disabled"),
            (
                "echo https://person:outdated@code.test >~/.git-credentials",
                HTTPS,
                "Authentication failed",
            ),
            ("ssh-add -qD", SSH, "Permission denied"),
            ("rm ~/.ssh/known_hosts", SSH, "Host key verification failed"),
        ] {
            workspace.as_person(change);
            let failed = fails(
                &server,
                &format!("git ls-remote {url}"),
                &[("Fetch from", "once")],
            );
            assert_contains!(failed["stderr"], sign, "It cannot prompt");
            assert_eq!(failed.get("note"), None);
        }
        assert!(!workspace.world.has("prompted"));
        assert_contains!(workspace.world.read(".git-credentials"), "outdated");
    });
}

#[test]
fn a_grant_is_listed_audited_traced_and_revoked_and_serves_one_project() {
    with_forge(System::ThisKernel, SSH, |workspace, forge, _| {
        let collector = Collector::start(Transport::Http, false);
        workspace.world.env.extend(collector.env());
        let server = workspace.server();
        forge.as_teammate(workspace, "app.git", &format!("{COMMIT} theirs; git push -q; {COMMIT} stranger; git push -q origin HEAD:refs/pull/1/head"));
        works(
            &server,
            "git fetch -q origin main refs/pull/1/head",
            &[("Fetch from", "remember")],
        );
        let spans = collector.wait_for_spans(|spans| spans.iter().any(|span| span.name == "lend"));
        let span = spans.iter().find(|span| span.name == "lend").unwrap();
        let audit = workspace.world.audit();
        let record = audit
            .iter()
            .find(|record| record["tool"] == "lend")
            .unwrap();
        assert_has!(record, "command": format!("fetch from {SSH}"), "trace_id": span.trace_id);

        let relay = format!("{}.d/relay", workspace.world.state_file().display());
        let proven = format!("git -C {relay}/*/*.git log --format=%s --glob='refs/fetched/*'");
        assert_eq!(workspace.as_person(&proven), "theirs\nfirst\n");
        let other = workspace.server_in(&workspace.other_project("other"));
        fails(
            &other,
            &format!("git ls-remote {SSH}"),
            &[("Fetch from", "deny")],
        );
        fails(&other, &format!("cat {relay}/*/*.git/HEAD"), &[]);
        until_true("the relay is no longer in use, and is cleared", || {
            workspace.cli(&["prune"]).contains("from 1 git remote")
        });

        // A session's keeper needs no server for what is granted.
        let session = server.start(json!({ "profile": "workspace" }));
        let waiting = "echo waits; for step in 1 2; do until [ -e go$step ]; do sleep 0.05; done; git ls-remote >/dev/null; echo $? >code; mv code code$step; done";
        session.run_until(waiting, "waits");
        server.close();
        let step = |number: u8| {
            workspace.as_person(&format!("touch go{number}"));
            until_true("the fetch ends", || {
                workspace.world.has(&format!("src/app/code{number}"))
            });
            workspace.world.read(&format!("src/app/code{number}"))
        };
        assert_eq!(step(1), "0\n");
        let grants = workspace.cli(&["grants"]);
        let grant = grants
            .lines()
            .find(|line| line.contains(&format!("fetch from {SSH}")))
            .unwrap();
        workspace.cli(&["revoke", grant.split(' ').next().unwrap()]);
        assert_eq!(step(2), "128\n");
    });
}
