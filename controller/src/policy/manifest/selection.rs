//! Which Plans a policy governs.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

use super::fields::Fields;
use crate::facts::Pairs;
use crate::plan::Selector;

/// A Plan has to meet all three parts. The default selects every Plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Names or globs. Empty for every Plan.
    pub plans: Vec<String>,
    pub except_plans: Vec<String>,
    pub selector: Option<Selector>,
}

impl Selection {
    /// A deleted Plan has no labels, and any label selector is taken to match it.
    pub fn selects(&self, plan: &str, labels: Option<&Pairs>) -> bool {
        let any = |globs: &[String]| globs.iter().any(|glob| matches(glob.as_bytes(), plan.as_bytes()));
        let labelled = |(selector, labels): (&Selector, &Pairs)| selector.matches(|key| labels.get(key));
        (self.plans.is_empty() || any(&self.plans))
            && !any(&self.except_plans)
            && self.selector.as_ref().zip(labels).is_none_or(labelled)
    }

    /// An unreadable part matches every Plan, so that a broken policy holds all that it may have been meant for.
    pub(crate) fn read(fields: &Fields<'_>, faults: &mut Vec<String>) -> Self {
        let plans = globs(fields, "plans").and_then(|plans| match plans {
            Some(plans) if plans.is_empty() => Err("plans is empty; name some, or remove it to select all".into()),
            plans => Ok(plans),
        });
        let selector = fields.get("planSelector").map(selector).transpose();
        Self {
            plans: super::or_default(plans, faults).unwrap_or_default(),
            except_plans: super::or_default(globs(fields, "exceptPlans"), faults).unwrap_or_default(),
            selector: super::or_default(selector, faults).filter(|selector| *selector != Selector::default()),
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.plans.is_empty() { "*".to_owned() } else { self.plans.join(",") })?;
        if let Some(selector) = &self.selector {
            write!(f, " with {selector}")?;
        }
        if !self.except_plans.is_empty() {
            write!(f, " except {}", self.except_plans.join(","))?;
        }
        Ok(())
    }
}

/// Reads a list of globs. One that can match no Plan name is an error: it would silently turn the policy off.
fn globs(fields: &Fields<'_>, key: &str) -> Result<Option<Vec<String>>, String> {
    let globs = fields.texts(key)?;
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.*?".contains(&byte);
    match globs.iter().flatten().find(|glob| !(1..=253).contains(&glob.len()) || !glob.bytes().all(allowed)) {
        Some(glob) => Err(format!(
            "{key}: no Plan can be called {glob:?}; list names in lower case, one an item, with * and ? as wildcards"
        )),
        None => Ok(globs),
    }
}

/// As for kubectl, or as `matchLabels` and `matchExpressions`.
fn selector(value: &Value) -> Result<Selector, String> {
    let selector = if let Value::String(text) = value {
        Selector::parse(text)
    } else {
        let fields = Fields::of(value, "planSelector")?;
        fields.only(&["matchLabels", "matchExpressions"])?;
        for (at, expression) in fields.list("matchExpressions").unwrap_or_default().iter().enumerate() {
            Fields::of(expression, format!("planSelector.matchExpressions[{at}]"))?
                .only(&["key", "operator", "values"])?;
        }
        Selector::new(&LabelSelector::deserialize(value).map_err(|error| format!("planSelector: {error}"))?)
    };
    selector.map_err(|invalid| format!("planSelector: {invalid}"))
}

fn matches(glob: &[u8], name: &[u8]) -> bool {
    let (mut in_glob, mut in_name) = (0, 0);
    // Where to backtrack to: the position after the last `*`, and how much of the name that `*` has matched.
    let mut star = None;
    while in_name < name.len() {
        match (glob.get(in_glob), star) {
            (Some(b'*'), _) => {
                in_glob += 1;
                star = Some((in_glob, in_name));
            }
            (Some(&byte), _) if byte == b'?' || byte == name[in_name] => {
                (in_glob, in_name) = (in_glob + 1, in_name + 1)
            }
            (_, Some((after, taken))) => {
                (in_glob, in_name) = (after, taken + 1);
                star = Some((in_glob, in_name));
            }
            (_, None) => return false,
        }
    }
    glob[in_glob..].iter().all(|&byte| byte == b'*')
}
