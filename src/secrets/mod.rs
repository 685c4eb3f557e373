//! Keeps secrets out of what an agent is shown and what is written down, by putting `[hidden:NAME]`
//! in their place. That stops accidents. It does not stop a program that encodes a secret.
//!
//! A [`SharedFinder`] collects the [`Secrets`] around a command, and [`Secrets::mask`] takes them out of
//! a text. A [`Masker`] does the same for text that comes in pieces. [`mask_shapes`] needs to know
//! no secret: it goes by the look of a command, such as `--token X`.
//!
//! | File | Job |
//! |---|---|
//! | `finder`, `folders`, `files` | Where secrets are looked for, and when. Only these read the disk |
//! | `dotenv`, `git_settings`, `variables` | The secrets in each kind of source |
//! | `names`, `values`, `logins`, `shapes`, `piped`, `words` | What counts as a secret |
//! | `stdin` | Which commands may read a password from their input |
//! | `exported` | Which variables of the person's start files are passed on |
//! | `known`, `mask` | Finding known secrets in a text, and the mask itself |
//! | `stream`, `screen` | The same for output that comes in pieces, and for rows that cut a secret |

mod dotenv;
mod exported;
mod files;
mod finder;
mod folders;
mod git_settings;
mod known;
mod logins;
mod mask;
mod names;
mod piped;
mod screen;
mod shapes;
mod stdin;
mod stream;
mod values;
mod variables;
mod words;

#[cfg(test)]
mod tests;

pub(crate) use exported::harmless_part;
pub(crate) use files::private_env_files;
pub(crate) use finder::{Reach, SharedFinder, Sources};
pub(crate) use folders::is_env_name;
pub(crate) use git_settings::without_secrets;
pub(crate) use known::Secrets;
pub(crate) use logins::without_logins;
pub(crate) use mask::{Found, first_mask, replace};
pub(crate) use screen::replace_in_rows;
pub(crate) use shapes::mask_shapes;
pub(crate) use stdin::may_read_password;
pub(crate) use stream::{Masker, Release};
pub(crate) use values::looks_random;
