//! A git host at `code.test`: a real sshd, and `git http-backend` behind TLS.

use std::collections::HashMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{JoinHandle, spawn};

use base64::Engine;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::internet::{Internet, run};
use super::workspace::Workspace;
use super::{Owned, find, until_true};

pub const HOST: &str = "code.test";
/// The password of `person` over https. It has no shape by which masking would know it.
pub const PASSWORD: &str = "plum-walnut-otter";
/// Its own, so that other servers can have port 443 of the public address.
const ADDRESS: &str = "203.0.113.22";
const AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// Over ssh, `git@code.test:NAME` and the alias `work:NAME` take a key that only the person's ssh agent
/// has. `https://code.test/NAME` takes [`PASSWORD`], which no settings hold yet. Names that start with
/// `public` can be fetched without it, and `moved/NAME` redirects to `elsewhere.test`. `echo` repeats
/// the login in its refusal. Git LFS can download the files in `lfs` in its folder.
pub struct Forge {
    /// Holds the bare repositories.
    pub folder: PathBuf,
    web: Arc<Web>,
    listener: Option<JoinHandle<()>>,
    _programs: [Owned; 2],
}

struct Web {
    folder: PathBuf,
    requests: Mutex<Vec<String>>,
    is_stopped: AtomicBool,
}

impl Forge {
    /// Call it before the workspace's server starts. It needs `sshd`, `ssh` and `ssh-agent`.
    pub fn start(internet: &Internet, workspace: &mut Workspace) -> Self {
        let folder = workspace.world.outside("forge");
        fs::create_dir(&folder).unwrap();
        run("ip", &["address", "replace", ADDRESS, "dev", "lo"]);
        let hosts = internet.files().join("hosts");
        let known = fs::read_to_string(&hosts).unwrap();
        fs::write(hosts, format!("{known}{ADDRESS} {HOST}\n")).unwrap();
        let programs = start_ssh(internet, workspace, &folder);
        let web = Arc::new(Web {
            folder: folder.clone(),
            requests: Mutex::default(),
            is_stopped: AtomicBool::new(false),
        });
        Self {
            listener: Some(start_web(internet, Arc::clone(&web))),
            web,
            folder,
            _programs: programs,
        }
    }

    /// Makes the repository `name`, with the project's branch `main`.
    pub fn host(&self, workspace: &Workspace, name: &str) {
        let path = self.folder.join(name);
        workspace.as_person(&format!(
            "git clone -q --bare --no-local . {}",
            path.display()
        ));
    }

    /// Runs shell text in a teammate's fresh clone of `name`.
    pub fn as_teammate(&self, workspace: &Workspace, name: &str, script: &str) -> String {
        let folder = self.folder.display();
        workspace.as_person(&format!(
            "set -e; cd {folder}; rm -rf teammate; git clone -q {name} teammate; cd teammate; {script}"
        ))
    }

    /// What `git WORDS` prints in the repository `name`.
    pub fn git(&self, workspace: &Workspace, name: &str, words: &str) -> String {
        workspace.as_person(&format!("git -C {}/{name} {words}", self.folder.display()))
    }

    /// The first line of each https request so far, with ` as person` after those that logged in.
    pub fn requests(&self) -> Vec<String> {
        self.web.requests.lock().unwrap().clone()
    }

    pub fn ssh_connections(&self) -> usize {
        let log = fs::read_to_string(self.folder.join("sshd.log")).unwrap();
        log.matches("Connection from").count()
    }
}

impl Drop for Forge {
    fn drop(&mut self) {
        self.web.is_stopped.store(true, Ordering::Relaxed);
        if TcpStream::connect((ADDRESS, 443)).is_ok() {
            self.listener.take().map(JoinHandle::join);
        }
    }
}

/// In this test's mount namespace only.
fn replace_system_file(internet: &Internet, file: &str, content: &str) {
    let copy = internet.files().join(Path::new(file).file_name().unwrap());
    let is_mounted = copy.exists();
    fs::write(&copy, content).unwrap();
    if !is_mounted {
        run("mount", &["--bind", copy.to_str().unwrap(), file]);
    }
}

fn start_ssh(internet: &Internet, workspace: &mut Workspace, folder: &Path) -> [Owned; 2] {
    let (at, socket) = (folder.display(), workspace.world.outside("agent.sock"));
    workspace.world.set("SSH_AUTH_SOCK", &socket);
    workspace.as_person("true");
    // ssh takes the home folder from here, and not from `HOME`.
    let (person, home) = (folder.metadata().unwrap(), workspace.world.home.display());
    let ids = format!("{}:{}", person.uid(), person.gid());
    let users = format!(
        "person:*:{ids}::{home}:/bin/sh\ngit:*:{ids}::{at}:/bin/sh\nroot:*:0:0::/root:/bin/sh\nsshd:*:101:101::/run/sshd:/bin/false\n"
    );
    replace_system_file(internet, "/etc/passwd", &users);
    let agent = Owned::spawn(
        workspace
            .command("ssh-agent")
            .arg("-Da")
            .arg(&socket)
            .stdout(std::process::Stdio::null()),
    );
    until_true("the ssh agent listens", || {
        UnixStream::connect(&socket).is_ok()
    });
    workspace.as_person(&format!(
        r#"set -e; rm ~/.ssh/id_ed25519; cd {at}
        for key in host_key key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        ssh-add -q key; rm key
        echo "{HOST} $(cat host_key.pub)" >~/.ssh/known_hosts
        printf 'Host work\n HostName {HOST}\n User git\n ControlMaster auto\n ControlPath ~/.ssh/%%r\n' >~/.ssh/config"#
    ));
    // sshd insists on this folder when it runs as root.
    let _ = fs::create_dir("/run/sshd");
    let settings = format!(
        "ListenAddress {ADDRESS}:22\nListenAddress {ADDRESS}:2222\nHostKey {at}/host_key\nAuthorizedKeysFile {at}/key.pub\n\
         PidFile none\nStrictModes no\nUsePAM no\nAcceptEnv GIT_PROTOCOL\nLogLevel VERBOSE\n"
    );
    let (file, log) = (folder.join("sshd_config"), folder.join("sshd.log"));
    fs::write(&file, settings).unwrap();
    let mut sshd = workspace.world.command(find("sshd").unwrap());
    let sshd = Owned::spawn(sshd.arg("-Df").arg(file).arg("-E").arg(&log));
    until_true("sshd listens", || {
        fs::read_to_string(&log).is_ok_and(|log| log.matches("listening on").count() == 2)
    });
    [agent, sshd]
}

fn start_web(internet: &Internet, web: Arc<Web>) -> JoinHandle<()> {
    let made = rcgen::generate_simple_self_signed([HOST.to_owned()]).unwrap();
    replace_system_file(internet, AUTHORITIES, &made.cert.pem());
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key);
    let (config, listener) = (
        Arc::new(config.unwrap()),
        TcpListener::bind((ADDRESS, 443)).unwrap(),
    );
    spawn(move || {
        let streams = listener.incoming().flatten();
        for stream in streams.take_while(|_| !web.is_stopped.load(Ordering::Relaxed)) {
            let (session, web) = (
                ServerConnection::new(Arc::clone(&config)).unwrap(),
                Arc::clone(&web),
            );
            spawn(move || {
                let mut stream = BufReader::new(StreamOwned::new(session, stream));
                let answer = web.answer(&mut stream)?;
                stream.get_mut().write_all(&answer)?;
                stream.get_mut().conn.send_close_notify();
                stream.get_mut().flush()
            });
        }
    })
}

fn line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    from.read_line(&mut line).map(|_| line.trim_end().into())
}

fn response(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status}\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

impl Web {
    fn answer(&self, client: &mut impl BufRead) -> io::Result<Vec<u8>> {
        let (first, mut headers) = (line(client)?, HashMap::new());
        while let Some((name, value)) = line(client)?.split_once(": ") {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
        let header = |name: &str| headers.get(name).map_or("", String::as_str);
        let mut body = tempfile::tempfile()?;
        io::copy(
            &mut client.take(header("content-length").parse().unwrap_or(0)),
            &mut body,
        )?;
        while header("transfer-encoding") == "chunked"
            && let Ok(length @ 1..) = u64::from_str_radix(&line(client)?, 16)
        {
            io::copy(&mut client.take(length), &mut body)?;
            line(client)?;
        }
        body.rewind()?;

        let login = base64::engine::general_purpose::STANDARD.encode(format!("person:{PASSWORD}"));
        let is_person = header("authorization") == format!("Basic {login}");
        let who = if is_person { " as person" } else { "" };
        self.requests.lock().unwrap().push(format!("{first}{who}"));
        let (method, rest) = first.split_once(' ').unwrap_or_default();
        let url = rest.split(' ').next().unwrap_or_default();
        if let Some(rest) = url.strip_prefix("/moved") {
            return Ok(response(
                "301 Moved",
                &format!("Location: https://elsewhere.test{rest}\r\n"),
                b"",
            ));
        }
        let is_public = url.starts_with("/public") && !url.contains("git-receive-pack");
        if !is_person && !is_public {
            return Ok(response(
                "401 Unauthorized",
                "WWW-Authenticate: Basic realm=\"code\"\r\n",
                b"",
            ));
        }
        if url.starts_with("/echo") {
            let text = format!("No access for {PASSWORD} ({login})\n");
            return Ok(response(
                "403 Forbidden",
                "Content-Type: text/plain\r\n",
                text.as_bytes(),
            ));
        }
        if url.ends_with("/info/lfs/objects/batch") {
            let mut batch: serde_json::Value = serde_json::from_reader(body)?;
            for object in batch["objects"].as_array_mut().unwrap() {
                let href = format!("https://{HOST}/lfs/{}", object["oid"].as_str().unwrap());
                object["actions"] = serde_json::json!({ "download": { "href": href } });
            }
            return Ok(response(
                "200 OK",
                "Content-Type: application/vnd.git-lfs+json\r\n",
                batch.to_string().as_bytes(),
            ));
        }
        if url.starts_with("/lfs/") {
            return Ok(response(
                "200 OK",
                "",
                &fs::read(self.folder.join(&url[1..]))?,
            ));
        }
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let (owner, mut backend) = (self.folder.metadata()?, Command::new(find("git").unwrap()));
        backend
            .arg("http-backend")
            .env_clear()
            .uid(owner.uid())
            .gid(owner.gid());
        backend
            .current_dir(&self.folder)
            .env("GIT_PROJECT_ROOT", &self.folder)
            .envs([
                ("PATH", "/usr/bin:/bin"),
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "person"),
                ("REQUEST_METHOD", method),
                ("PATH_INFO", path),
                ("QUERY_STRING", query),
                ("CONTENT_TYPE", header("content-type")),
                ("HTTP_CONTENT_ENCODING", header("content-encoding")),
                ("HTTP_GIT_PROTOCOL", header("git-protocol")),
            ]);
        let printed = backend.stdin(body).output()?.stdout;
        let end = memchr::memmem::find(&printed, b"\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
        let head = String::from_utf8_lossy(&printed[..end + 2]);
        let status = head.lines().find_map(|line| line.strip_prefix("Status: "));
        Ok(response(
            status.unwrap_or("200 OK"),
            &head,
            &printed[end + 4..],
        ))
    }
}
