//! `mcp-wezterm init`.

use std::fs;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;

use super::client::{CLAUDE_RULE, Client};
use super::document::Document;
use super::edits;
use super::entry::{APPROVAL_MEANS, Entry, is_remote, other_server};
use super::own_shell::{self, OwnShell};
use super::program::{LASTING_COPY, is_in_cache};
use super::record::{self, Record};
use super::report::{DRY_RUN, complain, say};
use super::settings_file::{self, FileError};
use crate::cli::doctor::run as doctor;
use crate::cli::person::require_person;
use crate::cli::setup::{Failure, Outcome, Setup};
use crate::cli::trust::trust;
use crate::config::{Config, USUAL_CONFIG, is_earlier_copy, short_file};
use crate::sys::{THIS_PROGRAM, this_program};
use crate::text::{expand_home, inert};

const MAX_ANSWER_BYTES: u64 = 4096;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Set up this client; may be repeated [default: those that are installed]
    #[arg(long = "client", value_name = "NAME", value_delimiter = ',')]
    clients: Vec<Client>,
    /// Also let the clients call the tools without a question of their own, so that only the profiles decide
    #[arg(long)]
    auto_approve: bool,
    /// Turn the clients' own shell tools off, so that agents run every command here [default: ask on a terminal]
    #[arg(long)]
    exclusive: bool,
    /// Leave the clients' own shell tools as they are, without asking
    #[arg(long, conflicts_with = "exclusive")]
    keep_shell: bool,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

struct Init<'a> {
    setup: &'a Setup,
    arguments: &'a Arguments,
    record: Record,
    /// The clients' files that this run has written.
    written: Vec<PathBuf>,
}

pub(in crate::cli) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    require_person("init")?;
    // One that cannot be read stops all changes, also those before the clients' turn.
    let record = Record::load(&setup.state)?;
    let mut init = Init {
        setup,
        arguments,
        record,
        written: Vec::new(),
    };
    init.write_configuration()?;
    init.trust_project()?;
    let are_all_set_up = init.set_up_clients()?;
    if arguments.dry_run {
        say(DRY_RUN)?;
        return Ok(ExitCode::from(u8::from(!are_all_set_up)));
    }
    say("")?;
    let health = doctor(setup)?;
    Ok(if are_all_set_up {
        health
    } else {
        ExitCode::FAILURE
    })
}

/// Enter is yes. The end of input is no.
fn ask(question: &str) -> io::Result<bool> {
    loop {
        write!(io::stdout(), "{question} [Y/n] ")?;
        io::stdout().flush()?;
        let mut answer = Vec::new();
        (io::stdin().lock().take(MAX_ANSWER_BYTES)).read_until(b'\n', &mut answer)?;
        if !answer.ends_with(b"\n") {
            return say("").map(|()| false);
        }
        match answer.to_ascii_lowercase().trim_ascii() {
            b"" | b"y" | b"yes" => return Ok(true),
            b"n" | b"no" => return Ok(false),
            _ => {}
        }
    }
}

impl Init<'_> {
    fn verb(&self, done: &'static str, planned: &'static str) -> &'static str {
        if self.arguments.dry_run {
            planned
        } else {
            done
        }
    }

    fn write_configuration(&self) -> Result<(), Failure> {
        let Setup {
            home, config_file, ..
        } = self.setup;
        let path = config_file
            .as_ref()
            .map_or(home.join(USUAL_CONFIG), |path| expand_home(path, home));
        if path.symlink_metadata().is_ok() {
            // No client is pointed at a server that would not start.
            self.setup.config()?;
            return self.renew_configuration(&path);
        }
        if !self.arguments.dry_run {
            settings_file::put(&path, short_file("workspace").as_bytes(), 0o600)
                .map_err(|cause| failed(&path, &cause))?;
        }
        let verb = self.verb("Wrote", "Would write");
        Ok(say(&format!(
            "{verb} {}: it extends the built-in configuration, and `workspace` is the default profile",
            path.display()
        ))?)
    }

    /// Replaces a copy that holds no choice of the person's. Its default profile stays the default.
    fn renew_configuration(&self, path: &Path) -> Result<(), Failure> {
        let file = path.display();
        if !is_earlier_copy(&settings_file::read(path)?) {
            return Ok(say(&format!("Kept the configuration {file}"))?);
        }
        let profile = Config::load(Some(path), &self.setup.home)?.default_profile;
        let what = format!(
            "{file}, an unchanged earlier copy, with a file that extends the built-in configuration. `{profile}` stays the default profile"
        );
        if self.arguments.dry_run {
            return Ok(say(&format!("Would replace {what}"))?);
        }
        let report = match settings_file::replace(path, short_file(&profile).as_bytes()) {
            Ok(Some(backup)) => format!("Replaced {what}. The old one is {}", backup.display()),
            Ok(None) => format!("Replaced {what}"),
            Err(cause) => format!(
                "Kept the outdated configuration {file}, since {cause}. Replace its text with `EXTENDS: built-in` and `DEFAULT_PROFILE: {profile}`"
            ),
        };
        Ok(say(&report)?)
    }

    /// A folder that cannot be a project, such as the home folder, is no reason to stop.
    fn trust_project(&self) -> Result<(), Failure> {
        let folder = std::env::current_dir()?;
        let outcome = match self.arguments.dry_run {
            true => Ok(say(&format!(
                "Would let agents work in the project around {}, if it can be one",
                folder.display()
            ))?),
            false => trust(self.setup, &folder, None),
        };
        match outcome {
            Err(Failure::Call(refusal)) => Ok(say(&format!(
                "No project is trusted yet. An agent's first call in one asks you, or `mcp-wezterm trust` answers ahead of time. {}",
                refusal.message
            ))?),
            outcome => outcome,
        }
    }

    fn lasting_program(&self) -> io::Result<PathBuf> {
        let (program, copy) = (this_program(), self.setup.home.join(LASTING_COPY));
        if !is_in_cache(&program) {
            return Ok(program);
        }
        if !self.arguments.dry_run {
            settings_file::put(&copy, &fs::read(THIS_PROGRAM)?, 0o755)
                .map_err(|cause| failed(&copy, &cause))?;
        }
        let verb = self.verb("Copied", "Would copy");
        say(&format!(
            "{verb} this program out of its cache, to {}. Run init again to upgrade that",
            copy.display()
        ))?;
        Ok(copy)
    }

    /// Returns whether all could be set up.
    fn set_up_clients(&mut self) -> io::Result<bool> {
        let (named, home) = (&self.arguments.clients, &self.setup.home);
        let is_chosen = |client: &Client| {
            named.contains(client) || (named.is_empty() && client.is_installed(home))
        };
        let chosen: Vec<_> = Client::value_variants()
            .iter()
            .copied()
            .filter(is_chosen)
            .collect();
        if chosen.is_empty() {
            say(
                "No MCP client was found. Name one with --client, or print an entry with `client-config`",
            )?;
            return Ok(true);
        }
        let is_real = !self.arguments.dry_run;
        let _lock = is_real
            .then(|| record::lock(&self.setup.state))
            .transpose()?;
        self.record = Record::load(&self.setup.state)?;
        let entry = Entry::new(self.setup, &self.lasting_program()?)?;
        let (approves, mut are_all_set_up) = (self.arguments.auto_approve, true);
        let mut with_entry = Vec::new();
        for &client in &chosen {
            self.record.adopt(client, self.setup);
            let by_hand = format!(
                ", or add by hand what `client-config {}` prints",
                client.name()
            );
            let has_entry = self.edit(client, &client.file(home), &by_hand, |document| {
                if is_remote(client, document) {
                    return Err(FileError::NameTaken);
                }
                Ok(entry.write(client, approves, document)?)
            })?;
            are_all_set_up &= has_entry;
            with_entry.extend(has_entry.then_some(client));
            if client == Client::Claude && approves && has_entry {
                are_all_set_up &= self.edit(client, &client.rules_file(home), "", |document| {
                    Ok(document.include(&["permissions"], "allow", [CLAUDE_RULE])?)
                })?;
            }
        }
        // A client without the entry would be left with no shell at all.
        are_all_set_up &= self.turn_shells_off(&with_entry)?;
        if chosen.iter().any(|client| client.approval().is_some()) {
            let intro = if approves {
                "--auto-approve"
            } else {
                "If you want, `init --auto-approve`"
            };
            say(&format!("{intro} {APPROVAL_MEANS}"))?;
        }
        Ok(are_all_set_up)
    }

    /// Returns false if one that was to be turned off stays on, unless nothing but the client itself can do that.
    fn turn_shells_off(&mut self, clients: &[Client]) -> io::Result<bool> {
        let home = &self.setup.home;
        let shells: Vec<_> = clients
            .iter()
            .map(|&it| (it, OwnShell::of(it, home)))
            .collect();
        let on = shells
            .iter()
            .filter(|(_, shell)| matches!(shell, Ok(OwnShell::On)));
        let names: Vec<_> = on.map(|(client, _)| client.name()).collect();
        let is_wanted = self.arguments.exclusive || self.wants_exclusive(&names)?;
        let mut are_all_off = true;
        for (client, shell) in shells {
            let (name, path) = (client.name(), client.rules_file(home));
            let warning = match shell {
                Ok(OwnShell::On) if is_wanted => {
                    let turn_off =
                        |document: &mut Document| Ok(own_shell::turn_off(client, document)?);
                    if self.edit(client, &path, "", turn_off)? {
                        let verb = self.verb("is off from its next start", "would be off");
                        say(&format!(
                            "{name}: its own shell {verb}. Its file tools still bypass the walls and undo"
                        ))?;
                        continue;
                    }
                    OwnShell::On.warning(client)
                }
                Ok(shell) => shell.warning(client),
                Err(cause) => Some(format!(
                    "{name}: its own shell may be on. {} was left as it is, since {cause}. Mend that and run `init --exclusive`",
                    path.display()
                )),
            };
            if let Some(warning) = warning {
                are_all_off &= !is_wanted || client == Client::Vscode;
                say(&warning)?;
            }
        }
        Ok(are_all_off)
    }

    fn wants_exclusive(&self, names: &[&str]) -> io::Result<bool> {
        let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        if names.is_empty() || !has_terminal || self.arguments.keep_shell || self.arguments.dry_run
        {
            return Ok(false);
        }
        say(&format!(
            "These clients have a shell tool of their own: {}. {}.",
            names.join(", "),
            own_shell::MEANS
        ))?;
        ask("Turn it off, in all your projects? `mcp-wezterm uninit` takes that back.")
    }

    /// Returns false if the file had to be left as it is. `other_way` ends the advice for that case.
    fn edit(
        &mut self,
        client: Client,
        path: &Path,
        other_way: &str,
        change: impl FnOnce(&mut Document) -> Result<(), FileError>,
    ) -> io::Result<bool> {
        let (name, file) = (client.name(), path.display());
        match self.try_edit(client, path, change) {
            Ok(done) => say(&format!("{name}: {done}")).map(|()| true),
            Err(cause) => complain(&format!(
                "{name}: {file} was left as it is, since {cause}. Mend that and run init again{other_way}"
            ))
            .map(|()| false),
        }
    }

    fn try_edit(
        &mut self,
        client: Client,
        path: &Path,
        change: impl FnOnce(&mut Document) -> Result<(), FileError>,
    ) -> Result<String, FileError> {
        let (name, file) = (client.name(), path.display());
        let text = settings_file::read(path)?;
        let old = settings_file::parse(path, &text)?;
        let mut new = old.copy()?;
        change(&mut new)?;
        if let Some(other) =
            other_server(client, &old).filter(|_| other_server(client, &new).is_none())
        {
            let verb = self.verb("replacing", "would replace");
            say(&format!(
                "{name}: {verb} the entry `wezterm`, which ran another program: {other}"
            ))?;
        }
        let (before, after) = (old.text(), new.text());
        if after == before {
            return Ok(format!("{file} is up to date"));
        }
        if self.arguments.dry_run {
            return Ok(format!("would change {file}"));
        }
        // The record comes first, so that no change is ever missing from it.
        let (state, mut record) = (&self.setup.state, self.record.clone());
        record.add_change(client, path, [&text, &after], edits::between(&old, &new));
        record.save(state)?;
        let replaced = match self.written.iter().any(|done| done == path) {
            true => settings_file::replace_again(path, after.as_bytes()).map(|()| None),
            false => settings_file::replace(path, after.as_bytes()),
        };
        let backup = replaced.inspect_err(|_| drop(self.record.save(state)))?;
        self.record = record;
        self.written.push(path.into());
        Ok(match backup {
            Some(backup) => format!("changed {file}; the old one is {}", backup.display()),
            None if before.is_empty() => format!("wrote {file}"),
            None => format!("changed {file}"),
        })
    }
}

fn failed(path: &Path, cause: &io::Error) -> io::Error {
    let path = inert(&path.to_string_lossy());
    io::Error::other(format!(
        "could not write {path}: {cause}. Make its folder writable, and run init again"
    ))
}
