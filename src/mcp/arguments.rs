//! Lenient arguments: models and clients send numbers, lists and objects as strings.

use rmcp::model::JsonObject;
use serde_json::Value;

use crate::error::{Code, Error, Result};
use crate::secrets::first_mask;
use crate::text::excerpt;

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_LIST_ENTRIES: usize = 1024;
/// The only arguments that do not end up in a C string.
const MAY_HOLD_NUL: [&str; 2] = ["data", "stdin"];

/// What these hold reaches a program.
const INPUTS: [&str; 4] = ["command", "data", "stdin", "env"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    String,
    Number,
    Integer,
    Boolean,
    Strings,
    StringMap,
}

impl Type {
    fn of(property: &Value) -> Self {
        match property["type"].as_str() {
            Some("number") => Self::Number,
            Some("integer") => Self::Integer,
            Some("boolean") => Self::Boolean,
            Some("array") => Self::Strings,
            Some("object") => Self::StringMap,
            _ => Self::String,
        }
    }
}

fn invalid(message: String) -> Error {
    Code::InvalidArgument.because(message)
}

/// Makes `given` fit the input schema of `tool`, or names what does not.
pub(super) fn decode(tool: &str, schema: &JsonObject, given: JsonObject) -> Result<Value> {
    let (properties, mut decoded) = (&schema["properties"], JsonObject::new());
    for (name, value) in given {
        let property = properties.get(&name).ok_or_else(|| {
            let valid = properties
                .as_object()
                .into_iter()
                .flat_map(JsonObject::keys);
            let valid = valid.cloned().reduce(|all, name| all + ", " + &name);
            invalid(format!(
                "{tool} has no argument `{}`. It takes: {}",
                excerpt(&name),
                valid.unwrap_or("none".into())
            ))
        })?;
        if !value.is_null() && value != "" {
            let value = convert(&name, Type::of(property), value)?;
            decoded.insert(name, value);
        }
    }
    let required = schema
        .get("required")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    match required
        .filter_map(Value::as_str)
        .find(|name| !decoded.contains_key(*name))
    {
        Some(missing) => Err(invalid(format!(
            "`{missing}` is missing or empty. {tool} needs it"
        ))),
        None => Ok(decoded.into()),
    }
}

fn convert(name: &str, kind: Type, value: Value) -> Result<Value> {
    if text_bytes(&value) > MAX_TEXT_BYTES {
        return Err(Code::TooLarge.because(format!(
            "`{name}` is over the limit of 1 MiB. Send it in parts"
        )));
    }
    let converted = coerce(kind, value).map_err(|value| {
        let wanted = match kind {
            Type::String => "a string",
            Type::Number => "a number of 0 or more",
            Type::Integer => "a whole number of 0 or more",
            Type::Boolean => "true or false",
            Type::Strings => "a list of strings",
            Type::StringMap => "an object of strings",
        };
        invalid(format!(
            "`{name}` is {}. Give {wanted}",
            excerpt(&value.to_string())
        ))
    })?;
    let entries = converted
        .as_array()
        .map(Vec::len)
        .or(converted.as_object().map(JsonObject::len));
    if entries > Some(MAX_LIST_ENTRIES) {
        return Err(Code::TooLarge.because(format!(
            "`{name}` is over the limit of {MAX_LIST_ENTRIES} entries. Send it in parts"
        )));
    }
    if !MAY_HOLD_NUL.contains(&name) && holds_nul(&converted) {
        return Err(invalid(format!(
            "`{name}` has a NUL character, which no shell can take. Remove it"
        )));
    }
    match mask_in(&converted).filter(|_| INPUTS.contains(&name)) {
        Some(mask) => Err(invalid(format!(
            "`{name}` holds {}, which only stands for a secret and could overwrite it, so nothing was done. Let the program read the secret itself (`set -a; . ./.env`), and change a file's other lines without rewriting that one",
            excerpt(mask)
        ))),
        None => Ok(converted),
    }
}

fn mask_in(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => first_mask(text),
        Value::Object(map) => map.values().find_map(mask_in),
        _ => None,
    }
}

pub(super) fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(map) => map
            .iter()
            .map(|(key, item)| key.len() + text_bytes(item))
            .sum(),
        _ => 0,
    }
}

fn holds_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Object(map) => map.values().any(holds_nul),
        _ => false,
    }
}

/// The error is the part that does not fit.
fn coerce(kind: Type, value: Value) -> Result<Value, Value> {
    let number = || {
        value
            .as_f64()
            .or_else(|| value.as_str()?.trim().parse().ok())
            .filter(|n: &f64| n.is_finite() && *n >= 0.0)
    };
    match (kind, &value) {
        (Type::String, Value::String(_)) | (Type::Boolean, Value::Bool(_)) => Ok(value),
        (Type::String, Value::Number(_) | Value::Bool(_)) => Ok(value.to_string().into()),
        (Type::Number, _) => number().map(Value::from).ok_or(value),
        (Type::Integer, _) => number()
            .filter(|n| n.fract() == 0.0)
            .map(|n| Value::from(n as u64))
            .ok_or(value),
        (Type::Boolean, _) => match &*value
            .as_str()
            .map_or_else(|| value.to_string(), |text| text.trim().to_lowercase())
        {
            "true" | "yes" | "1" => Ok(true.into()),
            "false" | "no" | "0" => Ok(false.into()),
            _ => Err(value),
        },
        (Type::Strings | Type::StringMap, Value::String(text)) => {
            match serde_json::from_str(text) {
                Ok(inner @ (Value::Array(_) | Value::Object(_))) => coerce(kind, inner),
                _ if kind == Type::Strings => Ok(vec![value].into()),
                _ => Err(value),
            }
        }
        (Type::Strings, Value::Array(items)) => items
            .iter()
            .map(|item| coerce(Type::String, item.clone()))
            .collect(),
        (Type::StringMap, Value::Object(map)) => {
            let entries = map
                .iter()
                .map(|(key, item)| Ok((key.clone(), coerce(Type::String, item.clone())?)));
            entries.collect::<Result<JsonObject, _>>().map(Value::from)
        }
        _ => Err(value),
    }
}
