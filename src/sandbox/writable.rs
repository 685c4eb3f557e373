//! Judges what an undo would write for an agent, by the rules that hold for that agent's commands.

use std::io;

use rustix::fs::FileType;

use super::guard::Protection;
use super::layout::Layout;
use crate::paths::is_below;
use crate::permissions::Permissions;
use crate::text::inert;
use crate::undo::Edit;

pub(crate) struct WritablePaths {
    layout: Layout,
    protection: Protection,
}

impl WritablePaths {
    pub(crate) fn new(permissions: &Permissions) -> io::Result<Self> {
        let layout = Layout::new(permissions, None)?;
        Ok(Self {
            protection: Protection::new(permissions, &layout, None)?,
            layout,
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
        } else if !(self.protection).allows(
            rules,
            path,
            edit.was,
            is_replaced.then_some(edit.will_be),
        ) {
            "is protected"
        } else {
            return Ok(());
        };
        Err(format!("{} {why}", inert(&path.to_string_lossy())))
    }
}
