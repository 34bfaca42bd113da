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
    listed: Memo<(), Vec<Listed>>,
    #[serde(skip)]
    awaited: Memo<Plan, Vec<(usize, &'static [Standing])>>,
}

#[derive(Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Scope {
    #[default]
    Cluster,
    Node,
}

/// How many of the earlier Plans a wait names.
const MOST_AWAITED: usize = 8;

/// A Plan of the order. Each is judged against all those before it, so its facts are fetched once.
struct Listed {
    plan: Option<Plan>,
    /// Why it can never finish.
    obstacle: Option<Wait>,
    appeared: Option<Time>,
    has_next: bool,
    current_is_complete: bool,
    latest_is_complete: bool,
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
            let listed = self.listed();
            if let Some(obstacle) = listed[..self.position(plan)].iter().find_map(|earlier| earlier.obstacle.as_ref()) {
                return Err(obstacle.clone());
            }
            if self.scope == Scope::Node {
                return Ok(());
            }
            let awaited = self.find_awaited(plan);
            let Some(((first, _), others)) = awaited.split_first() else { return Ok(()) };
            // The nearest ones are enough to find a deadlock, since they await the others in turn.
            let others = others.iter().rev().take(MOST_AWAITED - 1).rev();
            Err(others.fold(listed[*first].wait.clone(), |wait, (other, _)| wait.awaits_plan(&self.order[*other])))
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            let (listed, awaited) = (self.listed(), self.awaited.get(plan, || self.find_awaited(plan)));
            let holds = |(at, standings): &&(usize, &[Standing])| {
                listed[*at].plan.is_some_and(|earlier| standings.contains(&earlier.standing(node)))
            };
            match awaited.iter().find(holds) {
                Some((at, _)) if !is_mending(plan) => Err(listed[*at].wait.clone()),
                _ => Ok(()),
            }
        }
    }
);

impl Sequence {
    fn listed(&self) -> std::rc::Rc<Vec<Listed>> {
        self.listed.get((), || self.order.iter().map(|name| Listed::named(name)).collect())
    }

    /// How many Plans come before it.
    fn position(&self, plan: Plan) -> usize {
        self.listed().iter().position(|listed| listed.plan == Some(plan)).unwrap_or(0)
    }

    /// Across the cluster only the start of a rollout is ordered: one that has begun is not left half done because an
    /// earlier Plan has a new target.
    fn has_begun(&self, plan: Plan) -> bool {
        self.scope == Scope::Cluster && plan.is_under_way()
    }

    /// The position of each earlier Plan that is not complete, and the standings with it that hold a node.
    fn find_awaited(&self, plan: Plan) -> Vec<(usize, &'static [Standing])> {
        let (begun, began) = (self.has_begun(plan), plan.began());
        let servers = plan.prerequisite().and_then(|name| fleet::plan(&name));
        let awaited = |(at, earlier): (usize, &Listed)| {
            // A node that joins meanwhile still gets the targets in order.
            if earlier.plan.is_none() || (begun && earlier.appeared > began) {
                return None;
            }
            // The servers' next version may be deferred until these very agents have the current one.
            let current_will_do = begun || earlier.plan == servers;
            let standings =
                if earlier.has_next && !current_will_do { Standing::SELECTED } else { Standing::UNFINISHED };
            let complete = if current_will_do { earlier.current_is_complete } else { earlier.latest_is_complete };
            (!complete).then_some((at, standings))
        };
        self.listed()[..self.position(plan)].iter().enumerate().filter_map(awaited).collect()
    }
}

impl Listed {
    fn named(name: &str) -> Self {
        let plan = fleet::plan(name);
        let wait = |but: &str| Wait::new(format!("{name} goes first{but}")).awaits_plan(name);
        let obstacle = match plan {
            Some(plan) => plan.problem().map(|problem| wait(&format!(", and cannot run: {problem}"))),
            None => Some(
                wait(", and does not exist").awaits_person(format!("create Plan {name}, or take it out of the order")),
            ),
        };
        let identity = |target: usher_sdk::Target| (target.hash(), target.run_token());
        Self {
            plan,
            obstacle,
            appeared: plan.and_then(|plan| plan.target().appeared()),
            has_next: plan
                .is_some_and(|plan| plan.has_candidate() && identity(plan.target()) != identity(plan.latest())),
            current_is_complete: plan.is_some_and(|plan| plan.target().is_complete()),
            latest_is_complete: plan.is_some_and(|plan| plan.latest().is_complete()),
            wait: wait(""),
        }
    }
}

/// A node that is half upgraded is finished first, whatever the order.
fn is_mending(plan: Plan) -> bool {
    plan.retrying().is_some_and(Slot::upgrade_started)
}
