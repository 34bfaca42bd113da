//! The fields of a Plan's spec that system-upgrade-controller lacks. Under its CRD the API server drops them.

use serde_json::Value;

/// Their dotted paths under `spec`. A Plan that loses one of them to another CRD waits.
pub const OWN_FIELDS: &[&str] = &[
    "drain.avoidPending",
    "drain.excludeFromLoadBalancers",
    "schedule",
    "probe",
    "before",
    "reboot",
    "after",
    "prepare.runsOn",
    "upgrade.runsOn",
];

/// Those that a spec sets, given as JSON.
pub fn own_fields(spec: &Value) -> impl Iterator<Item = &'static str> {
    let is_set = move |path: &&str| {
        let value = path.split('.').try_fold(spec, |value, key| value.get(key));
        !matches!(value, None | Some(Value::Null | Value::Bool(false)))
    };
    OWN_FIELDS.iter().copied().filter(is_set)
}
