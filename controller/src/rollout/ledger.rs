//! The ledger: every Plan's target and rollout, and every slot. It is a stored format.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Slot, Starts};
use crate::facts::{Firings, Spec, Target, Text, Timestamp};

/// Raise it with any change that an earlier release would misread, and go on reading the earlier formats.
pub const LEDGER_FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ledger {
    pub format: u32,
    /// How many slots have been granted. It makes each slot's id a new one.
    pub granted: u64,
    pub plans: BTreeMap<Text, PlanRecord>,
    pub slots: Vec<Slot>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts: Option<Arc<Starts>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PlanRecord {
    pub uid: Text,
    /// For policies to read after the Plan is deleted.
    pub exclusive: bool,
    /// A digest of the channel that gave the latest version, which stands while that channel fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<Text>,
    pub latest: Target,
    pub latest_appeared: Timestamp,
    pub current: ActiveTarget,
    /// The policies that it requires, which still count after it is deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Text>,
    /// By hash: what the Job ran when the `approve` annotation first named that hash.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub approved: BTreeMap<Text, Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_fields: Option<OwnFields>,
}

/// The fields of a Plan's spec that another CRD can drop, by their paths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OwnFields {
    /// The Plan's, when it was last seen.
    pub generation: i64,
    pub set: BTreeSet<Text>,
    /// It had these, and nobody asked to remove them.
    pub dropped: BTreeSet<Text>,
}

/// The target that a Plan is working toward, and what it pins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ActiveTarget {
    pub target: Target,
    pub appeared: Timestamp,
    pub pinned: Arc<Spec>,
    pub hash_input: Text,
    /// The content that a node is taken to have run if it has the hash and no mark.
    pub assumed_content: Text,
    /// The Plan was created again, or the ledger was lost, before this target had reached every node, and the Plan now
    /// asks for another. Nothing more runs for it. It stands until policies let the other take its place.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub interrupted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_began: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_release: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// What policies have noted while no rollout was under way. The next one takes it over.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub early_notes: BTreeMap<Text, Text>,
    #[serde(default, skip_serializing_if = "Firings::is_empty")]
    pub schedule: Firings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    pub began: Timestamp,
    pub upgrade_started: bool,
    /// How many nodes it has done.
    pub released: u32,
    /// By policy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<Text, Text>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error(
        "the ledger has format {0} and this usher reads up to {LEDGER_FORMAT}: run the newer usher again, or delete \
         the ledger to have it rebuilt from Jobs and nodes"
    )]
    Newer(u32),
    #[error("the ledger cannot be read ({0}): restore it, or delete it to have it rebuilt from Jobs and nodes")]
    Damaged(String),
}

impl Default for Ledger {
    fn default() -> Self {
        Self { format: LEDGER_FORMAT, granted: 0, plans: BTreeMap::new(), slots: Vec::new(), starts: None }
    }
}

impl Ledger {
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("the ledger has only text keys")
    }

    pub fn decode(json: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let damaged = |error: serde_json::Error| Unreadable::Damaged(crate::facts::clip(&error.to_string(), 160));
        let Header { format } = serde_json::from_str(json).map_err(damaged)?;
        if format > LEDGER_FORMAT {
            return Err(Unreadable::Newer(format));
        }
        let ledger: Self = serde_json::from_str(json).map_err(damaged)?;
        let (mut holds, mut ids) = (HashSet::new(), HashSet::new());
        for slot in &ledger.slots {
            if !holds.insert((slot.plan(), slot.node())) || !ids.insert(slot.id()) {
                let which = format!("the slot of {} on {} is repeated", slot.plan(), slot.node());
                return Err(Unreadable::Damaged(crate::facts::clip(&which, 160)));
            }
        }
        Ok(ledger)
    }

    /// Leaves out what a policy is free to change in every pass.
    pub(super) fn without_notes(mut self) -> Self {
        self.slots = self.slots.into_iter().map(Slot::without_notes).collect();
        self.plans.values_mut().for_each(|plan| plan.current.notes_mut().clear());
        self.plans.values_mut().for_each(|plan| plan.current.schedule.next_firing = None);
        self
    }
}

impl ActiveTarget {
    /// By policy, the notes on the rollout under way, or else on the next.
    pub fn notes(&self) -> &BTreeMap<Text, Text> {
        self.rollout.as_ref().map_or(&self.early_notes, |rollout| &rollout.notes)
    }

    pub(super) fn notes_mut(&mut self) -> &mut BTreeMap<Text, Text> {
        self.rollout.as_mut().map_or(&mut self.early_notes, |rollout| &mut rollout.notes)
    }

    /// Gives whether the rollout began just now.
    pub(super) fn begin(&mut self, now: Timestamp) -> bool {
        self.first_began.get_or_insert(now);
        if self.rollout.is_some() {
            return false;
        }
        let notes = std::mem::take(&mut self.early_notes);
        self.rollout = Some(Rollout { began: now, upgrade_started: false, released: 0, notes });
        self.ended = None;
        true
    }
}
