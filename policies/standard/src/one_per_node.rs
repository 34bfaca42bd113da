//! The part `one-per-node`: no two Plans work on a node at once.

use std::cell::OnceCell;

use usher_policy_common::down::only_reserves;
use usher_policy_common::recovery::is_short;
use usher_sdk::prelude::*;

use crate::waiver::how_to_waive;

/// A `prepare` that no deadline will end is taken, after this long, to be waiting for another Plan.
const LONG_PREPARE: Duration = Duration::from_minutes(10);
/// By then a reboot that a script has scheduled shows in the node's Ready condition.
const REBOOT_SHOWS: Duration = Duration::from_minutes(2);

#[derive(Default)]
pub struct OnePerNode {
    pods: LoosePods,
}

/// The pods that outlast their slot, or their Job's failure.
#[derive(Default)]
pub struct LoosePods {
    /// Pods do not change within a pass.
    all: OnceCell<Vec<(Node, String)>>,
}

impl LoosePods {
    /// The names of their Plans.
    pub fn on(&self, node: Node) -> impl Iterator<Item = &str> {
        let has_slot = move |name: &str| {
            let mut slots = node.slots().into_iter();
            slots.any(|slot| matches!(slot.phase(), Phase::Preparing | Phase::Upgrading) && slot.plan().name() == name)
        };
        let pods = self.all.get_or_init(fleet::job_pods).iter();
        pods.filter(move |(on, name)| *on == node && !has_slot(name)).map(|(_, name)| name.as_str())
    }
}

impl OnePerNode {
    pub fn admit(&self, plan: Plan, node: Node) -> Verdict {
        let is_retry = plan.retrying().is_some();
        self.judge(plan, node, |other| !(is_retry && awaits_uncordon(other)))
    }

    /// Of two slots that have only reserved a node, the first to ask goes on.
    pub fn proceed(&self, slot: Slot) -> Verdict {
        let is_retry = slot.attempt() > 1;
        self.judge(slot.plan(), slot.node(), |other| !(only_reserves(other) || (is_retry && awaits_uncordon(other))))
    }

    fn judge(&self, plan: Plan, node: Node, counts: impl Fn(Slot) -> bool) -> Verdict {
        let others: Vec<Slot> = node.slots().into_iter().filter(|slot| slot.plan() != plan).collect();
        let way_out = || format!("to share nodes, {}", how_to_waive(plan, "one-per-node"));
        if let Some(other) = others.iter().find(|slot| counts(**slot) && works(**slot) && !makes_way(**slot, plan)) {
            return Err(Wait::new(format!("{} has the node ({})", other.plan(), way_out())).awaits_node(node));
        }
        match self.pods.on(node).find(|name| *name != plan.name()) {
            Some(name) => Err(Wait::new(format!("a pod of {name} has yet to end ({})", way_out())).awaits_node(node)),
            None => Ok(()),
        }
    }
}

/// A failed slot's cordon can keep away the pods that another Plan's slot waits for. Only its retry lifts that.
fn awaits_uncordon(slot: Slot) -> bool {
    let node = slot.node();
    if slot.phase() != Phase::Settling || node.cordon() != Cordon::ByUsher || !node.is_ready() {
        return false;
    }
    if !slot.workloads().is_ok_and(|workloads| workloads.iter().any(is_short)) {
        return false;
    }
    let due = slot.since() + REBOOT_SHOWS;
    due.wake();
    due.has_come()
}

fn works(slot: Slot) -> bool {
    match slot.phase() {
        Phase::Failed => false,
        Phase::Settling => slot.note().is_none() || !slot.held_by().is_empty(),
        _ => true,
    }
}

/// Whether the slot is in a `prepare` that waits for the Plan, and so must not keep that Plan waiting in turn.
pub fn makes_way(slot: Slot, for_plan: Plan) -> bool {
    let plan = slot.plan();
    if plan == for_plan || slot.phase() != Phase::Preparing {
        return false;
    }
    let name = for_plan.name();
    if mentions(plan, &name) || plan.prerequisite() == Some(name) {
        return true;
    }
    if plan.job_deadline().is_some() {
        return false;
    }
    let overdue = slot.since() + LONG_PREPARE;
    overdue.wake();
    overdue.has_come()
}

/// Whether the command or the arguments of the Plan's `prepare` have the name as a word.
fn mentions(plan: Plan, name: &str) -> bool {
    let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    let mut texts =
        ["prepare.command", "prepare.args"].into_iter().filter_map(|path| plan.spec::<Vec<String>>(path)).flatten();
    texts.any(|text| text.split(|c| !in_name(c)).any(|word| word == name))
}
