//! What a command's result says about the sandbox.

use std::path::Path;

use super::Sandbox;
use crate::permissions::{self};
use crate::sandbox::home_notes;
use crate::sandbox::landings::{Landing, Watch};
use crate::sandbox::lending::lfs_refusal;
use crate::sandbox::met;
use crate::sandbox::note::{self, Ending};
use crate::sandbox::registries::{self};
use crate::sandbox::ways::way_outside;

impl Sandbox {
    /// What `command` could not find out for itself about the network, and about the settings that it lacks.
    pub(crate) fn remark(&self, command: &str, ending: &Ending<'_>) -> Option<String> {
        let network = self.network.as_ref();
        let remarks =
            network.and_then(|own| own.take_remarks(command, ending.has_failed, &ending.output));
        let copies = &self.layout.copies;
        let can_lend = self.permissions.network == permissions::Network::Ask;
        if !ending.has_failed {
            return remarks;
        }
        let gradle = (copies.gradle_lacks).explain(&ending.output, &way_outside(&self.permissions));
        let remarks = remarks.into_iter().chain(gradle);
        remarks
            .reduce(|one, other| format!("{one}; {other}"))
            .or_else(|| {
                registries::explain_refusal(
                    &self.registry_logins,
                    copies.lack_logins,
                    can_lend,
                    &ending.output,
                )
            })
    }

    /// Starts to look for what `command` writes in the project's own home and `/tmp`.
    pub(super) fn watch_writes(&self, command: &str) {
        let Some(storage) = self.storage.as_ref().filter(|_| self.namespace.is_some()) else {
            return;
        };
        let home = self
            .covered_home
            .iter()
            .map(|home| (home.as_path(), &storage.home.folder));
        let folders = home.chain([(Path::new("/tmp"), &storage.tmp)]);
        let folders: Vec<_> = folders
            .map(|(seen, real)| Landing {
                seen: seen.into(),
                real: real.clone(),
            })
            .collect();
        let shared = [
            &self.layout.read[..],
            &self.layout.write,
            &self.layout.copies.places,
        ];
        let home = self.covered_home.as_ref().unwrap_or(&self.permissions.home);
        self.watch
            .replace(Watch::begin(&folders, &shared, home, command));
    }

    /// What the result says of a wall that the command has met, and all such walls for the audit log.
    pub(crate) fn note(&self, ending: &Ending<'_>) -> (Option<String>, Vec<String>) {
        let is_isolated = self.storage.is_some() && self.namespace.is_some();
        let view = note::View {
            layout: &self.layout,
            split: &self.rules.split,
            is_isolated,
            covered_home: self.covered_home.as_deref(),
        };
        if let Some(refusal) = self
            .lender
            .as_ref()
            .and_then(|_| lfs_refusal(&ending.output))
        {
            self.refusals.add(refusal);
        }
        let refusals = self.refusals.take();
        let wall = note::compose(&self.permissions, &view, ending, &refusals);
        let wall = match self.guard.as_ref().filter(|_| ending.has_failed) {
            Some(guard) => guard.explain_failure(&ending.output, wall),
            None => wall,
        };
        let landed = home_notes::compose(&self.permissions, &view, &self.watch.take());
        let note = wall
            .into_iter()
            .chain(landed)
            .reduce(|wall, landed| format!("{wall}; {landed}"));
        (
            note,
            met::walls(&self.permissions, &view, ending, &refusals),
        )
    }
}
