//! Which pods must leave a node and what holds them, by the rules of `kubectl drain` and SUC's defaults.

mod order;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::BTreeSet;
use std::fmt;

use jiff::SignedDuration;

pub use self::order::{Clock, Turn, turn};
pub use self::volumes::{Attachments, attached};
use crate::facts::{PodFacts, Text, Timestamp, short_digest};
use crate::plan::{DrainSpec, Selector, names};

/// What is left of a drain.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment<'a> {
    /// The pods to evict. Empty while any pod is blocked: half a drain would disrupt workloads for nothing.
    pub evict: Vec<&'a PodFacts>,
    /// Terminating, and still awaited.
    pub leaving: Vec<&'a PodFacts>,
    pub blocked: Vec<Blocked>,
    /// When `skipWaitForDeleteTimeout` next gives up on a leaving pod.
    pub recheck: Option<Timestamp>,
}

impl Assessment<'_> {
    pub fn is_drained(&self) -> bool {
        self.evict.is_empty() && self.leaving.is_empty() && self.blocked.is_empty()
    }
}

/// A pod that the Plan's options do not let go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub namespace: Text,
    pub name: Text,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    DaemonSet,
    /// It has an `emptyDir` volume. The text is the name of the Plan's option that forbids evicting it.
    EmptyDir(&'static str),
    Unmanaged,
}

/// The pods that a drain which begins now has to tell from their replacements, as digests of their UIDs.
///
/// Creation times cannot do that: they have whole seconds, and are on another clock.
pub fn originals(pods: &[PodFacts]) -> BTreeSet<Text> {
    pods.iter().filter(|pod| pod.passes_cordon && !pod.mirror).map(|pod| short_digest([&*pod.uid])).collect()
}

/// Tells whether the Plan's options ask a pod to leave.
pub fn selects(spec: &DrainSpec) -> impl Fn(&PodFacts) -> bool {
    // Validation refuses a bad selector. Should one get here, all pods leave, as in SUC.
    let selector = spec.pod_selector.as_ref().and_then(|selector| Selector::new(selector).ok()).unwrap_or_default();
    move |pod| selector.matches(|key| pod.labels.get(key)) && !stays(spec, pod)
}

/// The pods that have to leave. Like kubectl, it skips replacements that come past the cordon, which would otherwise
/// be evicted forever.
pub fn departing<'a>(spec: &DrainSpec, pods: &'a [PodFacts], originals: &BTreeSet<Text>) -> Vec<&'a PodFacts> {
    let is_selected = selects(spec);
    let was_there = |pod: &PodFacts| !pod.passes_cordon || originals.contains(&short_digest([&*pod.uid]));
    pods.iter().filter(|pod| is_selected(pod) && was_there(pod)).collect()
}

pub fn assess<'a>(
    spec: &DrainSpec,
    pods: &'a [PodFacts],
    originals: &BTreeSet<Text>,
    now: Timestamp,
) -> Assessment<'a> {
    let mut found = Assessment::default();
    for pod in departing(spec, pods, originals) {
        if let Some(deleted_at) = pod.deleted_at {
            let until = awaited_until(spec, deleted_at);
            if until.is_none_or(|until| now < until) {
                found.leaving.push(pod);
                found.recheck = found.recheck.into_iter().chain(until).min();
            }
        } else if let Some(cause) = hindrance(spec, pod) {
            found.blocked.push(Blocked { namespace: pod.namespace.clone(), name: pod.name.clone(), cause });
        } else {
            found.evict.push(pod);
        }
    }
    if !found.blocked.is_empty() {
        found.evict.clear();
    }
    found
}

fn is_running_daemon(pod: &PodFacts) -> bool {
    !pod.finished && pod.owner.as_ref().is_some_and(|owner| &*owner.kind == "DaemonSet")
}

/// Whether the drain leaves the pod alone. That includes usher's own pods, which carry the controller label.
fn stays(spec: &DrainSpec, pod: &PodFacts) -> bool {
    pod.mirror
        || pod.labels.get(names::CONTROLLER_LABEL).is_some()
        || (is_running_daemon(pod) && spec.ignore_daemon_sets != Some(false))
}

/// When the drain stops waiting for a terminating pod. Like kubectl, it counts whole seconds past the timeout.
fn awaited_until(spec: &DrainSpec, deleted_at: Timestamp) -> Option<Timestamp> {
    let seconds = Some(spec.skip_wait_for_delete_timeout).filter(|seconds| *seconds > 0)?;
    deleted_at.checked_add(SignedDuration::from_secs(seconds.saturating_add(1))).ok()
}

fn hindrance(spec: &DrainSpec, pod: &PodFacts) -> Option<Cause> {
    if pod.finished {
        None
    } else if is_running_daemon(pod) {
        Some(Cause::DaemonSet)
    } else if pod.has_empty_dir && spec.delete_emptydir_data == Some(false) {
        Some(Cause::EmptyDir("deleteEmptydirData"))
    } else if pod.has_empty_dir && spec.delete_local_data == Some(false) {
        Some(Cause::EmptyDir("deleteLocalData"))
    } else {
        (pod.owner.is_none() && !spec.force).then_some(Cause::Unmanaged)
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (why, option) = match self.cause {
            Cause::DaemonSet => ("belongs to a DaemonSet", "ignoreDaemonSets"),
            Cause::EmptyDir(option) => ("would lose its emptyDir data", option),
            Cause::Unmanaged => ("has no controller to replace it", "force"),
        };
        write!(f, "pod {}/{} {why}; remove it, or set drain.{option} to true", self.namespace, self.name)
    }
}
