//! What the standard `OTEL_*` variables ask for.
//!
//! The SDK reads some of them itself and silently ignores bad values, so those are checked here.

use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};

use super::PRODUCT;
use super::tls::Tls;
use super::url::Url;
use super::variables::{BadVariable, Variable, Variables};

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const MAX_INTERVAL_MS: u64 = 24 * 60 * 60 * 1000;
/// The SDK allocates its whole queue at the start.
const MAX_QUEUE_SPANS: u64 = 1 << 20;

const SAMPLERS: &[&str] = &[
    "always_on",
    "always_off",
    "traceidratio",
    "parentbased_always_on",
    "parentbased_always_off",
    "parentbased_traceidratio",
];

#[derive(Default)]
pub(super) struct Settings {
    pub(super) traces: Option<Destination>,
    pub(super) metrics: Option<Destination>,
    /// Resource attributes. Of two with the same key, the later wins.
    pub(super) resource: Vec<(String, String)>,
}

/// Where one signal goes, and how.
pub(super) struct Destination {
    pub(super) url: Url,
    pub(super) protocol: Protocol,
    pub(super) timeout: Duration,
    /// Present for `https` only.
    pub(super) tls: Option<Tls>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Http,
    Grpc { method: &'static str },
}

struct Signal {
    /// As it is spelled in the names of variables.
    name: &'static str,
    http_path: &'static str,
    grpc_method: &'static str,
    /// Whether the endpoint shared by all signals is enough to turn this one on.
    on_by_default: bool,
}

const TRACES: Signal = Signal {
    name: "TRACES",
    http_path: "/v1/traces",
    grpc_method: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    on_by_default: true,
};

/// Opt-in, because Jaeger refuses metrics.
const METRICS: Signal = Signal {
    name: "METRICS",
    http_path: "/v1/metrics",
    grpc_method: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    on_by_default: false,
};

impl Settings {
    pub(super) fn read(variables: &Variables) -> Result<Self, BadVariable> {
        if is_true(variables.get("OTEL_SDK_DISABLED"))? {
            return Ok(Self::default());
        }
        let traces = TRACES.destination(variables)?;
        let metrics = METRICS.destination(variables)?;
        if traces.is_none() && metrics.is_none() {
            return Ok(Self::default());
        }
        check_sampler(variables)?;
        check_batching(variables)?;
        Ok(Self {
            traces,
            metrics,
            resource: resource(variables)?,
        })
    }
}

impl Signal {
    fn destination(&self, variables: &Variables) -> Result<Option<Destination>, BadVariable> {
        let own =
            |option: &str| variables.get(&format!("OTEL_EXPORTER_OTLP_{}_{option}", self.name));
        let option = |option: &str| {
            own(option).or_else(|| variables.get(&format!("OTEL_EXPORTER_OTLP_{option}")))
        };

        let Some(endpoint) = option("ENDPOINT") else {
            return Ok(None);
        };
        let has_own_endpoint = own("ENDPOINT").is_some();
        let on = match variables.get(&format!("OTEL_{}_EXPORTER", self.name)) {
            Some(exporter) => exporter.one_of(&["otlp", "none"])? == "otlp",
            None => self.on_by_default || has_own_endpoint,
        };
        if !on {
            return Ok(None);
        }

        let protocol = match option("PROTOCOL") {
            Some(name) if name.one_of(&["http/protobuf", "grpc"])? == "grpc" => Protocol::Grpc {
                method: self.grpc_method,
            },
            _ => Protocol::Http,
        };
        let mut url = parse_endpoint(&endpoint, protocol, option("INSECURE"))?;
        if protocol != Protocol::Http {
            url.path.clear();
        } else if !has_own_endpoint {
            url.path = format!("{}{}", url.path.trim_end_matches('/'), self.http_path);
        }
        if let Some(headers) = option("HEADERS") {
            check_headers(&headers)?;
        }
        if let Some(compression) = option("COMPRESSION") {
            compression.one_of(&["gzip", "none"])?;
        }
        let timeout_ms = option("TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT_MS), milliseconds)?;
        let tls = url.secure.then(|| {
            Tls::load(
                option("CERTIFICATE"),
                option("CLIENT_CERTIFICATE"),
                option("CLIENT_KEY"),
            )
        });
        Ok(Some(Destination {
            url,
            protocol,
            timeout: Duration::from_millis(timeout_ms),
            tls: tls.transpose()?,
        }))
    }
}

/// A gRPC endpoint may be a bare `host:port`, which means TLS unless `insecure` is true.
fn parse_endpoint(
    endpoint: &Variable,
    protocol: Protocol,
    insecure: Option<Variable>,
) -> Result<Url, BadVariable> {
    let url = if protocol == Protocol::Http || endpoint.value.contains("://") {
        Url::parse(&endpoint.value)
    } else {
        let scheme = if is_true(insecure)? { "http" } else { "https" };
        Url::parse(&format!("{scheme}://{}", endpoint.value))
    };
    url.ok_or_else(|| endpoint.bad("must be an http or https URL, such as http://localhost:4318"))
}

fn is_true(flag: Option<Variable>) -> Result<bool, BadVariable> {
    flag.map_or(Ok(false), |flag| flag.is_true())
}

fn milliseconds(variable: Variable) -> Result<u64, BadVariable> {
    variable.number(1..=MAX_INTERVAL_MS, "milliseconds")
}

fn check_headers(headers: &Variable) -> Result<(), BadVariable> {
    for (name, value) in headers.pairs()? {
        if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value).is_err() {
            return Err(headers.bad(
                "must have no spaces in its header names and no control characters in its values",
            ));
        }
    }
    Ok(())
}

fn check_sampler(variables: &Variables) -> Result<(), BadVariable> {
    let Some(sampler) = variables.get("OTEL_TRACES_SAMPLER") else {
        return Ok(());
    };
    let name = sampler.one_of(SAMPLERS)?;
    // The SDK would take any other spelling for the default, and export everything.
    if sampler.value != name {
        return Err(sampler.bad("must be in lower case"));
    }
    match variables.get("OTEL_TRACES_SAMPLER_ARG") {
        Some(ratio)
            if name.ends_with("traceidratio")
                && !ratio.value.parse().is_ok_and(|r| (0.0..=1.0).contains(&r)) =>
        {
            Err(ratio.bad("must be a ratio from 0 to 1, such as 0.25"))
        }
        _ => Ok(()),
    }
}

fn check_batching(variables: &Variables) -> Result<(), BadVariable> {
    for name in ["OTEL_BSP_SCHEDULE_DELAY", "OTEL_METRIC_EXPORT_INTERVAL"] {
        variables.get(name).map(milliseconds).transpose()?;
    }
    for name in ["OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"] {
        if let Some(size) = variables.get(name) {
            size.number(1..=MAX_QUEUE_SPANS, "spans")?;
        }
    }
    Ok(())
}

fn resource(variables: &Variables) -> Result<Vec<(String, String)>, BadVariable> {
    let mut resource = vec![
        ("service.name".into(), PRODUCT.into()),
        ("service.version".into(), env!("CARGO_PKG_VERSION").into()),
    ];
    if let Some(attributes) = variables.get("OTEL_RESOURCE_ATTRIBUTES") {
        resource.extend(attributes.pairs()?);
    }
    if let Some(name) = variables.get("OTEL_SERVICE_NAME") {
        resource.push(("service.name".into(), name.value));
    }
    Ok(resource)
}

#[cfg(test)]
mod tests;
