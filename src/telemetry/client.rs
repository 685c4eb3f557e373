//! Carries each encoded batch to the collector, on the SDK's export thread.
//!
//! A batch gets a connection of its own. Batches are seconds apart, and a connection kept
//! between them would need a running event loop to answer pings and notice that it closed.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::ServerName;

use super::grpc;
use super::settings::{Destination, Protocol};

const MAX_RESPONSE_BYTES: usize = 64 * 1024;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Debug, thiserror::Error)]
enum SendError {
    #[error("cannot connect: {0}")]
    Connect(#[from] io::Error),
    #[error("TLS failed: {0}")]
    Tls(io::Error),
    #[error("the exchange broke off: {}", .0.source().unwrap_or(.0.as_ref()))]
    Exchange(HttpError),
    #[error("no answer in {} ms", .0.as_millis())]
    Timeout(Duration),
    #[error("the collector answered HTTP {}", .0.status())]
    Http(Box<Response<Bytes>>),
    #[error(transparent)]
    Grpc(#[from] grpc::Refusal),
}

impl SendError {
    fn advice(&self) -> &'static str {
        match self {
            Self::Connect(_) | Self::Timeout(_) => {
                "Check that a collector is running at OTEL_EXPORTER_OTLP_ENDPOINT"
            }
            Self::Tls(_) => "Check the endpoint's scheme and OTEL_EXPORTER_OTLP_CERTIFICATE",
            Self::Exchange(_) => {
                "Check the endpoint's scheme, that OTEL_EXPORTER_OTLP_PROTOCOL suits its port \
                 (usually 4317 for grpc, 4318 for http/protobuf), and whether it needs \
                 OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE"
            }
            Self::Http(_) | Self::Grpc(_) => {
                "Check OTEL_EXPORTER_OTLP_HEADERS, and that the collector takes this signal"
            }
        }
    }
}

pub(super) struct Client {
    to: Destination,
    signal: &'static str,
    last_warning: Mutex<Option<Instant>>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.to.url)
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    /// The exporter retries an `Err`, and a response whose status asks for it.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let Err(error) = self.send(request) else {
            return Ok(Response::default());
        };
        self.warn(&error);
        match error {
            SendError::Http(response) => Ok(*response),
            SendError::Grpc(refusal) if !refusal.is_retryable() => Ok(Response::builder()
                .status(StatusCode::BAD_REQUEST)
                .body(Bytes::new())?),
            error => Err(error.into()),
        }
    }
}

impl Client {
    pub(super) fn new(to: Destination, signal: &'static str) -> Self {
        Self {
            to,
            signal,
            last_warning: Mutex::new(None),
        }
    }

    fn send(&self, request: Request<Bytes>) -> Result<(), SendError> {
        let Destination { url, timeout, .. } = &self.to;
        // Resolved here, because tokio would start a thread for it.
        let addresses: Vec<_> = (url.host.as_str(), url.port).to_socket_addrs()?.collect();
        let delivery = async {
            let stream = self.connect(&addresses).await?;
            let answer = self.exchange(stream, request).await;
            let answer = answer.map_err(SendError::Exchange)?;
            match self.to.protocol {
                _ if !answer.status().is_success() => Err(SendError::Http(Box::new(answer))),
                Protocol::Grpc { .. } => Ok(grpc::outcome(answer.headers())?),
                Protocol::Http => Ok(()),
            }
        };
        tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .build()?
            .block_on(async { tokio::time::timeout(*timeout, delivery).await })
            .unwrap_or(Err(SendError::Timeout(*timeout)))
    }

    async fn connect(&self, addresses: &[SocketAddr]) -> Result<Box<dyn Stream>, SendError> {
        let stream = TcpStream::connect(addresses).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = &self.to.tls else {
            return Ok(Box::new(stream));
        };
        let alpn: &[u8] = match self.to.protocol {
            Protocol::Http => b"http/1.1",
            Protocol::Grpc { .. } => b"h2",
        };
        let handshake = async {
            let name = ServerName::try_from(self.to.url.host.clone()).map_err(io::Error::other)?;
            let connector = tls.connector(alpn).map_err(io::Error::other)?;
            connector.connect(name, stream).await
        };
        Ok(Box::new(handshake.await.map_err(SendError::Tls)?))
    }

    async fn exchange(
        &self,
        stream: Box<dyn Stream>,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, HttpError> {
        let url = &self.to.url;
        let stream = TokioIo::new(stream);
        let (mut head, mut body) = request.into_parts();
        if let Some(credentials) = &url.authorization {
            let header = head.headers.entry(AUTHORIZATION);
            header.or_insert_with(|| credentials.clone());
        }
        let response = match self.to.protocol {
            Protocol::Http => {
                head.uri = format!("{}{}", url.path, url.query).parse()?;
                head.headers.entry(HOST).or_insert(url.authority.parse()?);
                let (mut sender, connection) = http1::handshake(stream).await?;
                tokio::spawn(connection);
                let request = Request::from_parts(head, Full::new(body));
                sender.send_request(request).await?
            }
            Protocol::Grpc { method } => {
                head.uri = format!("{}{method}", url.origin()).parse()?;
                body = grpc::frame(&mut head.headers, &body);
                let (mut sender, connection) =
                    http2::handshake(TokioExecutor::new(), stream).await?;
                tokio::spawn(connection);
                let request = Request::from_parts(head, Full::new(body));
                sender.send_request(request).await?
            }
        };
        read_to_end(response).await
    }

    /// Reported here because the exporter reduces every cause to "network error".
    fn warn(&self, error: &SendError) {
        let last_warning = self.last_warning.lock();
        let mut last_warning = last_warning.unwrap_or_else(PoisonError::into_inner);
        if last_warning.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *last_warning = Some(Instant::now());
            let (signal, url, advice) = (self.signal, &self.to.url, error.advice());
            tracing::warn!("cannot export {signal} to {url}: {error}. {advice}");
        }
    }
}

/// Discards the body, and adds any trailers to the headers.
async fn read_to_end(response: Response<Incoming>) -> Result<Response<Bytes>, HttpError> {
    let (mut head, body) = response.into_parts();
    let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await?;
    head.headers
        .extend(body.trailers().cloned().unwrap_or_default());
    Ok(Response::from_parts(head, Bytes::new()))
}
