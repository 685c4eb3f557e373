//! The walls that a command has met, for the audit log. The agent's note names only those that
//! stood in its way; this has them all.

use super::note::{DENIED, Ending, View, blame, complaints, describe, says};
use super::refusals::Refusal;
use crate::permissions::Permissions;
use crate::text::clip;

const MAX_WALLS: usize = 16;
const MAX_WALL_CHARS: usize = 512;

pub(super) fn walls(
    permissions: &Permissions,
    view: &View<'_>,
    ending: &Ending<'_>,
    refusals: &[Refusal],
) -> Vec<String> {
    let complaints = [&ending.output, &ending.mixed_output]
        .map(|output| complaints(output, ending.has_failed, view))
        .concat();
    // A program that only looks up its route has tried to reach nothing.
    let is_wall = |refusal: &&Refusal| {
        !matches!(refusal, Refusal::Route(_)) || complaints.iter().any(|line| says(line, &DENIED))
    };
    let refused = refusals.iter().filter(is_wall);
    let refused = refused.map(|refusal| describe(refusal, permissions));
    let blamed = (complaints.iter()).filter_map(|line| blame(line, permissions, view, ending.cwd));
    let mut walls = Vec::new();
    for (what, _) in refused.chain(blamed) {
        let what = clip(&what, MAX_WALL_CHARS);
        if walls.len() < MAX_WALLS && !walls.contains(&what) {
            walls.push(what);
        }
    }
    walls
}
