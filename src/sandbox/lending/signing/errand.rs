//! One request of a stand-in's, and what each kind of key needs to answer it.

use std::fs::{self};
use std::io;
use std::os::fd::AsFd;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::failure::{Failure, is_locked, lacks_key};
use super::object::is_commit_or_tag;
use super::settings::{LISTING, Named, Settings};
use crate::environment::is_agents_file;
use crate::git::{common_git_folder, own_git_folder};
use crate::paths::{is_below, real};
use crate::permissions::{KeyKind, Lending};
use crate::sandbox::lending::channel::Channel;
use crate::sandbox::lending::lender::Lender;
use crate::sandbox::lending::outside::{Finished, Outside};
use crate::sandbox::want::Loan;
use crate::sys::{create_private_folder, memory_file};
use crate::text::{expand_home, inert};

/// Long enough to touch a hardware key, or to answer a dialog on the desktop.
pub(super) const SIGNING_TIME: Duration = Duration::from_secs(60);
/// For all that needs no person.
pub(super) const READING_TIME: Duration = Duration::from_secs(15);

pub(super) struct Errand<'a> {
    pub(super) lender: &'a Lender,
    pub(super) channel: &'a Channel,
}

/// A folder that no command can reach. It is removed on a drop.
pub(super) struct Scratch(pub(super) PathBuf);

impl<'a> Errand<'a> {
    pub(super) fn home(&self) -> &Path {
        &self.lender.permissions.home
    }

    /// Whether no agent can choose what `file` holds or leads to.
    pub(super) fn is_persons(&self, file: &Path) -> bool {
        let projects = real(&self.lender.permissions.state.projects);
        let is_writable = |part: &Path| {
            let part = real(part);
            is_below(&part, &self.lender.writable) || part.starts_with(&projects)
        };
        file.is_absolute()
            && !file.ancestors().any(is_writable)
            && !is_agents_file(&file.to_string_lossy())
    }

    /// The same for a path that a command gives, which also has to mean what it seems to.
    pub(super) fn is_plainly_persons(&self, file: &Path) -> bool {
        !file.components().any(|part| part == Component::ParentDir)
            && !["/proc", "/dev", "/sys"]
                .iter()
                .any(|top| file.starts_with(top))
            && self.is_persons(file)
    }

    /// git itself reads them, since the conditions of includes decide which key and program hold.
    pub(super) fn settings(&self) -> Result<Settings, Failure> {
        let root = self
            .lender
            .permissions
            .project
            .as_ref()
            .map(|one| &one.root);
        let folder = root.map(|root| own_git_folder(root).unwrap_or_else(|| root.join(".git")));
        // The repository's may include a file that git is kept from.
        (self.settings_with(folder)).or_else(|_| self.settings_with(None))
    }

    fn settings_with(&self, git_folder: Option<PathBuf>) -> Result<Settings, Failure> {
        const NONE_IS_SET: i32 = 1;
        let mut git = self.program("git")?;
        git.command.args(LISTING).env_remove("GIT_DIR");
        if let Some(folder) = git_folder {
            git.command
                .env("GIT_DIR", &folder)
                .env("GIT_WORK_TREE", "/");
            git.own_folders = vec![common_git_folder(&folder), folder];
        }
        let listed = git.run(READING_TIME)?;
        if listed.code != 0 && listed.code != NONE_IS_SET {
            return Err(failed("git config", listed));
        }
        let listing = String::from_utf8_lossy(&listed.stdout);
        Ok(Settings::parse(&listing, self.home(), |file| {
            self.is_persons(file)
        }))
    }

    pub(super) fn program(&self, name: &str) -> Result<Outside<'a>, Failure> {
        let path = expand_home(name.as_ref(), self.home());
        if path.is_absolute() && !self.is_persons(&path) {
            return Err(Failure::AgentsProgram(inert(name)));
        }
        let mut program = Outside::new(self.lender, &path.to_string_lossy())?;
        program.caller = Some(self.channel.0.as_fd());
        // A pinentry would draw over whatever runs on that terminal.
        program.command.env_remove("GPG_TTY");
        Ok(program)
    }

    /// The same, with `input` to read and the files in `scratch` to use.
    pub(super) fn program_with(
        &self,
        name: &str,
        input: &[u8],
        scratch: &Scratch,
    ) -> Result<Outside<'a>, Failure> {
        let mut program = self.program(name)?;
        program.input = Some(memory_file(input)?.into());
        program.own_folders = vec![scratch.0.clone()];
        Ok(program)
    }

    pub(super) fn scratch(&self) -> io::Result<Scratch> {
        let grants = &self.lender.permissions.state.grants;
        let folder = grants.join("signing").join(crate::random::word(16));
        create_private_folder(&folder)?;
        Ok(Scratch(folder))
    }

    /// Every signature passes here first. It blocks while the person is asked.
    pub(super) fn borrow(
        &self,
        kind: KeyKind,
        key: &str,
        named: Named,
        object: &[u8],
    ) -> Result<(), Failure> {
        if !is_commit_or_tag(object) {
            return Err(Failure::NotAnObject);
        }
        let remark = match named {
            Named::ByPerson | Named::NoneIs => None,
            Named::ByRepository => {
                Some("The repository's settings name this key, not your global ones")
            }
            Named::AnotherIs => Some("This is NOT the key that your git configuration names"),
        };
        let details = [Some(key), remark].into_iter().flatten().map(Into::into);
        let loan = Loan {
            lending: Lending::Sign {
                kind,
                key: key.into(),
            },
            details: details.collect(),
        };
        self.lender.lend(&loan).map_err(Failure::Refused)
    }
}

impl Scratch {
    pub(super) fn write(&self, name: &str, content: &[u8]) -> io::Result<PathBuf> {
        let file = self.0.join(name);
        fs::write(&file, content).map(|()| file)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub(super) fn failed(program: &str, ended: Finished) -> Failure {
    let why = ended.kept_from.unwrap_or(match ended.code {
        0 => "it gave no signature".into(),
        code => format!("it exited with {code}"),
    });
    Failure::Program(inert(program), why)
}

/// `way` is the command that unlocks `key`.
pub(super) fn not_signed(program: &str, ended: Finished, key: &str, way: &str) -> Failure {
    if ended.kept_from.is_none() && is_locked(&ended.stderr) {
        Failure::Locked {
            key: inert(key),
            way: inert(way),
        }
    } else if ended.kept_from.is_none() && lacks_key(&ended.stderr) {
        Failure::NoKey(inert(program), inert(key))
    } else {
        failed(program, ended)
    }
}
