//! Follows a script command by command, keeping track of where the shell may be.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::expand::{Arg, Expander, Shape, UNKNOWN, expand_globs};
use super::findings::{Finding, Findings};
use super::folders::{Exit, Folders};
use super::limits::{MAX_NESTING_LEVELS, MAX_TEXT_BYTES, TooLarge};
use super::paths::{Files, REMOTE_HOME, normalise};
use super::request::{Dialect, Place};
use super::rules::Rules;
use super::syntax::{self, Body, Command, Joint, Part, Redirect, Substitution, Word};
use super::usage::Access;
use super::variables;

/// Text given to `eval`, `sh -c` or backticks is parsed again. This bounds the sum.
const MAX_PARSED_BYTES: usize = 4 * MAX_TEXT_BYTES;
/// What starting a parse costs, in bytes of text.
const PARSE_OVERHEAD_BYTES: usize = 16;
/// A `for` loop is judged once per value, until the repeats add up to this much text.
const MAX_UNROLLED_BYTES: usize = 128 << 10;

pub struct Walk<'a> {
    pub rules: &'a Rules,
    pub approved: &'a [String],
    pub dialect: Dialect,
    pub files: Files<'a>,
    pub expander: Expander,
    pub findings: Findings,
    /// Text that the current command gets on its standard input, where that is known.
    pub input: Option<String>,
    /// The variables of the loops around the current command.
    pub loop_variables: Vec<String>,
    /// The variables that were known before those loops.
    pub fixed: Vec<String>,
    /// The variables that were set, in order, and are not yet in doubt.
    pub assigned: Vec<String>,
    pub doubtful: HashSet<String>,
    depth: usize,
    parsed_bytes: usize,
    unrolled_bytes: usize,
}

impl<'a> Walk<'a> {
    pub fn new(
        rules: &'a Rules,
        dialect: Dialect,
        place: Place<'a>,
        approved: &'a [String],
    ) -> Self {
        Self {
            rules,
            approved,
            dialect,
            files: Files::new(place),
            expander: Expander::new(),
            findings: Findings::default(),
            input: None,
            loop_variables: Vec::new(),
            fixed: Vec::new(),
            assigned: Vec::new(),
            doubtful: HashSet::new(),
            depth: 0,
            parsed_bytes: 0,
            unrolled_bytes: 0,
        }
    }

    /// Judges a request's folder and variables, and returns where its text starts.
    pub fn start(&mut self, cwd: Option<&Path>, env: &BTreeMap<String, String>) -> Folders {
        for (name, value) in env {
            if !variables::is_harmless(name, value) {
                self.findings.note(name, Finding::Variable);
            }
        }
        let cwd = cwd.unwrap_or(Path::new(""));
        let folder = self.files.home().join(cwd.strip_prefix("~").unwrap_or(cwd));
        let normal = normalise(&folder);
        // Where any folder will do, its text is enough, and a verdict need not wait for the disk.
        let matters = self.rules.limits_paths
            || (self.is_confined() && !self.rules.private.is_empty())
            || self
                .rules
                .hidden(self.files.is_local())
                .holds_by(&normal, super::secrets::may_be_same);
        // An agent without a project starts in the home folder, which it need not be able to read.
        let is_exempt = normal == Path::new(REMOTE_HOME)
            || (self.rules.describes_reading
                && self.files.is_local()
                && normal == self.files.resolve(self.files.home()).path);
        if matters && !is_exempt {
            self.check_located(&folder.to_string_lossy(), &folder, Access::Look);
        }
        Folders::one(&folder)
    }

    /// Runs `judge` one level of nesting deeper.
    pub fn nested<T>(
        &mut self,
        judge: impl FnOnce(&mut Self) -> Result<T, TooLarge>,
    ) -> Result<T, TooLarge> {
        if self.depth == MAX_NESTING_LEVELS {
            return Err(TooLarge::Nesting);
        }
        self.depth += 1;
        let mark = self.assigned.len();
        let result = judge(self);
        self.doubt_since(mark);
        self.depth -= 1;
        result
    }

    pub fn text(&mut self, text: &str, at: &Folders) -> Result<Folders, TooLarge> {
        self.parsed_bytes += text.len() + PARSE_OVERHEAD_BYTES;
        if self.parsed_bytes > MAX_PARSED_BYTES {
            return Err(TooLarge::Work);
        }
        let reading = syntax::read(text, self.dialect, self.depth)?;
        if let Some(entry) = self.rules.deny.fragment(text) {
            self.findings.note(text, Finding::DenyListed(entry));
        }
        if let Some(offset) = reading.doubt {
            let part = text.get(offset..).filter(|rest| !rest.trim().is_empty());
            self.findings
                .note(part.unwrap_or(text), Finding::NotUnderstood);
        }
        let end = self.script(&reading.script, text, at)?;
        if reading.misread {
            self.walk_without_tree(text, at)?;
        }
        Ok(end)
    }

    /// Looks for commands to deny in text that the parser got wrong or gave up on.
    pub fn walk_without_tree(&mut self, text: &str, at: &Folders) -> Result<Folders, TooLarge> {
        self.script(&syntax::read_without_tree(text), text, at)
    }

    fn script(
        &mut self,
        script: &[Command],
        text: &str,
        at: &Folders,
    ) -> Result<Folders, TooLarge> {
        let mut at = at.clone();
        for list in script.chunk_by(|_, next| next.joint != Joint::Sequence) {
            let mark = self.assigned.len();
            let end = self.list(list, text, &at)?;
            if list.last().is_some_and(|last| last.background) {
                self.doubt_since(mark);
            }
            // zsh sends only the last pipeline of a list to the background.
            at = match list.last() {
                Some(last) if last.background && self.dialect == Dialect::Bash => at,
                Some(last) if last.background => at.union(&end),
                _ => end,
            };
        }
        Ok(at)
    }

    /// Pipelines joined by `&&` and `||`.
    fn list(&mut self, list: &[Command], text: &str, at: &Folders) -> Result<Folders, TooLarge> {
        let mut exit = Exit::default();
        // Only the first pipeline is sure to run.
        let mut after_first = None;
        for pipeline in list.chunk_by(|_, next| next.joint == Joint::Pipe) {
            let mark = after_first.unwrap_or(usize::MAX);
            exit = match pipeline[0].joint {
                Joint::And => {
                    let next = self.pipeline(pipeline, text, &exit.success.or(at))?;
                    let failure = exit.failure.union(&next.failure);
                    Exit { failure, ..next }
                }
                Joint::Or => {
                    self.doubt_since(mark);
                    let next = self.pipeline(pipeline, text, &exit.failure.or(at))?;
                    self.doubt_since(mark);
                    let success = exit.success.union(&next.success);
                    Exit { success, ..next }
                }
                _ => self.pipeline(pipeline, text, at)?,
            };
            after_first.get_or_insert(self.assigned.len());
        }
        self.doubt_since(after_first.unwrap_or(usize::MAX));
        Ok(exit.either())
    }

    fn pipeline(
        &mut self,
        pipeline: &[Command],
        text: &str,
        at: &Folders,
    ) -> Result<Exit, TooLarge> {
        let mut exit = Exit::default();
        let mut piped = None;
        for (index, command) in pipeline.iter().enumerate() {
            self.input = piped;
            let mark = self.assigned.len();
            exit = self.command(command, text, at)?;
            if pipeline.len() > 1 || !command.redirects.is_empty() {
                self.doubt_since(mark);
            }
            piped = (index + 1 < pipeline.len())
                .then(|| printed(command))
                .flatten();
        }
        // Whether the last command of a pipeline runs in this shell depends on the shell.
        if pipeline.len() > 1 || pipeline[0].negated {
            exit = Exit::at(&exit.either().union(at));
        }
        Ok(exit)
    }

    fn command(&mut self, command: &Command, text: &str, at: &Folders) -> Result<Exit, TooLarge> {
        let part = text.get(command.span.clone()).unwrap_or_default();
        let input = fed(command).map(str::to_owned).or(self.input.take());
        for substitution in &command.substitutions {
            self.nested(|walk| match substitution {
                Substitution::Parsed(script) => walk.script(script, text, at),
                Substitution::Text(inner) => walk.text(inner, at),
            })?;
        }
        self.input = input;
        let is_fed_unknown =
            fed(command).is_some_and(|fed| fed.contains('$') || fed.contains(UNKNOWN));
        self.findings.varies |= at.unknown || is_fed_unknown || !command.substitutions.is_empty();
        let open = self.findings.program_uses.open();
        self.check_expansions(command, part);
        // In `a=1 b=$(cat $a)`, the substitution was judged before `a` was set.
        if matches!(&command.body, Body::Simple(words) if words.len() > 1 && words.iter().all(Word::is_assignment))
            && !command.substitutions.is_empty()
        {
            self.findings.note(part, Finding::NotUnderstood);
        }
        // The shell opens these before the command runs, and so before it sets any variable.
        for redirect in &command.redirects {
            self.redirect(redirect, part, at);
        }
        let mut exit = match &command.body {
            Body::Simple(words) => self.simple(words, part, at)?,
            body => Exit::at(&self.nested(|walk| walk.compound(body, text, part, at))?),
        };
        if !command.redirects.is_empty() {
            // `name=value <$name` is the exception: it may use either value.
            let sets_only = matches!(&command.body, Body::Simple(words) if words.iter().all(Word::is_assignment));
            // A command whose redirection fails does not run.
            exit.failure = exit.failure.union(at);
            // With no command, zsh runs a pager.
            if sets_only {
                self.findings.note(part, Finding::NotUnderstood);
            }
        }
        self.findings.program_uses.close(&open);
        if self.files.is_overworked() {
            return Err(TooLarge::Work);
        }
        Ok(exit)
    }

    fn compound(
        &mut self,
        body: &Body,
        text: &str,
        part: &str,
        at: &Folders,
    ) -> Result<Folders, TooLarge> {
        let mut end = at.clone();
        let (mark, mut fixed) = (self.assigned.len(), self.fixed.len());
        if matches!(body, Body::While(_)) {
            fixed = self.fix_known_variables();
        }
        match body {
            Body::Simple(_) => {}
            Body::Group(script) => end = self.script(script, text, at)?,
            Body::Subshell(script) => drop(self.script(script, text, at)?),
            Body::Branches(sections) | Body::While(sections) => {
                for section in sections {
                    end = self.script(section, text, &end)?.union(&end);
                    self.doubt_since(mark);
                }
            }
            Body::For { name, values, body } => {
                let values = self.loop_values(name, values, part, at);
                fixed = self.fix_known_variables();
                self.loop_variables.push(name.clone());
                for value in values {
                    self.remember(name, value);
                    end = self.script(body, text, at)?.union(&end);
                    self.doubt_since(mark);
                }
                self.loop_variables.pop();
                self.expander.variables.remove(name);
            }
        }
        self.fixed.truncate(fixed);
        // Each round of such a loop would start somewhere else.
        let moved = at.clone().union(&end) != *at;
        if matches!(body, Body::While(_) | Body::For { .. }) && moved {
            self.findings.note(part, Finding::NotUnderstood);
            end.unknown = true;
        }
        Ok(end)
    }

    fn loop_values(&mut self, name: &str, words: &[Word], part: &str, at: &Folders) -> Vec<Arg> {
        if !self.may_assign(name) {
            self.findings.note(part, Finding::Variable);
        }
        let args = self.arguments(words, part, at);
        let mut values = expand_globs(&args, at, &mut self.files);
        // A glob left over must not be expanded later, when the folder may be another.
        for value in values.iter_mut().filter(|value| !value.is_known()) {
            if self.files.is_local() {
                value.shape = Shape::Partial;
            }
        }
        let repeated_bytes = values.len().saturating_sub(1) * part.len();
        if values.is_empty() || self.unrolled_bytes + repeated_bytes > MAX_UNROLLED_BYTES {
            return vec![Arg::new(UNKNOWN, Shape::Partial)];
        }
        self.unrolled_bytes += repeated_bytes;
        values
    }

    pub fn arguments(&mut self, words: &[Word], part: &str, at: &Folders) -> Vec<Arg> {
        let home = self.files.home().to_string_lossy();
        let mut args = Vec::with_capacity(words.len());
        for word in words {
            let is_doubtful = word.parts.iter().any(|part| self.is_doubtful(part));
            if !self.expander.expand(word, &home, at, &mut args) || is_doubtful {
                self.findings.note(part, Finding::NotUnderstood);
            }
        }
        let is_unknown = |arg: &Arg| matches!(arg.shape, Shape::Partial | Shape::Anything);
        let mut parts = words.iter().flat_map(|word| &word.parts);
        self.findings.varies |=
            args.iter().any(is_unknown) || parts.any(|p| self.is_loose_variable(p));
        args
    }

    /// An assignment in the text may not have run, so the variable may keep an earlier value.
    fn is_loose_variable(&self, part: &Part) -> bool {
        matches!(part, Part::Variable { name, .. }
            if name != "HOME" && name != "PWD" && !self.loop_variables.contains(name))
    }
}

fn fed(command: &Command) -> Option<&str> {
    command
        .redirects
        .iter()
        .find_map(|redirect| match redirect {
            Redirect::Feed(text) => Some(text.as_str()),
            _ => None,
        })
}

/// Roughly what `echo`, `printf` or `cat <<END` prints, in case it is piped to a shell.
fn printed(command: &Command) -> Option<String> {
    let Body::Simple(words) = &command.body else {
        return None;
    };
    let (program, args) = words.split_first()?;
    match program.bare()? {
        "cat" => fed(command).map(str::to_owned),
        "echo" | "printf" => {
            let args = args.iter().map(Word::literal);
            let args: Vec<_> = args.skip_while(|arg| arg.starts_with(['-', '%'])).collect();
            Some(args.join(" ").replace("\\n", "\n"))
        }
        _ => None,
    }
}
