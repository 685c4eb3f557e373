//! The tools' JSON schemas, derived from their types and then made plain: several clients reject
//! formats, references, and null among the types of an argument.

use std::sync::{Arc, LazyLock};

use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::tools::TOOLS;
use crate::tools::tool::{Effect, Entry};

/// The input schemas, in the order of [`TOOLS`].
pub(super) static INPUTS: LazyLock<Vec<Arc<JsonObject>>> = LazyLock::new(|| {
    let input = |tool: &Entry| derive(tool.arguments, Side::Input);
    TOOLS.iter().map(input).collect()
});

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Input,
    Output,
}

pub(super) fn describe_all() -> Vec<model::Tool> {
    let describe = |(tool, input): (&Entry, &Arc<JsonObject>)| {
        let annotations = ToolAnnotations::new()
            .read_only(tool.effect == Effect::Reads)
            .destructive(tool.effect == Effect::Runs)
            .open_world(matches!(tool.effect, Effect::Connects | Effect::Runs));
        model::Tool::new(tool.name, tool.description, Arc::clone(input))
            .with_raw_output_schema(derive(tool.result, Side::Output))
            .with_annotations(annotations)
    };
    TOOLS.iter().zip(&*INPUTS).map(describe).collect()
}

fn derive(schema: fn(&mut SchemaGenerator) -> Schema, side: Side) -> Arc<JsonObject> {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let settings = if side == Side::Input {
        settings.for_deserialize()
    } else {
        settings.for_serialize()
    };
    let mut plain = plain(
        schema(&mut settings.into_generator()).as_value(),
        side,
        true,
    );
    plain.entry("properties").or_insert(json!({}));
    plain.shift_remove("description");
    plain.into()
}

/// What is not required is left out rather than null, unless its field is marked `nullable`.
fn plain(schema: &Value, side: Side, is_required: bool) -> JsonObject {
    let kind = match &schema["type"] {
        Value::Array(kinds) if !is_required && schema["nullable"] != true => &kinds[0],
        kind => kind,
    };
    let mut out = JsonObject::from_iter([("type".into(), kind.clone())]);
    let required = schema["required"].as_array();
    if let Some(properties) = schema["properties"].as_object() {
        let property = |(name, schema): (&String, _)| {
            let is_required = required.is_some_and(|names| names.contains(&json!(name)));
            (name.clone(), Value::from(plain(schema, side, is_required)))
        };
        out.insert(
            "properties".into(),
            properties.iter().map(property).collect(),
        );
    }
    out.extend(required.map(|names| ("required".into(), json!(names))));
    for key in ["items", "additionalProperties"] {
        out.extend(
            schema
                .get(key)
                .map(|inner| (key.into(), plain(inner, side, true).into())),
        );
    }
    let description = schema.get("description").filter(|_| side == Side::Input);
    out.extend(description.map(|text| ("description".into(), text.clone())));
    out
}
