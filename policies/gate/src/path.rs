//! The way to a field, such as `status.conditions[type=Ready].status`.

use std::fmt;

use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;

/// Keys joined by dots. Square brackets hold a key that has dots, a position, or `key=value` to pick from a list.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", try_from = "String")]
#[schemars(with = "String")]
pub struct Path {
    text: String,
    parts: Vec<Part>,
}

#[derive(Clone)]
enum Part {
    Key(String),
    Pick { key: String, value: String },
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse(&text) {
            Some(parts) => Ok(Self { text, parts }),
            None => Err(format!("\"{text}\" is not a field such as status.conditions[type=Ready].status")),
        }
    }
}

fn parse(text: &str) -> Option<Vec<Part>> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while !rest.is_empty() || parts.is_empty() {
        let (word, after) = match rest.strip_prefix('[') {
            Some(inside) => inside.split_once(']')?,
            None => {
                let key = rest.strip_prefix('.').or(parts.is_empty().then_some(rest))?;
                key.split_at(key.find(['.', '[']).unwrap_or(key.len()))
            }
        };
        let plain = |word: &str| Some(word.trim_matches([' ', '"', '\'']).to_owned()).filter(|word| !word.is_empty());
        parts.push(match word.split_once('=') {
            Some((key, value)) if rest.starts_with('[') && !key.contains(['?', '!']) && !value.contains('=') => {
                Part::Pick { key: plain(key)?, value: plain(value)? }
            }
            Some(_) => return None,
            None => Part::Key(plain(word)?),
        });
        rest = after;
    }
    Some(parts)
}

impl Path {
    /// As a read's `fields` has it: as far as the first position or pick. None if that leaves nothing.
    pub fn to_keep(&self) -> Option<String> {
        let written = |part: &Part| match part {
            Part::Key(key) if key.parse::<usize>().is_ok() || key.contains(['*', '=', ',', ']']) => None,
            Part::Key(key) if key.contains(['.', '[']) => Some(format!("[{key}]")),
            Part::Key(key) => Some(format!(".{key}")),
            Part::Pick { .. } => None,
        };
        let path: String = self.parts.iter().map_while(written).collect();
        (!path.is_empty()).then(|| path.trim_start_matches('.').into())
    }

    /// The field of every item. The controller follows the path as far as the first pick.
    pub fn column(&self, read: &Read) -> Result<Vec<Option<Value>>, Wait> {
        let keys =
            self.parts.iter().map_while(|part| if let Part::Key(key) = part { Some(key.as_str()) } else { None });
        let keys: Vec<_> = keys.collect();
        let follow =
            |start: Value| self.parts[keys.len()..].iter().try_fold(&start, |value, part| part.of(value)).cloned();
        let column = read.column::<Value>(&keys)?.into_iter();
        Ok(column.map(|start| follow(start?).filter(|value| !value.is_null())).collect())
    }
}

impl Part {
    fn of<'a>(&self, outer: &'a Value) -> Option<&'a Value> {
        match (self, outer) {
            (Self::Key(position), Value::Array(list)) => list.get(position.parse::<usize>().ok()?),
            (Self::Key(key), _) => outer.get(key),
            (Self::Pick { key, value }, _) => outer.as_array()?.iter().find(|item| text(&item[key]) == *value),
        }
    }
}

/// A value as a person would write it.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
