//! What the person's git configuration says about signing.

use std::path::{Path, PathBuf};

use crate::text::expand_home;

/// The arguments that make git print what [`Settings::parse`] reads.
pub(super) const LISTING: [&str; 7] = [
    "--no-pager",
    "config",
    "--null",
    "--show-scope",
    "--show-origin",
    "--get-regexp",
    r"^(gpg\.|user\.signingkey$)",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Settings {
    /// Each `user.signingKey` of the person's own files.
    pub(super) keys: Vec<String>,
    /// The same of the repository's, which prove less: agents may have a say in those.
    pub(super) repository_keys: Vec<String>,
    /// These come from the person's own files only.
    pub(super) gpg_program: Option<String>,
    pub(super) ssh_program: Option<String>,
    pub(super) key_command: Option<String>,
    pub(super) allowed_signers: Option<PathBuf>,
    pub(super) revoked: Option<PathBuf>,
}

/// Who has chosen a key, other than the command that asks for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Named {
    ByPerson,
    ByRepository,
    AnotherIs,
    NoneIs,
}

/// The words of a command in git's configuration that no shell reads.
pub(super) fn words_of(command: &str) -> Vec<String> {
    let (mut words, mut word, mut open_quote) = (Vec::new(), None::<String>, None);
    let mut characters = command.chars();
    while let Some(next) = characters.next() {
        match (next, open_quote) {
            (_, None) if next.is_ascii_whitespace() => words.extend(word.take()),
            ('\'' | '"', None) => {
                open_quote = Some(next);
                word.get_or_insert_default();
            }
            _ if open_quote == Some(next) => open_quote = None,
            ('\\', None | Some('"')) => word.get_or_insert_default().extend(characters.next()),
            _ => word.get_or_insert_default().push(next),
        }
    }
    words.extend(word);
    words
}

impl Settings {
    /// `is_meant` says whether a value of `user.signingKey` is the key in question.
    pub(super) fn naming(&self, is_meant: impl Fn(&str) -> bool) -> Named {
        if self.keys.iter().any(|key| is_meant(key)) {
            Named::ByPerson
        } else if self.repository_keys.iter().any(|key| is_meant(key)) {
            Named::ByRepository
        } else if self.keys.is_empty() && self.repository_keys.is_empty() {
            Named::NoneIs
        } else {
            Named::AnotherIs
        }
    }

    /// `is_persons` says whether a file is one that agents cannot write.
    pub(super) fn parse(listing: &str, home: &Path, is_persons: impl Fn(&Path) -> bool) -> Self {
        let (mut this, mut fields) = (Self::default(), listing.split('\0'));
        while let (Some(scope), Some(origin), Some(entry)) =
            (fields.next(), fields.next(), fields.next())
        {
            let (name, value) = entry.split_once('\n').unwrap_or((entry, ""));
            let is_own = matches!(scope, "system" | "global")
                && (origin.strip_prefix("file:")).is_some_and(|file| is_persons(file.as_ref()));
            let path = || Some(expand_home(value.as_ref(), home));
            match name {
                "user.signingkey" if is_own => this.keys.push(value.into()),
                "user.signingkey" => this.repository_keys.push(value.into()),
                _ if !is_own => {}
                "gpg.program" | "gpg.openpgp.program" => this.gpg_program = Some(value.into()),
                "gpg.ssh.program" => this.ssh_program = Some(value.into()),
                "gpg.ssh.defaultkeycommand" => this.key_command = Some(value.into()),
                "gpg.ssh.allowedsignersfile" => this.allowed_signers = path(),
                "gpg.ssh.revocationfile" => this.revoked = path(),
                _ => {}
            }
        }
        this
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_split_as_git_splits_it() {
        assert_eq!(
            words_of(r#" sh  -c 'a "$b\' "c\"" '' "#),
            ["sh", "-c", r#"a "$b\"#, "c\"", ""]
        );
    }

    #[test]
    fn only_the_persons_own_files_name_programs() {
        let listing = "global|file:/h/.gitconfig|gpg.ssh.program\n/opt/signer|\
            global|file:/h/.gitconfig|user.signingkey\nmine|\
            global|file:/project/included|gpg.ssh.program\n/bin/sh|\
            local|file:/h/other/.git/config|gpg.program\n/bin/sh|\
            local|file:.git/config|user.signingkey\ntheirs|";
        let read = Settings::parse(&listing.replace('|', "\0"), "/h".as_ref(), |file| {
            file.starts_with("/h")
        });
        let expected = Settings {
            keys: vec!["mine".into()],
            repository_keys: vec!["theirs".into()],
            ssh_program: Some("/opt/signer".into()),
            ..Settings::default()
        };
        assert_eq!(read, expected);
    }
}
