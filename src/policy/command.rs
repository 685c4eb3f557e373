//! Judges one simple command, and the commands that it wraps.

use std::borrow::Cow;
use std::mem::{replace, take};

use super::expand::{Arg, Shape, expand_globs};
use super::findings::Finding;
use super::folders::{Exit, Folders};
use super::limits::TooLarge;
use super::names::{base_name, listed};
use super::request::{Dialect, Place};
use super::rules::spelled_arguments;
use super::syntax::{Part, Word};
use super::tools;
use super::usage::{Access, Inner, Usage};
use super::walk::Walk;
use super::wrappers;
use super::{prefixes, programs};

/// Builtins whose arguments are assignments.
const DECLARERS: &str = "export declare typeset local readonly";
/// Programs that show only names and sizes, whatever their arguments.
const LOOKERS: &str = "ls stat test [ realpath readlink df findmnt";
/// Programs that tell of the file system that a path is on, and do not open it.
const MOUNT_QUERIES: &str = "df findmnt";

impl Walk<'_> {
    pub fn simple(&mut self, words: &[Word], part: &str, at: &Folders) -> Result<Exit, TooLarge> {
        let count = words.iter().take_while(|word| word.is_assignment()).count();
        let (assignments, words) = words.split_at(count);
        if words.is_empty() {
            for assignment in assignments {
                self.set_variable(assignment, part, at);
            }
        } else {
            for assignment in self.arguments(assignments, part, at) {
                self.assign(&assignment, false);
            }
        }
        // Globs and braces in a program's name are read differently by each shell.
        let is_pattern = |part: &Part| matches!(part, Part::Bare(text) if text.contains('{'));
        if words
            .first()
            .is_some_and(|w| w.parts.iter().any(is_pattern))
        {
            self.findings.note(part, Finding::NotUnderstood);
        }
        let args = self.arguments(words, part, at);
        self.run(&args, true, part, at)
    }

    /// `by_shell` is false for a command that a wrapper starts.
    fn run(
        &mut self,
        words: &[Arg],
        by_shell: bool,
        part: &str,
        at: &Folders,
    ) -> Result<Exit, TooLarge> {
        let Some((program, args)) = words.split_first() else {
            return Ok(Exit::at(at));
        };
        let name = base_name(&program.text);
        self.findings.program_uses.add(name);
        // What `xargs` appends comes from its input.
        let has_unknown_words = args.iter().any(|arg| arg.shape == Shape::Anything);
        self.findings.varies |= has_unknown_words || programs::depends_on_shell_state(name, args);
        self.check_deny_list(program, args, part, at);
        if program.exact().is_none() {
            self.findings.note(part, Finding::NotUnderstood);
        }
        match program.text.as_str() {
            "cd" => return Ok(self.change_folder(args, part, at)),
            "pushd" | "popd" | "chdir" => {
                self.findings.note(part, Finding::NotUnderstood);
                let end = self.change_folder(args, part, at).either();
                return Ok(Exit::at(&end.union(&Folders::unknown())));
            }
            _ => {}
        }
        let (folders, args) = self.without_git_options(&program.text, args);
        let has_globs = args.iter().any(|arg| matches!(arg.shape, Shape::Glob(_)));
        let mut expanded = Cow::Borrowed(args);
        if has_globs && (self.judges_paths(Access::Any) || tools::is_guarded(name)) {
            expanded = expand_globs(args, at, &mut self.files).into();
        }
        let mut usage = self.usage(name, args, &expanded);
        tools::add_leaks(name, &expanded, &mut usage);
        if self.check_allow_list(&program.text, args, &usage, part, at) {
            self.check_origin(&program.text, by_shell, part);
        }
        self.check_exposure(&usage, part);
        let inside = self.enter_folders(&folders, part, at);
        self.check_operands(name, &usage, part, &inside);
        for assignment in &usage.assignments {
            self.assign(assignment, listed(DECLARERS, name));
        }
        self.run_inner(name, args, usage.inner, part, at)
    }

    /// The entry `git log` also covers `git -C folder log`. Returns such folders, and what is left.
    fn without_git_options<'w>(&self, program: &str, args: &'w [Arg]) -> (Vec<&'w Arg>, &'w [Arg]) {
        if base_name(program) == "git" {
            let (folders, rest) = tools::after_leading_options(args);
            if self.rules.allowed_arguments("git", rest) > self.rules.allowed_arguments("git", args)
            {
                return (folders, rest);
            }
        }
        (Vec::new(), args)
    }

    fn check_operands(&mut self, name: &str, usage: &Usage, part: &str, at: &Folders) {
        if listed(MOUNT_QUERIES, name) && self.rules.describes_reading {
            return;
        }
        let access = match usage.recursion {
            _ if !usage.objections.is_empty() || !tools::is_known(name) => Access::Any,
            Some(shown) => Access::Recurse(shown),
            None if listed(LOOKERS, name) => Access::Look,
            None => Access::Read,
        };
        for path in &usage.paths {
            self.check_path(path, part, at, access);
            // An entry may spell out what was objected to.
            if let (Access::Any, Some(shown)) = (access, usage.recursion) {
                self.check_path(path, part, at, Access::Recurse(shown));
            }
        }
        if usage.saves_download && self.rules.permissions.writes && self.rules.protects_anything() {
            self.check_path(&Arg::new(".", Shape::Exact), part, at, Access::Any);
        }
    }

    fn check_deny_list(&mut self, program: &Arg, args: &[Arg], part: &str, at: &Folders) {
        for program in expand_globs(std::slice::from_ref(program), at, &mut self.files) {
            // zsh runs `=name` as `name`.
            let name = base_name(&program.text).trim_start_matches('=');
            if let Some(entry) = self.rules.deny.command(name, args, at, &mut self.files) {
                self.findings.note(part, Finding::DenyListed(entry));
            }
        }
    }

    /// Wrappers keep their globs, so that the deny list sees `/*` in the command they run.
    fn usage(&self, name: &str, args: &[Arg], expanded: &[Arg]) -> Usage {
        if listed(DECLARERS, name) {
            return tools::declaration(args);
        }
        if name == "read" {
            let known = &self.expander.variables;
            return tools::read(args, |name| {
                self.may_assign(name) && !known.contains_key(name)
            });
        }
        let cannot_write = self.leaves_paths_to_kernel() && !self.rules.permissions.writes;
        wrappers::unwrap(name, args)
            .unwrap_or_else(|| tools::usage(name, expanded, self.dialect, cannot_write))
    }

    /// Tells whether an entry or a prefix stands for the program by its name.
    fn check_allow_list(
        &mut self,
        program: &str,
        args: &[Arg],
        usage: &Usage,
        part: &str,
        at: &Folders,
    ) -> bool {
        let mut spelled = self.rules.allowed_arguments(program, args);
        if spelled.is_none() && program.starts_with('/') {
            spelled = self.rules.allowed_arguments(base_name(program), args);
            spelled = spelled.filter(|_| self.files.is_on_path(program));
        }
        let objection = |spelled: usize| usage.objections.iter().find(|o| o.index >= spelled);
        let blocked_save =
            usage.saves_download && (!self.rules.permissions.writes || self.may_be_hidden(at));
        let finding = match spelled.map(objection) {
            Some(None) if blocked_save => Finding::WritesFile,
            Some(None) if self.lacks_confinement_for(program) => Finding::NeedsConfinement,
            Some(None) => return true,
            Some(Some(objection)) => Finding::Argument(&objection.argument),
            None => Finding::Unlisted(None),
        };
        let prefix = prefixes::approvable(program, args).filter(|prefix| {
            !usage.wraps && self.rules.permissions.writes && objection(prefix.len() - 1).is_none()
        });
        let Some(prefix) = prefix else {
            self.findings.note(part, finding);
            return false;
        };
        let covers = |approved: &String| {
            let words: Vec<&str> = approved.split(' ').collect();
            spelled_arguments(&words, program, args).is_some()
        };
        if self.approved.iter().any(covers) {
            self.findings.note(part, Finding::Approved);
        } else {
            self.findings
                .note(part, Finding::Unlisted(Some(&prefix.join(" "))));
        }
        true
    }

    fn run_inner(
        &mut self,
        name: &str,
        args: &[Arg],
        inner: Vec<Inner>,
        part: &str,
        at: &Folders,
    ) -> Result<Exit, TooLarge> {
        let mut end = at.clone();
        if inner.is_empty() {
            self.findings.interactive |= programs::takes_typed_code(name, args);
            if let Some(input) = self.input.take().filter(|_| programs::is_shell(name)) {
                self.nested(|walk| walk.in_new_shell(&input, Dialect::Bash, at))?;
            }
        }
        for inner in inner {
            let reached = self.nested(|walk| match &inner {
                Inner::Command(words) => Ok(walk.run(words, false, part, at)?.either()),
                Inner::Eval(text) => walk.text(text, at),
                Inner::Script(text, dialect) => walk.in_new_shell(text, *dialect, at),
                Inner::Remote(text) => walk.on_other_host(text).map(|_| at.clone()),
            })?;
            end = end.union(&reached);
        }
        Ok(Exit::at(&end))
    }

    /// A new shell has none of this one's variables, and leaves its folder as it is.
    fn in_new_shell(
        &mut self,
        text: &str,
        dialect: Dialect,
        at: &Folders,
    ) -> Result<Folders, TooLarge> {
        let variables = take(&mut self.expander.variables);
        let dialect = replace(&mut self.dialect, dialect);
        let result = self.text(text, at);
        (self.expander.variables, self.dialect) = (variables, dialect);
        result.map(|_| at.clone())
    }

    fn on_other_host(&mut self, text: &str) -> Result<Folders, TooLarge> {
        let place = replace(&mut self.files.place, Place::Remote);
        // Its login shell is unknown, and the zsh dialect is the narrower one.
        let result = self.in_new_shell(text, Dialect::Zsh, &Folders::one(self.files.home()));
        self.files.place = place;
        result
    }
}
