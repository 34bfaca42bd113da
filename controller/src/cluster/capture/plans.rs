//! Withholds the values in Plans and in the ledger's copies of them, and notes the digests that this changes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::withhold::Withholder;
use crate::cluster::read_plan;
use crate::facts::{LiveDigests, PlanFacts, Spec, Text, Timestamp, channel_digest};
use crate::plan::{self, PlanStatus};
use crate::report::annotations_digest;
use crate::rollout::Ledger;

/// `ledger` is its JSON. Call it before other objects are cleaned, since they may quote these values.
pub(super) fn withhold(
    withholder: &mut Withholder,
    plans: &mut [Value],
    ledger: Option<&mut String>,
    secrets: &BTreeMap<Text, Text>,
    now: Timestamp,
) -> LiveDigests {
    let live = Vec::from_iter(plans.iter().map(read_plan));
    let live_ledger = ledger.as_ref().and_then(|json| Ledger::decode(json).ok());
    let mut stored = ledger.as_ref().and_then(|json| serde_json::from_str::<Value>(json).ok()).unwrap_or_default();
    withholder.plans = live.iter().map(|(plan, _)| plan.name.to_string()).collect();
    withholder.plans.extend(live_ledger.iter().flat_map(|ledger| ledger.plans.keys()).map(Text::to_string));

    // Every spec is seen first, so that its values are known when a message quotes them.
    let pinned = stored["plans"].as_object().into_iter().flatten().map(|(_, record)| &record["current"]["pinned"]);
    plans.iter().map(|plan| &plan["spec"]).chain(pinned).for_each(|spec| withholder.clean(&mut spec.clone()));
    for plan in plans.iter_mut() {
        withholder.plan_status(plan, now);
        withholder.clean(plan);
    }
    withholder.ledger_notes(&mut stored);
    withholder.clean(&mut stored);
    let clean = Vec::from_iter(plans.iter().map(|plan| read_plan(plan).0));
    // A status that has judged the real annotations has judged these.
    for ((object, (live, _)), clean) in plans.iter_mut().zip(&live).zip(&clean) {
        let observed = object.pointer_mut("/status/usher/observedAnnotations");
        if let Some(observed) = observed.filter(|observed| **observed == *annotations_digest(live)) {
            *observed = (*annotations_digest(clean)).into();
        }
    }
    let pair = |name: &str| live.iter().zip(&clean).find(|((live, _), _)| *live.name == *name);
    for (name, record) in stored.get_mut("plans").and_then(Value::as_object_mut).into_iter().flatten() {
        let Some(input) = record.pointer_mut("/current/hashInput") else { continue };
        let live_input = live_ledger.as_ref().and_then(|it| it.plans.get(&**name)).map(|it| &it.current.hash_input);
        *input = match pair(name).filter(|((live, _), _)| Some(&live.hash_input) == live_input) {
            Some((_, clean)) => (*clean.hash_input).into(),
            None => withholder.stand_in(&input.to_string()).into(),
        };
    }
    let json = stored.to_string();
    let clean_ledger = Ledger::decode(&json).ok();
    ledger.into_iter().for_each(|ledger| ledger.clone_from(&json));

    let mut digests = Digests { noted: LiveDigests::default(), secrets };
    for ((live, status), clean) in live.iter().zip(&clean) {
        digests.of_plan(clean, live, status);
    }
    let records =
        live_ledger.iter().zip(&clean_ledger).flat_map(|(live, clean)| live.plans.iter().zip(clean.plans.values()));
    for ((name, record), clean_record) in records {
        let (active, clean_active) = (&record.current, &clean_record.current);
        digests.noted.note_spec(&clean_active.pinned, &active.pinned);
        digests.of_hash(&active.target.version, &active.pinned, &clean_active.hash_input, &active.hash_input);
        if let Some(((live, _), clean)) = pair(name) {
            digests.noted.note_spec(&clean.spec_with(&clean_active.pinned), &live.spec_with(&active.pinned));
            digests.of_hash(&record.latest.version, &live.spec, &clean.hash_input, &live.hash_input);
        }
    }
    digests.noted
}

struct Digests<'a> {
    noted: LiveDigests,
    secrets: &'a BTreeMap<Text, Text>,
}

impl Digests<'_> {
    fn of_plan(&mut self, clean: &PlanFacts, live: &PlanFacts, status: &PlanStatus) {
        self.noted.note_spec(&clean.spec, &live.spec);
        self.noted.note_spec(&clean.pinned, &live.pinned);
        self.noted.note(&channel_digest(&clean.spec), &channel_digest(&live.spec));
        // A long token is stored as its digest. A short one is stored as it is, and loses its URL's path there too.
        if let Some((clean, live)) = clean.run_token().zip(live.run_digest()) {
            self.noted.note(&clean, &live);
        }
        for version in [&live.spec.version, &status.latest_version] {
            self.of_hash(&plan::munge_version(version), &live.spec, &clean.hash_input, &live.hash_input);
        }
    }

    fn of_hash(&mut self, version: &str, spec: &Spec, clean_input: &str, live_input: &str) {
        let secrets = || spec.hashed_secrets().filter_map(|name| self.secrets.get(name)).map(|hash| &**hash);
        let [clean, live] = [clean_input, live_input].map(|input| plan::hash(version, input, secrets()));
        self.noted.note(&clean, &live);
    }
}
