//! Signs git's commits and tags with the person's keys, and checks signatures against the keys that
//! they know. docs/logins.md has the rules.
//!
//! | File | Job |
//! |---|---|
//! | `inside`, `call` | The stand-in, and the ways in which git calls it |
//! | `request` | What it asks of the keeper |
//! | `keeper`, `ssh`, `gpg` | The answers, and the programs that are run for them |
//! | `errand`, `settings` | What those have in common; the person's git configuration |
//! | `object`, `armor`, `verdict`, `failure` | What may pass the walls, in either direction |

mod armor;
mod call;
mod errand;
mod failure;
mod gpg;
mod inside;
mod keeper;
mod object;
mod request;
mod settings;
mod ssh;
mod verdict;

use super::stand_in::StandIn;

pub(super) const STAND_IN: StandIn = StandIn {
    name: request::NAME,
    set_up: |_, path, variables| inside::lead_git_to(path, variables),
    run: inside::run,
    serve: keeper::serve,
};
