//! Generated facts, and the least of a driver that it takes to move slots along: actions take effect at once.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};
use usher::facts::{Availability, Condition, Facts, JobFacts, JobState, NodeFacts, PlanFacts, Stamp, Text, Timestamp};
use usher::policy::{Compiler, Loader, Registry, Source};
use usher::rollout::{self, Action, Input, Ledger, NodeIndex, NodePatch, Outcome};
use usher::{job, plan::names};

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

pub struct Fleet {
    pub facts: Arc<Facts>,
    pub ledger: Option<Ledger>,
    pub registry: Registry,
    pub node_index: NodeIndex,
    pub now: Timestamp,
    settings: Arc<job::Settings>,
}

impl Fleet {
    pub fn new(nodes: usize, policies: &[(&str, &str)], compiler: Compiler) -> Self {
        let loader = Loader::new(compiler).unwrap();
        let mut registry = Registry::new(loader.standard());
        for (name, manifest) in policies {
            let loaded = loader.load(&Source::stock(*name, *manifest));
            assert_eq!(loaded.fault(), None, "{name} loads");
            registry.put(loaded);
        }
        // A Wednesday.
        let now = "2030-01-02T12:00:00Z".parse().unwrap();
        let settings = Arc::new(job::Settings::new("usher", "system-upgrade"));
        let mut fleet =
            Self { facts: Arc::default(), ledger: None, registry, node_index: NodeIndex::default(), now, settings };
        fleet.add_nodes((0..nodes).map(|number| (number, format!("node-{number:04}"))));
        fleet
    }

    /// Fifty Plans: five roll, with a slot for every tenth node between them, and the rest await a window on every node.
    pub fn busy(&mut self, rolling: Rolling) {
        let slots = self.facts.nodes.len() / 10;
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
        self.come_to_rest();
    }

    pub fn add_nodes(&mut self, nodes: impl IntoIterator<Item = (usize, String)>) {
        for (number, name) in nodes {
            let own = [
                (names::HOSTNAME_LABEL.to_owned(), format!("host-{number}")),
                ("pool".to_owned(), format!("pool-{}", number % 5)),
                ("zone".to_owned(), format!("zone-{}", number % 3)),
            ];
            let traits = (3..15).map(|at| (format!("example.com/trait-{at}"), format!("value-{at}")));
            let condition = |(kind, status): (&str, &str)| Condition {
                kind: kind.into(),
                status: status.into(),
                ..Default::default()
            };
            let conditions =
                [("DiskPressure", "False"), ("MemoryPressure", "False"), ("PIDPressure", "False"), ("Ready", "True")];
            self.put_node(NodeFacts {
                name: name.into(),
                uid: format!("{number:036}").into(),
                labels: own.into_iter().chain(traits).collect(),
                kubelet_version: "v1.34.1+k3s1".into(),
                boot_id: format!("{number:036}").into(),
                conditions: conditions.map(condition).into(),
                ..NodeFacts::default()
            });
        }
    }

    /// Gives whether that is news, and so a reason for a pass.
    pub fn put_node(&mut self, node: NodeFacts) -> bool {
        let now = self.now;
        self.facts_mut().nodes.put(node, now)
    }

    pub fn put_plan(&mut self, name: &str, fields: Value) {
        let mut spec = json!({"version": "v1", "nodeSelector": {}, "upgrade": {"image": "example/upgrade"}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let plan = json!({"metadata": {"name": name, "uid": name}, "spec": spec});
        self.facts_mut().put_plan(PlanFacts::new(&serde_json::from_value(plan).unwrap()));
    }

    pub fn put_job(&mut self, uid: Text, stamp: Stamp, state: JobState) {
        let created = self.now;
        self.facts_mut().jobs.put(JobFacts {
            uid,
            name: job::name(&stamp).into(),
            resource_version: Text::default(),
            plan: stamp.plan.clone(),
            node: stamp.node.clone(),
            version: stamp.target.version.clone(),
            hash: stamp.target.hash.clone(),
            stamp: Some(stamp),
            pods_counted: u32::from(state != JobState::Suspended),
            state,
            created,
            cordons: false,
            has_ttl: false,
            has_owner: false,
            deleting: false,
            active: 0,
        });
    }

    pub fn facts_mut(&mut self) -> &mut Facts {
        Arc::get_mut(&mut self.facts).expect("a pass keeps no copy of the facts")
    }

    /// One pass, with nothing stored or done.
    pub fn pass(&mut self) -> Outcome {
        let (facts, ledger, settings) = (&self.facts, self.ledger.as_ref(), &self.settings);
        let input = Input { facts, ledger, settings, now: self.now, standstill: None, focus: None };
        rollout::pass(input, &mut self.registry, &mut self.node_index)
    }

    /// Gives whether anything changed.
    pub fn carry_out(&mut self, outcome: Outcome) -> bool {
        let busy = outcome.ledger.is_some() || !outcome.actions.is_empty();
        self.ledger = outcome.ledger.or(self.ledger.take());
        outcome.actions.into_iter().for_each(|action| self.act(action));
        let facts = self.facts_mut();
        let known = facts.pods.len() + facts.leases.len();
        facts.pods.extend(outcome.needs.pods.into_iter().map(|node| (node, Availability::Known(Vec::new()))));
        facts
            .leases
            .extend(outcome.needs.leases.into_iter().map(|node| (node, Availability::Known(Default::default()))));
        busy || known != facts.pods.len() + facts.leases.len()
    }

    pub fn come_to_rest(&mut self) {
        for _ in 0..100 {
            let outcome = self.pass();
            if !self.carry_out(outcome) {
                return;
            }
        }
        panic!("the passes do not come to rest");
    }

    /// Lets up to so many running Jobs end in that way, and gives how many did.
    pub fn end_jobs(&mut self, most: usize, state: &JobState) -> usize {
        let running = self.facts.jobs.iter().filter(|job| job.state == JobState::Running);
        let running: Vec<Text> = running.take(most).map(|job| job.uid.clone()).collect();
        for uid in &running {
            self.edit_job(uid, |job| (job.state, job.pods_counted) = (state.clone(), 1));
        }
        running.len()
    }

    pub fn let_pass(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    fn act(&mut self, action: Action) {
        let now = self.now;
        match action {
            Action::PatchNode(patch) => self.patch_node(patch),
            Action::CreateJob(order) => {
                let uid = format!("{}-{:023}", order.stamp.slot, order.stamp.attempt);
                self.put_job(uid.into(), order.stamp, JobState::Suspended);
            }
            Action::TryPod(order) => drop(self.facts_mut().trials.insert(job::name(&order.stamp).into(), now)),
            Action::ResumeJob(job) => {
                self.edit_job(&job.uid, |job| (job.state, job.pods_counted) = (JobState::Running, 1))
            }
            Action::ExpireJob(job, _) => self.edit_job(&job.uid, |job| job.has_ttl = true),
            Action::DeleteJob(job) => drop(self.facts_mut().jobs.remove(&job.uid)),
            other => panic!("this fleet has no pods and no Jobs of others: {other:?}"),
        }
    }

    fn edit_job(&mut self, uid: &str, edit: impl FnOnce(&mut JobFacts)) {
        let mut job = self.facts.jobs.get(uid).unwrap().clone();
        edit(&mut job);
        self.facts_mut().jobs.put(job);
    }

    fn patch_node(&mut self, patch: NodePatch) {
        let mut node = self.facts.nodes.named(&patch.name).unwrap().clone();
        for (key, value) in &patch.labels {
            node.labels = node.labels.with(key, Some(value));
        }
        let marks = node.marks.iter().map(|(key, mark)| (key.to_string(), serde_json::to_string(mark).unwrap()));
        let others = node.annotations.iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
        let kept: Vec<_> = marks.chain(others).filter(|(key, _)| !patch.annotations.contains_key(key)).collect();
        let set = patch.annotations.into_iter().filter_map(|(key, value)| Some((key, value?)));
        node.set_annotations(kept.into_iter().chain(set));
        node.unschedulable = patch.unschedulable.unwrap_or(node.unschedulable);
        self.put_node(node);
    }
}
