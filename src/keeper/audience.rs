//! Who gets an escape sequence: the emulator, the viewers, both or nobody.

use crate::output::Sequence;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Audience {
    Both,
    /// Queries: a viewer's terminal would answer too, and a second answer is stray input.
    Emulator,
    /// What the emulator has no use for, or would keep without a bound.
    Viewers,
    /// What could reach the person's clipboard, files or window.
    Nobody,
}

pub(super) fn audience(sequence: Sequence, bytes: &[u8]) -> Audience {
    /// Focus reports, which a change of tab would send as typing.
    const FOCUS: u16 = 1004;
    /// Synchronised output, which the emulator would hold back.
    const SYNCHRONISED: u16 = 2026;
    match sequence {
        Sequence::Csi {
            action: 'h' | 'l',
            first: FOCUS,
            ..
        } => Audience::Nobody,
        Sequence::Csi {
            action: 'h' | 'l',
            first: SYNCHRONISED,
            ..
        } => Audience::Viewers,
        Sequence::Csi {
            action: 'n' | 'c' | 'x',
            ..
        }
        | Sequence::Escape(b'Z') => Audience::Emulator,
        Sequence::Csi {
            action: 't',
            first: 18,
            ..
        } => Audience::Emulator,
        Sequence::Csi {
            action: 't' | 'i' | 'y',
            ..
        } => Audience::Nobody,
        Sequence::Csi {
            action: 'p',
            flavour: Some(b'$'),
            ..
        } => Audience::Emulator,
        Sequence::Csi {
            action: 'q' | 'u' | 'm' | 'S',
            flavour: Some(b'>' | b'?' | b'<' | b'='),
            ..
        } => Audience::Nobody,
        // Titles, in this form or as OSC 0 to 2, would replace the one that says whose pane this is.
        Sequence::Escape(b'k') => Audience::Emulator,
        Sequence::Csi { .. } | Sequence::Escape(_) => Audience::Both,
        Sequence::Osc => match bytes[2..].split(|&byte| byte == b';').next() {
            Some(b"7" | b"8" | b"133") => Audience::Viewers,
            Some(b"4" | b"10" | b"11" | b"12") if bytes.contains(&b'?') => Audience::Emulator,
            _ => Audience::Nobody,
        },
        Sequence::Other => Audience::Nobody,
    }
}
