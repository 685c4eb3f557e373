//! Lenient arguments: models and clients send numbers, lists and objects as strings.

use std::collections::BTreeMap;
use std::time::Duration;

use rmcp::model::JsonObject;
use serde_json::Value;

use super::tools::{Parameter, Tool, Type};
use crate::error::{Code, Error, Result};
use crate::output::Pattern;
use crate::text::{excerpt, misleads};

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_LIST_ENTRIES: usize = 1024;
const MAX_NAME_CHARS: usize = 64;
/// Longer times are the same as never, and would overflow.
const MAX_SECONDS: f64 = 1e9;
/// The only arguments that do not end up in a C string.
const MAY_HOLD_NUL: [&str; 2] = ["data", "stdin"];

/// Every value has its parameter's type, and every required one is there.
pub(super) struct Arguments(JsonObject);

fn invalid(message: String) -> Error {
    Code::InvalidArgument.because(message)
}

impl Arguments {
    pub(super) fn decode(tool: &Tool, given: JsonObject) -> Result<Self> {
        let mut decoded = JsonObject::new();
        for (name, value) in given {
            let parameter = tool
                .parameters
                .iter()
                .find(|parameter| parameter.name == name)
                .ok_or_else(|| {
                    let valid: Vec<_> = tool
                        .parameters
                        .iter()
                        .map(|parameter| parameter.name)
                        .collect();
                    let valid = if valid.is_empty() {
                        "none".into()
                    } else {
                        valid.join(", ")
                    };
                    invalid(format!(
                        "{} has no argument `{}`. It takes: {valid}",
                        tool.name,
                        excerpt(&name)
                    ))
                })?;
            if !value.is_null() && value != "" {
                decoded.insert(name, convert(parameter, value)?);
            }
        }
        match tool
            .parameters
            .iter()
            .find(|parameter| parameter.is_required && !decoded.contains_key(parameter.name))
        {
            Some(missing) => Err(invalid(format!(
                "`{}` is missing or empty. {} needs it",
                missing.name, tool.name
            ))),
            None => Ok(Self(decoded)),
        }
    }

    pub(super) fn text(&mut self, name: &str) -> Option<String> {
        match self.0.remove(name) {
            Some(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    pub(super) fn required(&mut self, name: &str) -> String {
        self.text(name).unwrap_or_default()
    }

    pub(super) fn integer(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.as_u64()
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value == true)
    }

    pub(super) fn seconds(&self, name: &str) -> Option<Duration> {
        self.0
            .get(name)?
            .as_f64()
            .map(|seconds| Duration::from_secs_f64(seconds.min(MAX_SECONDS)))
    }

    pub(super) fn list(&mut self, name: &str) -> Vec<String> {
        self.0
            .remove(name)
            .and_then(|value| serde_json::from_value(value).ok())
            .unwrap_or_default()
    }

    pub(super) fn pattern(&mut self, name: &str) -> Result<Option<Pattern>> {
        let compiled = self.text(name).map(|text| Pattern::new(&text)).transpose();
        compiled.map_err(|cause| {
            let cause = cause.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            invalid(format!("`{name}` is not a usable regular expression: {cause}. Put a backslash before ( [ . * + ? to match them as text"))
        })
    }

    /// The names go into shell text on remote hosts, so they have to be identifiers.
    pub(super) fn variables(&mut self, name: &str) -> Result<BTreeMap<String, String>> {
        let all: BTreeMap<String, String> = self
            .0
            .remove(name)
            .and_then(|value| serde_json::from_value(value).ok())
            .unwrap_or_default();
        let is_identifier = |key: &str| {
            key.starts_with(|c: char| !c.is_ascii_digit())
                && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match all.keys().find(|key| !is_identifier(key)) {
            Some(key) => Err(invalid(format!(
                "`{name}` has the name `{}`. Use letters, digits and `_`, not starting with a digit",
                excerpt(key)
            ))),
            None => Ok(all),
        }
    }

    pub(super) fn session_name(&mut self, name: &str) -> Result<Option<String>> {
        match self.text(name) {
            Some(text) if text.chars().count() > MAX_NAME_CHARS || text.contains(misleads) => {
                Err(invalid(format!(
                    "`{name}` may have up to {MAX_NAME_CHARS} printable characters. Give a shorter, plain one"
                )))
            }
            text => Ok(text),
        }
    }
}

fn convert(parameter: &Parameter, value: Value) -> Result<Value> {
    let name = parameter.name;
    let texts = |value: &Value| -> Vec<usize> {
        let inner = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|map| map.values()));
        std::iter::once(value)
            .chain(inner)
            .filter_map(Value::as_str)
            .map(str::len)
            .collect()
    };
    if texts(&value).iter().sum::<usize>() > MAX_TEXT_BYTES {
        return Err(Code::TooLarge.because(format!(
            "`{name}` is over the limit of 1 MiB. Send it in parts"
        )));
    }
    let converted = coerce(parameter.kind, value).map_err(|value| {
        let wanted = match parameter.kind {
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
    if texts(&converted).len() > MAX_LIST_ENTRIES {
        return Err(Code::TooLarge.because(format!(
            "`{name}` is over the limit of {MAX_LIST_ENTRIES} entries. Send it in parts"
        )));
    }
    if !MAY_HOLD_NUL.contains(&name) && holds_nul(&converted) {
        return Err(invalid(format!(
            "`{name}` has a NUL character, which no shell can take. Remove it"
        )));
    }
    Ok(converted)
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
