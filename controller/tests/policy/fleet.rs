//! A few nodes and Plans on which passes are run. Nothing acts on their outcome but for storing the ledger.

use std::sync::{Arc, LazyLock};

use jiff::SignedDuration;
use serde_json::{Value, json};
use usher::facts::{Condition, Facts, NodeFacts, PlanFacts, Timestamp};
use usher::job::Settings;
use usher::policy::{Compiler, Loaded, Loader, Registry, Source};
use usher::rollout::{self, Input, Ledger, NodeIndex, Outcome, PlanReport, Wait, WaitSource};

pub fn new_loader() -> Loader {
    Loader::new(Compiler::Child(env!("CARGO_BIN_EXE_usher").into())).unwrap()
}

pub static LOADER: LazyLock<Loader> = LazyLock::new(new_loader);

/// The Plans `os` and `k3s`, each of concurrency 1, which may share a node.
pub struct Fleet {
    pub registry: Registry,
    pub facts: Arc<Facts>,
    pub ledger: Option<Ledger>,
    pub now: Timestamp,
    pub last: Outcome,
    node_index: NodeIndex,
}

impl Fleet {
    pub fn new(nodes: usize) -> Self {
        let now = "2026-03-02T10:00:00Z".parse().unwrap();
        let mut facts = Facts::default();
        for number in 0..nodes {
            let name = format!("node-{number}");
            let node = NodeFacts {
                name: name.as_str().into(),
                uid: format!("uid-{number}").into(),
                labels: [("kubernetes.io/hostname", name.as_str())].into_iter().collect(),
                conditions: vec![Condition { kind: "Ready".into(), status: "True".into(), ..Condition::default() }],
                ..NodeFacts::default()
            };
            facts.nodes.put(node, now);
        }
        for name in ["os", "k3s"] {
            let plan = json!({
                "apiVersion": "upgrade.cattle.io/v1",
                "kind": "Plan",
                "metadata": {"name": name, "namespace": "system-upgrade", "uid": name, "labels": {"tier": name},
                    "annotations": {"usher.upgrade.cattle.io/waive": "one-per-node"}},
                "spec": {"concurrency": 1, "version": "v2", "nodeSelector": {}, "upgrade": {"image": "upgrader"}},
            });
            facts.put_plan(PlanFacts::new(&serde_json::from_value(plan).unwrap()));
        }
        let standard = LOADER.standard();
        assert_eq!(standard.fault(), None);
        let (last, node_index) = Default::default();
        Self {
            registry: Registry::new(standard),
            facts: Arc::new(facts),
            ledger: Some(Ledger::default()),
            now,
            last,
            node_index,
        }
    }

    /// Leaves `os` as the only Plan, with these fields in its spec.
    pub fn edit_os(&mut self, fields: Value, annotations: Value) {
        let mut spec = json!({"concurrency": 1, "version": "v2", "nodeSelector": {}, "upgrade": {"image": "upgrader"}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let plan = json!({"metadata": {"name": "os", "uid": "os", "annotations": annotations}, "spec": spec});
        let facts = Arc::make_mut(&mut self.facts);
        facts.plans.clear();
        facts.put_plan(PlanFacts::new(&serde_json::from_value(plan).unwrap()));
    }

    pub fn install(&mut self, source: &Source) -> Loaded {
        self.registry.expect(source);
        let loaded = LOADER.load(source);
        self.registry.put(loaded.clone());
        loaded
    }

    pub fn pass(&mut self) -> &mut Self {
        let settings = Arc::new(Settings::new("usher", "system-upgrade"));
        let (facts, ledger) = (&self.facts, self.ledger.as_ref());
        let input = Input { facts, ledger, settings: &settings, now: self.now, standstill: None, focus: None };
        self.last = rollout::pass(input, &mut self.registry, &mut self.node_index);
        self.ledger = self.last.ledger.take().or(self.ledger.take());
        assert_eq!(Arc::strong_count(&self.facts), 1, "the sandbox has kept the facts");
        self
    }

    pub fn after(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        self
    }

    pub fn report(&self, plan: &str) -> &PlanReport {
        self.last.reports.iter().find(|report| &*report.name == plan).unwrap()
    }

    pub fn slots(&self, plan: &str) -> usize {
        self.report(plan).slots.len()
    }

    pub fn wait(&self, plan: &str, policy: &str) -> Option<&Wait> {
        self.report(plan).waits.iter().find(|wait| wait.source.policy().is_some_and(|name| &**name == policy))
    }

    /// Why a policy that is out of order holds the Plan.
    #[track_caller]
    pub fn cause(&self, plan: &str, policy: &str) -> &str {
        let wait = self.wait(plan, policy).unwrap_or_else(|| panic!("{policy} does not hold {:#?}", self.report(plan)));
        assert!(matches!(wait.source, WaitSource::Unusable { .. }), "{wait:?}");
        &wait.reason.text
    }
}

/// Installs a policy called `bad` that selects `os`. It must hold that Plan for this cause, and no other Plan.
#[track_caller]
pub fn assert_fails_closed(source: &Source, cause: &str) {
    let mut fleet = Fleet::new(3);
    fleet.install(source);
    fleet.pass();
    assert_says(fleet.cause("os", "bad"), cause);
    assert_eq!([fleet.slots("os"), fleet.slots("k3s")], [0, 1]);
    assert_eq!(fleet.wait("k3s", "bad"), None);
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}
