//! A Plan of a test's world.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::selector::Selector;
use super::spec;
use crate::Standing;
use crate::host::types::WhichTarget;

const RUN: &str = "usher.upgrade.cattle.io/run";
/// The label of a node that a person has asked to run again.
pub(super) const RERUN: &str = "rerun-1";

/// A Plan to set up or change: see [`World::plan`](super::World::plan).
///
/// It begins at version `v1` with a concurrency of 1, selected by the policy, and with every node pending. Its hash is
/// `hash-` and its version. Its Jobs are kept for 15 minutes, and may run as long.
#[derive(Debug)]
pub struct TestPlan {
    pub(super) now: i64,
    pub(super) name: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) spec: Value,
    /// None selects no node.
    pub(super) selector: Option<Selector>,
    pub(super) selected: bool,
    pub(super) deleted: bool,
    pub(super) problem: Option<String>,
    pub(super) replaced: Vec<String>,
    pub(super) current: Course,
    pub(super) candidate: Option<Course>,
    /// By node name, for those that are not pending and hold no slot.
    pub(super) standings: BTreeMap<String, Standing>,
    /// By node name, what the finished ones ran.
    pub(super) contents: BTreeMap<String, String>,
    /// By node name, the value of the Plan's label on it, and since when. It is empty once it is removed.
    pub(super) node_labels: BTreeMap<String, (String, i64)>,
    pub(super) approved_content: Option<String>,
    /// The names of the nodes on which the Job cannot run, for a cause that the world does not show.
    pub(super) blocked: Vec<String>,
}

/// A target, and how far the Plan has come with it.
#[derive(Debug, Default)]
pub(super) struct Course {
    pub version: String,
    pub run_token: Option<String>,
    pub appeared: i64,
    /// As the latest target, which a firing does not renew.
    pub first_appeared: i64,
    pub began: Option<i64>,
    pub first_began: Option<i64>,
    pub ended: Option<i64>,
    pub last_release: Option<i64>,
    pub upgrade_started: bool,
    pub note: Option<String>,
    pub last_firing: Option<i64>,
}

pub(super) fn hash_of(version: &str) -> String {
    format!("hash-{version}")
}

impl TestPlan {
    pub(super) fn new(name: &str, now: i64) -> Self {
        Self {
            now,
            name: name.into(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            spec: json!({"concurrency": 1, "nodeSelector": {}, "version": "v1"}),
            selector: Some(Selector::default()),
            selected: true,
            deleted: false,
            problem: None,
            replaced: Vec::new(),
            current: Course { version: "v1".into(), appeared: now, first_appeared: now, ..Course::default() },
            candidate: None,
            standings: BTreeMap::new(),
            contents: BTreeMap::new(),
            node_labels: BTreeMap::new(),
            approved_content: None,
            blocked: Vec::new(),
        }
    }

    pub(super) fn target(&self, which: WhichTarget) -> &Course {
        self.candidate.as_ref().filter(|_| which == WhichTarget::Latest).unwrap_or(&self.current)
    }

    pub(super) fn content(&self) -> String {
        let mut hasher = DefaultHasher::new();
        ["prepare", "probe", "before", "upgrade", "after", "secrets"]
            .map(|field| self.spec[field].to_string())
            .hash(&mut hasher);
        self.spec["reboot"].is_null().hash(&mut hasher);
        format!("{:x}", hasher.finish())
    }

    /// Sets a label.
    pub fn label(&mut self, key: &str, value: &str) -> &mut Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Sets an annotation.
    pub fn annotation(&mut self, key: &str, value: &str) -> &mut Self {
        if key == "usher.upgrade.cattle.io/approve" {
            let first = self.approved_content.take().unwrap_or_else(|| self.content());
            self.approved_content = (!value.is_empty()).then_some(first);
        }
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// Removes an annotation.
    pub fn remove_annotation(&mut self, key: &str) -> &mut Self {
        self.annotation(key, "").annotations.remove(key);
        self
    }

    /// Pauses it, with a reason.
    pub fn pause(&mut self, reason: &str) -> &mut Self {
        self.annotation("usher.upgrade.cattle.io/paused", reason)
    }

    /// Sets top-level fields of its spec, and keeps the others. A `null` removes one.
    pub fn spec(&mut self, fields: Value) -> &mut Self {
        let Value::Object(fields) = fields else { panic!("a spec is a JSON object") };
        fields.into_iter().for_each(|(key, value)| self.spec[key] = value);
        spec::drop_empty_fields(&mut self.spec);
        let selector = self.spec.get("nodeSelector").map(Selector::from_fields).transpose();
        self.selector = selector.unwrap_or_else(|cause| panic!("spec.nodeSelector: {cause}"));
        self
    }

    /// Has it select only the nodes that a label selector matches, such as `role=server`.
    pub fn selects(&mut self, selector: &str) -> &mut Self {
        let selector = Selector::parse(selector).unwrap_or_else(|cause| panic!("{cause}"));
        self.spec(json!({"nodeSelector": selector.to_fields()}))
    }

    /// Makes a version its current target, from now. The rollout under way ends, and finished nodes are pending again,
    /// but for those that a return to an earlier version finds done.
    pub fn version(&mut self, version: &str) -> &mut Self {
        let name = version.replace('+', "-");
        let deferred = self.candidate.take().filter(|candidate| candidate.version == name);
        let mut course = deferred.unwrap_or_else(|| self.course(version));
        self.standings.retain(|_, standing| *standing == Standing::Disabled);
        let is_another = name != self.current.version;
        for (node, (_, since)) in
            self.node_labels.iter().filter(|(_, (label, _))| is_another && *label == hash_of(&name))
        {
            self.standings.insert(node.clone(), Standing::Done);
            course.last_release = course.last_release.max(Some(*since));
        }
        course.note = self.current.note.take().filter(|_| self.current.began.is_none());
        self.current = course;
        self.spec(json!({"version": version}))
    }

    fn course(&self, version: &str) -> Course {
        let run_token = self.annotations.get(RUN).cloned();
        Course {
            version: version.replace('+', "-"),
            run_token,
            appeared: self.now,
            first_appeared: self.now,
            ..Course::default()
        }
    }

    /// Makes a version its latest target, which has yet to take effect. The current version stands for an edit to what
    /// the Job runs.
    pub fn candidate(&mut self, version: &str) -> &mut Self {
        self.candidate = Some(self.course(version));
        self.spec(json!({"version": version}))
    }

    /// Sets the run token of its latest target.
    pub fn run_token(&mut self, token: &str) -> &mut Self {
        self.candidate.as_mut().unwrap_or(&mut self.current).run_token = Some(token.into());
        self.annotations.insert(RUN.into(), token.into());
        self
    }

    /// Has it probe for a file on the node.
    pub fn probe_file(&mut self, path: &str) -> &mut Self {
        self.spec(json!({"probe": {"file": path}}))
    }

    /// Has it probe with a container, whose listed exit codes mean that the node needs no work.
    pub fn probe(&mut self, image: &str, not_needed_on: &[u8]) -> &mut Self {
        self.spec(json!({"probe": {"image": image, "notNeededOn": not_needed_on}}))
    }

    /// Gives it a `before` container.
    pub fn before(&mut self, image: &str) -> &mut Self {
        self.spec(json!({"before": {"image": image}}))
    }

    /// Gives it an `after` container.
    pub fn after(&mut self, image: &str) -> &mut Self {
        self.spec(json!({"after": {"image": image}}))
    }

    /// Has it reboot each node, with the default timeout.
    pub fn reboot(&mut self) -> &mut Self {
        self.spec(json!({"reboot": {}}))
    }

    /// Sets `runsOn` of a container, such as `upgrade`, to `node` or `cluster`.
    pub fn runs_on(&mut self, container: &str, place: &str) -> &mut Self {
        self.spec[container]["runsOn"] = place.into();
        self
    }

    /// Sets `spec.schedule`.
    pub fn schedule(&mut self, cron: &str, time_zone: &str) -> &mut Self {
        self.spec(json!({"schedule": {"cron": cron, "timeZone": time_zone}}))
    }

    /// Has a firing take effect now: a run begins, and finished nodes are pending again.
    pub fn fire(&mut self) -> &mut Self {
        let Course { version, run_token, first_appeared, began, note, .. } = std::mem::take(&mut self.current);
        let note = note.filter(|_| began.is_none());
        self.current = Course {
            version,
            run_token,
            note,
            first_appeared,
            appeared: self.now,
            last_firing: Some(self.now),
            ..Course::default()
        };
        self.standings.retain(|_, standing| *standing == Standing::Disabled);
        self
    }

    /// Asks for a node to be run again, as `usher rerun` does.
    pub fn rerun(&mut self, node: &str) -> &mut Self {
        self.standings.remove(node);
        self.node_labels.insert(node.into(), (RERUN.into(), self.now));
        self
    }

    /// Makes a node one of its [blocked nodes](crate::Plan::blocked_nodes), as a taint or not being Ready does.
    pub fn block(&mut self, node: &str) -> &mut Self {
        self.blocked.push(node.into());
        self
    }

    /// Leaves it out of the policy's selection.
    pub fn unselected(&mut self) -> &mut Self {
        self.selected = false;
        self
    }

    /// Deletes it, with its labels, its annotations and the fields that say where and when it runs. Its slots stay.
    pub fn delete(&mut self) -> &mut Self {
        self.deleted = true;
        (self.labels, self.annotations, self.candidate, self.problem) = Default::default();
        spec::LOST_ON_DELETION.into_iter().for_each(|field| _ = self.spec(json!({field: null})));
        self
    }

    /// Keeps it from running, for a cause.
    pub fn problem(&mut self, cause: &str) -> &mut Self {
        self.problem = Some(cause.into());
        self
    }

    /// Has another policy take over a part of `standard`.
    pub fn replace(&mut self, part: &str) -> &mut Self {
        self.replaced.push(part.into());
        self
    }

    /// Opts a node out of it.
    pub fn disable(&mut self, node: &str) -> &mut Self {
        self.standings.insert(node.into(), Standing::Disabled);
        self.node_labels.insert(node.into(), ("disabled".into(), self.now));
        self
    }
}
