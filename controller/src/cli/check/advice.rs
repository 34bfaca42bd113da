//! Warnings about what is legal in a Plan, but probably a mistake.

use serde_json::{Value, json};

use crate::input::nearest;
use crate::plan::schema::{self, Shape};
use crate::plan::{DrainTimeout, Plan, PlanSpec, RunsOn, is_placeholder, munge_version, names};

const NODE_ADDRESS: &str = "SYSTEM_UPGRADE_NODE_ADDRESS";
const OWN_PREFIX: &str = "usher.upgrade.cattle.io/";
const OWN_ANNOTATIONS: [&str; 11] = [
    names::PUBLISH,
    names::ABORTED,
    names::APPROVE,
    names::APPROVED_JOB,
    names::OVERRIDE,
    names::PAUSED,
    names::REQUIRES,
    names::ROLL_ON,
    names::RUN,
    names::URGENT,
    names::WAIVE,
];

/// Pairs of a field's path and a warning.
pub(super) fn on(plan: &Plan) -> Vec<(String, String)> {
    let mut advice = on_spec(&plan.spec);
    advice.extend(on_channel(plan).map(|message| ("spec.channel".to_owned(), message)));
    for (key, value) in plan.metadata.annotations.iter().flatten() {
        let messages = match key.as_str() {
            names::DIGEST => on_digest(plan, value),
            _ => on_annotation(key, value).into_iter().collect(),
        };
        advice.extend(messages.into_iter().map(|message| (format!("metadata.annotations.{key}"), message)));
    }
    advice
}

fn on_spec(spec: &PlanSpec) -> Vec<(String, String)> {
    let mut advice = Vec::new();
    let mut warn = |path: &str, rest: &str| advice.push((path.to_owned(), format!("{path} {rest}")));
    if spec.concurrency <= 0 {
        warn("spec.concurrency", "is missing or below 1, so no node is upgraded; set it to 1 or more");
    }
    if spec.node_selector.is_none() {
        warn("spec.nodeSelector", "is missing, so no node is upgraded; write {} to select them all");
    }
    if spec.window.as_ref().is_some_and(|window| window.days.is_empty()) {
        warn("spec.window.days", "is missing, so the window never opens; list the days");
    }
    match spec.drain.as_ref().and_then(|drain| drain.timeout.as_ref()) {
        Some(DrainTimeout::Nanoseconds(count @ 1..1_000_000_000)) => {
            warn(
                "spec.drain.timeout",
                &format!("counts nanoseconds, so the drain gives up at once; write {count}s for seconds"),
            );
        }
        Some(DrainTimeout::Nanoseconds(count)) if *count > i32::MAX.into() => {
            let seconds = count / 1_000_000_000;
            warn(
                "spec.drain.timeout",
                &format!("is a number that system-upgrade-controller cannot read; write {seconds}s"),
            );
        }
        _ => {}
    }
    for (step, container) in spec.containers() {
        let mut texts = container.command.iter().chain(&container.args);
        let sets_address = container.envs.iter().any(|variable| variable.name == NODE_ADDRESS);
        let path = format!("spec.{step}");
        match spec.runs_on(step) {
            // A path below it may be a Secret's.
            RunsOn::Cluster if texts.any(|text| text.split_whitespace().any(|word| word == names::HOST_VOLUME.1)) => {
                warn(&path, "runs in an ordinary pod, which has no /host; set runsOn: node");
            }
            RunsOn::Node if !sets_address && texts.any(|text| text.contains(NODE_ADDRESS)) => {
                warn(&path, &format!("runs on the node, where {NODE_ADDRESS} is not set; set runsOn: cluster"));
            }
            _ => {}
        }
    }
    let images = spec.containers().map(|(name, container)| (format!("spec.{name}.image"), &container.image));
    for (path, text) in [("spec.version".to_owned(), &spec.version)].into_iter().chain(images) {
        if is_placeholder(text) {
            warn(&path, "holds a placeholder; see that it is filled in before the Plan is applied");
        } else if text
            .split_once('@')
            .is_some_and(|(_, digest)| path != "spec.version" && digest.matches(':').count() != 1)
        {
            warn(&path, "cannot be pulled; write name:tag@sha256:digest, in that order");
        }
    }
    advice
}

fn on_channel(plan: &Plan) -> Option<String> {
    let status = plan.status.as_ref().filter(|status| status.usher.is_none() && plan.spec.version.is_empty())?;
    let version = &status.latest_version;
    let own = munge_version(plan.spec.channel.trim_end_matches('/').rsplit('/').next()?);
    (!version.is_empty() && *version == own).then(|| {
        format!(
            "system-upgrade-controller took {version} from the channel's own URL, and usher may read another version \
             there and roll that out; set spec.version until after the switch"
        )
    })
}

fn on_annotation(key: &str, value: &str) -> Option<String> {
    if key == names::ROLL_ON && value.trim() != "spec" {
        return Some(format!("{key} has no effect with the value {value:?}; write spec"));
    }
    if key == names::URGENT && ["", "true", "yes"].contains(&value.trim()) {
        return Some(format!("{key} has no effect with the value {value:?}; write the version that is urgent"));
    }
    if key == names::PUBLISH && !["true", "false"].contains(&value) {
        return Some(format!("{key} has no effect with the value {value:?}; write \"true\""));
    }
    if key == names::PAUSED_ALL {
        return Some(format!("{key} has no effect; run `usher pause --all`"));
    }
    if key == names::WAIVE {
        let unknown =
            value.split(',').map(str::trim).find(|name| !name.is_empty() && !names::SAFEGUARDS.contains(name))?;
        return Some(format!("{unknown:?} in {key} waives nothing; list some of {}", names::SAFEGUARDS.join(",")));
    }
    let (prefix, name) = key.split_once('/')?;
    if OWN_ANNOTATIONS.contains(&key)
        || key == names::SIGNATURE
        || !(prefix.starts_with("usher.") || prefix == "upgrade.cattle.io")
    {
        return None;
    }
    let known = OWN_ANNOTATIONS.map(|own| own.trim_start_matches(OWN_PREFIX));
    match nearest(name, known) {
        _ if [names::RETRY, names::SKIP, names::RELEASE].contains(&key) => {
            Some(format!("{key} has no effect on a Plan; put it on the node"))
        }
        Some(near) => Some(format!("{key} has no effect; did you mean {OWN_PREFIX}{near}?")),
        None if key.starts_with(OWN_PREFIX) => Some(format!("{key} has no effect; a Plan takes {}", known.join(", "))),
        None => None,
    }
}

/// Warns about the digest annotation. Each remedy changes the hash and so upgrades every node, which the warning says.
fn on_digest(plan: &Plan, paths: &str) -> Vec<String> {
    let view = json!(plan);
    let on_path = |path: &str| {
        let fault = if !is_field(path) {
            if path.trim() == path { "names no field" } else { "has a space in it" }
        } else {
            let items = path.split('.').try_fold(&view, |value, key| value.get(key)).and_then(Value::as_array)?;
            (items.len() > 1).then_some("is a list, of which only the first item counts")?
        };
        Some(format!(
            "the digest's path {path:?} {fault}, so edits there may not roll out; \
             mending it upgrades every node, and the annotation {}: spec does not",
            names::ROLL_ON
        ))
    };
    paths.split(',').filter(|path| !path.is_empty()).filter_map(on_path).collect()
}

fn is_field(path: &str) -> bool {
    let step = |shape, key: &str| match shape {
        Shape::Object(fields) => fields.iter().find(|field| field.name == key).map(|field| field.shape),
        Shape::Map => Some(Shape::Text),
        Shape::Metadata => Some(Shape::Metadata),
        _ => None,
    };
    path.trim() == path && path.split('.').try_fold(schema::PLAN, step).is_some()
}
