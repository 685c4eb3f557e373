//! Reads and writes files as they will be once a plan, as far as it is made, has been carried out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::plan::{Node, Plan};
use super::settle::MAX_INDEX_BYTES;
use super::state::State;
use super::versions::{Version, Versions};
use crate::git;

const NEW_FILE_MODE: u32 = 0o644;
const NEW_FOLDER_MODE: u32 = 0o755;

pub(super) struct Picture<'p, 'a, 'v> {
    pub(super) plan: &'p mut Plan<'a>,
    pub(super) versions: &'p Versions<'v>,
}

impl<'a> Plan<'a> {
    pub(super) fn picture<'p, 'v>(&'p mut self, versions: &'p Versions<'v>) -> Picture<'p, 'a, 'v> {
        Picture {
            plan: self,
            versions,
        }
    }

    /// One version of the index at `path`, with its shared part if it is split.
    pub(super) fn whole_index(
        &self,
        versions: &Versions<'_>,
        path: &Path,
        version: &Version,
    ) -> Option<Vec<u8>> {
        git::whole_index(versions.bytes(version, MAX_INDEX_BYTES)?, |name| {
            let shared = path.with_file_name(name);
            let on_disk = versions.tree().read_small(&shared, MAX_INDEX_BYTES);
            on_disk.or_else(|| {
                versions.bytes(
                    self.targets.get(&shared)?.wanted.version()?,
                    MAX_INDEX_BYTES,
                )
            })
        })
    }
}

impl Picture<'_, '_, '_> {
    pub(super) fn node(&self, path: &Path) -> Node {
        match self.plan.targets.get(path) {
            Some(target) => target.wanted.clone(),
            None => Node::on_disk(path, &self.versions.tree().state(path)),
        }
    }

    pub(super) fn has_file(&self, path: &Path) -> bool {
        self.node(path).version().is_some()
    }

    pub(super) fn read(&self, path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
        self.versions.bytes(self.node(path).version()?, max_bytes)
    }

    /// The paths in `folder`, now or in the plan.
    pub(super) fn list(&self, folder: &Path) -> BTreeSet<PathBuf> {
        let on_disk = self.versions.tree().entries(folder).unwrap_or_default();
        let planned = self.plan.targets.range(folder.to_owned()..).map(|it| it.0);
        let planned = planned.take_while(|it| it.starts_with(folder));
        let planned = planned.filter(|it| it.parent() == Some(folder)).cloned();
        on_disk
            .iter()
            .map(|it| folder.join(&it.name))
            .chain(planned)
            .collect()
    }

    pub(super) fn whole_index(&self, path: &Path, version: &Version) -> Option<Vec<u8>> {
        self.plan.whole_index(self.versions, path, version)
    }

    pub(super) fn write(&mut self, path: &Path, bytes: Vec<u8>) {
        let mode = match self.node(path) {
            Node::File { mode, .. } => mode,
            Node::Other(_) => NEW_FILE_MODE,
        };
        self.put(path, mode, Version::merged(bytes));
    }

    /// It makes the folders too, since git removes those that are empty.
    pub(super) fn put(&mut self, path: &Path, mode: u32, version: Version) {
        for folder in path.ancestors().skip(1) {
            if !self.node(folder).is_absent() || self.versions.tree().state(folder).is_folder() {
                break;
            }
            self.plan.target(folder).wanted = Node::Other(State::Folder {
                mode: NEW_FOLDER_MODE,
            });
        }
        let target = self.plan.target(path);
        target.source = self.versions.find(&version);
        target.wanted = Node::File { mode, version };
    }
}
