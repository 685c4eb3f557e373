//! Judges the files and folders that a command names.

use std::path::Path;
use std::slice;

use super::expand::{Arg, Shape, UNKNOWN, expand_globs};
use super::findings::Finding;
use super::folders::{Exit, Folders};
use super::paths::{WILDCARDS, is_stream, normalise};
use super::syntax::Redirect;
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
            self.check_path(&target, at, writes);
        }
    }

    /// Checks a path against `ALLOWED_PATHS`, and one that is `written` against the server's own.
    pub fn check_path(&mut self, arg: &Arg, at: &Folders, written: bool) {
        let needless = !(self.rules.limits_paths || written) || arg.exact().is_some_and(is_stream);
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
        if !(proven && complete) && self.rules.limits_paths {
            self.findings.note(&arg.text, Finding::UnknownPath);
        }
        for path in paths.iter().filter(|_| !known.is_empty()) {
            self.check_located(&arg.text, path, written);
        }
    }

    pub fn check_located(&mut self, part: &str, absolute: &Path, written: bool) {
        if !(self.rules.limits_paths || written) {
            return;
        }
        let local = self.files.is_local();
        let resolved = self.files.resolve(absolute);
        if written && local && self.rules.protects(&resolved.path) {
            self.findings.note(part, Finding::Protected);
        }
        if !self.rules.permits(&resolved.path, local) && (local || resolved.certain) {
            self.findings.note(part, Finding::OutsidePaths);
        } else if !resolved.certain && self.rules.limits_paths {
            self.findings.note(part, Finding::UnknownPath);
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
                if self.rules.limits_paths {
                    self.findings.note(part, Finding::UnknownPath);
                }
                let (success, failure) = (Folders::unknown(), at.clone());
                return Exit { success, failure };
            }
        };
        self.check_path(target, at, false);
        let (paths, complete) = at.locate(&target.text);
        let mut success = Folders::default();
        success.unknown = !complete;
        let mut certain = complete && options <= 1;
        for path in paths {
            // A shell tries `..` on the text of the path first, and the kernel's way second.
            let logical = normalise(&path);
            self.check_located(&target.text, &logical, false);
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
}
