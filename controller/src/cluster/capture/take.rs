//! Reads a cluster into a capture. It writes nothing to the cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::pare::{self, Fields};
use super::policy_words::Trusted;
use super::withhold::Withholder;
use super::{Capture, CapturedRead, FORMAT, plans};
use crate::cluster::write::ledger::JOURNAL_KEY;
use crate::cluster::{
    ApiError, Collection, Home, Kind, LEDGER_KEY, PolicyStatuses, Snapshot, WORKLOAD_KINDS, read_history, snapshot,
};
use crate::facts::{Availability, ReadKey, Reading, Text, Timestamp};
use crate::input::Document;
use crate::plan::names;
use crate::policy::{Loader, MANIFEST_KEY, Registry, Source};
use crate::rollout::Needs;

struct Taker<'a> {
    home: &'a Home,
    objects: BTreeMap<String, Vec<Value>>,
    unreadable: BTreeMap<String, String>,
    withholder: Withholder,
}

impl Capture {
    pub async fn take(home: &Home, loader: &Loader) -> anyhow::Result<Self> {
        check_namespace(home).await?;
        let mut snapshot = snapshot(home).await?;
        let mut registry = Registry::new(loader.standard());
        snapshot.sources.iter().for_each(|source| registry.put(loader.load(source)));
        snapshot.fill(home, &Needs::default(), &registry).await;

        let mut taker =
            Taker { home, objects: BTreeMap::new(), unreadable: BTreeMap::new(), withholder: Withholder::default() };
        let (mut maps, mut plans) = taker.rollout().await.context("cannot read the cluster")?;
        let taken_at = Timestamp::now();
        let mut history = read_history(home).await.context("cannot read the history")?;
        let published = PolicyStatuses::read(home).await.context("cannot read the cluster")?.unwrap_or_default();
        taker.workloads().await.context("cannot read the cluster")?;

        let Taker { mut objects, mut unreadable, mut withholder, .. } = taker;
        let installed = registry.list().into_iter().map(|policy| (policy.name, policy.stock));
        let published = published.policies.into_iter().map(|policy| (policy.name, policy.stock));
        withholder.trusted = Trusted::new(installed.chain(published), &history);
        // These come first, since a status may quote a policy's config.
        let policies = Vec::from_iter(snapshot.sources.iter().map(|source| policy(&mut withholder, source)));
        let ledger = maps.iter_mut().find(|map| map["metadata"]["name"] == home.ledger_name());
        let ledger = ledger.and_then(|map| map.get_mut("data")?.get_mut(LEDGER_KEY));
        let ledger = ledger.and_then(|json| if let Value::String(json) = json { Some(json) } else { None });
        let digests = plans::withhold(&mut withholder, &mut plans, ledger, &snapshot.facts.secrets, taken_at);
        objects.values_mut().flatten().for_each(|object| withholder.clean(object));
        for map in &mut maps {
            let has_statuses = map["metadata"]["name"] == home.policy_statuses_name();
            let Some(data) = map.get_mut("data").and_then(Value::as_object_mut) else { continue };
            // The history has its entries.
            data.remove(JOURNAL_KEY);
            for (_, value) in data.iter_mut().filter(|(key, _)| *key != LEDGER_KEY) {
                let Value::String(text) = value else { continue };
                if has_statuses {
                    withholder.policy_statuses(text, taken_at);
                }
                withholder.clean_embedded(text);
            }
        }
        withholder.history(&mut history);
        let mut history = json!(history);
        withholder.clean(&mut history);
        unreadable.values_mut().for_each(|why| *why = withholder.without_paths(why));
        maps.extend(policies.iter().map(|source| json!(source.to_config_map(Some(&home.namespace)))));
        objects.extend([(Kind::CONFIG_MAPS.to_string(), maps), (Kind::PLANS.to_string(), plans)]);
        Ok(Self {
            api_version: Document::SCENARIO_API_VERSION.to_owned(),
            kind: Self::KIND.to_owned(),
            format: FORMAT,
            taken_at,
            namespace: home.namespace.clone(),
            controller: home.name.clone(),
            objects,
            unreadable,
            history: serde_json::from_value(history)?,
            secrets: secrets(&snapshot),
            digests,
            reads: snapshot.facts.reads.iter().map(|(key, reading)| read(&mut withholder, key, reading)).collect(),
        })
    }
}

impl Taker<'_> {
    /// Reads what changes with each step of a rollout, and gives usher's ConfigMaps and the Plans.
    async fn rollout(&mut self) -> Result<(Vec<Value>, Vec<Value>), ApiError> {
        let (home, mut maps) = (self.home, Vec::new());
        for name in [home.ledger_name(), home.policy_statuses_name(), names::PAUSE_CONFIG_MAP.to_owned()] {
            let map = home.api.get::<Value>(&home.own(Kind::CONFIG_MAPS), &name).await?;
            maps.extend(map.map(|map| pare::object(&map, pare::OWN_CONFIG_MAP)));
        }
        let plans: Vec<Value> = match home.api.list(&home.own(Kind::PLANS)).await {
            Err(error) if error.is_not_found() => Vec::new(),
            plans => plans?,
        };
        plans.iter().for_each(|plan| self.withholder.note_sources(&home.namespace, &plan["spec"]));
        self.add(Kind::NODES.everywhere(), pare::NODE).await?;
        self.add(home.own(Kind::JOBS).labelled(names::CONTROLLER_LABEL), pare::JOB).await?;
        self.objects.entry(Kind::JOBS.to_string()).or_default().iter_mut().for_each(pare::keep_own_annotations);
        if let Err(error) = self.add_pods(Kind::PODS.everywhere().in_large_pages()).await {
            self.go_without(&Kind::PODS, error)?;
            self.add_pods(home.own(Kind::PODS)).await?;
        }
        for name in [home.name.clone(), home.heartbeat_name()] {
            // Without them, whether a controller is alive is unknown, as it would be in the cluster.
            let lease = home.api.get::<Value>(&home.own(Kind::LEASES), &name).await.unwrap_or_default();
            let leases = self.objects.entry(Kind::LEASES.to_string()).or_default();
            leases.extend(lease.map(|lease| pare::object(&lease, pare::OWN_LEASE)));
        }
        Ok((maps, plans.iter().map(|plan| pare::object(plan, pare::PLAN)).collect()))
    }

    async fn workloads(&mut self) -> Result<(), ApiError> {
        let workloads = WORKLOAD_KINDS.iter().map(|(_, kind)| (kind.clone().everywhere(), pare::WORKLOAD));
        let others = [
            (Kind::BUDGETS.everywhere(), pare::BUDGET),
            (Kind::CLAIMS.everywhere(), pare::CLAIM),
            (Kind::VOLUMES.everywhere(), pare::VOLUME),
            (Kind::VOLUME_ATTACHMENTS.everywhere(), pare::ATTACHMENT),
            (Kind::LEASES.within(names::NODE_LEASE_NAMESPACE), pare::NODE_LEASE),
        ];
        for (collection, fields) in workloads.chain(others) {
            if let Err(error) = self.add(collection.clone().in_large_pages(), fields).await {
                self.go_without(&collection.kind, error)?;
            }
        }
        Ok(())
    }

    async fn add(&mut self, from: Collection, fields: Fields) -> Result<(), ApiError> {
        let all = self.objects.entry(from.kind.to_string()).or_default();
        let add = |object: Value| {
            all.push(pare::object(&object, fields));
            Ok(())
        };
        self.home.api.list_each(&from, add).await.map(drop)
    }

    async fn add_pods(&mut self, from: Collection) -> Result<(), ApiError> {
        let all = self.objects.entry(from.kind.to_string()).or_default();
        let add = |pod: Value| {
            self.withholder.note_sources(pod["metadata"]["namespace"].as_str().unwrap_or_default(), &pod["spec"]);
            all.push(pare::pod(&pod));
            Ok(())
        };
        self.home.api.list_each(&from, add).await.map(drop)
    }

    /// Only a missing right is gone without. Any other error may pass, and would leave a capture that misleads.
    fn go_without(&mut self, kind: &Kind, error: ApiError) -> Result<(), ApiError> {
        if !matches!(error, ApiError::MissingRight(_)) {
            return Err(error);
        }
        self.unreadable.insert(kind.to_string(), error.to_string());
        Ok(())
    }
}

/// Every list in a namespace that does not exist is empty, which would pass for a cluster with no Plans.
async fn check_namespace(home: &Home) -> anyhow::Result<()> {
    // Without the right to read namespaces, nothing can be told.
    if let Ok(None) = home.api.get::<Value>(&Kind::NAMESPACES.everywhere(), &home.namespace).await {
        bail!(
            "there is no namespace {}: name the one that has the Plans with -n; `kubectl get plans -A` shows it",
            home.namespace
        );
    }
    Ok(())
}

/// The hashes that are kept are those that the Plans' status shows.
fn secrets(snapshot: &Snapshot) -> Option<BTreeMap<Text, Text>> {
    let pinned = snapshot.ledger.iter().flatten().flat_map(|ledger| ledger.plans.values()).map(|it| &it.current.pinned);
    let specs = snapshot.facts.plans.values().map(|plan| &plan.spec).chain(pinned);
    let hashed = BTreeSet::from_iter(specs.flat_map(|spec| spec.hashed_secrets()));
    let entry = |(name, hash): (&Text, &Text)| {
        (name.clone(), if hashed.contains(&**name) { hash.clone() } else { "withheld".into() })
    };
    (!snapshot.secrets_hidden).then(|| snapshot.facts.secrets.iter().map(entry).collect())
}

/// Keys that usher does not read stay, and are empty.
fn policy(withholder: &mut Withholder, source: &Source) -> Source {
    let (mut clean, text) = (source.clone(), source.manifest().unwrap_or_default());
    let manifest = withholder.clean_manifest(&text);
    let is_other = |key: &str| !key.contains(".wasm") && !key.starts_with("pulled.");
    clean.data.iter_mut().filter(|(key, _)| is_other(key)).for_each(|(_, text)| text.clear());
    clean.binary_data.iter_mut().filter(|(key, _)| is_other(key)).for_each(|(_, bytes)| bytes.clear());
    if source.manifest().is_ok() {
        clean.binary_data.remove(MANIFEST_KEY);
        clean.data.insert(MANIFEST_KEY.to_owned(), manifest);
    }
    // The artifact's manifest and its signature must stay byte for byte, or the module would be refused.
    if let Some(mut pulled) = source.pulled() {
        let texts = [&mut pulled.reference].into_iter().chain(&mut pulled.fault).chain(&mut pulled.warning);
        texts.for_each(|text| *text = withholder.without_paths(text));
        return clean.with_pulled(&pulled);
    }
    clean
}

fn read(withholder: &mut Withholder, key: &ReadKey, reading: &Availability<Reading>) -> CapturedRead {
    let (mut items, error) = match reading {
        Availability::Known(reading) => (reading.items.clone(), None),
        Availability::Unavailable(why) => (Vec::new(), Some(withholder.without_paths(why).into())),
    };
    items.iter_mut().for_each(|item| withholder.clean_granted(item));
    CapturedRead { policy: key.policy.clone(), name: key.name.clone(), items, error }
}
