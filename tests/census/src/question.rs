//! What the test gives the policy at each step, as JSON in a ConfigMap.

use std::collections::BTreeMap;

use usher_sdk::prelude::*;

/// By the getter, as in `nodes.label`, and what it was asked about.
pub type Answers = BTreeMap<String, String>;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(crate = "usher_sdk::serde")]
pub struct Question {
    /// When each step so far began. The clocks differ, so a time is compared by the step that it falls in.
    pub steps: Vec<i64>,
    pub order: Option<Order>,
    pub selectors: Vec<String>,
    pub task: Task,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(crate = "usher_sdk::serde")]
pub enum Task {
    /// Only carry out the order.
    #[default]
    Obey,
    /// Keep every answer, in `RECORDED`.
    Record,
    /// Report the answers that are not these, but for those whose key has one of these words.
    Compare(Answers, Vec<String>),
}

/// Without one, the policy lets nothing move.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(crate = "usher_sdk::serde")]
pub struct Order {
    pub plan: String,
    pub node: String,
    pub act: Act,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(crate = "usher_sdk::serde")]
pub enum Act {
    /// Grant a slot, and no more.
    Admit,
    /// The same, and let its Job run.
    Run,
    /// The same, and release it.
    Finish,
    GiveBack,
    FailRelease,
    Skip,
    Retry,
    /// Ask for a retry, and answer while that is held.
    HoldRetry,
    /// Leave a note on the Plan, and on its slot on the node.
    Note,
    Fire,
}

impl Question {
    pub fn step(&self) -> usize {
        self.steps.len()
    }

    pub fn step_began(&self) -> Time {
        Time::from_unix_millis(self.steps.last().copied().unwrap_or_default())
    }

    /// The order, if it is about this Plan, and this node if one is given.
    pub fn act(&self, plan: Plan, node: Option<Node>) -> Option<Act> {
        let is_meant = |order: &&Order| order.plan == plan.name() && node.is_none_or(|node| order.node == node.name());
        self.order.as_ref().filter(is_meant).map(|order| order.act)
    }
}
