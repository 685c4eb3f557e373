//! Names work for programs that know nothing of proxies. Each test has a network of its own.

use crate::support::internet::*;
use crate::support::workspace::*;
use crate::support::*;

const NO_PROXY_VARIABLE: &str =
    "unset {HTTP,HTTPS,ALL}_PROXY {http,https,all}_proxy NODE_USE_ENV_PROXY";
const JAVA: &str = r#"class Get { public static void main(String[] a) throws Exception {
    new java.net.URL(a[0]).openStream().transferTo(System.out); } }"#;

/// In a script, so that the sandbox judges it and not the lists.
fn script(workspace: &Workspace, text: &str) -> &'static str {
    let text = format!("PATH=/usr/bin:/bin:$PATH; {NO_PROXY_VARIABLE}\n{text}");
    workspace.world.write("src/app/script", &text);
    "bash script"
}

fn allow(workspace: &Workspace, domains: &str) {
    let config = format!(
        "ALLOWED_DOMAINS: [{domains}]\n{}",
        include_str!("../../config.yaml")
    );
    workspace
        .world
        .write(".config/mcp-wezterm/config.yaml", &config);
}

#[test]
fn each_program_reaches_a_name_after_one_question_that_shows_it() {
    needs!("java", "node", "ssh", "psql", "python3", "curl");
    in_own_network(|internet| {
        internet.web_server(80);
        internet.greeter(22, b"SSH-2.0-hello\r\n");
        internet.greeter(5432, b"E\0\0\0\x13SFATAL\0Mhello\0\0");
        on_each_system(|workspace| {
            workspace.world.write("src/app/Get.java", JAVA);
            let server = workspace.server();
            for (program, port, command) in [
                ("java", 80, "java Get.java http://NAME/hello"),
                (
                    "node",
                    80,
                    "node -e 'fetch(`http://NAME/hello`).then(r => r.text()).then(console.log)'",
                ),
                (
                    "ssh",
                    22,
                    "ssh -v -F none NAME 2>&1 | grep 'remote software'",
                ),
                (
                    "psql",
                    5432,
                    "psql 'host=NAME sslmode=disable gssencmode=disable' 2>&1",
                ),
                (
                    "python",
                    80,
                    r#"python3 -c 'import urllib.request as r; print(r.urlopen("http://NAME/hello").read())'"#,
                ),
                ("udp", 80, "env -u RES_OPTIONS curl -sS http://NAME/hello"),
            ] {
                let name = format!("{program}.{:?}.test", workspace.system).to_lowercase();
                let command = script(workspace, &command.replace("NAME", &name));
                let call =
                    server.begin("exec_once", with(inside(command), json!({ "wait_s": 60 })));
                let question = server.question();
                assert_contains!(question["params"]["message"], &format!("{name}:{port}"));
                assert!(!internet.was_looked_up(&name));
                server.answer(&question, "once");
                let result = server.outcome(call).unwrap();
                assert!(
                    text(&result["stdout"]).contains("hello") && result.get("note").is_none(),
                    "{name}: {result}"
                );
                assert_eq!(server.unseen("elicitation/create"), 0);
            }
        });
    });
}

#[test]
fn a_name_that_is_refused_or_only_asked_for_is_never_looked_up() {
    needs!("getent", "node", "curl");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        on_each_system(|workspace| {
            let server = workspace.server();
            for name_server in ["127.0.0.1".into(), PRIVATE.to_string()] {
                internet.set_resolv_conf(&format!("nameserver {name_server}\n"));
                let ask = "getent hosts secret.test; env -u RES_OPTIONS getent hosts secret.test
                    getent ahosts secret.test | head -1; node -e 'dns.resolve4(`secret.test`, (e, a) => console.log(a[0]))'";
                let found = server.works(script(workspace, ask));
                let addresses: Vec<_> = found
                    .lines()
                    .flat_map(|line| line.split(' ').next())
                    .collect();
                assert!(
                    addresses[0].starts_with("198.1") && addresses == [addresses[0]; 4],
                    "{found}"
                );
            }
            let fetch = inside(script(workspace, "curl -sS http://secret.test/hello"));
            let refused = server.answered("exec_once", fetch, "deny").1.unwrap();
            assert_contains!(refused["note"], "secret.test:80", "the person said no");
            let record = "node -e 'dns.promises.resolveTxt(`secret.test`)'";
            assert_contains!(
                server.meets_wall(script(workspace, record)),
                "secret.test",
                "only addresses"
            );
        });
        assert!(!internet.was_looked_up("secret") && web.requests().is_empty());
    });
}

#[test]
fn a_name_is_judged_as_typed_and_its_real_address_is_judged_too() {
    needs!("curl");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        internet.set_resolv_conf("nameserver 127.0.0.1\nsearch corp.test\noptions ndots:5\n");
        on_each_system(|workspace| {
            allow(workspace, "wiki, '*.wild.test'");
            let server = workspace.server();
            let fetch = |host| script(workspace, &format!("curl -sS http://{host}/hello"));
            assert_eq!(server.works(fetch("wiki")), "hello\n");
            assert!(internet.was_looked_up("wiki.corp.test"));
            let served = web.requests().len();
            let (question, _) =
                server.answered("exec_once", inside(fetch("inner.wild.test")), "deny");
            assert_contains!(question, "inner.wild.test", &PRIVATE.to_string());
            assert_eq!(web.requests().len(), served);
            assert_contains!(
                server.inside(fetch("missing.wild.test"))["note"],
                "missing.wild.test:80",
                "cannot be reached"
            );
        });
    });
}

#[test]
fn a_name_is_reached_through_the_persons_proxy_or_around_it_as_the_note_advises() {
    needs!("curl");
    in_own_network(|internet| {
        let theirs = internet.web_server(3128);
        internet.greeter(5432, b"hello\n");
        on_each_system(|workspace| {
            allow(workspace, "'*.test'");
            workspace
                .world
                .set("ALL_PROXY", "http://me:sesame@127.0.0.1:3128");
            let (server, before) = (workspace.server(), theirs.requests().len());
            assert_eq!(
                server.works(script(workspace, "curl -sS http://far.test/hello")),
                "hello\n"
            );
            assert_contains!(
                theirs.requests()[before],
                "CONNECT far.test:80",
                "Basic bWU6c2VzYW1l"
            );
            let query = script(workspace, "cat </dev/tcp/db.test/5432");
            assert_contains!(
                server.inside(query)["note"],
                "403",
                "add db.test to NO_PROXY"
            );
            workspace.world.set("NO_PROXY", "db.test");
            assert_eq!(workspace.server().works(query), "hello\n");
        });
        assert!(!internet.was_looked_up("far"));
    });
}

#[test]
fn a_program_that_drops_the_answer_is_pointed_to_the_proxy() {
    needs!("python3", "curl");
    in_own_network(|internet| {
        internet.web_server(80);
        on_each_system(|workspace| {
            allow(workspace, "db.test");
            let server = workspace.server();
            // As musl does it: an answer counts only if it comes from port 53.
            let strict = r#"python3 -c 'from socket import *; s = socket(type=SOCK_DGRAM)
for _ in 1, 2:
    s.sendto(b"id\1\0\0\1\0\0\0\0\0\0\2db\4test\0\0\1\0\1", ("127.0.0.1", 53))
    if s.recvfrom(512)[1][1] == 53: exit()
exit(1)'"#;
            assert_contains!(
                server.meets_wall(script(workspace, strict)),
                "db.test",
                "HTTPS_PROXY"
            );
            assert_eq!(server.works("curl -sS http://db.test/hello"), "hello\n");
        });
    });
}

#[test]
fn gits_own_proxy_setting_is_honoured_and_leads_only_to_allowed_hosts() {
    in_own_network(|internet| {
        let theirs = internet.web_server(3128);
        std::fs::create_dir_all(internet.files().join("repo/info")).unwrap();
        let refs = format!("{}\trefs/heads/main\n", "a".repeat(40));
        std::fs::write(internet.files().join("repo/info/refs"), refs).unwrap();
        on_each_system(|workspace| {
            allow(workspace, "code.test");
            let list = |host| format!("git ls-remote http://{host}/repo");
            for proxy in [
                "http://me:sesame@proxy.test:3128",
                "me:sesame@localhost:3128",
            ] {
                workspace.as_person(&format!("git config --global http.proxy {proxy}"));
                let (server, before) = (workspace.server(), theirs.requests().len());
                assert_contains!(server.works(&list("code.test")), "refs/heads/main");
                assert_contains!(
                    theirs.requests()[before],
                    "GET http://code.test/repo",
                    "Basic bWU6c2VzYW1l"
                );
                assert!(
                    !server
                        .works("git config --global http.proxy")
                        .contains("sesame")
                );
                let (question, _) =
                    server.answered("exec_once", inside(&list("other.test")), "deny");
                assert_contains!(question, "other.test:80");
            }
            // What an agent can write does not choose where the keeper connects.
            workspace.as_person("git config --global include.path $PWD/settings");
            let (question, _) =
                workspace
                    .server()
                    .answered("exec_once", inside(&list("code.test")), "deny");
            assert_contains!(question, "localhost:3128");
        });
        assert!(!theirs.requests().concat().contains("other.test"));
    });
}

#[test]
fn a_datagram_to_a_name_needs_the_way_outside_that_its_note_names() {
    needs!("python3", "getent");
    in_own_network(|_| {
        let receiver = std::net::UdpSocket::bind((PUBLIC, 9000)).unwrap();
        receiver.set_nonblocking(true).unwrap();
        on_each_system(|workspace| {
            let server = workspace.server();
            let send = |port| {
                script(
                    workspace,
                    &format!(
                        r#"python3 -c 'from socket import *; socket(type=SOCK_DGRAM).sendto(b"x", ("stats.test", {port}))'"#
                    ),
                )
            };
            assert_contains!(server.meets_wall(send(5353)), "through libc");
            server.works("getent hosts stats.test");
            let note = server.meets_wall(send(9000));
            assert_contains!(note, "stats.test:9000", "`unconfined: true`");
            assert!(!note.contains("ALLOWED_DOMAINS") && receiver.recv(&mut [0; 8]).is_err());
            let outside = with(inside(send(9000)), json!({ "unconfined": true }));
            assert_has!(server.answered("exec_once", outside, "once").1.unwrap(), "exit_code": 0);
            assert_eq!(receiver.recv(&mut [0; 8]).unwrap(), 1);
        });
    });
}
