//! An MCP client that drives one server.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::{Owned, TIME_LIMIT, Value, json, text, with};

/// Dropping it kills the server.
pub struct Server {
    pub process: Owned,
    stdin: RefCell<Option<ChildStdin>>,
    incoming: Receiver<String>,
    /// What has come, and was not asked for yet.
    inbox: RefCell<Vec<Value>>,
    last_id: Cell<u64>,
    pub greeting: Value,
    /// For each message that is expected.
    pub time_limit: Duration,
}

pub struct Session<'a> {
    pub server: &'a Server,
    pub id: String,
}

impl Server {
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = Owned::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let (stdin, stdout) = (process.0.stdin.take(), process.0.stdout.take().unwrap());
        let (sender, incoming) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            process,
            stdin: stdin.into(),
            incoming,
            inbox: RefCell::default(),
            last_id: 0.into(),
            greeting: Value::Null,
            time_limit: TIME_LIMIT,
        }
    }

    pub fn initialized(mut self, capabilities: Value) -> Self {
        let client = json!({ "name": "tests", "version": "1" });
        let parameters = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client });
        self.greeting = self.response(self.request("initialize", parameters))["result"].take();
        self.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        self
    }

    pub fn write(&self, line: impl ToString) {
        let line = line.to_string() + "\n";
        self.stdin
            .borrow_mut()
            .as_mut()
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }

    pub fn request(&self, method: &str, parameters: Value) -> u64 {
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        self.write(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": parameters }));
        id
    }

    /// Every line of the server's stdout has to be a protocol message.
    #[track_caller]
    pub fn expect(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        let (mut inbox, until) = (self.inbox.borrow_mut(), Instant::now() + self.time_limit);
        loop {
            if let Some(at) = inbox.iter().position(&wanted) {
                return inbox.remove(at);
            }
            let line = self
                .incoming
                .recv_timeout(until.saturating_duration_since(Instant::now()));
            let line = line
                .unwrap_or_else(|cause| panic!("no such message ({cause}) among {inbox:.2000?}"));
            inbox.push(serde_json::from_str(&line).unwrap());
        }
    }

    /// How many messages with this method have come and were not taken.
    pub fn unseen(&self, method: &str) -> usize {
        self.inbox
            .borrow()
            .iter()
            .filter(|message| message["method"] == method)
            .count()
    }

    /// Meanwhile each change to a protected file gets a no, which the result's note then tells of.
    #[track_caller]
    pub fn response(&self, id: u64) -> Value {
        let is_about_edit = |message: &Value| {
            let question = message["params"]["message"].as_str();
            message["method"] == "elicitation/create"
                && question.is_some_and(|it| it.starts_with("Change the protected "))
        };
        loop {
            let message = self
                .expect(|it| is_about_edit(it) || (it["id"] == id && it.get("method").is_none()));
            if !is_about_edit(&message) {
                return message;
            }
            self.answer(&message, "deny");
        }
    }

    pub fn begin(&self, tool: &str, arguments: Value) -> u64 {
        self.request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }

    /// The structured result, or the error's text.
    #[track_caller]
    pub fn outcome(&self, id: u64) -> Result<Value, String> {
        let mut response = self.response(id);
        let result = response
            .get_mut("result")
            .map(Value::take)
            .unwrap_or_else(|| panic!("{response}"));
        match result.get("structuredContent") {
            Some(value) if result["isError"] != true => Ok(value.clone()),
            _ => Err(text(&result["content"][0]["text"]).into()),
        }
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.outcome(self.begin(tool, arguments)).unwrap()
    }

    /// The text of an error, which must have this code.
    #[track_caller]
    pub fn failure(&self, id: u64, code: &str) -> String {
        let error = self.outcome(id).expect_err(code);
        assert!(
            error.starts_with(&format!("{code}: ")),
            "expected {code}, got {error}"
        );
        error
    }

    #[track_caller]
    pub fn refused(&self, code: &str, tool: &str, arguments: Value) -> String {
        self.failure(self.begin(tool, arguments), code)
    }

    pub fn cancel(&self, id: u64) {
        self.write(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
    }

    #[track_caller]
    pub fn question(&self) -> Value {
        self.expect(|message| message["method"] == "elicitation/create")
    }

    pub fn answer(&self, question: &Value, decision: &str) {
        let result = json!({ "action": "accept", "content": { "decision": decision } });
        self.write(json!({ "jsonrpc": "2.0", "id": question["id"], "result": result }));
    }

    /// Makes a call that has to ask one question. Returns that question's text, and the call's outcome.
    #[track_caller]
    pub fn answered(
        &self,
        tool: &str,
        arguments: Value,
        decision: &str,
    ) -> (String, Result<Value, String>) {
        let call = self.begin(tool, arguments);
        let question = self.expect(|message| {
            message["method"] == "elicitation/create"
                || (message["id"] == call && message.get("method").is_none())
        });
        assert!(
            question.get("method").is_some(),
            "nothing was asked: {question}"
        );
        self.answer(&question, decision);
        (
            text(&question["params"]["message"]).into(),
            self.outcome(call),
        )
    }

    /// The text of the question that a call has to ask, which is answered with no.
    #[track_caller]
    pub fn declined(&self, tool: &str, arguments: Value) -> String {
        let (question, outcome) = self.answered(tool, arguments, "deny");
        assert_contains!(outcome.unwrap_err(), "declined");
        question
    }

    #[track_caller]
    pub fn exec(&self, command: &str) -> Value {
        self.call("exec_once", json!({ "command": command }))
    }

    #[track_caller]
    pub fn start(&self, arguments: Value) -> Session<'_> {
        self.session(text(&self.call("start_session", arguments)["session_id"]))
    }

    pub fn session(&self, id: &str) -> Session<'_> {
        Session {
            server: self,
            id: id.into(),
        }
    }

    pub fn tools(&self) -> Vec<Value> {
        self.response(self.request("tools/list", json!({})))["result"]["tools"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn list(&self) -> Vec<Value> {
        self.call("list_sessions", json!({}))["sessions"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Closes its input, as a client does, and waits for it to exit.
    #[track_caller]
    pub fn close(mut self) -> ExitStatus {
        self.stdin.take();
        self.process.exit()
    }
}

impl Session<'_> {
    pub fn begin(&self, tool: &str, arguments: Value) -> u64 {
        self.server
            .begin(tool, with(json!({ "session_id": self.id }), arguments))
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.server.outcome(self.begin(tool, arguments)).unwrap()
    }

    #[track_caller]
    pub fn refused(&self, code: &str, tool: &str, arguments: Value) -> String {
        self.server.failure(self.begin(tool, arguments), code)
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> Value {
        self.run_with(command, json!({}))
    }

    #[track_caller]
    pub fn run_with(&self, command: &str, more: Value) -> Value {
        self.call(
            "run_command",
            with(json!({ "command": command, "wait_s": 30 }), more),
        )
    }

    /// Starts `command`, and returns once it has printed `sign`.
    #[track_caller]
    pub fn run_until(&self, command: &str, sign: &str) -> Value {
        let output = self.run_with(command, json!({ "wait_for": sign }));
        assert_has!(output, "matched": true);
        output
    }

    /// Types `data`, and waits for what comes of it.
    #[track_caller]
    pub fn send(&self, data: &str) -> Value {
        self.call("send_input", json!({ "data": data, "wait_s": 30 }))
    }

    #[track_caller]
    pub fn read(&self, arguments: Value) -> Value {
        self.call("read_output", arguments)
    }

    /// Waits until the log has a line that matches.
    #[track_caller]
    pub fn wait_for(&self, pattern: &str) {
        super::until_true(pattern, || {
            self.read(json!({ "cursor": 0, "wait_for": pattern, "wait_s": 5 }))["matched"] == true
        });
    }

    /// Waits until its status is this. That moves the cursor.
    #[track_caller]
    pub fn until_status(&self, status: &str) {
        super::until_true(status, || self.read(json!({}))["status"] == status);
    }

    /// All of the log from `cursor` on, page by page.
    #[track_caller]
    pub fn pages(&self, mut cursor: Value) -> String {
        let mut all = String::new();
        loop {
            let page = self.read(json!({ "cursor": cursor, "max_bytes": 500_000 }));
            all += text(&page["stdout"]);
            cursor = page["cursor"].clone();
            if page["more"] == false {
                return all;
            }
        }
    }

    #[track_caller]
    pub fn screen(&self) -> String {
        text(&self.call("read_screen", json!({}))["screen"]).into()
    }

    #[track_caller]
    pub fn screen_with(&self, part: &str) -> String {
        super::until(&format!("the screen has {part}"), || {
            Some(self.screen()).filter(|screen| screen.contains(part))
        })
    }
}
