//! One term of a label selector. The controller includes this file too, so the test kit agrees with it.

use std::fmt;

use super::label_syntax::{check_label_key, check_label_value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Operator {
    /// By its name in `matchExpressions`.
    pub fn named(name: &str) -> Result<Self, String> {
        let known =
            [Self::In, Self::NotIn, Self::Exists, Self::DoesNotExist].into_iter().find(|it| format!("{it:?}") == name);
        known.ok_or_else(|| format!("{name:?} is not an operator; use In, NotIn, Exists or DoesNotExist"))
    }
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, values: Vec<String>) -> Result<Self, String> {
        check_label_key(key)?;
        values.iter().try_for_each(|value| check_label_value(value))?;
        match (operator, values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => {
                Err(format!("{operator:?} on {key} has no values; list at least one"))
            }
            (Operator::Exists | Operator::DoesNotExist, false) => {
                Err(format!("{operator:?} on {key} takes no values; remove them, or use In or NotIn"))
            }
            _ => Ok(Self { key: key.to_owned(), operator, values }),
        }
    }

    /// Reads kubectl's syntax: `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, with commas between.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        if text.trim().is_empty() {
            return Ok(Vec::new());
        }
        let mut in_brackets = false;
        let terms = text.split(|c| {
            in_brackets = c == '(' || (in_brackets && c != ')');
            c == ',' && !in_brackets
        });
        terms.map(|term| Self::parse(term.trim())).collect()
    }

    fn parse(term: &str) -> Result<Self, String> {
        let malformed =
            || format!("{term:?} is not a requirement; write a=b, a!=b, a in (b,c), a notin (b,c), a or !a");
        if let Some((head, list)) = term.split_once('(') {
            let list = list.strip_suffix(')').ok_or_else(malformed)?;
            let values = list.split(',').map(|value| value.trim().to_owned()).collect();
            return match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, "in"] => Self::new(key, Operator::In, values),
                [key, "notin"] => Self::new(key, Operator::NotIn, values),
                _ => Err(malformed()),
            };
        }
        for (sign, operator) in [("!=", Operator::NotIn), ("==", Operator::In), ("=", Operator::In)] {
            if let Some((key, value)) = term.split_once(sign) {
                return Self::new(key.trim(), operator, vec![value.trim().to_owned()]);
            }
        }
        match term.strip_prefix('!') {
            Some(key) => Self::new(key.trim(), Operator::DoesNotExist, Vec::new()),
            None => Self::new(term, Operator::Exists, Vec::new()),
        }
        .map_err(|_| malformed())
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|each| each == value));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match (self.operator, &self.values[..]) {
            (Operator::In, [value]) => write!(f, "{key}={value}"),
            (Operator::NotIn, [value]) => write!(f, "{key}!={value}"),
            (Operator::In, values) => write!(f, "{key} in ({})", values.join(",")),
            (Operator::NotIn, values) => write!(f, "{key} notin ({})", values.join(",")),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
        }
    }
}
