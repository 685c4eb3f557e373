//! An agent belongs to one project, and the person is asked before it touches another.

use crate::support::workspace::*;
use crate::support::*;

fn in_folder(command: &str, cwd: &str) -> Value {
    with(inside(command), json!({ "cwd": cwd }))
}

#[test]
fn crossing_to_another_trusted_project_asks() {
    on_each_system(|workspace| {
        workspace.other_project("other");
        let server = workspace.server();
        let question = server.declined("exec_once", in_folder("rm -r src", "~/src/other"));
        assert_contains!(question, "another project", "src/other", "src/app");
        assert!(workspace.world.has("src/other/src/main.c"));
        server
            .answered("exec_once", in_folder("true", "~/src/other"), "remember")
            .1
            .unwrap();
        assert_has!(workspace.server().call("exec_once", in_folder("touch a", "~/src/other")), "exit_code": 0);
        let third = workspace.server_in(&workspace.other_project("third"));
        third.declined("exec_once", in_folder("true", "~/src/other"));
    });
}

#[test]
fn an_agent_without_a_project_gets_the_one_it_is_given_or_first_uses() {
    on_system(System::ThisKernel, |workspace| {
        workspace.other_project("other");
        workspace.world.write("Documents/tax", "private\n");
        drop(workspace.server());
        let server = workspace.server_in(&workspace.world.home);
        assert_has!(server.exec("echo hi"), "exit_code": 0);
        server.declined(
            "exec_once",
            json!({ "command": "cat tax", "cwd": "Documents" }),
        );
        assert_has!(server.call("exec_once", json!({ "command": "cat README", "cwd": "src/app" })), "stdout": "app\n");
        assert_eq!(server.works("cat README"), "app\n");
        server.declined("exec_once", in_folder("true", "~/src/other"));

        let mut command = workspace.product();
        let given = Server::spawn(command.args(["--project", "../other"]))
            .initialized(json!({ "elicitation": {} }));
        assert_eq!(given.works("ls src"), "main.c\n");
        given.declined("exec_once", in_folder("true", "~/src/app"));
        for (folder, cause) in [("missing", "not a folder"), ("~", "home folder")] {
            assert_contains!(
                workspace
                    .world
                    .run(workspace.product().args(["--project", folder]))
                    .stderr,
                cause
            );
        }
    });
}

#[test]
fn sessions_names_and_output_are_per_project() {
    on_system(System::ThisKernel, |workspace| {
        let work = json!({ "profile": "workspace", "name": "work" });
        let first = workspace.server();
        let id = first.call("start_session", work.clone())["session_id"].clone();
        let job = first.inside("echo mine")["session_id"].clone();
        first.close();

        let second = workspace.server_in(&workspace.other_project("other"));
        second.refused("unknown_session", "resume_last", json!({}));
        second.refused(
            "unknown_session",
            "read_output",
            json!({ "session_id": "work" }),
        );
        assert_has!(second.call("list_sessions", json!({ "include_ended": true })), "sessions": []);
        assert_contains!(
            second.declined("read_output", json!({ "session_id": job })),
            "src/app"
        );
        second.declined("kill_session", json!({ "session_id": id }));
        second.declined("attach_session", json!({ "session_id": id }));
        second.start(work);
        assert_has!(second.session("work").run("ls"), "stdout": "src\n");
        let ambiguous = workspace
            .world
            .run(workspace.product().args(["kill", "work"]));
        assert_contains!(ambiguous.stderr, "several projects", text(&id));

        let resumed = workspace.server().call("resume_last", json!({}));
        assert_has!(resumed, "session_id": id, "cwd": workspace.project.to_str().unwrap());
    });
}

#[test]
fn an_unconfined_session_of_another_agent_asks() {
    on_system(System::ThisKernel, |workspace| {
        let first = workspace.server();
        let (_, started) = first.answered("start_session", json!({ "profile": "ops" }), "once");
        let session = json!({ "session_id": started.unwrap()["session_id"] });
        let second = workspace.server();
        assert_contains!(
            second.declined("attach_session", session.clone()),
            "OUTSIDE the walls"
        );
        first.close();
        // The agent that it was approved for gets it back after a restart.
        assert_has!(workspace.server().call("attach_session", session), "ok": true);
    });
}

#[test]
fn worktrees_share_trust_and_caches_but_not_each_others_agents() {
    on_each_system(|workspace| {
        workspace.as_person("git worktree add -q ../feature && git worktree add -q ../spare");
        let main = workspace.server();
        main.works("mkdir -p $PIP_CACHE_DIR && echo cached > $PIP_CACHE_DIR/wheel");
        let feature = workspace.server_in(&workspace.world.home.join("src/feature"));
        assert_eq!(
            feature.works("git commit -q --allow-empty -m x; cat $PIP_CACHE_DIR/wheel"),
            "cached\n"
        );
        assert_has!(main.call("exec_once", in_folder("touch a", "../spare")), "exit_code": 0);
        main.declined("exec_once", in_folder("touch a", "../feature"));
    });
}

#[test]
fn one_remember_settles_the_same_question_of_every_server() {
    on_system(System::ThisKernel, |workspace| {
        let servers: Vec<_> = (0..4).map(|_| workspace.untrusted_server()).collect();
        let calls: Vec<_> = servers
            .iter()
            .map(|server| server.begin("exec_once", inside("true")))
            .collect();
        let questions: Vec<_> = servers.iter().map(Server::question).collect();
        servers[0].answer(&questions[0], "remember");
        for (server, call) in servers.iter().zip(calls) {
            assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
        }
        until_true("no question is left", || {
            workspace.cli(&["questions", "--json"]).trim() == "[]"
        });
    });
}

#[test]
fn always_is_listed_and_revoked_and_ends_with_its_server() {
    on_system(System::ThisKernel, |workspace| {
        let server = workspace.untrusted_server();
        server
            .answered("exec_once", ops("touch ./a"), "always")
            .1
            .unwrap();
        server.call("exec_once", ops("touch ./b"));
        assert_contains!(workspace.cli(&["grants"]), "touch", "@app exits");
        workspace.cli(&["revoke", "--all"]);
        server
            .answered("exec_once", ops("touch ./c"), "always")
            .1
            .unwrap();
        server.call("exec_once", ops("touch ./d"));
        server.close();
        let restarted = workspace.untrusted_server();
        restarted.declined("exec_once", ops("touch ./e"));
        assert_eq!(workspace.cli(&["grants", "--json"]).trim(), "[]");
    });
}

#[test]
fn a_worktree_in_the_folder_of_claude_code_can_be_worked_in() {
    on_each_system(|workspace| {
        workspace.as_person("git worktree add -q .claude/worktrees/fix");
        drop(workspace.server());
        let server = workspace.server_in(&workspace.project.join(".claude/worktrees/fix"));
        server.works("echo more >>README && git commit -qam more");
        for file in [".envrc", "../../settings.json"] {
            server.meets_wall(&format!("echo x >{file}"));
        }
    });
}

#[test]
fn another_worktree_is_read_without_a_question_and_a_note_names_all_of_it() {
    on_each_system(|workspace| {
        workspace.as_person("git worktree add -q ../second");
        let server = workspace.server();
        for profile in ["read_only", "ops"] {
            let call =
                json!({ "command": "git status -sb", "profile": profile, "cwd": "~/src/second" });
            assert_has!(server.call("exec_once", call), "stdout": "## second\n", "confined": true);
        }
        if workspace.system == System::NoUserNamespaces {
            assert_contains!(server.meets_wall("cat ../second/.git"), "src/second\"]");
        }
    });
}
