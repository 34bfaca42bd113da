//! A site's own policy: it sets the order and the pace, and misbehaves on request.

use usher_sdk::prelude::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase", default)]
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
    /// Log each question about a node.
    logs: bool,
    /// Recurse without end when this node is asked about.
    recurses_on: Option<String>,
    /// Subtract the Plan's slots from this, with no check.
    spare: Option<usize>,
    /// How many nodes may be under way or done within an hour.
    per_hour: Option<usize>,
    /// Note when a Plan is first asked about, and hold it so long.
    notice: Option<Duration>,
}

/// Its frames live in the module's memory, as those of most real functions do.
fn recurse(depth: usize) -> usize {
    let frame = std::hint::black_box([depth; 256]);
    if frame[0] == usize::MAX { 0 } else { recurse(depth + 1) ^ std::hint::black_box(&frame)[1] }
}

fn nodes_within_an_hour(plan: Plan) -> usize {
    let is_recent = |node: &Node| node.mark(plan).is_some_and(|mark| !(mark.at + Duration::from_hours(1)).has_come());
    plan.slots().len() + fleet::nodes().into_iter().filter(is_recent).count()
}

fn notice_has_passed(plan: Plan, notice: Duration) -> Verdict {
    let since = plan.note().and_then(|note| note.parse().ok()).unwrap_or_else(Time::now);
    plan.set_note(since.to_string());
    if (since + notice).has_come() { Ok(()) } else { Err(Wait::new("notice is being given").until(since + notice)) }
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

        fn admit_node(&self, _plan: Plan, node: Node) -> Verdict {
            if self.logs {
                usher_sdk::log(format!("asked about {node}\x1b[2J"));
            }
            if self.recurses_on == Some(node.name()) {
                std::hint::black_box(recurse(0));
            }
            Ok(())
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            if let Some(message) = &self.panic {
                panic!("{message}");
            }
            while std::hint::black_box(self.spin) {}
            self.notice.map_or(Ok(()), |notice| notice_has_passed(plan, notice))?;
            if self.spare.is_some_and(|spare| spare - plan.slots().len() == usize::MAX / 2) || self.per_hour.is_some_and(|most| nodes_within_an_hour(plan) >= most) {
                return Err(Wait::new("the site has had enough"));
            }
            match self.slots {
                Some(slots) if plan.slots().len() >= slots => Err(Wait::new(format!("the site allows {slots} at once"))),
                _ => Ok(()),
            }
        }
    }
);
