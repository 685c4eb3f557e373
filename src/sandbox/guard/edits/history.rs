//! Finds the commits that gave a path some content.

use std::io::{BufRead, Write};
use std::path::Path;

use super::reader::{Reader, git_with_objects};
use super::trees::Version;

const LOG: &str = "log --format=%H --raw -c --root --no-abbrev --no-renames --full-history \
    --ignore-missing --stdin";

/// What a commit has at a path.
pub(super) struct Sought<'a> {
    pub(super) name: &'a Path,
    pub(super) version: &'a Version,
}

impl Sought<'_> {
    /// Whether a commit for which `counts` holds brought it into the history of one of the `tips`.
    pub(super) fn is_brought(
        &self,
        repository: &Path,
        scratch: &Path,
        tips: &[String],
        counts: impl Fn(&str) -> bool,
    ) -> Option<bool> {
        let mut git = git_with_objects(repository, scratch, LOG)?;
        let mut git = Reader::start(git.arg("--").arg(self.name))?;
        // git reads all of this before it prints anything.
        let _ = git.input.take()?.write_all(tips.join("\n").as_bytes());
        let mut commit = String::new();
        let mut lines = (&mut git.output).lines().map_while(Result::ok);
        Some(lines.any(|line| {
            if !line.is_empty() && !line.starts_with(':') {
                commit = line;
                return false;
            }
            self.is_result_of(&line) && counts(&commit)
        }))
    }

    /// `line` is in git's raw format: a colon for each parent, the modes, the ids, a status and the path.
    fn is_result_of(&self, line: &str) -> bool {
        let Some((fields, name)) = line.split_once('\t') else {
            return false;
        };
        let parents = fields.bytes().take_while(|byte| *byte == b':').count();
        let fields: Vec<_> = fields[parents..].split(' ').collect();
        Path::new(name) == self.name
            && fields.get(parents) == Some(&&*self.version.mode)
            && fields.get(2 * parents + 1) == Some(&&*self.version.id)
    }
}
