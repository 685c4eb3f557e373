//! A package tool's connection to a registry that the person has a login for.
//!
//! The proxy ends the tool's TLS, judges each request, and writes a new one to the real registry.
//! It follows no redirect: the tool does, and that request is judged in its turn.
//!
//! A request that has a login of its own keeps that. After the person's no, a request goes without the
//! login if its host is allowed anyway, and is refused otherwise. The audit log gets one record for each
//! registry that a command reads, and one for each request that may change it.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http_body_util::{Either, Empty};
use hyper::body::{Body, Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use super::addresses::with_port;
use super::gate::{Gate, Obstacle, Route};
use super::http::{self, Reply};
use super::places::Place;
use super::registry_answers::screened;
use super::upstream::{Scheme, Upstream};
use super::{dial, tls};
use crate::permissions::Lending;
use crate::sandbox::lending::Lender;
use crate::sandbox::registries::{
    Echoes, Login, Purpose, Registries, Tool, has_own_login, is_placeholder, purpose,
};
use crate::sandbox::want::{Loan, Want};

/// Only these go along with a login. Others can change a request's method or path, or have an answer
/// sent in pieces that are too small to be searched.
const HEADERS: &str = "accept cache-control if-modified-since if-none-match npm-auth-type npm-command \
    npm-otp npm-scope npm-session user-agent";
const BODY_HEADERS: &str = "content-encoding content-type";
const OWN_LOGIN: &str = "it had a login of its own";
const OTHER_PATH: &str = "the person's settings have none for its path. To go on, have them give the login for the whole host: as `//HOST/:_authToken` in ~/.npmrc, or for pip and uv as a `machine` in ~/.netrc";
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
const MAX_SHOWN_BYTES: usize = 200;

type Outgoing = Either<Incoming, Empty<Bytes>>;

/// All that it takes to lend to one program.
#[derive(Clone)]
pub(super) struct Borrowing {
    pub(super) registries: Arc<Registries>,
    pub(super) lender: Arc<Lender>,
    pub(super) tool: Tool,
}

impl Borrowing {
    pub(super) fn covers(&self, host: &str, port: u16) -> bool {
        self.registries.serves(self.tool, host, port)
    }
}

enum Verdict {
    Lend(Login, Purpose),
    /// With a clause that says why, and the route if the host was judged as any other is.
    Withhold(String, Option<Route>),
}

pub(super) struct Visit {
    borrowing: Borrowing,
    gate: Arc<Gate>,
    upstream: Arc<Upstream>,
    host: String,
    port: u16,
    logins: Vec<Login>,
    /// It has carried only reads without a body, so the registry cannot have mistaken where one ends.
    reader: Mutex<Option<SendRequest<Outgoing>>>,
}

impl Visit {
    pub(super) fn new(
        borrowing: Borrowing,
        gate: Arc<Gate>,
        upstream: Arc<Upstream>,
        host: String,
        port: u16,
    ) -> Arc<Self> {
        Arc::new(Self {
            logins: borrowing.registries.logins(borrowing.tool, &host, port),
            reader: Mutex::default(),
            borrowing,
            gate,
            upstream,
            host,
            port,
        })
    }

    fn shown(&self) -> String {
        with_port(&self.host, self.port)
    }

    pub(super) async fn serve(
        self: Arc<Self>,
        client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        place: &Place,
    ) -> io::Result<()> {
        let acceptor = TlsAcceptor::from(self.borrowing.registries.server_settings()?);
        let client = tokio::time::timeout(HANDSHAKE_TIME, acceptor.accept(client)).await?;
        let client = client.inspect_err(|_| {
            self.gate.remarks.add(format!(
                "the sandbox answers in the place of {} to add the person's login, and a program broke off that TLS handshake. If it complains of the certificate, leave out the option or project setting that names other authorities, or start a new session if this one is 30 days old",
                self.shown()
            ));
        })?;
        http::serve(client, place, move |request| {
            Arc::clone(&self).respond(request)
        })
        .await;
        Ok(())
    }

    /// The request goes to this visit's host, whichever it names.
    pub(super) async fn respond(self: Arc<Self>, mut request: Request<Incoming>) -> Reply {
        http::keep_only_path(&mut request);
        let is_read = [Method::GET, Method::HEAD].contains(request.method());
        if request.method() == Method::CONNECT || (is_read && !request.body().is_end_stream()) {
            let text = "The sandbox passes no tunnel to a registry, and no read that has a body.\n";
            return http::plain(StatusCode::BAD_REQUEST, text.into());
        }
        let outcome = async {
            let (method, url) = (request.method().clone(), request.uri().clone());
            let has_own = (request.headers().get(header::AUTHORIZATION)).is_some_and(has_own_login);
            let verdict = self.blocking(move |this| this.judge(&method, &url, has_own));
            match verdict.await? {
                Verdict::Lend(login, purpose) => self.lend(request, &login, purpose).await,
                Verdict::Withhold(why, route) => self.pass_on(request, &why, route).await,
            }
        };
        outcome.await.unwrap_or_else(|obstacle| {
            if let Obstacle::Failed(cause) = &obstacle {
                let to = self.shown();
                (self.gate.remarks).add(format!(
                    "the sandbox could not pass a request on to the registry {to}: {cause}"
                ));
            }
            http::explain(&obstacle, &self.shown())
        })
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Obstacle> + Send + 'static,
    ) -> Result<T, Obstacle> {
        let this = Arc::clone(self);
        let outcome = tokio::task::spawn_blocking(move || work(&this)).await;
        outcome.map_err(io::Error::other)?
    }

    fn judge(&self, method: &Method, url: &Uri, has_own_login: bool) -> Result<Verdict, Obstacle> {
        let wanted = match Login::choose(&self.logins, url.path()) {
            _ if has_own_login => Err(OWN_LOGIN),
            None => Err(OTHER_PATH),
            Some(login) => purpose(login, method, url).map(|purpose| (login, purpose)),
        };
        let lender = &self.borrowing.lender;
        let admit = |may_block| {
            (self.gate).admit_host(
                &self.upstream,
                Scheme::Https,
                &self.host,
                self.port,
                may_block,
            )
        };
        match wanted {
            Ok((login, Purpose::Write)) => {
                let mut request = format!("{method} {url}");
                request.truncate(request.floor_char_boundary(MAX_SHOWN_BYTES));
                let url = login.place.to_string();
                let loan = Loan {
                    lending: Lending::Publish { url },
                    details: vec![request],
                };
                let _turn = self.borrowing.registries.publishing.lock();
                lender.lend(&loan).map_err(Obstacle::Refused)?;
                Ok(Verdict::Lend(login.clone(), Purpose::Write))
            }
            Ok((login, purpose)) => match lender.lend_again(&reading(login)) {
                Ok(()) => Ok(Verdict::Lend(login.clone(), purpose)),
                // One no is enough, so the host is not asked about.
                Err(why) => match admit(false) {
                    Ok(route) => Ok(Verdict::Withhold(why, Some(route))),
                    Err(_) => Err(Obstacle::Refused(why)),
                },
            },
            Err(why) => {
                let is_allowed = |loan: Loan| {
                    lender.lookups.is_lent(&loan.lending)
                        || lender.questions.has_yes(&Want::Lending(loan))
                };
                let is_open = self.logins.iter().map(reading).any(is_allowed);
                let route = (!is_open).then(|| admit(true)).transpose()?;
                Ok(Verdict::Withhold(why.into(), route))
            }
        }
    }

    /// Without a `route`, the host's address is not judged: its certificate shows that it is the registry.
    async fn connect(
        self: &Arc<Self>,
        route: Option<Route>,
    ) -> Result<SendRequest<Outgoing>, Obstacle> {
        let find = |this: &Self| this.gate.route_to(&this.upstream, &this.host, this.port);
        let route = match route {
            Some(route) => route,
            None => self.blocking(find).await?,
        };
        let stream = dial::open(&route, &self.shown()).await?.into_stream();
        let securing = tls::connect_trusting(self.borrowing.registries.roots(), &self.host, stream);
        let stream = tokio::time::timeout(HANDSHAKE_TIME, securing).await;
        Ok(dial::begin_http(stream.map_err(io::Error::from)??).await?)
    }

    fn host_header(&self) -> io::Result<HeaderValue> {
        let host = self.shown();
        HeaderValue::from_str(host.strip_suffix(":443").unwrap_or(&host)).map_err(io::Error::other)
    }

    async fn pass_on(
        self: &Arc<Self>,
        mut request: Request<Incoming>,
        why: &str,
        route: Option<Route>,
    ) -> Result<Reply, Obstacle> {
        let headers = request.headers_mut();
        http::remove_hop_headers(headers);
        headers.insert(header::HOST, self.host_header()?);
        if headers
            .get(header::AUTHORIZATION)
            .is_some_and(is_placeholder)
        {
            headers.remove(header::AUTHORIZATION);
        }
        let sending = self
            .connect(route)
            .await?
            .send_request(request.map(Either::Left));
        let response = sending.await.map_err(io::Error::other)?;
        // Many registries do not tell a stranger that a package exists.
        let status = response.status().as_u16();
        if status == 401 || ([403, 404].contains(&status) && why != OWN_LOGIN) {
            let to = self.shown();
            (self.gate.remarks).add(format!(
                "{to} answered {status} to a request that went without the person's login, since {why}"
            ));
        }
        Ok(http::reply_of(response))
    }

    async fn lend(
        self: &Arc<Self>,
        request: Request<Incoming>,
        login: &Login,
        purpose: Purpose,
    ) -> Result<Reply, Obstacle> {
        let (head, body) = request.into_parts();
        let mut headers = HeaderMap::new();
        headers.insert(header::HOST, self.host_header()?);
        let of_body = BODY_HEADERS.split(' ').filter(|_| purpose != Purpose::Read);
        for name in HEADERS.split_whitespace().chain(of_body) {
            for value in head.headers.get_all(name) {
                headers.append(name, value.clone());
            }
        }
        let accepted = head.headers.get(header::ACCEPT_ENCODING);
        let may_unpack =
            accepted.is_some_and(|list| list.to_str().is_ok_and(|list| list.contains("gzip")));
        let coding = if may_unpack { "gzip" } else { "identity" };
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static(coding));
        headers.insert(header::AUTHORIZATION, login.secret.header.clone());
        let with = |body| {
            let mut request = Request::new(body);
            *request.method_mut() = head.method.clone();
            *request.uri_mut() = head.uri.clone();
            *request.headers_mut() = headers.clone();
            request
        };
        let response = if purpose == Purpose::Read {
            self.read(|| with(Either::Right(Empty::new()))).await?
        } else {
            let mut request = with(Either::Left(body));
            // Whatever the registry makes of the body, nothing follows it.
            (request.headers_mut()).insert(header::CONNECTION, HeaderValue::from_static("close"));
            let sending = self.connect(None).await?.send_request(request);
            sending.await.map_err(io::Error::other)?
        };
        if response.status() == StatusCode::UNAUTHORIZED {
            let place = &login.place;
            (self.gate.remarks).add(format!("{place} answered 401 although the sandbox added the person's login. Have them log in again, or check its rights"));
        }
        Ok(screened(response, Echoes::of(login), may_unpack)?)
    }

    fn reader(&self) -> MutexGuard<'_, Option<SendRequest<Outgoing>>> {
        self.reader.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The registry may have closed the last connection meanwhile, and a read can be repeated.
    async fn read(
        self: &Arc<Self>,
        request: impl Fn() -> Request<Outgoing>,
    ) -> Result<Response<Incoming>, Obstacle> {
        let last = self.reader().take();
        if let Some(mut sender) = last
            && sender.ready().await.is_ok()
            && let Ok(response) = sender.send_request(request()).await
        {
            *self.reader() = Some(sender);
            return Ok(response);
        }
        let mut sender = self.connect(None).await?;
        let response = sender.send_request(request()).await;
        *self.reader() = Some(sender);
        Ok(response.map_err(io::Error::other)?)
    }
}

fn reading(login: &Login) -> Loan {
    let url = login.place.to_string();
    Lending::ReadRegistry { url }.into()
}
