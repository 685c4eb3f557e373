//! WezTerm's real GUI on a private display. These run whenever `wezterm-gui` is on PATH.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::desktop::{Desktop, WITH_MODULE};
use crate::support::pty::Terminal;
use crate::support::*;

fn start<'a>(server: &'a Server, name: &str) -> (Session<'a>, Value) {
    let started = server.call("start_session", json!({ "name": name }));
    assert_has!(started, "backend": "wezterm");
    (
        server.session(text(&started["session_id"])),
        started["wezterm_pane_id"].clone(),
    )
}

#[test]
fn opening_tabs_and_asking_for_the_focus_take_no_key_from_a_typing_person() {
    let Some(desktop) = Desktop::start("") else {
        return;
    };
    let server = desktop.world.server();
    let names = ["one", "two", "three"];
    let typed = desktop.typing(|| {
        for name in names {
            let (_, pane) = start(&server, name);
            assert_has!(desktop.pane(&pane), "window_id": 0, "workspace": "default");
        }
        assert!(server.exec("echo job")["wezterm_pane_id"].is_u64());
        let focused = server.session("two").call("focus_ui", json!({}));
        assert_contains!(focused["note"].to_string(), "typing elsewhere");
    });
    until_true("every key has arrived", || {
        desktop.world.read("typed").len() == typed
    });
    assert_eq!(desktop.focused(), 0);
    for name in names {
        assert!(!server.session(name).screen().contains('Q'));
        assert!(!desktop.world.cli(&["logs", name]).stdout.contains('Q'));
    }
    desktop.notified(1);
}

#[test]
fn keys_that_run_on_into_a_new_pane_are_dropped_until_the_person_pauses() {
    let Some(desktop) = Desktop::start("") else {
        return;
    };
    let server = desktop.world.server();
    let (session, pane) = start(&server, "raised");
    session.run("true");
    // Keys for another program are unknown to WezTerm, which sees an idle person.
    let mut command = desktop.world.command("zenity");
    command
        .args(["--entry", "--title=elsewhere"])
        .env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
    let _other = Owned::spawn(command.stderr(Stdio::null()));
    until_true("another program has the keyboard", || {
        desktop.active_title() == "elsewhere"
    });
    let keys = "q".repeat(2000);
    let hand = Owned::spawn(
        desktop
            .world
            .command("xdotool")
            .args(["type", "--delay", "40", &keys]),
    );
    assert_eq!(session.call("focus_ui", json!({})).get("note"), None);
    assert_eq!(desktop.focused(), pane);
    drop(hand);
    desktop.xdotool(&["keyup", "q"]);
    until_true("the person has paused", || {
        desktop.listing("list-clients").iter().any(|client| {
            client["focused_pane_id"] == pane && client["idle_time"]["secs"].as_u64() >= Some(3)
        })
    });
    desktop.xdotool(&["type", "chosen"]);
    assert!(!session.screen_with("chosen").contains("qq"));
}

#[test]
fn focus_ui_raises_a_minimised_window_or_else_notifies_and_says_so() {
    let Some(desktop) = Desktop::start("") else {
        return;
    };
    let server = desktop.server_without_x();
    let (session, _) = start(&server, "wanted");
    desktop.look_away();
    assert_contains!(
        session.call("focus_ui", json!({}))["note"].to_string(),
        "minimised",
        "notify"
    );
    desktop.notified(1);
    server.close();

    let server = desktop.world.server();
    let session = server.session("wanted");
    assert_eq!(session.call("focus_ui", json!({})).get("note"), None);
    assert_contains!(desktop.active_title(), "○ wanted");
    desktop.xdotool(&["type", "echo he''re\n"]);
    session.wait_for("^here");
}

#[test]
fn a_tab_shows_its_agent_and_state_and_a_password_prompt_notifies() {
    let Some(desktop) = Desktop::start("") else {
        return;
    };
    let server = desktop.world.server();
    let (session, pane) = start(&server, "build");
    let subject = format!("build · {}", text(&server.list()[0]["agent"]));
    desktop.titled(&pane, &format!("○ {subject}"));
    session.run_with(&format!("{UNTIL_GO}; false"), json!({ "wait_s": 0 }));
    desktop.titled(&pane, &format!("● {subject}"));
    desktop.world.write("go", "");
    desktop.titled(&pane, &format!("! {subject}"));
    session.run_with("read -sp Password: p; sleep 80", json!({ "wait_s": 0 }));
    desktop.titled(&pane, &format!("🔑{subject}"));
    desktop.notified(1);
    session.call("focus_ui", json!({}));
    assert_contains!(desktop.active_title(), "🔑build");
    desktop.xdotool(&["type", "secret\n"]);
    desktop.titled(&pane, &format!("● {subject}"));
    session.send("\x03");
    desktop.titled(&pane, &format!("! {subject}"));
    session.run("printf '\\033]0;forged\\007\\033kforged\\033\\\\ pri''nted'; false");
    until_true("the pane has it", || {
        desktop
            .cli(&["get-text", "--pane-id", &pane.to_string()])
            .contains("printed")
    });
    assert_contains!(desktop.pane(&pane)["title"].to_string(), "build · ");

    let jobs = desktop.pane(&server.exec("true")["wezterm_pane_id"]);
    let modes = desktop.run("stty", &["-a", "-F", text(&jobs["tty_name"])]);
    assert!(
        modes.contains("-icanon"),
        "line mode without echo shows a padlock"
    );
}

#[test]
fn the_lua_module_counts_agents_jumps_to_them_and_raises_the_window() {
    let Some(desktop) = Desktop::start(WITH_MODULE) else {
        return;
    };
    let status =
        |text: &str| until_true(text, || desktop.world.read("status") == format!("<{text}>"));
    let servers = [desktop.server_without_x(), desktop.server_without_x()];
    let (first, first_pane) = start(&servers[0], "deploy");
    let (second, second_pane) = start(&servers[1], "install");
    for session in [&first, &second] {
        session.run_with("read -sp Password: p", json!({ "wait_s": 0 }));
    }
    status("2 agents need you");
    for pane in [&first_pane, &second_pane, &first_pane] {
        desktop.xdotool(&["key", "ctrl+shift+a"]);
        until_true("the next has the keyboard", || desktop.focused() == *pane);
    }
    second.call("kill_session", json!({}));
    status("1 agent needs you");
    desktop.look_away();
    first.call("focus_ui", json!({}));
    until_true("its window is in front", || {
        desktop.active_title().contains("deploy")
    });
    first.send("\x03");
    status("");
}

#[test]
fn a_question_notifies_and_top_jumps_to_a_pane() {
    let Some(desktop) = Desktop::start(WITH_MODULE) else {
        return;
    };
    let world = &desktop.world;
    let server = world.server();
    let (session, pane) = start(&server, "deploy");
    session.run("false");
    let top = Terminal::run(world.command(BINARY).arg("top"));
    top.screen_with("failed 1");
    desktop.look_away();
    top.press("w");
    until_true("the pane has the keyboard", || desktop.focused() == pane);
    assert_contains!(desktop.active_title(), "deploy");

    let call = server.begin(
        "exec_once",
        json!({ "command": "touch ./x", "profile": "ask" }),
    );
    desktop.notified(1);
    until_true("it is counted", || {
        world.read("status") == "<1 agent needs you>"
    });
    top.screen_with("question  ");
    top.press("\rdeny\r");
    server.failure(call, "declined");
    until_true("it is no longer counted", || world.read("status") == "<>");
}

#[test]
fn an_install_with_only_the_wezterm_program_is_started() {
    let Some(mut desktop) = Desktop::bare("BACKEND: wezterm", "") else {
        return;
    };
    let folder = desktop.world.outside("applications");
    fs::create_dir(&folder).unwrap();
    symlink(find("wezterm").unwrap(), folder.join("wezterm")).unwrap();
    desktop
        .world
        .set("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    for (has_display, program) in [(true, "wezterm-gui"), (false, "wezterm-mux-server")] {
        let server = if has_display {
            desktop.world.server()
        } else {
            desktop.server_without_x()
        };
        start(&server, program);
        let started = desktop.world.processes(&format!("/{program}"));
        assert!(!started.is_empty());
        started.iter().for_each(|&pid| signal(pid, Signal::KILL));
        let sockets = || {
            fs::read_dir(desktop.world.outside("wezterm"))
                .unwrap()
                .flatten()
        };
        until_true("it has gone", || {
            sockets().all(|file| UnixStream::connect(file.path()).is_err())
        });
    }
}

#[test]
fn doctor_says_why_a_flatpak_is_of_no_use() {
    if find("wezterm").is_some_and(|program| program.starts_with("/usr")) {
        return skip("WezTerm is installed for all users");
    }
    let world = World::new();
    world.write(
        ".local/share/flatpak/app/org.wezfurlong.wezterm/current",
        "",
    );
    assert_contains!(world.cli(&["doctor"]).stdout, "Flatpak", "AppImage");
}
