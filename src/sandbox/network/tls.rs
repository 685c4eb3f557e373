//! TLS to a server, for a registry's login, and for a client that hands the proxy an `https://` URL.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::environment::variable;

/// The system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. Node's extra ones
/// count too, since such clients are mostly written for Node.
fn authorities() -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(load_native_certs().certs);
    if let Some(file) = variable("NODE_EXTRA_CA_CERTS") {
        roots.add_parsable_certificates(load_certs_from_paths(Some(Path::new(&file)), None).certs);
    }
    roots.into()
}

pub(super) async fn connect(host: &str, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    connect_trusting(Arc::clone(ROOTS.get_or_init(authorities)), host, stream).await
}

pub(super) async fn connect_trusting(
    roots: Arc<RootCertStore>,
    host: &str,
    stream: TcpStream,
) -> io::Result<TlsStream<TcpStream>> {
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    TlsConnector::from(Arc::new(config))
        .connect(name, stream)
        .await
}
