//! One command's change, as a patch that has no secrets.

use std::cell::Cell;
use std::io;
use std::path::Path;

use super::masks::Masks;
use super::sheet::{Part, Piece, Sheet};
use crate::cli::setup::{Failure, Setup};
use crate::config::Config;
use crate::permissions::{CallFacts, Grants, Machine, PathSet, Permissions, Project};
use crate::undo::{History, Listed, Patch, PatchOptions, Store};

pub(super) struct Changes<'a> {
    setup: &'a Setup,
    config: Config,
    store: Store,
    /// Those around this folder come first, since the store may know one by an earlier name.
    projects: Vec<Known>,
}

struct Known {
    history: History,
    /// What each profile hides. It is set once the project's secrets have been learnt.
    hidden: Option<Vec<PathSet>>,
}

/// A change, and which of the projects has it.
pub(super) struct Found {
    pub(super) listed: Listed,
    project: usize,
}

impl Known {
    fn new(history: History) -> Self {
        let hidden = None;
        Self { history, hidden }
    }
}

impl<'a> Changes<'a> {
    pub(super) fn new(setup: &'a Setup) -> Result<Self, Failure> {
        let config = setup.config()?;
        let store = setup.state.undo_store(config.max_undo_bytes);
        // This folder may be gone, and `show` does not need one.
        let around =
            std::env::current_dir().and_then(|it| History::around(&store, &it, &setup.home));
        Ok(Self {
            projects: around.into_iter().flatten().map(Known::new).collect(),
            setup,
            config,
            store,
        })
    }

    /// Teaches `masks` the secrets of the change's project.
    pub(super) fn find(&mut self, id: &str, masks: &Masks) -> io::Result<Option<Found>> {
        let mut found = self.find_in_known(id)?;
        if found.is_none()
            && let Some(history) = History::with_change(&self.store, id, &self.setup.home)
            && self
                .projects
                .iter()
                .all(|it| it.history.root() != history.root())
        {
            self.projects.push(Known::new(history));
            found = self.find_in_known(id)?;
        }
        if let Some(at) = found.as_ref().map(|it| it.project)
            && self.projects[at].hidden.is_none()
        {
            masks.visit_past(&self.projects[at].history)?;
            self.projects[at].hidden = Some(self.hidden_in(self.projects[at].history.root()));
        }
        Ok(found)
    }

    fn find_in_known(&self, id: &str) -> io::Result<Option<Found>> {
        for (project, known) in self.projects.iter().enumerate() {
            if let Some(listed) = known.history.find(id)? {
                return Ok(Some(Found { listed, project }));
            }
        }
        Ok(None)
    }

    fn hidden_in(&self, root: &Path) -> Vec<PathSet> {
        let machine = Machine {
            home: self.setup.home.clone(),
            state: self.setup.state.paths(),
            ..Machine::default()
        };
        let project = Project {
            root: root.into(),
            git_folder: None,
        };
        let call = CallFacts {
            own: Some(&project),
            ..CallFacts::default()
        };
        let resolve = |profile| {
            Permissions::resolve(&self.config, profile, &machine, call, &Grants::default())
        };
        self.config
            .profiles
            .iter()
            .map(|it| resolve(it).hidden)
            .collect()
    }

    /// Adds the start of the patch, and what there is to say about it.
    pub(super) fn add_to(
        &self,
        sheet: &mut Sheet,
        Found { listed, project }: &Found,
        mask: &dyn Fn(&str) -> String,
        max_bytes: usize,
    ) -> io::Result<()> {
        let Known { history, hidden } = &self.projects[*project];
        let (changes, has_hidden) = ([history.load(listed)?], Cell::new(false));
        let options = PatchOptions {
            with_binaries: false,
            is_shown: &|path| {
                let is_hidden = hidden.iter().flatten().any(|set| set.holds(path));
                has_hidden.set(has_hidden.get() || is_hidden);
                !is_hidden
            },
        };
        let (mut patch, mut text) = (Patch::new(history, &changes, &options), String::new());
        let take = |part: &[u8]| {
            text += &String::from_utf8_lossy(part);
            let fits = text.len() <= max_bytes;
            fits.then_some(()).ok_or(io::ErrorKind::FileTooLarge.into())
        };
        let is_cut = patch.write(Some(mask), take).is_err();
        if is_cut {
            let end = text.floor_char_boundary(max_bytes);
            text.truncate(text[..end].rfind('\n').map_or(end, |at| at + 1));
        }
        let hidden = has_hidden
            .get()
            .then(|| "files among the HIDDEN_PATHS are left out".into());
        let remarks = listed
            .remark()
            .into_iter()
            .chain(patch.remark())
            .chain(hidden);
        let brief = listed.summary.brief.to_string();
        sheet.add(
            "Changed",
            Some(mask(
                &remarks.fold(brief, |all, one| format!("{all}; {one}")),
            )),
        );
        let mut pieces = Vec::from_iter((!text.is_empty()).then_some(Piece::Text(text)));
        if is_cut {
            let cut =
                "the rest is left out; `mcp-wezterm diff` with this id prints it all, unmasked";
            pieces.push(Piece::Remark(cut.into()));
        }
        sheet.parts.extend((!pieces.is_empty()).then_some(Part {
            title: "Diff",
            language: "diff",
            pieces,
        }));
        Ok(())
    }
}
