//! The programs that a text runs, and which of them stand in a part that needs a yes.

use std::mem::replace;

const MAX_PROGRAMS: usize = 16;
const MAX_NAME_BYTES: usize = 80;

#[derive(Default)]
pub struct ProgramUses {
    /// Each use of a program, and whether it needs a yes. The limits on parsing bound it.
    uses: Vec<(String, bool)>,
    part_needs_yes: bool,
    has_nameless: bool,
}

/// A command that is being judged.
pub struct OpenPart {
    first_use: usize,
    outer_needs_yes: bool,
}

pub struct Names {
    pub all: Vec<String>,
    pub unapproved: Vec<String>,
    pub has_others: bool,
}

impl ProgramUses {
    pub fn add(&mut self, name: &str) {
        // Names go to traces, and a mistyped secret is no name.
        let plain = |c: char| c.is_ascii_alphanumeric() || "_-+.[".contains(c);
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(plain) {
            self.uses.push((name.to_owned(), false));
        } else {
            self.has_nameless = true;
        }
    }

    /// Marks the innermost open part, or with none open the whole text.
    pub fn needs_yes(&mut self) {
        self.part_needs_yes = true;
    }

    pub fn open(&mut self) -> OpenPart {
        OpenPart {
            first_use: self.uses.len(),
            outer_needs_yes: replace(&mut self.part_needs_yes, false),
        }
    }

    pub fn close(&mut self, part: &OpenPart) {
        if replace(&mut self.part_needs_yes, part.outer_needs_yes) {
            for (_, needs_yes) in &mut self.uses[part.first_use..] {
                *needs_yes = true;
            }
        }
    }

    /// Where there are too many, those that need a yes are kept first.
    pub fn names(self) -> Names {
        let mut unapproved = Vec::new();
        for (name, needs_yes) in &self.uses {
            let has_room = unapproved.len() < MAX_PROGRAMS;
            if (*needs_yes || self.part_needs_yes) && has_room && !unapproved.contains(name) {
                unapproved.push(name.clone());
            }
        }
        let mut room = MAX_PROGRAMS - unapproved.len();
        let (mut all, mut has_others) = (Vec::new(), self.has_nameless);
        for (name, _) in self.uses {
            if all.contains(&name) {
                continue;
            }
            if unapproved.contains(&name) {
                all.push(name);
            } else if room > 0 {
                room -= 1;
                all.push(name);
            } else {
                has_others = true;
            }
        }
        Names {
            all,
            unapproved,
            has_others,
        }
    }
}
