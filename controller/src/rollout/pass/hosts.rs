//! Whether a pod that upgrades one node from another can trust the node that it is on.

use jiff::SignedDuration;

use super::{Output, after};
use crate::facts::JobPod;
use crate::rollout::{Phase, View};

/// By then a reboot that an `upgrade` has set off shows in its node's Ready condition.
const REBOOT_SHOWS: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HostTrouble {
    MayGoDown,
    /// Failed pods were replaced on each other's nodes. None is let go: the ledger does not record a replacement's
    /// signal, so another's may be on its way.
    Circle,
}

pub(super) fn trouble(view: &View, out: &mut Output<'_>, pod: &JobPod) -> Option<HostTrouble> {
    let host = view.facts.nodes.id(&pod.host).filter(|_| pod.host != pod.node)?;
    if is_in_a_circle(view, pod) {
        return Some(HostTrouble::Circle);
    }
    let settling = view.all_slots_on(host).map(|slot| view.slot(slot)).filter(|slot| slot.phase() == Phase::Settling);
    let calm = settling.map(|slot| after(slot.since(), REBOOT_SHOWS)).max();
    let may_go_down = is_being_upgraded(view, &pod.host)
        || !view.node(host).is_ready()
        || calm.is_some_and(|calm| !out.wait_until(calm));
    may_go_down.then_some(HostTrouble::MayGoDown)
}

pub(super) fn is_being_upgraded(view: &View, node: &str) -> bool {
    let mut slots = view.facts.nodes.id(node).into_iter().flat_map(|node| view.all_slots_on(node));
    slots.any(|slot| matches!(view.slot(slot).phase(), Phase::Upgrading | Phase::Rebooting))
}

fn is_in_a_circle(view: &View, pod: &JobPod) -> bool {
    let waiting_for = |node: &str| {
        let mut slots = view.all_slots_on(view.facts.nodes.id(node)?);
        let slot = slots.find(|&slot| view.slot(slot).phase() == Phase::Upgrading)?;
        view.facts.jobs.held_pod(view.job_of(slot)?).filter(|held| held.is_idle() && held.host != held.node)
    };
    let awaited = std::iter::successors(waiting_for(&pod.host), |held| waiting_for(&held.host));
    awaited.take(view.ledger.slots.len()).any(|held| held.uid == pod.uid)
}
