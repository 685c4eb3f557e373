//! Signatures and public keys as text. Whatever passes the walls as one of these is checked first.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ring::digest::{SHA256, digest};

pub(super) const PGP: &str = "PGP SIGNATURE";
pub(super) const SSH: &str = "SSH SIGNATURE";
const SIGNATURE_PACKET: u8 = 2;

/// The lines between the two that frame a `kind` of block, if `text` is that block and no more.
fn inner<'a>(text: &'a str, kind: &str) -> Option<&'a str> {
    let rest = text
        .trim()
        .strip_prefix(&format!("-----BEGIN {kind}-----"))?;
    rest.strip_suffix(&format!("-----END {kind}-----"))
}

/// The bytes of a block.
fn decoded(text: &str, kind: &str) -> Option<Vec<u8>> {
    let lines = inner(text, kind)?.lines().map(str::trim);
    // OpenPGP has headers before the data, and a checksum after it.
    let is_checksum = |line: &str| line.starts_with('=') && line.len() == 5;
    let data = lines.filter(|line| !line.contains(':') && !is_checksum(line));
    STANDARD.decode(data.collect::<String>()).ok()
}

pub(super) fn is_ssh_signature(text: &str) -> bool {
    decoded(text, SSH).is_some_and(|bytes| bytes.starts_with(b"SSHSIG"))
}

pub(super) fn is_pgp_signature(text: &str) -> bool {
    decoded(text, PGP).is_some_and(|bytes| !bytes.is_empty())
}

/// The signature in `text`, if that is one packet of RFC 9580 and so cannot be a key or a message.
pub(super) fn signature_packet(text: &str) -> Option<Vec<u8>> {
    const OLD: u8 = 0x80 | (SIGNATURE_PACKET << 2);
    const NEW: u8 = 0xc0 | SIGNATURE_PACKET;
    let bytes = decoded(text, PGP)?;
    let (length, body) = match *bytes {
        [OLD, a, ref body @ ..] | [NEW, a @ ..192, ref body @ ..] => (a.into(), body),
        [NEW, a @ 192..224, b, ref body @ ..] => {
            (u32::from_be_bytes([0, 0, a - 192, b]) + 192, body)
        }
        [NEW, 255, a, b, c, d, ref body @ ..] => (u32::from_be_bytes([a, b, c, d]), body),
        [tag, a, b, ref body @ ..] if tag == OLD + 1 => (u32::from_be_bytes([0, 0, a, b]), body),
        [tag, a, b, c, d, ref body @ ..] if tag == OLD + 2 => {
            (u32::from_be_bytes([a, b, c, d]), body)
        }
        _ => return None,
    };
    (u32::try_from(body.len()) == Ok(length)).then_some(bytes)
}

/// An ssh public key, without its comment.
#[derive(Debug, PartialEq)]
pub(super) struct PublicKey {
    kind: String,
    blob: Vec<u8>,
}

impl PublicKey {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let (kind, blob) = (words.next()?, STANDARD.decode(words.next()?).ok()?);
        // The blob starts with the kind again.
        let (length, rest) = blob.split_first_chunk()?;
        let repeated = rest.get(..usize::try_from(u32::from_be_bytes(*length)).ok()?)?;
        let is_name = kind
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-@.".contains(&byte));
        (is_name && repeated == kind.as_bytes()).then(|| Self {
            kind: kind.into(),
            blob,
        })
    }

    pub(super) fn line(&self) -> String {
        format!("{} {}\n", self.kind, STANDARD.encode(&self.blob))
    }

    /// As `ssh-add -l` shows it.
    pub(super) fn fingerprint(&self) -> String {
        format!(
            "SHA256:{}",
            STANDARD_NO_PAD.encode(digest(&SHA256, &self.blob))
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(bytes: &[u8]) -> String {
        let data = STANDARD.encode(bytes);
        format!("-----BEGIN {PGP}-----\nVersion: 1\n\n{data}\n=abcd\n-----END {PGP}-----\n")
    }

    #[test]
    fn only_one_whole_signature_packet_is_taken() {
        let long = [&[0xc2, 192, 8][..], &[0; 200]].concat();
        for packet in [&[0x88, 1, 4][..], &[0x89, 0, 1, 4], &[0xc2, 1, 4], &long] {
            assert_eq!(signature_packet(&block(packet)).as_deref(), Some(packet));
        }
        for other in [
            &[][..],
            &[0x88, 1, 4, 0x88, 1, 4],
            &[0x88, 2, 4],
            &[0x98, 1, 4],
            &[0x8b, 4],
        ] {
            assert_eq!(signature_packet(&block(other)), None, "{other:?}");
        }
        assert!(!is_pgp_signature(&format!(
            "token\n{}",
            block(&[0x88, 1, 4])
        )));
    }

    #[test]
    fn a_public_key_loses_all_but_the_key() {
        let line =
            "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINRZ7EPC/dTZRzwuvftF21kOOhDAAAAAAAAAAAAAAAAA";
        let key = PublicKey::parse(&format!("{line} comment\nmore")).unwrap();
        assert_eq!(key.line(), format!("{line}\n"));
        assert_eq!(
            PublicKey::parse(&line.replace("ssh-ed25519", "ssh-rsa")),
            None
        );
        assert_eq!(
            PublicKey::parse("-----BEGIN OPENSSH PRIVATE KEY-----"),
            None
        );
    }
}
