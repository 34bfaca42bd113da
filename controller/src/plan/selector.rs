//! Label selectors, from a Plan's fields or from text.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::Invalid;
use super::requirement::{Operator, Requirement};

/// A checked label selector. The default one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    requirements: Vec<Requirement>,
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
            let operator = Operator::named(&expression.operator)
                .map_err(|message| Invalid::new(format!("{path}.operator"), message))?;
            let values = expression.values.clone().unwrap_or_default();
            let requirement = Requirement::new(&expression.key, operator, values);
            requirements.push(requirement.map_err(|message| Invalid::new(path, message))?);
        }
        Ok(Self { requirements })
    }

    /// Reads kubectl's syntax: `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, with commas between.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(Self { requirements: Requirement::parse_all(text).map_err(|message| Invalid::new("", message))? })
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

/// The syntax that [`Selector::parse`] and the API server read.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<_> = self.requirements.iter().map(Requirement::to_string).collect();
        f.write_str(&terms.join(","))
    }
}
