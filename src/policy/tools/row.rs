//! What a row of the argument table says. Each list is blank-separated.

/// Tells whether a value is harmless.
pub type Check = fn(&str) -> bool;

/// What the words that are no options mean.
#[derive(Clone, Copy)]
pub enum Operands {
    Paths,
    /// Paths, of which any past this many is written or set.
    AtMost(usize),
    /// Paths, or commands that change something unless they pass the check.
    PathsOrCommands(Check),
    Text,
    /// Text, which changes something unless it passes the check.
    Checked(Check),
    /// A pattern, unless an option gave one, and then paths.
    Pattern,
    /// A program, unless an option gave one, and then paths.
    Program(Check),
    /// A verb, which changes something unless it is listed here.
    Verb(&'static str),
    Urls,
    Hosts,
    /// `key=path`.
    Keyed,
}

pub struct Tool {
    /// With a subcommand, a name is `program:subcommand`.
    pub names: &'static str,
    pub operands: Operands,
    /// Options whose value is no file.
    pub text: &'static str,
    /// Options whose value is a file that is read.
    pub files: &'static str,
    /// Options whose value is a file that names more files.
    pub lists: &'static str,
    /// Options that write, send or run something.
    pub changes: &'static str,
    /// Options whose value decides whether they do.
    pub checked: &'static [(&'static str, Check)],
    /// Harmless options without a value. An open tool lists only those that look like others.
    pub flags: &'static str,
    /// Any option that is not listed counts as a change.
    pub closed: bool,
    /// Options that give the pattern or program, so that the first operand is a path.
    pub gives_pattern: &'static str,
    /// Options with which it reads the working folder when it has no path. `*` is always.
    pub recurses: &'static str,
    /// Options with which it shows the contents of all that is below a folder. `*` is always.
    pub reads_tree: &'static str,
    /// The same for names.
    pub lists_tree: &'static str,
    /// Options with which its operands only select what is listed.
    pub lists_with: &'static str,
    /// Options with which it may reach other hosts than its operands name.
    pub strays: &'static str,
    /// The worst that an argument can do is to write a file, or run what the folder configures.
    pub only_writes: bool,
    /// It saves what it fetches, unless one of these options is given.
    pub saves_unless: &'static str,
    /// Its first word is a cluster of options even without a dash.
    pub dashless: bool,
    /// It reads one option from each word, and none after its first operand.
    pub single_options: bool,
}

impl Tool {
    /// Its first operand is the subcommand that chose this row.
    pub fn is_subcommand(&self) -> bool {
        self.names
            .split(' ')
            .next()
            .is_some_and(|name| name.contains(':'))
    }

    pub fn is_guarded(&self) -> bool {
        let free = matches!(
            self.operands,
            Operands::Paths | Operands::Text | Operands::Pattern
        );
        !free || self.closed || !self.changes.is_empty() || !self.checked.is_empty()
    }
}

pub const ANY: Tool = Tool {
    names: "",
    operands: Operands::Paths,
    text: "",
    files: "",
    lists: "",
    changes: "",
    checked: &[],
    flags: "",
    closed: false,
    gives_pattern: "",
    recurses: "",
    reads_tree: "",
    lists_tree: "",
    lists_with: "",
    strays: "",
    only_writes: false,
    saves_unless: "",
    dashless: false,
    single_options: false,
};
