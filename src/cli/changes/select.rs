//! Which changes a subcommand is about.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use jiff::Timestamp;

use crate::cli::labels;
use crate::cli::setup::{Failure, Setup};
use crate::cli::when;
use crate::clock::Moment;
use crate::error::Code;
use crate::text::{excerpt, inert};
use crate::undo::{Author, Change, History, Listed, Store};

#[derive(clap::Args, Default)]
pub(in crate::cli) struct Filter {
    #[arg(long, value_name = "WHEN", value_parser = when::moment, help = when::SINCE)]
    pub(super) since: Option<Timestamp>,
    /// Only this agent's, by its label
    #[arg(long)]
    agent: Option<String>,
}

#[derive(clap::Args, Default)]
#[command(group = clap::ArgGroup::new("which").required(true).args(["id", "since"]))]
pub(in crate::cli) struct Selection {
    /// A change, as `changes` lists them
    #[arg(conflicts_with = "agent")]
    pub(super) id: Option<String>,
    #[command(flatten)]
    pub(super) filter: Filter,
    /// Only this file or folder; may be given several times
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub(super) struct Selected {
    pub(super) history: History,
    /// Oldest first.
    pub(super) changes: Vec<Change>,
    /// Absolute.
    pub(super) paths: Vec<PathBuf>,
}

fn store(setup: &Setup) -> Result<Store, Failure> {
    Ok(setup.state.undo_store(setup.config()?.max_undo_bytes))
}

impl Filter {
    /// The project around this folder, and those of its changes that pass. None if it has no changes at all.
    pub(super) fn apply(&self, setup: &Setup) -> Result<Option<(History, Vec<Listed>)>, Failure> {
        let histories = History::around(&store(setup)?, &std::env::current_dir()?, &setup.home)?;
        let Some(history) = histories.into_iter().next() else {
            labels::check(&setup.state, self.agent.as_deref())?;
            return Ok(None);
        };
        let (mut all, faults) = history.list();
        for fault in faults {
            writeln!(io::stderr(), "mcp-wezterm: {}", inert(&fault))?;
        }
        let mut agents: Vec<_> = all
            .iter()
            .filter_map(|it| it.about.agent.as_deref())
            .collect();
        if let Some(agent) = self
            .agent
            .as_deref()
            .filter(|it| !agents.is_empty() && !agents.contains(it))
        {
            agents.sort_unstable();
            agents.dedup();
            let (agent, agents) = (excerpt(agent), inert(&agents.join(", ")));
            let advice =
                format!("no agent `{agent}` has changed this project. These have: {agents}");
            return Err(Code::InvalidArgument.because(advice).into());
        }
        if agents.is_empty() {
            labels::check(&setup.state, self.agent.as_deref())?;
        }
        let since = self
            .since
            .map(|since| Moment::from(SystemTime::from(since)));
        all.retain(|it| {
            Some(it.about.started_at) >= since
                && (self.agent.is_none() || it.about.agent == self.agent)
        });
        Ok(Some((history, all)))
    }
}

impl Selection {
    pub(in crate::cli) fn of(id: String) -> Self {
        Self {
            id: Some(id),
            ..Self::default()
        }
    }

    /// None if `--since` finds nothing.
    pub(super) fn load(&self, setup: &Setup) -> Result<Option<Selected>, Failure> {
        let Some((history, mut listed)) = (match &self.id {
            Some(id) => Some(by_id(setup, id)?),
            None => self.filter.apply(setup)?,
        }) else {
            return Ok(None);
        };
        // What the person has typed in an agent's session is their own work.
        listed.retain(|it| {
            self.id.is_some() || it.about.author != Author::Person || !it.about.undoes.is_empty()
        });
        let changes: Vec<_> = listed
            .iter()
            .map(|it| history.load(it))
            .collect::<io::Result<_>>()?;
        let cwd = std::env::current_dir()?;
        let base = Some(&*cwd).filter(|cwd| cwd.starts_with(history.root()));
        let paths = self
            .paths
            .iter()
            .map(|it| history.absolute(base.unwrap_or(history.root()), it));
        let paths = paths.collect();
        Ok((!changes.is_empty()).then_some(Selected {
            paths,
            history,
            changes,
        }))
    }
}

/// The projects around this folder come first, since the store may know one by an earlier name.
fn by_id(setup: &Setup, id: &str) -> Result<(History, Vec<Listed>), Failure> {
    let store = store(setup)?;
    let around = History::around(&store, &std::env::current_dir()?, &setup.home)?;
    for history in around
        .into_iter()
        .chain(History::with_change(&store, id, &setup.home))
    {
        if let Some(listed) = history.find(id)? {
            return Ok((history, vec![listed]));
        }
    }
    let advice = format!(
        "there is no change `{}` in a project that still exists. `mcp-wezterm changes` lists this project's",
        excerpt(id)
    );
    Err(Code::InvalidArgument.because(advice).into())
}
