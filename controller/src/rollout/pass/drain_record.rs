//! What a slot's mark has to keep of the node's pods before they are evicted.
//!
//! It is on the node, so that it outlasts the controller and the ledger. A claim can be deleted with its pod.

use super::Output;
use crate::drain;
use crate::facts::{Availability, DrainRecord};
use crate::plan::DrainSpec;
use crate::rollout::{SlotId, Unknown, View};

/// The one that the node shows for the slot's present attempt.
pub(super) fn stored(view: &View, id: SlotId) -> Option<&DrainRecord> {
    view.open_mark(id)?.drain.as_ref().filter(|record| record.attempt == view.slot(id).attempt().serial)
}

/// The pods are noted once for each cordon. Volumes add up: those of an earlier attempt may still be attached.
pub(super) fn wanted(view: &View, out: &mut Output<'_>, id: SlotId, spec: &DrainSpec) -> Result<DrainRecord, Unknown> {
    let (slot, facts) = (view.slot(id), &view.facts);
    out.needs.pods.insert(slot.node().clone());
    let pods = Unknown::unless_known(facts.pods.get(slot.node()), || "its pods".to_owned())?;
    let earlier = view.open_mark(id).and_then(|open| open.drain.as_ref());
    let mut record = DrainRecord { attempt: slot.attempt().serial, ..earlier.cloned().unwrap_or_default() };
    let is_cordoned = view.node_facts_of(id).is_some_and(|node| node.unschedulable);
    if earlier.is_none_or(|earlier| earlier.attempt != record.attempt && !is_cordoned) {
        record.pods = drain::originals(pods);
    }
    let claims: Vec<_> = drain::departing(spec, pods, &record.pods).into_iter().flat_map(|pod| &pod.claims).collect();
    let unnamed = record.volumes.iter().filter(|(_, volume)| volume.is_none()).map(|(claim, _)| claim);
    let is_new = |claim: &&_| !record.volumes.contains_key(*claim);
    let open: Vec<_> = claims.into_iter().filter(is_new).chain(unnamed).cloned().collect();
    out.needs.claims.extend(open.iter().cloned());
    for claim in open {
        match facts.claims.get(&claim) {
            Some(Availability::Known(Some(volume))) => drop(record.volumes.insert(claim, Some(volume.clone()))),
            Some(Availability::Unavailable(_)) => drop(record.volumes.insert(claim, None)),
            Some(Availability::Known(None)) => {}
            None => return Err(Unknown::Pending("waiting to read its pods' volumes".into())),
        }
    }
    if !record.volumes.is_empty() {
        out.needs.attachments.insert(slot.node().clone());
    }
    Ok(record)
}
