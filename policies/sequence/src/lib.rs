//! The `sequence` policy: Plans run in a fixed order.

use usher_sdk::prelude::*;

#[cfg(test)]
mod tests;

/// Starts a Plan only when those before it are complete at their latest target.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Sequence {
    /// The Plans' names, first to last. One that does not exist holds those after it.
    order: Vec<String>,
    /// With `cluster`, the Plans before must be complete everywhere. With `node`, only on the node that is to start.
    #[serde(default)]
    scope: Scope,
    #[serde(skip)]
    awaited: Memo<Plan, Vec<Awaited>>,
}

#[derive(Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Scope {
    #[default]
    Cluster,
    Node,
}

/// An earlier Plan that is not complete.
struct Awaited {
    plan: Plan,
    /// The standings with it that hold a node.
    standings: &'static [Standing],
    wait: Wait,
}

policy!(
    impl Policy for Sequence {
        fn check(&self) -> Result<(), ConfigError> {
            let wrong = |problem: String| Err(ConfigError::new("order", problem));
            if self.order.is_empty() {
                return wrong("is empty; list the Plans' names, first to last".into());
            }
            for (position, name) in self.order.iter().enumerate() {
                if name.is_empty() || name.contains(['*', '?', ',', ' ']) {
                    return wrong(format!("has \"{name}\", which cannot name a Plan; list each Plan by its full name"));
                }
                if self.order[..position].contains(name) {
                    return wrong(format!("has {name} twice, so it would wait for itself; list it once"));
                }
            }
            Ok(())
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            if self.has_begun(plan) || is_mending(plan) {
                return Ok(());
            }
            for name in self.before(plan) {
                let wait = |but: &str| Wait::new(format!("{name} goes first{but}")).awaits_plan(name);
                let Some(earlier) = fleet::plan(name) else {
                    let remedy = format!("create Plan {name}, or take it out of the order");
                    return Err(wait(", and does not exist").awaits_person(remedy));
                };
                if let Some(problem) = earlier.problem() {
                    return Err(wait(&format!(", and cannot run: {problem}")));
                }
            }
            let awaited = self.awaited.get(plan, || self.find_awaited(plan));
            match awaited.split_first() {
                Some((first, others)) if self.scope == Scope::Cluster => {
                    Err(others.iter().fold(first.wait.clone(), |wait, other| wait.awaits_plan(other.plan.name())))
                }
                _ => Ok(()),
            }
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            let awaited = self.awaited.get(plan, || self.find_awaited(plan));
            match awaited.iter().find(|earlier| earlier.standings.contains(&earlier.plan.standing(node))) {
                Some(earlier) if !is_mending(plan) => Err(earlier.wait.clone()),
                _ => Ok(()),
            }
        }
    }
);

impl Sequence {
    fn before(&self, plan: Plan) -> &[String] {
        let name = plan.name();
        &self.order[..self.order.iter().position(|listed| *listed == name).unwrap_or(0)]
    }

    /// Across the cluster only the start of a rollout is ordered: one that has begun is not left half done because an
    /// earlier Plan has a new target.
    fn has_begun(&self, plan: Plan) -> bool {
        self.scope == Scope::Cluster && plan.is_under_way()
    }

    fn find_awaited(&self, plan: Plan) -> Vec<Awaited> {
        let begun = self.has_begun(plan);
        let awaited = |name: &String| {
            let earlier = fleet::plan(name)?;
            // A node that joins meanwhile still gets the targets in order.
            if begun && earlier.target().appeared() > plan.began() {
                return None;
            }
            // The servers' next version may be deferred until these very agents have the current one.
            let current_will_do = begun || plan.prerequisite().as_ref() == Some(name);
            let (current, latest) = (earlier.target(), earlier.latest());
            let has_next = (current.hash(), current.run_token()) != (latest.hash(), latest.run_token());
            let standings = if has_next && !current_will_do { Standing::SELECTED } else { Standing::UNFINISHED };
            let complete = if current_will_do { current } else { latest }.is_complete();
            let wait = || Wait::new(format!("{name} goes first")).awaits_plan(name);
            (!complete).then(|| Awaited { plan: earlier, standings, wait: wait() })
        };
        self.before(plan).iter().filter_map(awaited).collect()
    }
}

/// A node that is half upgraded is finished first, whatever the order.
fn is_mending(plan: Plan) -> bool {
    plan.retrying().is_some_and(Slot::upgrade_started)
}
