//! Label selectors, which outside tests the controller matches.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::requirement::{Operator, Requirement};

const MAX_BYTES: usize = 4 << 10;

#[derive(Debug, Default)]
pub(super) struct Selector(Vec<Requirement>);

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("the selector is longer than {} KiB", MAX_BYTES >> 10));
        }
        Requirement::parse_all(text).map(Self)
    }

    /// From `matchLabels` and `matchExpressions`.
    pub fn from_fields(fields: &Value) -> Result<Self, String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let labels = fields["matchLabels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| Requirement::new(key, Operator::In, vec![text(value)]));
        let expressions = fields["matchExpressions"].as_array().into_iter().flatten().map(|term| {
            let values = term["values"].as_array().into_iter().flatten().map(text).collect();
            Requirement::new(&text(&term["key"]), Operator::named(&text(&term["operator"]))?, values)
        });
        labels.chain(expressions).collect::<Result<_, _>>().map(Self)
    }

    pub fn to_fields(&self) -> Value {
        let expression = |Requirement { key, operator, values }: &Requirement| match values.is_empty() {
            true => json!({"key": key, "operator": format!("{operator:?}")}),
            false => json!({"key": key, "operator": format!("{operator:?}"), "values": values}),
        };
        if self.0.is_empty() {
            json!({})
        } else {
            json!({"matchExpressions": Vec::from_iter(self.0.iter().map(expression))})
        }
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|term| term.accepts(labels.get(&term.key).map(String::as_str)))
    }
}
