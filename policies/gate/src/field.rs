//! Tests on the fields of an item.

use std::cmp::Ordering;
use std::fmt;

use usher_sdk::prelude::*;
use usher_sdk::serde_json::{Map, Value};

use crate::path::{Path, text};

type Comparison = fn(Ordering) -> bool;

/// Each as it is written, and as a reason words it.
const COMPARISONS: [(&str, &str, Comparison); 4] = [
    ("below", "below", Ordering::is_lt),
    ("above", "above", Ordering::is_gt),
    ("atMost", "at most", Ordering::is_le),
    ("atLeast", "at least", Ordering::is_ge),
];

/// Fields, each with a value, a list of values, or a map of `not`, `below`, `above`, `atMost`, `atLeast`, `exists`
/// and `sameAs`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", try_from = "Map<String, Value>")]
#[schemars(with = "Map<String, Value>")]
pub struct Tests(pub Vec<Test>);

pub struct Test {
    pub field: Path,
    wanted: Wanted,
}

enum Wanted {
    OneOf(Vec<Value>),
    NoneOf(Vec<Value>),
    Compared { words: &'static str, holds: Comparison, bound: Value },
    Exists(bool),
    SameAs(Path),
}

/// What a test found in one item.
pub struct Seen {
    pub value: Option<Value>,
    pub passes: bool,
}

impl TryFrom<Map<String, Value>> for Tests {
    type Error = String;

    fn try_from(fields: Map<String, Value>) -> Result<Self, String> {
        let mut tests = Vec::new();
        for (field, written) in fields {
            let field = Path::try_from(field)?;
            let all: Result<Vec<_>, _> = match written {
                Value::Object(words) if !words.is_empty() => words.into_iter().map(Wanted::named).collect(),
                plain => values(plain).map(|values| vec![Wanted::OneOf(values)]),
            };
            let all = all.map_err(|problem| format!("for {field}, {problem}"))?;
            tests.extend(all.into_iter().map(|wanted| Test { field: field.clone(), wanted }));
        }
        Ok(Self(tests))
    }
}

impl Tests {
    /// Every field that they look at.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().flat_map(|test| {
            let other = if let Wanted::SameAs(other) = &test.wanted { Some(other) } else { None };
            [&test.field].into_iter().chain(other)
        })
    }
}

fn values(written: Value) -> Result<Vec<Value>, String> {
    let values = if let Value::Array(values) = written { values } else { vec![written] };
    let plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
    if values.is_empty() || !values.iter().all(plain) {
        return Err("give a value, or a list of values".into());
    }
    Ok(values)
}

impl Wanted {
    fn named((word, operand): (String, Value)) -> Result<Self, String> {
        if let Some((_, words, holds)) = COMPARISONS.into_iter().find(|(name, ..)| *name == word) {
            number(&operand).ok_or_else(|| format!("{word} takes a number"))?;
            return Ok(Self::Compared { words, holds, bound: operand });
        }
        match word.as_str() {
            "not" => values(operand).map(Self::NoneOf),
            "exists" => operand.as_bool().map(Self::Exists).ok_or_else(|| "exists takes true or false".into()),
            "sameAs" => text(&operand).try_into().map(Self::SameAs),
            _ => Err(format!("`{word}` is not a test; use not, below, above, atMost, atLeast, exists or sameAs")),
        }
    }
}

impl Test {
    /// A field that is missing passes no test but `exists: false`.
    pub fn on(&self, read: &Read) -> Result<Vec<Seen>, Wait> {
        let others = if let Wanted::SameAs(other) = &self.wanted { other.column(read)? } else { Vec::new() };
        let seen = |(index, value): (usize, Option<Value>)| {
            let passes = match (&self.wanted, &value) {
                (Wanted::Exists(wanted), value) => value.is_some() == *wanted,
                (_, None) => false,
                (Wanted::OneOf(values), Some(value)) => values.iter().any(|wanted| same(value, wanted)),
                (Wanted::NoneOf(values), Some(value)) => !values.iter().any(|wanted| same(value, wanted)),
                (Wanted::Compared { holds, bound, .. }, Some(value)) => compare(value, bound).is_some_and(holds),
                (Wanted::SameAs(_), Some(value)) => others[index].as_ref().is_some_and(|other| same(value, other)),
            };
            Seen { value, passes }
        };
        Ok(self.field.column(read)?.into_iter().enumerate().map(seen).collect())
    }

    pub fn needs_its_field(&self) -> bool {
        !matches!(self.wanted, Wanted::Exists(_))
    }

    /// Says why a value fails, as in `has status.robustness degraded, not healthy`.
    pub fn complaint(&self, value: Option<&Value>) -> String {
        match value {
            None => format!("has no {}", self.field),
            Some(value) => format!("has {} {}{}", self.field, text(value), self.wanted),
        }
    }
}

/// What was wanted instead, where that is not plain.
impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(values) => write!(f, ", not {}", values.iter().map(text).collect::<Vec<_>>().join(" or ")),
            Self::Compared { words, bound, .. } => write!(f, ", not {words} {}", text(bound)),
            Self::SameAs(other) => write!(f, ", not the same as {other}"),
            Self::NoneOf(_) | Self::Exists(_) => Ok(()),
        }
    }
}

/// YAML reads `True` as a boolean and `1` as a number, where Kubernetes and Prometheus may have text.
fn same(one: &Value, other: &Value) -> bool {
    if one.is_boolean() || other.is_boolean() {
        text(one).eq_ignore_ascii_case(&text(other))
    } else if one.is_number() || other.is_number() {
        compare(one, other) == Some(Ordering::Equal)
    } else {
        one == other
    }
}

fn compare(one: &Value, other: &Value) -> Option<Ordering> {
    number(one)?.partial_cmp(&number(other)?)
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| usher_sdk::serde_json::from_str::<Value>(value.as_str()?).ok()?.as_f64())
}
