//! Judges the files and folders that a command names.

use std::path::Path;
use std::slice;

use super::expand::{Arg, FOUND, Shape, UNKNOWN, expand_globs};
use super::findings::Finding;
use super::folders::{Exit, Folders};
use super::paths::{WILDCARDS, is_stream, normalise};
use super::secrets::{may_be_same, may_leave_proc, would_show, would_show_remotely};
use super::syntax::Redirect;
use super::usage::{Access, Shown};
use super::walk::Walk;

impl Walk<'_> {
    pub fn redirect(&mut self, redirect: &Redirect, part: &str, at: &Folders) {
        let (word, writes) = match redirect {
            Redirect::Read(word) => (word, false),
            Redirect::Write(word) => (word, true),
            Redirect::Feed(_) => return,
        };
        let targets = self.arguments(slice::from_ref(word), part, at);
        for target in expand_globs(&targets, at, &mut self.files) {
            // Opening /dev/stdin to write would truncate the file that the command reads.
            let is_input = matches!(target.text.as_str(), "/dev/stdin" | "/dev/fd/0");
            if writes && (is_input || !target.exact().is_some_and(is_stream)) {
                self.findings.note(part, Finding::WritesFile);
            }
            // bash opens a connection for /dev/tcp/host/port, and an unknown name may be that.
            let connects = ["/dev/tcp/", "/dev/udp/"]
                .iter()
                .any(|d| target.text.starts_with(d));
            if connects || matches!(target.shape, Shape::Partial | Shape::Anything) {
                self.findings.note(part, Finding::NotUnderstood);
            }
            let access = if writes { Access::Write } else { Access::Read };
            self.check_path(&target, part, at, access);
        }
    }

    /// Whether any list has a say about this use of a path.
    pub fn judges_paths(&self, access: Access) -> bool {
        let may_write = access == Access::Any && self.rules.protects_anything();
        self.rules.limits_paths || access == Access::Write || may_write || self.keeps_secrets()
    }

    fn keeps_secrets(&self) -> bool {
        !self.rules.hidden(true).is_empty()
            || !self.rules.private.is_empty()
            || self.guards_variables()
    }

    pub fn leaves_paths_to_kernel(&self) -> bool {
        self.rules.permissions.is_workspace || (self.is_confined() && self.rules.describes_reading)
    }

    /// `part` uses a path that cannot be told.
    fn unknown_path(&mut self, part: &str, access: Access) {
        let shows_content = !matches!(access, Access::Look | Access::Recurse(Shown::Names));
        if self.leaves_paths_to_kernel() {
        } else if self.rules.limits_paths {
            self.findings.note(part, Finding::UnknownPath);
        } else if shows_content && self.keeps_secrets() {
            self.findings.note(part, Finding::MaybeHidden);
        }
    }

    /// Checks a path that the command `part` names against the profile's paths and the server's own.
    pub fn check_path(&mut self, arg: &Arg, part: &str, at: &Folders, access: Access) {
        // For secrets, the folders that `find` starts in are judged instead.
        let is_found = arg.text == FOUND && !self.rules.limits_paths;
        let needless = !self.judges_paths(access) || is_found || arg.exact().is_some_and(is_stream);
        if needless || self.files.is_overworked() {
            return;
        }
        let mut known = arg.text.as_str();
        let mut proven = arg.is_known();
        if matches!(arg.shape, Shape::Glob(_)) && !self.files.is_local() {
            proven = true;
        } else if !proven {
            // The folder before the first unknown piece may already be outside.
            let unknown = |c| UNKNOWN.contains(c) || WILDCARDS.contains(&c);
            let before = known.split(unknown).next().unwrap_or_default();
            known = &before[..before.rfind('/').map_or(0, |slash| slash + 1)];
        }
        let (paths, complete) = at.locate(known);
        if !(proven && complete) {
            self.unknown_path(part, access);
        }
        let shown = if arg.text.contains(UNKNOWN) {
            part
        } else {
            &arg.text
        };
        for path in paths.iter().filter(|_| !known.is_empty()) {
            self.check_located(shown, path, access);
        }
    }

    pub fn check_located(&mut self, part: &str, absolute: &Path, access: Access) {
        if !self.judges_paths(access) {
            return;
        }
        let (rules, local) = (self.rules, self.files.is_local());
        let (resolved, written) = (self.files.resolve(absolute), normalise(absolute));
        let path = resolved.path.as_path();
        let target = (path != written).then(|| path.to_string_lossy());
        let target = target.as_deref();
        let either =
            |holds: &dyn Fn(&Path) -> bool| holds(path) || (target.is_some() && holds(&written));
        if access == Access::Write && local && rules.is_own_file(path) {
            self.findings.note(part, Finding::Protected);
        }
        let may_write = access == Access::Write || (access == Access::Any && !self.is_confined());
        if may_write && either(&|path| rules.protects(path)) {
            let is_sure = access == Access::Write;
            self.findings.note(
                part,
                if is_sure {
                    Finding::Unwritable
                } else {
                    Finding::MaybeUnwritable
                },
            );
        }
        if either(&|path| rules.hidden(local).holds_by(path, may_be_same)) {
            let is_walled = self.is_confined();
            self.findings.note(
                part,
                if is_walled {
                    Finding::Walled(target)
                } else {
                    Finding::Hidden(target)
                },
            );
        }
        if !self.is_confined() && self.keeps_secrets() {
            self.check_unconfined(part, absolute, path, access);
        }
        let is_private = rules.private.holds(path)
            || (matches!(access, Access::Recurse(_))
                && rules.private.below_by(path, may_be_same).next().is_some());
        let reads = !matches!(access, Access::Any | Access::Write) || self.is_confined();
        if local && reads && is_private && !rules.permits_reading(path) {
            self.findings.note(part, Finding::Private);
        }
        let permitted = rules.permits(path, local) || (!may_write && rules.permits_reading(path));
        if !permitted && (local || resolved.certain) {
            self.findings.note(part, Finding::OutsidePaths(target));
        } else if !resolved.certain && (local || rules.limits_paths) {
            self.unknown_path(part, access);
        }
    }

    /// Finds the secrets that a path leads to without naming them.
    fn check_unconfined(&mut self, part: &str, absolute: &Path, path: &Path, access: Access) {
        let (rules, local) = (self.rules, self.files.is_local());
        let reads_tree = access == Access::Recurse(Shown::Contents);
        let shows_variables = rules.environments.holds_by(path, may_be_same)
            || (reads_tree
                && rules
                    .environments
                    .below_by(path, may_be_same)
                    .any(|_| is_process(path)));
        if shows_variables && access != Access::Look && self.guards_variables() {
            self.findings.note(part, Finding::HiddenVariable);
        }
        let is_above_home = path.iter().any(|name| name == "\0..");
        if !local && (is_above_home || may_leave_proc(absolute, path)) {
            self.unknown_path(part, access);
        }
        let Access::Recurse(shown) = access else {
            return;
        };
        let mut below = rules.hidden(local).below_by(path, may_be_same);
        let is_shown = |hidden: &&Path| {
            if local {
                would_show(hidden, path, shown, rules.allows_root())
            } else {
                would_show_remotely(hidden, shown)
            }
        };
        if let Some(hidden) = below.find(is_shown) {
            self.findings
                .note(part, Finding::HoldsHidden(&hidden.to_string_lossy()));
        }
    }

    /// Whether the shell may be in a folder such as `~/.ssh`, where a new file is a setting.
    pub fn may_be_hidden(&self, at: &Folders) -> bool {
        let (folders, complete) = at.locate(".");
        let is_hidden = |folder: &Path| {
            let below_home = folder.strip_prefix(self.files.home()).unwrap_or(folder);
            below_home
                .iter()
                .any(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        !complete || folders.iter().any(|folder| is_hidden(&normalise(folder)))
    }

    /// Judges `cd` by its path, and tells where it leads.
    pub fn change_folder(&mut self, args: &[Arg], part: &str, at: &Folders) -> Exit {
        let args = expand_globs(args, at, &mut self.files);
        let is_option = |arg: &&Arg| matches!(arg.exact(), Some("-L" | "-P" | "--"));
        let options = args.iter().take_while(is_option).count();
        let home = Arg::new(self.files.home().to_string_lossy(), Shape::Exact);
        let target = match &args[options..] {
            [] => &home,
            // `-` and `+1` name earlier folders, and with two arguments zsh edits the current one.
            [only] if only.is_known() && !only.text.starts_with(['-', '+']) => only,
            _ => {
                self.unknown_path(part, Access::Look);
                let (success, failure) = (Folders::unknown(), at.clone());
                return Exit { success, failure };
            }
        };
        self.check_path(target, part, at, Access::Look);
        let (paths, complete) = at.locate(&target.text);
        let mut success = Folders::default();
        success.unknown = !complete;
        let mut certain = complete && options <= 1;
        for path in paths {
            // A shell tries `..` on the text of the path first, and the kernel's way second.
            let logical = normalise(&path);
            self.check_located(&target.text, &logical, Access::Look);
            certain &= self.files.can_enter(&path) && self.files.can_enter(&logical);
            if options > 0 || target.text.contains("..") {
                success.add(self.files.resolve(&path).path.into());
            }
            success.add(logical.into());
        }
        let failure = if certain {
            Folders::default()
        } else {
            at.clone()
        };
        Exit { success, failure }
    }

    /// Judges the folders of `git -C`, and tells where git then works.
    pub fn enter_folders(&mut self, folders: &[&Arg], part: &str, at: &Folders) -> Folders {
        let mut at = at.clone();
        for folder in folders {
            self.check_path(folder, part, &at, Access::Look);
            let (paths, complete) = at.locate(&folder.text);
            at = Folders::default();
            at.unknown = !complete || !folder.is_known();
            for path in paths.into_iter().filter(|_| folder.is_known()) {
                at.add(path.into());
            }
        }
        at
    }
}

/// Whether this is `/proc`, above it, or a process's folder in it, unlike `/proc/sys`.
fn is_process(path: &Path) -> bool {
    let name = path.iter().nth(2).map(|name| name.to_string_lossy());
    name.is_none_or(|name| name.ends_with("self") || !name.chars().all(char::is_alphabetic))
}
