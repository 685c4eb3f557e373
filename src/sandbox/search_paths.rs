//! The folders that variables such as `PYTHONPATH` name, and that a command cannot read. A program
//! then misses a library, and does not say where it has looked.

use std::path::PathBuf;

use super::layout::Layout;
use super::ways::{MAX_OPENED_PATHS, arguments};
use crate::paths::{is_below, real};
use crate::permissions::{PathSet, Permissions};
use crate::text::inert;

/// How interpreters, compilers and loaders say that they miss a library.
pub(super) const NO_LIBRARY: [&str; 14] = [
    "no module named",
    "cannot find module",
    "could not find or load",
    "classnotfoundexception",
    "noclassdeffounderror",
    "error: package ",
    "can't locate",
    "cannot load such file",
    "there is no package called",
    "cannot open shared object",
    "pkg-config search path",
    "could not find a package configuration",
    "cannot find -l",
    ".h: no such file",
];
const NAME_ENDINGS: [&str; 4] = ["PATH", "LIB", "LIBS", "LIBS_USER"];
/// These name no libraries, or have another value in the sandbox.
const OTHERS: [&str; 6] = ["PATH", "MANPATH", "INFOPATH", "FPATH", "CDPATH", "GOPATH"];

pub(super) struct Closed {
    variables: Vec<String>,
    folders: Vec<PathBuf>,
}

impl Closed {
    /// What was refused, and the way on.
    pub(super) fn wall(&self) -> (String, String) {
        let what = format!("access to the folders in {}", self.variables.join(" and "));
        (what, arguments("read_paths", &self.folders))
    }

    /// Whether `way` would only open something in these folders for reading.
    pub(super) fn covers(&self, way: &str) -> bool {
        (self.folders.iter())
            .any(|folder| way.contains(&format!("`read_paths: [\"{}/", folder.display())))
    }
}

/// None if all such folders can be read.
pub(super) fn closed(permissions: &Permissions, layout: &Layout) -> Option<Closed> {
    let hidden = PathSet::new(permissions.hidden.iter().map(real));
    let home = real(&permissions.home);
    let is_closed = |path: &PathBuf| {
        path.exists()
            && !is_below(path, &layout.read)
            && !is_below(path, &layout.write)
            && !hidden.holds(path)
            && !home.starts_with(path)
    };
    let (mut names, mut all) = (Vec::new(), Vec::new());
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        if !NAME_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || OTHERS.contains(&&*name)
            || permissions.hidden_variables.holds(&name)
        {
            continue;
        }
        for mut path in std::env::split_paths(&value).filter(|path| path.is_absolute()) {
            // Java's way to name every archive in a folder.
            if path.ends_with("*") {
                path.pop();
            }
            let path = real(&path);
            if is_closed(&path) && !all.contains(&path) && all.len() < MAX_OPENED_PATHS {
                all.push(path);
                names.push(inert(&name));
            }
        }
    }
    names.dedup();
    (!all.is_empty()).then_some(Closed {
        variables: names,
        folders: all,
    })
}
