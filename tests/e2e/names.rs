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
                (
                    "asyncio",
                    22,
                    r#"python3 -c 'import asyncio as a
async def get(): print(await (await a.open_connection("NAME", 22))[0].readline())
a.run(get())'"#,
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
            // An answer counts only if it comes from port 53.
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
            assert_eq!(until("it arrives", || receiver.recv(&mut [0; 8]).ok()), 1);
        });
    });
}

#[test]
fn musls_resolver_finds_a_name_as_it_was_typed() {
    needs!("musl-gcc");
    in_own_network(|internet| {
        internet.greeter(22, b"hello\n");
        on_each_system(|workspace| {
            let program = include_str!("../data/guard/look_up.c");
            workspace.world.write("src/app/a.c", program);
            workspace.as_person("musl-gcc -static a.c");
            allow(workspace, "db.test");
            let server = workspace.server();
            for settings in [
                "nameserver 127.0.0.1\n".into(),
                format!("nameserver {PRIVATE}\nnameserver 127.0.0.1\n"),
                "nameserver 2001:db8::53\nnameserver 127.0.0.1\n".into(),
                "nameserver 127.0.0.1\nsearch cluster.test\noptions ndots:5\n".into(),
            ] {
                internet.set_resolv_conf(&settings);
                assert_eq!(server.works("./a.out db.test"), "hello\n", "{settings}");
            }
        });
    });
}

#[test]
fn other_records_are_looked_up_once_the_note_is_followed() {
    needs!("node", "dig");
    in_own_network(|internet| {
        on_each_system(|workspace| {
            let host = format!("{:?}.test", workspace.system).to_lowercase();
            let records = script(workspace, &format!(
                "set -e; node -e 'dns.promises.resolveSrv(`_mongodb._tcp.{host}`).then(([a]) => console.log(a.name, a.port))'
                dig +short TXT {host}; dig +short +tcp SRV _db._tcp.{host}"
            ));
            let note = workspace.server().meets_wall(records);
            assert_contains!(note, &format!("add `{host}` to ALLOWED_DOMAINS"));
            assert!(!internet.was_looked_up(&host));
            allow(workspace, &format!("{host}, wiki"));
            let server = workspace.server();
            assert_eq!(
                server.works(records),
                "node.test 27017\n\"hello\"\n0 0 27017 node.test.\n"
            );
            let others = format!("dig +short TXT secret.{host} TXT _secret.wiki");
            assert_eq!(server.inside(script(workspace, &others))["stdout"], "");
        });
        assert!(!internet.was_looked_up("secret"));
    });
}

#[test]
fn an_ipv6_host_is_reached_once_the_program_does_not_insist_on_ipv6() {
    needs!("curl", "wget", "python3");
    in_own_network(|internet| {
        internet.ipv6_greeter(80, b"HTTP/1.0 200 OK\r\n\r\nhello\n");
        internet.web_server(80);
        on_each_system(|workspace| {
            allow(workspace, "six.test, both.test");
            let server = workspace.server();
            let result = server.inside(script(
                workspace,
                "python3 -c 'from socket import *; getaddrinfo(\"six.test\", 80, AF_INET6)'",
            ));
            assert_contains!(result["note"], "six.test", "IPv6 only", "use IPv4");
            for fetch in [
                "curl -fsS -6",
                "curl -s -6",
                "curl --noproxy '*' -sS -6",
                "wget -O- -6",
                "wget --no-proxy -O- -6",
            ] {
                let command = format!("{fetch} http://both.test/hello");
                workspace.world.write("src/app/fetch", &command);
                // A script that prints nothing leaves no sign.
                let in_script = (fetch != "curl -s -6").then_some("sh fetch");
                for command in in_script.into_iter().chain([&*command]) {
                    assert_contains!(server.meets_wall(command), "IPv6 only", "leaving out `-6`");
                }
                assert_eq!(server.works(&command.replace(" -6", "")), "hello\n");
            }
            assert_eq!(
                server.inside("curl -sS http://localhost:9/").get("note"),
                None
            );
            assert_eq!(
                server.works(script(workspace, "curl -sS http://six.test/")),
                "hello\n"
            );
        });
    });
}

#[test]
fn an_event_loop_goes_on_while_the_person_is_asked() {
    needs!("node");
    // It reaches an allowed host while the first connection waits, and then reports on that one.
    let program = "const net = require('net'), [host, port] = process.argv.slice(2);
        const first = net.connect(+port, host, () => console.log('connected'));
        first.on('data', said => process.stdout.write(said)).on('error', e => console.log(e.syscall, e.code));
        first.on('lookup', () => setImmediate(second));
        if (net.isIP(host)) setImmediate(second);
        function second() { require('http').get('http://free.test/hello', reply => reply.resume()); }";
    in_own_network(|internet| {
        let web = internet.web_server(80);
        internet.greeter(22, b"hello\n");
        on_each_system(|workspace| {
            allow(workspace, "free.test");
            workspace.world.write("src/app/two.js", program);
            let server = workspace.server();
            for (target, answer, said) in [
                ("asked.test 22", "once", "connected\nhello\n"),
                ("203.0.113.7 22", "once", "connected\nhello\n"),
                ("refused.test 22", "deny", "connect ECONNRESET\n"),
                ("closed.test 23", "once", "connect ECONNRESET\n"),
            ] {
                let served = web.requests().len();
                let command = script(workspace, &format!("node two.js {target}; false"));
                let call = server.begin("exec_once", inside(command));
                let question = server.question();
                until_true("the other host is reached", || {
                    web.requests().len() > served
                });
                server.answer(&question, answer);
                let result = server.outcome(call).unwrap();
                assert_eq!(result["stdout"], said, "{result}");
                match target {
                    "refused.test 22" => assert_contains!(result["note"], "the person said no"),
                    "closed.test 23" => assert_contains!(result["note"], "Connection refused"),
                    _ => assert_eq!(result.get("note"), None),
                }
            }
        });
        assert!(!internet.was_looked_up("refused"));
    });
}

#[test]
fn a_waiting_connection_is_in_progress_and_its_port_is_not_joined_to_a_later_server() {
    needs!("python3");
    let program = "import errno, select, socket, sys
def begin():
    link = socket.socket(); link.setblocking(False)
    print(*(errno.errorcode[link.connect_ex(('db.test', 22))] for _ in 'ab'))
    return link
closed, kept = begin(), begin()
address = closed.getsockname(); closed.close()
server = socket.create_server(address)
print(select.select([], [kept], [], 0)[1]); open('waits', 'w')
select.select([kept], [], [])
print(kept.recv(9), select.select([server], [], [], 0.2)[0])";
    in_own_network(|internet| {
        internet.greeter(22, b"hello");
        on_each_system(|workspace| {
            workspace.world.write("src/app/two.py", program);
            let server = workspace.server();
            let call = server.begin("exec_once", inside("python3 two.py"));
            let question = server.question();
            until_true("it waits", || workspace.project.join("waits").exists());
            server.answer(&question, "once");
            let said = "EINPROGRESS EALREADY\nEINPROGRESS EALREADY\n[]\nb'hello' []\n";
            assert_has!(server.outcome(call).unwrap(), "stdout": said);
        });
    });
}

#[test]
fn a_record_of_a_name_without_a_domain_is_looked_up_outside_the_walls() {
    needs!("dig");
    in_own_network(|internet| {
        on_system(System::ThisKernel, |workspace| {
            let command = script(workspace, "dig +short TXT wiki | grep hello");
            let server = workspace.server();
            let note = server.meets_wall(command);
            assert!(!note.contains("to ALLOWED_DOMAINS") && !internet.was_looked_up("wiki"));
            assert_has!(crate::advice::following(&server, command, &note), "stdout": "\"hello\"\n");
        });
    });
}
