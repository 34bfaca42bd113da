//! The `gate` policy: facts from outside must look healthy before a node starts, and before it is done.

use std::rc::Rc;

use usher_sdk::prelude::*;

use crate::check::{Check, Findings, When};
use crate::source::Prometheus;

mod check;
mod field;
mod path;
mod source;

#[cfg(test)]
mod tests;

/// Prometheus scrapes once a minute unless it is told otherwise.
const USUAL_DELAY: Duration = Duration::from_minutes(1);

/// Holds a node until Prometheus queries, alerts, the fields of Kubernetes objects or replies over HTTP look healthy.
///
/// No data, stale data and errors hold too.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Gate {
    /// All must pass.
    checks: Vec<Check>,
    /// The server that the checks with a `query` or `alerts` ask.
    prometheus: Option<Prometheus>,
    /// How long after a Job's end the facts are not yet believed, since they lag behind the cluster. The default
    /// is 1m, or half of `timeout` if that is less.
    delay: Option<Duration>,
    /// A node that has not passed this long after its Job's end has failed. The default is to wait on.
    timeout: Option<Duration>,
}

policy!(
    impl Policy for Gate {
        fn check(&self) -> Result<(), ConfigError> {
            if self.checks.is_empty() {
                return Err(ConfigError::new("checks", "is empty; add a query, alerts, objects or http to look at"));
            }
            for (index, check) in self.checks.iter().enumerate() {
                check.validate(&format!("checks[{index}]"), self.prometheus.is_some())?;
                if self.checks[..index].iter().any(|other| other.name == check.name) {
                    return Err(ConfigError::new(format!("checks[{index}].name"), "is used twice; rename one"));
                }
            }
            if self.timeout.is_some_and(|timeout| timeout <= self.delay()) {
                return Err(ConfigError::new("timeout", "is not longer than `delay`, so every node would fail"));
            }
            Ok(())
        }

        fn reads(&self) -> Vec<Grant> {
            self.checks.iter().filter_map(|check| check.grant(self.prometheus.as_ref())).collect()
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            let mut checks = self.at_start(plan.retrying().is_some_and(is_out_of_service)).filter(|check| !check.is_per_node());
            checks.try_for_each(|check| self.before_start(check, plan, None)?.overall.clone())
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            self.at_start(plan.retrying().is_some_and(is_out_of_service)).try_for_each(|check| match check.is_per_node() {
                true => self.before_start(check, plan, Some(node))?.on(node),
                false => check.findings(plan, None)?.on(node),
            })
        }

        /// A long `prepare` may lie between admission and the cordon. After the cordon the node is itself a cause of
        /// ill health, so it is not asked again. That is why a missing answer gives the slot back too: a wait would let
        /// the cordon come.
        fn proceed(&self, slot: Slot, _: Step) -> Verdict<Proceed> {
            if slot.phase() == Phase::Draining {
                return Ok(());
            }
            let (plan, node) = (slot.plan(), slot.node());
            let passes = |check: &Check| check.findings(plan, Some(node))?.on(node);
            let is_out_of_service = slot.attempt() > 1 && node.cordon() == Cordon::ByUsher;
            self.at_start(is_out_of_service).try_for_each(passes).map_err(Proceed::GiveBack)
        }

        fn release(&self, slot: Slot) -> Verdict<Release> {
            let (plan, node) = (slot.plan(), slot.node());
            let passes = |check| self.findings_since(check, (plan, Some(node)), slot.since(), "the Job")?.on(node);
            let Err(wait) = self.asked(When::Release).try_for_each(passes) else { return Ok(()) };
            let Some(timeout) = self.timeout else { return Err(wait.into()) };
            let deadline = slot.since() + timeout;
            if deadline.has_come() {
                return Err(Release::Fail(Wait::new(format!("after {timeout}, {}", wait.reason()))));
            }
            deadline.wake();
            Err(wait.into())
        }
    }
);

impl Gate {
    fn delay(&self) -> Duration {
        let within_timeout = self.timeout.map(|timeout| Duration::from_secs(timeout.as_secs() / 2));
        self.delay.unwrap_or(within_timeout.map_or(USUAL_DELAY, |half| half.min(USUAL_DELAY)))
    }

    fn asked(&self, when: When) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.when.contains(&when))
    }

    /// A node that is out of service is spared the checks of health. A server of the site's own may be giving permission.
    fn at_start(&self, is_out_of_service: bool) -> impl Iterator<Item = &Check> {
        self.asked(When::Start).filter(move |check| !is_out_of_service || check.is_http())
    }

    /// Unless the last node's release waited for this check, no answer has yet shown what that node did.
    fn before_start(&self, check: &Check, plan: Plan, node: Option<Node>) -> Result<Rc<Findings>, Wait> {
        match plan.last_release().filter(|_| !check.when.contains(&When::Release)) {
            Some(released) => self.findings_since(check, (plan, node), released, "the last node"),
            None => check.findings(plan, node),
        }
    }

    fn findings_since(
        &self,
        check: &Check,
        (plan, node): (Plan, Option<Node>),
        end: Time,
        what: &str,
    ) -> Result<Rc<Findings>, Wait> {
        let (name, due) = (&check.name, end + self.delay());
        if !due.has_come() {
            return Err(Wait::new(format!("{name} is looked at {} after {what}", self.delay())).until(due));
        }
        let findings = check.findings(plan, node)?;
        // Each new reply causes a pass once its time has been asked for, and thousands of nodes may be held by theirs.
        if let Some(node) = node.filter(|_| check.is_per_node()) {
            findings.on(node)?;
        }
        if findings.read.as_of() < due {
            return Err(Wait::new(format!("{name} has no answer from after {what} yet")).awaits_fact(name));
        }
        Ok(findings)
    }
}

/// A node whose upgrade failed and that is still cordoned may itself be what a check finds. Trying it again disturbs
/// nothing further, and its release is checked as any other is.
fn is_out_of_service(slot: Slot) -> bool {
    let was_upgraded = slot.failure().is_some_and(|failure| matches!(failure.stage, Stage::Upgrade | Stage::Release));
    was_upgraded && slot.node().cordon() == Cordon::ByUsher
}
