//! What is wrong with a setting.

use std::fmt;

use serde::de::{Expected, Unexpected};

/// A wrong setting: its key, what is wrong, and the remedy.
///
/// ```
/// # use usher_sdk::ConfigError;
/// let error = ConfigError::new("order", "is empty; list the Plans in the order in which they run");
/// assert_eq!(error.to_string(), "`order` is empty; list the Plans in the order in which they run");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    key: String,
    problem: String,
}

impl ConfigError {
    /// `problem` goes on from the key as one sentence, and ends with the remedy.
    pub fn new(key: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { key: key.into(), problem: problem.into() }
    }

    /// The same error, seen from the map or list that holds the key.
    pub(super) fn within(mut self, outer: &str) -> Self {
        let dot = if self.key.is_empty() || self.key.starts_with('[') { "" } else { "." };
        self.key = format!("{outer}{dot}{}", self.key);
        self
    }

    /// The message, with a name for the value as a whole.
    pub(crate) fn about(&self, whole: &str) -> String {
        match self.key.as_str() {
            "" => format!("{whole} {}", self.problem),
            key => format!("`{key}` {}", self.problem),
        }
    }

    pub(super) fn expected(what: &str, found: &str) -> Self {
        Self::new("", format!("must be {what}, not {found}"))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.about("the config"))
    }
}

impl std::error::Error for ConfigError {}

impl serde::de::Error for ConfigError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new("", format!("is wrong: {message}"))
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        // Serde's own wording would bring the code that prints floats into every module.
        let found = match found {
            Unexpected::Bool(value) => value.to_string(),
            Unexpected::Unsigned(number) => number.to_string(),
            Unexpected::Signed(number) => number.to_string(),
            Unexpected::Float(_) => "a fraction".into(),
            Unexpected::Str(text) => format!("\"{text}\""),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "a map".into(),
            Unexpected::Unit => "empty".into(),
            _ => "that".into(),
        };
        match expected.to_string() {
            rust if rust.starts_with("a nonzero u") => Self::expected("1 or more", &found),
            expected => Self::expected(&expected, &found),
        }
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        // The nearest spelling may mean the opposite, as `defer` does for `deny`.
        Self::new("", format!("cannot be \"{found}\"; use one of: {}", known.join(", ")))
    }

    fn unknown_field(found: &str, known: &'static [&'static str]) -> Self {
        Self::new(found, format!("is not a setting; {}", remedy(found, known)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(key, "is missing; add it to the config")
    }
}

fn remedy(found: &str, known: &[&str]) -> String {
    let found = found.to_ascii_lowercase();
    let nearest =
        known.iter().map(|name| (distance(&found, &name.to_ascii_lowercase()), name)).min_by_key(|near| near.0);
    match nearest {
        Some((edits, name)) if edits <= found.len().max(name.len()).div_ceil(2) => format!("did you mean `{name}`?"),
        Some(_) => format!("the settings are: {}", known.join(", ")),
        None => "there are none, so remove it".into(),
    }
}

/// How many bytes must be put in, taken out or changed to turn one name into the other.
fn distance(from: &str, to: &str) -> usize {
    let mut row: Vec<_> = (0..to.len() + 1).collect();
    for a in from.bytes() {
        let mut diagonal = row[0];
        row[0] += 1;
        for (index, b) in to.bytes().enumerate() {
            let cheapest = (diagonal + usize::from(a != b)).min(row[index] + 1).min(row[index + 1] + 1);
            diagonal = std::mem::replace(&mut row[index + 1], cheapest);
        }
    }
    row[to.len()]
}

/// Text that is not the duration, time, version or other value that it should be. It says how to write one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(String);

impl ParseError {
    pub(crate) fn new(text: &str, expected: &str) -> Self {
        Self(format!("\"{text}\" is not {expected}"))
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseError {}
