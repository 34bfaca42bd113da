//! Other programs' keys on a node: autoscalers are kept off it, and load balancers are told to leave it out.
//!
//! The annotation `added` says which of them usher has set, in the same write. Only those are taken off again, and that
//! needs neither the slot nor the ledger.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::facts::NodeFacts;
use crate::plan::names;
use crate::rollout::pass::{Output, after};
use crate::rollout::{NodePatch, Phase, SlotId, View};

const VALUE: &str = "true";
/// The annotations go with a slot's first mark. One that waits longer than this for its mark gets a write for them.
const MARK_TAKES: SignedDuration = SignedDuration::from_secs(15);

/// The annotation's value for one key. It is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Added {
    /// The namespaces of the controllers that want it.
    by: BTreeSet<String>,
    /// The value that it replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    was: Option<String>,
}

struct Keys<'a> {
    namespace: &'a str,
    added: BTreeMap<String, Added>,
}

pub(super) fn write(
    view: &View,
    out: &mut Output<'_>,
    node: &NodeFacts,
    (slots, marked): (&[SlotId], &[SlotId]),
    patch: &mut NodePatch,
) {
    let text = node.annotations.get(names::ADDED);
    let stored: BTreeMap<String, Added> = text.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let mut keys = Keys { namespace: &view.settings.namespace, added: stored.clone() };

    let mut holders = slots.iter().copied().filter(|&id| holds_node(view, id)).peekable();
    let is_held = holders.peek().is_some();
    let is_due = holders.any(|id| marked.contains(&id) || needs_own_write(view, out, id));
    for key in names::AUTOSCALER_ANNOTATIONS {
        let value = node.annotations.get(key);
        // Whoever takes it off again, or changes it, is not fought.
        if is_due && !keys.is_ours(key) {
            keys.add(key, value, value == Some(VALUE), &mut patch.annotations);
        } else if !is_held {
            keys.remove(key, value, &mut patch.annotations);
        }
    }

    let key = names::EXCLUDE_FROM_LOAD_BALANCERS;
    let excludes = |&id: &SlotId| {
        let drain = view.plan(view.plan_of(id)).spec.drain.as_ref();
        view.slot(id).phase() == Phase::Draining && drain.is_some_and(|drain| drain.load_balancer_delay().is_some())
    };
    if marked.iter().any(excludes) {
        keys.add(key, node.labels.get(key), node.is_out_of_load_balancers(), &mut patch.labels);
    } else if !slots.iter().any(|&id| view.slot(id).claim().wants_cordon()) {
        keys.remove(key, node.labels.get(key), &mut patch.labels);
    }

    if keys.added != stored || (keys.added.is_empty() && text.is_some()) {
        let json = (!keys.added.is_empty()).then(|| serde_json::json!(keys.added).to_string());
        patch.annotations.insert(names::ADDED.to_owned(), json);
    }
}

fn holds_node(view: &View, id: SlotId) -> bool {
    let slot = view.slot(id);
    slot.phase() != Phase::Released && (slot.state().is_trying() || !view.is_plan_deleted(id))
}

fn needs_own_write(view: &View, out: &mut Output<'_>, id: SlotId) -> bool {
    let slot = view.slot(id);
    match slot.phase() {
        Phase::Admitted | Phase::Draining => out.wait_until(after(slot.attempt().admitted, MARK_TAKES)),
        Phase::Withdrawing => false,
        _ => true,
    }
}

type Changes = BTreeMap<String, Option<String>>;

impl Keys<'_> {
    fn is_ours(&self, key: &str) -> bool {
        self.added.get(key).is_some_and(|added| added.by.contains(self.namespace))
    }

    /// A value that is in effect already stays its owner's, unless that is another controller of usher.
    fn add(&mut self, key: &str, value: Option<&str>, is_in_effect: bool, changes: &mut Changes) {
        if !is_in_effect {
            self.added.entry(key.to_owned()).or_default().was = value.map(str::to_owned);
            changes.insert(key.to_owned(), Some(VALUE.to_owned()));
        }
        if let Some(added) = self.added.get_mut(key) {
            added.by.insert(self.namespace.to_owned());
        }
    }

    fn remove(&mut self, key: &str, value: Option<&str>, changes: &mut Changes) {
        let Some(added) = self.added.get_mut(key) else { return };
        added.by.remove(self.namespace);
        if added.by.is_empty() {
            if value == Some(VALUE) {
                changes.insert(key.to_owned(), added.was.take());
            }
            self.added.remove(key);
        }
    }
}
