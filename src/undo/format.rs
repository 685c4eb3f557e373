//! The two files that describe a change: `about.json`, and the lines of `journal`.
//! A later release reads them, so a field may be added, with a default, but none may change its meaning.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::state::{GitNote, State, Step, path_text};
use super::summary::Summary;
use crate::clock::Moment;
use crate::sys::{Draft, replace_file};

const VERSION: u32 = 1;
const ABOUT: &str = "about.json";
pub(super) const JOURNAL: &str = "journal";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Author {
    #[default]
    Agent,
    /// Something that an agent's command has left running.
    Background,
    Person,
}

/// Whose change it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct About {
    /// That of the command's audit record.
    pub(crate) id: String,
    pub(crate) started_at: Moment,
    pub(crate) author: Author,
    pub(crate) agent: Option<String>,
    pub(crate) session: Option<String>,
    pub(crate) profile: Option<String>,
    /// Its start, with masks for its secrets.
    pub(crate) command: String,
    /// If it is an undo: the changes that it takes back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) undoes: Vec<String>,
    /// It takes back only some of their paths.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_partial: bool,
}

impl About {
    pub(crate) fn who(&self) -> &str {
        match self.author {
            Author::Person => "(the person)",
            _ => self.agent.as_deref().unwrap_or_default(),
        }
    }

    pub(crate) fn shown_command(&self) -> String {
        match self.author {
            Author::Background => format!("(in the background, after) {}", self.command),
            _ => self.command.clone(),
        }
    }
}

/// The content of `about.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    version: u32,
    #[serde(flatten)]
    pub(super) about: About,
    /// None until the command has ended.
    pub(super) summary: Option<Summary>,
}

impl Header {
    pub(super) fn write(folder: &Path, about: &About, summary: Option<&Summary>) -> io::Result<()> {
        let text = serde_json::to_vec(&Self {
            version: VERSION,
            about: about.clone(),
            summary: summary.cloned(),
        })?;
        replace_file(&folder.join(ABOUT), Draft::Fixed, |file| {
            file.write_all(&text)
        })
    }

    pub(super) fn read(folder: &Path) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = std::fs::read(folder.join(ABOUT))?;
        match serde_json::from_slice::<Versioned>(&text)?.version {
            VERSION => Ok(serde_json::from_slice(&text)?),
            other => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                format!("it has format {other}, which only a later release reads"),
            )),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct PathText(#[serde(with = "path_text")] PathBuf);

/// A later line about a step replaces what an earlier one said.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Before {
        step: usize,
        #[serde(with = "path_text")]
        path: PathBuf,
        time: u64,
        state: State,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        rebuildable: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        git: Option<Box<GitNote>>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        appended: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        moved_to: Option<PathText>,
    },
    After {
        step: usize,
        state: State,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        same_content: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        open_until: Option<u64>,
    },
    /// These steps have turned out to make ignored files.
    Rebuildable(Vec<usize>),
}

impl Line {
    pub(super) fn before(number: usize, step: &Step) -> Self {
        Self::Before {
            step: number,
            path: step.path.clone(),
            time: step.time,
            state: step.before.clone(),
            rebuildable: step.is_rebuildable,
            git: step.git_note.clone(),
            appended: step.is_appended,
            moved_to: step.moved_to.clone().map(PathText),
        }
    }

    pub(super) fn after(number: usize, step: &Step) -> Self {
        Self::After {
            step: number,
            state: step.after.clone(),
            same_content: step.has_same_content,
            open_until: step.open_until,
        }
    }

    pub(super) fn append_to(&self, text: &mut Vec<u8>) {
        // These types have no map, and a vector takes all that is written to it.
        let _ = serde_json::to_writer(&mut *text, self);
        text.push(b'\n');
    }
}

/// A last line that is cut short is passed over: its call had not been let through yet.
pub(super) fn read_steps(mut journal: impl BufRead) -> io::Result<Vec<Step>> {
    let (mut steps, mut text) = (BTreeMap::<usize, Step>::new(), Vec::new());
    while journal.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
        match serde_json::from_slice(&text)? {
            Line::Before { path, .. } if path.components().any(|it| it == Component::ParentDir) => {
                return Err(io::Error::other("a path in it has `..`"));
            }
            Line::Before {
                step,
                path,
                time,
                state,
                rebuildable,
                git,
                appended,
                moved_to,
            } => {
                let step = steps.entry(step).or_default();
                (step.path, step.time, step.git_note) = (path, time, git);
                (step.before, step.is_rebuildable) = (state, rebuildable);
                (step.is_appended, step.moved_to) = (appended, moved_to.map(|it| it.0));
            }
            Line::After {
                step,
                state,
                same_content,
                open_until,
            } => {
                if let Some(step) = steps.get_mut(&step) {
                    (step.after, step.has_same_content) = (state, same_content);
                    step.open_until = open_until;
                }
            }
            Line::Rebuildable(numbers) => {
                for number in numbers {
                    steps
                        .entry(number)
                        .and_modify(|it| it.is_rebuildable = true);
                }
            }
        }
        text.clear();
    }
    Ok(steps.into_values().collect())
}
