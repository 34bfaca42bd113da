//! A config's JSON Schema as a flat list of settings, for people.

use serde::Serialize;
use serde_json::Value;

use super::Description;
use crate::facts::clip;

const TEXT_BYTES: usize = 1024;

/// Its texts are single lines.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    /// Such as `windows[].days`.
    pub key: String,
    /// Such as `list of duration`, or `defer or refuse`.
    #[serde(rename = "type")]
    pub kind: String,
    pub required: bool,
    /// As YAML. None if there is none, or it is empty.
    pub default: Option<String>,
    pub description: String,
}

impl Description {
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        gather(&self.schema, "", &mut settings);
        settings
    }
}

/// serde_json bounds the depth of the schema, and so of this.
fn gather(schema: &Value, path: &str, settings: &mut Vec<Setting>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let key = clip(&if path.is_empty() { name.clone() } else { format!("{path}.{name}") }, 256);
        let meanings = alternatives(property)
            .filter_map(|case| Some(format!("`{}`: {}", plain(case.get("const")?), case["description"].as_str()?)));
        let words = property["description"].as_str().map(str::to_owned).into_iter().chain(meanings);
        let is_empty = |value: &Value| matches!(value.to_string().as_str(), "null" | "[]" | "{}" | "\"\"");
        settings.push(Setting {
            key: key.clone(),
            kind: clip(&kind(property), TEXT_BYTES),
            required: list(&schema["required"]).iter().any(|required| required == name),
            default: Some(&property["default"])
                .filter(|value| !is_empty(value))
                .map(|value| clip(&plain(value), TEXT_BYTES)),
            description: clip(&Vec::from_iter(words).join(" ").replace("\n\n", " "), TEXT_BYTES),
        });
        gather(property, &key, settings);
    }
    for (inner, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[inner].is_object() {
            gather(&schema[inner], &format!("{path}{step}"), settings);
        }
    }
    alternatives(schema).for_each(|case| gather(case, path, settings));
}

fn list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"]))
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(plain)).join(", ")),
        other => other.to_string(),
    }
}

fn kind(schema: &Value) -> String {
    let values = list(&schema["enum"]).iter().chain(list(&schema["const"])).filter(|value| !value.is_null());
    let mut kinds =
        Vec::from_iter(values.map(|value| format!("`{}`", plain(value))).chain(alternatives(schema).map(kind)));
    if kinds.is_empty() {
        kinds.extend(list(&schema["type"]).iter().map(|name| kind_named(name.as_str().unwrap_or_default(), schema)));
    }
    kinds.retain(|kind| !kind.is_empty());
    kinds.dedup();
    if kinds.is_empty() && schema["type"] != "null" { "any".into() } else { kinds.join(" or ") }
}

fn kind_named(name: &str, schema: &Value) -> String {
    let is_text = list(&schema["type"]).iter().any(|name| name == "string");
    match (name, schema["format"].as_str().filter(|_| is_text)) {
        ("null", _) => String::new(),
        (_, Some(format)) => format.trim_start_matches("go-").replace('-', " "),
        ("string", _) => "text".into(),
        ("array", _) => format!("list of {}", kind(&schema["items"])),
        ("object", _) if schema["additionalProperties"].is_object() => {
            format!("mapping to {}", kind(&schema["additionalProperties"]))
        }
        ("object", _) => "mapping".into(),
        (other, _) => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nested_settings_come_out_flat_and_as_plain_text() {
        let schema = json!({"required": ["windows"], "properties": {
            "edits": {"default": "defer", "oneOf": [{"const": "defer", "description": "Later."}, {"const": "refuse"}]},
            "for": {"type": ["string", "null"], "format": "go-duration", "description": "How\nlong.\u{1b}[2J"},
            "windows": {"type": "array", "items": {"type": "object", "properties": {"days": {"type": "array"}}}},
        }});
        let line = |it: &Setting| format!("{}|{}|{}|{:?}|{}", it.key, it.kind, it.required, it.default, it.description);
        assert_eq!(
            Vec::from_iter(Description { schema, ..Description::default() }.settings().iter().map(line)),
            [
                "edits|`defer` or `refuse`|false|Some(\"defer\")|`defer`: Later.",
                "for|duration|false|None|How long. [2J",
                "windows|list of mapping|true|None|",
                "windows[].days|list of any|false|None|",
            ]
        );
    }
}
