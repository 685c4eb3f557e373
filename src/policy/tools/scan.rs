//! Reads a command's options and operands by its row of the argument table.

use super::super::expand::{Arg, Shape, UNKNOWN};
use super::super::names::listed;
use super::super::network::Host;
use super::super::usage::{Shown, Usage};
use super::row::{Check, Operands, Tool};
use super::values;

#[derive(Clone, Copy)]
enum Role {
    Flag,
    Text,
    File,
    Change,
    Checked(Check),
    Unlisted,
}

struct Scan<'a> {
    tool: &'a Tool,
    args: &'a [Arg],
    /// The argument being read.
    index: usize,
    operands: Vec<usize>,
    /// The last argument was an unlisted option, so this one may be its value.
    after_unlisted: bool,
    has_pattern: bool,
    recurses: bool,
    /// An option that is not listed may have taken an operand as its value.
    may_lack_operand: bool,
    only_lists: bool,
    /// An unknown argument is objected to, since it may be an option that changes something.
    is_guarded: bool,
    usage: Usage,
}

pub fn scan(tool: &Tool, args: &[Arg], cannot_write: bool) -> Usage {
    if matches!(tool.operands, Operands::Text) && !tool.is_guarded() {
        return Usage::default();
    }
    let mut scan = Scan {
        tool,
        args,
        index: 0,
        operands: Vec::new(),
        after_unlisted: false,
        has_pattern: false,
        recurses: tool.recurses == "*",
        may_lack_operand: false,
        only_lists: false,
        is_guarded: tool.is_guarded() && !(cannot_write && tool.only_writes),
        usage: Usage::default(),
    };
    scan.usage.saves_download = !tool.saves_unless.is_empty();
    scan.note_recursion(tool.reads_tree == "*", tool.lists_tree == "*");
    scan.options();
    scan.operands();
    scan.usage
}

impl Scan<'_> {
    fn object(&mut self, index: usize) {
        self.usage.object(index, &self.args[index].text);
    }

    fn note_recursion(&mut self, reads: bool, lists: bool) {
        if reads {
            self.usage.recursion = Some(Shown::Contents);
        } else if lists {
            self.usage.recursion.get_or_insert(Shown::Names);
        }
    }

    fn options(&mut self) {
        let mut ended = false;
        while let Some(arg) = self.args.get(self.index) {
            let doubtful = std::mem::take(&mut self.after_unlisted);
            if arg.may_hide_option() && !ended {
                self.hidden_option(arg);
            }
            let text = arg.text.as_str();
            if self.tool.single_options && !self.operands.is_empty() {
                self.object(self.index);
            }
            if self.index == 0 && self.tool.dashless && !text.starts_with('-') {
                self.dashless(arg);
            } else if ended || text == "-" || !text.starts_with('-') {
                // As the value of the option before, this would not be the verb.
                let is_verb = matches!(self.tool.operands, Operands::Verb(_));
                if doubtful && is_verb && self.operands.is_empty() {
                    self.object(self.index);
                }
                self.operands.push(self.index);
            } else if text == "--" {
                // As the value of the option before, it would end nothing.
                let later = &self.args[self.index + 1..];
                ended = !doubtful || !later.iter().any(|arg| self.would_change(arg));
            } else if text.starts_with("--") {
                self.long(arg, doubtful);
            } else if !listed(self.tool.flags, text) || text.len() == 2 {
                self.cluster(arg, doubtful);
            }
            self.index += 1;
        }
    }

    fn hidden_option(&mut self, arg: &Arg) {
        // `--name="$value"` is that option, whatever the value.
        let name = arg.text.split_once('=').map(|(name, _)| name);
        let named = name.is_some_and(|name| name.starts_with("--") && name.is_ascii());
        if self.is_guarded && !(named && arg.shape == Shape::Partial) {
            self.object(self.index);
        }
        if !named || arg.may_be_many() {
            self.usage.paths.push(arg.clone());
        }
    }

    fn role(&self, option: &str) -> Role {
        let tool = self.tool;
        let checked = tool.checked.iter().find(|(names, _)| listed(names, option));
        let lists = [
            (tool.changes, Role::Change),
            (tool.files, Role::File),
            (tool.lists, Role::File),
            (tool.text, Role::Text),
            (tool.flags, Role::Flag),
        ];
        let found = lists.into_iter().find(|(list, _)| listed(list, option));
        match (checked, found) {
            (Some((_, check)), _) => Role::Checked(*check),
            (_, Some((_, role))) => role,
            _ if tool.closed || abbreviates(tool.changes, option) => Role::Change,
            _ => Role::Unlisted,
        }
    }

    /// Whether this argument would change something if it were read as an option.
    fn would_change(&self, arg: &Arg) -> bool {
        let changes = |option: &str| matches!(self.role(option), Role::Change);
        let name = arg.text.split('=').next().unwrap_or_default();
        let flags = name.chars().skip(1).take_while(char::is_ascii_alphanumeric);
        let found = match name.as_bytes() {
            [b'-', b'-', _, ..] => changes(name),
            [b'-', ..] => flags.into_iter().any(|flag| changes(&format!("-{flag}"))),
            _ => false,
        };
        found || (arg.may_hide_option() && self.is_guarded)
    }

    fn long(&mut self, arg: &Arg, doubtful: bool) {
        let equals = arg.text.find('=');
        let name = &arg.text[..equals.unwrap_or(arg.text.len())];
        let joined = equals.map(|equals| arg.tail(equals + 1));
        let role = self.role(name);
        self.apply(name, role, joined, doubtful);
    }

    fn cluster(&mut self, arg: &Arg, mut doubtful: bool) {
        for (offset, flag) in arg.text.char_indices().skip(1) {
            let end = offset + flag.len_utf8();
            let option = format!("-{flag}");
            let role = self.role(&option);
            if matches!(role, Role::Unlisted) && !flag.is_ascii_alphanumeric() {
                // The value of some option before: `-I/usr/include`.
                self.usage
                    .paths
                    .extend([arg.tail(offset), arg.tail(offset.min(2))]);
                self.after_unlisted = false;
                return;
            }
            let valued = !matches!(role, Role::Flag | Role::Unlisted);
            if valued && offset > 1 && self.tool.single_options {
                self.object(self.index);
            }
            let joined = (valued && end < arg.text.len()).then(|| arg.tail(end));
            // After an unlisted flag, the rest of the cluster may be that flag's value.
            doubtful |= self.after_unlisted;
            self.apply(&option, role, joined, doubtful);
            if valued {
                return;
            }
        }
    }

    /// In `tar tvf file`, values follow as words of their own, whatever the order of the flags.
    fn dashless(&mut self, arg: &Arg) {
        for flag in arg.text.chars() {
            let option = format!("-{flag}");
            self.apply(&option, self.role(&option), None, false);
        }
    }

    fn apply(&mut self, option: &str, role: Role, joined: Option<Arg>, doubtful: bool) {
        let unlisted = matches!(role, Role::Unlisted);
        let among = |list| listed(list, option) || (unlisted && abbreviates(list, option));
        self.has_pattern |= among(self.tool.gives_pattern);
        self.recurses |= among(self.tool.recurses);
        self.only_lists |= listed(self.tool.lists_with, option);
        self.may_lack_operand |= unlisted && (among(self.tool.text) || among(self.tool.files));
        if among(self.tool.strays) {
            self.usage.hosts.push(Host::Unknown);
        }
        self.note_recursion(among(self.tool.reads_tree), among(self.tool.lists_tree));
        if among(self.tool.lists) {
            self.usage.paths.push(Arg::new(UNKNOWN, Shape::Partial));
        }
        self.usage.saves_download &= !listed(self.tool.saves_unless, option);
        self.after_unlisted = unlisted && joined.is_none();
        let start = self.index;
        match role {
            Role::Flag => {}
            Role::Unlisted => self.usage.paths.extend(joined),
            Role::Change => {
                self.object(start);
                self.usage
                    .paths
                    .extend(joined.as_ref().map(values::without_at_sign));
            }
            Role::Text => {
                let value = joined.or_else(|| self.next_value(doubtful));
                self.usage.paths.extend(value.filter(spills));
            }
            Role::File => {
                let value = joined.or_else(|| self.next_value(doubtful));
                self.usage.paths.extend(value);
            }
            Role::Checked(check) => {
                let value = joined.or_else(|| self.next_value(doubtful));
                let harmless = value.as_ref().and_then(Arg::exact).is_some_and(check);
                if !harmless {
                    self.object(start);
                }
                if option == "--url" {
                    self.usage.hosts.extend(value.as_ref().map(Host::of_url));
                }
                // A program is no path, an archive always is, and others are when they fail.
                let is_program = matches!(self.tool.operands, Operands::Program(_));
                let value = value.filter(|_| !is_program && (!harmless || self.tool.dashless));
                self.usage
                    .paths
                    .extend(value.as_ref().map(values::without_at_sign));
            }
        }
    }

    fn next_value(&mut self, doubtful: bool) -> Option<Arg> {
        let value = self.args.get(self.index + 1)?;
        self.index += 1;
        let spills_options = value.may_be_many() || (spills(value) && value.may_hide_option());
        // git acts on a long option even after one that it does not know and will refuse.
        let may_be_option = doubtful || value.exact().is_some_and(|text| text.starts_with("--"));
        let operand_changes = matches!(
            self.tool.operands,
            Operands::AtMost(_) | Operands::Checked(_)
        );
        if (may_be_option && self.would_change(value))
            || (doubtful && operand_changes)
            || (spills_options && self.is_guarded)
        {
            self.object(self.index);
        }
        Some(value.clone())
    }

    fn operands(&mut self) {
        let operands = std::mem::take(&mut self.operands);
        for (position, &index) in operands.iter().enumerate() {
            let arg = &self.args[index];
            let (harmless, path) = self.operand(position, arg);
            if !harmless {
                self.object(index);
            }
            let is_subcommand = position == 0 && self.tool.is_subcommand();
            self.usage.hosts.extend(match self.tool.operands {
                Operands::Urls if !arg.text.to_ascii_lowercase().starts_with("file:/") => {
                    Some(Host::of_url(arg))
                }
                Operands::Hosts if !is_subcommand => Host::of_operand(arg),
                _ => None,
            });
            self.usage.paths.extend(path);
        }
        let has_leading_pattern =
            matches!(self.tool.operands, Operands::Pattern) && !self.has_pattern;
        let others = usize::from(has_leading_pattern) + usize::from(self.tool.is_subcommand());
        if self.recurses && (operands.len() <= others || self.may_lack_operand) {
            self.usage.paths.push(Arg::new(".", Shape::Exact));
        }
    }

    /// Whether an operand is harmless, and the path that it names.
    fn operand(&self, position: usize, arg: &Arg) -> (bool, Option<Arg>) {
        let path = Some(arg.clone());
        let first = usize::from(self.tool.is_subcommand());
        let leads = position == first && !self.has_pattern;
        // Units and hosts are no paths, but the value of an option that was objected to may be.
        let plain = self.usage.objections.is_empty();
        match self.tool.operands {
            _ if position < first || self.only_lists => (true, None),
            Operands::Text | Operands::Hosts => (true, None),
            Operands::Verb(_) if plain && !leads => (true, None),
            Operands::AtMost(count) => (position < count && !arg.may_be_many(), path),
            Operands::Checked(check) => (arg.exact().is_some_and(check), None),
            Operands::Pattern if leads => (true, path.filter(spills)),
            Operands::Program(check) if leads => (arg.exact().is_some_and(check), None),
            Operands::Verb(reading) if leads => {
                (arg.exact().is_some_and(|verb| listed(reading, verb)), None)
            }
            Operands::PathsOrCommands(check) => (check(&arg.text), path),
            Operands::Urls => {
                let (reads, file) = values::url(arg, plain);
                let hides = self.usage.saves_download && values::may_name_dot_file(arg);
                (reads && !hides, file)
            }
            Operands::Keyed => {
                let value = arg.text.find('=').map(|equals| arg.tail(equals + 1));
                (arg.is_known() && !arg.text.starts_with("of="), value)
            }
            _ => (true, path),
        }
    }
}

/// Where one word was expected, this may be several, of which the others are operands.
fn spills(arg: &Arg) -> bool {
    arg.may_be_many() || arg.shape == Shape::Match
}

/// Programs accept any unambiguous start of a long option.
fn abbreviates(list: &str, option: &str) -> bool {
    let mut known = list.split_ascii_whitespace();
    option.len() > 2 && option.starts_with("--") && known.any(|name| name.starts_with(option))
}
