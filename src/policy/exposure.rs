//! Judges what a command could give away or be made to run where no kernel confines it.
//!
//! A confined command may recurse over a hidden path, follow symlinks in a recursion, or read files whose
//! names are unknown, since the kernel stops what the lists cannot tell. Unconfined, each of those is
//! beyond the allow list. A program that runs what its folder configures, such as git, is denied to an
//! unconfined `read_only`.

use super::findings::Finding;
use super::names::{base_name, listed};
use super::network::{Host, is_loopback};
use super::syntax::{Body, Command, Part, Redirect, name_length};
use super::usage::Usage;
use super::walk::Walk;
use crate::permissions::Network;

/// Programs that run what the working folder's own files tell them to.
const FOLDER_DRIVEN: &str = "git hg jj make just cargo go npm pnpm yarn pytest";
/// Both bash and zsh run these without a look at `PATH`.
const BUILTINS: &str = "echo printf pwd test [ true false : read type command eval export exit \
    break continue";

impl Walk<'_> {
    /// Whether the kernel confines the command that is being judged.
    pub fn is_confined(&self) -> bool {
        self.rules.permissions.confined && self.files.is_local()
    }

    pub fn guards_variables(&self) -> bool {
        !self.is_confined() && !self.rules.permissions.hidden_variables.is_empty()
    }

    /// Finds the hidden variables that the shell would expand for this command.
    pub fn check_expansions(&mut self, command: &Command, part: &str) {
        if !self.guards_variables() {
            return;
        }
        let mut words: Vec<_> = match &command.body {
            Body::Simple(words) | Body::For { values: words, .. } => words.iter().collect(),
            _ => Vec::new(),
        };
        // The names inside `${name:-x}` and here-documents are not parsed, so their text is searched.
        let (mut names, mut search_part) = (Vec::new(), false);
        for redirect in &command.redirects {
            match redirect {
                Redirect::Read(word) | Redirect::Write(word) => words.push(word),
                Redirect::Feed(text) => {
                    names.extend(names_after_dollars(text));
                    search_part = true;
                }
            }
        }
        for piece in words.iter().flat_map(|word| &word.parts) {
            match piece {
                Part::Variable { name, .. } => names.push(name),
                Part::Unknown { .. } => search_part = true,
                _ => {}
            }
        }
        if search_part {
            names.extend(names_after_dollars(part));
        }
        let is_secret = |name: &&str| {
            let is_own =
                self.expander.variables.contains_key(*name) && !self.doubtful.contains(*name);
            !is_own && self.rules.permissions.hidden_variables.holds(name)
        };
        if names.into_iter().any(|name| is_secret(&name)) {
            self.findings.note(part, Finding::HiddenVariable);
        }
    }

    /// Checks the variables that a program prints and the hosts that it reaches.
    pub fn check_exposure(&mut self, usage: &Usage, part: &str) {
        let is_hidden = |name: &String| self.rules.permissions.hidden_variables.holds(name);
        if self.guards_variables()
            && (usage.prints_any_variable || usage.printed_variables.iter().any(is_hidden))
        {
            self.findings.note(part, Finding::HiddenVariable);
        }
        let permissions = &self.rules.permissions;
        let lacks_walls =
            permissions.walls_allow_list && !permissions.confined && self.files.is_local();
        if lacks_walls && usage.follows_links {
            self.findings.note(part, Finding::FollowsLinks);
        }
        if lacks_walls && usage.follows_redirects && permissions.network != Network::Any {
            self.findings.note(part, Finding::Host(None));
        }
        for host in &usage.hosts {
            let finding = match (host, self.rules.permissions.network) {
                (_, Network::Any) => continue,
                (Host::Named(name, port), _) if is_loopback(name) => {
                    if !lacks_walls || permissions.allowed_domains.holds_local_port(*port) {
                        continue;
                    }
                    Finding::Host(Some(name))
                }
                (Host::Named(name, _), Network::None) => Finding::NoNetwork(name),
                _ if self.is_confined() => continue,
                (Host::Named(name, port), _) if self.rules.allows_domain(name, *port) => continue,
                (Host::Named(name, _), _) => Finding::Host(Some(name)),
                (Host::Unknown, _) => Finding::Host(None),
            };
            self.findings.note(part, finding);
        }
    }

    /// Whether this program's entry holds only under confinement, and there is none.
    pub fn lacks_confinement_for(&self, program: &str) -> bool {
        self.rules.permissions.distrusts_folders
            && !self.is_confined()
            && listed(FOLDER_DRIVEN, base_name(program))
    }

    /// An agent can write a project, so a program that lies in one may be anything.
    pub fn check_origin(&mut self, program: &str, by_shell: bool, part: &str) {
        if self.is_confined() || (by_shell && listed(BUILTINS, program)) {
            return;
        }
        let places = self.files.places_outside_system(program);
        let Some(places) = places else {
            return self.findings.note(part, Finding::NotUnderstood);
        };
        if let Some(file) = places.iter().find(|file| self.rules.agents_write(file)) {
            let file = file.to_string_lossy();
            self.findings.note(part, Finding::InProject(&file));
        }
    }
}

fn names_after_dollars(text: &str) -> impl Iterator<Item = &str> {
    text.split('$').skip(1).map(|rest| {
        let rest = rest.trim_start_matches(['{', '#']);
        &rest[..name_length(rest)]
    })
}
