//! Judges what an undo would write for an agent, by the rules that hold for that agent's commands.

use std::io;
use std::path::PathBuf;

use rustix::fs::FileType;

use super::git_control::{Branches, Inspector, Role};
use super::git_reading::read_control;
use super::git_restoring::Restoring;
use super::guard::Protection;
use super::guard::edits::undoing::Undoing;
use super::layout::Layout;
use crate::git::Branch;
use crate::paths::{is_below, real};
use crate::permissions::Permissions;
use crate::text::inert;
use crate::undo::Edit;

pub(crate) struct WritablePaths {
    layout: Layout,
    protection: Protection,
    home: PathBuf,
    restoring: Restoring,
    undoing: Undoing,
}

impl WritablePaths {
    pub(crate) fn new(permissions: &Permissions) -> io::Result<Self> {
        let layout = Layout::new(permissions, None)?;
        Ok(Self {
            protection: Protection::new(permissions, &layout, None)?,
            layout,
            home: real(&permissions.home),
            restoring: Restoring::default(),
            undoing: Undoing::new(permissions),
        })
    }

    /// None unless the edit gives a git configuration other content.
    fn is_safe_for_git(&self, edit: &Edit) -> Option<bool> {
        let (
            path,
            Layout {
                restrictions,
                write,
                ..
            },
        ) = (&edit.path, &self.layout);
        let git = restrictions.git.as_ref().filter(|git| git.watches(path))?;
        let folder = path.parent().filter(|it| !restrictions.protects(it))?;
        Role::of(path, folder).filter(|role| *role == Role::Config)?;
        let wanted = match (edit.was, edit.will_be) {
            (Some(FileType::RegularFile), None) if path.ends_with("config.worktree") => &[][..],
            (None | Some(FileType::RegularFile), Some(FileType::RegularFile)) => {
                edit.settings.as_deref()?
            }
            _ => return None,
        };
        let inspector = Inspector::new(git, write, &self.home, |it| it.into());
        let is_safe = |change, branches| {
            inspector
                .change(path, change, Branches::All(branches))
                .is_ok_and(|it| it.is_empty())
        };
        let Ok(now) = read_control(path) else {
            return Some(false);
        };
        Some(match edit.was {
            None => is_safe((&now, wanted), Branch::New),
            // What a command could add unasked, an undo can take away.
            Some(_) => {
                is_safe((&now, wanted), Branch::InUse) || is_safe((wanted, &now), Branch::Unknown)
            }
        })
    }

    /// An error says why a command could not make this edit.
    pub(crate) fn check(&mut self, edit: &Edit) -> Result<(), String> {
        let (path, rules) = (&edit.path, &self.layout.restrictions);
        // Only a folder's mode changes if it stays a folder.
        let is_replaced = edit.was != Some(FileType::Directory) || edit.will_be != edit.was;
        let why = if !is_below(path, &self.layout.write) {
            "lies outside what this profile can write"
        } else if is_below(path, &rules.hidden) {
            "is hidden"
        } else if rules.git.iter().any(|git| git.watches(path)) && !self.restoring.allows(edit) {
            "is protected, and would become part of a repository that was never judged with it"
        } else if let Some(is_safe) = self.is_safe_for_git(edit) {
            match is_safe {
                true => return Ok(()),
                false => "is protected, and would get git settings that need the person's yes",
            }
        } else if (self.protection).allows(
            rules,
            path,
            edit.was,
            is_replaced.then_some(edit.will_be),
        ) || (self.protection.is_editable(rules, path) && self.undoing.allows(edit))
        {
            return Ok(());
        } else {
            "is protected"
        };
        Err(format!("{} {why}", inert(&path.to_string_lossy())))
    }
}
