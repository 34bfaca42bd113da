//! Starts a rehearsal from a cluster as it is now.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Setup;
use crate::cluster::{Home, Snapshot, snapshot};
use crate::facts::{Availability, Jobs, Pairs, PlanFacts, Spec, Text};
use crate::input::Document;
use crate::plan::{Plan, PlanSpec, PlanStatus};
use crate::policy::{Loaded, Loader, Registry};
use crate::rollout::Needs;
use crate::simulate::world::{Actor, World};

/// What a cluster has that files do not.
pub(super) struct Live {
    jobs: Jobs,
    ledger: Option<Arc<str>>,
    /// Keeps their modules compiled.
    _policies: Vec<Loaded>,
}

impl Setup {
    /// It only reads. The documents are laid over the cluster as `kubectl apply` would.
    pub async fn live(home: &Home, documents: &[Document], loader: &Loader) -> anyhow::Result<Self> {
        let mut snapshot = snapshot(home).await?;
        let ledger = std::mem::replace(&mut snapshot.ledger, Ok(None))?.map(|ledger| ledger.encode().into());
        let mut setup = Self::of(&snapshot);
        (setup.settings.namespace, setup.settings.controller) = (home.namespace.clone(), home.name.clone());
        setup.live = Some(Live { jobs: snapshot.facts.jobs.clone(), ledger, _policies: Vec::new() });
        setup.read(documents)?;

        let policies = Vec::from_iter(setup.policies.values().map(|source| loader.load(source)));
        let mut registry = Registry::new(loader.standard());
        policies.iter().for_each(|policy| registry.put(policy.clone()));
        snapshot.fill(home, &Needs::default(), &registry).await;
        let known = snapshot.facts.reads.iter().filter(|(_, sight)| matches!(sight, Availability::Known(_)));
        setup.outside.seen = known.map(|(key, sight)| (key.clone(), sight.clone())).collect();
        setup.live = setup.live.map(|live| Live { _policies: policies, ..live });

        if setup.plans.values().any(|plan| plan.spec.drain.is_some()) {
            setup.notes.push("the cluster's pods are not simulated: drains meet only a Scenario's workloads".into());
        }
        if snapshot.secrets_hidden {
            setup.notes.push("you may not list Secrets, so only those that the Plans' status names are known".into());
        }
        Ok(setup)
    }

    fn of(snapshot: &Snapshot) -> Self {
        let facts = &snapshot.facts;
        let plan = |(name, facts): (&Text, &Arc<PlanFacts>)| (name.clone(), plan(facts, snapshot.statuses.get(name)));
        let mut setup = Self {
            plans: facts.plans.iter().map(plan).collect(),
            nodes: facts.nodes.iter().map(|node| (node.name.clone(), node.clone())).collect(),
            policies: snapshot.sources.iter().map(|source| (source.name.clone(), source.clone())).collect(),
            secrets: facts.secrets.clone(),
            ..Self::default()
        };
        let answers = facts.channels.values().filter_map(|it| Some((it.url.clone(), Ok(it.version.clone()?))));
        setup.outside.channels.extend(answers);
        setup.outside.paused_all.clone_from(&facts.paused_all);
        setup
    }
}

impl Live {
    pub fn add_to(&self, world: &mut World) {
        for job in self.jobs.iter() {
            let spec = world.plans.get(&job.plan).map(|(_, plan)| plan.spec.clone());
            let spec = spec.unwrap_or_else(|| Arc::new(Spec::new(PlanSpec::default())));
            world.add_job(job.clone(), spec, self.jobs.pods_of(&job.uid));
        }
        world.store_ledger(Actor::Person, self.ledger.clone());
    }
}

/// The Plan stays the same object, and keeps what others have put on it.
pub(super) fn lay_over(plan: &mut Plan, known: Plan) {
    let mut metadata = known.metadata;
    metadata.labels.get_or_insert_default().extend(plan.metadata.labels.take().unwrap_or_default());
    metadata.annotations.get_or_insert_default().extend(plan.metadata.annotations.take().unwrap_or_default());
    (plan.metadata, plan.status) = (metadata, known.status.filter(|_| known.spec.channel == plan.spec.channel));
}

fn plan(facts: &PlanFacts, status: Option<&PlanStatus>) -> Plan {
    let map = |pairs: &Pairs| Some(BTreeMap::from_iter(pairs.iter().map(|(key, value)| (key.into(), value.into()))));
    let metadata = ObjectMeta {
        name: Some(facts.name.to_string()),
        uid: Some(facts.uid.to_string()),
        generation: Some(facts.generation),
        labels: map(&facts.labels),
        annotations: map(&facts.annotations),
        ..ObjectMeta::default()
    };
    Plan { metadata, spec: PlanSpec::clone(&facts.spec), status: status.cloned() }
}
