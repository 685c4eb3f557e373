//! WezTerm, through a private mux server.

use rustix::process::Signal;

use crate::support::wezterm::{Mux, install, socket};
use crate::support::*;

macro_rules! world_with_wezterm {
    ($settings:expr) => {{
        let mut world = World::with($settings);
        if !install(&mut world) {
            return;
        }
        world
    }};
}

fn start<'a>(server: &'a Server, name: &str) -> (Session<'a>, Value) {
    let mut started = server.call("start_session", json!({ "name": name }));
    assert_has!(started, "backend": "wezterm");
    (
        server.session(text(&started["session_id"])),
        started["wezterm_pane_id"].take(),
    )
}

#[test]
fn sessions_are_titled_tabs_in_one_window_where_a_person_sees_and_types() {
    let world = world_with_wezterm!("");
    let mux = Mux::start(&world);
    let first_server = world.server();
    let (session, pane) = start(&first_server, "--build");
    session.run("echo from the ag''ent");
    mux.shows(&pane, "from the agent");
    mux.on(
        &pane,
        "send-text",
        &["--no-paste", "echo from the per''son\r"],
    );
    session.wait_for("^from the person");
    first_server.close();

    let server = world.server();
    assert_has!(server.call("resume_last", json!({})), "wezterm_pane_id": pane);
    let (other, other_pane) = start(&server, "other");
    let (listed, other_listed) = (mux.pane(&pane).unwrap(), mux.pane(&other_pane).unwrap());
    until_true("its tab is titled", || {
        text(&mux.pane(&pane).unwrap()["tab_title"]).contains("○ --build · ")
    });
    assert_has!(listed, "window_id": other_listed["window_id"]);
    assert_ne!(
        listed["window_id"],
        mux.pane(&json!(0)).unwrap()["window_id"]
    );
    assert_has!(server.session("--build").call("focus_ui", json!({})), "ok": true, "wezterm_pane_id": pane);
    assert_has!(server.call("attach_session", json!({ "wezterm_pane_id": other_pane })), "session_id": other.id);
    other.call("kill_session", json!({}));
    until_true("its pane has closed", || mux.pane(&other_pane).is_none());
}

#[test]
fn jobs_share_one_pane_whose_closing_stops_nothing() {
    let world = world_with_wezterm!("");
    let mux = Mux::start(&world);
    let server = world.server();
    let pane = server.exec("echo fir''st; exit 3")["wezterm_pane_id"].take();
    let running = server.call(
        "exec_once",
        json!({ "command": "echo li''ve; until [ -e go ]; do sleep 0.02; done", "wait_s": 0 }),
    );
    assert_has!(running, "wezterm_pane_id": pane);
    assert_contains!(
        mux.shows(&pane, "\nlive"),
        "$ echo fir''st; exit 3",
        "\nfirst",
        "exit 3]"
    );
    mux.on(&pane, "kill-pane", &[]);
    world.write("go", "");
    assert_has!(server.session(text(&running["session_id"])).read(json!({ "wait_for": "never" })), "exit_code": 0);
    let new = until("jobs get a new pane", || {
        Some(server.exec("echo ag''ain")["wezterm_pane_id"].take()).filter(|new| *new != pane)
    });
    mux.shows(&new, "again");
}

#[test]
fn an_embedded_session_gets_a_pane_when_it_is_focused() {
    let world = world_with_wezterm!("");
    let server = world.server();
    let started = server.call("start_session", json!({}));
    assert_has!(started, "backend": "embedded", "wezterm_pane_id": null);
    let session = server.session(text(&started["session_id"]));
    session.run("echo ear''lier");
    assert_contains!(
        session.refused("wezterm_unavailable", "focus_ui", json!({})),
        "mcp-wezterm attach"
    );
    assert!(!socket(&world).exists());
    let mux = Mux::start(&world);
    mux.shows(
        &session.call("focus_ui", json!({}))["wezterm_pane_id"],
        "earlier",
    );
}

#[test]
fn closing_a_pane_hangs_up_and_submits_nothing() {
    let world = world_with_wezterm!("");
    let mux = Mux::start(&world);
    let server = world.server();
    let (session, pane) = start(&server, "closed");
    session.run("true");
    mux.on(&pane, "send-text", &["--no-paste", "touch half-typed"]);
    session.screen_with("half-typed");
    mux.on(&pane, "kill-pane", &[]);
    until_true("the session has ended", || {
        session.read(json!({}))["status"] == "ended"
    });
    assert!(!world.has("half-typed"));
}

/// So that a stranger gets the pane's number in the next WezTerm.
fn keep_from_coming_back(world: &World, session: &Session) {
    std::fs::remove_file(world.folder_of(&session.id).join("tab")).unwrap();
}

#[test]
fn a_session_outlives_its_viewer_and_wezterm_and_forgets_its_pane() {
    let world = world_with_wezterm!("");
    let mux = Mux::start(&world);
    let server = world.server();
    let (session, pane) = start(&server, "kept");
    let is_embedded = || server.list()[0]["backend"] == "embedded";
    signal(world.processes("session-pane")[0], Signal::KILL);
    until_true("it is embedded", is_embedded);
    let second = session.call("focus_ui", json!({}))["wezterm_pane_id"].take();
    assert_ne!(second, pane);

    keep_from_coming_back(&world, &session);
    drop(mux);
    let mux = Mux::start(&world);
    let strangers = [mux.open_shell(), mux.open_shell()];
    assert!(strangers.contains(&second));
    until_true("it is embedded again", is_embedded);
    assert_has!(session.run("echo al''ive"), "stdout": "alive\n");
    assert!(!strangers.contains(&session.call("focus_ui", json!({}))["wezterm_pane_id"]));
    session.call("kill_session", json!({}));
    assert!(
        strangers.iter().all(
            |pane| mux.pane(pane).is_some() && !mux.on(pane, "get-text", &[]).contains("alive")
        )
    );
}

fn descriptors_of(pid: u32) -> Vec<std::os::fd::OwnedFd> {
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
    let process = pidfd_open(
        Pid::from_raw(pid.cast_signed()).unwrap(),
        PidfdFlags::empty(),
    )
    .unwrap();
    let copies = (3..10).filter_map(|fd| pidfd_getfd(&process, fd, PidfdGetfdFlags::empty()).ok());
    copies.collect()
}

#[test]
fn a_pane_of_a_later_wezterm_that_has_the_same_number_is_left_alone() {
    let world = world_with_wezterm!("");
    let mux = Mux::start(&world);
    let server = world.server();
    let (session, pane) = start(&server, "ours");
    // A viewer stays connected for a moment after its WezTerm has gone. A copy of its socket
    // makes that moment last.
    let connection = descriptors_of(world.processes("session-pane")[0]);
    keep_from_coming_back(&world, &session);
    drop(mux);
    let mux = Mux::start(&world);
    assert_eq!(mux.open_shell(), pane);
    let offered = server.call("list_sessions", json!({ "include_panes": true }))["panes"].take();
    assert!(
        offered
            .as_array()
            .unwrap()
            .iter()
            .any(|other| other["wezterm_pane_id"] == pane)
    );
    session.call("kill_session", json!({}));
    drop(connection);
    mux.on(&pane, "send-text", &["--no-paste", "echo still he''re\r"]);
    mux.shows(&pane, "still here");
}

#[test]
fn a_dead_socket_is_passed_over_and_a_frozen_wezterm_hangs_nothing() {
    let mut world = world_with_wezterm!("");
    let dead = world.outside("dead");
    drop(std::os::unix::net::UnixListener::bind(&dead).unwrap());
    world.set("WEZTERM_UNIX_SOCKET", dead);
    world.set_patience(6);
    let mux = Mux::start(&world);
    let server = world.server();
    let (session, _) = start(&server, "shown");
    signal(mux.process.pid(), Signal::STOP);
    assert_has!(session.run("seq 100000"), "exit_code": 0);
    assert_has!(server.call("start_session", json!({})), "backend": "embedded");
    assert_has!(server.exec("echo fine"), "stdout": "fine\n", "wezterm_pane_id": null);
    assert_contains!(
        session.refused("wezterm_unavailable", "focus_ui", json!({})),
        "did not answer"
    );
    assert_eq!(world.processes("wezterm-mux-server"), [mux.process.pid()]);
    signal(mux.process.pid(), Signal::CONT);
}

#[test]
fn backend_wezterm_starts_one_or_fails() {
    let world = world_with_wezterm!("BACKEND: wezterm");
    if find("wezterm").is_none_or(|program| !program.starts_with("/usr")) {
        let without = Server::spawn(world.command(BINARY).env("PATH", "/usr/bin:/bin"))
            .initialized(json!({}));
        assert_contains!(
            without.refused("wezterm_unavailable", "start_session", json!({})),
            "BACKEND"
        );
        assert!(without.list().is_empty());
    }
    start(&world.server(), "shown");
    world
        .processes("wezterm-mux-server")
        .into_iter()
        .for_each(|mux| signal(mux, Signal::KILL));
}

#[test]
fn a_persons_pane_is_adopted_only_with_their_yes_and_never_closed() {
    let world = world_with_wezterm!("");
    let mux = Mux::start(&world);
    let server = world.asking_server();
    start(&server, "ours");
    let pane = mux.open_shell();
    mux.on(&pane, "send-text", &["--no-paste", "echo an err''or\r"]);
    mux.shows(&pane, "an error");
    let offered = server.call("list_sessions", json!({ "include_panes": true }))["panes"].take();
    assert_eq!(
        offered
            .as_array()
            .unwrap()
            .iter()
            .map(|pane| &pane["wezterm_pane_id"])
            .filter(|id| **id != 0)
            .collect::<Vec<_>>(),
        [&pane]
    );

    let answered = |decision: &str, call: u64| {
        server.answer(&server.question(), decision);
        server.outcome(call)
    };
    let adopt = |profile: &str| {
        server.begin(
            "attach_session",
            json!({ "wezterm_pane_id": pane, "profile": profile }),
        )
    };
    assert!(
        answered("deny", adopt("free"))
            .unwrap_err()
            .starts_with("declined")
    );
    let looking = server.session(text(
        &answered("once", adopt("look")).unwrap()["session_id"],
    ));
    let capture = looking.read(json!({}));
    assert_contains!(capture.to_string(), "an error", "screen capture");
    assert_contains!(looking.screen(), "an error");
    looking.refused("denied", "send_input", json!({ "data": "ls\n" }));

    let typing = server.session(text(
        &answered("once", adopt("free")).unwrap()["session_id"],
    ));
    typing.refused("denied", "send_input", json!({ "data": "mkdir x\n" }));
    typing.refused(
        "invalid_argument",
        "run_command",
        json!({ "command": "ls" }),
    );
    let sent = typing.begin(
        "send_input",
        json!({ "data": "echo ty''ped\n", "wait_for": "^typed" }),
    );
    assert_has!(answered("once", sent).unwrap(), "matched": true);
    mux.on(
        &pane,
        "send-text",
        &[
            "--no-paste",
            "stty -echo; echo hid''den; read p; stty echo\r",
        ],
    );
    mux.shows(&pane, "hidden");
    answered(
        "once",
        typing.begin("send_input", json!({ "data": "hunter2\n" })),
    )
    .unwrap();
    assert!(!world.cli(&["audit"]).stdout.contains("hunter2"));
    typing.call("kill_session", json!({}));
    typing.refused("unknown_session", "read_output", json!({}));
    assert!(mux.pane(&pane).is_some());
    mux.on(&pane, "kill-pane", &[]);
    until_true("the pane is known to be gone", || {
        server
            .outcome(looking.begin("read_output", json!({})))
            .is_err_and(|e| e.starts_with("session_ended"))
    });
}

#[test]
fn input_to_an_adopted_pane_is_recorded_only_if_a_prompt_shows_it() {
    let world = world_with_wezterm!("");
    let mux = Mux::start(&world);
    let server = world.asking_server();
    let pane = mux.open_shell();
    mux.on(&pane, "send-text", &["--no-paste", "PS1='re''ady$ '\r"]);
    let adoption = json!({ "wezterm_pane_id": pane, "profile": "free" });
    let (_, adopted) = server.answered("attach_session", adoption, "once");
    let session = server.session(text(&adopted.unwrap()["session_id"]));
    let type_at = |prompt: &str, data: &str| {
        until_true(prompt, || session.screen().trim_end().ends_with(prompt));
        let call = session.begin("send_input", json!({ "data": data }));
        server.answer(&server.question(), "once");
        server.outcome(call).unwrap();
    };
    let stored =
        || std::fs::read_to_string(world.state_file().with_file_name("audit.jsonl")).unwrap();
    type_at(
        "ready$",
        &format!("cd; printf 'Loading: '; {UNTIL_GO}; read -rs a\n"),
    );
    type_at("Loading:", "guess-1\n");
    mux.shows(&pane, "guess-1");
    world.write("go", "");
    type_at("ready$", "guess-2\n");
    mux.shows(&pane, "not found");
    type_at("ready$", "echo la");
    type_at("echo la", "st\n");
    until_true("the commands are on record", || {
        stored().contains("echo last") && stored().contains("Loading")
    });
    assert!(!stored().contains("guess"), "{}", stored());
}

#[test]
fn an_adopted_panes_secrets_are_masked() {
    let world = world_with_wezterm!("");
    world.write(".env", "API_KEY=swordfish-42\n");
    let mux = Mux::start(&world);
    let server = world.asking_server();
    let pane = mux.open_shell();
    mux.on(&pane, "send-text", &["--no-paste", "cat ~/.env\r"]);
    mux.shows(&pane, "swordfish-42");
    let (_, adopted) =
        server.answered("attach_session", json!({ "wezterm_pane_id": pane }), "once");
    let session = server.session(text(&adopted.unwrap()["session_id"]));
    assert_contains!(session.screen(), "API_KEY=[hidden:API_KEY]");
}
