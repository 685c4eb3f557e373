//! The authorities that tools trust inside the walls, and those that the keeper trusts outside.
//!
//! Most tools take one file in the place of their own list. So each gets a file with what it has
//! trusted before, and the proxy's authority after that.
//!
//! `NODE_EXTRA_CA_CERTS`, `SSL_CERT_FILE` and `PIP_CERT` name such files. So do `CURL_CA_BUNDLE`,
//! `REQUESTS_CA_BUNDLE`, npm's `cafile` and `ca`, and Yarn's `httpsCaFilePath`, if the person has set them.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_native_certs::load_certs_from_paths;

use super::login::Kind;
use super::sources::{Found, Sources};

/// Where distributions have all of the system's authorities in one file.
const SYSTEM_FILES: &str = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \
    /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem";
const NODE: &str = "NODE_EXTRA_CA_CERTS";
const NPM: &str = "npm_config_cafile";
const OPENSSL: &str = "SSL_CERT_FILE";
const CURL: &str = "CURL_CA_BUNDLE";
const REQUESTS: &str = "REQUESTS_CA_BUNDLE";
const PIP: &str = "PIP_CERT";
const VARIABLES: [&str; 6] = [NODE, OPENSSL, CURL, REQUESTS, PIP, "SSL_CERT_DIR"];
const MAX_FILE_BYTES: u64 = 4 << 20;
/// A newer file may be one that another keeper has yet to lock.
const MIN_STALE_AGE: Duration = Duration::from_secs(60);
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

fn system_file() -> Option<PathBuf> {
    let mut files = SYSTEM_FILES.split_whitespace().map(PathBuf::from);
    files.find(|file| file.is_file())
}

/// The system's authorities and the person's own: files, and folders of them.
pub(super) fn named_files(sources: &Sources, found: &Found) -> impl Iterator<Item = PathBuf> {
    let values = VARIABLES.iter().filter_map(|name| sources.variable(name));
    let settings = found.authority_files.iter().map(|(_, file)| file.clone());
    values
        .flat_map(std::env::split_paths)
        .chain(settings)
        .chain(system_file())
}

pub(super) fn roots(paths: &[PathBuf], more: &str) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for path in paths {
        let (file, folder) = (path.is_file(), path.is_dir());
        let loaded = load_certs_from_paths(file.then_some(path), folder.then_some(path));
        roots.add_parsable_certificates(loaded.certs);
    }
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(more.as_bytes()).flatten());
    roots.into()
}

/// Nothing else is copied, since such a file may also hold a key.
fn certificates_in(text: &str) -> String {
    let mut all = String::with_capacity(text.len());
    for start in memchr::memmem::find_iter(text.as_bytes(), BEGIN) {
        let rest = &text[start + BEGIN.len()..];
        let (content, after) = rest.split_at(memchr::memchr(b'-', rest.as_bytes()).unwrap_or(0));
        if after.starts_with(END) {
            all.extend([BEGIN, content, END, "\n"]);
        }
    }
    all
}

fn text_of(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    // Agents may have put a pipe there.
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(file)?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Each variable to set, and the file that has been trusted in its place so far.
fn wanted(sources: &Sources, found: &Found) -> Vec<(&'static str, Option<PathBuf>)> {
    let own = |name: &str| {
        let mut settings = found.authority_files.iter();
        let setting = || Some(settings.find(|(known, _)| *known == name)?.1.clone());
        (sources.variable(name).map(PathBuf::from)).or_else(setting)
    };
    let has = |is_npm| (found.logins.iter()).any(|login| (login.kind == Kind::Npm) == is_npm);
    let mut all = vec![
        (OPENSSL, own(OPENSSL).or_else(system_file)),
        (CURL, own(CURL)),
    ];
    if has(false) {
        let pips = own(PIP)
            .or(own(REQUESTS))
            .or(own(CURL))
            .or_else(system_file);
        all.extend([(REQUESTS, own(REQUESTS)), (PIP, pips)]);
    }
    // With nothing to add to, a tool has to keep its own list.
    all.retain(|(_, file)| file.is_some());
    if has(true) {
        let settings = found
            .authority_files
            .iter()
            .filter(|(name, _)| *name != PIP);
        all.extend(settings.map(|(name, file)| (*name, Some(file.clone()))));
        all.push((NODE, own(NODE)));
        if own(NPM).is_none() && !found.npm_authorities.is_empty() {
            all.push((NPM, None));
        }
    }
    all
}

/// The files last as long as this does. They are locked, so that those of a killed keeper can be told.
#[derive(Default)]
pub(super) struct Bundles {
    files: Vec<(PathBuf, File)>,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Bundles {
    pub(super) fn write(
        folder: &Path,
        sources: &Sources,
        found: &Found,
        authority: &str,
    ) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        remove_stale(folder);
        let (mut this, mut written) = (Self::default(), Vec::new());
        for (name, earlier) in wanted(sources, found) {
            let inline = (name == NPM && earlier.is_none()).then_some(&*found.npm_authorities);
            let content = (earlier, inline);
            let index = written.iter().position(|known| *known == content);
            if index.is_none() {
                let text = content.0.as_deref().and_then(|file| text_of(file).ok());
                let text = certificates_in(text.as_deref().or(inline).unwrap_or_default());
                this.add_file(folder, &(text + authority))?;
                written.push(content);
            }
            let (path, _) = &this.files[index.unwrap_or(written.len() - 1)];
            this.variables.push((name, path.clone()));
        }
        Ok(this)
    }

    fn add_file(&mut self, folder: &Path, text: &str) -> io::Result<()> {
        let path = folder.join(format!("{}.pem", crate::random::word(12)));
        let mut file = File::create_new(&path)?;
        // Where there are no locks, no file is found to be stale either.
        let _ = file.try_lock_shared();
        let outcome = file.write_all(text.as_bytes());
        self.files.push((path, file));
        outcome
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (String, OsString)> {
        self.variables.iter().flat_map(|(name, file)| {
            // npm takes either spelling, and the person may have set the other.
            let other = (*name == NPM).then(|| name.to_ascii_uppercase());
            (other.into_iter().chain([(*name).into()])).map(|name| (name, file.clone().into()))
        })
    }
}

impl Drop for Bundles {
    fn drop(&mut self) {
        for (path, _) in &self.files {
            let _ = fs::remove_file(path);
        }
    }
}

fn remove_stale(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if age().is_some_and(|age| age > MIN_STALE_AGE)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
