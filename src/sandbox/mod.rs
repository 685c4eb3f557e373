//! The walls around a profile's commands, whatever those are. docs/security.md says what each stops.
//!
//! The server describes them in a [`Confinement`]. A keeper makes a [`Sandbox`] of that:
//!
//! | File | Job |
//! |---|---|
//! | `layout` | Which paths can be read and written, with `toolchains`, `git`, `storage` and `links` |
//! | `rules` | Landlock, which needs no privilege, and holds on its own |
//! | `namespace`, `mounts` | The command's own view of the files, where the system allows one |
//! | `network` | Which hosts can be reached, and the proxy |
//! | `note`, `refusals` | Telling an agent which wall it has met |
//! | `system` | What this system can enforce |

mod confinement;
mod git;
mod layout;
mod links;
mod mounts;
mod namespace;
pub(crate) mod network;
mod note;
mod refusals;
mod rules;
mod storage;
mod system;
mod toolchains;
mod walls;

pub(crate) use confinement::Confinement;
pub(crate) use system::{kernel_abi, shortcomings};
pub(crate) use walls::Sandbox;
