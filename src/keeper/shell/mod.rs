//! A session: a shell on a pseudo-terminal.
//!
//! An agent's command goes through five steps:
//!
//! 1. `requests` accepts it, and stores its text where the shell can source it.
//! 2. At the next prompt, `command` types the *trigger*: a fixed line that sources that text.
//! 3. The shell's hooks print *marks* where the command starts and ends. `prompt` says what each
//!    means, and `output` acts on it.
//! 4. Before the next prompt a hook, the *input sweep*, reads whatever input the command left unread, so
//!    that the shell cannot run it unjudged.
//! 5. `event_loop` publishes each change of the status to the *driver*, the connected server.

// Components. Each owns its state, and knows nothing of `Session`.
mod clients;
mod echo;
mod front;
mod full_screen;
mod keys;
mod notices;
mod patience;
mod presses;
mod process;
mod prompt;
mod proof;
mod sampler;
mod spelling;
mod terminal;
mod transcript;
mod trigger;
mod typed;
mod withheld;

// `Session`, which drives them. Its methods are layered, each file calling only those before it:
// state, audit, command, stop, person, removal, recover, output, requests, event_loop.
mod audit;
mod command;
mod event_loop;
mod output;
mod person;
mod questions;
mod recover;
mod removal;
mod requests;
mod state;
mod stop;

pub(super) use event_loop::serve;
