//! Typed reading of environment variables, with errors that name the variable and the fix.

use std::ops::RangeInclusive;

/// Never quotes the value: endpoints and headers may hold credentials.
#[derive(Debug, thiserror::Error)]
#[error("{name} {problem}")]
pub(super) struct BadVariable {
    pub(super) name: String,
    pub(super) problem: String,
}

/// A source of variables: the process's, or a table in tests.
pub(super) struct Variables<'a>(pub(super) &'a dyn Fn(&str) -> Option<String>);

/// A variable that is set. As the specification asks, an empty one counts as unset.
pub(super) struct Variable {
    name: String,
    pub(super) value: String,
}

impl Variables<'_> {
    pub(super) const PROCESS: Variables<'static> =
        Variables(&|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()));

    pub(super) fn get(&self, name: &str) -> Option<Variable> {
        let value = self.0(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Variable {
            name: name.to_owned(),
            value,
        })
    }
}

impl Variable {
    pub(super) fn bad(&self, problem: impl Into<String>) -> BadVariable {
        BadVariable {
            name: self.name.clone(),
            problem: problem.into(),
        }
    }

    pub(super) fn one_of(&self, choices: &[&'static str]) -> Result<&'static str, BadVariable> {
        choices
            .iter()
            .copied()
            .find(|choice| self.value.eq_ignore_ascii_case(choice))
            .ok_or_else(|| self.bad(format!("must be one of: {}", choices.join(", "))))
    }

    pub(super) fn is_true(&self) -> Result<bool, BadVariable> {
        Ok(self.one_of(&["true", "false"])? == "true")
    }

    pub(super) fn number(
        &self,
        range: RangeInclusive<u64>,
        unit: &str,
    ) -> Result<u64, BadVariable> {
        let number = self.value.parse().ok().filter(|n| range.contains(n));
        number.ok_or_else(|| {
            let (least, most) = range.into_inner();
            self.bad(format!(
                "must be a whole number of {unit} from {least} to {most}"
            ))
        })
    }

    /// The entries of a `key=value,key=value` list, with the values percent-decoded.
    pub(super) fn pairs(&self) -> Result<Vec<(String, String)>, BadVariable> {
        self.value
            .split(',')
            .filter(|entry| !entry.trim().is_empty())
            .map(|entry| {
                let (key, value) = entry.split_once('=')?;
                let value = percent_encoding::percent_decode_str(value.trim());
                let pair = (key.trim().to_owned(), value.decode_utf8().ok()?.into());
                (!pair.0.is_empty()).then_some(pair)
            })
            .collect::<Option<_>>()
            .ok_or_else(|| self.bad("must look like key=value,key=value (write a comma as %2C)"))
    }
}
