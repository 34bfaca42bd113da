//! Does to a Plan what the API server does with the CRD: checks its shape, and drops nulls and unknown fields.

use serde_json::{Map, Value};

use super::{Document, Problem, nearest};
use crate::plan::names::{is_dns_subdomain, is_label_key, is_label_value};
use crate::plan::schema::{self, Field, Rule, Shape};

/// The most problems that are reported for one object.
pub(super) const MOST_PROBLEMS: usize = 100;

const METADATA_KEYS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub(super) struct Conformed {
    pub value: Value,
    pub problems: Vec<Problem>,
}

pub(super) fn plan(document: &Document) -> Conformed {
    let mut walk = Walk { document, problems: Vec::new() };
    let mut value = document.value.clone();
    walk.value("", &mut value, schema::PLAN);
    Conformed { value, problems: walk.problems }
}

struct Walk<'a> {
    document: &'a Document,
    problems: Vec<Problem>,
}

impl Walk<'_> {
    fn error(&mut self, path: &str, message: String) {
        if self.problems.len() < 2 * MOST_PROBLEMS {
            self.problems.push(self.document.error(path, message));
        }
    }

    fn value(&mut self, path: &str, value: &mut Value, shape: Shape) {
        let wanted = match (shape, &mut *value) {
            (Shape::Text | Shape::IntegerOrText | Shape::Quantity, Value::String(_)) => return,
            (Shape::Flag, Value::Bool(_)) | (Shape::Open, Value::Object(_)) => return,
            (Shape::OneOf(choices), Value::String(text)) => return self.choice(path, text, choices),
            (Shape::Text | Shape::OneOf(_), Value::Bool(_) | Value::Number(_)) => {
                return self.error(path, self.document.not_text(path));
            }
            (Shape::Int32, Value::Number(number)) if number.as_i64().is_some_and(|n| i32::try_from(n).is_ok()) => {
                return;
            }
            (Shape::Integer | Shape::Int64 | Shape::IntegerOrText | Shape::Quantity, Value::Number(n))
                if n.is_i64() =>
            {
                return;
            }
            (Shape::List(item), Value::Array(items)) => {
                return items
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, each)| self.value(&format!("{path}[{index}]"), each, *item));
            }
            (Shape::Map, Value::Object(pairs)) => {
                pairs.retain(|_, each| !each.is_null());
                return pairs.iter_mut().for_each(|(key, each)| self.value(&join(path, key), each, Shape::Text));
            }
            (Shape::Object(fields), Value::Object(object)) => return self.object(path, object, fields),
            (Shape::Metadata, Value::Object(object)) => return self.metadata(object),
            (Shape::Text | Shape::OneOf(_), _) => "text; put it in quotes",
            (Shape::Flag, _) => "true or false, without quotes",
            (Shape::Int32, Value::Number(_)) => "a whole number up to 2147483647",
            (Shape::Integer | Shape::Int32 | Shape::Int64, _) => "a whole number, without quotes",
            (Shape::IntegerOrText | Shape::Quantity, _) => "text or a whole number",
            (Shape::List(_), _) => "a list; write its items between [ and ], or each after a dash",
            (Shape::Map | Shape::Object(_) | Shape::Open | Shape::Metadata, _) => {
                "a mapping; indent its keys under it, or write {}"
            }
        };
        self.error(path, format!("{path} must be {wanted}"));
    }

    fn choice(&mut self, path: &str, text: &str, choices: &[&'static str]) {
        if !choices.contains(&text) {
            let remedy = match nearest(text, choices.iter().copied()) {
                Some(known) => format!("write {known}"),
                None => format!("use one of {}", choices.join(", ")),
            };
            self.error(path, format!("{path} cannot be {text:?}; {remedy}"));
        }
    }

    fn object(&mut self, path: &str, object: &mut Map<String, Value>, fields: &[Field]) {
        self.drop_unknown(path, object, &fields.iter().map(|field| field.name).collect::<Vec<_>>());
        for field in fields {
            let inner = join(path, field.name);
            match (object.get_mut(field.name), field.rule) {
                (Some(Value::Array(items)), Rule::NotEmpty) if items.is_empty() => {
                    self.error(&inner, format!("{inner} is empty; list at least one"));
                }
                (Some(value), _) => self.value(&inner, value, field.shape),
                (None, Rule::Required) => self.error(&inner, format!("{inner} is missing; add it")),
                (None, _) if matches!(field.shape, Shape::Metadata) => self.metadata(&mut Map::new()),
                (None, Rule::Defaulted) => {
                    object.insert(
                        field.name.to_owned(),
                        if matches!(field.shape, Shape::Flag) { false.into() } else { "".into() },
                    );
                }
                (None, _) => {}
            }
        }
    }

    fn drop_unknown(&mut self, path: &str, object: &mut Map<String, Value>, known: &[&'static str]) {
        object.retain(|key, value| {
            let is_known = known.contains(&key.as_str());
            if !is_known && self.problems.len() < MOST_PROBLEMS {
                let inner = join(path, key);
                let message = format!("{inner} is not a field, and has no effect; {}", remedy(key, known));
                self.problems.push(self.document.warning(&inner, message));
            }
            is_known && !value.is_null()
        });
    }

    fn metadata(&mut self, metadata: &mut Map<String, Value>) {
        self.drop_unknown("metadata", metadata, &METADATA_KEYS);
        for (key, shape) in
            [("name", Shape::Text), ("namespace", Shape::Text), ("labels", Shape::Map), ("annotations", Shape::Map)]
        {
            if let Some(value) = metadata.get_mut(key) {
                self.value(&join("metadata", key), value, shape);
            }
        }
        match metadata.get("name") {
            Some(Value::String(name)) if !is_dns_subdomain(name) => {
                self.error(
                    "metadata.name",
                    format!("{name:?} cannot be a name; use lower-case letters, digits, '-' and '.'"),
                );
            }
            None if !metadata.contains_key("generateName") => {
                self.error("metadata", "metadata.name is missing; add it".to_owned())
            }
            _ => {}
        }
        for (key, value) in metadata.get("labels").and_then(Value::as_object).into_iter().flatten() {
            if let Some(value) = value.as_str().filter(|value| !is_label_key(key) || !is_label_value(value)) {
                let message =
                    format!("{key}={value} cannot be a label; use up to 63 letters, digits, '-', '_' and '.'");
                self.error(&join("metadata.labels", key), message);
            }
        }
    }
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

fn remedy(key: &str, known: &[&'static str]) -> String {
    let mut homes = Vec::new();
    find_homes(key, "", schema::PLAN, &mut homes);
    let near = nearest(key, known.iter().copied());
    match (homes.first(), near) {
        _ if key.contains(|c: char| c.is_whitespace() && c != ' ') => {
            "it holds an invisible character, so type the line again".to_owned()
        }
        (Some(_), _) if homes.len() <= 2 => format!("it belongs under {}", homes.join(" or ")),
        (_, Some(near)) => format!("did you mean {near}?"),
        _ if known.contains(&"matchLabels") => {
            "put labels under matchLabels: without it, the selector matches everything".to_owned()
        }
        _ => "remove it".to_owned(),
    }
}

/// Finds where else the schema has a field of this name, to suggest that the indentation is wrong.
fn find_homes(key: &str, path: &str, shape: Shape, homes: &mut Vec<String>) {
    let Shape::Object(fields) = shape else { return };
    if path.matches('.').count() > 1 || path == "status" {
        return;
    }
    for field in fields {
        if field.name == key {
            homes.push(if path.is_empty() { "the top level".to_owned() } else { path.to_owned() });
        }
        find_homes(key, &join(path, field.name), field.shape, homes);
    }
}
