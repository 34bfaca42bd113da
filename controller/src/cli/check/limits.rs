//! Checks size limits: an object too large for the API server, or more Plans than one controller's ledger holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;

use super::Subject;
use super::report::{Report, few};
use crate::cli::wait::NoPolicies;
use crate::facts::{ChannelFacts, Facts, PlanFacts, Timestamp};
use crate::input::{Document, Problem};
use crate::job;
use crate::plan::names;
use crate::policy::limits::size;
use crate::rollout::{self, Input, MAX_PLANS_BYTES, NodeIndex};

const CONFIG_MAP_BYTES: usize = 1 << 20;
const ANNOTATIONS_BYTES: usize = 256 << 10;
/// etcd's default limit on a request.
const OBJECT_BYTES: usize = 1536 << 10;
/// A placeholder for values that only a cluster can give. It is as long as a UID, so sizes come out right.
const STAND_IN: &str = "00000000-0000-0000-0000-000000000000";

/// Checks the size of one Plan or policy.
pub(super) fn of_object(document: &Document) -> Vec<Problem> {
    let annotations = document.value["metadata"]["annotations"].as_object().into_iter().flatten();
    let (mut problems, mut bytes) = (Vec::new(), 0);
    for (key, value) in annotations {
        bytes += key.len() + value.as_str().map_or(0, str::len);
        if !names::is_label_key(&key.to_lowercase()) {
            let message = format!("{key:?} cannot be an annotation; use up to 63 letters, digits, '-', '_' and '.'");
            problems.push(document.error(&format!("metadata.annotations.{key}"), message));
        }
    }
    if bytes > ANNOTATIONS_BYTES {
        let message =
            format!("the annotations are over Kubernetes' limit of {}; shorten them", size(ANNOTATIONS_BYTES));
        problems.push(document.error("metadata.annotations", message));
    }
    if document.value.to_string().len() > OBJECT_BYTES {
        problems.push(document.error("metadata.name", "it is over etcd's limit of 1.5 MiB for an object; shorten it"));
    }
    problems
}

pub(super) fn of_config_map(document: &Document, map: &ConfigMap) -> Option<Problem> {
    let text = map.data.iter().flatten().map(|(_, text)| text.len());
    let binary = map.binary_data.iter().flatten().map(|(_, bytes)| bytes.0.len());
    let message = format!("it is over the {} of a ConfigMap; pack the module with gzip", size(CONFIG_MAP_BYTES));
    (text.chain(binary).sum::<usize>() > CONFIG_MAP_BYTES).then(|| document.error("metadata.name", message))
}

/// Runs a pass over each namespace's Plans with an empty ledger, and reports the Plans that do not fit.
pub(super) fn of_ledger(subject: &Subject, report: &mut Report) {
    let mut by_namespace: BTreeMap<_, BTreeMap<&str, usize>> = BTreeMap::new();
    let usual = subject.namespace.as_deref().or_else(|| subject.plans.iter().find_map(Document::namespace));
    for (at, document) in subject.plans.iter().enumerate().filter(|(at, _)| report.plans[*at].valid) {
        by_namespace.entry(document.namespace().or(usual)).or_default().insert(document.name(), at);
    }
    for places in by_namespace.into_values() {
        let facts = &Arc::new(facts_of(places.values().map(|&at| &subject.plans[at])));
        let (settings, now) = (&Arc::new(job::Settings::new("usher", "usher")), Timestamp::now());
        let input = Input { facts, ledger: None, settings, now, standstill: Some(""), focus: None };
        let mut left_out = Vec::new();
        for judged in rollout::pass(input, &mut NoPolicies, &mut NodeIndex::default()).reports {
            let at = places[&*judged.name];
            match judged.problem {
                Some(rollout::Problem::NoRoom) => left_out.push(judged.name.to_string()),
                Some(rollout::Problem::Invalid(why)) if !subject.plans[at].value["spec"]["version"].is_null() => {
                    report.problems.push(subject.plans[at].error("spec", why));
                }
                _ => continue,
            }
            report.plans[at].valid = false;
        }
        if let Some(first) = left_out.first() {
            let message = format!(
                "the ledger holds {MAX_PLANS_BYTES} bytes of Plans, and has no room for {}; \
                 delete Plans that are not needed, or move long scripts into Secrets",
                few(&left_out)
            );
            report.problems.push(subject.plans[places[first.as_str()]].error("metadata.name", message));
        }
    }
}

/// The facts for that pass, as though every channel had answered and every Secret existed.
fn facts_of<'a>(documents: impl Iterator<Item = &'a Document>) -> Facts {
    let mut facts = Facts::default();
    for mut plan in documents.filter_map(|document| document.plan().ok()) {
        plan.metadata.uid.get_or_insert_with(|| STAND_IN.to_owned());
        let plan = PlanFacts::new(&plan);
        let answer = ChannelFacts {
            url: plan.spec.channel.as_str().into(),
            version: Some(STAND_IN.into()),
            error: None,
            is_soaking: false,
        };
        facts.channels.insert(plan.name.clone(), answer);
        facts.secrets.extend(plan.spec.hashed_secrets().map(|name| (name.into(), STAND_IN.into())));
        facts.put_plan(plan);
    }
    facts
}
