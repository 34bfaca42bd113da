//! A Plan as SUC sees it when it reads the digest annotation: passed through Go's types, and printed as Go prints.

use serde_json::{Map, Value, json};

use super::{Plan, format_duration, parse_duration};

/// The fields of Kubernetes' own types that Go drops when empty, by the key that holds their object.
const DROPPED_WHEN_EMPTY: &[(&str, &[&str])] = &[
    ("capabilities", &["add", "drop"]),
    ("configMapKeyRef", &["name"]),
    ("configMapRef", &["name"]),
    ("envFrom", &["prefix"]),
    ("envs", &["value"]),
    ("fieldRef", &["apiVersion"]),
    ("imagePullSecrets", &["name"]),
    ("matchExpressions", &["values"]),
    ("metadata", &["annotations", "labels"]),
    ("nodeSelector", &["matchExpressions", "matchLabels"]),
    ("podSelector", &["matchExpressions", "matchLabels"]),
    ("resourceFieldRef", &["containerName"]),
    ("seLinuxOptions", &["level", "role", "type", "user"]),
    ("secretKeyRef", &["name"]),
    ("secretRef", &["name"]),
    ("tolerations", &["effect", "key", "operator", "value"]),
];

/// A placeholder for `status.latestVersion`, replaced when the hash is computed. The real field lags behind an edit.
pub(super) const VERSION_STAND_IN: &str = "\0latestVersion\0";

pub(super) struct GoView(Value);

impl GoView {
    pub(super) fn of(plan: &Plan) -> Self {
        let mut view = json!(plan);
        normalise("", &mut view);
        if let Some(Ok(delay)) = plan.spec.post_complete_delay.as_deref().map(parse_duration) {
            view["spec"]["postCompleteDelay"] = format_duration(delay).into();
        }
        // Leave out the rest of the status. It changes as nodes finish, so a hash of it would keep changing.
        view["status"] = json!({ "latestVersion": VERSION_STAND_IN });
        Self(view)
    }

    /// The text of the field at a dotted path. A list gives its first item, and a missing field gives an empty string.
    pub(super) fn text_at(&self, path: &str) -> String {
        let value = match path.split('.').try_fold(&self.0, |value, key| value.get(key)) {
            Some(Value::Array(items)) => items.first(),
            other => other,
        };
        match value {
            None | Some(Value::Null) => String::new(),
            Some(value) => print(value).trim().to_owned(),
        }
    }
}

fn normalise(key: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| normalise(key, item)),
        Value::Object(fields) => {
            if let Some((_, dropped)) = DROPPED_WHEN_EMPTY.iter().find(|(holder, _)| *holder == key) {
                fields.retain(|name, field| !(dropped.contains(&name.as_str()) && is_empty(field)));
            }
            if key == "resourceFieldRef" {
                let written = fields.get("divisor").and_then(Value::as_str).unwrap_or("0");
                let divisor = canonical_quantity(written).unwrap_or_else(|| written.to_owned());
                fields.insert("divisor".to_owned(), divisor.into());
            }
            fields.iter_mut().for_each(|(name, field)| normalise(name, field));
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    value == "" || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

/// Kubernetes' shortest spelling of a quantity, such as `1` for `1000m`, for the forms that a divisor may take.
fn canonical_quantity(text: &str) -> Option<String> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = fraction.trim_end_matches('0');
    let (suffixes, step) = if BINARY.contains(&suffix) { (&BINARY[..], 1024) } else { (&DECIMAL[..], 1000) };
    if step == 1024 && !fraction.is_empty() {
        return None;
    }
    let groups = fraction.len().div_ceil(3);
    let mut place = suffixes.iter().position(|each| *each == suffix)?.checked_sub(groups)?;
    let mut count: u128 = format!("{whole}{fraction:0<width$}", width = groups * 3).parse().ok()?;
    if count == 0 {
        return Some("0".to_owned());
    }
    while count.is_multiple_of(step) && place + 1 < suffixes.len() {
        (count, place) = (count / step, place + 1);
    }
    Some(format!("{count}{}", suffixes[place]))
}

fn print(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".to_owned(),
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(print).collect::<Vec<_>>().join(" ")),
        Value::Object(fields) => {
            // Sort the keys as Go does. They would be unsorted if a dependency turned on serde_json's `preserve_order`.
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| *key);
            let pairs: Vec<_> = fields.iter().map(|(key, field)| format!("{key}:{}", print(field))).collect();
            format!("map[{}]", pairs.join(" "))
        }
    }
}
