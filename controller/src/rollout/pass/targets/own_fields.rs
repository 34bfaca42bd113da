//! Tells a field of usher's own that a person has removed from one that another CRD has dropped.
//!
//! A person's edit raises the Plan's generation and leaves `status.usher`. Under system-upgrade-controller's CRD the
//! fields vanish with no new generation, or, if the spec is edited meanwhile, together with `status.usher`.

use std::collections::BTreeSet;

use crate::facts::{PlanFacts, Text};
use crate::plan::names;
use crate::rollout::{OwnFields, PlanRecord, Problem};

/// What the Plan's record is to keep. A dropped field is remembered until it is back, or a person accepts its loss.
pub(super) fn follow(record: Option<&PlanRecord>, facts: &PlanFacts) -> Option<OwnFields> {
    let known = record.filter(|record| record.uid == facts.uid).and_then(|record| record.own_fields.as_ref());
    let set: BTreeSet<Text> = facts.own_fields.iter().map(|&path| path.into()).collect();
    let mut dropped = known.map(|known| known.dropped.clone()).unwrap_or_default();
    match known {
        // The facts of a Plan that cannot be read have no fields at all.
        Some(known) if facts.invalid.is_some() && !facts.has_foreign_status => return Some(known.clone()),
        Some(known) if known.generation == facts.generation || facts.has_foreign_status => {
            dropped.extend(known.set.iter().cloned());
        }
        _ => {}
    }
    if record.is_none_or(|record| record.uid != facts.uid) && (facts.generation == 1 || facts.has_foreign_status) {
        // The fields may have gone before usher saw them.
        dropped.extend(facts.applied_own_fields.iter().map(|&path| path.into()));
    }
    if record.is_none() {
        dropped.extend(facts.reported_dropped_fields.iter().cloned());
    }
    let accepted = facts.annotations.get(names::ACCEPT_GENERATION).and_then(|text| text.trim().parse().ok());
    dropped.retain(|path| !set.contains(path) && accepted != Some(facts.generation));
    (!set.is_empty() || !dropped.is_empty()).then_some(OwnFields { generation: facts.generation, set, dropped })
}

pub(super) fn problem(own: Option<&OwnFields>, facts: &PlanFacts) -> Option<Problem> {
    let fields = Vec::from_iter(own?.dropped.iter().cloned());
    (!fields.is_empty()).then_some(Problem::FieldsDropped { fields, generation: facts.generation })
}
