//! What a push would do, and the questions that follow from that.

use std::collections::HashSet;

use super::refs::{Refs, is_id};
use crate::permissions::Lending;
use crate::sandbox::want::Loan;
use crate::text::clip;

/// The words with which git lists commits for a question.
pub(super) const LOG: &str = "log -z --no-show-signature --abbrev=10 --format=%h%x20%s";
/// For the whole push, although each update shows one at least.
pub(super) const MAX_SHOWN_COMMITS: usize = 30;
const MAX_SUBJECT_CHARS: usize = 120;

/// The question shows them all.
const MAX_UPDATES: usize = 200;
const MAX_NAME_BYTES: usize = 255;
/// More branches than this are one question, whose answer cannot be remembered.
const MAX_QUESTIONS: usize = 3;

pub(super) struct Update {
    pub(super) name: String,
    /// What the remote has. None if it lacks the ref.
    pub(super) old: Option<String>,
    /// None for a deletion.
    pub(super) new: Option<String>,
}

/// The commits on one side of an update.
#[derive(Default)]
pub(super) struct Commits {
    pub(super) count: usize,
    /// A line for each of the newest.
    pub(super) newest: Vec<String>,
}

impl Commits {
    /// `log` is what [`LOG`] has printed, of which `shown` commits are kept.
    pub(super) fn of(count: usize, log: &str, shown: usize) -> Self {
        let lines = log.split_terminator('\0').take(shown);
        let newest = lines.map(|line| clip(line, MAX_SUBJECT_CHARS)).collect();
        Self { count, newest }
    }

    pub(super) fn lines(&self, sign: char) -> impl Iterator<Item = String> {
        let more = self.count.saturating_sub(self.newest.len());
        let more = (more > 0).then(|| format!("{sign} and {more} more"));
        let newest = self.newest.iter().map(move |line| format!("{sign} {line}"));
        newest.chain(more)
    }
}

pub(super) struct Effect<'a> {
    pub(super) update: &'a Update,
    pub(super) gained: Commits,
    pub(super) lost: Commits,
    /// The ref is to lead to a blob or a tree, of which no count of commits tells.
    pub(super) is_bare_data: bool,
}

/// No character of it means anything in a refspec. git and the remote check the rest.
pub(super) fn is_ref_name(name: &str) -> bool {
    let is_plain = |c: char| !c.is_control() && !" :*^~?[\\\u{fffd}".contains(c);
    name.starts_with("refs/") && name.len() <= MAX_NAME_BYTES && name.chars().all(is_plain)
}

/// `lines` are the commands of a push. Each has to start from what the remote has.
pub(super) fn parse(lines: &[String], refs: &Refs) -> Result<Vec<Update>, String> {
    let (no_id, mut names) = (refs.no_id(), HashSet::new());
    let update = |line: &String| {
        let command = line.split('\0').next()?;
        let (old, rest) = command.split_once(' ')?;
        let (new, name) = rest.split_once(' ')?;
        let known = refs.0.get(name).map(|entry| entry.id.clone());
        let is_sound = is_ref_name(name)
            && names.insert(name.to_owned())
            && old == known.as_ref().unwrap_or(&no_id)
            && is_id(new)
            && new.len() == no_id.len();
        is_sound.then(|| Update {
            name: name.into(),
            old: known,
            new: (new != no_id).then(|| new.into()),
        })
    };
    let commands = lines.iter().filter(|line| !line.starts_with("shallow "));
    match commands.map(update).collect::<Option<Vec<_>>>() {
        None => Err("this push names a ref that cannot be pushed with a lent login".into()),
        Some(all) if all.len() > MAX_UPDATES => Err(format!(
            "a push with a lent login can change {MAX_UPDATES} refs at most. Push them in parts"
        )),
        Some(all) => Ok(all),
    }
}

impl Effect<'_> {
    /// The branch, if this makes it or moves it forward.
    pub(super) fn advanced_branch(&self) -> Option<&str> {
        let branch = self.update.name.strip_prefix("refs/heads/");
        branch.filter(|_| self.update.new.is_some() && self.lost.count == 0 && !self.is_bare_data)
    }

    /// Such as "FORCE-push main".
    fn action(&self) -> String {
        let Update { name, old, new } = self.update;
        let shown = match (
            name.strip_prefix("refs/heads/"),
            name.strip_prefix("refs/tags/"),
        ) {
            (Some(branch), _) => branch.into(),
            (_, Some(tag)) => format!("the tag {tag}"),
            _ => name.clone(),
        };
        match (old, new) {
            (_, None) => format!("DELETE {shown}"),
            (Some(_), _) if self.advanced_branch().is_none() => format!("FORCE-push {shown}"),
            _ => format!("push {shown}"),
        }
    }

    /// The ids make a yes hold for this very update.
    fn headline(&self) -> String {
        let Update { old, new, .. } = self.update;
        let [from, to] = [old, new].map(|id| id.as_deref().unwrap_or("nothing"));
        let lost = match self.lost.count {
            0 => String::new(),
            count => format!(", {count} LOST"),
        };
        let gained = match self.is_bare_data {
            true => "FILES that are in no commit".into(),
            false => format!("{} new commit(s)", self.gained.count),
        };
        format!("{}: {gained}{lost}; from {from:.12} to {to}", self.action())
    }

    fn commits(&self) -> impl Iterator<Item = String> {
        self.gained.lines('+').chain(self.lost.lines('-'))
    }
}

/// What has to be allowed for the whole push. `is_granted` tells what needs no question.
pub(super) fn loans(
    remote: &str,
    effects: &[Effect<'_>],
    is_granted: impl Fn(&Lending) -> bool,
) -> Vec<Loan> {
    let loan = |lending, effects: &[&Effect<'_>]| {
        let headlines = effects.iter().map(|effect| effect.headline());
        let commits = effects.iter().flat_map(|effect| effect.commits());
        let details = headlines.chain(commits).collect();
        Loan { lending, details }
    };
    let (mut all, mut asked, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for effect in effects {
        let push = effect.advanced_branch().map(|branch| Lending::Push {
            remote: remote.into(),
            branch: branch.into(),
        });
        match push {
            // Somebody has deleted the branch since, so this is no fast-forward of it.
            Some(push) if effect.update.old.is_none() && is_granted(&push) => others.push(effect),
            Some(push) if is_granted(&push) => all.push(loan(push, &[effect])),
            Some(push) => asked.push((push, effect)),
            None => others.push(effect),
        }
    }
    if asked.len() > MAX_QUESTIONS {
        others.extend(asked.drain(..).map(|(_, effect)| effect));
    }
    all.extend(
        asked
            .into_iter()
            .map(|(push, effect)| loan(push, &[effect])),
    );
    if !others.is_empty() {
        // What destroys something comes first, since a short question is cut.
        others.sort_by_key(|effect| effect.action().starts_with("push "));
        let actions: Vec<_> = others.iter().map(|effect| effect.action()).collect();
        let (remote, changes) = (remote.into(), actions.join(", "));
        all.push(loan(Lending::ChangeRefs { remote, changes }, &others));
    }
    all
}
