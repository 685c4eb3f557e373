use std::collections::HashMap;

use super::*;

/// Reads `NAME=value` words, in which `@` at the start stands for `OTEL_EXPORTER_OTLP_`.
fn read(signal: &str, words: &str) -> Result<Option<Endpoint>, SetupError> {
    let table: HashMap<_, _> = words
        .split_whitespace()
        .map(|word| word.split_once('=').unwrap())
        .map(|(name, value)| (name.replace('@', "OTEL_EXPORTER_OTLP_"), value))
        .collect();
    Variables(&|name| table.get(name).map(|v| v.to_string())).endpoint(signal)
}

#[test]
fn each_signal_goes_where_the_variables_say() {
    let cases = [
        ("", "", ""),
        ("@ENDPOINT=", "", ""),
        ("OTEL_METRICS_EXPORTER=otlp @PROTOCOL=nonsense", "", ""),
        ("@ENDPOINT=http://a:1", "http://a:1/v1/traces", ""),
        ("@ENDPOINT=http://a/x/", "http://a/x/v1/traces", ""),
        ("@ENDPOINT=http://a OTEL_SDK_DISABLED=TRUE", "", ""),
        ("@ENDPOINT=http://a OTEL_TRACES_EXPORTER=none", "", ""),
        (
            "@ENDPOINT=http://a @TRACES_ENDPOINT=http://b/t",
            "http://b/t",
            "",
        ),
        ("@METRICS_ENDPOINT=http://b/m", "", "http://b/m"),
        (
            "@METRICS_ENDPOINT=http://b OTEL_METRICS_EXPORTER=none",
            "",
            "",
        ),
        ("@ENDPOINT=a:1 @PROTOCOL=grpc", "https://a:1", ""),
        (
            "@ENDPOINT=a:1 @PROTOCOL=grpc @INSECURE=true",
            "http://a:1",
            "",
        ),
        (
            "@ENDPOINT=http://a OTEL_METRICS_EXPORTER=otlp @TRACES_PROTOCOL=grpc",
            "http://a",
            "http://a/v1/metrics",
        ),
    ];
    for (words, traces, metrics) in cases {
        let shown = |signal| read(signal, words).unwrap().map(|to| to.to_string());
        assert_eq!(shown("TRACES").unwrap_or_default(), traces, "{words}");
        assert_eq!(shown("METRICS").unwrap_or_default(), metrics, "{words}");
    }
}

#[test]
fn a_setting_that_prevents_export_is_named_but_not_quoted() {
    for (words, named) in [
        ("@ENDPOINT=secret:4318", "_OTLP_ENDPOINT"),
        ("@TRACES_ENDPOINT=http://secret:99999", "_TRACES_ENDPOINT"),
        ("@ENDPOINT=https://a @CERTIFICATE=/secret", "_CERTIFICATE"),
        ("@ENDPOINT=https://a @CLIENT_KEY=/dev/null", "set both"),
    ] {
        let problem = read("TRACES", words).err().unwrap().to_string();
        assert!(
            problem.contains(named) && !problem.contains("secret"),
            "{problem}"
        );
    }
}

#[test]
fn credentials_become_a_header_and_are_never_shown() {
    let to = read("TRACES", "@ENDPOINT=https://me:p%40ss@[::1]/in?key=secret")
        .unwrap()
        .unwrap();
    assert_eq!(to.to_string(), "https://[::1]/in/v1/traces");
    assert_eq!(to.url.as_str(), "https://[::1]/in/v1/traces?key=secret");
    assert_eq!((to.host.as_str(), to.port), ("::1", 443));
    assert_eq!(to.authorization.unwrap(), "Basic bWU6cEBzcw==");
}
