//! Agents' labels, and how the person pauses one and traces what it did.

use crate::support::pty::Terminal;
use crate::support::settled::{recorded, two_servers};
use crate::support::*;

const FIRST: &str = "tests@home";
const SECOND: &str = "tests@home-2";

fn agent_of(world: &World, id: &str) -> Value {
    let listed: Vec<Value> =
        serde_json::from_str(&world.cli(&["sessions", "--json"]).stdout).unwrap();
    listed.iter().find(|one| one["session_id"] == id).unwrap()["agent"].clone()
}

#[track_caller]
fn act(world: &World, arguments: &[&str]) {
    let ran = world.cli(arguments);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
}

#[track_caller]
fn assert_paused(server: &Server) {
    let refusal = server.refused("denied", "exec_once", json!({ "command": "touch ran" }));
    assert_contains!(refusal, "the person has paused");
}

#[test]
fn each_agent_has_a_label_of_its_own_which_follows_a_takeover_into_the_audit_log() {
    let world = World::new();
    let (first, second) = two_servers(&world);
    let (one, two) = (first.start(json!({})).id, second.start(json!({})).id);
    assert_eq!(
        [agent_of(&world, &one), agent_of(&world, &two)],
        [FIRST, SECOND]
    );
    second.session(&one).call("attach_session", json!({}));
    assert_eq!(agent_of(&world, &one), SECOND);
    second.session(&one).call("kill_session", json!({}));
    let find = |id: &str, outcome: &str| {
        recorded(&world, |it| it["session"] == id && it["outcome"] == outcome)
    };
    find(&one, "kill");
    second.close();
    act(&world, &["kill", &two]);
    assert_has!(find(&one, "allowed"), "agent": FIRST);
    assert_has!(find(&one, "takeover"), "agent": SECOND, "decided_by": "agent");
    assert_has!(find(&one, "kill"), "agent": SECOND, "decided_by": "agent");
    assert_has!(find(&two, "kill"), "agent": SECOND, "decided_by": "command line");
}

#[test]
fn a_paused_agent_reads_but_runs_and_types_nothing_also_after_a_restart() {
    let world = World::new();
    let (first, second) = two_servers(&world);
    let session = first.start(json!({}));
    assert_has!(session.run("echo before; cat >typed"), "status": "waiting_input");
    second.exec("true");
    assert_contains!(world.cli(&["pause", "nobody"]).stderr, FIRST, SECOND);
    act(&world, &["pause", FIRST]);
    assert_paused(&first);
    session.refused("denied", "send_input", json!({ "data": "text\n" }));
    first.refused("denied", "start_session", json!({}));
    assert_contains!(session.read(json!({ "cursor": 0 }))["stdout"], "before");
    assert_has!(second.exec("true"), "exit_code": 0);
    first.close();
    let again = world.server();
    assert_paused(&again);
    assert!(!world.has("ran") && world.read("typed").is_empty());
    act(&world, &["resume", FIRST]);
    assert_has!(again.exec("true"), "exit_code": 0);
    for outcome in ["pause", "resume"] {
        let record = world
            .audit()
            .into_iter()
            .find(|record| record["outcome"] == outcome);
        assert_has!(record.unwrap(), "agent": FIRST, "decided_by": "command line");
    }
}

#[test]
fn a_pause_of_all_holds_for_new_servers_and_can_spare_one() {
    let world = World::new();
    act(&world, &["pause", "--all"]);
    let (first, second) = two_servers(&world);
    assert_paused(&first);
    assert_paused(&second);
    assert_eq!(world.cli(&["exec", "touch ran"]).code, 125);
    act(&world, &["resume", SECOND]);
    assert_has!(second.exec("true"), "exit_code": 0);
    assert_paused(&first);
    act(&world, &["pause", "--all"]);
    assert_paused(&second);
    assert!(!world.has("ran"));
    act(&world, &["resume", "--all"]);
    assert_has!(first.exec("true"), "exit_code": 0);
}

#[test]
fn a_yes_that_comes_after_the_pause_runs_nothing() {
    let world = World::new();
    let server = world.asking_server();
    let call = server.begin(
        "exec_once",
        json!({ "command": "touch ran", "profile": "ask" }),
    );
    let question = server.question();
    act(&world, &["pause", "--all"]);
    server.answer(&question, "once");
    assert_contains!(server.failure(call, "denied"), "paused");
    assert!(!world.has("ran"));
}

#[test]
fn no_agents_command_resumes_another() {
    let world = World::new();
    let (first, second) = two_servers(&world);
    first.exec("true");
    act(&world, &["pause", FIRST]);
    let state = world.state_file().display().to_string();
    let resume = format!("env -i HOME=$HOME STATE_FILE={state} setsid -w {BINARY} resume --all");
    assert_contains!(
        second.exec(&resume)["stderr"],
        "does not run from an agent's command"
    );
    assert_paused(&first);
}

#[test]
fn audit_picks_by_time_session_and_agent_and_follows() {
    let world = World::new();
    let (first, second) = two_servers(&world);
    first.start(json!({ "name": "work" })).run("touch one");
    second.exec("touch two");
    let shows = |options: &[&str]| {
        let ran = world.cli(&[&["audit"], options].concat());
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        ["touch one", "touch two"].map(|command| ran.stdout.contains(command))
    };
    assert_eq!(shows(&["--session", "work"]), [true, false]);
    assert_eq!(shows(&["--agent", SECOND]), [false, true]);
    for since in ["10m", "3d", "2020-01-31", "2020-01-31T09:00Z"] {
        assert_eq!(shows(&["--since", since]), [true, true], "{since}");
    }
    assert_eq!(shows(&["--since", "2999-01-01"]), [false, false]);
    assert_contains!(
        world.cli(&["audit", "--since", "soon"]).stderr,
        "such as 10m"
    );
    let follower = Terminal::run(world.command(BINARY).args(["audit", "-f", "--json"]));
    follower.shows("touch two");
    second.exec("touch three");
    follower.shows("touch three");
    assert_eq!(follower.shown().matches("touch two").count(), 1);
}
