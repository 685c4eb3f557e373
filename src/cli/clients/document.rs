//! Changing a settings file's text, and leaving the rest of it as it is, comments too.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

const BOM: &str = "\u{feff}";

#[derive(Debug, thiserror::Error)]
pub(super) enum DocumentError {
    #[error("it is not valid JSON: {0}")]
    Json(#[from] jsonc_parser::errors::ParseError),
    #[error("it is not valid TOML: {0}")]
    Toml(#[from] toml_edit::TomlError),
    #[error("`{0}` in it is not of the kind that the client expects")]
    Shape(String),
}

type Result<T> = std::result::Result<T, DocumentError>;

enum Tree {
    Json(CstRootNode),
    Toml(DocumentMut),
}

pub(super) struct Document {
    tree: Tree,
    has_bom: bool,
    has_crlf: bool,
}

impl Document {
    pub(super) fn parse(text: &str, is_toml: bool) -> Result<Self> {
        let bare = text.strip_prefix(BOM).unwrap_or(text);
        // Clients take comments and trailing commas, but a missing comma is a mistake.
        let options = ParseOptions {
            allow_missing_commas: false,
            allow_loose_object_property_names: false,
            ..ParseOptions::default()
        };
        Ok(Self {
            tree: match is_toml {
                true => Tree::Toml(bare.parse()?),
                false => Tree::Json(CstRootNode::parse(bare, &options)?),
            },
            has_bom: bare.len() < text.len(),
            has_crlf: text.contains("\r\n"),
        })
    }

    pub(super) fn text(&self) -> String {
        let text = match &self.tree {
            Tree::Json(root) => root.to_string(),
            Tree::Toml(root) if self.has_crlf => {
                root.to_string().replace("\r\n", "\n").replace('\n', "\r\n")
            }
            Tree::Toml(root) => root.to_string(),
        };
        if self.has_bom {
            format!("{BOM}{text}")
        } else {
            text
        }
    }

    /// Null if it is not there.
    pub(super) fn get(&self, path: &[&str]) -> Value {
        let root = match &self.tree {
            Tree::Json(root) => root.to_serde_value().unwrap_or_default(),
            Tree::Toml(root) => from_toml(root.as_item()),
        };
        path.iter().fold(&root, |value, key| &value[key]).clone()
    }

    /// Null removes it.
    pub(super) fn set(&mut self, parents: &[&str], key: &str, value: Value) -> Result<()> {
        if self.get(parents)[key] == value {
            return Ok(());
        }
        match &mut self.tree {
            Tree::Json(root) => {
                let object = json_object(root, parents)?;
                match object.get(key) {
                    Some(old) if value.is_null() => old.remove(),
                    Some(old) => old.set_value(to_json(value)),
                    None => drop(object.append(key, to_json(value))),
                }
            }
            Tree::Toml(root) => {
                let table = toml_table(root, parents)?;
                match (table.get_mut(key), to_toml(&value)) {
                    (_, None) => drop(table.remove(key)),
                    (Some(Item::Value(old)), Some(mut new)) => {
                        *new.decor_mut() = old.decor().clone();
                        *old = new;
                    }
                    (_, Some(new)) => drop(table.insert(key, new.into())),
                }
            }
        }
        Ok(())
    }

    /// Adds to a list those of `names` that it lacks.
    pub(super) fn include(&mut self, parents: &[&str], key: &str, names: &[&str]) -> Result<()> {
        let (old, wrong) = (self.get(parents)[key].take(), || {
            DocumentError::Shape(key.into())
        });
        let is_missing = |name: &&str| {
            old.as_array()
                .is_none_or(|all| all.iter().all(|own| own != name))
        };
        for name in names.iter().copied().filter(is_missing) {
            match &mut self.tree {
                Tree::Json(root) => {
                    let list = json_object(root, parents)?.array_value_or_create(key);
                    list.ok_or_else(wrong)?.append(name.into());
                }
                Tree::Toml(root) => {
                    let list = toml_table(root, parents)?
                        .entry(key)
                        .or_insert(toml_edit::Array::new().into());
                    list.as_array_mut().ok_or_else(wrong)?.push(name);
                }
            }
        }
        Ok(())
    }
}

fn json_object(root: &CstRootNode, path: &[&str]) -> Result<CstObject> {
    let top = root.object_value_or_create();
    let top = top.ok_or_else(|| DocumentError::Shape("the top level".into()))?;
    path.iter().try_fold(top, |object, key| {
        let inner = object.object_value_or_create(key);
        inner.ok_or_else(|| DocumentError::Shape((*key).into()))
    })
}

fn toml_table<'a>(root: &'a mut DocumentMut, path: &[&str]) -> Result<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = root.as_table_mut();
    for key in path {
        if !table.contains_key(key) {
            let mut new = Table::new();
            new.set_implicit(true);
            table.insert(key, new.into());
        }
        let inner = table.get_mut(key).and_then(Item::as_table_like_mut);
        table = inner.ok_or_else(|| DocumentError::Shape((*key).into()))?;
    }
    Ok(table)
}

fn to_json(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(all) => CstInputValue::Array(all.into_iter().map(to_json).collect()),
        Value::Object(all) => CstInputValue::Object(
            all.into_iter()
                .map(|(key, inner)| (key, to_json(inner)))
                .collect(),
        ),
    }
}

/// Entries in TOML have only strings and lists of them.
fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Array(all) => Some(all.iter().filter_map(to_toml).collect()),
        _ => value.as_str().map(Into::into),
    }
}

fn from_toml(item: &Item) -> Value {
    match (item.as_table_like(), item.as_array()) {
        (Some(table), _) => table
            .iter()
            .map(|(key, inner)| (key, from_toml(inner)))
            .collect(),
        (_, Some(list)) => list.iter().map(toml_edit::Value::as_str).collect(),
        _ => item.as_str().into(),
    }
}
