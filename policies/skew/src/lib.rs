//! The `skew` policy: no Plan takes a node to a version that Kubernetes does not support there.

use std::cell::OnceCell;

use usher_policy_common::versions::{check_step, version_of};
use usher_sdk::prelude::*;

use crate::cluster::{Cluster, Role};

mod cluster;
#[cfg(test)]
mod tests;

/// So many minor versions may a kubelet be behind the API server.
const KUBELET_LAG: u32 = 3;

/// Holds a node that a Plan would downgrade, take past a minor version, or take ahead of the control plane.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Skew {
    /// Which downgrades pass.
    #[serde(default)]
    downgrades: Downgrades,
    /// What becomes of a Plan whose version is not one of Kubernetes.
    #[serde(default)]
    other_versions: OtherVersions,
    /// A label selector for the nodes that run the API server. The default goes by their `node-role` labels.
    control_plane: Option<Selector>,

    /// Labels and kubelets do not change within a pass.
    #[serde(skip)]
    cluster: OnceCell<Cluster>,
    #[serde(skip)]
    judged: Memo<Plan, Option<Judged>>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Downgrades {
    #[default]
    Never,
    /// Within a minor version.
    Patch,
    /// By one minor version too.
    Minor,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum OtherVersions {
    #[default]
    Pass,
    Hold,
}

/// A Plan's version, and the verdicts on it. Nodes of one kubelet version and role share a verdict.
struct Judged {
    target: Version,
    verdicts: Vec<[OnceCell<Verdict>; 3]>,
}

policy!(
    impl Policy for Skew {
        fn admit_plan(&self, plan: Plan) -> Verdict {
            if self.judged(plan).is_some() {
                return Ok(());
            }
            let version = plan.target().version().unwrap_or_default();
            let mistyped = version.contains("k3s") || version.contains("rke2");
            if mistyped || self.other_versions == OtherVersions::Hold {
                let remedy = format!("mend the version of {plan}, or leave the Plan out of this policy");
                return Err(Wait::new(format!("{version} is not a Kubernetes version")).awaits_person(remedy));
            }
            plan.remark(format!("{version} is not a Kubernetes version, so it is not checked"));
            Ok(())
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            let Some(judged) = &*self.judged(plan) else { return Ok(()) };
            let cluster = self.cluster();
            let (role, group) = (cluster.role(node), cluster.kubelets.index_of(node));
            let judge = || {
                self.is_one_step(plan, cluster.kubelets.value_of(node).unwrap_or_default(), &judged.target)?;
                match role {
                    Role::Worker => cluster.control_plane_has(&judged.target, plan),
                    Role::ControlPlane => cluster.keeps_up_with(&judged.target, plan),
                    Role::Etcd => Ok(()),
                }
            };
            judged.verdicts[group.map_or(0, |index| index + 1)][role as usize].get_or_init(judge).clone()
        }
    }
);

impl Skew {
    fn cluster(&self) -> &Cluster {
        self.cluster.get_or_init(|| Cluster::new(self.control_plane.clone()))
    }

    fn judged(&self, plan: Plan) -> std::rc::Rc<Option<Judged>> {
        self.judged.get(plan, || {
            let target = version_of(plan)?;
            Some(Judged { target, verdicts: vec![Default::default(); fleet::kubelet_versions().values().len() + 1] })
        })
    }

    fn is_one_step(&self, plan: Plan, kubelet: &str, to: &Version) -> Verdict {
        let minors_back = match self.downgrades {
            Downgrades::Never => None,
            Downgrades::Patch => Some(0),
            Downgrades::Minor => Some(1),
        };
        check_step(plan, kubelet, to, minors_back).map_err(|bad| {
            let or = if bad.is_downgrade { ", or allow it under the policy's `downgrades`" } else { "" };
            Wait::new(bad.reason).awaits_person(format!("{}{or}", bad.remedy))
        })
    }
}
