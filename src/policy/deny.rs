//! Matches commands against the deny list.

use std::path::{Path, PathBuf};

use super::expand::{Arg, Shape};
use super::folders::Folders;
use super::names::{base_name, listed};
use super::paths::{Files, normalise};
use super::syntax::{simple_words, skeleton};

/// Programs, a short flag of theirs, and its other spellings.
const SPELLINGS: &[(&str, char, &str)] = &[
    ("rm", 'r', "-R --recursive"),
    ("rm", 'R', "-r --recursive"),
    ("rm cp mv ln git umount docker podman", 'f', "--force"),
    ("chmod chown chgrp", 'R', "--recursive"),
    ("cp", 'r', "-R --recursive"),
    ("git", 'd', "--delete"),
    ("iptables ip6tables", 'F', "--flush"),
    ("shutdown", 'r', "--reboot"),
    ("sed", 'i', "--in-place"),
    ("docker podman wipefs", 'a', "--all"),
];
/// A longer word with one dash, such as `-delete`, is one option and no cluster of flags.
const MAX_CLUSTER_FLAGS: usize = 4;

#[derive(Default)]
pub struct DenyList {
    commands: Vec<Entry>,
    fragments: Vec<Fragment>,
}

struct Entry {
    text: String,
    program: String,
    needs: Vec<Need>,
}

/// An entry that is no simple command.
struct Fragment {
    text: String,
    skeleton: String,
}

/// One of an entry's words, which some argument must meet.
enum Need {
    /// Any of these spellings of one option.
    Option(Vec<String>),
    Word(String),
    Path(String),
    /// `key=/path`: the key with its equals sign, and the path.
    Under(String, String),
}

impl DenyList {
    pub fn new(entries: &[String]) -> Self {
        let (mut commands, mut fragments) = (Vec::new(), Vec::new());
        for text in entries.iter().cloned() {
            match simple_words(&text).as_deref() {
                Some([]) => {}
                Some([program, words @ ..]) => {
                    let program = base_name(program).to_owned();
                    let needs = words.iter().flat_map(|w| needs(&program, w)).collect();
                    commands.push(Entry {
                        text,
                        program,
                        needs,
                    });
                }
                None => {
                    let skeleton = skeleton(&text);
                    fragments.push(Fragment { text, skeleton });
                }
            }
        }
        Self {
            commands,
            fragments,
        }
    }

    /// The first entry that matches this command.
    pub fn command(
        &self,
        program: &str,
        args: &[Arg],
        at: &Folders,
        files: &mut Files<'_>,
    ) -> Option<&str> {
        let found = self.commands.iter().find(|entry| {
            let suffix = program.strip_prefix(&entry.program);
            suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
                && (entry.needs.iter()).all(|need| args.iter().any(|a| need.met(a, at, files)))
        });
        found.map(|entry| entry.text.as_str())
    }

    /// The first entry that is no simple command and occurs in the code of `text`.
    pub fn fragment(&self, text: &str) -> Option<&str> {
        let mut code = None;
        let found = self.fragments.iter().find(|fragment| {
            let mut letters = fragment.skeleton.chars();
            letters.all(|letter| letter == '\'' || text.contains(letter))
                && (code.get_or_insert_with(|| skeleton(text))).contains(&fragment.skeleton)
        });
        found.map(|fragment| fragment.text.as_str())
    }
}

fn needs(program: &str, word: &str) -> Vec<Need> {
    let is_path = |text: &str| text.starts_with(['/', '~']) || text.starts_with("$HOME");
    let known = || SPELLINGS.iter().filter(|row| listed(row.0, program));
    let flag = |letter: char| {
        let others = known().filter(|row| row.1 == letter);
        let others = others.flat_map(|row| row.2.split(' ').map(str::to_owned));
        Need::Option(others.chain([format!("-{letter}")]).collect())
    };
    if word.starts_with("--") {
        let short = known().find(|row| listed(row.2, word));
        return vec![short.map_or_else(|| Need::Option(vec![word.into()]), |row| flag(row.1))];
    }
    match (word.strip_prefix('-'), word.split_once('=')) {
        (Some(flags), None) if (1..=MAX_CLUSTER_FLAGS).contains(&flags.len()) => {
            flags.chars().map(flag).collect()
        }
        _ if is_path(word) => vec![Need::Path(word.into())],
        (_, Some((key, path))) if is_path(path) => {
            vec![Need::Under(format!("{key}="), path.into())]
        }
        _ => vec![Need::Word(word.into())],
    }
}

impl Need {
    fn met(&self, arg: &Arg, at: &Folders, files: &mut Files<'_>) -> bool {
        match self {
            Self::Option(spellings) => spellings.iter().any(|one| has_option(&arg.text, one)),
            Self::Word(word) => arg.text == *word,
            Self::Path(_) if arg.text.is_empty() || arg.text.starts_with('-') => false,
            Self::Path(path) => {
                let globbed = matches!(arg.shape, Shape::Glob(_));
                let given = if globbed {
                    emptied_folder(&arg.text)
                } else {
                    &arg.text
                };
                let denied = entry_path(emptied_folder(path), files);
                meanings(given, at, files).contains(&denied)
            }
            Self::Under(key, path) => arg.text.strip_prefix(key).is_some_and(|given| {
                let denied = entry_path(path, files);
                let mut paths = meanings(given, at, files).into_iter();
                paths.any(|path| is_under(&path, &denied))
            }),
        }
    }
}

fn has_option(arg: &str, option: &str) -> bool {
    if option.starts_with("--") {
        // Programs accept any unambiguous start of a long option.
        let name = arg.split('=').next().unwrap_or(arg);
        return arg == option
            || (name.len() > 2 && option.starts_with(name) && !option.contains('='));
    }
    let cluster = arg.strip_prefix('-').unwrap_or_default();
    let flags = cluster.split(|c: char| !c.is_alphanumeric()).next();
    flags.is_some_and(|flags| flags.contains(&option[1..]))
}

/// `folder/*` names everything in the folder, and so counts as the folder.
fn emptied_folder(path: &str) -> &str {
    let trimmed = path.trim_end_matches('/');
    match trimmed.trim_end_matches('*') {
        rest if rest.len() == trimmed.len() => path,
        "" => ".",
        rest if rest.ends_with('/') => rest,
        _ => path,
    }
}

fn entry_path(path: &str, files: &Files<'_>) -> PathBuf {
    let in_home = path.strip_prefix('~').or(path.strip_prefix("$HOME"));
    let in_home = in_home.map(|rest| files.home().join(rest.trim_start_matches('/')));
    normalise(&in_home.unwrap_or_else(|| path.into()))
}

/// What a path may mean, both by its text and through symbolic links.
fn meanings(path: &str, at: &Folders, files: &mut Files<'_>) -> Vec<PathBuf> {
    if files.is_overworked() {
        return Vec::new();
    }
    let both = |path: &PathBuf| [normalise(path), files.resolve(path).path];
    at.locate(path).0.iter().flat_map(both).collect()
}

/// Disks are named by a stem, so `of=/dev/sd` is meant to match `/dev/sda1`.
fn is_under(path: &Path, denied: &Path) -> bool {
    let is_device = denied.parent() == Some(Path::new("/dev"));
    let stem = denied.as_os_str().as_encoded_bytes();
    path.starts_with(denied) || (is_device && path.as_os_str().as_encoded_bytes().starts_with(stem))
}
