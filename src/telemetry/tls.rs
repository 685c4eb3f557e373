//! Whom to trust as a collector, and how to identify to it.

use std::sync::{Arc, OnceLock};

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use super::variables::{BadVariable, Variable};

pub(super) struct Tls {
    /// `None` stands for the system's roots.
    roots: Option<RootCertStore>,
    identity: Option<Arc<CertifiedKey>>,
    /// Built by the first export: reading the system's roots takes longer than all of start-up.
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Tls {
    /// Each variable names a PEM file.
    pub(super) fn load(
        trusted: Option<Variable>,
        certificate: Option<Variable>,
        key: Option<Variable>,
    ) -> Result<Self, BadVariable> {
        let identity = match (certificate, key) {
            (None, None) => None,
            (Some(certificate), Some(key)) => Some(Arc::new(identity(&certificate, &key)?)),
            (Some(alone), None) | (None, Some(alone)) => {
                return Err(alone.bad(
                    "is half of a pair: set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE \
                     and OTEL_EXPORTER_OTLP_CLIENT_KEY",
                ));
            }
        };
        Ok(Self {
            roots: trusted.as_ref().map(roots).transpose()?,
            identity,
            config: OnceLock::new(),
        })
    }

    /// `alpn` is the HTTP version to offer, and must be the same on every call.
    pub(super) fn connector(&self, alpn: &[u8]) -> Result<TlsConnector, rustls::Error> {
        let config = self.config.get_or_init(|| {
            let builder = ClientConfig::builder_with_provider(provider().into())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(self.roots.clone().unwrap_or_else(system_roots));
            let mut config = match self.identity.clone() {
                Some(key) => {
                    builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key)))
                }
                None => builder.with_no_client_auth(),
            };
            config.alpn_protocols = vec![alpn.to_vec()];
            Ok(Arc::new(config))
        });
        config.clone().map(TlsConnector::from)
    }
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds with only a C compiler"
)]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

fn roots(file: &Variable) -> Result<RootCertStore, BadVariable> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates(file)?) {
        (0, _) => Err(file.bad("must name a PEM file of valid X.509 certificates")),
        _ => Ok(roots),
    }
}

fn identity(certificate: &Variable, key: &Variable) -> Result<CertifiedKey, BadVariable> {
    let chain = certificates(certificate)?;
    let private = PrivateKeyDer::from_pem_slice(&read(key)?)
        .map_err(|_| key.bad("must name a PEM file with an unencrypted private key"))?;
    CertifiedKey::from_der(chain, private, &provider()).map_err(|error| {
        key.bad(format!(
            "must be the key of the client certificate: {error}"
        ))
    })
}

fn certificates(file: &Variable) -> Result<Vec<CertificateDer<'static>>, BadVariable> {
    CertificateDer::pem_slice_iter(&read(file)?)
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| file.bad("must name a PEM file of certificates"))
}

fn read(file: &Variable) -> Result<Vec<u8>, BadVariable> {
    std::fs::read(&file.value)
        .map_err(|error| file.bad(format!("must name a readable file: {error}")))
}
