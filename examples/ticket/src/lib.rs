//! Upgrade a node only while a change ticket for it is open. The stock `gate` has this as an `http` check.

use usher_sdk::prelude::*;

#[cfg(test)]
mod tests;

/// Asks the change desk about each node, at the `url` of the read `tickets`.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Ticket {}

policy!(
    impl Policy for Ticket {
        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            // This is a wait until there is a fresh reply.
            let tickets = Read::about("tickets", plan, Some(node))?;
            if tickets.column::<String>(&["state"])?.contains(&Some("open".into())) {
                return Ok(());
            }
            let version = plan.target().version().unwrap_or_default();
            Err(Wait::new("it has no open change ticket").awaits_person(format!("open one for {plan} {version}")))
        }

        /// The ticket may be closed while the node is prepared or drained.
        fn proceed(&self, slot: Slot, _step: Step) -> Verdict<Proceed> {
            // After a restart or a failed request there is no reply. That is a wait, and no reason to undo a drain.
            Read::about("tickets", slot.plan(), Some(slot.node()))?;
            self.admit_node(slot.plan(), slot.node()).map_err(Proceed::GiveBack)
        }
    }
);
