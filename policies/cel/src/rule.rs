//! An expression that must be true, and what the status says while it is not.

use std::cell::OnceCell;

use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;

use crate::expression::Expression;
use crate::variables::Subject;

/// A rule or a list of rules. Each is an expression, or a map of `expression` and `message`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", try_from = "Value")]
#[schemars(with = "Value")]
pub struct Rules(pub Vec<Rule>);

pub struct Rule {
    pub expression: Expression,
    pub gives_back: bool,
    message: Option<String>,
    wait: OnceCell<Wait>,
}

impl TryFrom<Value> for Rules {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let rules = if let Value::Array(rules) = written { rules } else { vec![written] };
        rules.iter().map(Rule::read).collect::<Result<_, _>>().map(Self)
    }
}

impl Rule {
    fn read(written: &Value) -> Result<Self, String> {
        let mut keys = written.as_object().into_iter().flatten();
        if let Some((key, _)) = keys.find(|(key, _)| !["expression", "message", "giveBack"].contains(&key.as_str())) {
            return Err(format!("`{key}` is not a setting; a rule has `expression`, `message` and `giveBack`"));
        }
        let text = written.as_str().or(written["expression"].as_str()).ok_or("write each expression in quotes")?;
        let message = written["message"].as_str().map(Into::into);
        let gives_back =
            written.get("giveBack").map_or(Some(false), Value::as_bool).ok_or("`giveBack` is true or false")?;
        Ok(Self { expression: text.to_owned().try_into()?, gives_back, message, wait: OnceCell::new() })
    }

    pub fn is_false(&self, subject: &Subject<'_>) -> bool {
        matches!(self.expression.evaluate(subject), Ok(cel::Value::Bool(false)))
    }

    pub fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let expression = &self.expression;
        let wait = || {
            let reason = self.message.clone().unwrap_or_else(|| format!("`{expression}` is false"));
            Wait::new(reason).awaits_fact(expression.to_string())
        };
        match expression.evaluate(subject)? {
            cel::Value::Bool(true) => Ok(()),
            cel::Value::Bool(false) => Err(self.wait.get_or_init(wait).clone()),
            _ => Err(Wait::new(format!("`{expression}` is neither true nor false")).awaits_person("mend the rule")),
        }
    }
}
