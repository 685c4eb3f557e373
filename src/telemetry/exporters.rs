//! Sets up opentelemetry-otlp's exporters: over reqwest for HTTP, and over tonic for gRPC.

use std::error::Error;

use opentelemetry_otlp::tonic_types::metadata::MetadataMap;
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{
    MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use tokio::runtime::{Builder, Handle};

use super::settings::Endpoint;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub(super) fn for_spans(to: &Endpoint) -> Result<SpanExporter> {
    let builder = SpanExporter::builder();
    Ok(if to.is_grpc {
        let _inside = grpc_runtime()?.enter();
        over_grpc(builder.with_tonic(), to)?.build()?
    } else {
        over_http(builder.with_http(), to)?.build()?
    })
}

pub(super) fn for_metrics(to: &Endpoint) -> Result<MetricExporter> {
    let builder = MetricExporter::builder();
    Ok(if to.is_grpc {
        let _inside = grpc_runtime()?.enter();
        over_grpc(builder.with_tonic(), to)?.build()?
    } else {
        over_http(builder.with_http(), to)?.build()?
    })
}

fn over_http<B: WithExportConfig + WithHttpConfig>(builder: B, to: &Endpoint) -> Result<B> {
    // This fails only when the other signal has installed it already.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it builds with only a C compiler"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = reqwest::blocking::Client::builder()
        .timeout(to.timeout)
        // A redirect would take the configured headers, which may be keys, to another host.
        .redirect(reqwest::redirect::Policy::none());
    if let Some(roots) = &to.roots {
        client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(roots)?);
    } else if to.url.scheme() == "http" {
        // Otherwise reqwest reads the system's roots, and fails on a machine that has none.
        client = client.tls_certs_only([]);
    }
    if let Some((certificate, key)) = &to.identity {
        let both = [&certificate[..], b"\n", key].concat();
        client = client.identity(reqwest::Identity::from_pem(&both)?);
    }
    let header = |value: &String| ("authorization".to_owned(), value.clone());
    Ok(builder
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(to.url.as_str())
        .with_timeout(to.timeout)
        .with_headers(to.authorization.iter().map(header).collect())
        .with_http_client(client.build()?))
}

fn over_grpc<B: WithExportConfig + WithTonicConfig>(mut builder: B, to: &Endpoint) -> Result<B> {
    if to.url.scheme() == "https" {
        let tls = ClientTlsConfig::new().domain_name(&to.host);
        let mut tls = match &to.roots {
            Some(roots) => tls.ca_certificate(Certificate::from_pem(roots)),
            None => tls.with_native_roots(),
        };
        if let Some((certificate, key)) = &to.identity {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        builder = builder.with_tls_config(tls);
    }
    let mut headers = MetadataMap::new();
    if let Some(value) = &to.authorization {
        headers.insert("authorization", value.parse()?);
    }
    Ok(builder
        .with_endpoint(to.to_string())
        .with_timeout(to.timeout)
        .with_metadata(headers))
}

/// tonic runs its connection on a tokio runtime. It gets one of its own, because the last export
/// comes after the server's has stopped.
fn grpc_runtime() -> Result<&'static Handle> {
    let runtime = Builder::new_current_thread()
        .enable_io()
        .enable_time()
        .build()?;
    let runtime = &*Box::leak(Box::new(runtime));
    std::thread::Builder::new().spawn(|| runtime.block_on(std::future::pending::<()>()))?;
    Ok(runtime.handle())
}
