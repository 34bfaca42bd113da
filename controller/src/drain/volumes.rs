//! Which volumes of the evicted pods are still attached to the node.

use std::collections::{BTreeMap, BTreeSet};

use crate::facts::{Availability, DrainRecord, PodFacts, Text, Volume};

/// Both are needed: Kubernetes takes a volume out of the node's status before it begins to detach it, and a
/// VolumeAttachment can be deleted by force while the kubelet still has the volume mounted.
pub struct Attachments<'a> {
    /// The PersistentVolumes that have a VolumeAttachment to the node. None if those cannot be read.
    pub by_name: Option<&'a BTreeSet<Text>>,
    /// The unique names in the node's status.
    pub in_status: &'a [Text],
}

/// Those that are attached or may be, by claim. `pods` are those that stay: a volume that they use will not detach.
pub fn attached<'a>(
    record: &'a DrainRecord,
    pods: &[PodFacts],
    claims: &BTreeMap<Text, Availability<Option<Volume>>>,
    attachments: &Attachments<'_>,
) -> Vec<(&'a Text, Option<&'a Volume>)> {
    let kept: Vec<&Text> = pods.iter().filter(|pod| !pod.finished).flat_map(|pod| &pod.claims).collect();
    // Several claims can lead to one disk, which is attached once.
    let is_kept = |unique_name: &Text| {
        kept.iter().any(|claim| match claims.get(*claim) {
            Some(Availability::Known(Some(volume))) => volume.unique_name.as_ref() == Some(unique_name),
            _ => false,
        })
    };
    let is_attached = |Volume { name, unique_name }: &Volume| {
        let is_in_status = unique_name.as_ref().is_some_and(|unique| attachments.in_status.contains(unique));
        (is_in_status || attachments.by_name.is_none_or(|names| names.contains(name)))
            && !unique_name.as_ref().is_some_and(is_kept)
    };
    let has_none = attachments.in_status.is_empty() && attachments.by_name.is_some_and(BTreeSet::is_empty);
    let volumes = record.volumes.iter().map(|(claim, volume)| (claim, volume.as_ref()));
    volumes.filter(|(claim, volume)| !has_none && !kept.contains(claim) && volume.is_none_or(is_attached)).collect()
}
