//! Says what keeps a slot's Job from ending.

use jiff::SignedDuration;

use super::Lifecycle;
use crate::facts::{JobFacts, JobPod};
use crate::job;
use crate::rollout::pass::after;
use crate::rollout::{Action, Cause, Phase, Reason, SlotId};

/// After this long, usher finds out why a Job has no pod.
const POD_TAKES: SignedDuration = SignedDuration::from_secs(3);
/// After this long, the status points out such a Job, though the cause is unknown.
const POD_IS_OVERDUE: SignedDuration = SignedDuration::from_secs(20);

impl Lifecycle<'_, '_> {
    pub(super) fn explain_delay(&mut self, id: SlotId, job: &JobFacts) {
        let (slot, jobs) = (self.ledger.slot(id), &self.ledger.facts.jobs);
        let (plan, node, pods) = (slot.plan(), slot.node(), jobs.pods_of(&job.uid));
        let skip = format!("`usher skip {plan} {node}`");
        let ready = self.ledger.slot_node(id).and_then(|node| node.condition("Ready"));
        // Past the limit, the Job's own failure is about to say so.
        let limit = slot.job().map_or(0, |job| self.ledger.settings.backoff_limit_of(job.step));
        let count =
            Some(slot.attempt().failed_pods).filter(|count| (1..=i64::from(limit)).contains(&i64::from(*count)));
        let failed = jobs.last_exit(job).zip(count);
        let reason = if let Some(ready) = ready.filter(|ready| &*ready.status != "True") {
            let since = ready.transition.unwrap_or(ready.since);
            let way_out = format!("wait for a reboot to end, or run {skip}");
            Reason::new(format!("it has not been Ready since {since:.0}")).awaiting_person(way_out)
        } else if let Some((exit, count)) = failed {
            let pods = if count == 1 { "1 pod of its Job has".into() } else { format!("{count} pods of its Job have") };
            let way_out = format!("read `usher logs {plan} {node}`, and end it with {skip} or `usher abort {plan}`");
            Reason::new(format!("{pods} failed: {exit}")).awaiting_person(way_out)
        } else if let Some(trouble) = pods.iter().filter(|pod| pod.is_live()).find_map(|pod| pod.trouble.as_ref()) {
            Reason::new(trouble).awaiting_person(format!("mend that, or run {skip} or `usher abort {plan}`"))
        } else if !pods.iter().any(JobPod::is_live) && job.active == 0 && slot.phase() != Phase::Upgrading {
            return self.explain_missing_pod(id, job);
        } else {
            return;
        };
        self.wait(id, Cause::Job, reason);
    }

    /// Kubernetes tells why a pod was refused only in an Event. A dry run gets the same answer.
    fn explain_missing_pod(&mut self, id: SlotId, job: &JobFacts) {
        let (slot, facts) = (self.ledger.slot(id), self.ledger.facts);
        let (since, step) = (slot.since(), slot.job().map(|job| job.step));
        let has_succeeded = facts.jobs.pods_of(&job.uid).iter().any(|pod| pod.succeeded);
        if has_succeeded || !self.out.wait_until(after(since, POD_TAKES)) {
            return;
        }
        let order = step.and_then(|step| self.order(id, step));
        if let Some(order) = order.filter(|order| !facts.trials.contains_key(job::name(&order.stamp).as_str())) {
            self.request(id, Action::TryPod(order));
        } else if self.out.wait_until(after(since, POD_IS_OVERDUE)) {
            let namespace = &self.ledger.settings.namespace;
            let text = format!("its Job has no pod: see `kubectl -n {namespace} describe job {}`", job.name);
            self.wait(id, Cause::Job, Reason::new(text));
        }
    }
}
