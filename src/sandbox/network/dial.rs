//! The keeper's own connections to a host that is allowed, directly or through the person's proxy.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::Empty;
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap};
use hyper::upgrade::Upgraded;
use hyper::{Request, Response, client};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::gate::Route;
use super::relay::End;
use super::upstream::Hop;

/// For each direction of a connection. It also limits a request's head.
pub(super) const MAX_BUFFER_BYTES: usize = 512 * 1024;
const CONNECT_TIME: Duration = Duration::from_secs(30);
/// How long an address gets before the next is tried alongside, as where IPv6 leads nowhere.
const HEAD_START: Duration = Duration::from_millis(250);
pub(super) const MAX_ADDRESSES: usize = 8;

/// A connection that carries any bytes to `to`, which is a host and port.
pub(super) async fn open(route: &Route, to: &str) -> io::Result<End> {
    let stream = dial(route).await?;
    match route {
        Route::Direct(_) => Ok(End::new(stream, Bytes::new())),
        Route::Through(hop) => {
            tokio::time::timeout(CONNECT_TIME, tunnel_through(hop, stream, to)).await?
        }
    }
}

async fn tunnel_through(hop: &Hop, stream: TcpStream, to: &str) -> io::Result<End> {
    let mut request = Request::connect(to)
        .header(header::HOST, to)
        .body(Empty::<Bytes>::new())
        .map_err(io::Error::other)?;
    add_credentials(request.headers_mut(), hop);
    let response = send(stream, request).await?;
    if !response.status().is_success() {
        let status = response.status();
        return Err(io::Error::other(format!(
            "the person's own proxy answered {status}"
        )));
    }
    let upgraded = hyper::upgrade::on(response).await;
    bare(upgraded.map_err(io::Error::other)?)
}

pub(super) fn bare(upgraded: Upgraded) -> io::Result<End> {
    let parts = (upgraded.downcast::<TokioIo<TcpStream>>())
        .map_err(|_| io::Error::other("the tunnel is not on a TCP socket"))?;
    Ok(End::new(parts.io.into_inner(), parts.read_buf))
}

pub(super) fn add_credentials(headers: &mut HeaderMap, hop: &Hop) {
    if let Some(credentials) = &hop.credentials {
        headers.insert(header::PROXY_AUTHORIZATION, credentials.clone());
    }
}

pub(super) async fn send<B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<B>,
) -> io::Result<Response<Incoming>>
where
    B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let sending = begin_http(stream).await?.send_request(request);
    sending.await.map_err(io::Error::other)
}

pub(super) async fn begin_http<B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<client::conn::http1::SendRequest<B>>
where
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let (sender, connection) = client::conn::http1::Builder::new()
        .max_buf_size(MAX_BUFFER_BYTES)
        .preserve_header_case(true)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

pub(super) async fn dial(route: &Route) -> io::Result<TcpStream> {
    let connecting = async {
        match route {
            Route::Direct(addresses) => first_to_answer(addresses).await,
            Route::Through(hop) => (TcpStream::connect((&*hop.host, hop.port)).await)
                .map_err(|cause| io::Error::other(format!("the person's own proxy: {cause}"))),
        }
    };
    let stream = tokio::time::timeout(CONNECT_TIME, connecting).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut untried = addresses.iter().take(MAX_ADDRESSES);
    let (mut attempts, mut failure) = (JoinSet::new(), None);
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(*address));
        }
        let ended = tokio::select! {
            ended = attempts.join_next() => ended,
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => continue,
        };
        match ended.transpose()? {
            Some(Ok(stream)) => return Ok(stream),
            Some(Err(cause)) => failure = failure.or(Some(cause)),
            None => return Err(failure.unwrap_or_else(|| io::Error::other("it has no address"))),
        }
    }
}
