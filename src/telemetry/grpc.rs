//! OTLP/gRPC as a translation of OTLP/HTTP.
//!
//! Both carry the same protobuf message, and an export is one unary call: a five-byte prefix,
//! a few headers and a status. That is far less to build and link than a gRPC library.

use hyper::body::Bytes;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue, TE};

/// A call that the collector did not answer with `OK`.
#[derive(Debug, thiserror::Error)]
#[error("the collector answered gRPC status {code}: {message}")]
pub(super) struct Refusal {
    code: u8,
    message: String,
}

const OK: u8 = 0;
const CANCELLED: u8 = 1;
const UNKNOWN: u8 = 2;
const DEADLINE_EXCEEDED: u8 = 4;
const ABORTED: u8 = 10;
const OUT_OF_RANGE: u8 = 11;
const UNAVAILABLE: u8 = 14;
const DATA_LOSS: u8 = 15;

impl Refusal {
    /// By the table in the OTLP specification.
    pub(super) fn is_retryable(&self) -> bool {
        matches!(
            self.code,
            CANCELLED | DEADLINE_EXCEEDED | ABORTED | OUT_OF_RANGE | UNAVAILABLE | DATA_LOSS
        )
    }
}

/// Turns the headers and body of an OTLP/HTTP request into those of a gRPC call.
pub(super) fn frame(headers: &mut HeaderMap, message: &[u8]) -> Bytes {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(TE, HeaderValue::from_static("trailers"));
    let encoding = headers.remove(CONTENT_ENCODING);
    let compressed = [u8::from(encoding.is_some())];
    if let Some(encoding) = encoding {
        headers.insert("grpc-encoding", encoding);
    }
    // The exporter refuses to send more than 64 MiB, so the length fits.
    let length = (message.len() as u32).to_be_bytes();
    [&compressed[..], &length, message].concat().into()
}

/// Reads the status from a response's trailers, or from its headers if it has no trailers.
pub(super) fn outcome(fields: &HeaderMap) -> Result<(), Refusal> {
    let field = |name| fields.get(name).and_then(|value| value.to_str().ok());
    let code = field("grpc-status").and_then(|code| code.parse().ok());
    if code == Some(OK) {
        return Ok(());
    }
    let message = field("grpc-message").unwrap_or("no reason given");
    Err(Refusal {
        code: code.unwrap_or(UNKNOWN),
        message: percent_encoding::percent_decode_str(message)
            .decode_utf8_lossy()
            .into_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compressed_message_is_flagged_in_its_prefix() {
        let mut headers = HeaderMap::new();
        assert_eq!(frame(&mut headers, b"ab"), b"\0\0\0\0\x02ab"[..]);
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        assert_eq!(frame(&mut headers, b"ab"), b"\x01\0\0\0\x02ab"[..]);
        assert_eq!(headers["grpc-encoding"], "gzip");
    }

    #[test]
    fn only_an_explicit_ok_is_success() {
        let mut fields = HeaderMap::new();
        assert!(!outcome(&fields).unwrap_err().is_retryable());
        fields.insert("grpc-status", 14.into());
        assert!(outcome(&fields).unwrap_err().is_retryable());
        fields.insert("grpc-status", 0.into());
        assert!(outcome(&fields).is_ok());
    }
}
