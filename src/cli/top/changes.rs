//! The changes that `top` shows.

use super::rows::{Item, agent_of};
use super::survey::Facts;
use crate::undo::Listed;

/// An agent's own, and the undos of those. Newest first.
pub(super) fn of_agent<'a>(facts: &'a Facts, agent: Option<&str>) -> Vec<&'a Listed> {
    let mut own: Vec<&Listed> = Vec::new();
    for change in facts.changes.iter().rev() {
        let undoes_own = || {
            own.iter()
                .any(|it| change.about.undoes.contains(&it.about.id))
        };
        let is_own = change.about.agent.as_deref() == agent && change.about.profile.is_some();
        if is_own || (!change.about.undoes.is_empty() && undoes_own()) {
            own.push(change);
        }
    }
    own.reverse();
    own
}

/// What `v` and `u` are about in the main list: the newest change of a session, or else of an agent.
pub(super) fn newest<'a>(facts: &'a Facts, item: &Item) -> Option<&'a Listed> {
    let mut all = of_agent(facts, agent_of(facts, item).as_deref()).into_iter();
    all.find(|change| match item {
        Item::Session(id) => change.about.session.as_deref() == Some(id.as_str()),
        _ => change.about.profile.is_some(),
    })
}

/// Its undos that have not been undone themselves.
fn undos<'a>(facts: &'a Facts, change: &Listed) -> Vec<&'a Listed> {
    let all = facts.changes.iter();
    all.filter(|it| it.about.undoes.contains(&change.about.id) && undos(facts, it).is_empty())
        .collect()
}

/// The files of all its changes. One that it has changed twice counts twice.
pub(super) fn total(facts: &Facts, agent: Option<&str>) -> Option<String> {
    let own = facts
        .changes
        .iter()
        .filter(|it| it.about.agent.as_deref() == agent && it.about.profile.is_some());
    let files: usize = own.map(|it| it.summary.brief.files()).sum();
    (files > 0).then(|| format!("{files} changed"))
}

/// Its counts and first paths.
pub(super) fn files(facts: &Facts, change: &Listed) -> String {
    let (brief, undos) = (&change.summary.brief, undos(facts, change));
    let undone = match undos.iter().all(|it| it.about.is_partial) {
        _ if undos.is_empty() => "",
        true => "(partly undone) ",
        false => "(undone) ",
    };
    match brief.paths.is_empty() {
        true => format!("{undone}{brief}"),
        false => format!("{undone}{brief}: {}", brief.paths.join(" ")),
    }
}
