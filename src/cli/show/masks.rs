//! Takes secrets out of what is shown. A keeper has masked those that it knew when the command ran.

use std::path::Path;

use crate::secrets::{SharedFinder, is_env_name, mask_shapes};
use crate::undo::History;

/// Both ends of a private key have this.
const KEY_MARK: &str = "PRIVATE KEY";
/// Most lines of a key have 64 or 70 characters.
const MIN_KEY_CHARS: usize = 40;

pub(super) struct Masks {
    finder: SharedFinder,
    /// Whether to mask what only looks like a secret too.
    is_wary: bool,
}

impl Masks {
    pub(super) fn new(home: &Path, is_wary: bool) -> Self {
        let finder = SharedFinder::at(home);
        Self { finder, is_wary }
    }

    /// Learns the secrets that lie around a folder of this machine now.
    pub(super) fn visit(&self, folder: &Path) {
        let mut finder = self.finder.lock();
        finder.visit(folder, "");
        finder.secrets();
    }

    /// Also those that the project had when its changes were made.
    pub(super) fn visit_past(&self, history: &History) -> std::io::Result<()> {
        self.visit(history.root());
        for text in history.past_texts(|path| path.file_name().is_some_and(is_env_name))? {
            self.finder.lock().add_env_text(&text);
        }
        Ok(())
    }

    /// What masks a text, by all that has been learnt so far.
    pub(super) fn masker(&self) -> impl Fn(&str) -> String + use<> {
        let (secrets, is_wary) = (self.finder.lock().known_secrets().clone(), self.is_wary);
        move |text| match secrets.mask(text) {
            text if is_wary => {
                let text = without_keys(text);
                text.split_inclusive('\n').map(mask_shapes).collect()
            }
            text => text,
        }
    }
}

/// The text may have been cut in the middle of a key, so one of its ends is sign enough.
fn without_keys(text: String) -> String {
    if !text.contains(KEY_MARK) {
        return text;
    }
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c);
    let mut out = String::with_capacity(text.len());
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        out += if word.len() < MIN_KEY_CHARS {
            word
        } else {
            "[hidden:private-key]"
        };
        out += &piece[word.len()..];
    }
    out
}
