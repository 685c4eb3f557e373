//! The proxy's HTTP: `CONNECT`, and requests for `http://` and `https://` URLs.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri, server};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::addresses::{plain_host, with_port};
use super::dial::{self, MAX_BUFFER_BYTES, add_credentials, bare, send};
use super::gate::{Gate, Obstacle, Route};
use super::places::Place;
use super::upstream::{Scheme, Upstream};
use super::{relay, tls};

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

pub(super) async fn serve(
    client: TcpStream,
    gate: Arc<Gate>,
    upstream: Arc<Upstream>,
    place: Place,
) {
    let place = Arc::new(place);
    let held = Arc::clone(&place);
    let service = hyper::service::service_fn(move |request| {
        let reply = respond(
            request,
            Arc::clone(&gate),
            Arc::clone(&upstream),
            Arc::clone(&held),
        );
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

async fn respond(
    request: Request<Incoming>,
    gate: Arc<Gate>,
    upstream: Arc<Upstream>,
    place: Arc<Place>,
) -> Reply {
    let Some((scheme, host, port)) = target(&request) else {
        let text = "The sandbox's proxy takes CONNECT host:port, and requests for http:// and https:// URLs.";
        return plain(StatusCode::BAD_REQUEST, format!("{text}\n"));
    };
    let (to, held) = (with_port(&host, port), Arc::clone(&place));
    let outcome = async {
        let judged = host.clone();
        let judging = tokio::task::spawn_blocking(move || {
            let _held = held;
            gate.admit_host(&upstream, scheme, &judged, port, true)
        });
        let route = judging.await.map_err(io::Error::other)??;
        Ok(match scheme {
            _ if request.method() == Method::CONNECT => tunnel(request, &to, route, place).await?,
            Scheme::Http => pass_on(request, &route).await?,
            Scheme::Https => pass_on_with_tls(request, &host, &to, &route).await?,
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
    let (scheme, usual_port) = match url.scheme_str()? {
        "http" => (Scheme::Http, 80),
        "https" => (Scheme::Https, 443),
        _ => return None,
    };
    let port = url.port_u16().or(has_no_port.then_some(usual_port))?;
    Some((scheme, host, port))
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
    place: Arc<Place>,
) -> io::Result<Reply> {
    let far = dial::open(&route, to).await?;
    tokio::spawn(async move {
        let _held = place;
        let near = hyper::upgrade::on(request).await;
        relay::run(bare(near.map_err(io::Error::other)?)?, far).await
    });
    Ok(plain(StatusCode::OK, String::new()))
}

async fn pass_on(mut request: Request<Incoming>, route: &Route) -> io::Result<Reply> {
    set_headers(&mut request)?;
    match route {
        Route::Through(hop) => add_credentials(request.headers_mut(), hop),
        Route::Direct(_) => keep_only_path(&mut request),
    }
    send(dial::dial(route).await?, request).await.map(reply_of)
}

async fn pass_on_with_tls(
    mut request: Request<Incoming>,
    host: &str,
    to: &str,
    route: &Route,
) -> io::Result<Reply> {
    set_headers(&mut request)?;
    keep_only_path(&mut request);
    let stream = dial::open(route, to).await?.into_stream();
    send(tls::connect(host, stream).await?, request)
        .await
        .map(reply_of)
}

/// The server is told the host that was judged, whatever the client wrote in its header.
fn set_headers(request: &mut Request<Incoming>) -> io::Result<()> {
    let authority = request
        .uri()
        .authority()
        .map_or("", |authority| authority.as_str());
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = HeaderValue::from_str(host).map_err(io::Error::other)?;
    remove_hop_headers(request.headers_mut());
    request.headers_mut().insert(header::HOST, host);
    Ok(())
}

fn keep_only_path(request: &mut Request<Incoming>) {
    let path = request.uri().path_and_query().cloned();
    *request.uri_mut() = path.map_or_else(Uri::default, Uri::from);
}

fn reply_of(mut response: Response<Incoming>) -> Reply {
    remove_hop_headers(response.headers_mut());
    response.map(Either::Left)
}

/// The usual ones, and those that `Connection` names.
fn remove_hop_headers(headers: &mut HeaderMap) {
    let named: Vec<_> = (headers.get_all(header::CONNECTION).iter())
        .flat_map(|list| list.as_bytes().split(|byte| *byte == b','))
        .filter_map(|name| HeaderName::from_bytes(name.trim_ascii()).ok())
        .collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}
