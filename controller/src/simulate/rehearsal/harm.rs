//! Measures what a rollout does to the cluster, from the cluster's own record.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::facts::{Text, WorkloadRef};
use crate::simulate::world::{Happening, Node, RunResult, World};

/// The labels of each set of nodes of which a majority has to stay up.
const VOTERS: [&[&str]; 2] =
    [&["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"], &["node-role.kubernetes.io/etcd"]];

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Harm {
    /// At some time no majority was up of three or more servers, which had one at the start.
    pub quorum_lost: bool,
    /// The workloads that want several pods, had one ready, and came to have none.
    pub outages: BTreeSet<String>,
    /// The nodes that an upgrade failed on or took down.
    pub harmed: BTreeSet<Text>,
    /// The most nodes that were down or cordoned together, without those that began so.
    pub most_out: usize,
}

pub struct HarmMeter {
    harm: Harm,
    quorums: Vec<Vec<Text>>,
    began_out: BTreeSet<Text>,
    out: BTreeSet<Text>,
    serving: BTreeSet<WorkloadRef>,
}

impl Harm {
    /// Worse is greater.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.quorum_lost, self.harmed.len(), self.outages.len(), self.most_out)
    }
}

impl HarmMeter {
    pub fn new(world: &World) -> Self {
        let members = |labels: &[&str]| {
            let has_role = |node: &&Node| labels.iter().any(|label| node.object.labels.get(label).is_some());
            Vec::from_iter(world.nodes.values().filter(has_role).map(|node| node.object.name.clone()))
        };
        let quorums =
            VOTERS.into_iter().map(members).filter(|members| members.len() >= 3 && has_majority(world, members));
        let workloads = world.workloads().map(|workload| &workload.id);
        Self {
            harm: Harm::default(),
            quorums: quorums.collect(),
            began_out: world.nodes.iter().filter(|(_, node)| is_out(node)).map(|(name, _)| name.clone()).collect(),
            out: BTreeSet::new(),
            serving: workloads
                .filter(|id| !matches!(&*id.kind, "Job" | "Node") && world.readiness(id).0 > 0)
                .cloned()
                .collect(),
        }
    }

    /// Call it before the happenings are taken.
    pub fn follow(&mut self, world: &World) {
        for happening in &world.happenings {
            match happening {
                Happening::Node { after, .. } => self.look_at(&after.name, world),
                Happening::Rebooting(node) | Happening::NodeDeleted(node) => self.look_at(node, world),
                &Happening::Killed(run) => _ = self.harm.harmed.insert(world.runs[run].node.clone()),
                &Happening::Ended(run) => {
                    let run = &world.runs[run];
                    let has_failed = run.is_the_work && run.end.is_some_and(|(_, result)| result == RunResult::Failed);
                    self.harm.harmed.extend(has_failed.then(|| run.node.clone()));
                }
                Happening::Readiness { workload, ready: 0, desired: 2.. } if self.serving.contains(workload) => {
                    self.harm.outages.insert(workload.to_string());
                }
                _ => {}
            }
        }
    }

    pub fn finish(self) -> Harm {
        self.harm
    }

    fn look_at(&mut self, name: &Text, world: &World) {
        let is_newly_out = world.nodes.get(name).is_some_and(is_out) && !self.began_out.contains(name);
        let _ = if is_newly_out { self.out.insert(name.clone()) } else { self.out.remove(name) };
        self.harm.most_out = self.harm.most_out.max(self.out.len());
        self.harm.quorum_lost |= self.quorums.iter().any(|members| !has_majority(world, members));
    }
}

fn is_up(node: &Node) -> bool {
    node.is_up && node.object.is_ready()
}

fn is_out(node: &Node) -> bool {
    !is_up(node) || node.object.unschedulable
}

fn has_majority(world: &World, members: &[Text]) -> bool {
    2 * members.iter().filter(|name| world.nodes.get(*name).is_some_and(is_up)).count() > members.len()
}
