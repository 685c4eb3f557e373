//! What one line from the client holds, and the answers to those that are no valid messages.

use rmcp::model::{ClientJsonRpcMessage, ErrorCode, RequestId};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::text::excerpt;

/// A parsed JSON value takes dozens of times the memory of its text, so values are counted before parsing.
const MAX_VALUES: usize = 16 * 1024;
const MAX_BATCH_MESSAGES: usize = 64;
const NOT_A_REQUEST: &str = r#"this is not a valid request. Send one object with "jsonrpc": "2.0", an id, a method and that method's params"#;

pub(super) enum Parsed {
    Message(Box<ClientJsonRpcMessage>),
    /// The answer to something that is no valid message.
    Refused(Value),
    /// A message that gets no answer.
    Nothing,
}

pub(super) enum Line {
    One(Parsed),
    Batch(Vec<Parsed>),
}

pub(super) fn parse(line: &[u8]) -> Line {
    let line = line
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(line)
        .trim_ascii();
    if line.len() > MAX_VALUES && count_values(line) > MAX_VALUES {
        return Line::One(Parsed::Refused(too_many_values(line)));
    }
    let batch = line
        .starts_with(b"[")
        .then(|| serde_json::from_slice::<Vec<&RawValue>>(line).ok());
    match batch.flatten() {
        Some(all) if (1..=MAX_BATCH_MESSAGES).contains(&all.len()) => Line::Batch(
            all.iter()
                .map(|one| parse_one(one.get().as_bytes()))
                .collect(),
        ),
        Some(_) => {
            let message =
                format!("a batch has 1 to {MAX_BATCH_MESSAGES} messages. Send it in parts");
            Line::One(Parsed::Refused(complaint(
                Value::Null,
                ErrorCode::INVALID_REQUEST,
                &message,
            )))
        }
        None => Line::One(parse_one(line)),
    }
}

fn parse_one(text: &[u8]) -> Parsed {
    if text.is_empty() {
        return Parsed::Nothing;
    }
    if let Ok(message) = serde_json::from_slice(text) {
        return Parsed::Message(message);
    }
    let value: Value = match serde_json::from_slice(text) {
        Ok(value) => value,
        Err(cause) => {
            let cause = excerpt(&cause.to_string());
            let message =
                format!("the line is not JSON ({cause}). Send one JSON-RPC message a line");
            return Parsed::Refused(complaint(
                id_near_an_end(text, text),
                ErrorCode::PARSE_ERROR,
                &message,
            ));
        }
    };
    let is_notification = value["method"].is_string() && value.get("id").is_none();
    if is_notification || value.get("result").or(value.get("error")).is_some() {
        return Parsed::Nothing;
    }
    Parsed::Refused(complaint(
        value["id"].clone(),
        ErrorCode::INVALID_REQUEST,
        NOT_A_REQUEST,
    ))
}

/// An upper bound on the number of values in the JSON text.
fn count_values(text: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut is_escaped) = (1, false, false);
    for byte in text {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' => count += usize::from(!is_in_string),
            _ => {}
        }
    }
    count
}

/// For a tool this is a result, as any other argument that is too large gives.
fn too_many_values(line: &[u8]) -> Value {
    #[derive(Deserialize)]
    struct Envelope {
        id: RequestId,
        method: String,
    }
    let message =
        "too_large: a list or object has far more than the limit of 1024 entries. Send it in parts";
    match serde_json::from_slice(line) {
        Ok(Envelope { id, method }) if method == "tools/call" => {
            let result =
                json!({ "content": [{ "type": "text", "text": message }], "isError": true });
            json!({ "jsonrpc": "2.0", "id": id, "result": result })
        }
        _ => complaint(
            id_near_an_end(line, line),
            ErrorCode::INVALID_REQUEST,
            message,
        ),
    }
}

/// For a line of which only the two ends were kept.
pub(super) fn overlong(start: &[u8], end: &[u8]) -> Value {
    let message = "too_large: the message is over the limit of 16 MiB. Send less at a time";
    complaint(
        id_near_an_end(start, end),
        ErrorCode::INVALID_REQUEST,
        message,
    )
}

/// Clients put the id before or after the parameters. Without it, they would wait for ever.
fn id_near_an_end(start: &[u8], end: &[u8]) -> Value {
    let find = |pattern: &str, text: &[u8]| {
        let found =
            regex::bytes::Regex::new(&pattern.replace("ID", r#""id"\s*:\s*(\d+|"[^"\\]*")"#))
                .ok()?
                .captures(text)?;
        serde_json::from_slice(&found[1]).ok()
    };
    find(r"^\s*\{[^{]*?ID", start)
        .or_else(|| find(r"ID[^}]*\}\s*$", end))
        .unwrap_or_default()
}

/// An id that is not known is left out, since MCP's schema has no null for it.
fn complaint(id: Value, code: ErrorCode, message: &str) -> Value {
    let mut answer = json!({ "jsonrpc": "2.0", "error": { "code": code, "message": message } });
    if id.is_string() || id.is_number() {
        answer["id"] = id;
    }
    answer
}
