//! The subcommands, as a person runs them.

use std::net::{Ipv4Addr, SocketAddrV4};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use crate::support::pty::Terminal;

use crate::support::*;

#[test]
fn exec_passes_on_streams_and_code_with_the_built_in_configuration() {
    let mut world = World::new();
    world.env.remove("CONFIG");
    // The working folder is the agent's to write, so its config.yaml must count for nothing.
    world.write("config.yaml", "ALLOWLIST: [touch]");
    let ran = world.cli(&["exec", "seq 100000; ls /usr/missing"]);
    assert!(ran.code == 2 && ran.stdout == numbers(100_000) && ran.stderr.contains("missing"));
    assert_eq!(
        world.cli(&["exec", "echo", "-n", "a  b", "$HOME"]).stdout,
        "a  b $HOME"
    );
    let refused = world.cli(&["exec", "touch x"]);
    assert!(refused.code == 125 && refused.stderr.contains("denied: ") && !world.has("x"));
    assert_contains!(
        world.cli(&["check", "--profile", "ops", "touch x"]).stdout,
        "confirm: ",
        "rule: "
    );
    assert_contains!(
        world.cli(&["check", "sudo reboot"]).stdout,
        "deny: ",
        "DENYLIST: reboot"
    );
}

#[test]
fn a_wrong_configuration_stops_start_up_with_its_path_line_and_cause() {
    let world = World::configured("SHELL: bash\nDENYLST: [mkdir]\n");
    let ran = world.cli(&[]);
    assert_eq!((ran.code, &*ran.stdout), (1, ""));
    assert_contains!(ran.stderr, "config.yaml", "line 2", "`DENYLIST`");
    assert_contains!(
        world.cli(&["--config", "missing.yaml"]).stderr,
        "missing.yaml",
        "--config"
    );
    world.write("good.yaml", "");
    assert_contains!(
        world
            .cli(&["--config", "good.yaml", "--profiles", "nope"])
            .stderr,
        "`nope`",
        "read_only"
    );
    assert_eq!(world.cli(&["doctor"]).code, 1);
}

#[test]
fn sessions_logs_and_kill_need_no_server() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({ "name": "build" }));
    session.run_until(
        "echo fir''st; until [ -e go ]; do sleep 0.02; done; echo sec''ond; sleep 311",
        "^first",
    );
    let id = session.id;
    server.close();

    assert_contains!(world.cli(&["sessions"]).stdout, id, "build", "running");
    assert_has!(serde_json::from_str::<Value>(&world.cli(&["sessions", "--json"]).stdout).unwrap()[0], "session_id": id, "kind": "session");
    assert_contains!(world.cli(&["logs", "build"]).stdout, "\nfirst\n");
    let mut follower = Terminal::run(world.command(BINARY).args(["logs", "-f", &id]));
    world.write("go", "");
    follower.shows("second");
    assert_eq!(
        world.cli(&["kill", "build"]).stdout,
        format!("ended {id}\n")
    );
    assert!(follower.process.exit().success() && world.processes("sleep 311").is_empty());
    assert_contains!(world.cli(&["attach", &id]).stderr, "session_ended");
    assert_contains!(world.cli(&["kill", "nobody"]).stderr, "unknown_session");
}

#[test]
fn doctor_names_each_problem_with_its_fix() {
    let mut world = World::new();
    // It does not listen, and keeps other tests from getting its port.
    let dead = net::socket_with(
        AddressFamily::INET,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )
    .unwrap();
    net::bind(&dead, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = SocketAddrV4::try_from(net::getsockname(&dead).unwrap()).unwrap();
    world.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"));
    let ran = world.cli(&["doctor"]);
    assert_eq!(ran.code, 0);
    assert_contains!(
        ran.stdout,
        "ok   config",
        "`free` can write",
        "send to any host",
        "set HIDDEN_PATHS, HIDDEN_ENV, NETWORK",
        "Start WezTerm",
        "pass on DISPLAY",
        "confinement",
        "ssh",
        "Start the collector"
    );
}

#[test]
fn completions_and_man_pages_know_the_subcommands() {
    let world = World::new();
    assert_contains!(world.cli(&["completions", "zsh"]).stdout, "client-config");
    assert_eq!(world.cli(&["manual", "."]).code, 0);
    assert_contains!(world.read("mcp-wezterm.1"), "STATE_FILE", "init");
    assert_contains!(world.read("mcp-wezterm-init.1"), "dry");
}

#[test]
fn bash_completes_the_options_of_a_subcommand() {
    let world = World::new();
    world.write("completions", &world.cli(&["completions", "bash"]).stdout);
    let script = r#". ~/completions; function=$(complete -p mcp-wezterm); function=${function#*-F }; function=${function%% *}
        COMP_WORDS=(mcp-wezterm "$1" "$2") COMP_CWORD=2
        "$function" mcp-wezterm "$2" "$1"; echo "${COMPREPLY[@]}""#;
    for (command, start, whole) in [
        ("init", "--ex", "--exclusive\n"),
        ("client-config", "gem", "gemini\n"),
    ] {
        let ran = world.run(
            world
                .command("bash")
                .args(["-c", script, "bash", command, start]),
        );
        assert_eq!(ran.stdout, whole, "{}", ran.stderr);
    }
}

#[test]
fn doctor_fails_on_a_bash_that_is_too_old() {
    let mut world = World::new();
    assert_contains!(world.cli(&["doctor"]).stdout, "ok   bash        version ");
    let old = world.write(
        "bin/bash",
        "#!/bin/sh\necho 'GNU bash, version 4.2.46(2)-release'",
    );
    std::fs::set_permissions(old, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    world.set(
        "PATH",
        format!("{}/bin:/usr/bin:/bin", world.home.display()),
    );
    let ran = world.cli(&["doctor"]);
    assert_contains!(ran.stdout, "FAIL bash        version 4.2 is too old", "4.4");
    assert_eq!(ran.code, 1);
}

#[test]
fn on_a_terminal_the_server_says_what_it_waits_for() {
    let world = World::new();
    let mut terminal = Terminal::run(&mut world.command(BINARY));
    terminal.shows("waiting for an MCP client");
    terminal.press("\x04");
    assert!(terminal.process.exit().success());
}
