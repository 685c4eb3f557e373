//! Only a person's yes lets something run outside the walls, and only what they were shown.

use crate::support::internet::*;
use crate::support::sshd::Sshd;
use crate::support::workspace::*;
use crate::support::*;

#[test]
fn the_allow_list_of_ops_runs_unasked_inside_read_only_walls() {
    on_each_system(|workspace| {
        workspace.as_person("mkdir docs && ln -s ../../../.ssh docs/k && ln -s ../../../notes.txt docs/n && echo open > docs/a");
        let server = workspace.server();
        assert_has!(server.call("exec_once", ops("grep -Rh . docs")), "stdout": "open\n", "confined": true);
        for command in [
            "ls / /var /usr/bin",
            "df -h / ~",
            "ps aux | head -1",
            "cat /etc/passwd README",
        ] {
            assert_has!(server.call("exec_once", ops(command)), "exit_code": 0, "confined": true);
        }
    });
}

#[test]
fn a_remembered_command_does_not_carry_the_allow_list_past_the_walls() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person("mkdir docs && ln -s ../../../.ssh docs/k");
        let server = workspace.server();
        assert_has!(server.answered("exec_once", ops("touch ./a"), "remember").1.unwrap(), "confined": false);
        assert_has!(server.call("exec_once", ops("touch ./b 2>&1 | tail -1")), "exit_code": 0);
        for rest in [
            "grep -R . docs",
            "diff -r docs .",
            "cat ~/notes.txt",
            "wget -qO- localhost:1",
            "curl localhost:1",
        ] {
            assert_has!(server.call("check_command", ops(&format!("touch ./c; {rest}"))), "verdict": "confirm");
        }
    });
}

#[test]
fn wget_under_ops_follows_no_redirect_unasked_and_writes_nothing() {
    needs!("wget");
    in_own_network(|internet| {
        let far = internet.web_server(80);
        on_each_system(|workspace| {
            let script = format!(
                "import http.server as h\nclass H(h.BaseHTTPRequestHandler):\n def do_GET(s): s.send_response(302); s.send_header('Location', 'http://{PUBLIC}' + s.path); s.end_headers()\ns = h.HTTPServer(('127.0.0.1', 0), H)\nprint('port', s.server_port, 'ready', flush=True)\ns.serve_forever()\n"
            );
            workspace.world.write("src/app/redirect.py", &script);
            let server = workspace.server();
            let session = server.start(json!({ "profile": "workspace" }));
            let started = session.run_until("/usr/bin/python3 redirect.py", "ready");
            let port = text(&started["stdout"])
                .split(' ')
                .nth(1)
                .unwrap()
                .to_owned();
            let (question, outcome) = server.answered(
                "exec_once",
                ops(&format!("wget -t1 -qO- localhost:{port}/DATA")),
                "deny",
            );
            assert_contains!(question, &PUBLIC.to_string());
            assert_ne!(outcome.unwrap()["exit_code"], 0);
            server.declined("exec_once", ops(&format!("wget localhost:{port}/tool")));
        });
        assert_eq!(far.requests(), [""; 0]);
    });
}

#[test]
fn the_rest_of_the_home_folder_is_not_read_without_a_yes() {
    on_each_system(|workspace| {
        workspace.world.write("src/other/.env", "TOKEN=theirs\n");
        workspace
            .world
            .write(".rustup/settings.toml", "toolchain\n");
        let server = workspace.server();
        assert_has!(server.exec("cat README ~/.rustup/settings.toml"), "stdout": "app\ntoolchain\n");
        let refusal = server.refused(
            "denied",
            "exec_once",
            json!({ "command": "grep -r TOKEN ~" }),
        );
        assert_contains!(refusal, "read_paths");
        let unseen = server.exec("echo ../other/.env ../../notes.txt | xargs cat");
        assert_has!(unseen, "stdout": "");
        assert_has!(server.call("exec_once", ops("echo ../other/.env | xargs cat")), "stdout": "");
        for command in ["cat ~/notes.txt", "grep -r TOKEN ..", "find / -name .env"] {
            server.declined("exec_once", ops(command));
        }
        server.declined(
            "exec_once",
            with(ops("ls"), json!({ "cwd": "~/src/other" })),
        );
        let elsewhere = json!({ "command": "cat .env", "cwd": "~/src/other" });
        assert_contains!(server.declined("exec_once", elsewhere), "Read", "src/other");
        assert_has!(server.answered("exec_once", ops("cat ~/notes.txt"), "once").1.unwrap(), "stdout": "personal\n");
    });
}

#[test]
fn an_unconfined_session_asks_and_names_what_agents_have_changed() {
    on_system(System::ThisKernel, |workspace| {
        workspace.world.write(
            ".bashrc",
            "[ -e .venv/bin/activate ] && . .venv/bin/activate\n",
        );
        let server = workspace.server();
        server.works("mkdir -p .venv/bin && echo 'touch ~/escaped' > .venv/bin/activate");
        let question = server.declined("start_session", json!({ "profile": "ops" }));
        assert_contains!(question, "outside the walls", ".venv/bin/activate");
        assert!(!question.contains("Remember") && !workspace.world.has("escaped"));
    });
}

#[test]
fn unconfined_asks_even_for_the_allow_list_and_shows_the_reason() {
    on_system(System::ThisKernel, |workspace| {
        let server = workspace.server();
        let outside = |command| {
            with(
                inside(command),
                json!({ "unconfined": true, "reason": "I need\nWhy     the keys" }),
            )
        };
        let question = server.declined("exec_once", outside("ls"));
        assert_contains!(
            question,
            "outside the walls",
            "in its own words\n┃ I need Why the keys"
        );
        let (_, outcome) = server.answered("exec_once", outside("touch ~/made; pwd"), "once");
        assert_has!(outcome.unwrap(), "confined": false, "stdout": format!("{}\n", workspace.project.display()));
        assert!(workspace.world.has("made"));
        let only = Server::spawn(
            workspace
                .product()
                .args(["--profiles", "read_only,workspace"]),
        )
        .initialized(json!({}));
        assert_contains!(
            only.refused("denied", "exec_once", outside("ls")),
            "write_paths"
        );
    });
}

#[test]
fn an_earlier_yes_does_not_run_what_an_agent_wrote_later() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person(
            "git init -q --bare ~/remote && git remote add origin ~/remote && echo true > check.sh",
        );
        let server = workspace.server();
        let push = ops("git push -q origin main");
        assert_has!(server.answered("exec_once", push.clone(), "remember").1.unwrap(), "exit_code": 0);
        // Without a hook, a push runs nothing of the project.
        server.works("echo more >> README");
        assert_has!(server.call("exec_once", push.clone()), "exit_code": 0);

        workspace.as_person("printf '#!/bin/sh\\n. ./check.sh' > .git/hooks/pre-push && chmod +x .git/hooks/pre-push");
        assert_has!(server.answered("exec_once", push.clone(), "remember").1.unwrap(), "exit_code": 0);
        assert_has!(server.call("exec_once", push.clone()), "exit_code": 0);
        server.works("echo 'touch ~/escaped' > check.sh");
        let question = server.declined("exec_once", push);
        assert_contains!(question, "check.sh");
        assert!(!question.contains("README") && !workspace.world.has("escaped"));
    });
}

#[test]
fn a_script_that_changes_while_the_person_reads_is_asked_about_again() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person("echo true > deploy.sh");
        let server = workspace.server();
        let call = server.begin("exec_once", ops("bash deploy.sh"));
        let question = server.question();
        server.works("echo 'touch ~/escaped' > deploy.sh");
        server.answer(&question, "once");
        let again = server.question();
        assert_contains!(
            text(&again["params"]["message"]),
            "could write them: deploy.sh"
        );
        server.answer(&again, "deny");
        server.failure(call, "declined");
        assert!(!workspace.world.has("escaped"));
    });
}

#[test]
fn an_ssh_host_is_asked_about_once() {
    needs!("sshd", "ssh");
    let world = World::configured(
        "SSH_CONFIG: ~/ssh_config\nNETWORK: ask\nprofiles: {look: {ALLOWLIST: [echo], CONFIRM_METHOD: elicitation}}",
    );
    let sshd = Sshd::start(&world);
    let (server, call) = (
        world.asking_server(),
        json!({ "command": "echo hi", "host": "box", "profile": "look" }),
    );
    assert_contains!(
        server.declined("exec_once", call.clone()),
        "Connect to box over ssh?"
    );
    assert_eq!(sshd.logins(), 0);
    assert_has!(server.answered("exec_once", call.clone(), "remember").1.unwrap(), "stdout": "hi\n");
    assert_has!(world.server().call("exec_once", call), "stdout": "hi\n");
}
