//! A result's text block: as complete as its structured content, and readable as it is.

use std::fmt::Write;

use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::Value;

use crate::error::Result;
use crate::text::inert;

/// Shown as they are, above the other fields.
const BODIES: [&str; 4] = ["stdout", "screen", "diff", "stderr"];

pub(super) fn result(outcome: Result<Value>) -> CallToolResult {
    match outcome {
        Ok(value) => {
            let mut result = CallToolResult::success(vec![ContentBlock::text(
                value.as_object().map(text).unwrap_or_default(),
            )]);
            result.structured_content = Some(value);
            result
        }
        Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
    }
}

fn text(fields: &JsonObject) -> String {
    let mut out = bodies(fields);
    for (name, rows) in fields
        .iter()
        .filter_map(|(name, value)| Some((name, value.as_array()?)))
        .filter(|(name, rows)| !rows.is_empty() || *name != "highlights")
    {
        let _ = writeln!(out, "{name}: {}", rows.len());
        for row in rows.iter().filter_map(Value::as_object) {
            let _ = write!(out, "- {}\n{}", summary(row), bodies(row));
        }
    }
    let summary = summary(fields);
    if !summary.is_empty() {
        let _ = write!(out, "[{summary}]");
    }
    out
}

fn bodies(fields: &JsonObject) -> String {
    let shown = BODIES.into_iter().filter_map(|name| {
        let body = fields.get(name)?.as_str().filter(|body| !body.is_empty())?;
        let heading = if name == "stderr" { "[stderr]\n" } else { "" };
        let end = if body.ends_with('\n') { "" } else { "\n" };
        Some(format!("{heading}{body}{end}"))
    });
    shown.collect()
}

/// Null fields, and byte counts that are zero, are left out.
fn summary(fields: &JsonObject) -> String {
    let shown = fields.iter().filter_map(|(name, value)| match value {
        Value::Array(paths) if name == "paths" => {
            Some(format!("{name}: {}", Value::from(paths.clone())))
        }
        Value::Null | Value::Array(_) => None,
        _ if BODIES.contains(&name.as_str()) || (name.ends_with("_bytes") && *value == 0) => None,
        Value::String(text) => Some(format!("{name}: {}", inert(text))),
        _ => Some(format!("{name}: {value}")),
    });
    shown.collect::<Vec<_>>().join(", ")
}
