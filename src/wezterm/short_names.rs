//! Names for tabs that differ in the little that a crowded tab bar shows of each.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::store::tabs::Card;

/// What is left of a title after its number and mark, with ten tabs and the person's in 150 columns.
const SHOWN_COLUMNS: usize = 5;
/// What stays of a start that several names share, where the rest alone would say too little.
const HEAD_COLUMNS: usize = 2;
/// How often shared starts are cut out, before the names that are still alike get numbers.
const MAX_CUTS: usize = 3;
const SEPARATORS: [char; 7] = [' ', '-', '_', '.', '/', '@', '…'];

/// One for each card. Where a number has to tell two apart, the later card gets it.
pub(super) fn short_names(cards: &[Card]) -> Vec<String> {
    let mut names: Vec<_> = cards.iter().map(|card| plainest(card, cards)).collect();
    for _ in 0..MAX_CUTS {
        let cut = |name: &String| without_shared_start(name, &names);
        names = names.iter().map(cut).collect();
    }
    for index in 0..names.len() {
        let (name, mut number) = (names[index].clone(), 1);
        while (names[..index].iter()).any(|earlier| look_alike(earlier, &names[index])) {
            number += 1;
            let end = format!("~{number}");
            let room = SHOWN_COLUMNS.saturating_sub(end.len());
            names[index] = format!("{}{end}", start(&name, room));
        }
    }
    names
}

/// The session's name if no other has it. Otherwise the agent comes first.
fn plainest(card: &Card, all: &[Card]) -> String {
    let agent = card.agent.as_deref().map(|label| short_label(label, all));
    let is_shared = all.iter().filter(|other| other.name == card.name).count() > 1;
    match (&card.name, &card.session, agent) {
        (Some(name), _, Some(agent)) if is_shared => format!("{agent} {name}"),
        (Some(name), ..) => name.clone(),
        // Every id starts with the same letter.
        (None, Some(id), Some(agent)) => format!("{agent}#{}", &id.as_str()[1..3]),
        (None, Some(id), None) => id.to_string(),
        (None, None, agent) => agent.unwrap_or("jobs").into(),
    }
}

/// The project alone, unless another client works in one of that name.
fn short_label<'a>(label: &'a str, all: &[Card]) -> &'a str {
    fn project(label: &str) -> &str {
        label.rsplit('@').next().unwrap_or(label)
    }
    let mut labels = all.iter().filter_map(|card| card.agent.as_deref());
    if labels.any(|other| other != label && project(other) == project(label)) {
        label
    } else {
        project(label)
    }
}

fn start(name: &str, columns: usize) -> &str {
    let mut used = 0;
    let is_beyond = |c: char| {
        used += c.width().unwrap_or(0);
        used > columns
    };
    &name[..name.find(is_beyond).unwrap_or(name.len())]
}

fn look_alike(one: &str, other: &str) -> bool {
    start(one, SHOWN_COLUMNS) == start(other, SHOWN_COLUMNS)
}

/// `customer-api` is `api` beside `customer-web`, and `customer-2` is `cu…2`.
fn without_shared_start(name: &str, all: &[String]) -> String {
    let shared_with = |other: &String| {
        let pairs = name.chars().zip(other.chars());
        let same = pairs.take_while(|(own, other)| own == other);
        same.map(|(own, _)| own.len_utf8()).sum::<usize>()
    };
    let alike = all.iter().filter(|other| look_alike(name, other));
    let (shared, rest) = name.split_at(alike.map(shared_with).min().unwrap_or(name.len()));
    let rest = rest.trim_start_matches(SEPARATORS);
    if rest.is_empty() {
        return name.into();
    }
    // The word in which they part stays whole, if the place where they do is then in sight.
    let is_one_word = shared.len() + rest.len() == name.len() && !rest.starts_with('#');
    let word = shared.rsplit(SEPARATORS).next().filter(|_| is_one_word);
    let word = word.unwrap_or_default();
    let (before, end) = name.split_at(name.len() - rest.len() - word.len());
    let is_elsewhere =
        |other: &String| !look_alike(name, other) && other.contains(start(end, SHOWN_COLUMNS));
    let stands_alone = before.ends_with(['-', '_', '.', '/', '@'])
        && end.starts_with(char::is_alphabetic)
        && !all.iter().any(is_elsewhere);
    let head = format!("{}…", start(name, HEAD_COLUMNS));
    let is_in_sight = |head: &str| head.width() + word.width() < SHOWN_COLUMNS;
    if stands_alone && is_in_sight("") {
        end.into()
    } else {
        head.clone() + if is_in_sight(&head) { end } else { rest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each tab is its agent, and then a session's name, `#` and its id, or nothing for jobs.
    fn names(tabs: &[(&str, &str)]) -> Vec<String> {
        let card = |&(agent, what): &(&str, &str)| Card {
            agent: Some(agent.into()),
            session: (what.strip_prefix('#')).map(|id| format!("{id:0<10}").try_into().unwrap()),
            name: (!what.is_empty() && !what.starts_with('#')).then(|| what.into()),
            ..Card::default()
        };
        short_names(&tabs.iter().map(card).collect::<Vec<_>>())
    }

    #[test]
    fn a_name_starts_with_what_tells_it_from_the_others() {
        let tabs = [
            ("claude-code@shop", "server", "server"),
            ("claude-code@shop", "build", "shop build"),
            ("claude-code@app", "build", "app build"),
            ("claude-code@shop", "", "shop"),
            ("claude-code@shop-2", "", "shop-2"),
            ("claude-code@app", "#sk3", "app#k3"),
            ("claude-code@docs", "", "claude-code@docs"),
            ("codex@docs", "", "codex@docs"),
            ("codex@customer-api", "", "api"),
            ("codex@customer-web", "", "web"),
            ("codex@customer-2", "", "cu…2"),
            ("codex@customer-docs", "", "cu…docs"),
            ("codex@customer-web", "#sx1", "web#x1"),
            ("codex@a", "integration-tests", "tests"),
            ("codex@a", "integration-tools", "tools"),
            ("codex@a", "shop", "sho~2"),
        ];
        let found = names(&tabs.map(|(agent, what, _)| (agent, what)));
        assert_eq!(found, tabs.map(|(.., name)| name));
    }

    #[test]
    fn no_two_look_alike_whatever_they_are_called() {
        let agents = ["a@a", "b@a", "a@long-long-long", "a@long-long-long-2"];
        let whats = ["", "#saa", "a", "a~2", "lo…2", "日本語です1", "日本語です2"];
        let pairs = |agent| whats.map(|what| (agent, what));
        let found = names(&[agents.map(pairs).concat(), agents.map(pairs).concat()].concat());
        for (index, name) in found.iter().enumerate() {
            assert!(!found[..index].iter().any(|other| look_alike(name, other)));
        }
    }
}
