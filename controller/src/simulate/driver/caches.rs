//! One controller's facts and policies, and the watches that feed them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::driver::DriverEvent;
use crate::facts::{
    AllPods, Availability, Facts, LeaseFacts, ReadKey, Request, Text, Timestamp, WorkloadFacts, WorkloadRef,
};
use crate::policy::{Loaded, Read, Registry};
use crate::rollout::Needs;
use crate::simulate::world::{Notice, Outside, World};

pub struct Caches {
    pub facts: Arc<Facts>,
    pub policies: Registry,
    installed: BTreeMap<Text, Loaded>,
    outside: Arc<Outside>,
}

/// One watch, whose events keep their order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    Ledger,
    Plans,
    Nodes,
    Secrets,
    Policies,
    Jobs,
    JobPods,
    Outside,
    PodsOn(Text),
    Workload(WorkloadRef),
    Lease(Text),
    AllPods,
    AllBudgets,
}

impl Watch {
    pub const ALWAYS: [Self; 8] = [
        Self::Ledger,
        Self::Plans,
        Self::Nodes,
        Self::Secrets,
        Self::Policies,
        Self::Jobs,
        Self::JobPods,
        Self::Outside,
    ];

    pub fn of(notice: &Notice) -> Self {
        match notice {
            Notice::Ledger(_) => Self::Ledger,
            Notice::Plan(..) => Self::Plans,
            Notice::Node(..) => Self::Nodes,
            Notice::Secret(..) => Self::Secrets,
            Notice::Policy(..) => Self::Policies,
            Notice::Job(..) => Self::Jobs,
            Notice::JobPod(_) | Notice::JobPodGone(_) => Self::JobPods,
            Notice::Outside(_) | Notice::ProtectedPods(_) => Self::Outside,
            Notice::AllPods(_) => Self::AllPods,
            Notice::AllBudgets(_) => Self::AllBudgets,
            Notice::PodsOn(node, _) => Self::PodsOn(node.clone()),
            Notice::Workload { workload, .. } => Self::Workload(workload.clone()),
            Notice::Lease { node, .. } => Self::Lease(node.clone()),
        }
    }

    /// Those that `needs` has and `known` lacks.
    pub fn difference(needs: &Needs, known: &Needs) -> Vec<Self> {
        let pods = needs.pods.difference(&known.pods).cloned().map(Self::PodsOn);
        let workloads = needs.workloads.difference(&known.workloads).cloned().map(Self::Workload);
        let all_pods = (needs.all_pods && !known.all_pods).then_some(Self::AllPods);
        let all_budgets = (needs.all_budgets && !known.all_budgets).then_some(Self::AllBudgets);
        pods.chain(all_pods)
            .chain(all_budgets)
            .chain(workloads)
            .chain(needs.leases.difference(&known.leases).cloned().map(Self::Lease))
            .collect()
    }

    /// The list with which a needed watch begins.
    pub fn first_notice(&self, world: &mut World) -> Option<Notice> {
        match self {
            Self::PodsOn(node) => Some(Notice::PodsOn(node.clone(), world.pods_on(node))),
            Self::Workload(workload) => {
                let (ready, desired) = world.readiness(workload);
                Some(Notice::Workload { workload: workload.clone(), ready, desired })
            }
            Self::Lease(node) => Some(Notice::Lease { node: node.clone(), renewed: false }),
            Self::AllPods => Some(world.watch_all_pods()),
            Self::AllBudgets => Some(world.watch_all_budgets()),
            _ => None,
        }
    }
}

impl Caches {
    pub fn new(standard: Loaded) -> Self {
        Self {
            facts: Arc::default(),
            policies: Registry::new(standard),
            installed: BTreeMap::new(),
            outside: Arc::default(),
        }
    }

    pub fn facts_mut(&mut self) -> &mut Facts {
        Arc::make_mut(&mut self.facts)
    }

    /// Lists everything again, and forgets the facts that are only watched on demand.
    pub fn relist(&mut self, world: &World, now: Timestamp) {
        for name in std::mem::replace(&mut self.installed, world.policies.clone()).into_keys() {
            self.policies.remove(&name);
        }
        for policy in world.policies.values() {
            self.policies.put(policy.clone());
        }
        let facts = self.facts_mut();
        facts.plans = world.plans.iter().map(|(name, (_, plan))| (name.clone(), plan.clone())).collect();
        facts.secrets = world.secrets.clone();
        facts.protected_pods = world.protected_pods();
        (facts.pods, facts.workloads, facts.leases, facts.replies, facts.all_pods, facts.all_budgets) =
            Default::default();

        let names = facts.nodes.iter().map(|node| node.name.clone());
        for name in Vec::from_iter(names.filter(|name| !world.nodes.contains_key(name))) {
            facts.nodes.remove(&name);
        }
        for node in world.nodes.values() {
            if facts
                .nodes
                .named(&node.object.name)
                .is_none_or(|known| known.resource_version != node.object.resource_version)
            {
                facts.nodes.put(node.facts(), now);
            }
        }
        facts.nodes.lose_sight(now);

        let uids = facts.jobs.iter().map(|job| job.uid.clone());
        for uid in Vec::from_iter(uids.filter(|uid| !world.jobs.contains_key(uid))) {
            facts.jobs.remove(&uid);
        }
        facts.jobs.retain_pods(|pod| world.pods.contains_key(&pod.uid));
        for job in world.jobs.values() {
            facts.jobs.put(job.facts.clone());
        }
        for pod in world.pods.values() {
            facts.jobs.put_pod(pod.facts.clone());
        }
        self.outside = world.outside.clone();
        self.poll_channels_and_reads();
    }

    /// Applies a watch event, and gives what to tell the driver.
    pub fn take(&mut self, notice: Notice, now: Timestamp) -> Vec<DriverEvent> {
        let (always, if_changed) = match &notice {
            Notice::Ledger(version) => return vec![DriverEvent::LedgerSeen(version.clone())],
            Notice::Node(name, _) => (Some(DriverEvent::NodeUpdated(name.clone())), DriverEvent::FactsChanged),
            Notice::Job(_, Some(job)) => (None, DriverEvent::for_job(&self.facts.jobs, job)),
            Notice::JobPod(pod) => (None, DriverEvent::for_job_pod(&self.facts.jobs, pod)),
            _ => (None, DriverEvent::FactsChanged),
        };
        always.into_iter().chain(self.apply(notice, now).then_some(if_changed)).collect()
    }

    /// Gives whether the facts or the policies changed.
    fn apply(&mut self, notice: Notice, now: Timestamp) -> bool {
        let facts = Arc::make_mut(&mut self.facts);
        match notice {
            Notice::Ledger(_) => return false,
            Notice::Node(_, Some(node)) => return facts.nodes.put(Arc::unwrap_or_clone(node), now),
            Notice::Node(name, None) => return facts.nodes.remove(&name),
            Notice::Job(_, Some(job)) => return facts.jobs.put(*job),
            Notice::Job(uid, None) => return facts.jobs.remove(&uid),
            Notice::JobPod(pod) => return facts.jobs.put_pod(*pod),
            Notice::JobPodGone(pod) => return facts.jobs.remove_pod(*pod),
            Notice::Secret(name, hash) => return set(&mut facts.secrets, name, hash),
            Notice::PodsOn(node, pods) => return set(&mut facts.pods, node, Some(Availability::Known(pods))),
            Notice::AllPods(nodes) => {
                let is_first = facts.all_pods.is_none();
                let all = facts.all_pods.get_or_insert_with(|| Availability::Known(AllPods::default()));
                let Availability::Known(all) = all else { return false };
                return nodes.into_iter().fold(is_first, |changed, (node, pods)| all.replace(&node, pods) || changed);
            }
            Notice::AllBudgets(budgets) => {
                let budgets = Some(Availability::Known(budgets));
                return std::mem::replace(&mut facts.all_budgets, budgets) != facts.all_budgets;
            }
            Notice::ProtectedPods(pods) => {
                facts.protected_pods = pods;
                return true;
            }
            Notice::Lease { node, renewed } => {
                let exists = !self.outside.without_lease.contains(&node);
                let lease = LeaseFacts { exists, renewed: renewed.then_some(now) };
                return (renewed || !facts.leases.contains_key(&node))
                    && set(&mut facts.leases, node, Some(Availability::Known(lease)));
            }
            Notice::Workload { workload, ready, desired } => {
                let availability =
                    facts.workloads.entry(workload).or_insert_with(|| Availability::Known(WorkloadFacts::default()));
                let Availability::Known(workload) = availability else { return false };
                return workload.observe(ready, desired, now);
            }
            Notice::Plan(name, plan) => drop(set(&mut facts.plans, name, plan)),
            Notice::Policy(name, Some(policy)) => {
                self.policies.put(policy.clone());
                self.installed.insert(name, policy);
            }
            Notice::Policy(name, None) => {
                self.policies.remove(&name);
                self.installed.remove(&name);
            }
            Notice::Outside(outside) => self.outside = outside,
        }
        self.poll_channels_and_reads();
        true
    }

    pub fn forget(&mut self, watch: &Watch) {
        let facts = self.facts_mut();
        match watch {
            Watch::PodsOn(node) => drop(facts.pods.remove(node)),
            Watch::Workload(workload) => drop(facts.workloads.remove(workload)),
            Watch::Lease(node) => drop(facts.leases.remove(node)),
            Watch::AllPods => facts.all_pods = None,
            Watch::AllBudgets => facts.all_budgets = None,
            _ => {}
        }
    }

    /// Has the replies to these requests, and no others. Gives whether any is new.
    pub fn request(&mut self, requests: &[Request]) -> bool {
        if requests.is_empty() && self.facts.replies.is_empty() {
            return false;
        }
        let mut known = std::mem::take(&mut self.facts_mut().replies);
        let mut has_news = false;
        for request in requests {
            let reads = self.installed.get(&request.read.policy).map_or(&[][..], Loaded::reads);
            let Some(read) = reads.iter().find(|read| *read.name() == request.read.name) else { continue };
            let reply = self.outside.reply(request, read);
            has_news |= known.remove(request).is_none();
            self.facts_mut().replies.insert(request.clone(), reply);
        }
        has_news
    }

    fn poll_channels_and_reads(&mut self) {
        let facts = Arc::make_mut(&mut self.facts);
        let polled =
            facts.plans.iter().filter(|(_, plan)| plan.spec.version.is_empty() && !plan.spec.channel.is_empty());
        facts.channels =
            polled.map(|(name, plan)| (name.clone(), self.outside.poll(plan, facts.channels.get(name)))).collect();
        facts.paused_all.clone_from(&self.outside.paused_all);
        facts.live_digests.clone_from(&self.outside.digests);
        facts.reads.clear();
        for (policy, loaded) in &self.installed {
            for read in loaded.reads().iter().filter(|read| !matches!(read, Read::Url { .. })) {
                let key = ReadKey { policy: policy.clone(), name: read.name().clone() };
                facts.reads.insert(key.clone(), self.outside.read(&key, read));
            }
        }
        let requests = Vec::from_iter(facts.replies.keys().cloned());
        self.request(&requests);
    }
}

fn set<T: PartialEq>(all: &mut BTreeMap<Text, T>, name: Text, value: Option<T>) -> bool {
    let changed = all.get(&name) != value.as_ref();
    match value {
        Some(value) => all.insert(name, value),
        None => all.remove(&name),
    };
    changed
}
