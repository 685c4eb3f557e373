//! Many agents' tabs: telling them apart, getting them back, and the way to a question.

use std::collections::BTreeSet;

use rustix::process::Signal;

use crate::support::desktop::{Desktop, WITH_MODULE};
use crate::support::pty::Terminal;
use crate::support::wezterm::{Mux, install};
use crate::support::*;

fn world(settings: &str) -> Option<World> {
    let mut world = World::with(settings);
    install(&mut world).then_some(world)
}

/// The server of an agent that works in this project.
fn agent(world: &World, project: &str) -> Server {
    world.write(&format!("{project}/.git/HEAD"), "ref: refs/heads/main\n");
    let mut command = world.command(BINARY);
    Server::spawn(command.current_dir(world.home.join(project)))
        .initialized(json!({ "elicitation": {} }))
}

fn titles(panes: &[Value]) -> Vec<String> {
    let all = panes.iter().map(|pane| text(&pane["tab_title"]).to_owned());
    all.filter(|title| !title.is_empty()).collect()
}

/// Waits until agents' tabs are exactly these, each given by the start of its title.
#[track_caller]
fn tabs_are(panes: impl Fn() -> Vec<Value>, starts: &[&str]) {
    until_true(&format!("the tabs are {starts:?}"), || {
        let titles = titles(&panes());
        let mut pairs = titles.iter().zip(starts);
        titles.len() == starts.len() && pairs.all(|(title, start)| title.starts_with(start))
    });
}

fn named<'a>(server: &'a Server, name: &str) -> Session<'a> {
    server.start(json!({ "name": name }))
}

fn pane_of(world: &World, name: &str) -> Value {
    let all: Vec<Value> = serde_json::from_str(&world.cli(&["sessions", "--json"]).stdout).unwrap();
    let session = all.into_iter().find(|session| session["name"] == name);
    session.unwrap_or_default()["wezterm_pane_id"].clone()
}

#[test]
fn ten_tabs_differ_in_their_first_seven_columns_and_shorten_again_when_others_close() {
    let Some(world) = world("") else { return };
    let mux = Mux::start(&world);
    let servers = ["customer-api", "customer-web", "customer-web"].map(|it| agent(&world, it));
    let builds = [named(&servers[0], "build"), named(&servers[1], "build")];
    for server in &servers {
        server.exec("true");
        server.start(json!({}));
    }
    named(&servers[0], "integration-tests");
    named(&servers[0], "integration-tools");
    until_true("no two tabs start alike", || {
        let start = |title: &String| title.chars().skip(2).take(5).collect::<String>();
        let starts: BTreeSet<_> = titles(&mux.panes()).iter().map(start).collect();
        starts.len() == 10 && starts.contains("tests") && starts.contains("tools")
    });
    builds[1].call("kill_session", json!({}));
    until_true("the other has the name to itself", || {
        titles(&mux.panes())[0].starts_with("○ build · ")
    });
}

#[test]
fn only_the_tab_that_a_question_holds_is_marked_as_asking() {
    let Some(world) = world("") else { return };
    let mux = Mux::start(&world);
    let server = world.asking_server();
    let asker = server.start(json!({ "name": "asker", "profile": "ask" }));
    named(&server, "❓poser");
    server.exec("true");
    let call = asker.begin("run_command", json!({ "command": "touch x" }));
    let question = server.question();
    tabs_are(|| mux.panes(), &["❓asker", "○ _poser", "≡ "]);
    server.answer(&question, "once");
    server.outcome(call).unwrap();
    server.begin(
        "exec_once",
        json!({ "command": "touch y", "profile": "ask" }),
    );
    tabs_are(|| mux.panes(), &["○ asker", "○ _poser", "❓"]);
    drop(server);
    tabs_are(|| mux.panes(), &["○ asker", "○ _poser"]);
}

#[test]
fn a_session_that_waits_at_a_wall_shows_as_asking_and_then_as_running() {
    needs!("curl");
    internet::in_own_network(|internet| {
        let _database = internet.web_server(9200);
        let Some(mut world) = world("").filter(|_| workspace::has_landlock()) else {
            return;
        };
        world.env.remove("CONFIG");
        let mux = Mux::start(&world);
        let server = agent(&world, "app");
        assert_eq!(world.cli(&["trust", "app"]).code, 0);
        let session = named(&server, "fetch");
        server.exec("true");
        let command = "curl -s localhost:9200/hello; sleep 80";
        session.begin("run_command", json!({ "command": command }));
        let question = server.question();
        tabs_are(|| mux.panes(), &["❓fetch", "≡ "]);
        server.answer(&question, "once");
        tabs_are(|| mux.panes(), &["● fetch", "≡ "]);
    });
}

#[test]
fn servers_bring_each_tab_back_once_but_none_that_the_person_closed() {
    let Some(world) = world("") else { return };
    let early = world.server();
    named(&early, "unshown");
    let mux = Mux::start(&world);
    let others = [world.server(), world.server()];
    named(&early, "first").run("echo ear''lier");
    let closed = named(&others[0], "closed");
    // It is still there after its hang-up.
    closed.run_until("trap '' HUP; echo ho''lds; sleep 80", "holds");
    named(&others[1], "second");
    mux.on(&pane_of(&world, "closed"), "kill-pane", &[]);
    until_true("its viewer has gone", || {
        world.processes("session-pane").len() == 2
            && !world.folder_of(&closed.id).join("tab").exists()
    });

    let mut mux = Some(mux);
    for _ in 0..2 {
        drop(mux.take());
        let mux = mux.insert(Mux::start(&world));
        tabs_are(|| mux.panes(), &["○ first", "○ second"]);
        // This waits for whoever is still opening a tab.
        assert_eq!(world.cli(&["tabs", "--lost"]).stdout, "Opened 0 tabs\n");
        tabs_are(|| mux.panes(), &["○ first", "○ second"]);
        mux.shows(&pane_of(&world, "first"), "earlier");
        assert_eq!(mux.open_shell(), 3, "a further tab has come and gone");
    }
}

#[test]
fn a_server_that_starts_after_wezterm_brings_the_tabs_back() {
    let Some(world) = world("") else { return };
    let mux = Mux::start(&world);
    named(&world.server(), "kept");
    drop(mux);
    let mux = Mux::start(&world);
    let _server = world.server();
    tabs_are(|| mux.panes(), &["○ kept"]);
}

#[test]
fn without_a_server_w_in_top_brings_one_tab_back_and_tabs_all_the_others() {
    let Some(world) = world("") else { return };
    let mux = Mux::start(&world);
    named(&world.server(), "lost");
    drop(mux);
    let refused = world.cli(&["tabs"]);
    assert_eq!(refused.code, 1);
    assert_contains!(refused.stderr, "Start WezTerm");

    let mux = Mux::start(&world);
    let top = Terminal::run(world.command(BINARY).arg("top"));
    top.screen_with("lost");
    top.press("\x1b[Fw");
    tabs_are(|| mux.panes(), &["○ lost"]);

    let embedded = world.write("embedded.yaml", "BACKEND: embedded\nDEFAULT_PROFILE: free\nprofiles: {free: {CONFINE: off, ALLOWED_PATHS: [/]}}");
    let server = Server::spawn(world.command(BINARY).env("CONFIG", embedded));
    named(&server.initialized(json!({})), "never");
    assert_eq!(world.cli(&["tabs", "--lost"]).stdout, "Opened 0 tabs\n");
    assert_eq!(world.cli(&["tabs"]).stdout, "Opened 1 tab\n");
    tabs_are(|| mux.panes(), &["○ lost", "○ never"]);
}

#[test]
fn the_lua_module_is_led_to_no_program_that_agents_can_write() {
    let Some(world) = world("") else { return };
    let _mux = Mux::start(&world);
    let copy = world.write("app/.git/HEAD", "").with_file_name("../copy");
    world.copy_binary(&copy);
    let link = || world.folder_of("program").canonicalize().ok();
    let server = Server::spawn(world.command(copy).current_dir(world.home.join("app")));
    server.initialized(json!({})).exec("true");
    assert_eq!(link(), None);
    world.server().exec("true");
    assert_eq!(link(), std::fs::canonicalize(BINARY).ok());
}

#[test]
fn in_a_new_gui_the_tabs_come_back_behind_the_persons_by_a_server_or_the_lua_module() {
    for lua in ["", WITH_MODULE] {
        let Some(mut desktop) = Desktop::start(lua) else {
            return;
        };
        let server = desktop.world.server();
        named(&server, "one");
        named(&server, "two");
        let _server = lua.is_empty().then_some(server);
        desktop.kill_wezterm();
        desktop.start_wezterm();
        let panes = || desktop.listing("list");
        let typed = desktop.typing(|| tabs_are(panes, &["○ one", "○ two"]));
        until_true("every key has arrived", || {
            desktop.world.read("typed").len() == typed
        });
        assert_eq!(desktop.focused(), 0);
        assert!(panes().iter().all(|pane| pane["window_id"] == 0));
    }
}

#[test]
fn the_jump_key_shows_each_question_also_of_an_agent_without_a_tab() {
    let Some(desktop) = Desktop::start(WITH_MODULE) else {
        return;
    };
    let world = &desktop.world;
    let status = |text: &str| until_true(text, || world.read("status") == format!("<{text}>"));
    // Without a display, so that no dialog takes the keyboard.
    let askers = [(); 2].map(|()| {
        let server = Server::spawn(world.command(BINARY).env_remove("DISPLAY"));
        server.initialized(json!({ "elicitation": {} }))
    });
    let bystander = world.server();
    named(&bystander, "bystander");
    let ask = |server: &Server, file: &str| {
        let command = format!("touch {file}");
        server.begin("exec_once", json!({ "command": command, "profile": "ask" }))
    };
    let jump = || {
        let before = desktop.focused();
        desktop.xdotool(&["key", "ctrl+shift+a"]);
        until("a question has the keyboard", || {
            let pane = Some(desktop.focused()).filter(|pane| *pane != before)?;
            let screen = desktop.cli(&["get-text", "--pane-id", &pane.to_string()]);
            let files = ["apple", "berry"].into_iter();
            let shown: Vec<_> = files.filter(|file| screen.contains(file)).collect();
            (screen.contains("deny") && shown.len() == 1).then(|| shown[0])
        })
    };
    let calls = [ask(&askers[0], "apple"), ask(&askers[1], "berry")];
    status("2 agents need you");
    until_true("the program is linked", || {
        world.folder_of("program").exists()
    });
    let (first, second) = (jump(), jump());
    assert_ne!(first, second);
    tabs_are(|| desktop.listing("list"), &["≡ top", "○ bystander"]);
    desktop.xdotool(&["type", "deny\n"]);
    let denied = usize::from(second == "berry");
    askers[denied].failure(calls[denied], "declined");
    status("1 agent needs you");
    assert_eq!(jump(), first);
    tabs_are(|| desktop.listing("list"), &["≡ top", "○ bystander"]);

    desktop.cli(&["kill-pane", "--pane-id", &desktop.focused().to_string()]);
    until_true("the person is back in their own tab", || {
        desktop.focused() == 0
    });
    signal(askers[1 - denied].process.pid(), Signal::KILL);
    status("");
}
