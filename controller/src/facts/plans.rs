//! A Plan with its derived values, computed once and not in every pass.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Firings, Pairs, Text, short_digest};
use crate::plan::{self, Plan, PlanSpec, Selector, names};

#[derive(Clone, Debug, PartialEq)]
pub struct PlanFacts {
    pub name: Text,
    pub uid: Text,
    pub generation: i64,
    pub labels: Pairs,
    pub annotations: Pairs,
    pub spec: Arc<Spec>,
    /// The part of the spec that a rollout keeps when an edit is deferred.
    pub pinned: Arc<Spec>,
    /// What the hash covers besides the version and the Secrets.
    pub hash_input: Text,
    /// The node selector. None selects no node.
    pub selector: Option<Selector>,
    pub invalid: Option<Text>,
    /// `status.applying`, for as long as the status is one that system-upgrade-controller wrote.
    pub inherited_applying: Vec<Text>,
    /// The schedule in a status that judged this generation, and its target's hash. It outlasts the ledger.
    pub reported_firings: Option<(Text, Firings)>,
    /// Those of [`plan::OWN_FIELDS`] that it sets.
    pub own_fields: Vec<&'static str>,
    /// Those that `kubectl apply` last sent.
    pub applied_own_fields: Vec<&'static str>,
    /// Those that its status calls dropped. That outlasts the ledger.
    pub reported_dropped_fields: Vec<Text>,
    /// It has a status without `status.usher`, as after any write under system-upgrade-controller's CRD.
    pub has_foreign_status: bool,
}

impl PlanFacts {
    pub fn new(plan: &Plan) -> Self {
        let meta = &plan.metadata;
        let pairs = |map: &Option<std::collections::BTreeMap<String, String>>| {
            let all = map.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
            all.filter(|(key, _)| *key != names::LAST_APPLIED).collect()
        };
        let inherited = plan.status.iter().filter(|status| status.usher.is_none());
        let applied = meta.annotations.as_ref().and_then(|all| all.get(names::LAST_APPLIED));
        let applied: Value = applied.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let dropped = plan.status.as_ref().and_then(|status| status.usher.as_ref()?.get("droppedFields"));
        Self {
            reported_dropped_fields: dropped.and_then(|paths| Vec::deserialize(paths).ok()).unwrap_or_default(),
            own_fields: plan::own_fields(&serde_json::to_value(&plan.spec).unwrap_or_default()).collect(),
            applied_own_fields: plan::own_fields(&applied["spec"]).collect(),
            has_foreign_status: inherited.clone().any(|status| !status.conditions.is_empty()),
            name: meta.name.as_deref().unwrap_or_default().into(),
            uid: meta.uid.as_deref().unwrap_or_default().into(),
            generation: meta.generation.unwrap_or_default(),
            labels: pairs(&meta.labels),
            annotations: pairs(&meta.annotations),
            spec: Arc::new(Spec::new(plan.spec.clone())),
            pinned: Arc::new(Spec::new(overlay(&PlanSpec::default(), &plan.spec))),
            hash_input: plan::hash_input(plan).into(),
            selector: plan.spec.node_selector.as_ref().and_then(|selector| Selector::new(selector).ok()),
            invalid: plan::validate(plan).err().map(|invalid| invalid.to_string().into()),
            reported_firings: reported_firings(plan),
            inherited_applying: inherited
                .flat_map(|status| &status.applying)
                .map(|name| name.as_str().into())
                .collect(),
        }
    }

    /// A Plan whose metadata could be read and whose spec could not.
    pub fn unreadable(mut plan: Plan, cause: &str) -> Self {
        plan.spec = PlanSpec::default();
        Self { invalid: Some(cause.into()), ..Self::new(&plan) }
    }

    /// The `run` annotation's token, as marks record it.
    pub fn run_token(&self) -> Option<Text> {
        const LONGEST: usize = 80;
        let token = self.written_run()?;
        let plain = token.len() <= LONGEST && !token.contains(char::is_control);
        (!token.is_empty()).then(|| if plain { token.as_str().into() } else { short_digest([token.as_str()]) })
    }

    /// Its run token, if that is a digest of the annotation and not its text.
    pub fn run_digest(&self) -> Option<Text> {
        self.run_token().filter(|token| Some(&**token) != self.written_run().as_deref())
    }

    fn written_run(&self) -> Option<String> {
        Some(self.annotations.get(names::RUN)?.trim().replace("$(PLAN_UID)", &self.uid))
    }

    pub fn is_aborted(&self) -> bool {
        self.annotations.get(names::PAUSED).is_some() && self.annotations.get(names::ABORTED) == Some("true")
    }

    pub fn rolls_on_spec(&self) -> bool {
        self.annotations.get(names::ROLL_ON).map(str::trim) == Some("spec")
    }

    /// The effective spec while a rollout keeps `pinned` and an edit is deferred.
    pub fn spec_with(&self, pinned: &Spec) -> Arc<Spec> {
        if *pinned == *self.pinned {
            return self.spec.clone();
        }
        Arc::new(Spec::new(overlay(&self.spec, pinned)))
    }
}

/// What the ledger keeps of a Plan's channel.
pub fn channel_digest(spec: &PlanSpec) -> Text {
    short_digest([spec.channel.as_str()])
}

fn reported_firings(plan: &Plan) -> Option<(Text, Firings)> {
    let progress = plan.status.as_ref()?.usher.as_ref()?;
    let firings = Firings::deserialize(progress.get("schedule")?).ok()?;
    let is_current = progress["observedGeneration"].as_i64() == plan.metadata.generation;
    Some((progress["target"]["hash"].as_str().filter(|_| is_current)?.into(), firings))
}

/// What the Job runs comes from `pinned`. Where and when it runs comes from `live`.
fn overlay(live: &PlanSpec, pinned: &PlanSpec) -> PlanSpec {
    PlanSpec {
        concurrency: live.concurrency,
        node_selector: live.node_selector.clone(),
        window: live.window.clone(),
        schedule: live.schedule.clone(),
        exclusive: live.exclusive,
        post_complete_delay: live.post_complete_delay.clone(),
        tolerations: live.tolerations.clone(),
        version: live.version.clone(),
        channel: live.channel.clone(),
        reboot: pinned.reboot.as_ref().map(|_| live.reboot.clone().unwrap_or_default()),
        ..pinned.clone()
    }
}

/// A Plan's spec with its digests.
#[derive(Clone, Debug)]
pub struct Spec {
    spec: PlanSpec,
    /// A digest of everything that shapes the Job and the drain. A change rebuilds a Job that has not started.
    pub job_digest: Text,
    /// A digest of what the Job runs. A change rolls out under `roll-on: spec`.
    pub content: Text,
    /// Its length as JSON.
    pub bytes: usize,
    json: OnceLock<Value>,
}

impl Spec {
    pub fn new(spec: PlanSpec) -> Self {
        // Both digests are stored, so they must stay the same across releases. They use only the spec's JSON form.
        let mut json = serde_json::to_value(&spec).unwrap_or_default();
        json.sort_all_objects();
        // These count only when they are set, so that other Plans keep their digests. A reboot's timeout changes no Job.
        let own_steps = ["probe", "before", "after"].into_iter();
        let own_steps = own_steps.filter_map(|field| Some(format!("{field}={}", json.get(field)?)));
        let own_steps = own_steps.chain(spec.reboot.as_ref().map(|_| "reboot".to_owned()));
        let digest = |fields: &[&str]| {
            let parts = fields.iter().map(|field| json[field].to_string()).chain(own_steps.clone());
            let parts: Vec<String> = parts.collect();
            short_digest(parts.iter().map(String::as_str))
        };
        let content = ["prepare", "upgrade", "secrets"];
        let setting = [
            "cordon",
            "drain",
            "imagePullSecrets",
            "jobActiveDeadlineSecs",
            "priorityClassName",
            "serviceAccountName",
            "tolerations",
        ];
        Self {
            job_digest: digest(&[&content[..], &setting[..]].concat()),
            content: digest(&content),
            bytes: json.to_string().len(),
            json: OnceLock::new(),
            spec,
        }
    }

    /// A field by its dotted path of keys and positions; the empty path gives the whole spec.
    pub fn field(&self, path: &str) -> Option<&Value> {
        let json = self.json.get_or_init(|| serde_json::to_value(&self.spec).unwrap_or_default());
        path.split('.').filter(|key| !key.is_empty()).try_fold(json, |value, key| match value {
            Value::Array(list) => list.get(key.parse::<usize>().ok()?),
            _ => value.get(key),
        })
    }
}

impl Deref for Spec {
    type Target = PlanSpec;

    fn deref(&self) -> &PlanSpec {
        &self.spec
    }
}

impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.spec == other.spec
    }
}

impl Serialize for Spec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.spec.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Spec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        PlanSpec::deserialize(deserializer).map(Self::new)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan_with(fields: Value) -> Plan {
        let mut spec = json!({"version": "v1", "upgrade": {"image": "os"}});
        fields.as_object().into_iter().flatten().for_each(|(key, value)| spec[key] = value.clone());
        serde_json::from_value(json!({"spec": spec})).unwrap()
    }

    #[test]
    fn each_step_changes_both_digests_and_can_enter_the_hash() {
        let edits = [
            ("spec.upgrade.runsOn", json!({"upgrade": {"image": "os", "runsOn": "cluster"}})),
            ("spec.probe.file", json!({"probe": {"file": "/run/x"}})),
            ("spec.probe.image", json!({"probe": {"image": "os", "notNeededOn": [1]}})),
            ("spec.probe.notNeededOn", json!({"probe": {"image": "os", "notNeededOn": [2]}})),
            ("spec.before", json!({"before": {"image": "os"}})),
            ("spec.after.image", json!({"after": {"image": "os"}})),
            ("spec.reboot", json!({"reboot": {}})),
        ];
        let mut seen = std::collections::BTreeSet::new();
        for (path, edit) in edits.into_iter().chain([("spec.version", json!({}))]) {
            let mut edited = plan_with(edit);
            let unnamed = plan::hash_input(&edited);
            edited.metadata.annotations = Some([(names::DIGEST.to_owned(), path.to_owned())].into());
            assert_ne!(plan::hash_input(&edited), unnamed, "{path}");
            let spec = Spec::new(edited.spec);
            assert!(seen.insert(spec.content.clone()) && seen.insert(spec.job_digest.clone()), "{path}");
        }
    }

    #[test]
    fn a_schedule_and_a_reboots_timeout_take_effect_at_once_and_change_no_job() {
        let facts = |spec| PlanFacts::new(&plan_with(spec));
        let before = facts(json!({"reboot": {}}));
        let after = facts(json!({"reboot": {"timeout": "1h"}, "schedule": {"cron": "@daily"}}));
        assert_eq!((&before.spec.job_digest, &before.pinned), (&after.spec.job_digest, &after.pinned));
        assert_eq!(before.hash_input, after.hash_input);
    }
}
