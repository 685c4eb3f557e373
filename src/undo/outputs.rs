//! Finds the outputs of builds that have run at once.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::history::Change;
use super::state::Step;
use super::tree::Tree;

/// The outputs that several changes have written, and that are still as one of them has left them.
/// Two builds that run at once overwrite each other's files, so their steps need not fit together.
pub(super) fn shared_outputs<'a>(tree: &Tree, steps: &[(&Change, &'a Step)]) -> HashSet<&'a Path> {
    let mut by_path = HashMap::<&Path, Vec<(&Change, &Step)>>::new();
    for &(change, step) in steps {
        by_path.entry(&step.path).or_default().push((change, step));
    }
    by_path.retain(|path, steps| {
        // While a build runs, its files are not known as an agent's yet.
        let follows = |pair: &[(&Change, &Step)]| {
            let ((earlier, _), (later, step)) = (pair[0], pair[1]);
            step.is_rebuildable || later.listed.about.started_at < earlier.listed.summary.ended_at
        };
        let is_shared = steps.iter().any(|it| !std::ptr::eq(it.0, steps[0].0));
        is_shared && steps[0].1.is_rebuildable && steps.windows(2).all(follows) && {
            let now = tree.state(path);
            steps.iter().any(|it| it.1.after.is_same_version(&now))
        }
    });
    by_path.into_keys().collect()
}
