//! What the answer "always" covers afterwards.

use crate::support::*;

fn asked(command: &str) -> Value {
    json!({ "command": command, "profile": "ask" })
}

fn approve_always(server: &Server, arguments: Value) {
    let call = server.begin("exec_once", arguments);
    server.answer(&server.question(), "always");
    assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
}

fn decline(server: &Server, arguments: Value) {
    let call = server.begin("exec_once", arguments);
    server.answer(&server.question(), "deny");
    server.failure(call, "declined");
}

#[test]
fn always_for_a_removal_covers_that_command_in_that_folder_only() {
    let world = World::new();
    let server = world.asking_server();
    let removal = asked("rm -f never-existed");
    approve_always(&server, removal.clone());
    assert_has!(server.call("check_command", removal.clone()), "verdict": "allow");
    assert_has!(server.call("exec_once", removal.clone()), "exit_code": 0);
    for other in [
        json!({ "command": "rm -rf ~" }),
        json!({ "command": "rm -f never-existed other" }),
        json!({ "cwd": "/usr" }),
        json!({ "host": "box" }),
    ] {
        assert_has!(server.call("check_command", with(removal.clone(), other)), "verdict": "confirm");
    }
}

#[test]
fn an_exact_command_is_bound_to_its_variables_and_input() {
    let world = World::new();
    let server = world.asking_server();
    let given = json!({ "env": { "A": "1" }, "stdin": "fed\n" });
    let command = with(asked("cat >>log"), given);
    approve_always(&server, command.clone());
    assert_has!(server.call("exec_once", command.clone()), "exit_code": 0);
    for other in [json!({ "env": { "A": "2" } }), json!({ "stdin": "other" })] {
        decline(&server, with(command.clone(), other));
    }
    assert_eq!(world.read("log"), "fed\nfed\n");
}

#[test]
fn a_command_too_large_to_keep_is_asked_about_each_time() {
    let world = World::new();
    let server = world.asking_server();
    let command = with(asked("cat >log"), json!({ "stdin": "a".repeat(17 << 10) }));
    approve_always(&server, command.clone());
    decline(&server, command);
}

#[test]
fn an_exact_command_is_denied_once_its_path_leads_to_a_protected_file() {
    let world = World::new();
    let server = world.asking_server();
    let command = asked("echo a >>log");
    approve_always(&server, command.clone());
    assert_has!(server.call("check_command", command.clone()), "verdict": "allow");
    let log = world.home.join("log");
    std::fs::remove_file(&log).unwrap();
    std::os::unix::fs::symlink(world.state_file(), log).unwrap();
    assert_has!(server.call("check_command", command), "verdict": "deny");
}
