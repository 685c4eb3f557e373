//! Starts a program that reads the person's settings, which may lead into a folder that agents can write.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tokio::process::{Child, Command};
use tokio::runtime::Handle;

use crate::config::{Config, Profile};
use crate::environment::distrusted_now;
use crate::permissions::is_pattern;
use crate::sandbox::Screen;
use crate::store::{StateFolder, written};

struct Known {
    state: StateFolder,
    /// What no agent can change without a question, although it may lie in a project.
    protected: Vec<PathBuf>,
}

static KNOWN: OnceLock<Known> = OnceLock::new();

pub(crate) struct Started {
    pub(crate) child: Child,
    screen: Arc<Screen>,
}

impl Started {
    /// The first file that it has been kept from.
    pub(crate) fn refused(&self) -> Option<&Path> {
        self.screen.refused()
    }
}

pub(crate) fn set_up(config: &Config, state: &StateFolder) {
    let writes_unasked =
        |p: &&Profile| p.writes && p.wants_confinement() && (p.is_workspace || !p.confirm);
    let writers = || config.profiles.iter().filter(writes_unasked);
    let named = writers().flat_map(|profile| &profile.protected_paths);
    let protected = named.filter(|path| {
        let is_in_all = writers().all(|profile| profile.protected_paths.contains(path));
        path.is_absolute() && !is_pattern(path) && is_in_all
    });
    KNOWN.get_or_init(|| Known {
        state: state.clone(),
        protected: protected.cloned().collect(),
    });
}

/// Starts what `make` gives, so that it can neither read nor run a file of an agent's. It blocks.
pub(crate) fn start_screened(make: impl Fn() -> io::Result<Command>) -> io::Result<Started> {
    let (closed, known) = (distrusted_now(), KNOWN.get());
    let is_needed = !closed.is_empty();
    let screen = Screen::new(closed, known.map_or(&[], |known| &known.protected));
    let (runtime, mut command) = (Handle::current(), make()?);
    let mut start = move || {
        let _context = runtime.enter();
        command.spawn()
    };
    let has_no_writer = || known.is_some_and(|known| written::folders(&known.state).is_empty());
    let child = match is_needed {
        false => start(),
        // Some systems allow no filter. That matters only once an agent has written something.
        true => screen.run(start).or_else(|cause| match has_no_writer() {
            true => make()?.spawn(),
            false => Err(cause),
        }),
    }?;
    Ok(Started { child, screen })
}
