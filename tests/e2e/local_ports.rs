//! A port of this machine is behind a wall too, unless it is the project's own.

use std::net::{TcpStream, UdpSocket};

use crate::support::internet::*;
use crate::support::workspace::*;
use crate::support::*;

/// Serves the project's files until the session ends.
fn serve(server: &Server, port: u16) {
    let command = format!("/usr/bin/python3 -u -m http.server {port}");
    server
        .start(json!({ "profile": "workspace" }))
        .run_until(&command, "Serving");
}

#[test]
fn the_persons_own_port_asks_and_names_the_program() {
    needs!("curl");
    in_own_network(|internet| {
        let database = internet.web_server(9200);
        on_each_system(|workspace| {
            let (server, before) = (workspace.server(), database.requests().len());
            for url in [
                "127.0.0.1:9200",
                "0.0.0.0:9200",
                "127.9.9.9:9200",
                "--noproxy '' localhost:9200",
            ] {
                let (question, outcome) = server.answered(
                    "exec_once",
                    inside(&format!("curl -sf -X DELETE {url}/index")),
                    "deny",
                );
                assert_contains!(question, "localhost:9200", "Program");
                assert_ne!(outcome.unwrap()["exit_code"], 0);
            }
            assert_eq!(database.requests().len(), before);
            let hello = "curl -s localhost:9200/hello";
            assert_has!(server.answered("exec_once", inside(hello), "remember").1.unwrap(), "stdout": "hello\n");
            assert_eq!(workspace.server().works(hello), "hello\n");
        });
    });
}

#[test]
fn the_projects_own_ports_are_free_and_another_agents_are_not() {
    needs!("curl");
    in_own_network(|_| {
        on_each_system(|workspace| {
            let server = workspace.server();
            serve(&server, 5173);
            assert_eq!(server.works("curl -s localhost:5173/README"), "app\n");
            assert_has!(server.exec("curl -s localhost:5173/README"), "stdout": "app\n");
            TcpStream::connect("127.0.0.1:5173").unwrap();
            let closed = server.inside("curl -sS localhost:5174");
            assert!(
                closed["exit_code"] == 7 && closed.get("note").is_none(),
                "{closed}"
            );

            let other = workspace.server_in(&workspace.other_project("other"));
            let (question, outcome) =
                other.answered("exec_once", inside("curl -s localhost:5173/README"), "deny");
            // Each server is in a `bwrap` of its own there, and cannot look into the other's.
            let is_named = workspace.system != System::NoUserNamespaces;
            assert_contains!(
                question,
                if is_named {
                    "python3, in session"
                } else {
                    "a program of user"
                }
            );
            assert_has!(outcome.unwrap(), "stdout": "");
        });
    });
}

#[test]
fn localhost_among_the_allowed_domains_opens_every_port() {
    needs!("curl");
    in_own_network(|internet| {
        internet.web_server(9200);
        on_system(System::ThisKernel, |workspace| {
            let config = format!(
                "ALLOWED_DOMAINS: [localhost]\n{}",
                include_str!("../../config.yaml")
            );
            workspace
                .world
                .write(".config/mcp-wezterm/config.yaml", &config);
            assert_eq!(
                workspace.server().works("curl -s 127.0.0.1:9200/hello"),
                "hello\n"
            );
        });
    });
}

#[test]
fn a_datagram_asks_unless_it_goes_to_the_projects_own_socket() {
    in_own_network(|_| {
        let persons = UdpSocket::bind("127.0.0.1:11211").unwrap();
        persons.set_nonblocking(true).unwrap();
        on_each_system(|workspace| {
            let server = workspace.server();
            let python = |code: &str| {
                format!(
                    "/usr/bin/python3 -c \"from socket import *; a, b = (socket(type=SOCK_DGRAM) for _ in 'ab'); {code}\""
                )
            };
            let round_trip = "a.bind(('127.0.0.1', 0)); b.sendto(b'x', a.getsockname()); a.sendto(b'y', a.recvfrom(1)[1]); print(b.recv(1))";
            assert_eq!(server.works(&python(round_trip)), "b'y'\n");
            for send in ["a.sendto(b'x', to)", "a.connect(to); a.send(b'x')"] {
                let send = inside(&python(&format!("to = '127.0.0.1', 11211; {send}")));
                let (question, outcome) = server.answered("exec_once", send.clone(), "deny");
                assert_contains!(question, "localhost:11211");
                assert_contains!(outcome.unwrap()["stderr"], "PermissionError");
                assert!(persons.recv(&mut [0; 16]).is_err());
                assert_has!(server.answered("exec_once", send, "once").1.unwrap(), "exit_code": 0);
                assert_eq!(until("it arrives", || persons.recv(&mut [0; 16]).ok()), 1);
            }
        });
        assert!(persons.recv(&mut [0; 16]).is_err());
    });
}

/// The first text between backticks after `before`.
fn advised(note: &Value, before: &str) -> String {
    let (_, rest) = text(note)
        .split_once(before)
        .unwrap_or_else(|| panic!("{note}"));
    rest.split('`').nth(1).unwrap().into()
}

const BIND: &str =
    "/usr/bin/python3 -c 'import socket, sys; socket.create_server((\"\", int(sys.argv[1])))'";

#[test]
fn the_note_names_the_projects_own_listener_and_its_advice_frees_the_port() {
    needs!("lsof", "ss", "fuser");
    in_own_network(|_| {
        on_each_system(|workspace| {
            let server = workspace.server();
            serve(&server, 5173);
            let taken = server.inside(&format!("{BIND} 5173"));
            assert_contains!(
                taken["note"],
                "port 5173",
                "(python3)",
                "this project's session"
            );
            let kill = advised(&taken["note"], "To free it");
            for command in ["lsof -ti:5173", "ss -ltnp", "fuser 5173/tcp"] {
                assert_eq!(advised(&server.inside(command)["note"], "port 5173"), kill);
            }
            assert_eq!(server.inside("lsof -ti:5174").get("note"), None);
            server.works(&kill);
            until_true("the port is free", || {
                TcpStream::connect("127.0.0.1:5173").is_err()
            });
            server.works(&format!("{BIND} 5173"));
        });
    });
}

#[test]
fn a_port_of_the_persons_is_not_offered_for_killing() {
    in_own_network(|internet| {
        internet.web_server(9200);
        on_each_system(|workspace| {
            let server = workspace.server();
            let taken = server.inside(&format!("{BIND} 9200"));
            assert_contains!(
                taken["note"],
                "port 9200",
                "outside this project",
                "another port"
            );
            assert!(!text(&taken["note"]).contains("kill"));
            server.works(&format!("{BIND} 9201"));
            server.works(&format!("{BIND} 9200 2>/dev/null || {BIND} 9201"));
        });
    });
}

#[test]
fn a_program_that_only_asks_for_its_route_is_not_told_to_leave_the_walls() {
    needs!("python3");
    in_own_network(|_| {
        on_each_system(|workspace| {
            let server = workspace.server();
            let connect = |call| {
                format!(
                    "python3 -c \"import socket; socket.socket(type=socket.SOCK_DGRAM).{call}(('{}', 443))\"",
                    crate::support::internet::PUBLIC
                )
            };
            server.works(&connect("connect_ex"));
            let failed = server.inside(&format!("{} && false", connect("connect_ex")));
            assert!(
                failed["exit_code"] == 1 && failed.get("note").is_none(),
                "{failed}"
            );
            assert_contains!(server.meets_wall(&connect("connect")), "UDP does not leave");
        });
    });
}
