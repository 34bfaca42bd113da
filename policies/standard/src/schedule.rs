//! The part `schedule`: a Plan that has one runs at its firings, and not in between.

use usher_sdk::prelude::*;

#[derive(Default)]
pub struct Schedule {
    between_runs: Memo<Plan, Option<BetweenRuns>>,
}

struct BetweenRuns {
    wait: Wait,
    /// The nodes that go all the same: a person has asked for them, or they have failed and are tried again.
    exempt: Vec<Node>,
}

impl Schedule {
    pub fn admit_plan(&self, plan: Plan) -> Verdict {
        self.admit(plan, |exempt| !exempt.is_empty())
    }

    pub fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
        self.admit(plan, |exempt| exempt.binary_search(&node).is_ok())
    }

    fn admit(&self, plan: Plan, is_exempt: impl FnOnce(&[Node]) -> bool) -> Verdict {
        match &*self.between_runs.get(plan, || between_runs(plan)) {
            Some(BetweenRuns { wait, exempt }) if !is_exempt(exempt) => Err(wait.clone()),
            _ => Ok(()),
        }
    }
}

fn between_runs(plan: Plan) -> Option<BetweenRuns> {
    if plan.is_in_scheduled_run() {
        return None;
    }
    let wait = match plan.schedule()? {
        Ok(Firings { next: Some(next), .. }) => Wait::new("waiting for its schedule").until(next),
        Ok(_) => Wait::new("spec.schedule never fires again").awaits_person("mend spec.schedule"),
        Err(error) => Wait::new(format!("spec.schedule is wrong: {error}")).awaits_person("mend spec.schedule"),
    };
    let mut exempt = match plan.retrying() {
        Some(slot) => vec![slot.node()],
        None => plan.requested_reruns(),
    };
    // A node that has its slot is no reason to ask about the others.
    exempt.retain(|node| plan.standing(*node) == Standing::Pending);
    exempt.sort_unstable();
    Some(BetweenRuns { wait, exempt })
}

/// A firing starts the rollout afresh. In mid-run that would forget its failures, repeat its canaries' soak, and keep
/// the last lane from ever having its turn.
pub fn last_run_is_over(plan: Plan) -> Verdict {
    let wait = || Wait::new("the last run has yet to end");
    let slots = plan.slots();
    if !slots.is_empty() {
        return Err(wait().awaits_nodes(slots.into_iter().map(Slot::node)));
    }
    if !plan.is_in_scheduled_run() {
        return Ok(());
    }
    // A node that can take no Job must not keep the others from their next run.
    let pending = plan.count(&[Standing::Pending]) as usize;
    if pending > 0 && plan.blocked_nodes().len() >= pending { Ok(()) } else { Err(wait()) }
}
