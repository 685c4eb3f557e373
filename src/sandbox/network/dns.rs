//! The DNS messages that the stub resolver reads and writes (RFC 1035).

use std::net::Ipv4Addr;

use super::addresses::plain_host;

pub(super) const PORT: u16 = 53;
/// Without extensions. A longer answer takes TCP.
pub(super) const MAX_DATAGRAM_BYTES: usize = 512;
const HEADER_BYTES: usize = 12;
/// In the third byte of the header.
const IS_RESPONSE: u8 = 0x80;
const IS_TRUNCATED: u8 = 2;
const MAX_LABEL_BYTES: usize = 63;
const CLASS_INTERNET: [u8; 2] = [0, 1];
const CACHE_SECONDS: u32 = 60;

#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    Address,
    Ipv6Address,
    /// CNAME, SVCB and HTTPS, which programs ask for beside an address and can do without.
    Optional,
    Reverse,
    /// Such as SRV, TXT and MX.
    Record,
    /// Zone transfers, and classes other than the internet.
    Other,
}

pub(super) enum Answer {
    Address(Ipv4Addr),
    NoRecord,
    NoSuchName,
    Refused,
    Failure,
    /// The program has to ask again over TCP.
    TooLong,
}

pub(super) struct Query<'a> {
    /// The header and the question.
    bytes: &'a [u8],
    /// None if no host can have this name.
    pub(super) host: Option<String>,
    pub(super) kind: Kind,
}

impl<'a> Query<'a> {
    /// None unless it is a standard query with one question.
    pub(super) fn parse(message: &'a [u8]) -> Option<Self> {
        let header = message.first_chunk::<HEADER_BYTES>()?;
        if header[2] & 0xf8 != 0 || header[4..6] != [0, 1] {
            return None;
        }
        let (mut at, mut labels) = (HEADER_BYTES, Vec::new());
        while let length @ 1.. = usize::from(*message.get(at)?) {
            let label = message.get(at + 1..at + 1 + length);
            labels.push(label.filter(|_| length <= MAX_LABEL_BYTES)?);
            at += 1 + length;
        }
        let [high, low, class @ ..] = *message.get(at + 1..)?.first_chunk::<4>()?;
        let kind = match u16::from_be_bytes([high, low]) {
            _ if class != CLASS_INTERNET => Kind::Other,
            1 => Kind::Address,
            28 => Kind::Ipv6Address,
            5 | 64 | 65 => Kind::Optional,
            12 => Kind::Reverse,
            128..256 => Kind::Other,
            _ => Kind::Record,
        };
        Some(Self {
            bytes: &message[..at + 5],
            host: plain_host(&String::from_utf8_lossy(&labels.join(&b'.'))),
            kind,
        })
    }

    pub(super) fn reply(&self, answer: &Answer) -> Vec<u8> {
        let (code, count) = match answer {
            Answer::Address(_) => (0, 1),
            Answer::NoRecord | Answer::TooLong => (0, 0),
            Answer::Failure => (2, 0),
            Answer::NoSuchName => (3, 0),
            Answer::Refused => (5, 0),
        };
        let mut reply = self.bytes.to_vec();
        // A response, with the query's wish for recursion, from a server that offers it.
        let truncated = if matches!(answer, Answer::TooLong) {
            IS_TRUNCATED
        } else {
            0
        };
        let flags = [IS_RESPONSE | truncated | reply[2] & 1, 0x80 | code];
        reply[2..4].copy_from_slice(&flags);
        reply[6..HEADER_BYTES].copy_from_slice(&[0, count, 0, 0, 0, 0]);
        if let Answer::Address(address) = answer {
            // A pointer to the question's name, then type A and class IN.
            reply.extend([0xc0, HEADER_BYTES as u8, 0, 1, 0, 1]);
            reply.extend(CACHE_SECONDS.to_be_bytes());
            reply.extend([0, 4]);
            reply.extend(address.octets());
        }
        reply
    }

    /// The same question for a real name server. Only the judged name and the type are taken from
    /// the program's message. None if that spells the name in another way.
    pub(super) fn passed_on(&self, id: [u8; 2]) -> Option<Vec<u8>> {
        // One question, with a wish for recursion.
        let mut query = [&id[..], &[1, 0, 0, 1, 0, 0, 0, 0, 0, 0]].concat();
        for label in self.host.as_ref()?.split('.') {
            query.push(label.len() as u8);
            query.extend(label.bytes());
        }
        let (name, end) = self.bytes.split_last_chunk::<5>()?;
        name[HEADER_BYTES..]
            .eq_ignore_ascii_case(&query[HEADER_BYTES..])
            .then(|| [&query[..], end].concat())
    }

    /// `answer` [`answers`] the query from [`Self::passed_on`]. It gets the program's id and spelling.
    pub(super) fn reply_with(&self, mut answer: Vec<u8>) -> Vec<u8> {
        answer[..2].copy_from_slice(&self.bytes[..2]);
        answer[HEADER_BYTES..self.bytes.len()].copy_from_slice(&self.bytes[HEADER_BYTES..]);
        answer
    }
}

/// Whether `answer` is a response with the id and the question of `query`.
pub(super) fn answers(answer: &[u8], query: &[u8]) -> bool {
    let question = answer.get(HEADER_BYTES..query.len());
    question.is_some_and(|question| question.eq_ignore_ascii_case(&query[HEADER_BYTES..]))
        && answer[..2] == query[..2]
        && answer[2] & IS_RESPONSE != 0
}

pub(super) fn is_truncated(answer: &[u8]) -> bool {
    answer.get(2).is_some_and(|flags| flags & IS_TRUNCATED != 0)
}

/// A message as TCP carries it.
pub(super) fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes()[..], message].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0\x02Db\x04test\0\0\x01\0\x01";

    #[test]
    fn only_a_whole_query_is_read() {
        let query = Query::parse(QUERY).unwrap();
        assert_eq!(query.host.as_deref(), Some("db.test"));
        assert_eq!(query.kind, Kind::Address);
        assert!((0..QUERY.len()).all(|length| Query::parse(&QUERY[..length]).is_none()));
        assert!(Query::parse(&query.reply(&Answer::NoRecord)).is_none());
    }
}
