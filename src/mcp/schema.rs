//! JSON schemas for the tools. An input property has one plain type, which every client accepts.

use std::sync::Arc;

use rmcp::model::{self, JsonObject, ToolAnnotations};
use serde_json::{Value, json};

use super::tools::{Effect, Parameter, Tool, Type};

const LISTING: &str = "session_id kind name wezterm_pane_id backend host cwd profile confined status command exit_code created_at last_used_at";

pub(super) fn describe(tool: &Tool) -> model::Tool {
    let properties = tool
        .parameters
        .iter()
        .map(|parameter| (parameter.name, property(parameter), parameter.is_required));
    let annotations = ToolAnnotations::new()
        .read_only(tool.effect == Effect::Reads)
        .destructive(tool.effect == Effect::Runs)
        .open_world(tool.effect == Effect::Runs);
    model::Tool::new(tool.name, tool.description, object(properties))
        .with_raw_output_schema(Arc::new(fields(&tool.result.join(" "))))
        .with_annotations(annotations)
}

fn object<'a>(properties: impl Iterator<Item = (&'a str, Value, bool)>) -> JsonObject {
    let (mut all, mut required) = (JsonObject::new(), Vec::new());
    for (name, schema, is_required) in properties {
        all.insert(name.into(), schema);
        required.extend(is_required.then_some(name));
    }
    let mut schema = JsonObject::from_iter([
        ("type".into(), json!("object")),
        ("properties".into(), all.into()),
    ]);
    if !required.is_empty() {
        schema.insert("required".into(), json!(required));
    }
    schema
}

fn property(parameter: &Parameter) -> Value {
    let mut schema = match parameter.kind {
        Type::String => json!({ "type": "string" }),
        Type::Number => json!({ "type": "number" }),
        Type::Integer => json!({ "type": "integer" }),
        Type::Boolean => json!({ "type": "boolean" }),
        Type::Strings => json!({ "type": "array", "items": { "type": "string" } }),
        Type::StringMap => {
            json!({ "type": "object", "additionalProperties": { "type": "string" } })
        }
    };
    schema["description"] = parameter.description.into();
    schema
}

/// From names with spaces between. One that ends in `?` may be absent, as may all after a lone `?`.
fn fields(names: &str) -> JsonObject {
    let (usual, occasional) = names.split_once(" ? ").unwrap_or((names, ""));
    let usual = usual
        .split_whitespace()
        .map(|name| (name, !name.ends_with('?')));
    let all = usual.chain(occasional.split_whitespace().map(|name| (name, false)));
    object(all.map(|(name, is_required)| {
        let name = name.trim_end_matches('?');
        (
            name.split(':').next().unwrap_or(name),
            field(name),
            is_required,
        )
    }))
}

/// A field has the same type in every result, but for a `:variant`.
fn field(name: &str) -> Value {
    let list = |names| json!({ "type": "array", "items": fields(names) });
    match name {
        "sessions" => list(LISTING),
        "sessions:woken" => list("session_id status exit_code matched"),
        "panes" => list("wezterm_pane_id title cwd"),
        "ok" | "more" | "matched" | "confined" => json!({ "type": "boolean" }),
        "exit_code" | "wezterm_pane_id" => json!({ "type": ["integer", "null"] }),
        "name" | "host" | "cwd" | "command" => json!({ "type": ["string", "null"] }),
        "timeout_in_s" => json!({ "type": "number" }),
        "rows" | "cols" => json!({ "type": "integer" }),
        _ if name.ends_with("_bytes") || name.contains("cursor") => json!({ "type": "integer" }),
        _ => json!({ "type": "string" }),
    }
}
