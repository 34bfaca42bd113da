//! The view's replies from URLs. Each is about a Plan, its version or a node, and asking is what has it fetched.

use super::{Asked, PlanId, Unknown, View};
use crate::facts::{NodeId, ReadKey, Reading, Request, Text};

/// Which of them a URL has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placeholders {
    pub plan: bool,
    pub version: bool,
    pub node: bool,
}

impl View {
    /// If it is not known, the call that asked waits where it would have passed that Plan and node.
    pub fn reply(
        &self,
        policy: usize,
        name: &Text,
        named: Placeholders,
        (plan, node): (Option<PlanId>, Option<NodeId>),
        for_its_time: bool,
    ) -> Result<&Reading, Unknown> {
        let (plan, node) = (plan.filter(|_| named.plan || named.version), node.filter(|_| named.node));
        let version = plan.filter(|_| named.version).and_then(|plan| self.active_target(plan));
        let request = Request {
            read: ReadKey { policy: self.policies[policy].name.clone(), name: name.clone() },
            plan: plan.filter(|_| named.plan).map(|plan| self.plan(plan).name.clone()),
            version: version.map(|active| active.target.version.clone()),
            node: node.map(|node| self.node(node).name.clone()),
        };
        let wanted = [
            (named.node, &request.node, "node"),
            (named.plan, &request.plan, "Plan"),
            (named.version, &request.version, "version"),
        ];
        let lacking =
            wanted.into_iter().find(|(is_named, value, _)| *is_named && value.is_none()).map(|(.., what)| what);
        let reply = match lacking {
            Some(what) => Err(Unknown::Unavailable(
                format!("the url of {name} names a {what}, and the policy asked about none").into(),
            )),
            None => {
                let reply = self.fresh(self.facts.replies.get(&request), name);
                self.asked().timed_requests.extend(for_its_time.then(|| request.clone()));
                let requests = &mut self.asked().requests;
                let place = requests.len();
                requests.entry(request).or_insert(place);
                reply
            }
        };
        reply.inspect_err(|unknown| _ = self.asked().unknown_replies.insert((plan, node), unknown.clone()))
    }
}

impl Asked {
    /// A reply about the Plan or the node that the current call asked for in vain.
    pub fn unknown_reply(&self, (plan, node): (PlanId, Option<NodeId>)) -> Option<&Unknown> {
        let keys = [(None, None), (Some(plan), None), (None, node), (Some(plan), node)];
        keys.iter().find_map(|key| self.unknown_replies.get(key))
    }
}
