//! Identifiers and secrets from the kernel's random source.

use rustix::rand::{GetRandomFlags, getrandom};

/// Without `i`, `l`, `o` and `u`, which are easily misread.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const SECRET_CHARS: usize = 24;

/// `chars` characters of five random bits each.
pub(crate) fn word(chars: usize) -> String {
    let mut bytes = vec![0; chars];
    // Requests of up to 256 bytes are always filled whole.
    rustix::io::retry_on_intr(|| getrandom(&mut bytes[..], GetRandomFlags::empty()))
        .expect("getrandom exists since Linux 3.17");
    let letter = |byte: &u8| char::from(ALPHABET[usize::from(byte % 32)]);
    bytes.iter().map(letter).collect()
}

pub(crate) fn secret() -> String {
    word(SECRET_CHARS)
}
