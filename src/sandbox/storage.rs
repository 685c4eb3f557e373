//! A project's own caches and temporary folders. They last between commands, and none of the
//! person's tools looks there, so nothing that is planted in them runs outside the sandbox.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::toolchains::{cargo_home, holds_secret, read_settings};
use crate::environment::{own_path, variable};
use crate::paths::{real, stable_name};
use crate::permissions::{Permissions, Project};
use crate::sys::{Draft, replace_file};

/// A socket's address holds 108 bytes, and programs add some 50 to `TMPDIR`.
const MAX_TEMPORARY_ROOT_BYTES: usize = 24;

/// Each tool's variable, and its folder among the caches. Most tools follow the first.
/// npm warns of every `npm_config_` variable that is not one of its own.
const CACHES: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "xdg"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("CONDA_PKGS_DIRS", "conda"),
    ("npm_config_cache", "npm"),
    ("PNPM_HOME", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-global"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("DENO_DIR", "deno"),
    ("GOPATH", "go"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("GOCACHE", "go-build"),
    ("GRADLE_USER_HOME", "gradle"),
    ("NUGET_PACKAGES", "nuget"),
    ("COMPOSER_CACHE_DIR", "composer"),
    ("BUNDLE_USER_HOME", "bundler"),
    ("CCACHE_DIR", "ccache"),
];

/// A command can write in each of these folders, but cannot replace one.
pub(super) struct Storage {
    pub(super) caches: PathBuf,
    pub(super) cargo: PathBuf,
    pub(super) tmp: PathBuf,
    pub(super) shm: PathBuf,
    /// Copies of the person's settings without their secrets. Read-only.
    pub(super) settings: PathBuf,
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
            shm: temporary.with_extension("shm"),
            tmp: temporary,
        };
        for folder in [
            &this.caches,
            &this.cargo,
            &this.settings,
            &this.tmp,
            &this.shm,
        ] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
        }
        // For a person who wonders whose caches these are.
        let _ = symlink(root, lasting.join("project"));
        this.carry_settings(&permissions.home)?;
        Ok(this)
    }

    fn carry_settings(&self, home: &Path) -> io::Result<()> {
        let own_cargo = cargo_home(home).join("config.toml");
        if own_cargo.exists() {
            let _ = symlink(own_cargo, self.cargo.join("config.toml"));
        }
        // A registry is often named in the same file as the token for it.
        let npmrc = read_settings(&home.join(".npmrc")).unwrap_or_default();
        let harmless: String = npmrc
            .split_inclusive('\n')
            .filter(|line| !holds_secret(line))
            .collect();
        if read_settings(&self.settings.join("npmrc")).as_ref() == Some(&harmless) {
            return Ok(());
        }
        let write = |file: &mut fs::File| file.write_all(harmless.as_bytes());
        replace_file(&self.settings.join("npmrc"), Draft::Random, write)
    }

    pub(super) fn variables(&self) -> Vec<(&'static str, PathBuf)> {
        let caches = CACHES
            .iter()
            .map(|(name, folder)| (*name, self.caches.join(folder)));
        // Last, so that what `cargo install` and `go install` made shadows none of the person's programs.
        let installed = [self.cargo.join("bin"), self.caches.join("go/bin")];
        let path = installed
            .iter()
            .filter_map(|folder| folder.to_str())
            .filter(|folder| !folder.contains(':'))
            .fold(own_path(), |path, folder| format!("{path}:{folder}"));
        let others = [
            ("PATH", path.into()),
            ("CARGO_HOME", self.cargo.clone()),
            ("npm_config_userconfig", self.settings.join("npmrc")),
        ];
        caches.chain(others).collect()
    }
}

/// The person's options for Java, and one that names `temporary`: Java does not follow `TMPDIR`.
pub(super) fn java_options(temporary: &Path) -> OsString {
    let mut options = variable("JAVA_TOOL_OPTIONS").unwrap_or_default();
    options.push(format!(" \"-Djava.io.tmpdir={}\"", temporary.display()));
    options
}

/// A folder of this user's alone, with a short path.
fn temporary_root() -> io::Result<PathBuf> {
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
