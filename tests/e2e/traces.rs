//! Real exports of the real binary, decoded.

use crate::support::collector::{Collector, Span, Transport};
use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

fn exporting_to(collector: &Collector) -> World {
    let mut world = World::new();
    world.env.extend(collector.env());
    world.set("LOG_FILE", world.home.join("log"));
    world
}

#[track_caller]
fn named<'a>(spans: &'a [Span], name: &str) -> &'a Span {
    let names = || spans.iter().map(|span| &span.name).collect::<Vec<_>>();
    spans
        .iter()
        .find(|span| span.name == name)
        .unwrap_or_else(|| panic!("no {name} among {:?}", names()))
}

fn arrival(collector: &Collector, name: &str) -> Vec<Span> {
    collector.wait_for_spans(|spans| spans.iter().any(|span| span.name == name))
}

#[test]
fn one_trace_tells_what_ran_who_allowed_it_and_where_the_time_went() {
    for (transport, tls) in [
        (Transport::Http, false),
        (Transport::Grpc, false),
        (Transport::Http, true),
        (Transport::Grpc, true),
    ] {
        let collector = Collector::start(transport, tls);
        let mut world = exporting_to(&collector);
        world.set("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue");
        let server = world.asking_server();
        let arguments = json!({ "command": "tr a-z A-Z; echo secret-argument; exit 3", "profile": "ask", "env": { "K": "secret-value" }, "stdin": "secret-input" });
        let meta = json!({ "traceparent": format!("00-{TRACE}-{CALLER}-01") });
        let call = server.request(
            "tools/call",
            json!({ "name": "exec_once", "arguments": arguments, "_meta": meta }),
        );
        server.answer(&server.question(), "once");
        let id = server.outcome(call).unwrap()["session_id"].take();
        // The call's span has to leave while the server still runs.
        arrival(&collector, "tools/call exec_once");
        server.close();

        let mut spans = collector.spans();
        named(&spans, "reconcile");
        spans.retain(|span| span.trace_id == TRACE);
        let root = named(&spans, "tools/call exec_once");
        assert_eq!(
            (
                &*root.parent_span_id,
                &*root.kind,
                &*root.service_name,
                root.is_error
            ),
            (CALLER, "server", "mcp-wezterm", false)
        );
        assert_has!(json!(root.attributes), "mcp.method.name": "tools/call", "gen_ai.tool.name": "exec_once", "gen_ai.operation.name": "execute_tool",
            "jsonrpc.request.id": call.to_string(), "mcp.protocol.version": "2025-11-25", "network.transport": "pipe", "terminal.session.id": id);
        let child = |name| {
            assert_eq!(named(&spans, name).parent_span_id, root.span_id, "{name}");
            json!(named(&spans, name).attributes)
        };
        assert_has!(child("policy verdict"), "policy.verdict": "confirm", "terminal.profile": "ask");
        assert_has!(child("confirm"), "confirm.method": "elicitation", "confirm.decision": "once");
        let millis = |name: &str| text(&child("confirm")[name]).parse::<u64>().unwrap();
        assert!(millis("confirm.queued_ms") <= millis("confirm.total_ms"));
        assert_has!(child("command"), "terminal.session.id": id, "process.exit.code": "3", "terminal.output.bytes": "28",
            "terminal.command.timed_out": "false", "terminal.command.programs": "tr echo exit");
        for name in [
            "policy verdict",
            "persistence audit",
            "supervisor open",
            "session wait",
        ] {
            assert!(child(name)["actor.mailbox_us"].is_string(), "{name}");
        }
        named(&spans, "persistence snapshot");
        assert_eq!(collector.headers()["x-team"], "blue");
        assert!(
            !String::from_utf8_lossy(&collector.raw())
                .to_lowercase()
                .contains("secret-")
        );
        assert!(collector.metric_names().is_empty());
        assert_has!(world.audit()[0], "trace_id": TRACE);
        assert_contains!(world.read("log"), TRACE);
    }
}

#[test]
fn a_command_that_outlives_its_call_has_its_true_length_and_is_linked() {
    let collector = Collector::start(Transport::Http, false);
    let mut world = exporting_to(&collector);
    world.set("MCP_WEZTERM_TRACE_COMMANDS", "true");
    let server = world.server();
    let session = server.start(json!({}));
    session.run("read -r line");
    let call = named(
        &arrival(&collector, "tools/call run_command"),
        "tools/call run_command",
    )
    .clone();
    session.send("secret-typing\n");
    server.refused(
        "denied",
        "exec_once",
        json!({ "command": "mkdir secret-name" }),
    );
    server.close();

    let spans = collector.spans();
    let (command, reader) = (
        named(&spans, "command"),
        named(&spans, "tools/call send_input"),
    );
    assert!(command.parent_span_id == call.span_id && command.end_nanos > reader.start_nanos);
    assert_eq!(command.attributes["terminal.command.text"], "read -r line");
    let link = (command.trace_id.clone(), command.span_id.clone());
    assert!(
        reader.trace_id != call.trace_id
            && spans
                .iter()
                .any(|span| span.trace_id == reader.trace_id && span.links.contains(&link))
    );
    let denied = named(&spans, "tools/call exec_once");
    assert!(denied.is_error && denied.attributes["error.type"] == "denied");
    assert!(!String::from_utf8_lossy(&collector.raw()).contains("secret-"));
}

#[test]
fn wezterm_and_ssh_calls_are_in_the_trace() {
    needs!("sshd");
    let collector = Collector::start(Transport::Grpc, false);
    let mut world = World::with("SSH_CONFIG: ~/ssh_config");
    world.env.extend(collector.env());
    if !wezterm::install(&mut world) {
        return;
    }
    let (_mux, _sshd, server) = (
        wezterm::Mux::start(&world),
        sshd::Sshd::start(&world),
        world.server(),
    );
    server.call("exec_once", json!({ "host": "box", "command": "true" }));
    server.close();
    let spans = collector.spans();
    for name in ["wezterm spawn", "ssh connect"] {
        assert_eq!(
            named(&spans, name).parent_span_id,
            named(&spans, "tools/call exec_once").span_id
        );
    }
    assert_eq!(named(&spans, "command").attributes["server.address"], "box");
}

#[test]
#[cfg(feature = "test-hooks")]
fn metrics_are_opt_in_and_restarts_are_traced() {
    let collector = Collector::start(Transport::Http, false);
    let mut world = exporting_to(&collector);
    world.set("OTEL_METRICS_EXPORTER", "otlp");
    let server = world.server();
    server.exec("echo hi");
    server.call("test/fail/confirm", json!({}));
    assert_eq!(
        named(&arrival(&collector, "actor restart"), "actor restart").attributes["actor.kind"],
        "confirm"
    );
    server.close();
    for name in [
        "mcp.server.operation.duration",
        "terminal.sessions.live",
        "policy.verdicts",
        "actor.restarts",
        "terminal.output.captured",
    ] {
        assert!(collector.metric_names().contains(name), "{name}");
    }
}

#[test]
fn no_connection_is_made_when_export_is_off() {
    let collector = Collector::start(Transport::Http, false);
    let mut world = exporting_to(&collector);
    world.set("OTEL_SDK_DISABLED", "true");
    let server = world.server();
    server.exec("true");
    server.close();
    assert_eq!(collector.connections(), 0);
    assert_contains!(world.read("log"), text(&world.audit()[0]["trace_id"]));
}

#[test]
fn a_stalled_collector_holds_up_neither_calls_nor_the_exit() {
    for transport in [Transport::Http, Transport::Grpc] {
        let collector = Collector::stalled(transport);
        let mut world = exporting_to(&collector);
        // Longer than any test may take, so a server that waited for it would fail this one.
        world.set("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
        world.set_patience(0);
        let server = world.server();
        until_true("an export is stuck", || {
            server.exec("echo hi")["stdout"] == "hi\n" && collector.connections() > 0
        });
        assert_has!(server.exec("echo still"), "stdout": "still\n");
        assert!(server.close().success());
    }
}

/// Runs a server until it has exported its start-up, and returns the spans so far.
fn start_up_spans(world: &World, collector: &Collector) -> Vec<Span> {
    let server = world.server();
    let spans = arrival(collector, "reconcile");
    server.close();
    spans
}

fn until_logged(world: &World, text: &str) {
    until_true(text, || world.read("log").contains(text));
}

#[test]
fn gzip_credentials_and_metrics_work_on_both_transports() {
    for (transport, encoding) in [
        (Transport::Http, "content-encoding"),
        (Transport::Grpc, "grpc-encoding"),
    ] {
        let collector = Collector::start(transport, false);
        let mut world = exporting_to(&collector);
        world.set(
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("http://me:p%40ss@{}", collector.address()),
        );
        world.set("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "GZIP");
        world.set("OTEL_RESOURCE_ATTRIBUTES", "service.name=a%20b");
        world.set("OTEL_METRICS_EXPORTER", "OTLP");
        world.set("OTEL_METRIC_EXPORT_INTERVAL", "20");
        let server = world.server();
        server.exec("true");
        assert_eq!(arrival(&collector, "reconcile")[0].service_name, "a b");
        until_true("metrics come", || {
            collector.metric_names().contains("policy.verdicts")
        });
        server.close();
        assert_eq!(collector.headers()[encoding], "gzip");
        assert_eq!(collector.headers()["authorization"], "Basic bWU6cEBzcw==");
    }
}

#[test]
fn insecure_grpc_needs_no_scheme_and_the_service_name_wins() {
    let collector = Collector::start(Transport::Grpc, false);
    let mut world = exporting_to(&collector);
    world.set(
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        collector.address().to_string(),
    );
    world.set("OTEL_EXPORTER_OTLP_INSECURE", "True");
    world.set("OTEL_RESOURCE_ATTRIBUTES", "service.name=general");
    world.set("OTEL_SERVICE_NAME", "specific");
    assert_eq!(
        start_up_spans(&world, &collector)[0].service_name,
        "specific"
    );
}

#[test]
fn http_export_goes_through_the_proxy() {
    let (proxy, behind) = (
        Collector::start(Transport::Http, false),
        Collector::start(Transport::Http, false),
    );
    let mut world = exporting_to(&behind);
    world.set("HTTP_PROXY", format!("http://{}", proxy.address()));
    start_up_spans(&world, &proxy);
    assert_eq!(proxy.headers()["host"], behind.address().to_string());
    assert_eq!(behind.connections(), 0);

    world.set("NO_PROXY", "127.0.0.1");
    start_up_spans(&world, &behind);
}

#[test]
fn https_export_asks_the_proxy_for_a_tunnel() {
    let (proxy, behind) = (
        Collector::start(Transport::Http, false),
        Collector::start(Transport::Http, true),
    );
    let mut world = exporting_to(&behind);
    world.set("HTTPS_PROXY", format!("http://{}", proxy.address()));
    let server = world.server();
    let asked_for = until("the proxy is asked", || proxy.headers().remove("host"));
    server.close();
    assert_eq!(
        (asked_for, behind.connections()),
        (behind.address().to_string(), 0)
    );
}

#[test]
fn rejected_spans_are_logged_but_not_for_every_batch() {
    for transport in [Transport::Http, Transport::Grpc] {
        let collector = Collector::start(transport, false);
        collector.reject_spans("over the quota");
        let world = exporting_to(&collector);
        let server = world.server();
        until_logged(&world, "rejected_spans=1");
        server.exec("true");
        arrival(&collector, "tools/call exec_once");
        server.close();
        assert_eq!(world.read("log").matches("over the quota").count(), 1);
    }
}

#[test]
fn a_collector_that_is_not_trusted_gets_nothing_and_the_failure_is_logged() {
    for transport in [Transport::Http, Transport::Grpc] {
        let (collector, other) = (
            Collector::start(transport, true),
            Collector::start(transport, true),
        );
        let mut world = exporting_to(&collector);
        let roots = other
            .env()
            .into_iter()
            .filter(|(name, _)| name == "OTEL_EXPORTER_OTLP_CERTIFICATE");
        world.env.extend(roots);
        world.set(
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("https://me:secret@{}?key=secret", collector.address()),
        );
        let server = world.server();
        until_logged(&world, "cannot export telemetry");
        server.close();
        assert!(collector.connections() > 0 && collector.spans().is_empty());
        assert!(!world.read("log").contains("secret"));
    }
}

#[test]
fn an_unknown_value_is_warned_of_and_export_goes_on() {
    for (name, value) in [
        ("OTEL_METRICS_EXPORTER", "prometheus"),
        ("OTEL_SDK_DISABLED", "0"),
        ("OTEL_TRACES_SAMPLER", "ALWAYS_ON"),
        ("OTEL_TRACES_SAMPLER", "sometimes"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "brotli"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999"),
    ] {
        let collector = Collector::start(Transport::Http, false);
        let mut world = exporting_to(&collector);
        world.set(name, value);
        start_up_spans(&world, &collector);
        assert_contains!(world.read("log"), name);
    }
}

#[test]
fn a_sampler_in_capitals_is_obeyed() {
    let collector = Collector::start(Transport::Http, false);
    let mut world = exporting_to(&collector);
    world.set("OTEL_TRACES_SAMPLER", "ALWAYS_OFF");
    let server = world.server();
    server.exec("true");
    server.close();
    assert_eq!(collector.connections(), 0);
    assert!(!world.read("log").contains("fallback"));
}

#[test]
fn grants_and_pauses_are_traced_and_their_audit_records_name_the_trace() {
    let collector = Collector::start(Transport::Http, false);
    let world = exporting_to(&collector);
    let server = world.asking_server();
    let call = server.begin(
        "exec_once",
        json!({ "command": "touch made", "profile": "ask" }),
    );
    server.answer(&server.question(), "remember");
    server.outcome(call).unwrap();
    for act in [["revoke", "--all"], ["pause", "--all"]] {
        assert_eq!(world.cli(&act).code, 0);
    }
    server.refused("denied", "exec_once", json!({ "command": "true" }));
    world.cli(&["resume", "--all"]);
    server.close();
    arrival(&collector, "paused");
    let traces = world.cli(&["audit", "--json"]).stdout;
    for act in ["grant", "revoke", "pause", "resume"] {
        assert_contains!(traces, named(&arrival(&collector, act), act).trace_id);
    }
}

#[test]
fn every_span_names_its_agent_client_and_project_and_a_commands_spans_its_id() {
    let collector = Collector::start(Transport::Http, false);
    let world = exporting_to(&collector);
    world.write("app/.git/HEAD", "ref: refs/heads/main\n");
    let project = world.home.join("app");
    let server = Server::spawn(world.command(BINARY).current_dir(&project));
    // The start-up has its span before the client has named itself.
    until_true("it has started up", || {
        world.state_file().with_extension("json.d").exists()
    });
    let server = server.initialized(json!({}));
    server.exec("touch made");
    arrival(&collector, "tools/call exec_once");
    server.close();

    let (spans, record) = (collector.spans(), &world.audit()[0]);
    named(&spans, "reconcile");
    for span in &spans {
        assert_has!(json!(span.attributes), "terminal.agent": "tests@app", "terminal.client": "tests", "terminal.project": project);
    }
    for name in ["tools/call exec_once", "policy verdict", "command"] {
        assert_has!(json!(named(&spans, name).attributes), "terminal.command.id": record["id"]);
    }
}

#[test]
fn an_answer_that_comes_after_its_call_has_a_span_in_that_calls_trace() {
    let collector = Collector::start(Transport::Http, false);
    let mut world = World::with("MAX_WAIT_S: 1");
    world.env.extend(collector.env());
    let server = world.asking_server();
    let call = json!({ "command": "touch made", "profile": "ask" });
    server.refused("confirm_pending", "exec_once", call);
    arrival(&collector, "tools/call exec_once");
    server.answer(&server.question(), "always");
    let is_answer = |span: &Span| json!(span.attributes)["confirm.decision"] == "always";
    let spans = collector.wait_for_spans(|spans| spans.iter().any(is_answer));
    let answer = spans.iter().find(|span| is_answer(span)).unwrap();
    let call = named(&spans, "tools/call exec_once");
    assert_eq!(answer.parent_span_id, call.span_id);
    assert_has!(json!(answer.attributes), "confirm.method": "elicitation", "terminal.command.id": world.audit()[0]["id"], "terminal.client": "tests");
    let late = until("the answer is on record", || {
        (world.audit().into_iter()).find(|record| record["tool"] == "late answer")
    });
    assert_has!(late, "trace_id": call.trace_id);
}
