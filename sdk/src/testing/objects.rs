//! Gives objects that were written by hand the form in which the controller reads a cluster's. The simulator includes
//! this file too.

use serde_json::Value;

/// `typed` is the `apiVersion` and the `kind` of the read, if they are known.
pub fn as_watched(items: &mut [Value], typed: Option<(&str, &str)>) {
    for fields in items.iter_mut().filter_map(Value::as_object_mut) {
        if let Some((api_version, kind)) = typed {
            fields.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
        }
        if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| !matches!(&**field, "managedFields" | "resourceVersion"));
        }
    }
    items.sort_by_cached_key(|item| {
        ["namespace", "name"].map(|field| item["metadata"][field].as_str().unwrap_or_default()).join("/")
    });
}
