//! Which hosts a workspace reaches, and how the person is asked. Each test has a network of its own.

use std::net::UdpSocket;

use crate::support::internet::{PRIVATE, PUBLIC, in_own_network};
use crate::support::*;

const FETCH: &str = "curl -sS http://packages.test/hello";

/// With a trusted project. `keys` are the profile's, and `top` the file's.
fn workspace_with(keys: &str, top: &str) -> World {
    let mut world = World::configured(&format!(
        "{top}
ALLOWLIST: [echo]
DENYLIST: [mkdir]
DEFAULT_PROFILE: workspace
profiles:
  workspace: {{ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false, ALLOWED_PATHS: [$PROJECT], CONFINE: required, {keys}}}"
    ));
    world.set("PATH", "/usr/bin:/bin:/usr/local/bin");
    world.write("project/file", "");
    let trusted = world.cli(&["trust", &project(&world)]);
    assert_eq!(trusted.code, 0, "{}", trusted.stderr);
    world
}

fn workspace() -> World {
    workspace_with("NETWORK: ask", "")
}

fn project(world: &World) -> String {
    world.home.join("project").display().to_string()
}

fn job(world: &World, command: &str) -> Value {
    json!({ "command": command, "cwd": project(world), "wait_s": 30 })
}

fn session<'a>(world: &World, server: &'a Server) -> Session<'a> {
    server.start(json!({ "cwd": project(world) }))
}

/// Answers the next question, which has to mention `about`.
#[track_caller]
fn decide(server: &Server, about: &str, decision: &str) -> String {
    let question = server.question();
    let message = text(&question["params"]["message"]);
    assert_contains!(message, about);
    server.answer(&question, decision);
    message.into()
}

/// The outcome of a call that has to end without a further question.
#[track_caller]
fn unasked(server: &Server, call: u64) -> Value {
    let result = server.outcome(call).unwrap();
    assert_eq!(server.unseen("elicitation/create"), 0, "{result}");
    result
}

#[track_caller]
fn exec(world: &World, server: &Server, command: &str) -> Value {
    unasked(server, server.begin("exec_once", job(world, command)))
}

#[test]
fn one_yes_serves_a_commands_connections_and_no_later_command() {
    needs!("curl", "git", "python3");
    in_own_network(|internet| {
        let (web, world) = (internet.web_server(80), workspace());
        let make = "git init -q repo && cd repo && git -c user.name=n -c user.email=n@test commit -q --allow-empty -m first && git update-server-info";
        let mut sh = world.command("sh");
        let made = world.run(sh.args(["-c", make]).current_dir(internet.files()));
        assert_eq!(made.code, 0, "{}", made.stderr);
        let server = world.asking_server();
        let command = format!(
            r#"for n in 1 2 3 4 5 6 7 8; do {FETCH} & done; wait
            {FETCH} --proxytunnel
            python3 -c 'import urllib.request as r; print(r.urlopen("http://packages.test/hello").read().decode(), end="")'
            git clone -q http://packages.test/repo/.git && git -C repo log --format=%s"#
        );
        let call = server.begin("exec_once", job(&world, &command));
        let question = server.question();
        assert_contains!(text(&question["params"]["message"]), "packages.test:80");
        assert!(!internet.was_looked_up("packages") && web.requests().is_empty());
        server.answer(&question, "once");
        assert_has!(unasked(&server, call), "stdout": "hello\n".repeat(10) + "first\n", "exit_code": 0);

        let served = web.requests().len();
        let retrying = format!("{FETCH}; {FETCH} --proxytunnel");
        let call = server.begin("exec_once", job(&world, &retrying));
        decide(&server, "packages.test:80", "deny");
        let refused = unasked(&server, call);
        assert_contains!(refused["stdout"], "packages.test:80: the person said no");
        assert_contains!(refused["note"], "packages.test:80", "the person said no");
        assert_eq!(web.requests().len(), served);
    });
}

#[test]
fn a_connection_to_an_address_is_asked_about_too() {
    needs!("node");
    in_own_network(|internet| {
        let (web, world) = (internet.web_server(80), workspace());
        let server = world.asking_server();
        let shell = session(&world, &server);
        let script = format!(
            r#"node -e 'net.connect(80, "{PUBLIC}").on("error", e => console.log(e.code)).on("data", d => console.log(`${{d}}`)).write("GET /hello HTTP/1.0\r\n\r\n")'"#
        );
        for (decision, printed, requests) in [("deny", "ECONNRESET", 0), ("once", "hello", 1)] {
            let call = shell.begin("run_command", json!({ "command": script, "wait_s": 30 }));
            decide(&server, &format!("{PUBLIC}:80"), decision);
            assert_contains!(unasked(&server, call)["stdout"], printed);
            assert_eq!(web.requests().len(), requests);
        }
    });
}

#[test]
fn a_private_address_is_shown_before_it_is_reached() {
    needs!("curl");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        let keys = "NETWORK: ask, ALLOWED_DOMAINS: ['*.wild.test', inner.exact.test]";
        let world = workspace_with(keys, "");
        let (server, private) = (world.asking_server(), PRIVATE.to_string());
        let fetch = |host| job(&world, &format!("curl -sS http://{host}/hello"));
        for (host, hides_it_at_first) in [
            ("intranet.test", false),
            ("inner.test", true),
            ("inner.wild.test", false),
        ] {
            let call = server.begin("exec_once", fetch(host));
            if hides_it_at_first {
                assert!(!decide(&server, host, "once").contains(&private));
            }
            decide(&server, &private, "deny");
            assert_contains!(unasked(&server, call)["stdout"], "refused");
        }
        assert!(web.requests().is_empty());
        for host in ["a.wild.test", "inner.exact.test"] {
            let call = server.begin("exec_once", fetch(host));
            assert_has!(unasked(&server, call), "stdout": "hello\n");
        }
    });
}

#[test]
fn without_a_network_only_loopback_is_reached() {
    needs!("curl", "getent");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        let datagrams = UdpSocket::bind((PUBLIC, 9000)).unwrap();
        datagrams.set_nonblocking(true).unwrap();
        let world = workspace_with(
            "NETWORK: none, ALLOWED_DOMAINS: [packages.test, localhost]",
            "",
        );
        let server = world.asking_server();
        // In a script, so that the sandbox judges them and not the lists.
        let run = |command: &str| {
            world.write("project/script", command);
            exec(&world, &server, "bash script")
        };
        assert_contains!(run(FETCH)["stdout"], "NETWORK: none");
        for command in [
            format!("curl -sS --noproxy '*' http://{PUBLIC}/hello"),
            format!("echo data >/dev/udp/{PUBLIC}/9000"),
            "getent hosts packages.test".into(),
        ] {
            let refused = run(&command);
            assert_ne!(refused["exit_code"], 0, "{command}");
            assert_contains!(refused["note"], "sandbox");
        }
        assert!(web.requests().is_empty() && !internet.was_looked_up("packages"));
        assert!(datagrams.recv(&mut [0; 8]).is_err());
        let local = "curl -sS http://localhost/hello; curl -sS --noproxy '' http://localhost/hello";
        assert_has!(run(local), "stdout": "hello\nhello\n");
    });
}

#[test]
fn with_nobody_to_ask_a_connection_fails_and_says_why() {
    needs!("curl");
    in_own_network(|_| {
        let world = workspace_with("NETWORK: ask", "CONFIRM_TIMEOUT_S: 1");
        let fetch = format!("{FETCH} --proxytunnel");
        let refused = exec(&world, &world.server(), &fetch);
        assert_contains!(refused["note"], "packages.test:80", "nobody could be asked");
        let server = world.asking_server();
        let unanswered = server.call("exec_once", job(&world, &fetch));
        assert_contains!(unanswered["note"], "did not answer in time");
    });
}

#[test]
fn an_open_question_is_noted_holds_up_nothing_and_ends_with_its_command() {
    needs!("curl");
    in_own_network(|_| {
        let world = workspace();
        let server = world.asking_server();
        let shell = session(&world, &server);
        shell.run_with(FETCH, json!({ "wait_s": 0 }));
        let question = server.question();
        let waiting = shell.read(json!({ "wait_s": 0 }));
        assert_has!(waiting, "status": "running");
        assert_contains!(waiting["note"], "packages.test:80", "until the person");
        shell.send("\x03");
        let withdrawal = server.expect(|message| message["method"] == "notifications/cancelled");
        assert_eq!(withdrawal["params"]["requestId"], question["id"]);
        assert_eq!(shell.run("true").get("note"), None);
    });
}

#[test]
fn only_remembered_hosts_outlast_the_server_until_they_are_revoked() {
    needs!("curl");
    in_own_network(|internet| {
        let (_web, world) = (internet.web_server(80), workspace());
        let server = world.asking_server();
        let shell = session(&world, &server);
        for decision in ["once", "always", "remember"] {
            let command = format!("curl -sS http://{decision}.test/hello");
            let call = shell.begin("run_command", json!({ "command": command, "wait_s": 30 }));
            decide(&server, &format!("{decision}.test:80"), decision);
            assert_contains!(unasked(&server, call)["stdout"], "hello");
        }
        let rounds = "echo started; for n in 1 2; do until [ -e go$n ]; do sleep 0.02; done; curl -sS http://{once,always,remember}.test/hello >part; mv part round$n; done";
        shell.run_until(rounds, "started");
        let remembered = "curl -sS http://remember.test/hello";
        server.close();
        let round = |n: u32| {
            world.write(&format!("project/go{n}"), "");
            let file = format!("project/round{n}");
            until_true("the round is over", || world.has(&file));
            let said = world.read(&file);
            assert_contains!(said, "once.test:80: no server");
            said.lines().map(|line| line == "hello").collect::<Vec<_>>()
        };
        assert_eq!(round(1), [false, false, true]);
        let restarted = world.asking_server();
        assert_has!(exec(&world, &restarted, remembered), "stdout": "hello\n");
        restarted.close();
        assert_eq!(world.cli(&["revoke", "--all"]).code, 0);
        assert_eq!(round(2), [false, false, false]);
    });
}

#[test]
fn the_persons_proxy_is_used_but_cannot_be_reached_or_read() {
    needs!("curl");
    in_own_network(|internet| {
        let (theirs, web) = (internet.web_server(3128), internet.web_server(80));
        let mut world = workspace_with("NETWORK: ask, ALLOWED_DOMAINS: ['*.test']", "");
        world.set("HTTP_PROXY", "http://me:sesame@127.0.0.1:3128");
        world.set("NO_PROXY", "near.test");
        let server = world.asking_server();
        let fetched = exec(
            &world,
            &server,
            "curl -sS http://{packages,near}.test/hello",
        );
        assert_has!(fetched, "stdout": "hello\nhello\n");
        assert_contains!(
            theirs.requests()[0],
            "GET http://packages.test/hello",
            "Basic bWU6c2VzYW1l"
        );
        assert!(!web.requests()[0].contains("Basic") && !internet.was_looked_up("packages"));
        let variables = exec(&world, &server, "env");
        assert!(!text(&variables["stdout"]).contains("sesame"));
        let around = exec(&world, &server, &format!("{FETCH} -x 127.0.0.1:3128"));
        assert_contains!(around["note"], "own proxy", "this command's HTTPS_PROXY");
        assert_eq!(theirs.requests().len(), 1);
        let advised = exec(&world, &server, &format!("{FETCH} -x $HTTPS_PROXY"));
        assert_has!(advised, "stdout": "hello\n");
    });
}

#[test]
fn a_sessions_proxy_serves_nobody_else() {
    needs!("curl");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        let world = workspace_with("NETWORK: ask, ALLOWED_DOMAINS: [packages.test]", "");
        let server = world.asking_server();
        let shell = session(&world, &server);
        let own = shell.run(&format!("printf %s $http_proxy >proxy; {FETCH}"));
        assert_contains!(own["stdout"], "hello");
        let proxy = world.read("project/proxy");
        let borrowing = format!("{FETCH} -x {proxy}");
        let outsider = world.run(world.command("sh").args(["-c", &borrowing]));
        assert_ne!(outsider.code, 0);
        assert_contains!(exec(&world, &server, &borrowing)["note"], "another session");
        let chained = exec(&world, &server, &format!("curl -sS {proxy}"));
        assert_contains!(chained["stdout"], "another session");
        assert_eq!(web.requests().len(), 1);
    });
}

#[test]
fn a_large_download_arrives_whole() {
    needs!("curl");
    in_own_network(|internet| {
        let (_web, content) = (internet.web_server(80), numbers(2_000_000));
        std::fs::write(internet.files().join("large"), &content).unwrap();
        let world = workspace_with("NETWORK: ask, ALLOWED_DOMAINS: [packages.test]", "");
        let server = world.server();
        for (file, way) in [("plain", ""), ("tunnel", "--proxytunnel")] {
            let command = format!("curl -sS {way} -o {file} http://packages.test/large");
            assert_has!(exec(&world, &server, &command), "exit_code": 0);
            assert!(world.read(&format!("project/{file}")) == content, "{file}");
        }
    });
}

#[test]
fn a_question_about_a_host_is_in_its_commands_trace() {
    needs!("curl");
    in_own_network(|_internet| {
        let collector = collector::Collector::start(collector::Transport::Http, false);
        let mut world = workspace();
        world.env.extend(collector.env());
        let server = world.asking_server();
        let call = server.begin("exec_once", job(&world, FETCH));
        decide(&server, "packages.test", "once");
        server.outcome(call).unwrap();
        server.close();
        let spans =
            collector.wait_for_spans(|spans| spans.iter().any(|span| span.name == "connection"));
        let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
        assert_eq!(
            named("connection").attributes["server.address"],
            "packages.test"
        );
        assert_eq!(named("confirm").trace_id, named("command").trace_id);
    });
}

/// Opens `count` connections to the proxy, sends `first` on each, and then fetches with curl.
fn fetch_behind(world: &World, server: &Server, count: usize, first: &str) -> Value {
    let script = format!(
        r#"import os, socket, subprocess
host, port = os.environ["http_proxy"][7:].split(":")
held = []
for _ in range({count}):
    held.append(socket.create_connection((host, port)))
    if first := b"{first}":
        held[-1].sendall(first)
        held[-1].recv(99)
exit(subprocess.call("{FETCH} --fail --max-time 25", shell=True))"#
    );
    world.write("project/crowd.py", &script);
    exec(world, server, "python3 crowd.py")
}

#[test]
fn idle_connections_to_the_proxy_hold_up_no_other() {
    needs!("curl", "python3");
    in_own_network(|internet| {
        internet.web_server(80);
        let world = workspace_with("NETWORK: ask, ALLOWED_DOMAINS: [packages.test]", "");
        let (server, tunnel) = (world.server(), r"CONNECT packages.test:80 HTTP/1.1\r\n\r\n");
        assert_has!(fetch_behind(&world, &server, 400, ""), "stdout": "hello\n");
        let full = fetch_behind(&world, &server, 320, tunnel);
        assert_contains!(full["stderr"], "503");
        assert_contains!(full["note"], "open fewer");
        assert_has!(fetch_behind(&world, &server, 200, tunnel), "stdout": "hello\n");
    });
}

#[test]
fn an_https_url_that_is_handed_to_the_proxy_is_fetched_only_from_a_trusted_server() {
    needs!("curl");
    in_own_network(|internet| {
        let mut world = workspace_with("NETWORK: ask, ALLOWED_DOMAINS: ['*.test']", "");
        let certificate = internet.tls_server("packages.test");
        let fetch = |world: &World, host: &str| {
            let command = format!("curl -sS --request-target https://{host}/hello http://{host}");
            world.write("project/script", &command);
            exec(world, &world.server(), "bash script")["stdout"].clone()
        };
        assert_contains!(fetch(&world, "packages.test"), "certificate");
        world.set("SSL_CERT_FILE", certificate);
        assert_eq!(fetch(&world, "packages.test"), "GET /hello HTTP/1.1");
        assert_contains!(fetch(&world, "other.test"), "certificate");
    });
}

#[test]
fn the_entry_that_a_note_names_lets_the_command_through() {
    needs!("curl");
    in_own_network(|internet| {
        internet.web_server(80);
        let public = PUBLIC.to_string();
        for (network, host) in [
            ("ask", "packages.test"),
            ("ask", "inner.test"),
            ("ask", &public),
            ("ask", "localhost"),
            ("none", "localhost"),
        ] {
            let fetch = |domains: &str| {
                let world = workspace_with(
                    &format!("NETWORK: {network}, ALLOWED_DOMAINS: [{domains}]"),
                    "",
                );
                world.write("project/script", &format!("curl -fsS http://{host}/hello"));
                exec(&world, &world.server(), "bash script")
            };
            let refused = fetch("");
            assert_contains!(refused["note"], "` to ALLOWED_DOMAINS");
            let entry = text(&refused["note"]).split('`').nth_back(1).unwrap();
            assert_has!(fetch(&format!("'{entry}'")), "stdout": "hello\n");
        }
    });
}

#[test]
fn without_a_network_the_note_says_how_to_get_one() {
    needs!("curl");
    in_own_network(|internet| {
        internet.web_server(80);
        for way in ["", "--noproxy '*'"] {
            let fetch = |network: &str| {
                let keys = format!("NETWORK: {network}, ALLOWED_DOMAINS: [packages.test]");
                let world = workspace_with(&keys, "");
                world.write("project/script", &format!("{FETCH} -f {way}"));
                exec(&world, &world.server(), "bash script")
            };
            assert_contains!(fetch("none")["note"], "set NETWORK: ask");
            assert_has!(fetch("ask"), "stdout": "hello\n");
        }
    });
}

#[test]
fn more_downloads_than_the_proxy_has_pipes_arrive_whole() {
    needs!("python3");
    in_own_network(|internet| {
        let (_web, content) = (internet.web_server(80), numbers(100_000));
        std::fs::write(internet.files().join("large"), &content).unwrap();
        let world = workspace_with("NETWORK: ask, ALLOWED_DOMAINS: [packages.test]", "");
        world.write("project/large", &content);
        let script = r#"import os, http.client
def start():
    tunnel = http.client.HTTPConnection(os.environ["http_proxy"][7:])
    tunnel.set_tunnel("packages.test", 80)
    tunnel.request("GET", "/large")
    return tunnel.sock.dup(), tunnel.getresponse()
open_at_once = [start() for _ in range(40)]
print(sum(response.read() == open("large", "rb").read() for _, response in open_at_once))"#;
        world.write("project/many.py", script);
        assert_has!(exec(&world, &world.server(), "python3 many.py"), "stdout": "40\n");
    });
}
