//! What a command does with its arguments, as `tools` and `wrappers` report it.

use super::expand::Arg;
use super::network::Host;
use super::request::Dialect;

/// A command that another one runs.
pub enum Inner {
    Command(Vec<Arg>),
    /// Text for this shell.
    Eval(String),
    /// Text for a new shell.
    Script(String, Dialect),
    /// Text for a shell on another machine.
    Remote(String),
}

/// An argument that an allow-list entry covers only by spelling it out.
pub struct Objection {
    pub index: usize,
    pub argument: String,
}

/// What a recursion shows of the files that it meets.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    Names,
    Contents,
}

/// What a command does with a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It shows names and sizes, and no content.
    Look,
    Read,
    /// It goes through all that is below the path.
    Recurse(Shown),
    /// An operand of a program that may change it.
    Any,
    Write,
}

/// What one command does with its arguments.
#[derive(Default)]
pub struct Usage {
    pub paths: Vec<Arg>,
    /// It goes through all that is below `paths`.
    pub recursion: Option<Shown>,
    /// The recursion follows symlinks.
    pub follows_links: bool,
    /// It goes on to whatever host a server names.
    pub follows_redirects: bool,
    pub hosts: Vec<Host>,
    pub printed_variables: Vec<String>,
    pub prints_any_variable: bool,
    pub objections: Vec<Objection>,
    pub assignments: Vec<Arg>,
    pub inner: Vec<Inner>,
    pub wraps: bool,
    /// Plain `wget URL`, which its entry covers only where writes are on.
    pub saves_download: bool,
}

impl Usage {
    pub fn object(&mut self, index: usize, argument: &str) {
        if self
            .objections
            .last()
            .is_none_or(|last| last.index != index)
        {
            let argument = argument.to_owned();
            self.objections.push(Objection { index, argument });
        }
    }
}
