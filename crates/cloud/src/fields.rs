//! Takes a providerSpec's objects apart field by field, so that what is left over can be refused.

use boatswain_api::text::one_line;
use serde_json::Value;

use crate::{CloudError, ErrorClass};

/// The error for a field. `problem` continues the sentence, and ends with the fix.
pub(crate) fn invalid(path: &str, problem: &str) -> CloudError {
    CloudError::new(ErrorClass::Invalid, format!("providerSpec.value.{path} {problem}"))
}

/// The fields of one object that have not been taken yet. Names match in any case. A field that is null or
/// empty counts as absent.
pub(crate) struct Fields<'a> {
    /// Empty, or with a final dot.
    path: String,
    rest: Vec<(&'a String, &'a Value)>,
}

impl<'a> Fields<'a> {
    pub(crate) fn root(spec: &'a Value) -> Self {
        Self { path: String::new(), rest: spec.as_object().into_iter().flatten().collect() }
    }

    pub(crate) fn invalid(&self, name: &str, problem: &str) -> CloudError {
        invalid(format!("{}{name}", self.path).trim_end_matches('.'), problem)
    }

    /// Whether the field is there at all, even as `{}`.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.rest.iter().any(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null())
    }

    pub(crate) fn take(&mut self, name: &str) -> Result<Option<&'a Value>, CloudError> {
        let spellings = self.rest.extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name));
        let values: Vec<&Value> =
            spellings.map(|(_, value)| value).filter(|value| !is_empty(value)).collect();
        if values.iter().any(|value| Some(value) != values.first()) {
            return Err(self.invalid(name, "is given twice, in different case; keep one"));
        }
        Ok(values.first().copied())
    }

    pub(crate) fn text(&mut self, name: &str) -> Result<Option<&'a str>, CloudError> {
        let text = |value: &'a Value| value.as_str().map(str::trim);
        self.typed(name, text, "is not a string; put it in quotes")
    }

    pub(crate) fn required_text(&mut self, name: &str) -> Result<&'a str, CloudError> {
        self.text(name)?.ok_or_else(|| self.invalid(name, "is missing; add it"))
    }

    pub(crate) fn texts(&mut self, name: &str) -> Result<Vec<String>, CloudError> {
        let texts = |value: &Value| {
            value.as_array()?.iter().map(|item| Some(item.as_str()?.trim().to_owned())).collect()
        };
        Ok(self.typed(name, texts, "is not a list of strings; put each value in quotes")?.unwrap_or_default())
    }

    pub(crate) fn flag(&mut self, name: &str) -> Result<Option<bool>, CloudError> {
        self.typed(name, Value::as_bool, "is not true or false; write one of these, without quotes")
    }

    /// Zero is the placeholder for a number.
    pub(crate) fn number(&mut self, name: &str) -> Result<Option<u64>, CloudError> {
        let number =
            self.typed(name, Value::as_u64, "is not a whole number from 0 up; write one, without quotes")?;
        Ok(number.filter(|number| *number > 0))
    }

    /// What the field's word stands for among `choices`.
    pub(crate) fn choice<T: Copy>(
        &mut self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, CloudError> {
        let Some(word) = self.text(name)? else { return Ok(None) };
        let chosen = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(word));
        chosen.map(|(_, meaning)| Some(*meaning)).ok_or_else(|| {
            let words: Vec<&str> = choices.iter().map(|(choice, _)| *choice).collect();
            self.invalid(name, &format!("is \"{}\"; use one of {}", one_line(word, 40), words.join(", ")))
        })
    }

    /// An absent object has no fields.
    pub(crate) fn object(&mut self, name: &str) -> Result<Self, CloudError> {
        let value = self.take(name)?;
        self.child(name, value.unwrap_or(&Value::Null))
    }

    /// The objects of a list, but for the empty ones.
    pub(crate) fn objects(&mut self, name: &str) -> Result<Vec<Self>, CloudError> {
        let items = self.typed(name, Value::as_array, "is not a list; begin each entry with a dash")?;
        let items = items.into_iter().flatten().enumerate().filter(|(_, item)| !is_empty(item));
        items.map(|(position, item)| self.child(&format!("{name}[{position}]"), item)).collect()
    }

    /// Every field that is left, as a name and a string.
    pub(crate) fn entries(self) -> Result<Vec<(&'a str, &'a str)>, CloudError> {
        let entry = |&(name, value): &(&'a String, &'a Value)| match value {
            Value::Null => Ok((name.as_str(), "")),
            Value::String(text) => Ok((name.as_str(), text.trim())),
            _ => Err(self.invalid(&one_line(name, 60), "is not a string; put it in quotes")),
        };
        self.rest.iter().map(entry).collect()
    }

    /// Like [`object`](Self::object), for a map in which an empty value counts.
    pub(crate) fn map(&mut self, name: &str) -> Result<Self, CloudError> {
        let value = self.rest.extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name)).last();
        self.child(name, value.map_or(&Value::Null, |(_, value)| value))
    }

    /// Refuses any field that is set and was not taken.
    pub(crate) fn finish(self) -> Result<(), CloudError> {
        match self.rest.iter().find(|(_, value)| !is_empty(value)) {
            Some((name, _)) => Err(self.invalid(
                &one_line(name, 60),
                "is not a field that boatswain can honour; check its spelling and place, or remove it",
            )),
            None => Ok(()),
        }
    }

    fn child(&self, name: &str, value: &'a Value) -> Result<Self, CloudError> {
        if !value.is_object() && !value.is_null() {
            return Err(self.invalid(name, "is not an object; give it named fields"));
        }
        Ok(Self { path: format!("{}{name}.", self.path), ..Self::root(value) })
    }

    fn typed<T>(
        &mut self,
        name: &str,
        read: impl Fn(&'a Value) -> Option<T>,
        problem: &str,
    ) -> Result<Option<T>, CloudError> {
        self.take(name)?.map(|value| read(value).ok_or_else(|| self.invalid(name, problem))).transpose()
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_empty),
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
