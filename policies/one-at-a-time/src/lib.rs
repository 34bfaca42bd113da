//! The `one-at-a-time` policy: no two Plans at once.

use usher_sdk::prelude::*;

use self::turn::{Claim, place, waits_for};
use self::urgent::is_urgent;

#[cfg(test)]
mod tests;
mod turn;
mod urgent;

/// Runs no two Plans at once. Waiting Plans go in the order in which their targets appeared, then by name.
///
/// A Plan whose `urgent` annotation names its version takes the turn from one that is not working on a node.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", default)]
struct OneAtATime {
    /// With `cluster`, a Plan that has begun keeps the others waiting until it has ended. With `node`, Plans may
    /// overlap, but never on one node.
    scope: Scope,
    #[serde(skip)]
    claims: Memo<(), Vec<Claim>>,
    #[serde(skip)]
    ahead: Memo<Plan, Vec<(Plan, Wait)>>,
}

#[derive(Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Scope {
    #[default]
    Cluster,
    Node,
}

policy!(
    impl Policy for OneAtATime {
        fn supersede(&self, plan: Plan) -> Verdict<Supersede> {
            // Its own failure comes first: the agents cannot go on before that is mended.
            if plan.has_candidate() && plan.count(&[Standing::Failed]) == 0 { self.spares_agents(plan) } else { Ok(()) }
        }

        fn supersede_idle(&self, plan: Plan) -> Verdict<Supersede> {
            if plan.has_candidate() { self.spares_agents(plan) } else { Ok(()) }
        }

        fn rank_plan(&self, plan: Plan) -> Key {
            // A Plan that has begun is asked before an urgent one, and so loses the turn only if it cannot use it.
            let (is_new, time, name) = place(plan);
            (is_new, is_new && !is_urgent(plan), time, name).into()
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            if self.scope == Scope::Node {
                return Ok(());
            }
            let claims = self.claims.get((), turn::claims);
            let is_urgent = is_urgent(plan);
            let stands = |claim: &&Claim| !(claim.gives_way_to(plan) || (is_urgent && claim.is_overtaken_by(plan)));
            let holder = claims.iter().filter(stands).min_by_key(|claim| claim.strength());
            // Plans that were both running when this policy came each finish the nodes that they are on.
            let running = || claims.iter().find(|claim| claim.plan != plan && claim.running);
            holder.filter(|holder| holder.plan != plan).or_else(running).map_or(Ok(()), |other| Err(other.wait(plan)))
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            let is_other = |slot: &Slot| slot.plan() != plan && slot.plan().is_selected() && turn::occupies(*slot);
            if let Some(slot) = node.slots().into_iter().find(is_other) {
                let wait = Wait::new(format!("{} has the node", slot.plan())).awaits_node(node);
                return Err(if slot.phase() == Phase::Failed { wait.awaits_person(slot.remedy()) } else { wait });
            }
            let ahead = self.ahead.get(plan, || self.plans_ahead_of(plan));
            match ahead.iter().find(|(other, _)| other.standing(node) == Standing::Pending) {
                Some((_, wait)) if plan.retrying().is_none() => Err(wait.clone()),
                _ => Ok(()),
            }
        }
    }
);

impl OneAtATime {
    /// Agents that have the turn cannot finish once their servers have another version.
    fn spares_agents(&self, servers: Plan) -> Verdict<Supersede> {
        let (name, version) = (servers.name(), servers.target().version());
        if self.scope == Scope::Node || servers.latest().version() == version {
            return Ok(());
        }
        let needs_them = |agents: &Plan| {
            agents.is_under_way()
                && agents.target().version() == version
                && agents.prerequisite().as_ref() == Some(&name)
        };
        let is_urgent = urgent::names(servers, servers.latest());
        let claims = self.claims.get((), turn::claims);
        let mut standing = claims.iter().filter(|claim| claim.running || !is_urgent);
        let Some(&Claim { plan: agents, running, .. }) = standing.find(|claim| needs_them(&claim.plan)) else {
            return Ok(());
        };
        let mut reason = format!("{agents} has the turn, and needs {name} to stay at {}", version.unwrap_or_default());
        if !running {
            reason = format!("{reason}; {}", urgent::how_to_go_first(servers, servers.latest()));
        }
        Err(Wait::new(reason).awaits_plan(agents.name()).into())
    }

    /// The Plans that go before this one on any node that still needs them.
    ///
    /// They are asked first whenever they could start. One that passes up that chance is waiting for something,
    /// perhaps for this very Plan, and is not waited for in turn.
    fn plans_ahead_of(&self, plan: Plan) -> Vec<(Plan, Wait)> {
        let claims = self.claims.get((), turn::claims);
        let mut ahead = match self.scope {
            Scope::Cluster => fleet::selected_plans(),
            Scope::Node => claims.iter().filter(|claim| claim.is_insistent()).map(|claim| claim.plan).collect(),
        };
        let own = place(plan);
        ahead.retain(|other| place(*other) < own && other.count(&[Standing::Pending]) > 0 && !waits_for(*other, plan));
        let is_running = |other: Plan| claims.iter().any(|claim| claim.plan == other && claim.running);
        if is_urgent(plan) {
            ahead.retain(|other| is_running(*other));
        }
        if self.scope == Scope::Cluster && !ahead.is_empty() {
            let slots = plan.slots();
            let passed_up = |other: Plan| slots.iter().any(|slot| other.standing(slot.node()) == Standing::Pending);
            ahead.retain(|other| !slots.is_empty() && turn::has_done_any(*other) && !passed_up(*other));
        }
        let wait = |other: Plan| {
            let mut reason = format!("{other} goes first on every node");
            if self.scope == Scope::Node && !is_running(other) {
                reason = format!("{reason}; {}", urgent::how_to_go_first(plan, plan.target()));
            }
            Wait::new(reason).awaits_plan(other.name())
        };
        ahead.into_iter().map(|other| (other, wait(other))).collect()
    }
}
