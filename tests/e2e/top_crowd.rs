//! `top` with many agents on a small screen, what it keeps in sight, and what the person says in it.

use std::collections::BTreeSet;

use rustix::process::Signal;

use crate::support::pty::Terminal;
use crate::support::sshd::Sshd;
use crate::support::*;
use crate::talking_back::{act, asked, question, sleeping};

fn top(world: &World, arguments: &[&str]) -> Terminal {
    let mut command = world.command(BINARY);
    let top = Terminal::run(command.arg("top").args(arguments).env("TERM", "xterm"));
    top.screen_with("agents: ");
    top
}

fn server_in(world: &World, project: &str) -> Server {
    world.write(&format!("{project}/.git/HEAD"), "ref: refs/heads/main\n");
    let server = Server::spawn(world.command(BINARY).current_dir(world.home.join(project)));
    let client = json!({ "name": "claude-code", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    server.response(server.request("initialize", hello));
    server.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    server
}

#[test]
fn twenty_agents_are_told_apart_on_a_small_screen_and_hidden_rows_are_counted() {
    let world = World::new();
    let project = |n: usize| {
        [
            "customer-portal-frontend",
            "customer-portal-backend",
            "supplier-portal",
            "consumer-portal",
        ][n % 4]
    };
    let servers: Vec<_> = (0..20).map(|n| server_in(&world, project(n))).collect();
    let top = top(&world, &[]);
    let labels = |screen: &str, state: &str| -> BTreeSet<String> {
        let rows = screen.lines().filter(|row| row.contains(state));
        rows.filter_map(|row| Some(row.get(1..)?.split_whitespace().next()?.into()))
            .collect()
    };
    until_true("all are there", || {
        labels(&top.screen(), "no call yet").len() == 20
    });
    for server in &servers {
        for seconds in [431, 432] {
            server.call(
                "exec_once",
                json!({ "command": format!("sleep {seconds}"), "wait_s": 0, "timeout_s": 600 }),
            );
        }
    }
    until_true("each has a row", || {
        labels(&top.screen(), " +1 ").len() == 20
    });
    assert!(!top.screen().contains("more"));
    top.press("j");
    top.screen_with("↓7 more");
    top.press(&"\t".repeat(19));
    top.press("jj");
    assert_contains!(top.screen_with("↑7 more"), "sleep 431");
    top.press("Senough\r");
    top.screen_with("Stopped all agents: ended 40 commands");
    top.screen_with("ALL PAUSED");
}

#[test]
fn an_agent_can_be_paused_before_its_first_call_and_a_restart_that_overlaps_keeps_the_pause() {
    let world = World::new();
    let first = world.server();
    act(&world, &["pause", "tests@home"]);
    first.refused("denied", "exec_once", json!({ "command": "true" }));
    let next = world.server();
    first.close();
    next.refused("denied", "exec_once", json!({ "command": "true" }));

    act(&world, &["resume", "--all"]);
    let second = world.server();
    act(&world, &["pause", "tests@home-2"]);
    next.close();
    second.refused("denied", "exec_once", json!({ "command": "true" }));
}

#[test]
fn a_reason_typed_for_a_no_or_a_stop_reaches_the_agent() {
    let world = World::new();
    let server = world.asking_server();
    server.begin("exec_once", asked("touch ./first"));
    question(&world, "./first");
    let call = server.begin("exec_once", asked("touch ./second"));
    let id = question(&world, "./second");
    let opened = top(&world, &["--question", &id]);
    assert!(!opened.screen_with("touch ./second").contains("./first"));
    opened.press("deny déjà vu, quitx\x7f\r");
    assert_contains!(server.failure(call, "declined"), "\"déjà vu, quit\"");

    let top = top(&world, &["--question", &id]);
    top.screen_with("is no longer open");
    let call = sleeping(&world, 433, |it| server.begin("exec_once", it));
    top.press("sno\x03");
    top.press("stoo slow");
    top.screen_with("Enter stops tests@home. Reason: too slow");
    top.press("\r");
    assert_contains!(
        server.outcome(call).unwrap()["note"],
        "the person stopped",
        "too slow"
    );
    top.screen_with("STOPPED");
    top.screen_with("questions: 0");
}

#[test]
fn an_expired_question_stays_in_sight_and_decisions_have_local_times() {
    let (world, _server) = with_time_enough(4, |seconds| {
        let mut world = World::with(&format!("CONFIRM_TIMEOUT_S: {seconds}"));
        world.set("TZ", "XXX-5:45");
        let server = world.asking_server();
        let call = server.begin("exec_once", asked("touch ./missed"));
        let id = until("it is listed, or has expired", || {
            let all: Value = serde_json::from_str(&act(&world, &["questions", "--json"])).unwrap();
            let id = all[0]["id"].as_str().map(String::from);
            (id.is_some() || !world.audit().is_empty()).then_some(id)
        })?;
        let open = top(&world, &["--question", &id]);
        if open.screen().contains("is no longer open") {
            return None;
        }
        server.failure(call, "confirm_timeout");
        open.screen_with("This question has expired");
        Some((world, server))
    });
    let later = top(&world, &[]);
    later.screen_with_all(&["so it expired at", "expired: 1", "touch ./missed"]);
    later.press("d");
    let record = world.audit().remove(0);
    let time: jiff::Timestamp = text(&record["time"]).parse().unwrap();
    let local = time + jiff::SignedDuration::from_mins(5 * 60 + 45);
    let screen = later.screen_with(text(&record["id"]));
    // The date is shown if midnight has passed meanwhile.
    assert!(
        ["%H:%M:%S", "%b %d"]
            .iter()
            .any(|form| screen.contains(&local.strftime(form).to_string())),
        "{screen}"
    );
    assert_contains!(screen, "expired (nobody)");
}

#[test]
fn a_job_whose_link_dropped_stays_in_sight_as_that() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let sshd = Sshd::start(&world);
    let server = world.server();
    // A link that breaks before any word has come through counts as one that never worked.
    let job = json!({ "command": "echo up; sleep 434", "host": "box", "wait_s": 0 });
    let started = server.call("exec_once", job);
    let job = server.session(text(&started["session_id"]));
    until_true("the link works", || job.pages(json!(0)).contains("up"));
    for pid in sshd.connections() {
        signal(pid, Signal::KILL);
    }
    until_true("the link has dropped", || {
        world
            .audit()
            .iter()
            .any(|it| it["outcome"] == "link_dropped")
    });
    for _ in 0..4 {
        server.exec("true");
    }
    assert_contains!(top(&world, &[]).screen_with("link lost"), "sleep 434");
}

#[test]
fn enter_on_a_decision_shows_its_output() {
    needs!("less");
    let world = World::new();
    let server = world.server();
    server.call("exec_once", json!({ "command": "echo pri''nted" }));
    let top = top(&world, &[]);
    top.screen_with("tests@home");
    top.press("d");
    top.screen_with("allowed (policy)");
    top.press("\r");
    top.screen_with("Standard output:");
    top.screen_with("  printed");
    top.press("q");
    top.screen_with("Enter show");
}

#[test]
fn keys_that_come_together_act_on_the_page_that_the_first_opens() {
    needs!("less");
    let world = World::new();
    let server = world.server();
    server.exec("echo pri''nted");
    until_true("it is on record", || !world.audit().is_empty());
    let top = top(&world, &[]);
    top.screen_with("tests@home");
    top.press("d\r");
    top.screen_with("Standard output:");
    top.press("q");
    top.screen_with("Enter show");
}

#[test]
fn what_top_shows_in_a_pager_has_the_screen_to_itself_until_a_key() {
    needs!("less");
    for (name, value, key) in [("LESS", "-FRX", "q"), ("PAGER", "cat", "\r")] {
        let mut world = World::new();
        world.set(name, value);
        let server = world.server();
        server.exec("echo pri''nted");
        let top = top(&world, &[]);
        top.screen_with("tests@home");
        top.press("d");
        top.screen_with("allowed (policy)");
        top.press("\r");
        top.screen_with(if name == "LESS" {
            "(END)"
        } else {
            "Enter goes back"
        });
        let screen = top.screen_with("  printed");
        assert!(!screen.contains("Enter show"), "{screen}");
        let shown = top.shown();
        assert!(shown[..shown.find("Standard output").unwrap()].contains("\x1b[?1049l"));
        top.press(key);
        top.screen_with("Enter show");
    }
}
