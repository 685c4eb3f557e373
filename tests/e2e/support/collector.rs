//! An OTLP receiver on loopback.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest as Metrics, ExportMetricsServiceResponse as MetricsTaken,
    metrics_service_server::{MetricsService, MetricsServiceServer},
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest as Traces,
    ExportTraceServiceResponse as TracesTaken,
    trace_service_server::{TraceService, TraceServiceServer},
};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};
use opentelemetry_proto::tonic::trace::v1::{self as wire, status::StatusCode};
use prost::Message;
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, pki_types::PrivateKeyDer};
use tonic::codec::CompressionEncoding::Gzip;
use tonic::codegen::Service;

const WAIT_LIMIT: Duration = super::TIME_LIMIT;
/// Far below the default of 5 s, so that tests see spans while the server still runs.
const BATCH_DELAY_MS: &str = "20";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Http,
    Grpc,
}

/// An exported span. Ids are hex.
#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    /// `server`, `client`, `internal`, `producer` or `consumer`.
    pub kind: String,
    pub trace_id: String,
    pub span_id: String,
    /// Empty for a root.
    pub parent_span_id: String,
    pub attributes: BTreeMap<String, String>,
    /// The trace id and span id of each linked span.
    pub links: Vec<(String, String)>,
    pub start_nanos: u64,
    pub end_nanos: u64,
    pub is_error: bool,
    pub service_name: String,
}

pub struct Collector {
    transport: Transport,
    address: SocketAddr,
    /// The certificate and key that both sides use.
    certificate: Option<NamedTempFile>,
    inbox: Arc<Inbox>,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Collector {
    pub fn start(transport: Transport, tls: bool) -> Self {
        Self::listen(transport, tls, true)
    }

    /// Accepts connections and never answers.
    pub fn stalled(transport: Transport) -> Self {
        Self::listen(transport, false, false)
    }

    fn listen(transport: Transport, tls: bool, answers: bool) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let (acceptor, certificate) = tls.then(|| self_signed(transport)).unzip();
        let inbox = Arc::<Inbox>::default();
        let shared = inbox.clone();
        let accept = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                shared.received().connections += 1;
                let (inbox, acceptor) = (shared.clone(), acceptor.clone());
                tokio::spawn(async move {
                    if !answers {
                        std::future::pending().await
                    } else if let Some(acceptor) = acceptor {
                        inbox
                            .serve(acceptor.accept(stream).await.ok()?, transport)
                            .await
                    } else {
                        inbox.serve(stream, transport).await
                    }
                });
            }
        };
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build().unwrap();
            runtime.spawn(accept);
            let _ = runtime.block_on(stopped);
        });
        Self {
            transport,
            address,
            certificate,
            inbox,
            server: Some((stop, thread)),
        }
    }

    /// The variables that make the binary export its traces here, promptly.
    pub fn env(&self) -> Vec<(String, String)> {
        let scheme = self.certificate.as_ref().map_or("http", |_| "https");
        let protocol = match self.transport {
            Transport::Http => "http/protobuf",
            Transport::Grpc => "grpc",
        };
        let otlp = |name, value: String| (format!("OTEL_EXPORTER_OTLP_{name}"), value);
        let mut env = vec![
            otlp("ENDPOINT", format!("{scheme}://{}", self.address)),
            otlp("PROTOCOL", protocol.into()),
            ("OTEL_BSP_SCHEDULE_DELAY".into(), BATCH_DELAY_MS.into()),
        ];
        if let Some(file) = &self.certificate {
            for name in ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"] {
                env.push(otlp(name, file.path().display().to_string()));
            }
        }
        env
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// From now on, each answer says that one span was rejected for this reason.
    pub fn reject_spans(&self, reason: &str) {
        self.inbox.received().rejection = Some(reason.into());
    }

    pub fn spans(&self) -> Vec<Span> {
        self.inbox.received().spans.clone()
    }

    /// Returns every span so far once they satisfy `enough`. Panics if they never do.
    #[track_caller]
    pub fn wait_for_spans(&self, mut enough: impl FnMut(&[Span]) -> bool) -> Vec<Span> {
        let (received, wait) = (self.inbox.changed)
            .wait_timeout_while(self.inbox.received(), WAIT_LIMIT, |r| !enough(&r.spans))
            .unwrap();
        let spans = received.spans.clone();
        drop(received);
        assert!(!wait.timed_out(), "only these spans came: {spans:#?}");
        spans
    }

    pub fn metric_names(&self) -> BTreeSet<String> {
        self.inbox.received().metric_names.clone()
    }

    /// The latest value of each request header, by its name in lower case.
    pub fn headers(&self) -> BTreeMap<String, String> {
        self.inbox.received().headers.clone()
    }

    /// The body of every export, end to end.
    pub fn raw(&self) -> Vec<u8> {
        self.inbox.received().raw.clone()
    }

    pub fn connections(&self) -> usize {
        self.inbox.received().connections
    }
}

/// Closes the port, so the variables of a dropped collector name a dead one.
impl Drop for Collector {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

#[derive(Default)]
struct Inbox {
    received: Mutex<Received>,
    changed: Condvar,
}

#[derive(Default)]
struct Received {
    spans: Vec<Span>,
    metric_names: BTreeSet<String>,
    headers: BTreeMap<String, String>,
    raw: Vec<u8>,
    connections: usize,
    rejection: Option<String>,
}

impl Inbox {
    fn received(&self) -> MutexGuard<'_, Received> {
        self.received.lock().unwrap()
    }

    async fn serve<S>(self: Arc<Self>, stream: S, transport: Transport) -> Option<()>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let stream = TokioIo::new(stream);
        let service = hyper::service::service_fn(move |request| self.clone().answer(request));
        let (http, grpc) = (
            http1::Builder::new(),
            http2::Builder::new(TokioExecutor::new()),
        );
        match transport {
            Transport::Http => http.serve_connection(stream, service).await.ok(),
            Transport::Grpc => grpc.serve_connection(stream, service).await.ok(),
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> hyper::Result<Response<tonic::body::Body>> {
        let (head, body) = request.into_parts();
        let body: Bytes = body.collect().await?.to_bytes();
        self.received().raw.extend(&body);
        for (name, value) in &head.headers {
            let value = String::from_utf8_lossy(value.as_bytes()).into();
            self.received().headers.insert(name.to_string(), value);
        }
        let request = Request::from_parts(head, Full::new(body.clone()));
        let mut plain = body.to_vec();
        if request.headers().contains_key("content-encoding") {
            plain.clear();
            flate2::read::GzDecoder::new(&*body)
                .read_to_end(&mut plain)
                .unwrap();
        }
        let Ok::<_, Infallible>(response) = match request.uri().path() {
            "/v1/traces" => {
                let taken = self.take_traces(Traces::decode(&*plain).unwrap());
                let taken = Full::new(Bytes::from(taken.encode_to_vec()));
                Ok(Response::new(tonic::body::Body::new(taken)))
            }
            "/v1/metrics" => {
                self.take_metrics(Metrics::decode(&*plain).unwrap());
                Ok(Response::default())
            }
            path if path.contains("Trace") => {
                TraceServiceServer::from_arc(self)
                    .accept_compressed(Gzip)
                    .call(request)
                    .await
            }
            _ => MetricsServiceServer::from_arc(self).call(request).await,
        };
        Ok(response)
    }

    fn take_traces(&self, traces: Traces) -> TracesTaken {
        for group in traces.resource_spans {
            let resource = strings(group.resource.unwrap_or_default().attributes);
            let spans = group.scope_spans.into_iter().flat_map(|scope| scope.spans);
            let spans = spans.map(|span| flatten(span, &resource["service.name"]));
            self.received().spans.extend(spans);
        }
        self.changed.notify_all();
        let rejection = self.received().rejection.clone();
        TracesTaken {
            partial_success: rejection.map(|error_message| ExportTracePartialSuccess {
                rejected_spans: 1,
                error_message,
            }),
        }
    }

    fn take_metrics(&self, metrics: Metrics) -> MetricsTaken {
        let groups = metrics.resource_metrics.into_iter();
        let metrics = groups.flat_map(|g| g.scope_metrics).flat_map(|s| s.metrics);
        self.received().metric_names.extend(metrics.map(|m| m.name));
        MetricsTaken::default()
    }
}

type Reply<T> = Result<tonic::Response<T>, tonic::Status>;

#[tonic::async_trait]
impl TraceService for Inbox {
    async fn export(&self, request: tonic::Request<Traces>) -> Reply<TracesTaken> {
        Ok(self.take_traces(request.into_inner()).into())
    }
}

#[tonic::async_trait]
impl MetricsService for Inbox {
    async fn export(&self, request: tonic::Request<Metrics>) -> Reply<MetricsTaken> {
        Ok(self.take_metrics(request.into_inner()).into())
    }
}

fn flatten(span: wire::Span, service_name: &str) -> Span {
    let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect();
    let links = span.links.iter();
    Span {
        kind: format!("{:?}", span.kind()).to_lowercase(),
        trace_id: hex(&span.trace_id),
        span_id: hex(&span.span_id),
        parent_span_id: hex(&span.parent_span_id),
        links: links.map(|l| (hex(&l.trace_id), hex(&l.span_id))).collect(),
        start_nanos: span.start_time_unix_nano,
        end_nanos: span.end_time_unix_nano,
        is_error: span.status.is_some_and(|s| s.code() == StatusCode::Error),
        service_name: service_name.to_owned(),
        name: span.name,
        attributes: strings(span.attributes),
    }
}

fn strings(attributes: Vec<KeyValue>) -> BTreeMap<String, String> {
    let text = |value| match value {
        Some(Value::StringValue(text)) => text,
        Some(Value::BoolValue(flag)) => flag.to_string(),
        Some(Value::IntValue(number)) => number.to_string(),
        Some(Value::DoubleValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    };
    let entry = |pair: KeyValue| (pair.key, text(pair.value.and_then(|any| any.value)));
    attributes.into_iter().map(entry).collect()
}

/// A server for 127.0.0.1, and a PEM file of its certificate and key. It demands the same
/// certificate of its clients.
fn self_signed(transport: Transport) -> (TlsAcceptor, NamedTempFile) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone()).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let mut config = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec![match transport {
        Transport::Http => b"http/1.1".into(),
        Transport::Grpc => b"h2".into(),
    }];
    (Arc::new(config).into(), file)
}
