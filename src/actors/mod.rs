//! The actor tree, and the calls that travel through it.
//!
//! ```text
//! supervisor ─┬─ policy        every verdict
//!             ├─ confirm       one question at a time
//!             ├─ persistence   the state file and the audit log
//!             └─ session       one for each session or job
//! ```
//!
//! [`Terminals`] has one method for each tool, which only sends messages. No actor waits for slow
//! work in its handler: it parks the reply, and carries on.

mod address;
mod adopted;
mod authorizer;
mod call;
mod calls;
mod confirm;
mod delivery;
mod persistence;
mod policy;
mod session;
mod supervisor;

pub(crate) use call::{Call, Elicitation};
pub(crate) use calls::{Launch, Listing, Terminals, Waiting};
pub(crate) use delivery::Delivery;
pub(crate) use session::{Keystrokes, Reading};
