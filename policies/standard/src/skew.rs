//! The part `skew`: a Plan of k3s or RKE2 neither skips a minor version nor goes down one.

use std::cell::OnceCell;
use std::rc::Rc;

use usher_policy_common::versions::{check_step, kubernetes_version, numbers, version_of};
use usher_sdk::prelude::*;

use crate::waiver::how_to_waive;

#[derive(Default)]
pub struct Skew {
    installs: Memo<Plan, Option<Installs>>,
}

/// The version that a Plan's image installs, and the verdict for each kubelet version.
struct Installs {
    version: Version,
    verdicts: Vec<OnceCell<Verdict>>,
}

impl Skew {
    /// The image installs the version of its tag, whatever the Plan then writes on the node.
    pub fn admit_plan(&self, plan: Plan) -> Verdict {
        let Some(tag) = plan.kubernetes_image_tag() else { return Ok(()) };
        let Some((tagged, wanted)) = kubernetes_version(&tag).zip(version_of(plan)) else { return Ok(()) };
        if tagged == wanted || (numbers(&tagged) == numbers(&wanted) && wanted.revision().is_none()) {
            return Ok(());
        }
        let wait = Wait::new(format!(
            "its image is tagged {tag}, but its version is {}",
            plan.target().version().unwrap_or_default()
        ));
        Err(wait.awaits_person("take the tag off spec.upgrade.image, or make the two agree"))
    }

    pub fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
        let Some(installs) = &*self.installs(plan) else { return Ok(()) };
        let kubelets = fleet::kubelet_versions();
        let judge = || {
            check_step(plan, kubelets.value_of(node).unwrap_or_default(), &installs.version, Some(0)).map_err(|bad| {
                Wait::new(bad.reason).awaits_person(format!("{}, or {}", bad.remedy, how_to_waive(plan, "skew")))
            })
        };
        installs.verdicts[kubelets.index_of(node).map_or(0, |index| index + 1)].get_or_init(judge).clone()
    }

    fn installs(&self, plan: Plan) -> Rc<Option<Installs>> {
        self.installs.get(plan, || {
            let version = kubernetes_version(&plan.kubernetes_image_tag()?).or_else(|| version_of(plan))?;
            Some(Installs { version, verdicts: vec![OnceCell::new(); fleet::kubelet_versions().values().len() + 1] })
        })
    }
}
