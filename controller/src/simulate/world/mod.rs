//! The pretend cluster: what its API server stores, and the parts of Kubernetes that act on that.

mod all_pods;
mod api;
mod budgets;
mod constraints;
mod hindrances;
mod jobs;
mod kubelet;
mod nodes;
mod outside;
mod record;
mod scheduler;
mod script;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::SignedDuration;

pub use api::{Rejection, StoredLedger};
pub use budgets::{Budget, BudgetStatus, Limit};
pub use constraints::Constraints;
pub use hindrances::{Hindrance, HindranceKind};
pub use jobs::Job;
pub use kubelet::Pod;
pub use nodes::{Flapping, Node};
pub use outside::Outside;
pub use record::{Actor, Happening, Run, RunResult};
pub use script::{Behaviour, Death, Pace, Rule};
pub use workloads::{RealPod, Traits, Workload};

use super::agenda::{Agenda, Millis};
use super::random::SeededRandom;
use crate::facts::{
    BudgetFacts, JobFacts, JobPod, NodeFacts, PlanFacts, PodFacts, PodSummary, ProtectedPod, Text, Timestamp,
    WorkloadRef, short_digest,
};
use crate::job::Settings;
use crate::plan::Plan;
use crate::policy::Loaded;

pub struct World {
    pub settings: Arc<Settings>,
    pub start: Timestamp,
    pub now: Millis,
    /// The longest that a part of Kubernetes takes to react.
    pub lag: Millis,
    /// What containers do. A later rule overrides an earlier one.
    pub rules: Vec<Rule>,
    /// By Plan.
    pub paces: BTreeMap<Text, Pace>,
    /// Every container that has started, in that order.
    pub runs: Vec<Run>,
    /// What has happened since this was last emptied.
    pub happenings: Vec<Happening>,

    // What the API server stores. Change it through methods, which tell the watchers.
    pub ledger: StoredLedger,
    pub plans: BTreeMap<Text, (Plan, Arc<PlanFacts>)>,
    pub nodes: BTreeMap<Text, Node>,
    /// Their hashes, by name.
    pub secrets: BTreeMap<Text, Text>,
    pub policies: BTreeMap<Text, Loaded>,
    /// By UID.
    pub jobs: BTreeMap<Text, Job>,
    /// The Jobs' pods, by UID.
    pub pods: BTreeMap<Text, Pod>,
    pub outside: Arc<Outside>,

    job_names: BTreeSet<Text>,
    /// The Jobs' pods that are meant for a node, by its name.
    pods_for: BTreeMap<Text, Vec<Text>>,
    workloads: workloads::Workloads,
    pod_watches: all_pods::PodWatches,
    turns: script::Turns,
    /// The nodes whose next renewal of their Lease is on the agenda.
    renewing: BTreeSet<Text>,
    agenda: Agenda<WorldEvent>,
    notices: Vec<Notice>,
    /// How many nodes and Plans have had each name, so that a recreated one gets a new UID.
    lives: BTreeMap<Text, u32>,
    serial: u64,
    random: SeededRandom,
}

/// What a watch delivers.
#[derive(Clone)]
pub(super) enum Notice {
    Ledger(Text),
    Plan(Text, Option<Arc<PlanFacts>>),
    Node(Text, Option<Arc<NodeFacts>>),
    Secret(Text, Option<Text>),
    Policy(Text, Option<Loaded>),
    Job(Text, Option<Box<JobFacts>>),
    JobPod(Box<JobPod>),
    JobPodGone(Box<JobPod>),
    PodsOn(Text, Vec<PodFacts>),
    ProtectedPods(Vec<ProtectedPod>),
    /// The pods of some nodes, by name.
    AllPods(Vec<(Text, Vec<PodSummary>)>),
    AllBudgets(Vec<BudgetFacts>),
    Workload {
        workload: WorkloadRef,
        ready: u32,
        desired: u32,
    },
    Lease {
        node: Text,
        renewed: bool,
    },
    Outside(Arc<Outside>),
}

enum WorldEvent {
    Job(Text, jobs::JobEvent),
    Pod(Text, kubelet::PodEvent),
    Node(Text, nodes::NodeEvent),
    Workload(Text, workloads::WorkloadEvent),
}

impl World {
    pub fn new(settings: Settings, start: Timestamp, seed: u64) -> Self {
        Self {
            settings: Arc::new(settings),
            start,
            now: 0,
            lag: 0,
            rules: Vec::new(),
            paces: BTreeMap::new(),
            runs: Vec::new(),
            happenings: Vec::new(),
            ledger: StoredLedger::default(),
            plans: BTreeMap::new(),
            nodes: BTreeMap::new(),
            secrets: BTreeMap::new(),
            policies: BTreeMap::new(),
            jobs: BTreeMap::new(),
            pods: BTreeMap::new(),
            outside: Arc::default(),
            job_names: BTreeSet::new(),
            pods_for: BTreeMap::new(),
            workloads: workloads::Workloads::default(),
            pod_watches: all_pods::PodWatches::default(),
            turns: script::Turns::default(),
            renewing: BTreeSet::new(),
            agenda: Agenda::default(),
            notices: Vec::new(),
            lives: BTreeMap::new(),
            serial: 0,
            random: SeededRandom::new(seed),
        }
    }

    pub fn time_at(&self, at: Millis) -> Timestamp {
        self.start.saturating_add(SignedDuration::from_millis(at)).unwrap_or(Timestamp::MAX)
    }

    /// Rounded up, so that a timer never fires early.
    pub fn millis_at(&self, time: Timestamp) -> Millis {
        (time.duration_since(self.start).as_nanos() + 999_999).div_euclid(1_000_000) as Millis
    }

    /// Whether something is under way that will end by itself, such as a container or a reboot.
    pub fn is_busy(&self) -> bool {
        self.agenda.iter().any(|event| match event {
            WorldEvent::Job(_, event) => !matches!(event, jobs::JobEvent::Timer),
            WorldEvent::Pod(_, event) => {
                !matches!(event, kubelet::PodEvent::Exit(run) if self.runs[*run].end.is_some())
            }
            WorldEvent::Node(_, event) => event.ends_something(),
            WorldEvent::Workload(_, event) => {
                matches!(event, workloads::WorkloadEvent::Ready { first: true, .. } | workloads::WorkloadEvent::Gone)
            }
        })
    }

    pub(super) fn next_time(&self) -> Option<Millis> {
        self.agenda.next_time()
    }

    pub(super) fn step(&mut self) {
        match self.agenda.pop() {
            Some(WorldEvent::Job(uid, event)) => self.on_job(&uid, event),
            Some(WorldEvent::Pod(uid, event)) => self.on_pod(&uid, event),
            Some(WorldEvent::Node(name, event)) => self.on_node(&name, event),
            Some(WorldEvent::Workload(uid, event)) => self.on_workload_pod(&uid, event),
            None => {}
        }
    }

    pub(super) fn take_notices(&mut self) -> Vec<Notice> {
        self.tell_pod_watches();
        std::mem::take(&mut self.notices)
    }

    /// As the API server writes times: in whole seconds.
    fn stamp(&self) -> Timestamp {
        Timestamp::from_second(self.time_at(self.now).as_second()).unwrap_or(self.start)
    }

    fn after(&mut self, delay: Millis, event: WorldEvent) {
        self.agenda.add(self.now.saturating_add(delay), event);
    }

    fn soon(&mut self, event: WorldEvent) {
        let lag = self.random.between(0, self.lag);
        self.after(lag, event);
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn next_version(&mut self) -> Text {
        self.next_serial().to_string().into()
    }

    /// SUC's order of nodes rests on the UIDs of nodes and Plans, so these depend on nothing but the name.
    fn uid_for(&mut self, name: &Text) -> Text {
        let lives = self.lives.entry(name.clone()).or_default();
        *lives += 1;
        format!("sim-{}-{lives}", short_digest([&**name])).into()
    }

    fn next_uid(&mut self) -> Text {
        format!("sim-{}", self.next_serial()).into()
    }
}
