//! Changing a settings file's text, and leaving the rest of it as it is, comments too.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike};

use super::cut;

const BOM: &str = "\u{feff}";

#[derive(Debug, thiserror::Error)]
pub(super) enum DocumentError {
    #[error("it is not valid JSON: {0}")]
    Json(#[from] jsonc_parser::errors::ParseError),
    #[error("it is not valid TOML: {0}")]
    Toml(#[from] toml_edit::TomlError),
    #[error("`{0}` in it is not of the kind that the client expects")]
    Shape(String),
    #[error("`{0}` is in it twice, and the client reads only one of them")]
    Repeated(String),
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

    /// The value's text, as it stands in the file.
    pub(super) fn source(&self, path: &[&str]) -> Option<String> {
        match &self.tree {
            Tree::Json(root) => Some(json_value(root, path)?.to_string()),
            Tree::Toml(root) => {
                let value = toml_item(root.as_item(), path)?.as_value()?;
                Some(value.clone().decorated("", "").to_string())
            }
        }
    }

    /// Whether it is a table or list that holds nothing, not even a comment.
    pub(super) fn is_empty_at(&self, path: &[&str]) -> bool {
        let source = match path {
            [] => Some(self.text().replace(BOM, "")),
            _ => self.source(path),
        };
        match source.map(|text| text.replace(char::is_whitespace, "")) {
            Some(bare) => ["", "{}", "[]"].contains(&&*bare),
            None => self.get(path).as_object().is_some_and(|all| all.is_empty()),
        }
    }

    pub(super) fn copy(&self) -> Result<Self> {
        Self::parse(&self.text(), self.is_toml())
    }

    fn is_toml(&self) -> bool {
        matches!(self.tree, Tree::Toml(_))
    }

    /// JSON lets a key stand twice. A change would then go to the first, and clients read the last.
    fn require_unique(&self, path: &[&str]) -> Result<()> {
        let Tree::Json(root) = &self.tree else {
            return Ok(());
        };
        for (depth, key) in path.iter().enumerate() {
            let object = json_value(root, &path[..depth]).and_then(|it| it.as_object());
            let properties = object.into_iter().flat_map(|it| it.properties());
            let names = properties.filter_map(|it| it.name()?.decoded_value().ok());
            if names.filter(|name| name == key).count() > 1 {
                return Err(DocumentError::Repeated((*key).into()));
            }
        }
        Ok(())
    }

    /// `text` has no byte order mark.
    fn replace_text(&mut self, text: &str) -> Result<()> {
        self.tree = Self::parse(text, self.is_toml())?.tree;
        Ok(())
    }

    /// Null removes it.
    pub(super) fn set(&mut self, parents: &[&str], key: &str, value: Value) -> Result<()> {
        if self.get(parents)[key] == value {
            return Ok(());
        }
        self.require_unique(&[parents, &[key]].concat())?;
        if value.is_null() {
            return self.remove(&[parents, &[key]].concat());
        }
        match &mut self.tree {
            Tree::Json(root) => json_set(root, parents, key, to_json(value)),
            Tree::Toml(root) => {
                let value = to_toml(&value).ok_or_else(|| DocumentError::Shape(key.into()))?;
                toml_set(root, parents, key, value)
            }
        }
    }

    /// Sets it unless the person has.
    pub(super) fn set_default(&mut self, parents: &[&str], key: &str, value: Value) -> Result<()> {
        match self.get(parents).get(key) {
            Some(_) => Ok(()),
            None => self.set(parents, key, value),
        }
    }

    /// Sets it to what [`Self::source`] gave.
    pub(super) fn restore(&mut self, path: &[&str], source: &str) -> Result<()> {
        self.require_unique(path)?;
        let Some((key, parents)) = path.split_last() else {
            return Ok(());
        };
        match &mut self.tree {
            Tree::Json(root) => {
                // A number is the one kind of value that is written as it is given.
                json_set(root, parents, key, CstInputValue::Number(source.into()))?;
                let text = root.to_string();
                self.replace_text(&text)
            }
            Tree::Toml(root) => toml_set(root, parents, key, source.parse()?),
        }
    }

    pub(super) fn remove(&mut self, path: &[&str]) -> Result<()> {
        self.require_unique(path)?;
        let Some((key, parents)) = path.split_last() else {
            return Ok(());
        };
        let text = match &mut self.tree {
            Tree::Json(root) => match json_value(root, path).and_then(|value| value.parent()) {
                Some(property) => cut::json_without(root, property.into()),
                None => return Ok(()),
            },
            Tree::Toml(root) => {
                let parsed = toml_edit::Document::parse(root.to_string())?;
                let parent = toml_item(parsed.as_item(), parents);
                match parent.and_then(|parent| Some((parent.is_table(), parent.get(key)?))) {
                    Some((true, item)) => cut::toml_without(parsed.raw(), item),
                    Some((false, _)) => {
                        toml_table(root, parents)?.remove(key);
                        return Ok(());
                    }
                    None => return Ok(()),
                }
            }
        };
        self.replace_text(&text)
    }

    /// Adds to a list those of `elements` that it lacks.
    pub(super) fn include(
        &mut self,
        parents: &[&str],
        key: &str,
        elements: impl IntoIterator<Item: Into<Value>>,
    ) -> Result<()> {
        self.require_unique(&[parents, &[key]].concat())?;
        let old = self.get(parents)[key].clone();
        let wrong = || DocumentError::Shape(key.into());
        let is_missing = |new: &Value| old.as_array().is_none_or(|all| !all.contains(new));
        for element in elements.into_iter().map(Into::into).filter(is_missing) {
            match &mut self.tree {
                Tree::Json(root) => {
                    let list = json_object(root, parents)?.array_value_or_create(key);
                    list.ok_or_else(wrong)?.append(to_json(element));
                }
                Tree::Toml(root) => {
                    let list = toml_table(root, parents)?.entry(key);
                    match to_toml(&element).ok_or_else(wrong)? {
                        toml_edit::Value::InlineTable(table) => {
                            let list = list.or_insert(ArrayOfTables::new().into());
                            let list = list.as_array_of_tables_mut().ok_or_else(wrong)?;
                            list.push(table.into_table());
                        }
                        value => {
                            let list = list.or_insert(toml_edit::Array::new().into());
                            list.as_array_mut().ok_or_else(wrong)?.push(value);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes `element` out of a list, once.
    pub(super) fn exclude(&mut self, path: &[&str], element: &Value) -> Result<()> {
        self.require_unique(path)?;
        let list = self.get(path);
        let found = (list.as_array()).and_then(|all| all.iter().position(|own| own == element));
        let (Some(at), Some((key, parents))) = (found, path.split_last()) else {
            return Ok(());
        };
        let wrong = || DocumentError::Shape((*key).into());
        let text = match &mut self.tree {
            Tree::Json(root) => {
                let list = json_value(root, path).and_then(|list| list.as_array());
                let node = list.and_then(|list| list.elements().into_iter().nth(at));
                cut::json_without(root, node.ok_or_else(wrong)?)
            }
            Tree::Toml(root) => {
                let list = toml_table(root, parents)?.get_mut(key);
                if let Some(list) = list.and_then(Item::as_array_mut) {
                    list.remove(at);
                    return Ok(());
                }
                let parsed = toml_edit::Document::parse(root.to_string())?;
                let list = toml_item(parsed.as_item(), path).and_then(Item::as_array_of_tables);
                let table = list.and_then(|list| list.get(at)).ok_or_else(wrong)?;
                cut::toml_without_table(parsed.raw(), table)
            }
        };
        self.replace_text(&text)
    }
}

fn json_value(root: &CstRootNode, path: &[&str]) -> Option<CstNode> {
    let inner = |node: CstNode, key: &&str| node.as_object()?.get(key)?.value();
    path.iter().try_fold(root.value()?, inner)
}

fn json_set(root: &CstRootNode, parents: &[&str], key: &str, value: CstInputValue) -> Result<()> {
    let object = json_object(root, parents)?;
    match object.get(key) {
        Some(old) => old.set_value(value),
        None => drop(object.append(key, value)),
    }
    Ok(())
}

fn toml_item<'a>(root: &'a Item, path: &[&str]) -> Option<&'a Item> {
    path.iter().try_fold(root, |item, key| item.get(key))
}

fn toml_set(
    root: &mut DocumentMut,
    parents: &[&str],
    key: &str,
    mut new: toml_edit::Value,
) -> Result<()> {
    let table = toml_table(root, parents)?;
    match table.get_mut(key) {
        Some(Item::Value(old)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        Some(Item::Table(_) | Item::ArrayOfTables(_)) => {
            return Err(DocumentError::Shape(key.into()));
        }
        _ => drop(table.insert(key, new.into())),
    }
    Ok(())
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

fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64()?.into(),
        Value::String(text) => text.into(),
        Value::Array(all) => all.iter().filter_map(to_toml).collect(),
        Value::Object(all) => {
            let pairs = all
                .iter()
                .filter_map(|(key, inner)| Some((key, to_toml(inner)?)));
            pairs.collect()
        }
    })
}

fn from_toml(item: &Item) -> Value {
    use toml_edit::Value as Toml;
    let table = |table: &dyn TableLike| -> Value {
        let pairs = table.iter().map(|(key, inner)| (key, from_toml(inner)));
        pairs.collect()
    };
    match item {
        Item::None => Value::Null,
        Item::Table(inner) => table(inner),
        Item::ArrayOfTables(all) => all.iter().map(|inner| table(inner)).collect(),
        Item::Value(Toml::InlineTable(inner)) => table(inner),
        Item::Value(Toml::Array(all)) => all
            .iter()
            .map(|it| from_toml(&Item::Value(it.clone())))
            .collect(),
        Item::Value(Toml::String(text)) => text.value().as_str().into(),
        Item::Value(Toml::Boolean(flag)) => (*flag.value()).into(),
        Item::Value(Toml::Integer(number)) => (*number.value()).into(),
        Item::Value(Toml::Float(number)) => (*number.value()).into(),
        Item::Value(Toml::Datetime(time)) => time.value().to_string().into(),
    }
}
