//! The marks by which the shell's hooks, and a remote job's script, talk to the keeper.
//!
//! A mark is `ESC ] 133 ; LETTER ; mw=SECRET ; DETAIL BEL`. The secret differs for each session, so
//! replayed output holds no marks. No mark reaches a log or a viewer.

use percent_encoding::percent_decode;

use crate::output::{Sequence, Token};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Mark {
    /// `I`: the far side is reading, and wants its script or command.
    WantsText,
    /// `X`: the far side cannot start, for this cause.
    CannotStart(String),
    /// `S`: the agent's command starts.
    Start,
    /// `C`: a person's command starts.
    PersonStart,
    /// `D`: the agent's command is done.
    Done {
        code: Option<i32>,
        cwd: Option<String>,
    },
    /// `G`: a prompt is next, and the sweep is reading until it gets `digits` back.
    Sweep {
        code: Option<i32>,
        digits: String,
        pid: Option<u32>,
        had_jobs: bool,
        cwd: Option<String>,
    },
    /// `L`: input that the sweep found left over.
    Leftover(Vec<u8>),
    /// `A`: the sweep is done.
    SweepDone,
    /// `B`: the prompt is drawn.
    PromptDrawn { code: Option<i32> },
}

impl Mark {
    pub(super) fn find(token: Token<'_>, secret: &str) -> Option<Self> {
        let Token::Sequence(Sequence::Osc, bytes) = token else {
            return None;
        };
        let (letter, rest) = bytes
            .strip_prefix(b"\x1b]133;")?
            .strip_suffix(b"\x07")?
            .split_first()?;
        let detail = rest
            .strip_prefix(b";mw=")?
            .strip_prefix(secret.as_bytes())?
            .strip_prefix(b";")?;
        let text = |bytes: &[u8]| percent_decode(bytes).decode_utf8_lossy().into_owned();
        let fields = |count| {
            let mut fields = detail.splitn(count, |&byte| byte == b';').map(text);
            move || fields.next().filter(|field| !field.is_empty())
        };
        let number = |field: Option<String>| field?.parse().ok();
        Some(match letter {
            b'I' => Self::WantsText,
            b'X' => Self::CannotStart(text(detail)),
            b'S' => Self::Start,
            b'C' => Self::PersonStart,
            b'D' => {
                let mut field = fields(2);
                Self::Done {
                    code: number(field()),
                    cwd: field(),
                }
            }
            b'G' => {
                let mut field = fields(5);
                Self::Sweep {
                    code: number(field()),
                    digits: field()
                        .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?,
                    // A smaller PID would make `kill` signal a process group, or every process.
                    pid: number(field())
                        .filter(|&pid| pid > 1)
                        .map(i32::cast_unsigned),
                    had_jobs: field().is_some(),
                    cwd: field(),
                }
            }
            b'L' => Self::Leftover(percent_decode(detail).collect()),
            b'A' => Self::SweepDone,
            b'B' => Self::PromptDrawn {
                code: number(fields(1)()),
            },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(text: &str) -> Option<Mark> {
        Mark::find(Token::Sequence(Sequence::Osc, text.as_bytes()), "key")
    }

    #[test]
    fn a_folder_may_hold_any_character() {
        let cwd = Some("/a;b\n%".into());
        assert_eq!(
            find("\x1b]133;D;mw=key;4;/a;b%0A%25\x07"),
            Some(Mark::Done { code: Some(4), cwd })
        );
    }

    #[test]
    fn a_mark_without_the_secret_is_none() {
        for text in [
            "\x1b]133;D;0\x07",
            "\x1b]133;D;mw=old;0\x07",
            "\x1b]133;D;mw=keys;0\x07",
        ] {
            assert_eq!(find(text), None);
        }
    }
}
