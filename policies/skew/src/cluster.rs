//! The rules that compare a node's next version with the rest of the cluster.

use usher_policy_common::versions::{minors_between, numbers, version_of};
use usher_sdk::Groups;
use usher_sdk::prelude::*;

use crate::KUBELET_LAG;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    ControlPlane,
    /// It runs etcd and no API server, and may go before the control plane.
    Etcd,
    Worker,
}

pub struct Cluster {
    pub kubelets: Groups,
    /// In the order of `kubelets`.
    versions: Vec<Option<Version>>,
    chosen: Option<Selector>,
    /// The labels of a control-plane node, and then that of an etcd node.
    roles: [Groups; 3],
    control_plane: Vec<Node>,
}

impl Cluster {
    pub fn new(chosen: Option<Selector>) -> Self {
        let kubelets = fleet::kubelet_versions();
        let versions = kubelets.values().iter().map(|version| version.parse().ok()).collect();
        let roles =
            ["control-plane", "master", "etcd"].map(|role| fleet::groups(&format!("node-role.kubernetes.io/{role}")));
        let mut cluster = Self { kubelets, versions, chosen, roles, control_plane: Vec::new() };
        let nodes = fleet::count().nodes().into_iter();
        cluster.control_plane = nodes.filter(|node| cluster.role(*node) == Role::ControlPlane).collect();
        cluster
    }

    pub fn role(&self, node: Node) -> Role {
        let [control_plane, master, etcd] = self.roles.each_ref().map(|label| label.index_of(node).is_some());
        match self.chosen.as_ref().map_or(control_plane || master, |chosen| chosen.matches(node)) {
            true => Role::ControlPlane,
            false if etcd => Role::Etcd,
            false => Role::Worker,
        }
    }

    /// A worker gets a version only when the whole control plane has it.
    pub fn control_plane_has(&self, target: &Version, plan: Plan) -> Verdict {
        self.none_behind(
            &self.control_plane,
            plan,
            |version| numbers(version) < numbers(target),
            |behind| format!("{target} is ahead of the control plane: {behind}"),
        )
    }

    /// API servers stay within one minor version of each other, and do not leave a kubelet too far behind.
    pub fn keeps_up_with(&self, target: &Version, plan: Plan) -> Verdict {
        let reason = |behind| format!("{target} is too far ahead: {behind}");
        self.none_behind(&self.control_plane, plan, |version| minors_between(version, target) > 1, reason)?;
        let too_old = |version: &Version| minors_between(version, target) > KUBELET_LAG.into();
        if !self.versions.iter().flatten().any(too_old) {
            return Ok(());
        }
        self.none_behind(&fleet::count().nodes(), plan, too_old, reason)
    }

    /// Awaits the nodes that are behind, and the Plans that would bring them on, or else a person.
    fn none_behind(
        &self,
        nodes: &[Node],
        plan: Plan,
        is_behind: impl Fn(&Version) -> bool,
        reason: impl Fn(String) -> String,
    ) -> Verdict {
        let version = |node: Node| self.versions[self.kubelets.index_of(node)?].as_ref();
        let behind: Vec<_> = nodes.iter().copied().filter(|node| version(*node).is_some_and(&is_behind)).collect();
        let Some(first) = behind.first().copied() else { return Ok(()) };
        let wait = Wait::new(reason(format!("{first} runs {}", first.kubelet_version())));

        let helps = |other: &Plan| {
            other.standing(first).is_unfinished() && version_of(*other).is_some_and(|version| !is_behind(&version))
        };
        let wait = match fleet::plans().into_iter().find(helps) {
            // The failed slot may be all that `concurrency` allows, and keep the node that it awaits from starting.
            Some(other) if other == plan => match plan.retrying().map(Slot::node) {
                Some(node) => wait.awaits_person(format!("run `usher skip {plan} {node}`, and retry it after {first}")),
                None => wait,
            },
            Some(other) => wait.awaits_plan(other.name()),
            None => wait.awaits_person(format!("upgrade {} first", words::list(&behind))),
        };
        Err(wait.awaits_nodes(behind))
    }
}
