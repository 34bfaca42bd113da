//! One node, without the fields that a heartbeat changes.

use super::text::Pool;
use super::{Mark, Pairs, Resources, Text, Timestamp};
use crate::plan::names;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFacts {
    pub name: Text,
    pub uid: Text,
    pub created: Timestamp,
    /// Used in preconditions. A change of only this field triggers no pass.
    pub resource_version: Text,
    pub labels: Pairs,
    /// Without the marks: see [`NodeFacts::set_annotations`].
    pub annotations: Pairs,
    /// By annotation key, sorted.
    pub marks: Vec<(Text, Mark)>,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    /// It has a `deletionTimestamp`.
    pub deleting: bool,
    /// The volumes that its status calls attached or in use. They are kept only while a mark has a drain.
    pub volumes: Vec<Text>,
    /// Its first internal address, or else an external one or a host name.
    pub address: Text,
    pub kubelet_version: Text,
    pub os_image: Text,
    pub kernel_version: Text,
    pub allocatable: Resources,
    pub boot_id: Text,
    /// Set by [`super::Nodes::put`].
    pub boot_id_since: Timestamp,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Text,
    /// Its `timeAdded`. A patch replaces all of a node's taints, so none may lose a field.
    pub added: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    pub kind: Text,
    pub status: Text,
    /// The condition's `lastTransitionTime`. A change of it reveals a flap that the watch missed.
    pub transition: Option<Timestamp>,
    /// Since when the controller has seen this status. Set by [`super::Nodes::put`].
    pub since: Timestamp,
}

impl NodeFacts {
    /// Separates the marks from the other annotations. A mark that does not parse stays among the annotations, and
    /// holds its Plan on this node: see [`NodeFacts::has_unreadable_mark`].
    pub fn set_annotations<K: AsRef<str>, V: AsRef<str>>(&mut self, all: impl IntoIterator<Item = (K, V)>) {
        let mut others = Vec::new();
        self.marks.clear();
        for (key, value) in all {
            let (key, value) = (key.as_ref(), value.as_ref());
            match key.starts_with(names::MARK_PREFIX).then(|| serde_json::from_str(value)) {
                Some(Ok(mark)) => self.marks.push((key.into(), mark)),
                _ => others.push((Text::from(key), Text::from(value))),
            }
        }
        self.marks.sort_by(|a, b| a.0.cmp(&b.0));
        self.marks.shrink_to_fit();
        self.annotations = others.into_iter().collect();
    }

    /// The mark under this annotation key.
    pub fn mark(&self, key: &str) -> Option<&Mark> {
        let at = self.marks.binary_search_by(|(known, _)| (**known).cmp(key)).ok()?;
        Some(&self.marks[at].1)
    }

    pub fn has_unreadable_mark(&self, key: &str) -> bool {
        self.annotations.get(key).is_some()
    }

    pub fn hostname(&self) -> &Text {
        self.labels.text(names::HOSTNAME_LABEL).unwrap_or(&self.name)
    }

    pub fn is_windows(&self) -> bool {
        self.labels.get(names::OS_LABEL) == Some("windows")
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| &*condition.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| &*ready.status == "True")
    }

    /// Whether its kubelet has stopped reporting.
    pub fn is_silent(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| &*ready.status == "Unknown")
    }

    pub fn is_being_removed(&self) -> bool {
        self.deleting || self.taints.iter().any(|taint| names::REMOVAL_TAINTS.contains(&&*taint.key))
    }

    /// As Kubernetes' service controller reads the label: any value but a false one excludes.
    pub fn is_out_of_load_balancers(&self) -> bool {
        let value = self.labels.get(names::EXCLUDE_FROM_LOAD_BALANCERS);
        !matches!(value, None | Some("0" | "f" | "F" | "false" | "False" | "FALSE"))
    }

    pub(super) fn has_pending_taint(&self) -> bool {
        self.taints.iter().any(|taint| taint.key.starts_with(names::PENDING_TAINT_PREFIX))
    }

    /// Whether it carries anything of usher's that a pass has to look at even if it holds no slot.
    pub(super) fn needs_attention(&self) -> bool {
        let asks = [names::ADDED, names::CORDON, names::RETRY, names::SKIP, names::RELEASE];
        asks.iter().any(|key| self.annotations.get(key).is_some())
            || self.marks.iter().any(|(_, mark)| mark.slot.is_some() || !mark.recovering.is_empty())
    }

    pub(super) fn share(&mut self, pool: &mut Pool) {
        self.labels.share(pool);
        self.annotations.share(pool);
        pool.share(&mut self.kubelet_version);
        pool.share(&mut self.os_image);
        pool.share(&mut self.kernel_version);
        for condition in &mut self.conditions {
            pool.share(&mut condition.kind);
            pool.share(&mut condition.status);
        }
        for (key, mark) in &mut self.marks {
            pool.share(key);
            let Some(last) = &mut mark.last else { continue };
            let target = &mut last.target;
            let optional = target.run.iter_mut().chain(&mut target.content).chain(&mut last.namespace);
            optional.chain([&mut target.version, &mut target.hash]).for_each(|text| pool.share(text));
        }
    }
}
