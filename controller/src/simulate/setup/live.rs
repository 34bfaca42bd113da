//! Starts a rehearsal from a cluster as it is now, or as a capture has it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::Setup;
use super::durations::Durations;
use super::inventory::Inventory;
use crate::cluster::{Capture, Home, Kind, Snapshot, read_history, snapshot};
use crate::facts::{
    Availability, Jobs, LiveDigests, NodeFacts, Pairs, PlanFacts, Spec, Text, Timestamp, channel_digest,
};
use crate::input::{Document, Problem};
use crate::plan::{Plan, PlanSpec, PlanStatus, names};
use crate::policy::{Loaded, Loader, Registry};
use crate::rollout::Needs;
use crate::simulate::Scenario;
use crate::simulate::world::{Actor, World};

/// What a cluster has that files do not.
#[derive(Clone)]
pub(super) struct Live {
    pub read_at: Timestamp,
    jobs: Jobs,
    ledger: Option<Arc<str>>,
    /// An error is the right that is missing.
    pub inventory: Result<Inventory, String>,
    /// By Plan.
    pub durations: BTreeMap<Text, Durations>,
    /// The Plans as the cluster has them, with no file laid over them.
    specs: BTreeMap<Text, Arc<Spec>>,
    /// Keeps their modules compiled.
    _policies: Vec<Loaded>,
}

impl Setup {
    /// It only reads. The documents are laid over the cluster as `kubectl apply` would.
    pub async fn live(home: &Home, documents: &[Document], loader: &Loader) -> anyhow::Result<Self> {
        let mut setup = Self::default();
        let mut snapshot = setup.start_from(home).await?;
        setup.read(documents)?;

        let policies = Vec::from_iter(setup.policies.values().map(|source| loader.load(source)));
        let mut registry = Registry::new(loader.standard());
        policies.iter().for_each(|policy| registry.put(policy.clone()));
        snapshot.fill(home, &Needs::default(), &registry).await;
        setup.take_reads(&snapshot);
        setup.live = setup.live.map(|live| Live { _policies: policies, ..live });
        Ok(setup)
    }

    /// Whether a pod of the cluster could be in a Plan's way. An error is why its pods are not known.
    pub fn meets_pods(&self) -> Result<bool, &str> {
        let drains = self.plans.values().any(|plan| plan.spec.drain.is_some());
        match self.live.as_ref().map(|live| &live.inventory) {
            Some(Ok(inventory)) => Ok(drains || inventory.fills_one_of(&self.nodes)),
            Some(Err(why)) if drains => Err(why),
            _ => Ok(false),
        }
    }

    /// What is taken for granted about the cluster's pods, and so may hide a blocker.
    pub fn notes_on_pods(&self) -> Vec<String> {
        self.live.iter().flat_map(|live| &live.inventory).flat_map(|inventory| inventory.notes.clone()).collect()
    }

    /// Starts from the capture that is among the documents, or that their Scenario names.
    pub(super) fn read_capture(&mut self, documents: &[Document]) -> Result<(), Problem> {
        for document in documents {
            let named = document.value["capture"].as_str().filter(|_| Scenario::is(document));
            if named.is_none() && !Capture::is(document) {
                continue;
            }
            let place = if named.is_some() { "capture" } else { "kind" };
            if self.live.is_some() {
                return Err(document.error(place, "a simulation starts from one cluster; give one capture, or --live"));
            }
            let capture = match named {
                Some(path) => Capture::read(&Path::new(document.file()).with_file_name("").join(path))?,
                None => Capture::from_document(document)?,
            };
            let read = || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
                runtime.block_on(async { self.start_from(&capture.into_home()).await })
            };
            let snapshot = read().map_err(|error: anyhow::Error| document.error(place, format!("{error:#}")))?;
            self.take_reads(&snapshot);
        }
        Ok(())
    }

    async fn start_from(&mut self, home: &Home) -> anyhow::Result<Snapshot> {
        let mut snapshot = snapshot(home).await?;
        let ledger = std::mem::replace(&mut snapshot.ledger, Ok(None))?.map(|ledger| ledger.encode().into());
        let facts = &snapshot.facts;
        let plan = |(name, facts): (&Text, &Arc<PlanFacts>)| (name.clone(), plan(facts, snapshot.statuses.get(name)));
        self.plans = facts.plans.iter().map(plan).collect();
        self.nodes = facts.nodes.iter().map(|node| (node.name.clone(), without_volumes(node))).collect();
        self.policies = snapshot.sources.iter().map(|source| (source.name.clone(), source.clone())).collect();
        self.secrets = facts.secrets.clone();
        let answers = facts.channels.values().filter_map(|it| Some((it.url.clone(), Ok(it.version.clone()?))));
        self.outside.channels.extend(answers);
        self.outside.paused_all.clone_from(&facts.paused_all);
        self.outside.digests.clone_from(&facts.live_digests);
        self.outside.without_lease = self.without_lease(home).await;

        (self.settings.namespace, self.settings.controller) = (home.namespace.clone(), home.name.clone());
        match snapshot.settings.clone() {
            Some(published) => self.settings = self.settings.clone().with_published(published),
            None => {
                self.notes.push("no controller has published its settings, so they are taken to be the chart's".into())
            }
        }
        if snapshot.secrets_hidden {
            self.notes.push("you may not list Secrets, so only those that the Plans' status names are known".into());
        }
        let inventory = match Inventory::read(home, &facts.nodes).await {
            Err(error) if error.code() == Some(403) => Err(error.to_string()),
            inventory => Ok(inventory?),
        };
        let durations = Durations::read(&read_history(home).await?, home.now());
        let read_at = Timestamp::from_second(home.now().as_second())?;
        let specs = facts.plans.iter().map(|(name, plan)| (name.clone(), plan.spec.clone())).collect();
        self.live = Some(Live {
            read_at,
            jobs: facts.jobs.clone(),
            ledger,
            inventory,
            durations,
            specs,
            _policies: Vec::new(),
        });
        Ok(snapshot)
    }

    fn take_reads(&mut self, snapshot: &Snapshot) {
        let known = snapshot.facts.reads.iter().filter(|(_, sight)| matches!(sight, Availability::Known(_)));
        self.outside.seen = known.map(|(key, sight)| (key.clone(), sight.clone())).collect();
    }

    /// Where Leases cannot be read, every node is taken to keep one, as kubelets do.
    async fn without_lease(&self, home: &Home) -> BTreeSet<Text> {
        let mut without = BTreeSet::from_iter(self.nodes.keys().cloned());
        let see = |lease: Value| {
            without.remove(lease["metadata"]["name"].as_str().unwrap_or_default());
            Ok(())
        };
        let listed = home.api.list_each(&Kind::LEASES.within(names::NODE_LEASE_NAMESPACE).in_large_pages(), see).await;
        listed.map(|_| without).unwrap_or_default()
    }
}

impl Live {
    pub fn add_to(self, world: &mut World) {
        for (name, durations) in &self.durations {
            let spec = self.specs.get(name).or(world.plans.get(name).map(|(_, plan)| &plan.spec));
            world.paces.extend(spec.map(|spec| (name.clone(), durations.pace(spec, &world.settings))));
        }
        if let Ok(Inventory { workloads, budgets, .. }) = self.inventory {
            world.add_real_workloads(workloads, budgets);
        }
        for job in self.jobs.iter() {
            let spec = world.plans.get(&job.plan).map(|(_, plan)| plan.spec.clone());
            let spec = spec.unwrap_or_else(|| Arc::new(Spec::new(PlanSpec::default())));
            world.add_job(job.clone(), spec, self.jobs.pods_of(&job.uid));
        }
        world.store_ledger(Actor::Person, self.ledger);
    }
}

/// No pretend volume is ever attached, so a drain under way has none to wait for.
fn without_volumes(node: &NodeFacts) -> NodeFacts {
    let mut node = NodeFacts { volumes: Vec::new(), ..node.clone() };
    let drains = node.marks.iter_mut().filter_map(|(_, mark)| mark.slot.as_mut()?.drain.as_mut());
    drains.for_each(|drain| drain.volumes.clear());
    node
}

/// The Plan stays the same object, and keeps what others have put on it.
pub(super) fn lay_over(plan: &mut Plan, known: Plan, digests: &LiveDigests) {
    // A capture has a stand-in for the channel's path.
    let channel = |spec| digests.restore(channel_digest(spec));
    let has_same_channel = channel(&known.spec) == channel(&plan.spec);
    let mut metadata = known.metadata;
    metadata.labels.get_or_insert_default().extend(plan.metadata.labels.take().unwrap_or_default());
    metadata.annotations.get_or_insert_default().extend(plan.metadata.annotations.take().unwrap_or_default());
    (plan.metadata, plan.status) = (metadata, known.status.filter(|_| has_same_channel));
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
