//! Plays the remote of a push. The objects are taken out of the command's reach first. Then the person
//! is asked about them, and exactly those are pushed, if the remote's refs are still as they were shown.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::forecast::Forecast;
use super::packets::{FLUSH, Section, on_band, section};
use super::persons_git::PersonsGit;
use super::refs::Refs;
use super::relay::Relay;
use super::updates::{self, Commits, Effect, LOG, MAX_SHOWN_COMMITS, Update};

/// Without `push-options`, by which a forge can be told to do more than the question shows.
const ABILITIES: &str = "report-status delete-refs side-band-64k quiet atomic ofs-delta";
const OFFERED: [&str; 3] = ["refs/heads/", "refs/tags/", "refs/notes/"];
const MAX_PACK_BYTES: u64 = 2 << 30;

/// `agreed` is what the person has said yes to for this connection.
pub(super) fn serve(
    git: &PersonsGit<'_>,
    refs: &Refs,
    agreed: Option<&Forecast>,
) -> io::Result<()> {
    let mut channel = &git.channel.0;
    let mut lines: Vec<_> = refs
        .below(&OFFERED)
        .map(|(name, id)| format!("{id} {name}"))
        .collect();
    if lines.is_empty() {
        lines.push(format!("{} capabilities^{{}}", refs.no_id()));
    }
    lines[0] += &format!("\0{ABILITIES} object-format={}", refs.object_format());
    channel.write_all(&section(lines))?;
    let Some(request) = Section::read(&mut channel)? else {
        return Ok(());
    };
    channel.write_all(&match push(git, refs, &request, agreed) {
        Ok(report) => [&*on_band(1, &section(report)), FLUSH].concat(),
        Err(cause) => on_band(3, format!("{cause}\n").as_bytes()),
    })
}

/// Returns the lines of the report.
fn push(
    git: &PersonsGit<'_>,
    refs: &Refs,
    request: &Section,
    agreed: Option<&Forecast>,
) -> io::Result<Vec<String>> {
    let updates = updates::parse(&request.lines, refs).map_err(io::Error::other)?;
    // git leaves out what the remote has.
    let theirs: BTreeSet<_> = refs.below(&OFFERED).map(|(_, id)| id).collect();
    let relay = Relay::lasting(git, refs)?;
    let replaced = updates.iter().filter_map(|update| update.old.as_deref());
    relay.bring(
        git,
        refs,
        &theirs.iter().copied().chain(replaced).collect(),
        None,
    )?;
    let annex = relay.annex(git, refs)?;
    if updates.iter().any(|update| update.new.is_some()) {
        let words = format!("index-pack --stdin --fix-thin --max-input-size={MAX_PACK_BYTES}");
        git.command(Some(&annex.path), &words)?
            .storing_objects()
            .reading_the_channel()?
            .output()?;
    }

    let history = History {
        git,
        annex: &annex,
        theirs: theirs.into_iter().collect(),
        shown: (MAX_SHOWN_COMMITS / updates.len().max(1)).max(1),
    };
    let effects = updates.iter().map(|update| history.effect(update));
    let effects = effects.collect::<io::Result<Vec<_>>>()?;
    let lender = git.lender;
    // A `remember` may have been revoked since.
    let agreed = agreed.filter(|_| {
        git.loan
            .as_ref()
            .is_none_or(|loan| lender.is_listed(&loan.lending))
    });
    let (shown, others): (Vec<_>, Vec<_>) =
        (effects.into_iter()).partition(|effect| agreed.is_some_and(|it| it.has_shown(effect)));
    let loans = updates::loans(&git.remote.url, &others, |push| lender.is_listed(push));
    let allowed_before = updates::loans(&git.remote.url, &shown, |_| false);
    let allowed = (loans.iter().try_for_each(|loan| lender.permit(loan))).and_then(|()| {
        (allowed_before.iter().chain(&loans)).try_for_each(|loan| lender.record(&loan.lending))
    });
    let outcomes = match allowed {
        Err(why) => vec![Err(why); updates.len()],
        Ok(()) => {
            let abilities = request
                .lines
                .iter()
                .filter_map(|line| line.split_once('\0'));
            let is_atomic = abilities
                .flat_map(|(_, all)| all.split(' '))
                .any(|one| one == "atomic");
            annex.note_push(git)?;
            send(git, &annex, &updates, is_atomic)?
        }
    };
    let report = updates
        .iter()
        .zip(outcomes)
        .map(|(update, outcome)| match outcome {
            Ok(()) => format!("ok {}", update.name),
            Err(why) => format!("ng {} {why}", update.name),
        });
    Ok(std::iter::once("unpack ok".into()).chain(report).collect())
}

struct History<'a> {
    git: &'a PersonsGit<'a>,
    annex: &'a Relay,
    /// The ids of the remote's refs.
    theirs: Vec<&'a str>,
    /// How many commits of each side get a line.
    shown: usize,
}

impl History<'_> {
    fn effect<'u>(&self, update: &'u Update) -> io::Result<Effect<'u>> {
        let (gained, lost) = match (update.old.as_deref(), update.new.as_deref()) {
            (_, None) => Default::default(),
            (None, Some(new)) => (self.commits(new, &self.theirs)?, Commits::default()),
            (Some(old), Some(new)) => (self.commits(new, &[old])?, self.commits(old, &[new])?),
        };
        let is_bare_data = match &update.new {
            Some(new) if gained.count == 0 => !self.leads_to_commit(new)?,
            _ => false,
        };
        Ok(Effect {
            update,
            gained,
            lost,
            is_bare_data,
        })
    }

    fn leads_to_commit(&self, id: &str) -> io::Result<bool> {
        let words = format!("cat-file -t {id}^{{}}");
        let kind = self.git.command(Some(&self.annex.path), &words)?.output()?;
        Ok(kind.trim_end() == "commit")
    }

    fn commits(&self, tip: &str, known: &[&str]) -> io::Result<Commits> {
        let count = self.list("rev-list --count", tip, known)?;
        let count = count.trim().parse().map_err(io::Error::other)?;
        let words = format!("{LOG} -n{}", self.shown);
        let log = if count > 0 {
            self.list(&words, tip, known)?
        } else {
            String::new()
        };
        Ok(Commits::of(count, &log, self.shown))
    }

    /// Runs `words` on the commits that lead to `tip`, and not to `known`.
    fn list(&self, words: &str, tip: &str, known: &[&str]) -> io::Result<String> {
        let excluded: String = known.iter().map(|id| format!("^{id}\n")).collect();
        let range = format!("{tip}\n{excluded}");
        let run = self.git.command(Some(&self.annex.path), words)?;
        run.args(["--stdin"]).reading(range)?.output()
    }
}

/// Returns what became of each update. What the remote says, such as a link, goes to git.
fn send(
    git: &PersonsGit<'_>,
    annex: &Relay,
    updates: &[Update],
    is_atomic: bool,
) -> io::Result<Vec<Result<(), String>>> {
    let leases = updates.iter().map(|Update { name, old, .. }| {
        format!(
            "--force-with-lease={name}:{}",
            old.as_deref().unwrap_or_default()
        )
    });
    let refspecs = (updates.iter())
        .map(|Update { name, new, .. }| format!("{}:{name}", new.as_deref().unwrap_or_default()));
    let pushed = git
        .command(Some(&annex.path), "push --porcelain")?
        .args(is_atomic.then_some("--atomic"))
        .args(leases)
        .args(["--", &git.remote.url])
        .args(refspecs)
        .finish()?;
    let report = String::from_utf8_lossy(&pushed.stdout);
    let mask = git.mask(&pushed.stderr);
    let outcome = |update: &Update| {
        report.lines().find_map(|line| {
            let (flag, rest) = line.split_once('\t')?;
            let (refspec, summary) = rest.split_once('\t')?;
            let why = summary
                .split_once('(')
                .and_then(|(_, why)| why.strip_suffix(')'));
            (refspec.split_once(':')?.1 == update.name).then(|| match flag {
                "!" => Err(mask(why.unwrap_or(summary))),
                _ => Ok(()),
            })
        })
    };
    let outcomes = updates.iter().map(outcome).collect::<Option<_>>();
    let outcomes = outcomes.ok_or_else(|| git.failure(&pushed))?;
    for line in git.said(&pushed.stderr) {
        if let Some(remark) = line.strip_prefix("remote:") {
            let remark = format!("{}\n", remark.strip_prefix(' ').unwrap_or(remark));
            (&git.channel.0).write_all(&on_band(2, remark.as_bytes()))?;
        }
    }
    Ok(outcomes)
}
