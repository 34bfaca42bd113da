//! A Plan's spec as the controller reads it.

use serde_json::Value;

/// The controller leaves these out while they are `false`, 0 or empty.
const OMITTED_IF_EMPTY: [&str; 22] = [
    "args",
    "avoidPending",
    "channel",
    "command",
    "concurrency",
    "cordon",
    "disableEviction",
    "envFrom",
    "envs",
    "exclusive",
    "force",
    "ignoreUpdates",
    "imagePullSecrets",
    "postCompleteLabels",
    "priorityClassName",
    "secrets",
    "serviceAccountName",
    "skipWaitForDeleteTimeout",
    "timeZone",
    "tolerations",
    "version",
    "volumes",
];
/// Their keys are a user's own.
const LABELS: [&str; 2] = ["matchLabels", "postCompleteLabels"];
/// Where and when it runs. The ledger does not have these, so they go with the Plan.
pub(super) const LOST_ON_DELETION: [&str; 8] =
    ["channel", "concurrency", "nodeSelector", "postCompleteDelay", "schedule", "tolerations", "version", "window"];

pub(super) fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        Value::Object(fields) => {
            fields
                .retain(|key, value| !(value.is_null() || OMITTED_IF_EMPTY.contains(&key.as_str()) && is_empty(value)));
            fields
                .iter_mut()
                .filter(|(key, _)| !LABELS.contains(&key.as_str()))
                .for_each(|(_, value)| drop_empty_fields(value));
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => *value == false || *value == 0 || *value == "",
    }
}

/// Whether a taint, as its key, value and effect, keeps the Plan's Jobs off a node.
pub(super) fn is_barred_by(spec: &Value, (key, value, effect): &(String, String, String)) -> bool {
    let tolerates = |toleration: &Value| {
        let field = |name| toleration[name].as_str().unwrap_or_default();
        let fits = |name, actual: &str| ["", actual].contains(&field(name));
        fits("key", key) && fits("effect", effect) && (field("operator") == "Exists" || field("value") == value)
    };
    effect != "PreferNoSchedule" && !spec["tolerations"].as_array().into_iter().flatten().any(tolerates)
}
