//! The real zenity, with its buttons pressed on a private display.

use rustix::process::Signal;

use crate::support::display::*;
use crate::support::settled::{recorded, two_servers};
use crate::support::*;

fn touch() -> Value {
    json!({ "command": "touch ./x", "profile": "ask" })
}

#[test]
fn each_button_does_what_it_says() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    let server = world.server();
    let ask = |file: &str| {
        server.begin(
            "exec_once",
            json!({ "command": format!("touch ./{file}"), "profile": "ask" }),
        )
    };

    for button in [Button::Deny, Button::Close] {
        let call = ask("denied");
        take_time(&world);
        click(&world, button);
        assert_contains!(server.failure(call, "declined"), "said no");
    }
    for button in [Button::Once, Button::Always] {
        let call = ask("allowed");
        take_time(&world);
        click(&world, button);
        assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
    }
    assert_has!(server.outcome(ask("unasked")).unwrap(), "exit_code": 0);
    assert!(!world.has("denied") && world.has("allowed") && world.has("unasked"));
    recorded(&world, |it| it["decided_by"] == "policy");
    let decided: Vec<_> = world
        .audit()
        .iter()
        .map(|record| {
            format!(
                "{} {}",
                text(&record["decided_by"]),
                text(&record["outcome"])
            )
        })
        .collect();
    assert_eq!(
        decided,
        [
            "zenity declined",
            "zenity declined",
            "zenity once",
            "zenity always",
            "policy allowed"
        ]
    );
}

#[test]
fn remember_lets_the_next_server_work_in_the_project() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::configured(
        r#"profiles: {work: {ENABLE_WRITE_COMMANDS: true, ALLOWLIST: [pwd], ALLOWED_PATHS: ["$PROJECT", "~"]}}"#,
    );
    let _display = Display::start(&mut world);
    world.write("app/file", "");
    let work = json!({ "command": "pwd", "cwd": "app", "profile": "work" });
    let server = world.server();
    let call = server.begin("exec_once", work.clone());
    take_time(&world);
    click(&world, Button::Remember);
    assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
    assert_has!(world.server().call("check_command", work), "verdict": "allow");
}

#[test]
fn the_dialog_closes_when_it_is_withdrawn_or_the_server_dies() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    let server = world.server();
    let long = json!({ "command": "touch ./x\n".repeat(200), "profile": "ask" });
    let call = server.begin("exec_once", long.clone());
    dialog(&world);
    server.cancel(call);
    no_dialog(&world);
    server.begin("exec_once", long);
    dialog(&world);
    drop(server);
    no_dialog(&world);
    assert!(!world.has("x"));
}

#[test]
fn a_display_that_cannot_be_opened_is_not_a_no() {
    needs!("zenity");
    let mut world = World::new();
    world.set("WAYLAND_DISPLAY", "none-such");
    let refusal = world.server().refused(
        "confirm_unavailable",
        "exec_once",
        json!({ "command": "touch x", "profile": "ask" }),
    );
    assert_contains!(refusal, "cannot open the display");
}

#[test]
fn enter_and_escape_deny_whatever_the_variables_say() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    for prefix in ["", "DIALOG", "ZENITY"] {
        for way in ["OK", "CANCEL", "ESC", "EXTRA"] {
            world.set(&format!("{prefix}_{way}"), "0");
        }
        let server = world.server();
        for keys in [
            &["Escape"][..],
            &["l", "s", "space", "minus", "l", "Return"],
        ] {
            let call = server.begin("exec_once", touch());
            dialog(&world);
            press(&world, keys);
            assert_contains!(server.failure(call, "declined"), "said no");
            no_dialog(&world);
        }
    }
    assert!(!world.has("x"));
}

#[test]
fn a_yes_that_comes_at_once_is_asked_for_again_even_if_zenity_is_slow_to_start() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    let server = world.server();
    let hold = world.write("hold", "");
    let call = server.begin("exec_once", touch());
    click(&world, Button::Always);
    release(&world);
    click(&world, Button::Once);
    std::fs::remove_file(hold).unwrap();
    release(&world);
    take_time(&world);
    assert!(!world.has("x"));
    click(&world, Button::Once);
    assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
    assert_has!(server.call("check_command", touch()), "verdict": "confirm");
}

#[test]
fn keys_that_reach_a_button_at_once_run_nothing() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    let server = world.server();
    world.write("hold", "");
    let mut asked_again = 0;
    // The order of the buttons for Tab differs between versions, so each is tried.
    for (tabs, key) in (1..=5).flat_map(|tabs| [(tabs, "Return"), (tabs, "space")]) {
        let decided = world.audit().len();
        let call = server.begin("exec_once", touch());
        dialog(&world);
        press(&world, &[vec!["Tab"; tabs], vec![key]].concat());
        no_dialog(&world);
        release(&world);
        until_true("it is decided, or asked again", || {
            world.audit().len() > decided || window(&world).is_some()
        });
        if window(&world).is_some() {
            asked_again += 1;
            click(&world, Button::Deny);
            release(&world);
        }
        server.failure(call, "declined");
        until_true("it is on record", || world.audit().len() > decided);
    }
    assert!(asked_again > 0 && !world.has("x"));
}

#[test]
fn a_display_that_dies_is_not_a_no() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let display = Display::start(&mut world);
    let server = world.server();
    let call = server.begin("exec_once", touch());
    dialog(&world);
    drop(display);
    assert_contains!(server.failure(call, "confirm_unavailable"), "display");
}

#[test]
fn the_last_row_of_a_question_is_in_sight() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    let server = world.server();
    // A window that wraps by words would give each of these a row of its own.
    let words = format!("{} ", "w".repeat(45)).repeat(19) + "\n";
    for above in [String::new(), "line\n".repeat(12), words] {
        until_true("no bar is on the screen", || !shows_bar(&world));
        let stdin = above + &"█".repeat(20);
        let call = server.begin("exec_once", with(touch(), json!({ "stdin": stdin })));
        until_true("the last row is on the screen", || shows_bar(&world));
        server.cancel(call);
    }
}

#[test]
fn one_dialog_is_shown_at_a_time_and_its_title_names_the_agent() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    let servers = <[Server; 2]>::from(two_servers(&world));
    let first = servers[0].begin("exec_once", touch());
    take_time(&world);
    let second = servers[1].begin("exec_once", touch());
    until_true("both questions are listed", || {
        world
            .cli(&["questions", "--json"])
            .stdout
            .matches("asked_at")
            .count()
            == 2
    });
    let title = || {
        world
            .run(
                world
                    .command("xdotool")
                    .args(["getwindowname", &dialog(&world)]),
            )
            .stdout
    };
    assert!(title().ends_with("@home)\n"), "{}", title());
    assert_eq!(world.processes("--text-info").len(), 1);
    // The next dialog may get the same window id, and would then get the click too.
    signal(servers[1].process.pid(), Signal::STOP);
    click(&world, Button::Once);
    signal(servers[1].process.pid(), Signal::CONT);
    assert_has!(servers[0].outcome(first).unwrap(), "exit_code": 0);
    take_time(&world);
    assert_contains!(title(), "@home-2)");
    click(&world, Button::Deny);
    servers[1].failure(second, "declined");
}
