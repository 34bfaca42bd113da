//! One controller on the simulator's cluster, with a record of its passes. Containers run until a test ends them.

use std::time::{Duration, Instant};

use jiff::SignedDuration;
use serde_json::{Value, json};
use usher::facts::{Facts, NodeFacts, Step, Text};
use usher::job::Settings;
use usher::plan::names;
use usher::policy::{Compiler, Loader, Registry, Source};
use usher::rollout::{self, Action, ChangeKind, Input, NodeIndex, Outcome, PlanReport, PolicyState};
use usher::simulate::world::{Behaviour, Rule, World};
use usher::simulate::{MINUTE, Millis, SECOND, Simulation, Surroundings};

/// Five stock policies that each have a say in every rollout.
pub const POLICIES: [(&str, &str); 5] = [
    ("turns", "{stock: one-at-a-time, config: {scope: node}}"),
    ("finish", "{stock: finish-first}"),
    ("calm", "{stock: settle, config: {for: 1m}}"),
    ("lanes", "{stock: lanes, config: {laneLabel: pool, groupLabel: zone}}"),
    ("budget", "{stock: budget, config: {maxUnavailable: 50%, per: zone}}"),
];

#[derive(Clone, Copy, Debug)]
pub enum Rolling {
    /// Each Plan has a pool of its own.
    SideBySide,
    /// All select every node. The first takes the slots, and the others are held node by node, in every pass.
    InTurn,
}

pub struct Harness {
    pub simulation: Simulation<Probe>,
    /// Of the last pass that was committed.
    pub reports: Vec<PlanReport>,
    pub commits: u64,
}

/// Stands around each pass.
#[derive(Default)]
pub struct Probe {
    pub passes: Vec<PassRecord>,
    /// Changes what a pass sees, as a late watch would.
    pub edit_facts: Option<fn(&mut Facts)>,
    /// The actions that never leave the controller.
    pub withholds: Option<fn(&Action) -> bool>,
    /// Runs each pass a second time with nothing kept from earlier passes, and requires the same outcome.
    pub compares_uncached: bool,
}

#[allow(dead_code, reason = "the tests and the benchmark each read only some fields")]
pub struct PassRecord {
    pub took: Duration,
    pub fuel: u64,
    pub calls: u64,
    pub admits: bool,
    pub writes_ledger: bool,
    pub actions: Vec<Action>,
    pub again: bool,
    pub withdraws: bool,
    pub policies: Vec<PolicyState>,
}

impl Surroundings for Probe {
    fn pass(&mut self, number: u64, input: Input<'_>, policies: &mut Registry, node_index: &mut NodeIndex) -> Outcome {
        let mut facts = input.facts.clone();
        self.edit_facts.inspect(|edit| edit(std::sync::Arc::make_mut(&mut facts)));
        let input = Input { facts: &facts, ..input };
        policies.take_usage();
        let began = Instant::now();
        let mut outcome = rollout::pass(input, policies, node_index);
        let (took, usage) = (began.elapsed(), policies.take_usage());
        assert_eq!(outcome.illegal, []);
        if self.compares_uncached {
            let uncached = rollout::pass(input, policies, &mut NodeIndex::default());
            assert_eq!((&outcome.ledger, &outcome.reports), (&uncached.ledger, &uncached.reports), "in pass {number}");
        }
        self.passes.push(PassRecord {
            took,
            fuel: usage.iter().map(|it| it.fuel).sum(),
            calls: usage.iter().map(|it| it.calls).sum(),
            admits: outcome.changes.iter().any(|change| change.kind == ChangeKind::Admitted),
            writes_ledger: outcome.ledger.is_some(),
            actions: outcome.actions.clone(),
            again: outcome.again,
            withdraws: outcome.withdraws,
            policies: policies.list().into_iter().map(|it| it.state).collect(),
        });
        outcome.actions.retain(|action| !self.withholds.is_some_and(|withholds| withholds(action)));
        outcome
    }
}

impl Harness {
    /// The controller starts when time first runs.
    pub fn new(nodes: usize, policies: &[(&str, &str)], compiler: Compiler) -> Self {
        // A Job has no deadline, and fails with its first pod.
        let settings =
            Settings { active_deadline_seconds: 0, backoff_limit: 0, ..Settings::new("usher", "system-upgrade") };
        // A Wednesday.
        let mut world = World::new(settings, "2030-01-02T12:00:00Z".parse().unwrap(), 0);
        let does = Behaviour { takes: Some(10_000 * MINUTE), ..Behaviour::default() };
        world.rules.extend([Step::Prepare, Step::Upgrade].map(|step| Rule {
            step,
            does: does.clone(),
            ..Rule::default()
        }));
        let loader = Loader::new(compiler).unwrap();
        for (name, manifest) in policies {
            let loaded = loader.load(&Source::stock(*name, *manifest));
            assert_eq!(loaded.fault(), None, "{name} loads");
            world.set_policy(name, Some(loaded));
        }
        let simulation = Simulation::new(world, loader.standard(), Probe::default());
        let mut harness = Self { simulation, reports: Vec::new(), commits: 0 };
        harness.simulation.restart(0, 0);
        (0..nodes).for_each(|number| harness.add_node(number, &format!("node-{number:04}")));
        harness
    }

    pub fn world(&mut self) -> &mut World {
        &mut self.simulation.world
    }

    pub fn probe(&mut self) -> &mut Probe {
        self.simulation.surroundings()
    }

    /// Fifty Plans: five roll, with a slot for every tenth node between them, and the rest await a window on every node.
    pub fn start_fifty_plans(&mut self, rolling: Rolling) {
        let slots = self.world().nodes.len() / 10;
        for number in 0..5 {
            let (concurrency, labels) = match rolling {
                Rolling::SideBySide => (slots / 5, json!({"pool": format!("pool-{number}")})),
                Rolling::InTurn => (slots, json!({})),
            };
            let spec = json!({"concurrency": concurrency, "cordon": true, "nodeSelector": {"matchLabels": labels}});
            self.put_plan(&format!("rolling-{number}"), spec);
        }
        for number in 0..45 {
            let window = json!({"days": ["sunday"], "startTime": "01:00", "endTime": "02:00"});
            self.put_plan(&format!("waiting-{number}"), json!({"concurrency": 1, "window": window}));
        }
        self.run_for(1);
    }

    pub fn add_node(&mut self, number: usize, name: &str) {
        let own = [
            (names::HOSTNAME_LABEL.to_owned(), format!("host-{number}")),
            ("pool".to_owned(), format!("pool-{}", number % 5)),
            ("zone".to_owned(), format!("zone-{}", number % 3)),
        ];
        let traits = (3..15).map(|at| (format!("example.com/trait-{at}"), format!("value-{at}")));
        let created = self.world().start - SignedDuration::from_hours(24);
        self.world().add_node(NodeFacts {
            name: name.into(),
            uid: format!("{number:036}").into(),
            created,
            labels: own.into_iter().chain(traits).collect(),
            kubelet_version: "v1.34.1+k3s1".into(),
            boot_id: format!("{number:036}").into(),
            ..NodeFacts::default()
        });
        // Sends the watch event now, so that a large fleet's events do not pile up.
        self.simulation.next_time();
    }

    pub fn put_plan(&mut self, name: &str, fields: Value) {
        let mut spec = json!({"version": "v1", "nodeSelector": {}, "upgrade": {"image": "example/upgrade"}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let plan = json!({"metadata": {"name": name, "uid": name}, "spec": spec});
        self.world().apply_plan(serde_json::from_value(plan).unwrap());
    }

    /// Has up to so many running containers exit, and gives how many did. With last words they fail.
    pub fn end_containers(&mut self, most: usize, last_words: Option<&str>) -> usize {
        let (world, fails) = (self.world(), last_words.map(|words| (1, Text::from(words))));
        let pods = Vec::from_iter(world.pods.keys().cloned());
        pods.iter().filter(|pod| world.exit_container(pod, fails.clone())).take(most).count()
    }

    /// The slots in the stored ledger's JSON.
    pub fn slots(&self) -> Vec<Value> {
        let ledger: Value = serde_json::from_str(self.simulation.world.ledger.json.as_deref().unwrap_or("{}")).unwrap();
        ledger["slots"].as_array().cloned().unwrap_or_default()
    }

    pub fn run_for(&mut self, seconds: i64) {
        let limit = self.world().now + seconds * SECOND;
        assert!((0..1_000_000).any(|_| !self.step(limit)), "the passes do not come to rest");
    }

    /// Plays the next event that is due by `limit`, and gives whether there was one.
    pub fn step(&mut self, limit: Millis) -> bool {
        let stepped = self.simulation.step(limit);
        self.world().happenings.clear();
        if let Some(decision) = self.simulation.decisions.pop() {
            (self.reports, self.commits) = (decision.reports, self.commits + 1);
        }
        stepped
    }
}
