//! Reads a mapping's fields, with errors that name the field and the remedy.

use serde_json::{Map, Value};

pub(crate) struct Fields<'a> {
    map: &'a Map<String, Value>,
    /// Where the mapping is, such as `reads[0]`. Empty at the top.
    path: String,
}

impl<'a> Fields<'a> {
    pub fn of(value: &'a Value, path: impl Into<String>) -> Result<Self, String> {
        let path = path.into();
        match value {
            Value::Object(map) => Ok(Self { map, path }),
            _ if path.is_empty() => {
                Err(format!("it is {}; write keys and values, such as `stock: settle`", kind(value)))
            }
            _ => Err(format!("{path} is {}; write keys and values", kind(value))),
        }
    }

    pub fn only(&self, known: &[&str]) -> Result<(), String> {
        match self.map.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(format!("unknown key {:?}; {}", self.path_of(key), suggest(key, known))),
            None => Ok(()),
        }
    }

    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// A key with no value counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.map.get(key).filter(|value| !value.is_null())
    }

    /// Also a key with no value.
    pub fn written(&self, key: &str) -> Option<&'a Value> {
        self.map.get(key)
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, String> {
        self.get(key).map(|value| text(value, &self.path_of(key))).transpose()
    }

    pub fn required(&self, key: &str) -> Result<String, String> {
        let text = self.text(key)?.filter(|text| !text.trim().is_empty());
        text.ok_or_else(|| format!("{} is missing", self.path_of(key)))
    }

    /// A boolean field, which is false if absent.
    pub fn switch(&self, key: &str) -> Result<bool, String> {
        let Some(value) = self.get(key) else { return Ok(false) };
        value.as_bool().ok_or_else(|| format!("{} is {}; write true or false", self.path_of(key), kind(value)))
    }

    /// One value stands for a list of one.
    pub fn list(&self, key: &str) -> Option<&'a [Value]> {
        self.get(key).map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
    }

    pub fn texts(&self, key: &str) -> Result<Option<Vec<String>>, String> {
        let each = |(at, value)| text(value, &format!("{}[{at}]", self.path_of(key)));
        self.list(key).map(|list| list.iter().enumerate().map(each).collect()).transpose()
    }
}

fn text(value: &Value, path: &str) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        // Ask for quotes: YAML has already turned an unquoted 1.30 into 1.3.
        Value::Number(_) | Value::Bool(_) => Err(format!("{path} is {}; put it in quotes", kind(value))),
        _ => Err(format!("{path} is {}; write text", kind(value))),
    }
}

pub(super) fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "empty",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    }
}

/// The known word that was probably meant.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain =
        |word: &str| word.chars().filter(char::is_ascii_alphanumeric).take(64).collect::<String>().to_lowercase();
    let word = plain(word);
    let distances = known.into_iter().map(|known| (strsim::damerau_levenshtein(&word, &plain(known)), known));
    distances.filter(|(distance, known)| *distance <= known.len().div_ceil(3)).min().map(|(_, known)| known)
}

pub(crate) fn suggest(word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("use one of {}", known.join(", ")),
    }
}
