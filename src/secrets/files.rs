//! Reads the secrets of one file.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::folders::{Folders, Stamp, is_env_name};
use super::known::Secret;
use super::names::is_among;
use super::values::looks_random;
use super::variables::{self, Origin};
use super::{dotenv, git_settings};
use crate::git;
use crate::sys::link_to;

/// Of a longer file, only this much is read.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A file with one of these in its name shows others what to fill in.
const TEMPLATES: &str = "example sample template dist defaults";

/// A `.env*` file, or else one of git's configuration files.
pub(super) struct SecretsFile {
    stamp: Stamp,
    /// The index that said whether git tracks the file, if that mattered.
    index: Option<(PathBuf, Stamp)>,
    /// The file that was read, without symlinks.
    pub(super) real: PathBuf,
    pub(super) secrets: Vec<Secret>,
    /// The values of a template. A `.env` that still has one of them has no secret there.
    pub(super) placeholders: Vec<String>,
    /// Further configuration files.
    pub(super) includes: Vec<PathBuf>,
}

impl SecretsFile {
    pub(super) fn read(path: &Path, home: &Path) -> Self {
        let stamp = Stamp::of(path);
        let (real, text) = read_text(path).unwrap_or_default();
        let mut this = Self {
            stamp,
            index: None,
            real,
            secrets: Vec::new(),
            placeholders: Vec::new(),
            includes: Vec::new(),
        };
        if path.file_name().is_some_and(is_env_name) {
            this.take_variables(path, &text);
        } else {
            for setting in git::parse_settings(&text) {
                this.secrets.extend(git_settings::secrets_of(&setting));
                this.includes.extend(setting.included_file(path, home));
            }
        }
        this
    }

    pub(super) fn is_current(&self, path: &Path) -> bool {
        let mut index = self.index.iter();
        self.stamp.is_same(Stamp::of(path))
            && index.all(|(index, stamp)| stamp.is_same(Stamp::of(index)))
    }

    fn take_variables(&mut self, path: &Path, text: &str) {
        for (name, value) in dotenv::parse(text) {
            let secrets = variables::secrets_of(name, &value, Origin::Given);
            self.secrets.extend(secrets);
        }
        if is_template(path) {
            let placeholders = (self.secrets).extract_if(.., |one| !looks_random(&one.value));
            self.placeholders = placeholders.map(|one| one.value).collect();
        }
        // What is committed is no secret, and an agent has to be able to edit it.
        if !self.secrets.is_empty()
            && let Some(index) = git::Index::around(&self.real)
        {
            self.index = Some((index.file(), Stamp::of(&index.file())));
            if index.tracks(&self.real) {
                self.secrets.clear();
            }
        }
    }
}

fn is_template(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (name.split(['.', '-', '_'])).any(|part| is_among(TEMPLATES, part))
}

/// The real paths of the `.env` files that may hold secrets, in each group of folders and in the
/// topmost `room` folders below it.
pub(crate) fn private_env_files(groups: &[&[PathBuf]], room: usize) -> Vec<PathBuf> {
    let mut folders = Folders::default();
    let all = groups
        .iter()
        .flat_map(|roots| folders.files_below_all(roots, room));
    let private = |path: PathBuf| {
        // Only git's includes need the home folder.
        let file = SecretsFile::read(&path, Path::new(""));
        // Toolchains have settings of their own with such names as `go.env`.
        let is_dotted = path.file_name()?.as_encoded_bytes().starts_with(b".env");
        let is_private = (is_dotted && !is_template(&path)) || !file.secrets.is_empty();
        (is_private && file.real.is_file()).then_some(file.real)
    };
    all.filter_map(private).collect()
}

/// Where `path` really is, and its text. A named pipe is not opened, since its writer would take
/// this for the program that it waits for.
fn read_text(path: &Path) -> Option<(PathBuf, String)> {
    let mut options = File::options();
    let handle = options.read(true).custom_flags(libc::O_PATH).open(path);
    let handle = handle
        .ok()
        .filter(|it| it.metadata().is_ok_and(|m| m.is_file()))?;
    let own = PathBuf::from(link_to(&handle));
    let (file, mut bytes) = (File::open(&own).ok()?, Vec::new());
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    Some((own.read_link().ok()?, text))
}
