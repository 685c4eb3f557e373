use std::collections::HashMap;

use super::*;

/// Reads `NAME=value` words, in which `@` at the start stands for `OTEL_EXPORTER_OTLP_`.
fn read(words: &str) -> Result<Settings, BadVariable> {
    let table: HashMap<_, _> = words
        .split_whitespace()
        .map(|word| word.split_once('=').unwrap())
        .map(|(name, value)| (name.replace('@', "OTEL_EXPORTER_OTLP_"), value))
        .collect();
    Settings::read(&Variables(&|name| table.get(name).map(|v| v.to_string())))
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
    let shown = |to: Option<Destination>| to.map(|to| to.url.to_string()).unwrap_or_default();
    for (words, traces, metrics) in cases {
        let settings = read(words).unwrap();
        assert_eq!(shown(settings.traces), traces, "{words}");
        assert_eq!(shown(settings.metrics), metrics, "{words}");
    }
}

#[test]
fn a_bad_value_is_named_but_not_quoted() {
    for words in [
        "@TRACES_ENDPOINT=secret:4318",
        "@PROTOCOL=http/json",
        "@HEADERS=secret",
        "@HEADERS=key=secret%0A",
        "@TIMEOUT=10s",
        "@COMPRESSION=zstd",
        "@CERTIFICATE=/dev/null",
        "@CLIENT_KEY=/dev/null",
        "OTEL_SDK_DISABLED=1",
        "OTEL_TRACES_EXPORTER=console",
        "OTEL_TRACES_SAMPLER=xray",
        "OTEL_TRACES_SAMPLER=ALWAYS_OFF",
        "OTEL_TRACES_SAMPLER_ARG=2 OTEL_TRACES_SAMPLER=traceidratio",
        "OTEL_BSP_SCHEDULE_DELAY=0",
        "OTEL_BSP_MAX_QUEUE_SIZE=99999999999",
        "OTEL_RESOURCE_ATTRIBUTES==x",
    ] {
        let bad = read(&format!("@ENDPOINT=https://a {words}")).err();
        let bad = bad.expect(words);
        let name = words.split('=').next().unwrap();
        assert_eq!(bad.name, name.replace('@', "OTEL_EXPORTER_OTLP_"));
        assert!(!bad.to_string().contains("secret"), "{bad}");
    }
}

#[test]
fn the_most_specific_service_name_wins() {
    let attributes = "OTEL_RESOURCE_ATTRIBUTES=service.name=a%20b";
    for (words, name) in [
        (String::new(), "mcp-wezterm"),
        (attributes.to_owned(), "a b"),
        (format!("{attributes} OTEL_SERVICE_NAME=c"), "c"),
    ] {
        let settings = read(&format!("@ENDPOINT=http://a {words}")).unwrap();
        let resource: HashMap<_, _> = settings.resource.into_iter().collect();
        assert_eq!(resource["service.name"], name);
    }
}
