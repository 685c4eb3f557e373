//! `mcp-wezterm init`.

use std::error::Error;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;

use super::client::{CLAUDE_RULE, Client};
use super::document::{Document, DocumentError};
use super::entry::{APPROVAL_MEANS, Entry, other_server};
use super::program::{LASTING_COPY, is_in_cache};
use super::settings_file;
use crate::cli::doctor::run as doctor;
use crate::cli::person::require_person;
use crate::cli::setup::{Failure, Outcome, Setup};
use crate::cli::trust::trust;
use crate::config::{Config, USUAL_CONFIG, is_earlier_copy, short_file};
use crate::sys::{THIS_PROGRAM, this_program};
use crate::text::expand_home;
use crate::text::{inert, inert_lines};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Set up this client; may be repeated [default: those that are installed]
    #[arg(long = "client", value_name = "NAME", value_delimiter = ',')]
    clients: Vec<Client>,
    /// Also let the clients call the tools without a question of their own, so that only the profiles decide
    #[arg(long)]
    auto_approve: bool,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

struct Init<'a> {
    setup: &'a Setup,
    arguments: &'a Arguments,
}

pub(in crate::cli) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    require_person("init")?;
    let init = Init { setup, arguments };
    init.write_configuration()?;
    init.trust_project()?;
    let are_all_set_up = init.set_up_clients()?;
    if arguments.dry_run {
        say("Nothing was changed. Run it without --dry-run to do this.")?;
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

fn say(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert_lines(line))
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
                "No project is trusted yet: {}",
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
    fn set_up_clients(&self) -> io::Result<bool> {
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
        let entry = Entry::new(self.setup, &self.lasting_program()?)?;
        let (approves, mut are_all_set_up) = (self.arguments.auto_approve, true);
        for &client in &chosen {
            are_all_set_up &= self.edit(client, &client.file(home), |document| {
                entry.write(client, approves, document)
            })?;
            if client == Client::Claude && approves {
                let allow = |document: &mut Document| {
                    document.include(&["permissions"], "allow", &[CLAUDE_RULE])
                };
                are_all_set_up &=
                    self.edit(client, &client.folder(home).join("settings.json"), allow)?;
            }
        }
        if chosen.iter().any(|client| client.approval().is_some()) {
            let intro = if approves {
                "--auto-approve"
            } else {
                "Not done: `init --auto-approve`"
            };
            say(&format!("{intro} {APPROVAL_MEANS}"))?;
        }
        Ok(are_all_set_up)
    }

    /// Returns false if the file had to be left as it is.
    fn edit(
        &self,
        client: Client,
        path: &Path,
        change: impl FnOnce(&mut Document) -> Result<(), DocumentError>,
    ) -> io::Result<bool> {
        let (name, file) = (client.name(), path.display());
        let attempt = || -> Result<String, Box<dyn Error>> {
            let mut document =
                Document::parse(&settings_file::read(path)?, client == Client::Codex)?;
            let before = document.text();
            if let Some(other) = other_server(client, &document) {
                let verb = self.verb("replacing", "would replace");
                say(&format!(
                    "{name}: {verb} the entry `wezterm`, which ran another program: {other}"
                ))?;
            }
            change(&mut document)?;
            let after = document.text();
            if after == before {
                return Ok(format!("{file} is up to date"));
            }
            if self.arguments.dry_run {
                return Ok(format!("would change {file}"));
            }
            Ok(match settings_file::replace(path, after.as_bytes())? {
                Some(backup) => format!("changed {file}; the old one is {}", backup.display()),
                None => format!("wrote {file}"),
            })
        };
        match attempt() {
            Ok(done) => say(&format!("{name}: {done}")).map(|()| true),
            Err(cause) => {
                let report = format!(
                    "{name}: {file} was left as it is, since {cause}. Mend that and run init again, or add by hand what `client-config {name}` prints"
                );
                writeln!(io::stderr(), "mcp-wezterm: {}", inert_lines(&report)).map(|()| false)
            }
        }
    }
}

fn failed(path: &Path, cause: &io::Error) -> io::Error {
    let path = inert(&path.to_string_lossy());
    io::Error::other(format!(
        "could not write {path}: {cause}. Make its folder writable, and run init again"
    ))
}
