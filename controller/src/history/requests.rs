//! What people have asked for, found by comparing the objects with how they were at the last entry.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::facts::{Facts, PlanFacts, Text, Timestamp, clip, short_digest};
use crate::plan::names;
use crate::rollout::{Entry, Event};

/// In place of an annotation's key, for a change to a Plan's spec or to a ConfigMap's data.
pub const SPEC_FIELD: &str = "spec";
pub const DATA_FIELD: &str = "data";

const UID: &str = "uid";
/// That of the object whose signature was last looked at.
const SIGNED_UID: &str = "by-uid";
const VALUE_BYTES: usize = 300;
/// So that a request to every node cannot fill the ledger's ConfigMap. The others are seen as these are answered.
const MAX_NODES: usize = 1_000;

/// The annotations that steer a Plan, with the events for setting and for removing each.
const ON_PLANS: [(&str, Event, Event); 11] = [
    (names::PAUSED, Event::Paused, Event::Resumed),
    (names::ABORTED, Event::Aborted, Event::Annotated),
    (names::APPROVE, Event::Approved, Event::Annotated),
    (names::APPROVED_JOB, Event::Approved, Event::Annotated),
    (names::WAIVE, Event::Waived, Event::Annotated),
    (names::URGENT, Event::Annotated, Event::Annotated),
    (names::OVERRIDE, Event::Annotated, Event::Annotated),
    (names::RUN, Event::Annotated, Event::Annotated),
    (names::REQUIRES, Event::Annotated, Event::Annotated),
    (names::ACCEPT_GENERATION, Event::Annotated, Event::Annotated),
    (names::PUBLISH, Event::Annotated, Event::Annotated),
];
const ON_NODES: [(&str, Event); 3] = [
    (names::RETRY, Event::RetryRequested),
    (names::SKIP, Event::SkipRequested),
    (names::RELEASE, Event::ReleaseRequested),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Plan(Text),
    Node(Text),
    ConfigMap(Text),
}

/// An entry about something that a person or a program has written.
#[derive(Clone, Debug)]
pub struct Request {
    pub entry: Entry,
    pub object: Object,
    /// An annotation's key, [`SPEC_FIELD`] or [`DATA_FIELD`].
    pub field: &'static str,
    /// None if it was removed. On a node, the Plan that was added to the list.
    pub value: Option<Text>,
}

/// What a signature says of a request. One that an earlier request has used says nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credit {
    None,
    Claim,
    /// As long as the admission policy is in force.
    Proof,
}

/// A stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Seen {
    plans: BTreeMap<Text, Fields>,
    nodes: BTreeMap<Text, Fields>,
    policies: BTreeMap<Text, Fields>,
    pause: Option<Fields>,
    /// The digest of each policy's artifact in a registry.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    modules: BTreeMap<Text, Text>,
}

/// Digests of an object's values, by the last part of their keys.
type Fields = BTreeMap<Text, Text>;

impl Seen {
    pub fn follow(&self, facts: &Facts, policies: &BTreeMap<Text, Text>, now: Timestamp) -> (Self, Vec<Request>) {
        let mut found = Found { now, requests: Vec::new() };
        let seen = Self {
            pause: found.pause(self.pause.as_ref(), facts.paused_all.as_ref()),
            policies: found.policies(&self.policies, policies),
            plans: found.plans(&self.plans, facts),
            nodes: found.nodes(&self.nodes, facts),
            modules: self.modules.clone().into_iter().filter(|(name, _)| policies.contains_key(name)).collect(),
        };
        (seen, found.requests)
    }

    /// A tag that moves changes a policy with no edit, and so with no author.
    pub fn follow_modules(&mut self, modules: &BTreeMap<Text, Text>, now: Timestamp) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (name, digest) in modules {
            if self.modules.insert(name.clone(), digest.clone()).is_some_and(|known| known != *digest) {
                let entry = Entry::new(now, Event::PolicyChanged, format!("its module is now {digest}"));
                entries.push(Entry { policy: Some(name.clone()), ..entry });
            }
        }
        entries
    }

    /// Notes an object's signature, and gives what it is worth. It never counts for a later request.
    pub fn use_signature(&mut self, object: &Object, uid: &str, signature: Option<&str>) -> Credit {
        // The admission policy leaves the creation of Plans and policies alone, so that a backup can be restored.
        let (fields, is_checked_at_creation) = match object {
            Object::Plan(name) => (self.plans.get_mut(name), false),
            Object::Node(name) => (self.nodes.get_mut(name), true),
            Object::ConfigMap(name) if **name == *names::PAUSE_CONFIG_MAP => (self.pause.as_mut(), true),
            Object::ConfigMap(name) => (self.policies.get_mut(name), false),
        };
        let Some(fields) = fields else { return Credit::None };
        let may_be_from_creation = !is_checked_at_creation && set(fields, SIGNED_UID, Some(uid));
        match set(fields, names::SIGNATURE, signature) {
            false => Credit::None,
            true if may_be_from_creation => Credit::Claim,
            true => Credit::Proof,
        }
    }
}

struct Found {
    now: Timestamp,
    requests: Vec<Request>,
}

impl Found {
    fn add(&mut self, entry: Entry, object: Object, field: &'static str, value: Option<&str>) {
        self.requests.push(Request { entry, object, field, value: value.map(Text::from) });
    }

    fn entry(&self, event: Event, reason: &str) -> Entry {
        Entry::new(self.now, event, clip(reason, VALUE_BYTES))
    }

    fn pause(&mut self, known: Option<&Fields>, reason: Option<&Text>) -> Option<Fields> {
        let (mut fields, value) = (known.cloned().unwrap_or_default(), reason.map(|reason| &**reason));
        if set(&mut fields, DATA_FIELD, value) {
            let entry = match value {
                Some(reason) => self.entry(Event::Paused, &format!("all Plans: {reason}")),
                None => self.entry(Event::Resumed, "all Plans"),
            };
            self.add(entry, Object::ConfigMap(names::PAUSE_CONFIG_MAP.into()), DATA_FIELD, value);
        }
        reason.map(|_| fields)
    }

    fn policies(&mut self, known: &BTreeMap<Text, Fields>, now: &BTreeMap<Text, Text>) -> BTreeMap<Text, Fields> {
        let mut all = BTreeMap::new();
        for name in known.keys().filter(|name| !now.contains_key(*name)).chain(now.keys()) {
            let (mut fields, digest) = (known.get(name).cloned().unwrap_or_default(), now.get(name).map(|it| &**it));
            if set(&mut fields, DATA_FIELD, digest) {
                let (event, reason) = match (known.contains_key(name), digest) {
                    (_, None) => (Event::PolicyRemoved, String::new()),
                    (true, Some(digest)) => (Event::PolicyChanged, format!("digest {digest:.12}")),
                    (false, Some(digest)) => (Event::PolicyAdded, format!("digest {digest:.12}")),
                };
                let entry = Entry { policy: Some(name.clone()), ..self.entry(event, &reason) };
                self.add(entry, Object::ConfigMap(name.clone()), DATA_FIELD, digest);
            }
            all.extend(digest.map(|_| (name.clone(), fields)));
        }
        all
    }

    fn plans(&mut self, known: &BTreeMap<Text, Fields>, facts: &Facts) -> BTreeMap<Text, Fields> {
        let is_same = |name: &Text| {
            let uids = known.get(name).and_then(|fields| fields.get(UID)).zip(facts.plans.get(name));
            uids.is_some_and(|(seen, plan)| *seen == short_digest([&*plan.uid]))
        };
        for name in known.keys().filter(|name| !is_same(name)) {
            self.add(self.entry(Event::Deleted, "").of_plan(name), Object::Plan(name.clone()), SPEC_FIELD, None);
        }
        let follow = |(name, plan): (&Text, &std::sync::Arc<PlanFacts>)| {
            (name.clone(), self.plan(known.get(name).filter(|_| is_same(name)), plan))
        };
        facts.plans.iter().map(follow).collect()
    }

    fn plan(&mut self, known: Option<&Fields>, plan: &PlanFacts) -> Fields {
        let (mut fields, object) = (known.cloned().unwrap_or_default(), Object::Plan(plan.name.clone()));
        set(&mut fields, UID, Some(&plan.uid));
        let generation = plan.generation.to_string();
        if set(&mut fields, SPEC_FIELD, Some(&generation)) {
            let event = if known.is_some() { Event::Edited } else { Event::Created };
            let version = Some(clip(&plan.spec.version, VALUE_BYTES).into()).filter(|it: &Text| !it.is_empty());
            let entry = Entry { version, ..self.entry(event, &format!("generation {generation}")).of_plan(&plan.name) };
            self.add(entry, object.clone(), SPEC_FIELD, Some(&generation));
        }
        let mut has_approval = false;
        for (key, when_set, when_removed) in ON_PLANS {
            let value = plan.annotations.get(key);
            // One command writes both annotations of an approval, or the second alone if only the Job has changed.
            if !set(&mut fields, key, value) || (key == names::APPROVED_JOB && has_approval) {
                continue;
            }
            has_approval |= key == names::APPROVE;
            let event = if value.is_some() { when_set } else { when_removed };
            let reason = match (event, value) {
                (Event::Annotated, Some(value)) => format!("{} is {value}", short_key(key)),
                (Event::Annotated, None) => format!("{} is removed", short_key(key)),
                (Event::Approved, Some(value)) => without_long_hashes(value),
                (Event::Aborted, _) | (_, None) => String::new(),
                (_, Some(value)) => value.to_owned(),
            };
            self.add(self.entry(event, &reason).of_plan(&plan.name), object.clone(), key, value);
        }
        fields
    }

    fn nodes(&mut self, known: &BTreeMap<Text, Fields>, facts: &Facts) -> BTreeMap<Text, Fields> {
        let mut all = BTreeMap::new();
        let mut room = MAX_NODES.saturating_sub(known.len());
        for node in facts.nodes.needing_attention().map(|id| &facts.nodes[id]) {
            let (before, mut fields) = (known.get(&node.name), Fields::new());
            if before.is_none() && room == 0 {
                continue;
            }
            for (key, event) in ON_NODES {
                // A request for a Plan that is not here may be another controller's.
                for (plan, _) in node.annotations.list(key).filter_map(|plan| facts.plans.get_key_value(plan)) {
                    let asked = Text::from(format!("{} {plan}", short_key(key)));
                    let is_new = before.is_none_or(|before| !before.contains_key(&asked));
                    if fields.insert(asked, Text::default()).is_none() && is_new {
                        let entry = Entry { node: Some(node.name.clone()), ..self.entry(event, "").of_plan(plan) };
                        self.add(entry, Object::Node(node.name.clone()), key, Some(plan));
                    }
                }
            }
            if !fields.is_empty() {
                let used = before.and_then(|before| before.get_key_value(short_key(names::SIGNATURE)));
                fields.extend(used.map(|(key, digest)| (key.clone(), digest.clone())));
                room -= usize::from(before.is_none());
                all.insert(node.name.clone(), fields);
            }
        }
        all
    }
}

/// Gives whether that was a change.
fn set(fields: &mut Fields, key: &str, value: Option<&str>) -> bool {
    let digest = value.map(|value| short_digest([value]));
    let before = match &digest {
        Some(digest) => fields.insert(short_key(key).into(), digest.clone()),
        None => fields.remove(short_key(key)),
    };
    before != digest
}

fn short_key(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// An approval lists a hash with each part, and those would crowd out the parts.
fn without_long_hashes(approval: &str) -> String {
    let shorten = |item: &str| match item.trim().split_once('/') {
        Some((hash, part)) => format!("{hash:.12}/{part}"),
        None if item.len() >= 56 => format!("{:.12}", item.trim()),
        None => item.trim().to_owned(),
    };
    Vec::from_iter(approval.rsplit(',').map(shorten)).join(", ")
}
