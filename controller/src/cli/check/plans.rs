//! Checks each Plan, and works out its hash and what it would do to the nodes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;

use super::report::{CheckedPlan, Nodes, Report, few};
use super::{Subject, advice, limits, live};
use crate::facts::{NodeFacts, Outcome, PlanFacts, Timestamp};
use crate::input::{Document, Problem};
use crate::job::Obstacle;
use crate::plan::{self, Plan, names};
use crate::{fetch, job};

pub(super) fn check(subject: &Subject, report: &mut Report) {
    let mut seen = BTreeSet::new();
    for document in &subject.plans {
        let mut problems = document.plan_problems();
        problems.extend(limits::of_object(document));
        if !seen.insert((document.namespace(), document.name())) && !document.name().is_empty() {
            problems.push(
                document.warning("metadata.name", "an earlier Plan has this name, and this one would replace it"),
            );
        }
        if let Some(home) =
            subject.namespace.as_deref().filter(|home| document.namespace().is_some_and(|own| own != *home))
        {
            problems.push(document.warning("metadata.namespace", live::elsewhere(home)));
        }
        let mut checked = CheckedPlan::of(document);
        match document.plan() {
            Ok(plan) => Check { subject, document, plan: &plan, problems: &mut problems }.run(&mut checked),
            Err(problem) if !problems.contains(&problem) => problems.push(problem),
            Err(_) => {}
        }
        report.problems.extend(problems);
        report.plans.push(checked);
    }
}

struct Check<'a> {
    subject: &'a Subject,
    document: &'a Document,
    plan: &'a Plan,
    problems: &'a mut Vec<Problem>,
}

impl<'a> Check<'a> {
    fn run(mut self, checked: &mut CheckedPlan) {
        let faults = plan::faults(&self.plan.spec);
        self.problems.extend(faults.iter().map(|fault| self.document.error(&fault.path, fault.to_string())));
        self.problems.extend(advice::on(self.plan).iter().map(|(path, message)| self.document.warning(path, message)));
        self.prerequisite();
        checked.version = self.version();
        let timetable = self.plan.spec.schedule.as_ref().and_then(|schedule| schedule.timetable().ok());
        checked.next_firing = timetable.and_then(|timetable| timetable.next_after(Timestamp::now()));
        checked.valid = !self.problems.iter().any(Problem::is_error);
        let secrets = self.secret_hashes();
        checked.hash = checked.version.as_ref().zip(secrets).map(|(version, secrets)| {
            plan::hash(version, &plan::hash_input(self.plan), secrets.iter().map(String::as_str))
        });
        if checked.valid && (self.subject.namespace.is_some() || !self.subject.nodes.is_empty()) {
            checked.nodes = Some(self.nodes(checked.hash.as_deref()));
        }
    }

    /// Checks the Plan that this one's `prepare` waits for. It may be in the cluster and not in the files.
    fn prerequisite(&mut self) {
        let Some(name) = self.plan.spec.prerequisite(self.document.name()) else { return };
        let all = &self.subject.plans;
        let is_missing = all.iter().all(|plan| plan.name() != name);
        if is_missing && (self.subject.namespace.is_some() || all.len() > 1) {
            let message = format!("it waits for Plan {name}, which is not among these; name the servers' Plan here");
            self.problems.push(self.document.warning("spec.prepare.args[1]", message));
        }
    }

    /// From the spec, or the channel's last answer.
    fn version(&mut self) -> Option<String> {
        let spec = &self.plan.spec;
        if !spec.version.is_empty() {
            return Some(plan::munge_version(&spec.version));
        }
        if spec.channel.is_empty() {
            self.problems
                .push(self.document.error("spec", "there is nothing to roll out; set spec.version or spec.channel"));
            return None;
        }
        if let Err(error) = fetch::channel::check_address(&spec.channel) {
            self.problems.push(self.document.error("spec.channel", format!("spec.channel is invalid: {error}")));
        }
        self.plan.status.as_ref().map(|status| status.latest_version.clone()).filter(|version| !version.is_empty())
    }

    fn secret(&self, name: &str) -> Option<&'a Secret> {
        let beside = |secret: &Secret| {
            secret.metadata.namespace.as_deref().zip(self.document.namespace()).is_none_or(|(a, b)| a == b)
        };
        self.subject.secrets.iter().rfind(|secret| secret.metadata.name.as_deref() == Some(name) && beside(secret))
    }

    fn secret_hashes(&mut self) -> Option<Vec<String>> {
        if self.subject.namespace.is_some()
            && let Some(missing @ Obstacle::Secret { .. }) =
                job::obstacle(&self.plan.spec, &NodeFacts::default(), |name| self.secret(name).is_some())
        {
            self.problems.push(self.document.error("spec.secrets", missing.to_string()));
        }
        self.plan.spec.hashed_secrets().map(|name| self.secret(name).map(plan::secret_hash)).collect()
    }

    fn nodes(&mut self, hash: Option<&str>) -> Nodes {
        let facts = PlanFacts::new(self.plan);
        let (label, mark, run) =
            (names::done_label(&facts.name), names::mark_annotation(&facts.name), facts.run_token());
        // If the status has no `usher` field, SUC wrote it, and nodes with its hash are those that SUC counts as done.
        let by_suc =
            self.plan.status.as_ref().filter(|status| status.usher.is_none()).map(|status| status.latest_hash.as_str());
        let selected = |node: &&NodeFacts| {
            node.labels.get(names::HOSTNAME_LABEL).is_some()
                && !node.is_being_removed()
                && node.labels.get(&label) != Some(names::DISABLED)
                && facts.selector.as_ref().is_some_and(|selector| selector.matches(|key| node.labels.get(key)))
        };
        let firing = facts.reported_firings.as_ref().and_then(|(_, firings)| firings.last_firing);
        let mut nodes = Nodes::default();
        let mut held: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for node in self.subject.nodes.iter().filter(selected) {
            nodes.selected += 1;
            let has = node.labels.get(&label);
            let last =
                node.mark(&mark).and_then(|mark| mark.last.as_ref()).filter(|last| last.outcome == Outcome::Done);
            let has_run = run.is_none() || last.is_some_and(|last| last.target.run == run);
            if has.is_some()
                && has == hash
                && has_run
                && (firing.is_none() || last.is_some_and(|last| last.is_since(firing)))
            {
                nodes.done += 1;
                continue;
            }
            if let Some(obstacle @ Obstacle::Taint(_)) = job::obstacle(&self.plan.spec, node, |_| true) {
                held.entry(obstacle.to_string()).or_default().push(node.name.to_string());
            }
            let list =
                if hash.is_some() && has.is_some() && has == by_suc { &mut nodes.again } else { &mut nodes.pending };
            list.push(node.name.to_string());
        }
        nodes.again.sort();
        nodes.pending.sort();
        for (obstacle, names) in held {
            self.problems.push(
                self.document.warning("spec.tolerations", format!("no Job can run on {}: {obstacle}", few(&names))),
            );
        }
        if nodes.selected == 0 && facts.selector.is_some() {
            self.problems.push(self.document.warning("spec.nodeSelector", "it selects none of the nodes"));
        }
        if let Some((hash, by_suc)) = hash.zip(by_suc).filter(|_| !nodes.again.is_empty()) {
            let cause = if hash == by_suc {
                format!("the annotation {} asks for it; add that after the switch", names::RUN)
            } else {
                format!(
                    "its hash is {hash}, and system-upgrade-controller's is {by_suc}; \
                     if the Plan or a Secret has just changed, let that controller catch up, and check again"
                )
            };
            self.problems.push(
                self.document
                    .error("status.latestHash", format!("usher would upgrade {} again: {cause}", few(&nodes.again))),
            );
        }
        nodes
    }
}
