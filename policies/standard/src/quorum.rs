//! The part `quorum`: over all Plans, a majority of the control-plane nodes and of the etcd nodes stays up.

use std::cell::OnceCell;

use usher_policy_common::down::{limit_reached, only_reserves};
use usher_policy_common::quorum::{Quorum, ROLES};
use usher_policy_common::recovery::{Doubt, alive_after};
use usher_sdk::prelude::*;

use crate::one_per_node::{LoosePods, makes_way};
use crate::waiver::how_to_waive;

/// How long a member must be healthy after its upgrade. Many scripts schedule a reboot for a minute later, and exit 0.
const PROBATION: Duration = Duration::from_secs(90);
/// A member that was upgraded longer ago than this is taken at its Ready condition, with no look at its Lease.
const RECENTLY: Duration = Duration::from_minutes(15);

#[derive(Default)]
pub struct Quorums {
    /// By role. Labels do not change within a pass.
    by_role: [OnceCell<Quorum>; ROLES.len()],
    pods: LoosePods,
}

impl Quorums {
    pub fn admit(&self, plan: Plan, node: Node) -> Verdict {
        for quorum in self.of(node) {
            let down = others(quorum, node, |member| self.is_down(member, plan, |_| true));
            if down.len() >= quorum.limit() {
                return Err(full(quorum, plan, &down));
            }
            let last = quorum.members.iter().filter_map(|member| member.upgraded_at()).max();
            others(quorum, node, |member| !is_worked_on(member, plan, |_| true))
                .into_iter()
                .try_for_each(|member| has_proved_itself(member, last, plan))?;
        }
        Ok(())
    }

    pub fn proceed(&self, slot: Slot) -> Verdict<Proceed> {
        let (plan, node) = (slot.plan(), slot.node());
        for quorum in self.of(node) {
            let is_down = |member| self.is_down(member, plan, |other| !only_reserves(other));
            let down = others(quorum, node, is_down);
            if down.len() >= quorum.limit() {
                return Err(Proceed::GiveBack(full(quorum, plan, &down)));
            }
            let on_probation = |member| probation_ends(member).filter(|end| !end.has_come());
            let doubtful = others(quorum, node, |member| is_down(member) || on_probation(member).is_some());
            if let Some(end) = doubtful.iter().filter_map(|member| on_probation(*member)).min()
                && doubtful.len() >= quorum.limit()
            {
                return Err(Proceed::Wait(limit_reached(&quorum.rule(), &doubtful).until(end)));
            }
        }
        Ok(())
    }

    fn is_down(&self, member: Node, asking: Plan, counts: impl Fn(Slot) -> bool) -> bool {
        !member.is_ready() || is_worked_on(member, asking, counts) || self.pods.on(member).next().is_some()
    }

    fn of(&self, node: Node) -> impl Iterator<Item = &Quorum> {
        let roles = ROLES.into_iter().zip(&self.by_role).filter(move |(role, _)| role.includes(node));
        roles.map(|(role, quorum)| quorum.get_or_init(|| role.quorum()))
    }
}

fn others(quorum: &Quorum, node: Node, wanted: impl Fn(Node) -> bool) -> Vec<Node> {
    quorum.members.iter().copied().filter(|member| *member != node && wanted(*member)).collect()
}

/// Once its Job has ended, a member is on probation instead.
fn is_worked_on(member: Node, asking: Plan, counts: impl Fn(Slot) -> bool) -> bool {
    let works = |slot: Slot| !matches!(slot.phase(), Phase::Settling | Phase::Failed) && !makes_way(slot, asking);
    member.slots().into_iter().any(|slot| works(slot) && counts(slot))
}

fn full(quorum: &Quorum, plan: Plan, down: &[Node]) -> Wait {
    let wait = limit_reached(&quorum.rule(), down);
    match down.iter().find(|member| !member.is_ready() && !member.is(State::HoldsSlot)) {
        Some(member) => wait.awaits_person(format!("mend or delete {member}, or {}", how_to_waive(plan, "quorum"))),
        None => wait,
    }
}

/// When its upgrade ended. A member that registered in mid-rollout may have lost the record of that with its Node.
fn upgraded_at(member: Node) -> Option<Time> {
    let came_in_mid_rollout = |created: &Time| {
        !(*created + RECENTLY).has_come()
            && fleet::plans().into_iter().filter_map(Plan::began).any(|began| began < *created)
    };
    member.upgraded_at().or_else(|| Some(member.created()).filter(came_in_mid_rollout))
}

fn probation_ends(member: Node) -> Option<Time> {
    Some(upgraded_at(member)?.max(member.condition("Ready")?.since) + PROBATION)
}

/// `last` is when the quorum's last upgrade ended.
fn has_proved_itself(member: Node, last: Option<Time>, plan: Plan) -> Verdict {
    let Some(upgraded) = upgraded_at(member) else { return Ok(()) };
    let wait = |what: &str| Wait::new(format!("for quorum, {member} {what}")).awaits_node(member);
    if !member.is_ready() {
        let excused = |plan| member.mark(plan).is_some_and(|mark| mark.excused && mark.at >= upgraded);
        if Some(upgraded) != last || fleet::plans().into_iter().any(excused) {
            return Ok(());
        }
        let remedy = format!("mend, skip or delete {member}, or {}", how_to_waive(plan, "quorum"));
        return Err(wait("must be Ready after its upgrade").awaits_person(remedy));
    }
    let Some(end) = probation_ends(member) else { return Ok(()) };
    if !end.has_come() {
        return Err(wait(&format!("must stay healthy for {PROBATION} after its upgrade")).until(end));
    }
    if (end + RECENTLY).has_come() {
        return Ok(());
    }
    alive_after(member, end).map_err(|doubt| match doubt {
        Doubt::Unknown(wait) => wait,
        Doubt::Unhealthy(_) => wait("has yet to renew its Lease").awaits_fact(format!("the Lease of {member}")),
    })
}
