//! What lies beyond nodes and Plans: the answers of channels and queries, and objects that policies read.

#[path = "../../../sdk/src/testing/objects.rs"]
mod objects;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::facts::{Availability, ChannelFacts, LiveDigests, PlanFacts, ReadKey, Reading, Request, Text};
use crate::plan::munge_version;
use crate::policy::Read;

#[derive(Clone, Debug, Default)]
pub struct Outside {
    /// A version or an error, by Plan name or by URL.
    pub channels: BTreeMap<Text, Result<Text, Text>>,
    /// By `policy/read`, by the read's name alone, or by a URL with its placeholders filled in.
    pub reads: BTreeMap<Text, Availability<Reading>>,
    /// What a read of resources finds when `reads` has no answer for it.
    pub objects: Vec<Value>,
    /// What a live cluster had, for the reads that nothing else answers.
    pub seen: BTreeMap<ReadKey, Availability<Reading>>,
    /// The reason given to `usher pause --all`, while that holds.
    pub paused_all: Option<Text>,
    /// The nodes of a real cluster that keep no Lease.
    pub without_lease: BTreeSet<Text>,
    /// The real digests of a capture's Plans.
    pub digests: LiveDigests,
}

impl Outside {
    /// What a channel answers to a Plan that gives none of its own.
    pub const ASSUMED_VERSION: &str = "latest";

    pub fn answer_for(&self, plan: &PlanFacts) -> Option<&Result<Text, Text>> {
        self.channels.get(&plan.name).or_else(|| self.channels.get(plan.spec.channel.as_str()))
    }

    pub(in crate::simulate) fn poll(&self, plan: &PlanFacts, before: Option<&ChannelFacts>) -> ChannelFacts {
        let url = Text::from(plan.spec.channel.as_str());
        let last_good = before.filter(|before| before.url == url).and_then(|before| before.version.clone());
        match self.answer_for(plan) {
            Some(Ok(version)) => {
                ChannelFacts { url, version: Some(munge_version(version).into()), error: None, is_soaking: false }
            }
            Some(Err(error)) => ChannelFacts { url, version: last_good, error: Some(error.clone()), is_soaking: false },
            None => ChannelFacts { url, version: Some(Self::ASSUMED_VERSION.into()), error: None, is_soaking: false },
        }
    }

    pub(in crate::simulate) fn read(&self, key: &ReadKey, read: &Read) -> Availability<Reading> {
        let given = self.reads.get(&*format!("{}/{}", key.policy, key.name)).or_else(|| self.reads.get(&key.name));
        let found = || self.find(read).map(|items| Availability::Known(Reading { items, ..Reading::default() }));
        let mut sight = given.cloned().or_else(found).or_else(|| self.seen.get(key).cloned()).unwrap_or_else(|| {
            let why = format!("the simulation has no answer; give one in a Scenario, as reads.{}", key.name);
            Availability::Unavailable(why.into())
        });
        if let (Availability::Known(reading), Read::Objects { api_version, kind, .. }) = (&mut sight, read) {
            objects::as_watched(&mut reading.items, Some((api_version, kind)));
        }
        with_kept_fields(sight, read)
    }

    /// The answer for that very URL, or else the one for the whole read.
    pub(in crate::simulate) fn reply(&self, request: &Request, read: &Read) -> Availability<Reading> {
        let address = if let Read::Url { url, .. } = read { url.fill(request) } else { None };
        match address.and_then(|address| self.reads.get(&*address)) {
            Some(given) => with_kept_fields(given.clone(), read),
            None => self.read(&request.read, read),
        }
    }

    /// The given objects that match the read. None if no object of that kind was given, so the result is unknown.
    fn find(&self, read: &Read) -> Option<Vec<Value>> {
        let Read::Objects { api_version, kind, namespace, selector, field_selector, .. } = read else { return None };
        let of_kind = |object: &&Value| object["apiVersion"] == *api_version && object["kind"] == *kind;
        let mut all = self.objects.iter().filter(of_kind).peekable();
        all.peek()?;
        let chosen = all.filter(|object| {
            let meta = &object["metadata"];
            namespace.as_deref().is_none_or(|namespace| meta["namespace"] == namespace)
                && selector.matches(|key| meta["labels"][key].as_str())
                && field_selector.matches(object)
        });
        Some(chosen.cloned().collect())
    }
}

fn with_kept_fields(mut sight: Availability<Reading>, read: &Read) -> Availability<Reading> {
    if let (Availability::Known(reading), Some(fields)) = (&mut sight, read.fields()) {
        reading.items.iter_mut().for_each(|item| fields.apply(item));
    }
    sight
}
