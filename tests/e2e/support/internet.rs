//! A network that holds nothing but the test's own servers.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpListener, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::TempDir;

use super::find;
use super::process::in_namespaces;

/// From a range that is kept for documentation.
pub const PUBLIC: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 7);
pub const PRIVATE: Ipv4Addr = Ipv4Addr::new(10, 9, 8, 7);

pub const PUBLIC_V6: &str = "2001:db8::7";

type Log = Arc<Mutex<Vec<String>>>;

/// `intranet.test` is [`PRIVATE`] by /etc/hosts. The name server answers [`PRIVATE`] for names that
/// start with `inner`, no address for those that start with `missing`, and [`PUBLIC`] for all others.
/// Those that start with `six` have only [`PUBLIC_V6`], and those below `cluster.test` have none.
/// Every name has an SRV record for `node.test:27017`, and a TXT record.
pub struct Internet {
    folder: TempDir,
    look_ups: Log,
}

/// Runs the calling test again in a network of its own.
pub fn in_own_network(test: impl FnOnce(&Internet)) {
    needs!("ip");
    in_namespaces(&["--net"], || test(&Internet::set_up()));
}

pub(super) fn run(program: &str, arguments: &[&str]) {
    let mut command = Command::new(find(program).unwrap());
    assert!(command.args(arguments).status().unwrap().success());
}

impl Internet {
    fn set_up() -> Self {
        run("ip", &["link", "set", "lo", "up"]);
        for address in [PUBLIC, PRIVATE] {
            run("ip", &["address", "add", &address.to_string(), "dev", "lo"]);
        }
        let folder = TempDir::new().unwrap();
        let hosts = format!("127.0.0.1 localhost\n{PRIVATE} intranet.test\n");
        for (name, content) in [
            ("hosts", &*hosts),
            ("resolv.conf", "nameserver 127.0.0.1\n"),
            ("nsswitch.conf", "hosts: files dns\n"),
        ] {
            let file = folder.path().join(name);
            fs::write(&file, content).unwrap();
            let (file, target) = (file.to_str().unwrap(), format!("/etc/{name}"));
            run("mount", &["--bind", file, &target]);
        }
        fs::write(folder.path().join("hello"), "hello\n").unwrap();
        let (socket, look_ups) = (UdpSocket::bind("127.0.0.1:53").unwrap(), Log::default());
        for socket in [socket, UdpSocket::bind((PRIVATE, 53)).unwrap()] {
            let log = Arc::clone(&look_ups);
            spawn(move || serve_names(&socket, &log));
        }
        Self { folder, look_ups }
    }

    /// What the web servers serve. It has a file `hello`.
    pub fn files(&self) -> &Path {
        self.folder.path()
    }

    /// The name server is at 127.0.0.1 and at [`PRIVATE`].
    pub fn set_resolv_conf(&self, content: &str) {
        fs::write(self.files().join("resolv.conf"), content).unwrap();
    }

    /// Sends `greeting` to each connection, and reads until the client closes.
    pub fn greeter(&self, port: u16, greeting: &'static [u8]) {
        Self::greet(TcpListener::bind((PUBLIC, port)).unwrap(), greeting);
    }

    /// The same at [`PUBLIC_V6`].
    pub fn ipv6_greeter(&self, port: u16, greeting: &'static [u8]) {
        run("ip", &["address", "add", PUBLIC_V6, "dev", "lo", "nodad"]);
        Self::greet(TcpListener::bind((PUBLIC_V6, port)).unwrap(), greeting);
    }

    fn greet(listener: TcpListener, greeting: &'static [u8]) {
        spawn(move || {
            for mut stream in listener.incoming().flatten() {
                spawn(move || {
                    stream.write_all(greeting)?;
                    stream.shutdown(Shutdown::Write)?;
                    io::copy(&mut stream, &mut io::sink())
                });
            }
        });
    }

    /// On port 443. It answers with the request's first line. Returns the file of its certificate.
    pub fn tls_server(&self, name: &str) -> PathBuf {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        let file = self.files().join("certificate.pem");
        fs::write(&file, made.cert.pem()).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "ring is the only provider that is built")]
        let config = ServerConfig::builder().with_no_client_auth();
        let config = Arc::new(
            config
                .with_single_cert(vec![made.cert.der().clone()], key)
                .unwrap(),
        );
        let listener = TcpListener::bind((PUBLIC, 443)).unwrap();
        spawn(move || {
            for stream in listener.incoming().flatten() {
                let session = ServerConnection::new(Arc::clone(&config)).unwrap();
                let mut stream = StreamOwned::new(session, stream);
                let first = BufReader::new(&mut stream).lines().next();
                if let Some(Ok(line)) = first {
                    let length = line.len();
                    let _ = write!(
                        stream,
                        "HTTP/1.0 200 OK\r\nContent-Length: {length}\r\n\r\n{line}"
                    );
                }
            }
        });
        file
    }

    pub fn was_looked_up(&self, name: &str) -> bool {
        let look_ups = self.look_ups.lock().unwrap();
        look_ups.iter().any(|seen| seen.contains(name))
    }

    /// On every address. It also takes whole URLs and `CONNECT`, and so can play a proxy. Its
    /// tunnels lead back to itself, and only those to ports 80 and 443 are allowed.
    pub fn web_server(&self, port: u16) -> WebServer {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).unwrap();
        let (heads, files) = (Log::default(), PathBuf::from(self.files()));
        let log = Arc::clone(&heads);
        spawn(move || {
            for stream in listener.incoming().flatten() {
                let (files, log) = (files.clone(), Arc::clone(&log));
                spawn(move || serve_file(stream, &files, &log));
            }
        });
        WebServer(heads)
    }
}

pub struct WebServer(Log);

impl WebServer {
    /// The head of each request so far. A connection without one counts as empty.
    pub fn requests(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

fn serve_file(mut stream: TcpStream, files: &Path, log: &Log) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let head = head.join("\n");
    log.lock().unwrap().push(head.clone());
    let url = head.split(' ').nth(1).unwrap_or_default();
    if head.starts_with("CONNECT ") {
        if !url.ends_with(":80") && !url.ends_with(":443") {
            return stream.write_all(b"HTTP/1.0 403 Forbidden\r\nContent-Length: 0\r\n\r\n");
        }
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n")?;
        return serve_file(stream, files, log);
    }
    let url: hyper::Uri = url.parse().map_err(io::Error::other)?;
    let (mut path, mut kind) = (files.join(url.path().trim_start_matches('/')), "");
    if path.is_dir() {
        (path, kind) = (path.join("index.html"), "Content-Type: text/html\r\n");
    }
    let Ok(mut file) = fs::File::open(path) else {
        return stream.write_all(b"HTTP/1.0 404 Not Found\r\nContent-Length: 0\r\n\r\n");
    };
    let length = file.metadata()?.len();
    stream.write_all(
        format!("HTTP/1.0 200 OK\r\n{kind}Content-Length: {length}\r\n\r\n").as_bytes(),
    )?;
    io::copy(&mut file, &mut stream).map(drop)
}

fn serve_names(socket: &UdpSocket, log: &Log) {
    const HEADER_BYTES: usize = 12;

    let mut query = [0; 512];
    while let Ok((_, from)) = socket.recv_from(&mut query) {
        let (mut at, mut labels) = (HEADER_BYTES, Vec::new());
        while let length @ 1.. = usize::from(query[at]) {
            labels.push(String::from_utf8_lossy(&query[at + 1..][..length]));
            at += 1 + length;
        }
        let name = labels.join(".");
        let (kind, is_six) = (query[at + 2], name.starts_with("six"));
        let data = match kind {
            _ if name.starts_with("missing") || name.ends_with(".cluster.test") => None,
            1 if name.starts_with("inner") => Some(PRIVATE.octets().to_vec()),
            1 if !is_six => Some(PUBLIC.octets().to_vec()),
            16 => Some(b"\x05hello".to_vec()),
            28 if is_six => Some(PUBLIC_V6.parse::<Ipv6Addr>().unwrap().octets().to_vec()),
            33 => Some(b"\0\0\0\0\x69\x89\x04node\x04test\0".to_vec()),
            _ => None,
        };
        let mut reply = query[..at + 5].to_vec();
        // A response without error, to one question, with one answer or none.
        let flags_and_counts = [0x81, 0x80, 0, 1, 0, data.is_some().into(), 0, 0, 0, 0];
        reply[2..HEADER_BYTES].copy_from_slice(&flags_and_counts);
        if let Some(data) = data {
            // The question's name and type, class IN, not to be cached.
            reply.extend([0xc0, 12, 0, kind, 0, 1, 0, 0, 0, 0, 0, data.len() as u8]);
            reply.extend(data);
        }
        log.lock().unwrap().push(name);
        socket.send_to(&reply, from).unwrap();
    }
}
