//! Confined commands that ask the person while they run.

use super::workspace::inside;
use super::{Server, Value, json, text, with};

/// Runs a command that has to ask exactly these questions, each given by a part of it and its answer.
#[track_caller]
pub fn asking(server: &Server, command: &str, questions: &[(&str, &str)]) -> Value {
    let (call, mut left) = (
        server.begin("exec_once", with(inside(command), json!({ "wait_s": 80 }))),
        questions.iter(),
    );
    loop {
        let message = server.expect(|message| {
            message["method"] == "elicitation/create"
                || (message["id"] == call && message.get("method").is_none())
        });
        if message.get("method").is_none() {
            assert_eq!(left.next(), None, "{command}: {message}");
            return message["result"]["structuredContent"].clone();
        }
        let (part, decision) = left
            .next()
            .unwrap_or_else(|| panic!("{command}: {message}"));
        assert_contains!(text(&message["params"]["message"]), *part);
        server.answer(&message, decision);
    }
}

/// What it prints, as it has to succeed.
#[track_caller]
pub fn works(server: &Server, command: &str, questions: &[(&str, &str)]) -> String {
    let result = asking(server, command, questions);
    assert!(
        result["exit_code"] == 0 && result.get("note").is_none(),
        "{command}: {result}"
    );
    text(&result["stdout"]).into()
}

#[track_caller]
pub fn fails(server: &Server, command: &str, questions: &[(&str, &str)]) -> Value {
    let result = asking(server, command, questions);
    assert_ne!(result["exit_code"], 0, "{command}: {result}");
    result
}
