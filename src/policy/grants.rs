//! What a person has approved for always, on one host under one profile.

use std::collections::{BTreeMap, VecDeque};

/// Past this many, the oldest is forgotten and so is asked about again.
const MAX_EXACT_COMMANDS: usize = 256;
const MAX_EXACT_COMMAND_BYTES: usize = 16 << 10;

/// One command, with all that it is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExactCommand {
    pub text: String,
    /// `None` is the home folder.
    pub folder: Option<String>,
    pub env: BTreeMap<String, String>,
    pub stdin: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grant {
    Prefixes(Vec<String>),
    Exact(ExactCommand),
}

#[derive(Clone, Debug, Default)]
pub struct Grants {
    prefixes: Vec<String>,
    commands: VecDeque<ExactCommand>,
}

impl ExactCommand {
    pub fn is_small_enough_to_keep(&self) -> bool {
        let variables = self.env.iter().flat_map(|(name, value)| [name, value]);
        let texts = variables.chain([&self.text]).chain(&self.stdin);
        texts.map(String::len).sum::<usize>() <= MAX_EXACT_COMMAND_BYTES
    }
}

impl Grants {
    pub fn add(&mut self, grant: Grant) {
        match grant {
            Grant::Prefixes(prefixes) => {
                self.prefixes.retain(|known| !prefixes.contains(known));
                self.prefixes.extend(prefixes);
            }
            Grant::Exact(command) => {
                self.commands.retain(|known| *known != command);
                self.commands.push_front(command);
                self.commands.truncate(MAX_EXACT_COMMANDS);
            }
        }
    }

    pub fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    pub fn has(&self, command: &ExactCommand) -> bool {
        self.commands.contains(command)
    }
}
