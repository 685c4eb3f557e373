//! The real zenity, with its buttons pressed on a private display.

use crate::support::display::{Button, Display, click, dialog, no_dialog, press};
use crate::support::*;

#[test]
fn each_button_does_what_it_says() {
    needs!("zenity", "Xvfb", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    let server = world.server();
    let ask = |file: &str| {
        server.begin(
            "exec_once",
            json!({ "command": format!("touch ./{file}"), "profile": "ask" }),
        )
    };

    let call = ask("denied");
    click(&world, Button::Deny);
    assert_contains!(server.failure(call, "declined"), "said no");
    // Keys meant for another window must not approve anything.
    let call = ask("denied");
    press(&world, &["Return", "space", "Escape"]);
    server.failure(call, "declined");
    no_dialog(&world);
    for button in [Button::Once, Button::Always] {
        let call = ask("allowed");
        click(&world, button);
        assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
    }
    assert_has!(server.outcome(ask("unasked")).unwrap(), "exit_code": 0);
    assert!(!world.has("denied") && world.has("allowed") && world.has("unasked"));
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
fn the_dialog_closes_when_it_is_withdrawn_or_the_server_dies() {
    needs!("zenity", "Xvfb", "xdotool");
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
