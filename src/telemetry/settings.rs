//! The `OTEL_*` variables that cannot be left to the SDK and the exporter.
//!
//! They read the headers, compression, resource and limits themselves. They do not know the
//! switches or the TLS files, and would export to localhost when no endpoint is set.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use opentelemetry_sdk::trace::Sampler;
use percent_encoding::percent_decode_str;
use reqwest::Url;

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
pub(super) const MAX_INTERVAL_MS: u64 = 24 * 60 * 60 * 1000;

/// Never quotes a value: endpoints and headers may hold credentials.
#[derive(Debug, thiserror::Error)]
pub(super) enum SetupError {
    #[error("{0} must be an http or https URL, such as http://localhost:4318")]
    Endpoint(String),
    #[error("{0} must name a readable file: {1}")]
    Unreadable(String, std::io::Error),
    #[error("set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY")]
    HalfAnIdentity,
    #[error("{0}. Check the OTEL_EXPORTER_OTLP_* variables, and the PEM files that they name")]
    Exporter(Box<dyn std::error::Error>),
}

/// A source of variables: the process's, or a table in tests.
pub(super) struct Variables<'a>(pub(super) &'a dyn Fn(&str) -> Option<String>);

/// Where one signal goes, and how. It prints without credentials.
pub(crate) struct Endpoint {
    /// A name or an address, without the brackets that IPv6 has in a URL.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// Without a user or password. Its query may still hold a key.
    pub(super) url: Url,
    /// The `Authorization` header that `user:password@` stands for. The exporter makes none.
    pub(super) authorization: Option<String>,
    pub(super) is_grpc: bool,
    pub(super) timeout: Duration,
    /// PEM certificates to trust in place of the system's.
    pub(super) roots: Option<Vec<u8>>,
    /// The client's certificate and key, in PEM.
    pub(super) identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = if self.is_grpc { "" } else { self.url.path() };
        write!(f, "{}{path}", self.url.origin().ascii_serialization())
    }
}

impl Variables<'_> {
    pub(super) const PROCESS: Variables<'static> = Variables(&|name| std::env::var(name).ok());

    /// As the specification asks, an empty variable counts as unset.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        Some(self.0(name)?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// One of `choices`, in any case. Another value is warned of, and counts as unset.
    fn choice(&self, name: &str, choices: &[&'static str]) -> Option<&'static str> {
        let value = self.get(name)?.to_ascii_lowercase();
        let found = choices.iter().copied().find(|choice| *choice == value);
        if found.is_none() {
            tracing::warn!(
                "{name} is ignored: it must be one of {}",
                choices.join(", ")
            );
        }
        found
    }

    fn is_true(&self, name: &str) -> bool {
        self.choice(name, &["true", "false"]) == Some("true")
    }

    /// A number from 1 to `most`. Another value is warned of, and counts as unset.
    pub(super) fn number(&self, name: &str, most: u64) -> Option<u64> {
        let number = self.get(name)?.parse().ok();
        let number = number.filter(|number| (1..=most).contains(number));
        if number.is_none() {
            tracing::warn!("{name} is ignored: it must be a whole number from 1 to {most}");
        }
        number
    }

    fn file(&self, name: String) -> Result<Option<Vec<u8>>, SetupError> {
        let read = self.get(&name).map(std::fs::read).transpose();
        read.map_err(|cause| SetupError::Unreadable(name, cause))
    }

    /// The sampler, if it is spelt with capitals. The SDK knows only lower case, and would take
    /// `ALWAYS_OFF` as a reason to export everything.
    pub(super) fn sampler_in_capitals(&self) -> Option<Sampler> {
        let spelt = self.get("OTEL_TRACES_SAMPLER")?;
        let name = Some(spelt.to_ascii_lowercase()).filter(|name| *name != spelt)?;
        let ratio = self.get("OTEL_TRACES_SAMPLER_ARG");
        let root = match name.trim_start_matches("parentbased_") {
            "always_on" => Sampler::AlwaysOn,
            "always_off" => Sampler::AlwaysOff,
            "traceidratio" => Sampler::TraceIdRatioBased(
                ratio.and_then(|ratio| ratio.parse().ok()).unwrap_or(1.0),
            ),
            _ => return None,
        };
        tracing::warn!("OTEL_TRACES_SAMPLER is taken as {name}; write it in lower case");
        Some(if name.starts_with("parentbased_") {
            Sampler::ParentBased(Box::new(root))
        } else {
            root
        })
    }

    /// Where `signal`, which is `TRACES` or `METRICS`, goes. `None` if it is not exported.
    pub(super) fn endpoint(&self, signal: &str) -> Result<Option<Endpoint>, SetupError> {
        let own = |option: &str| {
            let name = format!("OTEL_EXPORTER_OTLP_{signal}_{option}");
            self.get(&name).map(|_| name)
        };
        let name = |option| own(option).unwrap_or_else(|| format!("OTEL_EXPORTER_OTLP_{option}"));
        let Some(mut address) = self.get(&name("ENDPOINT")) else {
            return Ok(None);
        };
        let has_own_endpoint = own("ENDPOINT").is_some();
        let is_on = match self.choice(&format!("OTEL_{signal}_EXPORTER"), &["otlp", "none"]) {
            Some(exporter) => exporter == "otlp",
            // Metrics are opt-in, because Jaeger refuses them.
            None => signal == "TRACES" || has_own_endpoint,
        };
        if !is_on || self.is_true("OTEL_SDK_DISABLED") {
            return Ok(None);
        }

        let is_grpc = self.choice(&name("PROTOCOL"), &["http/protobuf", "grpc"]) == Some("grpc");
        if is_grpc && !address.contains("://") {
            let is_plain = self.is_true(&name("INSECURE"));
            address.insert_str(0, if is_plain { "http://" } else { "https://" });
        }
        let mut url = Url::parse(&address)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| SetupError::Endpoint(name("ENDPOINT")))?;
        if !is_grpc && !has_own_endpoint {
            let base = url.path().trim_end_matches('/');
            url.set_path(&format!("{base}/v1/{}", signal.to_ascii_lowercase()));
        }
        let is_tls = url.scheme() == "https";
        let pem = |option| {
            if is_tls {
                self.file(name(option))
            } else {
                Ok(None)
            }
        };
        let identity = match (pem("CLIENT_CERTIFICATE")?, pem("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(SetupError::HalfAnIdentity),
        };
        let timeout_ms = self.number(&name("TIMEOUT"), MAX_INTERVAL_MS);
        Ok(Some(Endpoint {
            host: url.host_str().unwrap_or_default().replace(['[', ']'], ""),
            port: url.port_or_known_default().unwrap_or_default(),
            authorization: take_credentials(&mut url),
            url,
            is_grpc,
            timeout: Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS)),
            roots: pem("CERTIFICATE")?,
            identity,
        }))
    }
}

fn take_credentials(url: &mut Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok()?;
    let plain: Vec<u8> = percent_decode_str(&pair).collect();
    let encoded = base64::engine::general_purpose::STANDARD.encode(plain);
    (pair != ":").then(|| format!("Basic {encoded}"))
}

#[cfg(test)]
mod tests;
