//! Brings each node's labels, marks and cordon in line with its slots, in one write.

use std::collections::BTreeSet;

use super::Pass;
use crate::facts::{CordonClaims, Mark, NodeFacts, NodeId, OpenSlot, Outcome, Progress, Record, Target, Text};
use crate::plan::names;
use crate::rollout::{Action, Cause, Ending, NodePatch, Phase, PlanId, SlotId, Standing};

impl Pass<'_> {
    pub(super) fn write_nodes(&mut self) {
        let holders = self.view.slot_ids().filter_map(|slot| self.view.node_of(slot));
        let nodes: BTreeSet<NodeId> = holders.chain(self.facts.nodes.needing_attention()).collect();
        for id in nodes {
            let node = &self.facts.nodes[id];
            let slots: Vec<SlotId> = self.view.all_slots_on(id).collect();
            let (name, resource_version) = (node.name.clone(), node.resource_version.clone());
            let mut patch = NodePatch { name, resource_version, ..NodePatch::default() };
            self.follow_recovery(id, &mut patch);
            let marked: Vec<SlotId> = slots.iter().copied().filter(|&slot| self.write_mark(slot, &mut patch)).collect();
            self.write_cordon(node, &slots, &marked, &mut patch);
            let answered = self.answer_requests(id, &mut patch);
            if patch.is_empty() {
                continue;
            }
            self.prune_marks(node, &mut patch);
            if let Some(refused) = self.attempt(Action::PatchNode(patch)) {
                let plans: Vec<PlanId> = slots.iter().map(|&slot| self.view.plan_of(slot)).chain(answered).collect();
                plans.into_iter().for_each(|plan| self.wait(plan, Some(&node.name), Cause::Refused, refused.clone()));
            }
        }
    }

    /// Gives whether the node has the slot's mark, or will with this patch.
    fn write_mark(&mut self, id: SlotId, patch: &mut NodePatch) -> bool {
        let slot = self.view.slot(id);
        let mark = match slot.phase {
            Phase::Released if self.view.is_closed(id) => None,
            Phase::Released => Some(self.closing_mark(id, patch)),
            Phase::Withdrawing => None,
            _ if slot.marked => self.open_mark(id),
            _ => None,
        };
        let Some(mark) = mark else { return false };
        if self.view.mark_of(id) != Some(&mark) {
            self.put_mark(self.view.plan_of(id), &mark, patch);
        }
        true
    }

    pub(super) fn put_mark(&self, plan: PlanId, mark: &Mark, patch: &mut NodePatch) {
        let json = serde_json::to_string(mark).expect("a mark has only text keys");
        patch.annotations.insert(self.view.plan(plan).mark.to_string(), Some(json));
    }

    fn open_mark(&mut self, id: SlotId) -> Option<Mark> {
        let mut workloads = self.view.open_mark(id).and_then(|open| open.workloads.clone());
        if self.wants_baseline(id) {
            self.outcome.needs.workloads.extend(workloads.iter().flatten().map(|known| known.workload.clone()));
            if matches!(self.view.slot(id).phase, Phase::Admitted | Phase::Draining) && self.has_to_measure(id) {
                workloads = Some(self.measure_workloads(id)?);
            }
        }
        let slot = self.view.slot(id);
        let progress = match slot.failed() {
            Some(failure) => Progress::Failed(failure.clone()),
            None if slot.phase == Phase::Settling => Progress::Succeeded(slot.since),
            None => Progress::Running,
        };
        let open = OpenSlot {
            namespace: self.view.settings.namespace.as_str().into(),
            plan: slot.plan.clone(),
            id: slot.id.clone(),
            target: slot.target.clone(),
            recipe: slot.recipe.clone(),
            attempt: slot.attempt,
            boot_id: slot.boot_id.clone(),
            earlier: slot.failure.clone().filter(|it| it.has_touched_node() && progress == Progress::Running),
            progress,
            workloads,
        };
        let known = self.view.mark_of(id);
        let (last, closed) = known.map_or((None, None), |mark| (mark.last.clone(), mark.closed.clone()));
        Some(Mark { last, closed, slot: Some(Box::new(open)), recovering: Vec::new() })
    }

    fn closing_mark(&self, id: SlotId, patch: &mut NodePatch) -> Mark {
        let slot = self.view.slot(id);
        let before = self.view.mark_of(id).and_then(|mark| mark.last.clone());
        let label_key = names::done_label(&slot.plan);
        let label = self.node_of(id).and_then(|node| node.labels.text(&label_key));
        let record = |outcome, label| {
            let target = keeping_run(slot.target.clone(), before.as_ref());
            let upgraded = self.view.mark_of(id).and_then(Mark::upgraded_at).max(self.view.upgrade_ended(id));
            Some(Record {
                at: slot.since,
                attempts: slot.tries,
                upgraded: upgraded.filter(|at| outcome != Outcome::Done || *at < slot.since),
                excused: self.is_asked(id, names::RELEASE),
                ..self.record(outcome, target, label)
            })
        };
        let last = match slot.ending {
            Some(Ending::Done) => {
                let spec = &self.view.plan(self.view.plan_of(id)).spec;
                patch.labels.extend(spec.post_complete_labels_for(&slot.target.version, &slot.target.hash));
                if label.is_none_or(|label| &**label != names::DISABLED) {
                    patch.labels.insert(label_key, slot.target.hash.to_string());
                }
                record(Outcome::Done, None)
            }
            Some(Ending::Skipped) => record(Outcome::Skipped, label.cloned()),
            _ => before,
        };
        Mark { last, closed: Some(slot.id.clone()), slot: None, recovering: self.left_to_recover(id).to_vec() }
    }

    fn record(&self, outcome: Outcome, target: Target, label: Option<Text>) -> Record {
        let namespace = Some(self.view.settings.namespace.as_str().into());
        Record { outcome, target, at: self.now, attempts: 0, label, upgraded: None, excused: false, namespace }
    }

    /// A cordon with no claim is someone else's, and is neither claimed nor lifted.
    fn write_cordon(&self, node: &NodeFacts, slots: &[SlotId], marked: &[SlotId], patch: &mut NodePatch) {
        let stored = CordonClaims::of(&node.annotations);
        let ours = node.unschedulable && (!stored.0.is_empty() || slots.iter().any(|&id| self.view.claims(id, node)));
        let namespace = self.view.settings.namespace.as_str();
        let is_anothers = |claim: &&Text| claim.split_once('/').is_some_and(|(of, _)| of != namespace);
        let mut claims: BTreeSet<Text> = stored.0.iter().filter(is_anothers).filter(|_| ours).cloned().collect();
        for &id in slots {
            let slot = self.view.slot(id);
            // Only a drain cordons: whoever uncordons a node that is past that is not fought.
            let takes = slot.phase == Phase::Draining && marked.contains(&id) && (ours || !node.unschedulable);
            if slot.cordon && (takes || self.view.claims(id, node)) {
                claims.insert(format!("{namespace}/{}", slot.id).into());
            }
        }
        let claims = CordonClaims(claims);
        let cordoned = !claims.0.is_empty() || (node.unschedulable && !ours);
        patch.unschedulable = (cordoned != node.unschedulable).then_some(cordoned);
        if claims != stored || (claims.0.is_empty() && node.annotations.get(names::CORDON).is_some()) {
            patch.annotations.insert(names::CORDON.to_owned(), (!claims.0.is_empty()).then(|| claims.to_string()));
        }
    }

    /// Takes the Plans that have been dealt with out of `retry`, `skip` and `release`. An unknown one may be another usher's.
    fn answer_requests(&self, id: NodeId, patch: &mut NodePatch) -> Vec<PlanId> {
        let mut answered = Vec::new();
        for request in [names::RETRY, names::SKIP, names::RELEASE] {
            let Some(asked) = self.facts.nodes[id].annotations.get(request) else { continue };
            let mut left = Vec::new();
            for name in self.facts.nodes[id].annotations.list(request) {
                match self.view.find_plan(name).filter(|&plan| self.answer(plan, id, request, patch)) {
                    Some(plan) => answered.push(plan),
                    None => left.push(name),
                }
            }
            if left.is_empty() || left.len() < asked.split(',').count() {
                patch.annotations.insert(request.to_owned(), (!left.is_empty()).then(|| left.join(",")));
            }
        }
        answered
    }

    /// Gives whether the request has been dealt with.
    fn answer(&self, plan: PlanId, id: NodeId, request: &str, patch: &mut NodePatch) -> bool {
        let (skip, retry) = (request == names::SKIP, request == names::RETRY);
        if let Some(slot) = self.view.slot_on(plan, id).filter(|&slot| !self.view.is_closed(slot)) {
            let slot = self.view.slot(slot);
            return match slot.phase {
                Phase::Released if skip => slot.ending == Some(Ending::Skipped),
                Phase::Released | Phase::Settling if !retry && !skip => slot.phase == Phase::Released,
                Phase::Released => false,
                Phase::Failed if retry => slot.retry,
                _ => !skip,
            };
        }
        let (view, node) = (self.view.plan(plan), &self.facts.nodes[id]);
        let Some(course) = self.view.course(plan).filter(|_| view.problem.is_none()) else { return false };
        let mark = node.mark(&view.mark).cloned().unwrap_or_default();
        match self.view.standing_by_label(plan, id) {
            Standing::Pending if skip => {
                let label = node.labels.text(&names::done_label(&view.name)).cloned();
                let target = keeping_run(course.target.running(&view.spec.content), mark.last.as_ref());
                let last = Record { upgraded: mark.upgraded_at(), ..self.record(Outcome::Skipped, target, label) };
                self.put_mark(plan, &Mark { last: Some(last), recovering: Vec::new(), ..mark }, patch);
            }
            Standing::Skipped if retry => self.put_mark(plan, &Mark { last: None, ..mark }, patch),
            Standing::Done if !retry && !node.is_ready() && mark.last.is_some() => {
                let last = mark.last.clone().map(|last| Record { excused: true, ..last });
                self.put_mark(plan, &Mark { last, ..mark }, patch);
            }
            _ => {}
        }
        true
    }
}

/// The token outlives its annotation, so that putting the same one back reruns nothing.
fn keeping_run(target: Target, before: Option<&Record>) -> Target {
    Target { run: target.run.or_else(|| before?.target.run.clone()), ..target }
}
