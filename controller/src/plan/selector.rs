//! Label selectors, from a Plan's fields or from text.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::Invalid;
use super::names::{check_label_key, check_label_value};

/// A checked label selector. The default one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    operator: Operator,
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn new(selector: &LabelSelector) -> Result<Self, Invalid> {
        let mut requirements = Vec::new();
        for (key, value) in selector.match_labels.iter().flatten() {
            let requirement = Requirement::new(key, Operator::In, vec![value.clone()]);
            requirements.push(requirement.map_err(|message| Invalid::new("matchLabels", message))?);
        }
        for (index, expression) in selector.match_expressions.iter().flatten().enumerate() {
            let path = format!("matchExpressions[{index}]");
            let operator = match expression.operator.as_str() {
                "In" => Operator::In,
                "NotIn" => Operator::NotIn,
                "Exists" => Operator::Exists,
                "DoesNotExist" => Operator::DoesNotExist,
                other => {
                    let message = format!("{other:?} is not an operator; use In, NotIn, Exists or DoesNotExist");
                    return Err(Invalid::new(format!("{path}.operator"), message));
                }
            };
            let values = expression.values.clone().unwrap_or_default();
            let requirement = Requirement::new(&expression.key, operator, values);
            requirements.push(requirement.map_err(|message| Invalid::new(path, message))?);
        }
        Ok(Self { requirements })
    }

    /// Reads kubectl's syntax: `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, with commas between.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_brackets = false;
        let requirements = text
            .split(|c| {
                in_brackets = c == '(' || (in_brackets && c != ')');
                c == ',' && !in_brackets
            })
            .map(|term| Requirement::parse(term.trim()))
            .collect::<Result<_, _>>()
            .map_err(|message| Invalid::new("", message))?;
        Ok(Self { requirements })
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|each| each.accepts(label(&each.key)))
    }

    /// The first requirement that the labels fail, in words.
    pub fn mismatch<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
        let failed = self.requirements.iter().find(|each| !each.accepts(label(&each.key)))?;
        let key = &failed.key;
        Some(match label(key) {
            Some(value) => format!("it has the label {key}={value}, and the selector asks for {failed}"),
            None => format!("it has no label {key}, and the selector asks for {failed}"),
        })
    }

    /// The keys of the labels on which a match depends.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.requirements.iter().map(|each| each.key.as_str())
    }
}

impl Requirement {
    fn new(key: &str, operator: Operator, values: Vec<String>) -> Result<Self, String> {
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

    fn accepts(&self, value: Option<&str>) -> bool {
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

/// The syntax that [`Selector::parse`] and the API server read.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<_> = self.requirements.iter().map(Requirement::to_string).collect();
        f.write_str(&terms.join(","))
    }
}
