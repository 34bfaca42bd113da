//! Small records of what the cluster looks like.
//!
//! A driver fills them in. Each `put` and `remove` says whether anything that a decision can rest on has changed.

mod all_pods;
mod firings;
mod job_pod;
mod jobs;
#[path = "../../sdk/src/testing/line.rs"]
mod line;
mod live_digests;
mod mark;
mod node;
mod nodes;
mod outside;
mod plans;
mod pods;
mod refusal;
mod resources;
mod step;
mod target;
mod text;
pub mod wire;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

pub use all_pods::{AllPods, BudgetFacts, PodSummary};
pub use firings::Firings;
pub use jiff::Timestamp;

pub use job_pod::{Exit, Hold, JobPod, Signal};
pub use jobs::{JobFacts, JobState, Jobs, Stamp, Started};
pub use live_digests::LiveDigests;
pub use mark::{
    Baseline, CordonClaims, DrainRecord, Failure, FailureStage, MAX_BASELINES, Mark, OpenSlot, Outcome, Progress,
    Record, Volume,
};
pub use node::{Condition, NodeFacts, Taint};
pub use nodes::{NodeId, Nodes};
pub use outside::{Availability, ChannelFacts, LeaseFacts, ReadKey, Reading, Request};
pub use plans::{PlanFacts, Spec, channel_digest};
pub use pods::{Owner, PodFacts, ProtectedPod};
pub use refusal::{Refusal, Subject};
pub use resources::{Resources, quantity};
pub use step::Step;
pub use target::Target;
pub use text::{Pairs, Text, clip, clip_start, short_digest};
pub use workloads::{WorkloadFacts, WorkloadRef};

use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The Plans of the controller's namespace, by name.
    pub plans: BTreeMap<Text, Arc<PlanFacts>>,
    pub nodes: Nodes,
    pub jobs: Jobs,
    /// kubectl's hash of each Secret in the namespace, by name. Their values are not kept.
    pub secrets: BTreeMap<Text, Text>,
    /// By Plan name.
    pub channels: BTreeMap<Text, ChannelFacts>,
    /// The reason given to `usher pause --all`, while that holds.
    pub paused_all: Option<Text>,
    pub live_digests: LiveDigests,

    // The pods on a node, by node name. This map and the next four hold only what the last pass asked for, and a missing
    // entry is still being fetched.
    pub pods: BTreeMap<Text, Availability<Vec<PodFacts>>>,
    pub workloads: BTreeMap<WorkloadRef, Availability<WorkloadFacts>>,
    /// By node name.
    pub leases: BTreeMap<Text, Availability<LeaseFacts>>,
    /// By `namespace/name`. None if the claim is gone, or not bound.
    pub claims: BTreeMap<Text, Availability<Option<Volume>>>,
    /// The PersistentVolumes that have a VolumeAttachment, by node name.
    pub attachments: BTreeMap<Text, Availability<BTreeSet<Text>>>,

    /// As far as they are known. They only inform the order of nodes.
    pub protected_pods: Vec<ProtectedPod>,
    /// Those will be read as soon as a pass asks for them, which takes a few seconds at most.
    pub budgets_are_unread: bool,

    /// The results of the reads that policies declare. A missing entry is still being fetched.
    pub reads: BTreeMap<ReadKey, Availability<Reading>>,
    /// The replies to reads with a `url`. This and the next two hold only what the last pass asked for.
    pub replies: BTreeMap<Request, Availability<Reading>>,
    pub all_pods: Option<Availability<AllPods>>,
    /// By namespace and name.
    pub all_budgets: Option<Availability<Vec<BudgetFacts>>>,
    /// Actions that were turned down, until one on the same subject succeeds.
    pub refusals: BTreeMap<Subject, Refusal>,
    /// The Jobs, by name, whose pod the API server has accepted in a dry run.
    pub trials: BTreeMap<Text, Timestamp>,
}

impl Facts {
    pub fn put_plan(&mut self, plan: PlanFacts) -> bool {
        if self.plans.get(&plan.name).is_some_and(|known| **known == plan) {
            return false;
        }
        self.plans.insert(plan.name.clone(), Arc::new(plan));
        true
    }

    /// Whether this open slot belongs to a deleted Plan, and is kept in case the Plan is created again.
    pub fn awaits_its_plan(&self, open: &OpenSlot) -> bool {
        open.progress != Progress::Running && !self.plans.contains_key(&open.plan)
    }

    /// Whether the pod was on another node than the one that it works on, and will not be seen to end: that is down.
    pub fn is_stranded(&self, pod: &JobPod) -> bool {
        let is_elsewhere = !pod.host.is_empty() && pod.host != pod.node;
        pod.deleting && is_elsewhere && self.nodes.named(&pod.host).is_none_or(|host| !host.is_ready())
    }

    /// Forgets refusals and dry runs that are too old to matter.
    pub fn forget_old(&mut self, now: Timestamp) {
        let recent = |at: Timestamp| now.duration_since(at).as_secs() < 600;
        self.refusals.retain(|_, refusal| recent(refusal.at));
        self.trials.retain(|_, at| recent(*at));
    }
}
