//! The framing of git's protocol: four hex digits of length, which counts itself, and then the data.

use std::io::{self, Read};

pub(super) const FLUSH: &[u8] = b"0000";
/// Ends each answer of git's https helper.
pub(super) const RESPONSE_END: &[u8] = b"0002";
const HEADER_BYTES: usize = 4;
const MAX_DATA_BYTES: usize = 65516;
/// A fetch of 300,000 refs fits.
const MAX_SECTION_BYTES: usize = 16 << 20;

/// Data that does not fit is cut off.
pub(super) fn packet(data: impl AsRef<[u8]>) -> Vec<u8> {
    let data = data.as_ref();
    let data = &data[..data.len().min(MAX_DATA_BYTES)];
    [
        format!("{:04x}", data.len() + HEADER_BYTES).as_bytes(),
        data,
    ]
    .concat()
}

/// A packet for each line, and a flush.
pub(super) fn section<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> Vec<u8> {
    let packets = (lines.into_iter()).flat_map(|line| packet(format!("{}\n", line.as_ref())));
    packets.chain(FLUSH.iter().copied()).collect()
}

/// `data` on one of the bands by which a remote tells its answer (1), remarks (2) and errors (3) apart.
pub(super) fn on_band(band: u8, data: &[u8]) -> Vec<u8> {
    let chunks = data.chunks(MAX_DATA_BYTES - 1);
    chunks
        .flat_map(|chunk| packet([&[band], chunk].concat()))
        .collect()
}

/// One packet with its header. Nothing is read ahead.
pub(super) fn read(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut whole = vec![0; HEADER_BYTES];
    from.read_exact(&mut whole)?;
    let length = str::from_utf8(&whole)
        .ok()
        .and_then(|hex| u16::from_str_radix(hex, 16).ok());
    let length = length.ok_or_else(|| io::Error::other("this is not git's protocol"))?;
    whole.resize(usize::from(length).max(HEADER_BYTES), 0);
    from.read_exact(&mut whole[HEADER_BYTES..])?;
    Ok(whole)
}

/// The packets up to a flush.
#[derive(Default)]
pub(super) struct Section {
    /// As they came, with the flush.
    pub(super) bytes: Vec<u8>,
    pub(super) lines: Vec<String>,
}

impl Section {
    /// None if git has no more to say.
    pub(super) fn read(from: &mut impl Read) -> io::Result<Option<Self>> {
        let mut this = Self::default();
        while this.bytes.len() < MAX_SECTION_BYTES {
            let whole = match read(from) {
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                whole => whole?,
            };
            this.bytes.extend_from_slice(&whole);
            if whole == FLUSH {
                return Ok((!this.lines.is_empty()).then_some(this));
            }
            let line = String::from_utf8_lossy(&whole[HEADER_BYTES..]);
            this.lines
                .push(line.strip_suffix('\n').unwrap_or(&line).into());
        }
        Err(io::Error::other("git's request is over 16 MiB"))
    }

    /// What follows `word` and a space, in each line that starts so.
    pub(super) fn values<'a>(&'a self, word: &'a str) -> impl Iterator<Item = &'a str> {
        (self.lines.iter()).filter_map(move |line| line.strip_prefix(word)?.strip_prefix(' '))
    }

    pub(super) fn has(&self, wanted: &str) -> bool {
        self.lines.iter().any(|line| line == wanted)
    }
}
