//! Fetch and push with the person's login.
//!
//! Inside the walls, git runs a stand-in for ssh or for its https helper, so no URL is rewritten. The
//! keeper plays the remote for it, and moves objects through a bare repository that only keepers can
//! write. The person's own git runs there, and never sees the project.
//!
//! | File | Job |
//! |---|---|
//! | `ssh`, `https`, `inside` | The two stand-ins, and what they share |
//! | `request`, `packets` | What they ask of the keeper, and git's own framing |
//! | `remote` | Which URLs a login is lent for |
//! | `serve`, `fetch`, `push`, `updates` | The keeper's side, and what a push would do |
//! | `forecast` | What a push is about to send, for a question before the remote is read |
//! | `settings`, `persons_git` | The part of the person's configuration that logs in, and their git |
//! | `secrets` | What the errors of their git must not repeat |
//! | `relay`, `refs` | The bare repositories, and a remote's list of refs |

mod fetch;
mod forecast;
mod https;
mod inside;
mod packets;
mod persons_git;
mod push;
mod refs;
mod relay;
mod remote;
mod request;
mod secrets;
mod serve;
mod settings;
mod ssh;
mod updates;

pub(super) use https::HTTPS;
pub(crate) use relay::prune_relays;
pub(in crate::sandbox) use serve::lfs_refusal;
pub(super) use ssh::SSH;
