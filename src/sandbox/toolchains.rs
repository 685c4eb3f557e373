//! The toolchains outside the system's folders.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::links::Links;
use crate::environment::variable;

/// Version managers and the like, below the home folder. They hold programs, and no tokens.
const IN_HOME: &str = ".rustup .cargo/bin .pyenv .nvm .config/nvm .volta .asdf .rbenv .rvm .sdkman \
    .ghcup .opam .nodenv .fnm .bun/bin .bun/install/global .deno/bin .linuxbrew .pixi/bin .pixi/envs \
    miniconda3 miniconda anaconda3 miniforge3 mambaforge micromamba .conda/envs go/bin \
    go/pkg/mod/golang.org .local/lib .local/pipx .local/share/pipx .local/share/uv/python \
    .local/share/uv/tools .local/share/mise .local/state/mise .local/share/fnm .local/share/gem \
    .cache/ms-playwright .cache/puppeteer .cache/Cypress .terminfo";
/// Variables that say where one of them is.
const ROOT_VARIABLES: &str = "RUSTUP_HOME PYENV_ROOT NVM_DIR VOLTA_HOME ASDF_DATA_DIR MISE_DATA_DIR \
    CONDA_PREFIX MAMBA_ROOT_PREFIX UV_PYTHON_INSTALL_DIR UV_TOOL_DIR GOROOT JAVA_HOME \
    HOMEBREW_PREFIX SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE \
    CURL_CA_BUNDLE GIT_SSL_CAINFO GIT_SSL_CAPATH PIP_CERT CARGO_HTTP_CAINFO DENO_CERT NIX_SSL_CERT_FILE \
    PLAYWRIGHT_BROWSERS_PATH MAVEN_HOME GRADLE_HOME";
/// What belongs to the programs in a `bin` folder, beside it.
const BESIDE_BIN: &str =
    "lib lib32 lib64 libexec include share pyvenv.cfg conda-meta ssl conf release";
/// These have thousands of entries, and no link that leaves the system's folders.
const DISTRIBUTIONS_OWN: &str = "/usr/bin /usr/sbin /bin /sbin";
const MAX_PROGRAM_FOLDERS: usize = 256;
const MAX_SETTINGS_BYTES: u64 = 256 * 1024;

/// The folders on `PATH` that are named as holding programs.
pub(super) fn program_folders(path: &str) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(path).filter(|folder| is_program_folder(folder))
}

fn is_program_folder(folder: &Path) -> bool {
    ["bin", "sbin", "shims"]
        .iter()
        .any(|name| folder.ends_with(name))
}

/// The known toolchains, and whatever else `path` leads to. `home` has no links in it.
pub(super) fn find(path: &str, home: &Path, links: &mut Links) -> Vec<PathBuf> {
    let named = ROOT_VARIABLES
        .split_whitespace()
        .filter_map(variable)
        .map(PathBuf::from);
    let known = IN_HOME
        .split_whitespace()
        .map(|name| home.join(name))
        .chain(named);
    let mut found: Vec<_> = known
        .filter_map(|root| links.resolve_existing(&root))
        .collect();
    let mut folders: Vec<_> = std::env::split_paths(path)
        .filter_map(|folder| links.resolve_existing(&folder))
        .collect();
    let mut seen = BTreeSet::new();
    while let Some(folder) = folders.pop().filter(|_| seen.len() < MAX_PROGRAM_FOLDERS) {
        let is_systems = DISTRIBUTIONS_OWN
            .split(' ')
            .any(|own| folder == Path::new(own));
        if is_systems
            || is_personal(&folder, home)
            || links.is_untrusted(&folder)
            || !seen.insert(folder.clone())
        {
            continue;
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            let Some(program) = is_link
                .then(|| links.resolve_existing(&entry.path()))
                .flatten()
                .filter(|program| program.is_file())
            else {
                continue;
            };
            let package = program
                .ancestors()
                .filter(|above| above.ends_with("node_modules"))
                .last();
            let own_folder = program.parent().filter(|folder| is_program_folder(folder));
            folders.extend(own_folder.map(PathBuf::from));
            found.push(package.unwrap_or(&program).into());
        }
        let prefix = folder.parent().filter(|_| is_program_folder(&folder));
        found.extend(
            prefix
                .into_iter()
                .flat_map(|prefix| beside_bin(prefix, home))
                .filter_map(|part| links.resolve_existing(&part)),
        );
        found.push(folder);
    }
    found.retain(|root| !is_personal(root, home));
    found
}

fn beside_bin(prefix: &Path, home: &Path) -> Vec<PathBuf> {
    // Go keeps its library's source, and its compiler, under names that are common elsewhere.
    if prefix.join("VERSION").is_file() && prefix.join("pkg/tool").is_dir() {
        return vec![prefix.into()];
    }
    let names = BESIDE_BIN
        .split_whitespace()
        .filter(|name| prefix != home || name.starts_with("lib"));
    names.map(|name| prefix.join(name)).collect()
}

/// Whether this folder holds all kinds of the person's files, and so is no toolchain.
fn is_personal(folder: &Path, home: &Path) -> bool {
    let mixed = [
        ".local/share",
        ".local/state",
        ".config",
        ".cache",
        ".cargo",
    ];
    mixed.iter().any(|name| home.join(name).starts_with(folder))
}

pub(super) fn cargo_home(home: &Path) -> PathBuf {
    variable("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from)
}

/// A settings file's text, if it is a plain file of a sensible size.
pub(super) fn read_settings(file: &Path) -> Option<String> {
    file.metadata()
        .ok()
        .filter(|found| found.is_file() && found.len() <= MAX_SETTINGS_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}
