//! Identifiers and secrets from the kernel's random source.

/// Without `i`, `l`, `o` and `u`, which are easily misread.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const SECRET_CHARS: usize = 24;
const COMMAND_ID_CHARS: usize = 12;

/// `chars` characters of five random bits each.
pub(crate) fn word(chars: usize) -> String {
    let mut bytes = vec![0; chars];
    getrandom::fill(&mut bytes).expect("the kernel has a random source");
    let letter = |byte: &u8| char::from(ALPHABET[usize::from(byte % 32)]);
    bytes.iter().map(letter).collect()
}

pub(crate) fn secret() -> String {
    word(SECRET_CHARS)
}

/// What names a command in the audit log and among the changes.
pub(crate) fn command_id() -> String {
    word(COMMAND_ID_CHARS)
}
