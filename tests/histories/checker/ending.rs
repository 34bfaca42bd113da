//! Once the faults stop: whatever waits says why, and the rollout ends with nothing left behind.

use usher::facts::{JobState, NodeFacts};
use usher::plan::Plan;
use usher::simulate::world::World;

use super::attempts::DONE_LABEL;
use super::{Checker, Verdict, ensure};
use crate::start::{self, HELD_PLAN, INVALID_PLAN};

const ENDS: &str = "it ends";

impl Checker {
    pub(super) fn check_at_rest(&self, world: &World) -> Verdict {
        for report in self.reports.iter().filter(|report| !report.complete) {
            let is_running =
                world.jobs.values().any(|job| job.facts.plan == report.name && job.facts.state == JobState::Running);
            let says_why = report.waits.iter().any(|wait| !wait.reason.text.is_empty());
            ensure!(says_why || is_running, "whatever waits says why", "{} neither runs nor says why", report.name);
        }
        Ok(())
    }

    pub fn has_ended(&mut self, world: &World) -> Verdict {
        let said = Vec::from_iter(self.reports.iter().map(|report| usher::report::message(report, &self.reports)));
        for (name, (plan, facts)) in &world.plans {
            if [HELD_PLAN, INVALID_PLAN].contains(&&**name) {
                ensure!(world.runs.iter().all(|run| run.plan != *name), "every policy consents", "{name} has run");
                continue;
            }
            let (hash, token) = (start::hash(world, plan), facts.run_token());
            for node in world.nodes.values().map(|node| &*node.object).filter(|node| selects(plan, node)) {
                let (label, account) =
                    (node.labels.get(&format!("{DONE_LABEL}{name}")), self.attempts.account(name, &node.name));
                let has_run =
                    account.successes.iter().any(|(done, run)| **done == hash && (token.is_none() || *run == token));
                let is_done = label == Some(&hash) && has_run;
                ensure!(
                    is_done || label == Some("disabled") || account.may_be_skipped,
                    ENDS,
                    "{name} is not done on {}: {said:?}",
                    node.name
                );
            }
            let is_complete = self.reports.iter().any(|report| report.name == *name && report.complete);
            ensure!(is_complete, ENDS, "{name} is not reported complete: {said:?}");
        }
        ensure!(self.slots().is_empty(), ENDS, "slots are left: {:?}", self.slots());
        let unfinished = world.jobs.values().map(|job| &job.facts).find(|job| !job.is_finished() || !job.has_ttl);
        ensure!(unfinished.is_none(), ENDS, "a Job is left: {unfinished:?}");
        let cordoned = world.nodes.values().find(|node| self.cordons.ushers.contains(&node.object.uid));
        ensure!(
            cordoned.is_none(),
            "its cordons are lifted",
            "{:?} is left cordoned",
            cordoned.map(|node| &node.object.name)
        );
        Ok(())
    }
}

pub fn selects(plan: &Plan, node: &NodeFacts) -> bool {
    let wanted = plan.spec.node_selector.iter().flat_map(|selector| selector.match_labels.iter().flatten());
    wanted.into_iter().all(|(key, value)| node.labels.get(key) == Some(value))
}
