//! A project's own home, caches and temporary folders. They last between commands, and none of the
//! person's tools looks there, so nothing that is planted in them runs outside the sandbox.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::copies::Copies;
use super::git_copies::store_by_content;
use super::home::Home;
use super::links::open_resolved;
use super::settings::{CARGO, POETRY, UV, pnpm_store};
use super::toolchains::cargo_home;
use crate::environment::{own_path, variable};
use crate::paths::{is_below, real, stable_name};
use crate::permissions::{Permissions, Project};
use crate::sys::create_private_folder;

/// A socket's address holds 108 bytes, and programs add some 50 to `TMPDIR`.
const MAX_TEMPORARY_ROOT_BYTES: usize = 24;

/// Each tool's variable, its folder below the project's home, and where earlier releases had that in
/// `caches`. The variables lead there also where the home cannot be mounted, and whatever the person has set.
/// npm warns of every `npm_config_` variable that is not one of its own.
const IN_HOME: &[(&str, &str, &str)] = &[
    ("XDG_CACHE_HOME", ".cache", "xdg"),
    ("PIP_CACHE_DIR", ".cache/pip", "pip"),
    ("UV_CACHE_DIR", ".cache/uv", "uv"),
    ("npm_config_cache", ".npm", "npm"),
    ("YARN_CACHE_FOLDER", ".cache/yarn", "yarn"),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry", "yarn-global"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache", "bun"),
    ("DENO_DIR", ".cache/deno", "deno"),
    ("GOCACHE", ".cache/go-build", "go-build"),
    ("GRADLE_USER_HOME", ".gradle", "gradle"),
    ("NUGET_PACKAGES", ".nuget/packages", "nuget"),
    ("COMPOSER_CACHE_DIR", ".cache/composer", "composer"),
    ("BUNDLE_USER_HOME", ".bundle", "bundler"),
    ("CCACHE_DIR", ".cache/ccache", "ccache"),
];
/// These tools write where the person's own programs are, so their folders are in `caches` instead.
const APART: &[(&str, &str)] = &[
    ("CONDA_PKGS_DIRS", "conda"),
    ("GOPATH", "go"),
    ("GOBIN", "go/bin"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("UV_TOOL_DIR", "uv-tools"),
];
const READ_BY_NODE: [&str; 3] = [".npmrc", ".yarnrc", ".yarnrc.yml"];
const NODE_SCRIPT: &str = include_str!("node_settings.js");
const BROWSERS: &str = ".cache/ms-playwright";
pub(super) const PNPM_STORE: &str = ".local/share/pnpm/store";

/// A command can write in each of these folders, but cannot replace one.
pub(super) struct Storage {
    pub(super) caches: PathBuf,
    pub(super) cargo: PathBuf,
    pub(super) tmp: PathBuf,
    pub(super) shm: PathBuf,
    pub(super) home: Home,
    /// Read-only copies of the system's settings.
    pub(super) settings: PathBuf,
    /// These keep the mount points of the opened paths in the home.
    pub(super) leases: RefCell<Vec<File>>,
}

impl Storage {
    pub(super) fn open(permissions: &Permissions, project: &Project) -> io::Result<Self> {
        let name = |root| {
            stable_name(&[
                &permissions.state.file,
                Path::new(&permissions.profile),
                root,
            ])
        };
        // All worktrees of a repository have the caches of its main one.
        let repository = project.repository();
        let root = repository
            .parent()
            .filter(|_| repository.ends_with(".git"))
            .unwrap_or(&repository);
        let lasting = real(&permissions.state.projects).join(name(root));
        let temporary = temporary_root()?.join(name(&project.root));
        let this = Self {
            caches: lasting.join("caches"),
            cargo: lasting.join("cargo"),
            settings: lasting.join("settings"),
            home: Home::at(&lasting),
            leases: RefCell::default(),
            shm: temporary.with_extension("shm"),
            tmp: temporary,
        };
        let is_new = !this.home.folder.exists();
        for folder in [
            &this.home.folder,
            &this.caches,
            &this.cargo,
            &this.settings,
            &this.tmp,
            &this.shm,
        ] {
            create_private_folder(folder)?;
        }
        // For a person who wonders whose caches these are.
        let _ = symlink(root, lasting.join("project"));
        if is_new {
            this.adopt_earlier_caches();
        }
        this.home.clear_outdated();
        Ok(this)
    }

    /// A cache that cannot be moved is filled again by its tool.
    fn adopt_earlier_caches(&self) {
        let moved = IN_HOME.iter().map(|(_, name, earlier)| (*name, *earlier));
        for (name, earlier) in moved {
            let earlier = self.caches.join(earlier);
            if earlier.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let _ = self.home.adopt(&earlier, name.as_ref());
            }
        }
        if let Ok(earlier) = open_resolved(&self.caches.join("pnpm"))
            && let Ok(new) = self
                .home
                .make_folder(&Path::new(PNPM_STORE).with_file_name(""))
        {
            let _ = rustix::fs::renameat(earlier, "store", new, "store");
        }
    }

    /// Gives the project's `CARGO_HOME` the person's settings, unless a command has written its own.
    pub(super) fn link_cargo_settings(&self, copies: &Copies, persons: &Path) {
        let is_copied = copies.files.iter().any(|copy| copy.name == CARGO);
        let target = match is_copied {
            true => self.home.folder.join(CARGO),
            false => cargo_home(persons).join("config.toml"),
        };
        let link = self.cargo.join("config.toml");
        if link.read_link().is_ok_and(|now| now != target) {
            let _ = fs::remove_file(&link);
        }
        if target.exists() {
            let _ = symlink(target, link);
        }
    }

    /// `is_mounted` says whether the project's home is in the place of the person's.
    pub(super) fn variables(
        &self,
        copies: &Copies,
        writable: &[PathBuf],
        persons: &Path,
        is_mounted: bool,
    ) -> Vec<(&'static str, PathBuf)> {
        // A mounted copy is where its tool looks anyway, unless the person has named another file.
        let is_needed = |(name, _): &(&str, &str)| {
            !is_mounted || variable(name).or(variable(&name.to_uppercase())).is_some()
        };
        let home = if is_mounted {
            persons
        } else {
            &self.home.folder
        };
        let in_home = IN_HOME.iter().map(|(variable, name, _)| (*variable, *name));
        let in_home = in_home.chain(copies.variables.iter().copied().filter(is_needed));
        let mut all: Vec<_> = in_home
            .map(|(variable, name)| (variable, home.join(name)))
            .collect();
        all.extend(
            APART
                .iter()
                .map(|(variable, name)| (*variable, self.caches.join(name))),
        );
        // Last, so that what `cargo install` and `go install` made shadows none of the person's programs.
        let installed = [self.cargo.join("bin"), self.caches.join("go/bin")];
        let path = installed
            .iter()
            .filter_map(|folder| folder.to_str())
            .filter(|folder| !folder.contains(':'))
            .fold(own_path(), |path, folder| format!("{path}:{folder}"));
        all.extend([("PATH", path.into()), ("CARGO_HOME", self.cargo.clone())]);
        let store = pnpm_store(persons);
        if is_mounted || is_below(&real(&store), writable) {
            all.push(("pnpm_config_store_dir", store.clone()));
        }
        if !is_mounted {
            all.extend(self.instead_of_a_mount(copies, writable, persons, store));
            all.extend(
                self.node_options(copies, persons)
                    .map(|options| ("NODE_OPTIONS", options.into())),
            );
        }
        all
    }

    /// The person's options for Node, and one that leads it to the copies of the settings that it
    /// cannot read. Yarn looks in every folder above the project, whatever `HOME` and its variables say.
    fn node_options(&self, copies: &Copies, persons: &Path) -> Option<OsString> {
        let closed = copies
            .files
            .iter()
            .filter(|copy| copy.is_closed && READ_BY_NODE.contains(&&*copy.name));
        let pairs = closed.flat_map(|copy| {
            [persons.into(), real(persons)]
                .map(|home: PathBuf| [home.join(&*copy.name), self.home.folder.join(&*copy.name)])
        });
        let pairs = Some(Vec::from_iter(pairs)).filter(|pairs| !pairs.is_empty())?;
        let script = format!(
            "const copies = new Map({});\n{NODE_SCRIPT}",
            serde_json::to_string(&pairs).ok()?
        );
        let script =
            Some(store_by_content(&self.settings, &script)).filter(|file| file.exists())?;
        let mut options = variable("NODE_OPTIONS").unwrap_or_default();
        options.push(format!(
            " --require {}",
            serde_json::to_string(&script).ok()?
        ));
        Some(options)
    }

    fn instead_of_a_mount(
        &self,
        copies: &Copies,
        writable: &[PathBuf],
        persons: &Path,
        store: PathBuf,
    ) -> Vec<(&'static str, PathBuf)> {
        let own = &self.home.folder;
        let mut all = vec![match is_below(&real(&store), writable) {
            true => ("npm_config_store_dir", store),
            false => ("PNPM_HOME", own.join(PNPM_STORE).with_file_name("")),
        }];
        if variable("PLAYWRIGHT_BROWSERS_PATH").is_none() && persons.join(BROWSERS).is_dir() {
            all.push(("PLAYWRIGHT_BROWSERS_PATH", persons.join(BROWSERS)));
        }
        // Chromium cannot start its handler of crashes without a folder for it, and under Yama then ends.
        all.push(("CHROME_CONFIG_HOME", own.join(".config")));
        // uv passes over a file that it cannot read, and would ask the public index. Its own variable
        // for that file would turn off the project's settings.
        if copies
            .files
            .iter()
            .any(|copy| copy.name == UV && copy.is_closed)
        {
            let mut folders = own.join(".config").into_os_string();
            folders.push(":");
            folders.push(variable("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into()));
            all.push(("XDG_CONFIG_DIRS", folders.into()));
        }
        // Poetry fails if it cannot read the hidden `auth.toml` beside its settings.
        if variable("POETRY_CONFIG_DIR").is_none()
            && copies.files.iter().any(|copy| copy.name == POETRY)
        {
            all.push(("POETRY_CONFIG_DIR", own.join(POETRY).with_file_name("")));
        }
        // Maven splits its options at spaces.
        if !own.to_string_lossy().contains(char::is_whitespace) {
            let mut options = variable("MAVEN_OPTS").unwrap_or_default();
            options.push(format!(" -Duser.home={}", own.display()));
            all.push(("MAVEN_OPTS", options.into()));
        }
        all
    }
}

/// The person's options for Java, and one that names `temporary`: Java does not follow `TMPDIR`.
pub(super) fn java_options(temporary: &Path) -> OsString {
    let mut options = variable("JAVA_TOOL_OPTIONS").unwrap_or_default();
    options.push(format!(" \"-Djava.io.tmpdir={}\"", temporary.display()));
    options
}

/// A folder of this user's alone, with a short path.
pub(super) fn temporary_root() -> io::Result<PathBuf> {
    let is_short = |folder: &PathBuf| {
        folder.is_absolute() && folder.as_os_str().len() <= MAX_TEMPORARY_ROOT_BYTES
    };
    let shared = variable("TMPDIR")
        .map(PathBuf::from)
        .filter(is_short)
        .unwrap_or("/tmp".into());
    let user = rustix::process::geteuid().as_raw();
    let own = real(&shared).join(format!("mcp-wezterm-{user}"));
    let made = DirBuilder::new().mode(0o700).create(&own);
    let found = own
        .symlink_metadata()
        .map_err(|cause| made.err().unwrap_or(cause))?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!(
            "{} is not this user's private folder; remove it, or set TMPDIR",
            own.display()
        )));
    }
    Ok(own)
}
