//! The reason for an objection, and what would end it.

use std::rc::Rc;

use crate::host::say;
use crate::{Node, Time};

/// Why a policy objects, and what it awaits.
///
/// Operators read the reason in `kubectl get plans`. The controller puts the policy's name before it and the time
/// after it. What is awaited lets usher wake on time, find deadlocks and say what would unblock a Plan.
///
/// ```
/// # use usher_sdk::prelude::*;
/// let wait = Wait::new("os goes first").awaits_plan("os");
/// assert_eq!(wait.reason(), "os goes first");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Wait(Rc<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    reason: String,
    until: Option<Time>,
    plans: Vec<String>,
    nodes: Vec<Node>,
    action: Option<String>,
    fact: Option<String>,
    keep_cordon: bool,
    dormant: bool,
}

impl Wait {
    /// Begins with a short sentence for people, in lower case and without a full stop.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(Rc::new(Details { reason: reason.into(), ..Details::default() }))
    }

    /// The time at which the answer changes. The controller asks again then.
    pub fn until(mut self, time: Time) -> Self {
        self.details().until = Some(time);
        self
    }

    /// A Plan that has to move first. It need not exist.
    pub fn awaits_plan(mut self, name: impl Into<String>) -> Self {
        self.details().plans.push(name.into());
        self
    }

    /// A node that has to finish or recover first.
    pub fn awaits_node(self, node: Node) -> Self {
        self.awaits_nodes([node])
    }

    /// Several such nodes.
    pub fn awaits_nodes(mut self, nodes: impl IntoIterator<Item = Node>) -> Self {
        self.details().nodes.extend(nodes);
        self
    }

    /// What a person should do, such as `run usher resume os`.
    pub fn awaits_person(mut self, action: impl Into<String>) -> Self {
        self.details().action = Some(action.into());
        self
    }

    /// Something outside usher that has to change, such as a workload or a query's answer.
    pub fn awaits_fact(mut self, what: impl Into<String>) -> Self {
        self.details().fact = Some(what.into());
        self
    }

    /// In [`release`](crate::Policy::release): the node stays cordoned meanwhile.
    pub fn keep_cordon(mut self) -> Self {
        self.details().keep_cordon = true;
        self
    }

    /// In [`admit_plan`](crate::Policy::admit_plan): the Plan's `status.applying` stays empty, where it would name the
    /// next node. Rancher and the k3s agent image read an empty list as "finished", so few holds should ask for this.
    pub fn dormant(mut self) -> Self {
        self.details().dormant = true;
        self
    }

    /// The sentence that it began with.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    fn details(&mut self) -> &mut Details {
        Rc::make_mut(&mut self.0)
    }

    /// Hundreds of waits may have one sentence, and differ in their node or their time.
    pub(crate) fn fingerprint(&self) -> usize {
        let node = self.0.nodes.first().map_or(0, |node| node.0 as usize);
        let time = self.0.until.map_or(0, |time| time.unix_millis() as usize);
        self.reason().bytes().fold(node ^ time, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
    }

    /// Hands it to the host, and gives the id by which a verdict names it.
    pub(crate) fn tell(&self) -> u32 {
        let details = &*self.0;
        let id = say::reason(&details.reason);
        details.until.iter().for_each(|time| say::until(id, time.unix_millis()));
        details.plans.iter().for_each(|name| say::awaits_plan(id, name));
        details.nodes.iter().for_each(|node| say::awaits_node(id, node.0));
        details.action.iter().for_each(|action| say::awaits_person(id, action));
        details.fact.iter().for_each(|what| say::awaits_fact(id, what));
        if details.keep_cordon {
            say::keep_cordon(id);
        }
        if details.dormant {
            say::dormant(id);
        }
        id
    }
}
