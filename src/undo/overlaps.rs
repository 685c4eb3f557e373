//! Makes the steps of several changes fit together where one had a file open while another touched it.
//!
//! The other has seen the file halfway, in a version that neither began or ended with. So all that was
//! written to the file in that time is counted as the work of the first, and as done before the other came.

use std::collections::HashMap;

use super::history::Change;
use super::state::{FileState, State, Step};

/// The number of a change, and that of one of its steps.
type Place = (usize, usize);

/// For changes that are shown, or taken back, together.
pub(crate) fn join_overlaps(changes: &mut [Change]) {
    let mut by_inode = HashMap::<u64, Vec<Place>>::new();
    let all = changes.iter().flat_map(|it| &it.steps);
    for step in all.filter(|it| it.open_until.is_some()) {
        by_inode.extend(step.after.stamp().map(|it| (it.inode, Vec::new())));
    }
    for (number, change) in changes.iter().enumerate() {
        for (at, step) in change.steps.iter().enumerate() {
            for stamp in [&step.before, &step.after]
                .into_iter()
                .filter_map(State::stamp)
            {
                if let Some(places) = by_inode.get_mut(&stamp.inode) {
                    places.push((number, at));
                }
            }
        }
    }
    for (inode, mut places) in by_inode {
        places.dedup();
        places.sort_by_key(|&(change, step)| changes[change].steps[step].time);
        for first in 0..places.len() {
            join(changes, inode, places[first], &places[first + 1..]);
        }
    }
}

/// `later` are the steps after `first` that have the file with this inode.
fn join(changes: &mut [Change], inode: u64, first: Place, later: &[Place]) {
    let step = |&(change, step): &Place| -> &Step { &changes[change].steps[step] };
    let file = |state: &State| state.file().copied().filter(|it| it.stamp.inode == inode);
    let Some((end, left)) = step(&first).open_until.zip(file(&step(&first).after)) else {
        return;
    };
    // The change's own steps for the file's other names come right after the first.
    let meanwhile = later.iter().skip_while(|it| it.0 == first.0);
    let meanwhile: Vec<_> = meanwhile.take_while(|it| step(it).time < end).collect();
    let versions = meanwhile.iter().filter_map(|it| file(&step(it).after));
    let last = (versions.chain([left]).max_by_key(|it| it.stamp.modified)).unwrap_or(left);
    let set = |state: &mut State| match state {
        State::File(file) if file.stamp.inode == inode && file.stamp != last.stamp => {
            // Its content is found by its stamp, in the change that has it.
            *file = FileState {
                mode: file.mode,
                content: None,
                ..last
            };
            true
        }
        _ => false,
    };
    for &(change, step) in meanwhile {
        let step = &mut changes[change].steps[step];
        set(&mut step.before);
        set(&mut step.after);
        step.has_same_content |= file(&step.before).and(file(&step.after)).is_some();
    }
    let first = &mut changes[first.0].steps[first.1];
    first.has_same_content &= !set(&mut first.after);
}
