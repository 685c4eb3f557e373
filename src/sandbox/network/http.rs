//! What the proxy's two HTTP servers have in common.

use std::convert::Infallible;
use std::io;
use std::pin::pin;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::{Request, Response, StatusCode, Uri, server};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use super::dial::MAX_BUFFER_BYTES;
use super::gate::Obstacle;
use super::places::Place;

/// They are about one connection, and are not passed on to the next.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

pub(super) type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

pub(super) async fn serve<F: Future<Output = Reply>>(
    client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    place: &Place,
    respond: impl Fn(Request<Incoming>) -> F,
) {
    let service = hyper::service::service_fn(move |request| {
        let reply = respond(request);
        async move { Ok::<_, Infallible>(reply.await) }
    });
    let connection = server::conn::http1::Builder::new()
        .max_buf_size(MAX_BUFFER_BYTES)
        .preserve_header_case(true)
        .auto_date_header(false)
        .half_close(true)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades();
    let mut connection = pin!(connection);
    // A client that breaks off has nobody to be told.
    tokio::select! {
        _ = &mut connection => {}
        () = place.is_wanted() => {
            // This closes an idle connection now, and a busy one after its response.
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

pub(super) fn plain(status: StatusCode, text: String) -> Reply {
    let body = Full::from(text).map_err(|never| match never {});
    let mut reply = Response::new(body.boxed_unsync());
    *reply.status_mut() = status;
    reply
}

/// `to` is a host and port.
pub(super) fn explain(obstacle: &Obstacle, to: &str) -> Reply {
    match obstacle {
        Obstacle::Refused(why) => plain(
            StatusCode::FORBIDDEN,
            format!("The sandbox refused the connection to {to}: {why}.\n"),
        ),
        Obstacle::Failed(cause) => plain(
            StatusCode::BAD_GATEWAY,
            format!("The sandbox allows {to}, but could not reach it: {cause}.\n"),
        ),
    }
}

pub(super) fn keep_only_path<B>(request: &mut Request<B>) {
    let path = request.uri().path_and_query().cloned();
    *request.uri_mut() = path.map_or_else(Uri::default, Uri::from);
}

pub(super) fn reply_of(mut response: Response<Incoming>) -> Reply {
    remove_hop_headers(response.headers_mut());
    response.map(|body| body.map_err(io::Error::other).boxed_unsync())
}

/// The usual ones, and those that `Connection` names.
pub(super) fn remove_hop_headers(headers: &mut HeaderMap) {
    let named: Vec<_> = (headers.get_all(header::CONNECTION).iter())
        .flat_map(|list| list.as_bytes().split(|byte| *byte == b','))
        .filter_map(|name| HeaderName::from_bytes(name.trim_ascii()).ok())
        .collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}
