//! What a scenario makes happen in mid-rollout.

use std::collections::BTreeMap;

use k8s_openapi::Resource;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::fleet::checked_replicas;
use super::{Moment, Span, answers};
use crate::facts::Text;
use crate::input::{self, Document};
use crate::plan::{Invalid, Plan};
use crate::simulate::agenda::{Millis, SECOND};
use crate::simulate::object::Object;
use crate::simulate::world::{Flapping, Outside};

/// New values by key. None removes the key.
type Changes = BTreeMap<String, Option<String>>;

/// The keys that name what an event is about, each with the keys that may go with it.
const SUBJECTS: [(&str, &[&str]); 8] = [
    ("plan", &["spec", "labels", "annotations", "delete"]),
    ("node", &["labels", "annotations", "cordoned", "ready", "conditions", "reboots", "flaps", "delete"]),
    ("workload", &["replicas", "broken"]),
    ("policy", &["delete"]),
    ("apply", &[]),
    ("channels", &[]),
    ("reads", &[]),
    ("controllerDown", &[]),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ScenarioEvent {
    pub at: Moment,
    pub plan: Option<Text>,
    pub node: Option<Text>,
    pub workload: Option<Text>,
    pub policy: Option<Text>,
    apply: Option<Map<String, Value>>,
    channels: Option<BTreeMap<Text, Value>>,
    reads: Option<BTreeMap<Text, Value>>,
    controller_down: Option<Span>,
    spec: Option<Map<String, Value>>,
    labels: Option<Changes>,
    annotations: Option<Changes>,
    delete: Option<bool>,
    cordoned: Option<bool>,
    ready: Option<bool>,
    conditions: Option<BTreeMap<Text, bool>>,
    reboots: Option<Span>,
    flaps: Option<Flaps>,
    replicas: Option<u32>,
    broken: Option<u32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Flaps {
    down: Span,
    up: Span,
    times: Option<u32>,
}

pub enum Edit {
    Apply(Object),
    /// A JSON merge patch.
    PatchPlan(Text, Value),
    DeletePlan(Text),
    Node {
        name: Text,
        labels: Changes,
        annotations: Changes,
        cordoned: Option<bool>,
    },
    Condition {
        node: Text,
        kind: Text,
        holds: bool,
    },
    Reboot(Text, Millis),
    /// It falls silent for good.
    PowerOff(Text),
    Flap(Text, Flapping),
    DeleteNode(Text),
    Workload {
        name: Text,
        replicas: Option<u32>,
        broken: Option<u32>,
    },
    DeletePolicy(Text),
    Answer(Outside),
    ControllerDown(Millis),
}

impl ScenarioEvent {
    /// `written` is the event as the file has it.
    pub fn edits(self, written: &Value) -> Result<Vec<Edit>, Invalid> {
        check_keys(written)?;
        let deletes = self.delete == Some(true);
        let (labels, annotations) = (self.labels.unwrap_or_default(), self.annotations.unwrap_or_default());
        let mut edits = Vec::new();
        if let Some(name) = self.plan {
            check_spec(self.spec.as_ref())?;
            let metadata = json!({"labels": labels, "annotations": annotations});
            let patch = json!({"metadata": metadata, "spec": self.spec.unwrap_or_default()});
            edits.push(if deletes { Edit::DeletePlan(name) } else { Edit::PatchPlan(name, patch) });
        } else if let Some(name) = self.node {
            if !labels.is_empty() || !annotations.is_empty() || self.cordoned.is_some() {
                edits.push(Edit::Node { name: name.clone(), labels, annotations, cordoned: self.cordoned });
            }
            let conditions =
                self.conditions.into_iter().flatten().chain(self.ready.map(|ready| ("Ready".into(), ready)));
            edits.extend(conditions.map(|(kind, holds)| Edit::Condition { node: name.clone(), kind, holds }));
            edits.extend(self.reboots.map(|downtime| Edit::Reboot(name.clone(), downtime.0)));
            if let Some(Flaps { down: Span(down), up: Span(up), times }) = self.flaps {
                if down.min(up) < SECOND {
                    return Err(Invalid::new("flaps", "down and up must each be at least 1s"));
                }
                edits.push(Edit::Flap(name.clone(), Flapping { down, up, times }));
            }
            edits.extend(deletes.then_some(Edit::DeleteNode(name)));
        } else if let Some(name) = self.workload {
            edits.push(Edit::Workload { name, replicas: checked_replicas(self.replicas)?, broken: self.broken });
        } else if let Some(name) = self.policy {
            edits.extend(deletes.then_some(Edit::DeletePolicy(name)));
        } else if let Some(manifest) = self.apply {
            let object = Object::from_value(&manifest.into()).map_err(|message| Invalid::new("apply", message))?;
            edits.push(Edit::Apply(object));
        } else if let Some(downtime) = self.controller_down {
            edits.push(Edit::ControllerDown(downtime.0));
        } else {
            edits.push(Edit::Answer(answers(&self.channels.unwrap_or_default(), &self.reads.unwrap_or_default())?));
        }
        Ok(edits)
    }
}

/// What the event does, in its own words.
pub fn describe(written: &Value) -> String {
    let plain = |value: &Value| value.to_string().replace('"', "").replace(':', ": ").replace(',', ", ");
    let keys =
        written.as_object().into_iter().flatten().filter(|(key, _)| !["at", "plan", "node"].contains(&key.as_str()));
    let part = |(key, value): (&String, &Value)| match key.as_str() {
        "apply" => format!("apply: {} {}", plain(&value["kind"]), plain(&value["metadata"]["name"])),
        _ => format!("{key}: {}", plain(value)),
    };
    let mut parts = Vec::from_iter(keys.map(part));
    parts.sort_by_key(|part| !part.starts_with("workload") && !part.starts_with("policy"));
    parts.join(", ")
}

/// Validates an event's edit of a spec before the run starts. Unknown fields are errors too.
fn check_spec(spec: Option<&Map<String, Value>>) -> Result<(), Invalid> {
    let mut plan = json!({
        "apiVersion": Plan::API_VERSION,
        "kind": Plan::KIND,
        "metadata": {"name": "edited"},
        "spec": {"upgrade": {"image": "unchanged"}, "prepare": {"image": "unchanged"}},
    });
    merge(&mut plan["spec"], spec.cloned().unwrap_or_default().into());
    let documents = input::parse("", plan.to_string().as_bytes());
    let problem = documents.map_or_else(Some, |documents| documents.iter().flat_map(Document::plan_problems).next());
    problem.map_or(Ok(()), |problem| Err(Invalid::new("spec", problem.message)))
}

/// A JSON merge patch.
pub fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                match value {
                    Value::Null => drop(target.remove(&key)),
                    value => merge(target.entry(key).or_insert_with(|| Value::Object(Default::default())), value),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

fn check_keys(written: &Value) -> Result<(), Invalid> {
    let keys = Vec::from_iter(written.as_object().into_iter().flatten().map(|(key, _)| key.as_str()));
    let Some((subject, allowed)) = SUBJECTS.iter().find(|(subject, _)| keys.contains(subject)) else {
        let all = SUBJECTS.map(|(subject, _)| subject).join(", ");
        return Err(Invalid::new("at", format!("this event is about nothing; add one of {all}")));
    };
    if let Some(stray) = keys.iter().find(|key| !["at", subject].contains(key) && !allowed.contains(key)) {
        return Err(Invalid::new(*stray, format!("{stray} does not go with {subject}; give it an event of its own")));
    }
    if keys.len() == 2 && !allowed.is_empty() {
        return Err(Invalid::new(*subject, format!("nothing happens to it; add one of {}", allowed.join(", "))));
    }
    Ok(())
}
