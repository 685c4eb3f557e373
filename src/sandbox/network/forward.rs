//! The proxy's HTTP: `CONNECT`, and requests for `http://` and `https://` URLs.

use std::io;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::addresses::{plain_host, with_port};
use super::dial::{self, add_credentials, bare, send};
use super::gate::{Gate, Obstacle, Route};
use super::http::{self, Reply, keep_only_path, plain, remove_hop_headers, reply_of};
use super::places::Place;
use super::registry::{Borrowing, Visit};
use super::upstream::{Scheme, Upstream};
use super::{browsers, relay, tls};

/// What the program is that has connected.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) borrowing: Option<Borrowing>,
    pub(super) is_browser: bool,
}

pub(super) async fn serve(
    client: TcpStream,
    gate: Arc<Gate>,
    upstream: Arc<Upstream>,
    caller: Caller,
    place: Place,
) {
    let place = Arc::new(place);
    let held = Arc::clone(&place);
    let respond = move |request| {
        let (gate, upstream) = (Arc::clone(&gate), Arc::clone(&upstream));
        respond(request, gate, upstream, caller.clone(), Arc::clone(&held))
    };
    http::serve(client, &place, respond).await;
}

async fn respond(
    request: Request<Incoming>,
    gate: Arc<Gate>,
    upstream: Arc<Upstream>,
    caller: Caller,
    place: Arc<Place>,
) -> Reply {
    let Some((scheme, host, port)) = target(&request) else {
        let text = "The sandbox's proxy takes CONNECT host:port, and requests for http:// and https:// URLs.";
        return plain(StatusCode::BAD_REQUEST, format!("{text}\n"));
    };
    let is_lent = |one: &Borrowing| matches!(scheme, Scheme::Https) && one.covers(&host, port);
    if let Some(borrowing) = caller.borrowing.filter(is_lent) {
        let visit = Visit::new(borrowing, gate, upstream, host, port);
        if request.method() != Method::CONNECT {
            return visit.respond(request).await;
        }
        tokio::spawn(async move {
            let client = hyper::upgrade::on(request)
                .await
                .map_err(io::Error::other)?;
            visit.serve(TokioIo::new(client), &place).await
        });
        return plain(StatusCode::OK, String::new());
    }
    let (to, held) = (with_port(&host, port), Arc::clone(&place));
    let outcome = async {
        let judged = host.clone();
        let judging = tokio::task::spawn_blocking(move || {
            let _held = held;
            if gate.turns_away(&judged, port, || caller.is_browser) {
                return Err(Obstacle::Refused(browsers::WHY.into()));
            }
            gate.admit_host(&upstream, scheme, &judged, port, true)
        });
        let route = judging.await.map_err(io::Error::other)??;
        Ok(match scheme {
            _ if request.method() == Method::CONNECT => tunnel(request, &to, route, place).await?,
            Scheme::Http => pass_on(request, &route).await?,
            Scheme::Https => pass_on_with_tls(request, &host, &to, &route).await?,
        })
    };
    (outcome.await).unwrap_or_else(|obstacle| http::explain(&obstacle, &to))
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
