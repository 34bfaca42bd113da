//! Drain a node only if the other nodes have room for its pods. Affinities and tolerations are not looked at.

use usher_sdk::Pod;
use usher_sdk::prelude::*;

#[cfg(test)]
mod tests;

const RESOURCES: [&str; 3] = ["memory", "cpu", "pods"];
type Amounts = [u64; 3];
type Free = Vec<(Node, Amounts)>;
type Wanted = Vec<(Amounts, Pod)>;

/// Starts a node only if its pods fit on the nodes that take pods.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Room {
    /// What each open node has free, and the pods that will want some of that first.
    #[serde(skip)]
    fleet: Memo<(), Result<(Free, Wanted), Wait>>,
}

policy!(
    impl Policy for Room {
        fn reads(&self) -> Vec<Grant> {
            vec![Grant::pods()]
        }

        fn admit_node(&self, _plan: Plan, node: Node) -> Verdict {
            let (mut free, ahead) = Result::clone(&self.fleet.get((), survey))?;
            free.retain(|(other, _)| *other != node);
            match ahead.into_iter().chain(largest_first(node.pods()?)).find(|(wanted, _)| !place(*wanted, &mut free)) {
                Some((_, pod)) => Err(Wait::new(format!("no other node has room for pod {pod}")).awaits_fact("room")),
                None => Ok(()),
            }
        }
    }
);

fn survey() -> Result<(Free, Wanted), Wait> {
    let (mut free, mut ahead) = (Vec::new(), fleet::unscheduled_pods()?);
    for node in fleet::nodes() {
        let takes_pods =
            node.cordon() == Cordon::Open && node.taints().iter().all(|it| it.effect == "PreferNoSchedule");
        if node.is(State::HoldsSlot) {
            ahead.extend(node.pods()?);
        } else if takes_pods && node.is_ready() {
            let left = |resource| node.requested(resource).map(|used| node.allocatable(resource).saturating_sub(used));
            let [memory, cpu, pods] = RESOURCES.map(left);
            free.push((node, [memory?, cpu?, pods?]));
        }
    }
    // A pod that fits nowhere as it is loses nothing by another drain.
    let (mut ahead, mut trial) = (largest_first(ahead), free.clone());
    ahead.retain(|(wanted, _)| place(*wanted, &mut trial));
    Ok((free, ahead))
}

fn largest_first(pods: Vec<Pod>) -> Wanted {
    let leaving = pods.into_iter().filter(|pod| !pod.stays());
    let mut pods = Vec::from_iter(leaving.map(|pod| (RESOURCES.map(|resource| pod.request(resource)), pod)));
    pods.sort_by(|a, b| b.cmp(a));
    pods
}

fn place(wanted: Amounts, free: &mut Free) -> bool {
    let fits = free.iter_mut().find(|(_, left)| (0..3).all(|at| wanted[at] <= left[at]));
    fits.map(|(_, left)| (0..3).for_each(|at| left[at] -= wanted[at])).is_some()
}
