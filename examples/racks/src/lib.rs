//! A site's own policy: one node per rack, and batch jobs are left to finish.

use usher_sdk::prelude::*;

/// Upgrades one node of a rack at a time, and lets batch jobs finish on a cordoned node.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Racks {
    /// The node label that names the rack.
    rack_label: String,
}

policy!(
    impl Policy for Racks {
        fn admit_node(&self, _plan: Plan, node: Node) -> Verdict {
            let busy = fleet::count().state(&[State::HoldsSlot]).by(&self.rack_label);
            // Another Plan may have this very node, which takes no more of the rack down.
            if busy.of(node) > node.is(State::HoldsSlot).into() {
                return Err(Wait::new("another node of its rack is being upgraded"));
            }
            Ok(())
        }

        /// A wait lets the cordon come. Both steps wait, since a Plan without a drain may still reboot the node.
        fn proceed(&self, slot: Slot, _step: Step) -> Verdict<Proceed> {
            let node = Some(slot.node().name());
            for pod in Read::named("batch")?.items() {
                if pod.field(&["spec", "nodeName"])? != node {
                    continue;
                }
                let phase: Option<String> = pod.field(&["status", "phase"])?;
                if !matches!(phase.as_deref(), Some("Succeeded" | "Failed")) {
                    let name: String = pod.field(&["metadata", "name"])?.unwrap_or_default();
                    return Err(Wait::new(format!("batch pod {name} has yet to finish")).awaits_fact(name).into());
                }
            }
            Ok(())
        }
    }
);

#[cfg(test)]
mod tests {
    use usher_sdk::testing::{World, json};

    use super::*;

    fn world() -> World<Racks> {
        let mut world = World::new(json!({"rackLabel": "rack"}));
        for (node, rack) in [("a1", "a"), ("a2", "a"), ("b1", "b")] {
            world.node(node).label("rack", rack);
        }
        world.start("os", "a1");
        world
    }

    #[test]
    fn a_busy_rack_holds_its_other_nodes_for_every_plan() {
        let mut world = world();
        world.plan("k3s");
        assert_eq!(world.admitted("os"), ["b1"]);
        assert_eq!(world.admitted("k3s"), ["a1", "b1"]);
    }

    #[test]
    fn a_batch_pod_holds_its_node_until_it_has_ended() {
        let waits = "wait: batch pod render has yet to finish";
        for (node, phase, verdict) in
            [("a1", "Pending", waits), ("a1", "Running", waits), ("a1", "Succeeded", "pass"), ("b1", "Running", "pass")]
        {
            let pod = json!({"metadata": {"name": "render"}, "spec": {"nodeName": node}, "status": {"phase": phase}});
            assert_eq!(world().read("batch", [pod]).proceed("os", "a1", Step::Evict), verdict);
        }
    }
}
