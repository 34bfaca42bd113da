//! The `cel` policy: rules in the Common Expression Language, for sites that want no compiler.

use usher_sdk::Zone;
use usher_sdk::prelude::*;

use crate::expression::Expression;
use crate::rule::Rules;
use crate::variables::{Cache, Subject, Variable};

mod expression;
mod lookup;
mod rule;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod time;
mod values;
mod variables;

/// Admits, holds, releases and ranks nodes by expressions in CEL. A rule that cannot be evaluated holds.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Cel {
    /// A node starts only if all of these are true: one rule or a list, each an expression or `{expression, message}`.
    #[serde(default)]
    #[schemars(extend("type" = ["string", "object", "array"]))]
    admit: Rules,
    /// A node is drained and upgraded only while all of these are true. A rule with `giveBack: true` takes the slot back
    /// where another would wait.
    #[serde(default)]
    #[schemars(extend("type" = ["string", "object", "array"]))]
    proceed: Rules,
    /// A node is done only when all of these are true.
    #[serde(default)]
    #[schemars(extend("type" = ["string", "object", "array"]))]
    release: Rules,
    /// Gives a number, text, a boolean or a list of these. Nodes with lower ones go first.
    rank: Option<Expression>,
    /// The IANA time zone of `now`. The default is UTC.
    #[serde(default)]
    time_zone: Zone,

    #[serde(skip)]
    cache: Cache,
}

policy!(
    impl Policy for Cel {
        fn check(&self) -> Result<(), ConfigError> {
            if [&self.admit, &self.proceed, &self.release].iter().all(|rules| rules.0.is_empty()) && self.rank.is_none() {
                return Err(ConfigError::new("", "has no rule; give one under admit, proceed, release or rank"));
            }
            let others = [("admit", &self.admit), ("release", &self.release)];
            if let Some((key, _)) = others.into_iter().find(|(_, rules)| rules.0.iter().any(|rule| rule.gives_back)) {
                return Err(ConfigError::new(key, "has `giveBack`, which only a rule under proceed can have"));
            }
            let admit = self.admit.0.iter().map(|rule| ("admit", &rule.expression));
            match admit.chain(self.rank.iter().map(|rank| ("rank", rank))).find(|(_, one)| one.uses(Variable::Slot)) {
                Some((key, _)) => Err(ConfigError::new(key, "uses `slot`, which only a rule under proceed or release has")),
                None => Ok(()),
            }
        }

        fn rank_nodes(&self, plan: Plan, nodes: &[Node]) -> Vec<Key> {
            let Some(rank) = &self.rank else { return Vec::new() };
            let mut unranked = Vec::new();
            let mut key = |node: Node| {
                let value = rank.evaluate(&self.subject(plan, Some(node), None));
                value.ok().as_ref().and_then(key_of).unwrap_or_else(|| {
                    unranked.push(node);
                    Key::none()
                })
            };
            let keys = nodes.iter().map(|node| key(*node)).collect();
            if !unranked.is_empty() {
                plan.remark(format!("`{rank}` gives no rank for {}, which will go last", words::list(unranked)));
            }
            keys
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            let mut rules = self.admit.0.iter().filter(|rule| !rule.expression.is_about_nodes());
            rules.try_for_each(|rule| rule.judge(&self.subject(plan, None, None)))
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            let mut rules = self.admit.0.iter().filter(|rule| rule.expression.is_about_nodes());
            rules.try_for_each(|rule| rule.judge(&self.subject(plan, Some(node), None)))
        }

        /// Giving back comes first, since a wait lets the cordon come. A rule that cannot be evaluated only waits: no read is
        /// known after a restart, and that must not undo a drain.
        fn proceed(&self, slot: Slot, step: Step) -> Verdict<Proceed> {
            let subject = Subject { step: Some(step), ..self.subject(slot.plan(), Some(slot.node()), Some(slot)) };
            if let Some(rule) = self.proceed.0.iter().find(|rule| rule.gives_back && rule.is_false(&subject)) {
                return rule.judge(&subject).map_err(Proceed::GiveBack);
            }
            Ok(self.proceed.0.iter().try_for_each(|rule| rule.judge(&subject))?)
        }

        fn release(&self, slot: Slot) -> Verdict<Release> {
            let subject = self.subject(slot.plan(), Some(slot.node()), Some(slot));
            Ok(self.release.0.iter().try_for_each(|rule| rule.judge(&subject))?)
        }
    }
);

impl Cel {
    fn subject(&self, plan: Plan, node: Option<Node>, slot: Option<Slot>) -> Subject<'_> {
        Subject { plan, node, slot, step: None, zone: &self.time_zone, cache: &self.cache }
    }
}

fn key_of(value: &cel::Value) -> Option<Key> {
    match value {
        cel::Value::Bool(value) => Some((*value).into()),
        cel::Value::Int(number) => Some((*number as f64).into()),
        cel::Value::UInt(number) => Some((*number as f64).into()),
        cel::Value::Float(number) => Some((*number).into()),
        cel::Value::String(text) => Some(text.as_str().into()),
        cel::Value::List(parts) => parts.iter().try_fold(Key::from(0), |key, part| Some((key, key_of(part)?).into())),
        _ => None,
    }
}
