//! The network, with the test in the places of the guard and the keeper. Only loopback is connected to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::thread::{JoinHandle, scope};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::getpid;

use super::*;
use crate::permissions::{Connection, HostSet};
use crate::sandbox::refusals::Refusal;
use crate::sandbox::{Lookups, Neighbour};
use crate::sandbox::{Notice, Questions, Ruling, Want};

const TIME_LIMIT: Duration = Duration::from_secs(20);

struct Lab {
    network: Network,
    questions: Arc<Questions>,
    refusals: Refusals,
}

struct NothingStored;

impl Lookups for NothingStored {
    fn is_granted(&self, _: &Connection) -> bool {
        false
    }

    fn neighbour(&self, _: rustix::process::Pid) -> Option<Neighbour> {
        None
    }
}

impl Lab {
    fn new(domains: &[&str], variables: &[(&str, &str)]) -> Self {
        let refusals = Refusals::default();
        let questions = Arc::new(Questions::new(refusals.clone()).unwrap());
        let rules = NetworkRules {
            questions: Arc::clone(&questions),
            asks: true,
            allowed_domains: HostSet(domains.iter().map(ToString::to_string).collect()),
            lookups: Arc::new(NothingStored),
            git_proxies: Box::new(Vec::new),
        };
        let variables = variables.iter().map(|&(n, v)| (n.into(), v.into()));
        Self {
            network: Network::behind(Upstream::new(variables), rules, refusals.clone()).unwrap(),
            refusals,
            questions,
        }
    }

    /// Whether the connection would go to that very address. Nothing is connected.
    fn allows(&self, to: &str) -> bool {
        let any = self.questions.as_fd();
        let to = addresses::canonical(to.parse().unwrap());
        let connect = |real| {
            if real == to {
                Ok(())
            } else {
                Err(Errno::ACCESS.into())
            }
        };
        self.network.connect(getpid(), any, to, &connect).is_ok()
    }

    fn to_proxy(&self) -> TcpStream {
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        let to = self.network.proxy.address();
        let connect = |to| Ok(rustix::net::connect(&socket, &to)?);
        self.network
            .connect(getpid(), socket.as_fd(), to, &connect)
            .unwrap();
        socket.into()
    }

    fn fetch(&self, request_line: &str) -> String {
        let head = format!("{request_line} HTTP/1.1\r\nHost: other\r\nConnection: close\r\n\r\n");
        exchange(self.to_proxy(), &head)
    }

    fn notices(&self) -> Vec<Notice> {
        let questions = &self.questions;
        let bell = [(questions.as_fd(), PollFlags::IN)];
        crate::sys::wait(&bell, Some(Instant::now() + TIME_LIMIT)).unwrap();
        questions.take_notices()
    }

    /// Whether `to` is allowed after a question that is dealt with by `then`.
    fn asked(&self, to: &str, then: impl FnOnce(&Questions, u64)) -> bool {
        scope(|threads| {
            let waiting = threads.spawn(|| self.allows(to));
            let notices = self.notices();
            let Some(Notice::Asked { id, .. }) = notices.last() else {
                self.questions.set_server(false);
                panic!("no question among {notices:?}");
            };
            then(&self.questions, *id);
            waiting.join().unwrap()
        })
    }
}

fn exchange(mut stream: TcpStream, request: &str) -> String {
    stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    let mut response = String::new();
    let _ =
        (stream.write_all(request.as_bytes())).and_then(|()| stream.read_to_string(&mut response));
    response
}

/// Answers one request with `response`, and returns the request's head.
fn server(response: &'static str) -> (u16, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    limit_waiting(&listener);
    let serve = move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        stream.write_all(response.as_bytes()).unwrap();
        head.join("\n")
    };
    (port, std::thread::spawn(serve))
}

fn limit_waiting(listener: &TcpListener) {
    use rustix::net::sockopt::{Timeout, set_socket_timeout};
    set_socket_timeout(listener, Timeout::Recv, Some(TIME_LIMIT)).unwrap();
}

const HELLO: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";

#[test]
fn localhost_opens_loopback_but_for_name_servers_and_proxies() {
    let (lab, other) = (
        Lab::new(
            &["localhost"],
            &[("https_proxy", "http://u:p@localhost:3128")],
        ),
        Lab::new(&[], &[]),
    );
    for free in ["127.0.0.1:80", "[::1]:5432", "0.0.0.0:3000"] {
        assert!(lab.allows(free), "{free}");
    }
    let others_proxy = other.network.proxy.address().to_string();
    let closed = ["127.0.0.53:53", "[::ffff:127.0.0.1]:53", "0.0.0.0:3128"];
    for to in closed.into_iter().chain([&*others_proxy]) {
        assert!(!lab.allows(to), "{to}");
        assert_eq!(
            lab.network.allows_datagram(to.parse().unwrap(), false),
            Some(false),
            "{to}"
        );
    }
    assert!(
        matches!(&lab.refusals.take()[0], Refusal::Other { what, .. } if what == "a name look-up")
    );
    let (port, served) = server(HELLO);
    let url = format!("http://127.0.0.1:{port}");
    let behind = Lab::new(&[], &[("HTTP_PROXY", &url)]);
    assert!((behind.fetch(&format!("GET http://localhost:{port}/"))).contains(" 403 "));
    assert!((lab.fetch(&format!("GET http://localhost:{port}/a?b"))).ends_with("hello"));
    let head = served.join().unwrap();
    assert_eq!(head, format!("GET /a?b HTTP/1.1\nHost: localhost:{port}"));
}

#[test]
fn the_proxy_serves_only_what_its_keeper_let_in() {
    let lab = Lab::new(&[], &[]);
    assert!(lab.fetch("GET /").contains(" 400 "));
    let stranger = TcpStream::connect(lab.network.proxy.address()).unwrap();
    let request = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
    assert_eq!(exchange(stranger, request), "");
}

#[test]
fn a_request_that_names_no_plain_host_and_port_is_turned_away() {
    let lab = Lab::new(&[], &[]);
    for line in [
        "CONNECT localhost",
        "GET ftp://localhost:1/",
        "GET http://localhost:99999/",
        "GET http://a$b.test/",
    ] {
        assert!(lab.fetch(line).contains(" 400 "), "{line}");
    }
}

#[test]
fn the_persons_proxy_is_gone_through_with_credentials_that_the_command_does_not_get() {
    for (line, response, seen) in [
        ("GET http://a.test/x", HELLO, "GET http://a.test/x "),
        (
            "CONNECT A.test.:443",
            "HTTP/1.1 200 OK\r\n\r\nhello",
            "CONNECT a.test:443 ",
        ),
    ] {
        let (port, served) = server(response);
        let url = format!("http://me:secret@127.0.0.1:{port}");
        let names = ["HTTP_PROXY", "https_proxy", "npm_config_proxy"];
        let lab = Lab::new(&["a.test"], &names.map(|name| (name, &*url)));
        let refused = lab.fetch("GET http://b.test/");
        assert!(refused.contains("b.test:80: no server"), "{refused}");
        let request = format!("{line} HTTP/1.1\r\n\r\n");
        let mut stream = lab.to_proxy();
        stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut parts = BufReader::new(stream).split(b'o').map(Result::unwrap);
        assert!(parts.any(|part| part.ends_with(b"\r\n\r\nhell")));
        let head = served.join().unwrap();
        assert!(head.starts_with(seen) && head.contains("Basic bWU6c2VjcmV0"));
        let ours = format!("http://{}", lab.network.proxy.address());
        for name in names {
            assert!((lab.network.variables()).contains(&(name.into(), ours.clone())));
        }
    }
}

#[test]
fn answers_last_as_long_as_they_say() {
    let lab = Lab::new(&[], &[]);
    let questions = &lab.questions;
    let [once, no, always] = [1, 2, 3].map(|port| format!("192.0.2.1:{port}"));
    assert!(!lab.allows(&once), "there is no server yet");
    questions.set_server(true);
    assert!(lab.asked(&once, |q, id| q.answer(id, Ruling::Once)));
    assert!(!lab.asked(&no, |q, id| q.answer(id, Ruling::No("no".into()))));
    assert!(lab.asked(&always, |q, id| q.answer(id, Ruling::Granted)));
    assert!(lab.allows(&always));
    questions.set_server(false);
    lab.refusals.take();
    assert!(lab.allows(&once) && !lab.allows(&no) && !lab.allows(&always));
    assert!(
        matches!(&lab.refusals.take()[0], Refusal::Network { to, why, .. } if *to == no && why == "no")
    );
    questions.end_command();
    assert!(!lab.allows(&once));
    questions.set_server(true);
    assert!(lab.asked(&no, |q, id| q.answer(id, Ruling::Once)));
}

#[test]
fn an_open_question_fails_when_its_command_or_its_server_goes() {
    let lab = Lab::new(&[], &[]);
    lab.questions.set_server(true);
    assert!(!lab.asked("192.0.2.1:1", |q, _| q.end_command()));
    assert!(matches!(lab.notices()[..], [Notice::Withdrawn { .. }]));
    assert!(!lab.asked("192.0.2.1:1", |q, _| q.set_server(false)));
    assert_eq!(lab.refusals.take().len(), 2);
}

#[test]
fn a_wildcard_does_not_cover_a_private_address() {
    let lab = Lab::new(&["*", "10.1.*", "10.2.0.1:80"], &[]);
    for to in ["192.0.2.1:80", "10.1.0.1:80", "10.2.0.1:80"] {
        assert!(lab.allows(to), "{to}");
    }
    for to in ["10.2.0.1:81", "[::ffff:10.3.0.1]:80", "[fd00::1]:80"] {
        assert!(!lab.allows(to), "{to}");
    }
    assert_eq!(
        lab.network
            .allows_datagram("192.0.2.1:80".parse().unwrap(), false),
        Some(false)
    );
    lab.questions.set_server(true);
    scope(|threads| {
        threads.spawn(|| lab.allows("[::ffff:10.3.0.1]:80"));
        let notices = lab.notices();
        lab.questions.end_command();
        let expected = Connection {
            program: None,
            host: "10.3.0.1".into(),
            port: 80,
            private_address: "10.3.0.1".parse().ok(),
        };
        assert!(
            matches!(&notices[..], [Notice::Asked { want: Want::Connection(to), .. }] if *to == expected)
        );
    });
}

#[test]
fn the_hosts_file_is_read_as_libc_reads_it() {
    let file = "10.0.0.1 a B # c\n# 10.0.0.2 b\n::ffff:10.0.0.3\tb\nbad b";
    let expected = ["10.0.0.1", "10.0.0.3"].map(|a| a.parse::<IpAddr>().unwrap());
    assert_eq!(addresses::listed(file, "b"), expected);
    assert!(addresses::listed(file, "c").is_empty());
}

#[test]
fn headers_that_connection_names_go_no_further_and_a_half_close_gets_its_reply() {
    let lab = Lab::new(&["localhost"], &[]);
    let (port, served) = server(
        "HTTP/1.1 200 OK\r\nConnection: X-Back\r\nX-Back: 1\r\nContent-Length: 5\r\n\r\nhello",
    );
    let mut stream = lab.to_proxy();
    let headers = "Connection: x-one , X-Two\r\nX-One: 1\r\nX-Two: 2\r\nX-Kept: 3";
    write!(
        stream,
        "GET http://localhost:{port}/ HTTP/1.1\r\n{headers}\r\n\r\n"
    )
    .unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let response = exchange(stream, "");
    assert!(
        response.ends_with("hello") && !response.contains("X-Back"),
        "{response}"
    );
    let head = served.join().unwrap();
    assert!(
        head.contains("X-Kept") && !head.contains("X-One") && !head.contains("X-Two"),
        "{head}"
    );
}

#[test]
fn a_dead_address_of_a_name_is_passed_over() {
    for flags in [SocketFlags::empty(), SocketFlags::NONBLOCK] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let alive = listener.local_addr().unwrap();
        let new =
            |flags| socket_with(AddressFamily::INET, SocketType::STREAM, flags, None).unwrap();
        // Bound and not listening, so that it refuses and nothing else can take its port.
        let dead = new(SocketFlags::empty());
        rustix::net::bind(&dead, &SocketAddr::new(alive.ip(), 0)).unwrap();
        let refusing = rustix::net::getsockname(&dead).unwrap().try_into().unwrap();
        let socket = new(flags);
        let connect = |to| Ok(rustix::net::connect(&socket, &to)?);
        assert!(direct::connect(socket.as_fd(), &[refusing, alive], &connect).is_some());
        limit_waiting(&listener);
        let (_, from) = listener.accept().unwrap();
        assert_eq!(from, TcpStream::from(socket).local_addr().unwrap());
    }
}

#[test]
fn the_resolver_answers_only_its_own_commands() {
    let lab = Lab::new(&[], &[]);
    let stub = lab.network.resolver_for("127.0.0.1:53".parse().unwrap());
    let stub = stub.unwrap().unwrap();
    let [stranger, own] = [(); 2].map(|()| std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    lab.network.note_own(own.as_fd());
    for socket in [&stranger, &own] {
        let query = b"id\x01\0\0\x01\0\0\0\0\0\0\x01a\0\0\x01\0\x01";
        socket.send_to(query, stub).unwrap();
    }
    own.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    own.recv(&mut [0; 64]).unwrap();
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.recv(&mut [0; 64]).is_err());
}
