//! The `one-at-a-time` policy: no two Plans at once.

use usher_sdk::prelude::*;

use self::turn::{Claim, place, waits_for};

#[cfg(test)]
mod tests;
mod turn;

/// Runs no two Plans at once. Waiting Plans go in the order in which their targets appeared, then by name.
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
            place(plan).into()
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            if self.scope == Scope::Node {
                return Ok(());
            }
            let claims = self.claims.get((), turn::claims);
            let holder = claims.iter().filter(|claim| !claim.gives_way_to(plan)).min_by_key(|claim| claim.strength());
            // Plans that were both running when this policy came each finish the nodes that they are on.
            let running = || claims.iter().find(|claim| claim.plan != plan && claim.running);
            holder.filter(|holder| holder.plan != plan).or_else(running).map_or(Ok(()), |other| Err(other.wait()))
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
        let Some(agents) = self.claims.get((), turn::claims).iter().map(|claim| claim.plan).find(needs_them) else {
            return Ok(());
        };
        let reason = format!("{agents} has the turn, and needs {name} to stay at {}", version.unwrap_or_default());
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
        if self.scope == Scope::Cluster && !ahead.is_empty() {
            let slots = plan.slots();
            let passed_up = |other: Plan| slots.iter().any(|slot| other.standing(slot.node()) == Standing::Pending);
            ahead.retain(|other| !slots.is_empty() && turn::has_done_any(*other) && !passed_up(*other));
        }
        let wait = |other: Plan| Wait::new(format!("{other} goes first on every node")).awaits_plan(other.name());
        ahead.into_iter().map(|other| (other, wait(other))).collect()
    }
}
