//! A registry behind TLS that wants a login, for a test in a network of its own.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::write::GzEncoder;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::internet::{PRIVATE, PUBLIC};
use super::registries::{NPM, WHEELS, publish};

/// It has a private address, as a company's registry does.
pub const HOST: &str = "inner-registry.test";
pub const OTHER_HOST: &str = "elsewhere.test";
/// Also the password of `me`.
pub const TOKEN: &str = "t0kenOfThePerson4Registry";
/// The registry redirects downloads while it has this file.
const REDIRECTS: &str = "redirects";
const PORTS: [u16; 2] = [443, 8443];

/// Has the packages of `registries` below `/npm/` and `/pypi/`, for those with the login.
/// Those of npm are in the scope `@firm` too.
/// Anybody may read below `/open/`. `…/echo` repeats the login, and `…/go?URL` redirects.
pub struct PrivateRegistry {
    /// The certificate of the authority that vouches for it, in PEM.
    pub authority: String,
    heads: Arc<Mutex<Vec<String>>>,
    files: PathBuf,
}

impl PrivateRegistry {
    pub fn start(files: &Path) -> Self {
        let npm = NPM
            .replace("http://packages.test/", &format!("https://{HOST}/npm/"))
            .replace("tar czf $name.tgz", "tar czf npm/$name.tgz")
            .replace("<$name.tgz", "<npm/$name.tgz");
        let wheels = WHEELS.replace("\"/$wheel", "\"/pypi/$wheel");
        publish(files, &[&npm, "mkdir -p pypi; cd pypi", &wheels]);

        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, "A company");
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new([HOST.into(), OTHER_HOST.into()]).unwrap();
        let chain = vec![names.signed_by(&key, &issuer).unwrap().der().clone()];
        #[allow(deprecated, reason = "ring is the only provider that is built")]
        let config = ServerConfig::builder().with_no_client_auth();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let config = Arc::new(config.with_single_cert(chain, key).unwrap());

        let heads = Arc::<Mutex<_>>::default();
        for address in PORTS
            .into_iter()
            .flat_map(|port| [(PUBLIC, port), (PRIVATE, port)])
        {
            let listener = TcpListener::bind(address).unwrap();
            let (config, heads, files) = (config.clone(), heads.clone(), PathBuf::from(files));
            spawn(move || {
                for stream in listener.incoming().flatten() {
                    stream.set_nodelay(true).unwrap();
                    let session = ServerConnection::new(config.clone()).unwrap();
                    let (heads, files) = (heads.clone(), files.clone());
                    spawn(move || serve(StreamOwned::new(session, stream), &files, &heads));
                }
            });
        }
        let authority = issuer.pem();
        Self {
            authority,
            heads,
            files: files.into(),
        }
    }

    /// From now on, archives are fetched from the other host, which wants no login.
    pub fn redirect_downloads(&self) {
        std::fs::write(self.files.join(REDIRECTS), "").unwrap();
    }

    /// The head of each request since the last call, with the headers' names in lower case.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.heads.lock().unwrap())
    }
}

pub fn has_login(head: &str) -> bool {
    let basic = format!("Basic {}", STANDARD.encode(format!("me:{TOKEN}")));
    header(head, "authorization")
        .is_some_and(|login| login == basic || login == format!("Bearer {TOKEN}"))
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn serve(stream: impl Read + Write, files: &Path, heads: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let mut head = String::new();
        for line in lines.take_while(|line| !line.is_empty()) {
            head += &match line.split_once(": ") {
                Some((name, value)) => format!("{}: {value}\n", name.to_lowercase()),
                None => format!("{line}\n"),
            };
        }
        if head.is_empty() {
            return Ok(());
        }
        let length = header(&head, "content-length").map_or(0, |length| length.parse().unwrap());
        io::copy(&mut stream.by_ref().take(length), &mut io::sink())?;
        heads.lock().unwrap().push(head.clone());
        let (status, headers, body) = answer(&head, files)?;
        let (stream, length) = (stream.get_mut(), body.len());
        write!(stream, "HTTP/1.1 {status}\r\n{headers}")?;
        match head.starts_with("HEAD ") || !head.contains("/echo") {
            true => write!(stream, "Content-Length: {length}\r\n\r\n")?,
            false => {
                write!(stream, "Transfer-Encoding: chunked\r\n\r\n")?;
                for part in body.chunks(5).chain([&[][..]]) {
                    stream.write_all(
                        &[format!("{}\r\n", part.len()).as_bytes(), part, b"\r\n"].concat(),
                    )?;
                }
                continue;
            }
        }
        if !head.starts_with("HEAD ") {
            stream.write_all(&body)?;
        }
    }
}

fn answer(head: &str, files: &Path) -> io::Result<(String, String, Vec<u8>)> {
    let url = head.split(' ').nth(1).unwrap_or_default();
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut status, mut headers) = ("200 OK".to_owned(), String::new());
    let mut body = b"{}".to_vec();
    if path.starts_with("/open/") {
        body = b"open\n".to_vec();
        if path.starts_with("/open/none") {
            status = "404 Not Found".into();
        }
    } else if let Some(file) = path.strip_prefix("/cdn/") {
        body = std::fs::read(files.join(file))?;
    } else if !has_login(head) {
        status = "401 Unauthorized".into();
    } else if (path.ends_with(".tgz") || path.ends_with(".whl")) && files.join(REDIRECTS).exists() {
        (status, headers) = (
            "302 Found".into(),
            format!("Location: https://{OTHER_HOST}/cdn{path}?signed\r\n"),
        );
    } else if path.ends_with("/go") {
        (status, headers) = ("302 Found".into(), format!("Location: {query}\r\n"));
    } else if path.ends_with("/echo") {
        status = format!("200 {TOKEN}");
        headers = format!("ETag: {TOKEN}\r\nSet-Cookie: session=other\r\nX-{TOKEN}: 1\r\n");
        body = format!(
            "{head}{TOKEN} {}\n",
            STANDARD.encode(format!("someone:{TOKEN}"))
        )
        .into();
        if query == "br" {
            headers += "Content-Encoding: br\r\n";
        }
    } else if head.starts_with("GET ") || head.starts_with("HEAD ") {
        let mut file = files.join(path.replace("@firm%2f", "").trim_start_matches('/'));
        if file.is_dir() {
            (file, headers) = (
                file.join("index.html"),
                "Content-Type: text/html\r\n".into(),
            );
        }
        match std::fs::read(file) {
            Ok(content) => body = content,
            Err(_) => status = "404 Not Found".into(),
        }
    }
    if !path.contains('.')
        && header(head, "accept-encoding").is_some_and(|all| all.contains("gzip"))
    {
        let mut packer = GzEncoder::new(Vec::new(), Default::default());
        packer.write_all(&body)?;
        (body, headers) = (packer.finish()?, headers + "Content-Encoding: gzip\r\n");
    }
    Ok((status, headers, body))
}
