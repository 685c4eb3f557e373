//! What a command gets of an answer to a request that carried the person's login.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use flate2::write::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::{Body, Buf, Bytes, Frame, Incoming};
use hyper::header::{self, HeaderValue};

use super::http::Reply;
use crate::sandbox::registries::Echoes;

/// Any other could be a login of its own, as a cookie is.
const HEADERS: &str = "age cache-control content-disposition content-length content-type date etag \
    expires last-modified link location npm-notice retry-after vary www-authenticate x-pypi-last-serial";
/// This unpacks to 4 MiB at most.
const MAX_PACKED_BYTES: usize = 4096;

/// A compressed body is unpacked if `may_unpack`, and otherwise an error, since it cannot be searched.
pub(super) fn screened(
    response: Response<Incoming>,
    echoes: Echoes,
    may_unpack: bool,
) -> io::Result<Reply> {
    let (head, body) = response.into_parts();
    let codings = [header::CONTENT_ENCODING, header::TRANSFER_ENCODING];
    let codings = codings.iter().flat_map(|name| head.headers.get_all(name));
    let codings: Vec<_> = codings
        .filter(|one| *one != "identity" && *one != "chunked")
        .collect();
    let unpacker = match codings[..] {
        _ if body.is_end_stream() => None,
        [] => None,
        [only] if only == "gzip" && may_unpack => Some(MultiGzDecoder::new(Vec::new())),
        _ => {
            return Err(io::Error::other(
                "its answer has an encoding that was not asked for",
            ));
        }
    };
    let keeps_length = codings.is_empty() && !head.headers.contains_key(header::TRANSFER_ENCODING);
    let mut reply = Response::builder().status(head.status);
    for name in HEADERS
        .split_whitespace()
        .filter(|name| keeps_length || *name != "content-length")
    {
        for value in head.headers.get_all(name) {
            let value = HeaderValue::from_bytes(&echoes.masked(value.as_bytes()));
            reply = reply.header(name, value.map_err(io::Error::other)?);
        }
    }
    let body = Screened {
        body,
        unread: Bytes::new(),
        unpacker,
        echoes,
        has_ended: false,
    };
    reply.body(body.boxed_unsync()).map_err(io::Error::other)
}

struct Screened {
    body: Incoming,
    unread: Bytes,
    unpacker: Option<MultiGzDecoder<Vec<u8>>>,
    echoes: Echoes,
    has_ended: bool,
}

impl Screened {
    fn next_part(&mut self) -> io::Result<Vec<u8>> {
        let Some(unpacker) = &mut self.unpacker else {
            return Ok(self.echoes.feed(&std::mem::take(&mut self.unread)));
        };
        let length = self.unread.len().min(MAX_PACKED_BYTES);
        unpacker.write_all(&self.unread[..length])?;
        self.unread.advance(length);
        Ok(self.echoes.feed(&std::mem::take(unpacker.get_mut())))
    }

    fn last_part(&mut self) -> io::Result<Vec<u8>> {
        self.has_ended = true;
        let rest = self
            .unpacker
            .take()
            .map(MultiGzDecoder::finish)
            .transpose()?;
        let part = self.echoes.feed(&rest.unwrap_or_default());
        Ok([part, self.echoes.finish()].concat())
    }
}

impl Body for Screened {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        while !self.has_ended {
            let part = if self.unread.is_empty() {
                match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                    Some(frame) => {
                        // Trailers are dropped.
                        self.unread = frame
                            .map_err(io::Error::other)?
                            .into_data()
                            .unwrap_or_default();
                        continue;
                    }
                    None => self.last_part()?,
                }
            } else {
                self.next_part()?
            };
            if !part.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(part.into()))));
            }
        }
        Poll::Ready(None)
    }
}
