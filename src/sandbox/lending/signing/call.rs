//! The few ways in which git calls `gpg.program` and `gpg.ssh.program`. Only values are taken
//! from a call, so no option of a command's ever reaches the person's program.

use serde::{Deserialize, Serialize};

const NAMESPACE: &str = "git";
const TIME_OPTION: &str = "-Overify-time=";

#[derive(Debug, PartialEq)]
pub(super) enum Call<'a> {
    /// The object is on standard input.
    GpgSign { key: &'a str },
    /// The same, with the file of the signature.
    GpgVerify { signature: &'a str },
    /// Each is a file.
    SshSign { key: &'a str, object: &'a str },
    /// The first two are files. A check of a principal has the object on standard input.
    SshVerify {
        signers: &'a str,
        signature: &'a str,

        check: SshCheck,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SshCheck {
    /// Without one, the question is whose signature it is.
    pub(super) principal: Option<String>,
    /// As the digits of `YYYYMMDDhhmmss`.
    pub(super) time: Option<u64>,
}

impl<'a> Call<'a> {
    /// None for what git would not ask, and for what needs nothing of the person's.
    pub(super) fn parse(words: &[&'a str]) -> Option<Self> {
        Some(match *words {
            ["--status-fd=2", "-bsau", key] => Self::GpgSign { key },
            [
                "--keyid-format=long",
                "--status-fd=1",
                "--verify",
                signature,
                "-",
            ] => Self::GpgVerify { signature },
            ["-Y", "sign", "-n", NAMESPACE, "-f", key, object]
            | ["-Y", "sign", "-n", NAMESPACE, "-f", key, "-U", object] => {
                Self::SshSign { key, object }
            }
            [
                "-Y",
                "find-principals",
                "-f",
                signers,
                "-s",
                signature,
                ref rest @ ..,
            ] => Self::ssh_verify(signers, signature, None, rest)?,
            [
                "-Y",
                "verify",
                "-n",
                NAMESPACE,
                "-f",
                signers,
                "-I",
                principal,
                "-s",
                signature,
                ref rest @ ..,
            ] => Self::ssh_verify(signers, signature, Some(principal), rest)?,
            _ => return None,
        })
    }

    fn ssh_verify(
        signers: &'a str,
        signature: &'a str,
        principal: Option<&str>,
        rest: &[&'a str],
    ) -> Option<Self> {
        // The keeper knows the list of revoked keys itself.
        let time = match *rest {
            [] => "",
            [time] | [time, "-r", _] => time,
            _ => return None,
        };
        let time = match time {
            "" => None,
            option => Some(option.strip_prefix(TIME_OPTION)?.parse().ok()?),
        };
        let principal = principal.map(Into::into);
        Some(Self::SshVerify {
            signers,
            signature,
            check: SshCheck { principal, time },
        })
    }
}

impl SshCheck {
    pub(super) fn time_option(&self) -> Option<String> {
        self.time.map(|time| format!("{TIME_OPTION}{time}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Call<'_>> {
        Call::parse(&line.split(' ').collect::<Vec<_>>())
    }

    #[test]
    fn only_gits_own_calls_are_understood() {
        let signing = Some(Call::SshSign {
            key: "k",
            object: "o",
        });
        assert_eq!(parse("-Y sign -n git -f k o"), signing);
        assert_eq!(parse("-Y sign -n git -f k -U o"), signing);
        assert!(parse("-Y find-principals -f a -s s ").is_some());
        assert!(
            parse("-Y verify -n git -f a -I p -s s -Overify-time=20200101000000 -r r").is_some()
        );
        for other in [
            "-Y sign -n file -f k o",
            "-Y sign -n git -f k -w library o",
            "-Y find-principals -f a -s s -Dlibrary",
            "-Y find-principals -f a -s s -Overify-time=1,x",
            "--status-fd=2 -bsau k --output x",
            "--export-secret-keys",
        ] {
            assert_eq!(parse(other), None, "{other}");
        }
    }
}
