//! The copies of the person's settings in a project's home. Commands can edit them. Before each
//! command, a removed one is put back, and a change to its original is merged in.

use std::borrow::Cow;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::git_copies::without_git_secrets;
use super::gradle::{self, LeftOut};
use super::home::Home;
use super::links::Links;
use super::scrub::{scrubbed, with_placeholders};
use super::settings::{self, GIT, PNPM, YARN, pnpm_store};
use super::toolchains::read_settings;
use crate::git;
use crate::paths::real;
use crate::permissions::{Network, PathSet, Permissions};
use crate::text::expand_home;

/// A file's inode number, time of change and size. None if it is missing.
type Stamp = Option<(u64, i64, i64, u64)>;

fn stamp(path: &Path) -> Stamp {
    let found = path.metadata().ok()?;
    Some((found.ino(), found.ctime(), found.ctime_nsec(), found.len()))
}

#[derive(Clone)]
pub(super) struct Copied {
    /// Its path below the home.
    pub(super) name: Cow<'static, str>,
    pub(super) original: PathBuf,
    /// Whether commands cannot read the original, so that tools have to be led to the copy.
    pub(super) is_closed: bool,
    /// Of the original, and of the copy.
    stamps: [Stamp; 2],
}

/// What a command can do with a path that has no symlinks.
pub(super) trait Sight {
    fn can_read(&self, file: &Path) -> bool;
    /// Whether the person has opened it, or it lies in a folder that is in sight as a whole.
    fn is_shared(&self, file: &Path) -> bool;
}

/// npm stops without a word if it may not read its `cafile`, even where a variable names another.
fn without_closed_authorities(npmrc: &str, home: &Path, sight: &impl Sight) -> String {
    let is_closed = |line: &str| {
        line.split_once('=').is_some_and(|(key, file)| {
            let file = expand_home(file.trim().trim_matches('"').as_ref(), home);
            key.trim() == "cafile" && file.is_absolute() && !sight.can_read(&real(&file))
        })
    };
    npmrc
        .split_inclusive('\n')
        .filter(|line| !is_closed(line))
        .collect()
}

#[derive(Clone, Default)]
pub(super) struct Copies {
    pub(super) files: Vec<Copied>,
    /// Where commands see them, if the project's home is mounted.
    pub(super) places: Vec<PathBuf>,
    /// The variables that have to name a copy, and its name.
    pub(super) variables: Vec<(&'static str, &'static str)>,
    /// Whether a package tool's settings have lost a secret.
    pub(super) lack_logins: bool,
    pub(super) gradle_lacks: LeftOut,
    /// The folder of the person's init scripts for Gradle, which may gain one.
    script_folder: Option<(PathBuf, Stamp)>,
    /// The edited copies that had to give way to the person's version, until a note has said so.
    set_aside: Arc<Mutex<Vec<(String, PathBuf)>>>,
}

impl Copies {
    /// `untrusted` is where agents can write.
    pub(super) fn make(
        permissions: &Permissions,
        own: &Home,
        untrusted: &[PathBuf],
        sight: &impl Sight,
    ) -> io::Result<Self> {
        let (home, mut this) = (&permissions.home, Self::default());
        let hidden = PathSet::new(permissions.hidden.iter().map(real));
        // The symlinks to an original must not be made in the home, where its copy is.
        let mut links = Links {
            untrusted: untrusted.into(),
            ..Links::default()
        };
        let mut pips_index = None;
        for name in settings::names() {
            let (file, usual) = (settings::original(name, home), home.join(name));
            let before = stamp(&file);
            let may_be_copied = |found: &PathBuf| {
                !hidden.holds(found)
                    || (settings::is_copied_if_hidden(name) && *found == real(&usual))
            };
            let found = links.resolve_existing(&file).filter(may_be_copied);
            let text = found.as_deref().and_then(read_settings);
            let found = found.filter(|_| text.is_some());
            let (is_closed, text) = (
                found.as_deref().is_some_and(|found| !sight.can_read(found)),
                text.unwrap_or_default(),
            );
            let mut clean = match &found {
                Some(found) if GIT.contains(&name) => {
                    without_git_secrets(&text, &file, found, home)
                }
                _ if name == YARN && permissions.network == Network::Ask => {
                    with_placeholders(name, &text)
                }
                _ if name == gradle::PROPERTIES => {
                    let (kept, others) = gradle::properties(&text);
                    this.gradle_lacks
                        .properties
                        .extend(others.into_iter().filter(|_| is_closed));
                    kept
                }
                _ => scrubbed(name, &text),
            };
            this.lack_logins |= is_closed && clean != text && !GIT.contains(&name);
            if name == ".npmrc" && is_closed {
                clean = without_closed_authorities(&clean, home, sight);
            }
            let is_in_sight = || {
                let folder = real(&file.with_file_name(""));
                sight.is_shared(&folder.join(file.file_name().unwrap_or_default()))
            };
            // A harmless file is copied too, so that a tool can change its settings.
            let is_replaceable = |found: &PathBuf| {
                let is_whole = GIT.contains(&name) || clean == text;
                file == usual && is_whole && !sight.is_shared(found) && !is_in_sight()
            };
            let is_wanted = is_closed || found.as_ref().is_some_and(is_replaceable);
            let mut source = file.as_path();
            if name == PNPM && !is_in_sight() {
                // pnpm would choose another store, as it cannot link across mounts, and would then
                // refuse the person's `node_modules`.
                clean = format!("store-dir={}\n{clean}", pnpm_store(home).display());
                source = home;
            } else if !is_wanted {
                continue;
            }
            match own.put(name.as_ref(), &clean, source) {
                Ok(aside) => this
                    .unreported()
                    .extend(aside.map(|aside| (name.into(), aside))),
                Err(cause) if is_closed && name != PNPM => return Err(cause),
                // On a full disk, commands still have to start.
                Err(_) => continue,
            }
            if name.ends_with("pip.conf") && clean.replace('_', "-").contains("index-url") {
                pips_index = Some(name);
            }
            let variable = settings::variable_of(name).filter(|_| is_closed);
            this.variables
                .extend(variable.map(|variable| (variable, name)));
            this.places.push(real(home).join(name));
            this.files.push(Copied {
                name: name.into(),
                original: file,
                is_closed,
                stamps: [before, stamp(&own.folder.join(name))],
            });
        }
        // With its variable set, pip reads only that one of the person's files.
        for (_, name) in &mut this.variables {
            *name = pips_index
                .filter(|_| name.ends_with("pip.conf"))
                .unwrap_or(name);
        }
        let closed = |file: &Path| {
            let found = links.resolve_existing(file)?;
            (!hidden.holds(&found) && !sight.can_read(&found)).then_some(found)
        };
        this.add_gradles_scripts(home, own, closed)?;
        Ok(this)
    }

    /// `closed` gives the real path of an original that may be copied, and that commands cannot read.
    fn add_gradles_scripts(
        &mut self,
        home: &Path,
        own: &Home,
        mut closed: impl FnMut(&Path) -> Option<PathBuf>,
    ) -> io::Result<()> {
        if !gradle::original(gradle::FOLDER, home).is_dir() {
            return Ok(());
        }
        let folder = gradle::original(gradle::SCRIPTS, home);
        self.script_folder = Some((folder.clone(), stamp(&folder)));
        for (index, name) in gradle::scripts(home).into_iter().enumerate() {
            let original = gradle::original(&name, home);
            let before = stamp(&original);
            let Some(found) = closed(&original) else {
                continue;
            };
            if index >= gradle::MAX_SCRIPTS {
                self.gradle_lacks.scripts.push(original);
                continue;
            }
            let text = read_settings(&found).filter(|text| gradle::is_harmless_script(text));
            if text.is_none() {
                self.gradle_lacks.scripts.push(original.clone());
            }
            let text = text.as_deref().unwrap_or(gradle::NO_SCRIPT);
            let aside = own.put(name.as_ref(), text, &original)?;
            self.unreported()
                .extend(aside.map(|aside| (name.clone(), aside)));
            self.places.push(real(home).join(&name));
            self.files.push(Copied {
                stamps: [before, stamp(&own.folder.join(&name))],
                name: name.into(),
                original,
                is_closed: true,
            });
        }
        Ok(())
    }

    pub(super) fn is_current(&self, own: &Home) -> bool {
        let now = |copy: &Copied| [stamp(&copy.original), stamp(&own.folder.join(&*copy.name))];
        self.files.iter().all(|copy| now(copy) == copy.stamps)
            && (self.script_folder.iter()).all(|(folder, then)| stamp(folder) == *then)
    }

    /// Whether the person has removed a file since it was copied.
    pub(super) fn has_lost_original(&self) -> bool {
        let is_lost = |copy: &Copied| copy.stamps[0].is_some() && stamp(&copy.original).is_none();
        self.files.iter().any(is_lost)
    }

    /// The copies that have been changed or removed since they were made.
    pub(super) fn touched<'a>(&'a self, own: &'a Home) -> impl Iterator<Item = &'a str> + 'a {
        let is_touched = |copy: &&Copied| stamp(&own.folder.join(&*copy.name)) != copy.stamps[1];
        self.files.iter().filter(is_touched).map(|copy| &*copy.name)
    }

    pub(super) fn unreported(&self) -> std::sync::MutexGuard<'_, Vec<(String, PathBuf)>> {
        self.set_aside
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// The file that can stand for all of git's user configuration, if one can. `with_secrets` are
    /// the files of that which commands cannot read.
    pub(super) fn for_git(&self, home: &Path, with_secrets: &[PathBuf]) -> Option<&'static str> {
        let mut tops = git::global_files(home);
        tops.retain(|file| file.exists());
        let [top] = &tops[..] else {
            return tops.is_empty().then_some(GIT[0]);
        };
        let copy = self.files.iter().find(|copy| copy.original == *top)?;
        let name = GIT.into_iter().find(|name| copy.name == *name);
        name.filter(|_| with_secrets.iter().all(|file| *file == real(top)))
    }
}
