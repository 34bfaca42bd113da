//! A node is not done, and no further node is drained, before the workloads that were on it have recovered.

use std::collections::{BTreeMap, BTreeSet};

use usher::facts::{Text, WorkloadRef};
use usher::plan::names;
use usher::simulate::Millis;

use super::{Act, RELEASE};
use crate::checker::{Verdict, ensure};

const WORKLOADS: &str = "workloads";

/// By Plan and machine.
#[derive(Default)]
pub struct Visits(BTreeMap<(Text, usize), Visit>);

struct Visit {
    /// When the controller may first have counted.
    since: Millis,
    present: BTreeSet<WorkloadRef>,
    /// When the node was first disrupted, and how many each workload had ready before.
    before: Option<(Millis, Vec<(WorkloadRef, u32)>)>,
}

impl Visits {
    /// A Job has been made. One that takes over from another leaves the debts as they are.
    pub fn announce(&mut self, act: &Act<'_>) {
        let key = (act.plan.into(), act.machine);
        if self.0.get(&key).is_none_or(|visit| visit.unrecovered(act, act.machine).is_none()) {
            self.0.insert(key, Visit { since: act.seen.rested, present: workloads_on(act), before: None });
        }
    }

    pub fn disrupt(&mut self, act: &Act<'_>) -> Verdict {
        let Act { world, record, plan, node, .. } = act;
        let Some(visit) = self.0.get_mut(&((*plan).into(), act.machine)).filter(|it| it.before.is_none()) else {
            return Ok(());
        };
        let fewest = |workload| record.workloads[workload].since(visit.since).map(|(ready, _)| *ready).min();
        let present = workloads_on(act);
        let counts = visit.present.intersection(&present).map(|it| (it.clone(), fewest(it).unwrap_or(0)));
        visit.before = Some((world.now, counts.collect()));

        let others = self.0.iter().filter(|((of, machine), _)| **of == **plan && *machine != act.machine);
        let owed = Vec::from_iter(others.filter_map(|((_, machine), visit)| visit.unrecovered(act, *machine)));
        let is_within = present.is_empty() || owed.len() < record.plans[*plan].spec.concurrency as usize;
        ensure!(is_within, WORKLOADS, "{plan} went on to {node} before {owed:?} had recovered");
        Ok(())
    }

    pub fn check_label(&mut self, act: &Act<'_>) -> Verdict {
        let Some(visit) = self.0.remove(&(act.plan.into(), act.machine)) else { return Ok(()) };
        let short = visit.short_since(act, act.machine, act.seen.rested);
        ensure!(short.is_none(), WORKLOADS, "{} is done for {} before {short:?} has recovered", act.node, act.plan);
        Ok(())
    }
}

impl Visit {
    /// A workload that has not been whole at any moment since the disruption.
    fn unrecovered(&self, act: &Act<'_>, machine: usize) -> Option<&Text> {
        self.short_since(act, machine, (self.before.as_ref()?.0 + 1).min(act.seen.heard_until))
    }

    fn short_since(&self, act: &Act<'_>, machine: usize, since: Millis) -> Option<&Text> {
        let machine = &act.record.machines[machine];
        let is_let_go = [names::SKIP, RELEASE].into_iter().any(|it| machine.was_asked(it, act.plan, self.since));
        let (_, counts) = self.before.as_ref().filter(|_| machine.deleted.is_none() && !is_let_go)?;
        let is_short = |(workload, before): &&(WorkloadRef, u32)| {
            act.record.workloads[workload].since(since).all(|(ready, desired)| ready < before.min(desired))
        };
        counts.iter().find(is_short).map(|(workload, _)| &workload.name)
    }
}

fn workloads_on(act: &Act<'_>) -> BTreeSet<WorkloadRef> {
    let pods = act.world.pods_on(act.node);
    // An eviction shows before the pod's deletion does.
    let staying =
        pods.iter().filter(|pod| pod.deleted_at.is_none_or(|at| act.world.now - act.world.millis_at(at) < 1_000));
    let owners = Vec::from_iter(staying.filter_map(|pod| pod.owner.as_ref()));
    act.record.workloads.keys().filter(|it| owners.iter().any(|owner| owner.name == it.name)).cloned().collect()
}
