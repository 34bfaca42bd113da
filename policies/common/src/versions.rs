//! Which steps between versions Kubernetes supports.

use usher_sdk::prelude::*;

use crate::quorum::CONTROL_PLANE;

/// A version as a kubelet would spell it, if it is one of Kubernetes: 1.x, or a build of k3s or RKE2.
pub fn kubernetes_version(text: &str) -> Option<Version> {
    let version: Version = text.replace("-k3s", "+k3s").replace("-rke2r", "+rke2r").parse().ok()?;
    (version.major() == 1 || version.revision().is_some()).then_some(version)
}

pub fn version_of(plan: Plan) -> Option<Version> {
    kubernetes_version(&plan.target().version()?)
}

/// Another major version is further than any number of minor ones.
pub fn minors_between(from: &Version, to: &Version) -> i64 {
    let line = |version: &Version| i64::from(version.major()) * 1000 + i64::from(version.minor());
    line(to) - line(from)
}

pub fn numbers(version: &Version) -> [u32; 3] {
    [version.major(), version.minor(), version.patch()]
}

/// Why a kubelet cannot go to a version, and what a person can do about it.
pub struct BadStep {
    pub reason: String,
    pub remedy: String,
    pub is_downgrade: bool,
}

/// Judges one step. `minors_back` is how many minor versions it may go down; none forbids every downgrade.
pub fn check_step(plan: Plan, kubelet: &str, to: &Version, minors_back: Option<i64>) -> Result<(), BadStep> {
    let bad = |reason, remedy, is_downgrade| Err(BadStep { reason, remedy, is_downgrade });
    let Ok(from) = kubelet.parse::<Version>() else {
        let reason = format!("the kubelet's version, \"{kubelet}\", cannot be read");
        return bad(reason, "mend the kubelet, or skip the node".into(), false);
    };
    let minors = minors_between(&from, to);
    if minors > 1 {
        let remedy = format!("take {plan} to v{}.{} first", from.major(), from.minor() + 1);
        return bad(format!("{from} to {to} skips a minor version"), remedy, false);
    }
    if is_older(to, &from) && minors_back.is_none_or(|most| -minors > most) {
        return bad(format!("{from} to {to} is a downgrade"), format!("give {plan} {from} or later"), true);
    }
    Ok(())
}

/// `v1.33.4` is not older than `v1.33.4+k3s2`: it says nothing of the revision.
fn is_older(one: &Version, other: &Version) -> bool {
    let same_release = numbers(one) == numbers(other) && !one.is_prerelease();
    one < other && !(same_release && one.revision().is_none())
}

/// The control-plane nodes that the Plan has yet to bring to its version of Kubernetes. No worker may get ahead of
/// them, so a rule that would have a worker go first has to let them pass.
pub fn servers_behind(plan: Plan) -> Vec<Node> {
    let Some(target) = version_of(plan) else { return Vec::new() };
    let is_behind = |kubelet: Version| numbers(&kubelet) < numbers(&target) && minors_between(&kubelet, &target) <= 1;
    let mut servers = CONTROL_PLANE.quorum().members;
    servers.retain(|node| plan.standing(*node).is_unfinished() && node.kubelet_version().parse().is_ok_and(is_behind));
    servers
}
