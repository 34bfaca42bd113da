//! A site's own policy: it sets the order and the pace, and misbehaves on request.

use usher_sdk::prelude::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", default)]
struct Site {
    /// Nodes to take first, in this order.
    first: Vec<String>,
    /// How many nodes of a Plan may be under way.
    slots: Option<usize>,
    /// A cron line at which to run every Plan again.
    reruns: Option<String>,
    /// Panic with this message.
    panic: Option<String>,
    /// Never answer.
    spin: bool,
}

policy!(
    impl Policy for Site {
        fn schedule(&self, _plan: Plan) -> Firings {
            self.reruns.as_ref().and_then(|line| Firings::cron(line, &usher_sdk::Zone::UTC).ok()).unwrap_or_default()
        }

        fn rank_node(&self, _plan: Plan, node: Node) -> Key {
            let name = node.name();
            self.first.iter().position(|first| *first == name).into()
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            if let Some(message) = &self.panic {
                panic!("{message}");
            }
            while std::hint::black_box(self.spin) {}
            match self.slots {
                Some(slots) if plan.slots().len() >= slots => Err(Wait::new(format!("the site allows {slots} at once"))),
                _ => Ok(()),
            }
        }
    }
);
