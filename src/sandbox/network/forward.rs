//! The proxy's HTTP: `CONNECT`, and requests for `http://` URLs.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::Upgraded;
use hyper::{Method, Request, Response, StatusCode, Uri, client, server};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;

use super::addresses::{plain_host, with_port};
use super::gate::{Gate, Obstacle, Route};
use super::relay::{self, End};
use super::upstream::{Hop, Scheme};

/// For each direction of a connection. It also limits a request's head.
const MAX_BUFFER_BYTES: usize = 512 * 1024;
const CONNECT_TIME: Duration = Duration::from_secs(30);
/// How long an address gets before the next is tried alongside, as where IPv6 leads nowhere.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;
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

type Reply = Response<Either<Incoming, Full<Bytes>>>;
/// One of the proxy's limited connections. All that works for it holds this.
type Place = Arc<OwnedSemaphorePermit>;

pub(super) async fn serve(client: TcpStream, gate: Arc<Gate>, place: OwnedSemaphorePermit) {
    let place = Arc::new(place);
    let _ = client.set_nodelay(true);
    let service = hyper::service::service_fn(move |request| {
        let reply = respond(request, Arc::clone(&gate), Arc::clone(&place));
        async move { Ok::<_, Infallible>(reply.await) }
    });
    // A client that breaks off has nobody to be told.
    let _ = server::conn::http1::Builder::new()
        .max_buf_size(MAX_BUFFER_BYTES)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades()
        .await;
}

async fn respond(request: Request<Incoming>, gate: Arc<Gate>, place: Place) -> Reply {
    let Some((scheme, host, port)) = target(&request) else {
        let text = "The sandbox's proxy takes CONNECT host:port, and requests for http:// URLs.";
        return plain(StatusCode::BAD_REQUEST, format!("{text}\n"));
    };
    let (to, held) = (with_port(&host, port), Arc::clone(&place));
    let outcome = async {
        let judging = tokio::task::spawn_blocking(move || {
            let _held = held;
            gate.admit_host(scheme, &host, port)
        });
        let route = judging.await.map_err(io::Error::other)??;
        Ok(match scheme {
            Scheme::Https => tunnel(request, &to, route, place).await?,
            Scheme::Http => pass_on(request, route).await?,
        })
    };
    match outcome.await {
        Ok(reply) => reply,
        Err(Obstacle::Refused(why)) => plain(
            StatusCode::FORBIDDEN,
            format!("The sandbox refused the connection to {to}: {why}.\n"),
        ),
        Err(Obstacle::Failed(cause)) => plain(
            StatusCode::BAD_GATEWAY,
            format!("The sandbox allows {to}, but could not reach it: {cause}.\n"),
        ),
    }
}

fn target(request: &Request<Incoming>) -> Option<(Scheme, String, u16)> {
    let url = request.uri();
    let host = plain_host(url.host()?)?;
    if request.method() == Method::CONNECT {
        return Some((Scheme::Https, host, url.port_u16()?));
    }
    // A port that is out of range would otherwise be taken for none.
    let has_no_port = url.authority()?.as_str().ends_with(url.host()?);
    let port = url.port_u16().or(has_no_port.then_some(80))?;
    (url.scheme_str() == Some("http")).then_some((Scheme::Http, host, port))
}

fn plain(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply
}

async fn tunnel(
    request: Request<Incoming>,
    to: &str,
    route: Route,
    place: Place,
) -> io::Result<Reply> {
    let stream = dial(&route).await?;
    let far = match &route {
        Route::Direct(_) => End::new(stream, Bytes::new()),
        Route::Through(hop) => tunnel_through(hop, stream, to).await?,
    };
    tokio::spawn(async move {
        let _held = place;
        let near = hyper::upgrade::on(request).await;
        relay::run(bare(near.map_err(io::Error::other)?)?, far).await
    });
    Ok(plain(StatusCode::OK, String::new()))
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

fn bare(upgraded: Upgraded) -> io::Result<End> {
    let parts = (upgraded.downcast::<TokioIo<TcpStream>>())
        .map_err(|_| io::Error::other("the tunnel is not on a TCP socket"))?;
    Ok(End::new(parts.io.into_inner(), parts.read_buf))
}

async fn pass_on(mut request: Request<Incoming>, route: Route) -> io::Result<Reply> {
    let url = request.uri().clone();
    // The server is told the host that was judged, whatever the client wrote in its header.
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = HeaderValue::from_str(host).map_err(io::Error::other)?;
    remove_hop_headers(request.headers_mut());
    request.headers_mut().insert(header::HOST, host);
    match &route {
        Route::Through(hop) => add_credentials(request.headers_mut(), hop),
        Route::Direct(_) => {
            *request.uri_mut() =
                (url.path_and_query().cloned()).map_or_else(Uri::default, Uri::from)
        }
    }
    let mut response = send(dial(&route).await?, request).await?;
    remove_hop_headers(response.headers_mut());
    Ok(response.map(Either::Left))
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}

fn add_credentials(headers: &mut HeaderMap, hop: &Hop) {
    if let Some(credentials) = &hop.credentials {
        headers.insert(header::PROXY_AUTHORIZATION, credentials.clone());
    }
}

async fn send<B>(stream: TcpStream, request: Request<B>) -> io::Result<Response<Incoming>>
where
    B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let (mut sender, connection) = client::conn::http1::Builder::new()
        .max_buf_size(MAX_BUFFER_BYTES)
        .preserve_header_case(true)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(io::Error::other)
}

async fn dial(route: &Route) -> io::Result<TcpStream> {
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
