//! Judges the files that decide what git runs in a repository: its configuration, and the files that
//! say where that is. They are known by their names and by what lies around them, so no list is kept.

use std::io;
use std::os::unix::ffi::OsStrExt;

use std::path::{Component, Path, PathBuf};

use super::git::{GitRules, user_settings};
use super::git_reading::{read_control, read_up_to};
use super::git_remotes::FormerRemotes;
use crate::git::{self, Branch, Concern, Facts, Setting, Settings};
use crate::paths::{is_below, real};
use crate::text::expand_home;

/// git reads the `config` of a folder that has both, whatever the folder's name.
pub(super) const SIGNS: [&str; 2] = ["objects", "refs"];
/// The folders in a git folder that hold further ones.
pub(super) const INNER_FOLDERS: [&str; 2] = ["modules", "worktrees"];

const MAX_PACKED_REFS_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Config,
    /// A `.git` file, or a `commondir`.
    Pointer,
}

impl Role {
    /// What a file named as `path` would be, going by that alone.
    pub(super) fn by_name(path: &Path) -> Option<Self> {
        match path.file_name()?.as_bytes() {
            b"config" | b"config.worktree" => Some(Self::Config),
            b".git" | b"commondir" => Some(Self::Pointer),
            _ => None,
        }
    }

    /// `folder` leads to the folder that holds it, which may still have another path.
    pub(super) fn of(path: &Path, folder: &Path) -> Option<Self> {
        let has = |sign: &&str| folder.join(sign).symlink_metadata().is_ok();
        Self::by_name(path).filter(|_| {
            !path.ends_with("config") || path.ends_with(".git/config") || SIGNS.iter().all(has)
        })
    }
}

/// What is known of the repository's branches.
#[derive(Clone, Copy)]
pub(super) enum Branches<'a> {
    /// The running command has made the refs at these paths.
    Made(&'a [PathBuf]),
    All(Branch),
}

/// All its paths are those on the disk.
pub(super) struct Inspector {
    /// The projects' folders, in which every such file is judged.
    pub(super) watched: Vec<PathBuf>,
    /// The projects' own git folders, which stay in place and hold only what was judged or is the person's.
    pub(super) own: Vec<PathBuf>,
    /// Where agents can write.
    pub(super) writable: Vec<PathBuf>,
    pub(super) home: PathBuf,
    /// None for an undo, which only brings back what was there.
    pub(super) former: Option<FormerRemotes>,
}

impl Inspector {
    pub(super) fn new(
        rules: &GitRules,
        writable: &[PathBuf],
        home: &Path,
        on_disk: impl Fn(&Path) -> PathBuf,
    ) -> Self {
        let others = rules.others.iter().map(|root| root.join(".git"));
        Self {
            watched: rules.folders().map(&on_disk).collect(),
            own: others
                .chain([rules.common.clone()])
                .map(|it| on_disk(&it))
                .collect(),
            writable: writable.iter().map(|it| on_disk(it)).collect(),
            home: home.into(),
            former: None,
        }
    }

    /// What needs a yes if the file at `path` goes from `old` to `new`.
    pub(super) fn change(
        &self,
        path: &Path,
        (old, new): (&[u8], &[u8]),
        branches: Branches<'_>,
    ) -> io::Result<Vec<Concern>> {
        match Role::by_name(path) {
            _ if old == new => Ok(Vec::new()),
            Some(Role::Pointer) => self.pointer(path, new),
            _ => {
                let mut all = self.config(path, (old, new), branches)?;
                if let Some(former) = &self.former {
                    let moved = former.in_config(path, old, new)?;
                    all.retain(|it| {
                        !moved
                            .iter()
                            .any(|other| other.key == it.key && other.new == it.new)
                    });
                    all.extend(moved);
                }
                Ok(all)
            }
        }
    }

    /// The same for all of a file that git has not read at `path` so far.
    pub(super) fn whole(&self, path: &Path, content: &[u8]) -> io::Result<Vec<Concern>> {
        self.change(path, (b"", content), Branches::All(Branch::New))
    }

    fn config(
        &self,
        path: &Path,
        (old, new): (&[u8], &[u8]),
        branches: Branches<'_>,
    ) -> io::Result<Vec<Concern>> {
        let folder = path.parent().unwrap_or(path);
        let [old, new] = [old, new].map(|it| git::parse_settings(&String::from_utf8_lossy(it)));
        let common = git::common_git_folder(folder);
        let included = |it: &Setting| it.included_file(path, &self.home);
        let mut files: Vec<_> = old.iter().filter_map(included).collect();
        files.extend((!path.ends_with("config")).then(|| common.join("config")));
        let user = user_settings(&self.home).map_err(io::Error::other)?;
        let others = Settings::read(files, &self.home).map_err(io::Error::other)?;
        let around: Vec<_> = user.all().chain(others.all()).cloned().collect();
        let facts = Repository {
            inspector: self,
            folder,
            common,
            branches,
        };
        Ok(git::concerns(&old, &new, &around, &facts))
    }

    fn pointer(&self, path: &Path, content: &[u8]) -> io::Result<Vec<Concern>> {
        let folder = path.parent().unwrap_or(path);
        let text = String::from_utf8_lossy(content);
        let text = text.trim_end_matches(['\n', '\r']);
        let named = match path.ends_with(".git") {
            true => text.strip_prefix("gitdir: "),
            false => Some(text).filter(|it| !it.is_empty()),
        };
        // git takes anything else for damage.
        let Some(named) = named else {
            return Ok(Vec::new());
        };
        // Hooks are known by what lies beside them, and a common folder needs no `HEAD`.
        let is_usual = |target: &PathBuf| {
            path.ends_with(".git") || folder.parent() == Some(&target.join("worktrees"))
        };
        match plainly_joined(folder, named)
            .filter(|it| is_usual(it) && self.stays_judged(folder, it))
        {
            Some(target) => {
                let mut all = match is_below(&target, &self.own) {
                    true => Vec::new(),
                    false => self.standing(&target)?,
                };
                if let Some(former) = &self.former {
                    all.extend(former.in_pointer(path, &target)?);
                }
                Ok(all)
            }
            None => Ok(vec![Concern {
                key: "the folder with its configuration and hooks".into(),
                old: Vec::new(),
                new: vec![named.into()],
            }]),
        }
    }

    /// Whether no later symlink can take the place of `target`, to which a file in `folder` leads.
    /// A folder above that file cannot be replaced without moving it, and then it is judged again.
    fn stays_judged(&self, folder: &Path, target: &Path) -> bool {
        let is_in = |git: &Path| {
            let rest = target.strip_prefix(git);
            rest.is_ok_and(|it| it == "" || INNER_FOLDERS.iter().any(|name| it.starts_with(name)))
        };
        is_below(target, &self.watched)
            && (folder.starts_with(target)
                || self.own.iter().any(|own| is_in(own))
                || folder.ancestors().any(|above| is_in(&above.join(".git"))))
    }

    /// What needs a yes in the git folder `own`, as it is now.
    pub(super) fn standing(&self, own: &Path) -> io::Result<Vec<Concern>> {
        let mut all = Vec::new();
        for file in [
            git::common_git_folder(own).join("config"),
            own.join("config.worktree"),
        ] {
            let content = read_control(&real(&file))?;
            all.extend(self.config(&file, (b"", &content), Branches::All(Branch::New))?);
        }
        Ok(all)
    }
}

struct Repository<'a> {
    inspector: &'a Inspector,
    /// That of the file.
    folder: &'a Path,
    common: PathBuf,
    branches: Branches<'a>,
}

impl Facts for Repository<'_> {
    fn branch(&self, name: &str, remote: &str) -> Branch {
        let made = match self.branches {
            Branches::Made(made) => made,
            Branches::All(all) => return all,
        };
        let [local, pushed] = [
            format!("refs/heads/{name}"),
            format!("refs/remotes/{remote}/{name}"),
        ];
        if !has_ref(&self.common, local.as_ref()) {
            Branch::Gone
        } else if made.contains(&self.common.join(local)) && !has_ref(&self.common, pushed.as_ref())
        {
            Branch::New
        } else {
            Branch::InUse
        }
    }

    fn is_safe_remote(&self, path: &str) -> bool {
        let Inspector {
            watched,
            writable,
            home,
            ..
        } = self.inspector;
        let tree = self.common.parent().unwrap_or(self.folder);
        let path = real(&tree.join(expand_home(path.as_ref(), home)));
        is_below(&path, watched) || !is_below(&path, writable)
    }

    fn is_former_tree(&self, path: &str) -> bool {
        let has_git = |tree: PathBuf| tree.join(".git").symlink_metadata().is_ok();
        self.is_own_tree(path) && !plainly_joined(self.folder, path).is_some_and(has_git)
    }

    fn is_own_tree(&self, path: &str) -> bool {
        let own = &self.inspector.own;
        plainly_joined(self.folder, path).is_some_and(|tree| {
            // A worktree of the project may lie outside it, and has submodules of its own.
            let is_superproject = |folder: &&Path| {
                git::linked_git_folder(folder).is_some_and(|common| own.contains(&common))
                    && git::own_git_folder(folder)
                        .is_some_and(|it| self.folder.starts_with(it.join("modules")))
            };
            let mut watched = self.inspector.watched.clone();
            watched.extend(
                tree.ancestors()
                    .skip(1)
                    .find(is_superproject)
                    .map(PathBuf::from),
            );
            let is_inner = |name: &std::ffi::OsStr| name.as_bytes().starts_with(b".");
            // A copy may get its `.git`, or that its content, later. A dot folder may be a protected one.
            let may_become = || {
                let mut inside = watched.iter().filter_map(|it| tree.strip_prefix(it).ok());
                !(tree.join(".git").symlink_metadata())
                    .is_ok_and(|it| !it.is_file() || it.len() > 0)
                    && !own.iter().any(|it| it == self.folder)
                    && inside.any(|it| it != "" && !it.iter().any(is_inner))
            };
            is_below(&tree, &watched)
                && !is_below(&tree, own)
                && (git::own_git_folder(&tree).is_some_and(|it| it == self.folder) || may_become())
        })
    }
}

/// In doubt, it has.
pub(super) fn has_ref(common: &Path, name: &Path) -> bool {
    let packed = || read_up_to(&common.join("packed-refs"), MAX_PACKED_REFS_BYTES);
    common.join(name).is_file()
        || common.join("reftable").exists()
        || packed().map_or(true, |packed| git::packed_value(&packed, name).is_some())
}

/// The git folder that a `.git` file at `path` would lead to with this `content`, by no symlink.
pub(super) fn plain_target(path: &Path, content: &[u8]) -> Option<PathBuf> {
    let named = str::from_utf8(content).ok()?.strip_prefix("gitdir: ")?;
    plainly_joined(path.parent()?, named.trim_end_matches(['\n', '\r']))
}

/// A later `..` may follow a symlink that has not arrived yet, and so lead to what is not shown.
pub(super) fn climbs_only_at_first(path: &Path) -> bool {
    let is_start = |it: &Component<'_>| matches!(it, Component::CurDir | Component::ParentDir);
    let mut rest = path.components().skip_while(is_start);
    rest.all(|it| it != Component::ParentDir)
}

/// Where `path` leads from `folder`, if it has `..` only at its start and passes no symlink.
fn plainly_joined(folder: &Path, path: &str) -> Option<PathBuf> {
    let is_garbled = path.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER);
    if is_garbled || !climbs_only_at_first(path.as_ref()) {
        return None;
    }
    let mut joined = folder.to_owned();
    for part in Path::new(path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(joined.pop()),
            _ => joined.push(part),
        }
    }
    (real(&joined) == joined).then_some(joined)
}
