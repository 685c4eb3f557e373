//! Tells a session's background jobs from the command that runs now, so that each has its own changes.
//!
//! A job is a process group that an earlier command has left in the shell's session, and all below it.
//! A daemon, which has a session of its own, is none: Gradle's does the work of the command that runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use rustix::process::{Pid, getpgid};

use super::format::{About, Author};
use super::recorder::Recorder;
use super::site::Site;
use crate::clock::Moment;
use crate::sys::processes::{ancestors, stat};

/// What further jobs do counts as the running command's.
const MAX_JOBS: usize = 256;
/// Past this many, what is known about process groups is forgotten.
const MAX_KNOWN_GROUPS: usize = 1024;

/// A command or a job, to which changes belong.
#[derive(Default)]
pub(super) struct Owner {
    /// For a job, the command that has started it.
    pub(super) about: About,
    /// Otherwise it works in the background.
    pub(super) is_running: bool,
    pub(super) recorder: Option<Arc<Recorder>>,
    pub(super) touched_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Jobs {
    /// By process group.
    all: HashMap<Pid, Owner>,
    /// For each group that has made a call, the job that it lies below.
    known: HashMap<Pid, Option<Pid>>,
}

impl Owner {
    /// Its change, which begins now if it has none.
    pub(super) fn recorder(&mut self, site: &Arc<Site>) -> Arc<Recorder> {
        self.touched_at = Some(Instant::now());
        let about = || match self.is_running {
            true => self.about.clone(),
            false => About {
                id: crate::random::command_id(),
                started_at: Moment::now(),
                author: match self.about.author {
                    Author::Person => Author::Person,
                    _ => Author::Background,
                },
                ..self.about.clone()
            },
        };
        let new = || Recorder::new(Arc::clone(site), about()).into();
        Arc::clone(self.recorder.get_or_insert_with(new))
    }
}

impl Jobs {
    /// `groups` are all that are left after the command `about`. Returns the jobs that have ended.
    pub(super) fn update(&mut self, groups: &[Pid], about: &About) -> Vec<Owner> {
        self.known.clear();
        let ended = self.all.extract_if(|group, _| !groups.contains(group));
        let ended = ended.map(|(_, owner)| owner).collect();
        for &group in groups {
            if self.all.len() < MAX_JOBS {
                self.all.entry(group).or_insert_with(|| Owner {
                    about: about.clone(),
                    ..Owner::default()
                });
            }
        }
        ended
    }

    /// None if `thread` works for the running command, as a job does after `fg`.
    pub(super) fn owner_of(&mut self, thread: Pid) -> Option<&mut Owner> {
        if self.all.is_empty() {
            return None;
        }
        if self.known.len() >= MAX_KNOWN_GROUPS {
            self.known.clear();
        }
        let group = getpgid(Some(thread)).ok()?;
        let job = (*self.known.entry(group).or_insert_with(|| {
            let above = ancestors(thread).filter_map(|it| stat(it)?.group);
            (std::iter::once(group).chain(above)).find(|it| self.all.contains_key(it))
        }))?;
        let is_in_front = stat(thread).is_some_and(|it| it.front == Some(job));
        self.all.get_mut(&job).filter(|_| !is_in_front)
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.all.values()
    }

    pub(super) fn owners_mut(&mut self) -> impl Iterator<Item = &mut Owner> {
        self.all.values_mut()
    }
}
