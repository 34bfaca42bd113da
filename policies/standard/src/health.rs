//! The parts `health` and `workloads`: a node is done only when it has recovered, and a version that kills nodes stops.

use std::collections::BTreeSet;

use usher_policy_common::recovery::{Doubt, RENEWED_WITHIN, alive_after, condition_since, workloads_since};
use usher_sdk::prelude::*;

const RELEASE: &str = "usher.upgrade.cattle.io/release";
/// A node that stops being Ready within this long of being done is blamed on the rollout.
const BLAMED_FOR: Duration = Duration::from_minutes(15);
/// As many as fit in a note.
const MOST_NOTED: usize = 28;

#[derive(Default)]
pub struct Health {
    casualties: Memo<Plan, Vec<Node>>,
    /// The slots that have got as far as `upgrade`.
    further: Memo<Plan, Vec<Slot>>,
}

impl Health {
    /// `counts_slots` is false where another policy has taken `concurrency` over.
    pub fn admit(&self, plan: Plan, counts_slots: bool) -> Verdict {
        self.leaves_room(plan, &[], || if counts_slots { plan.slots().len() } else { 0 })
    }

    pub fn proceed(&self, slot: Slot, counts_slots: bool) -> Verdict {
        let plan = slot.plan();
        // Other failed nodes must not block a retry.
        if !counts_slots || slot.attempt() > 1 {
            return self.leaves_room(plan, &[], || 0);
        }
        let further = || {
            self.further.get(plan, || {
                let has_gone_further =
                    |other: &Slot| matches!(other.phase(), Phase::Upgrading | Phase::Settling | Phase::Failed);
                plan.slots().into_iter().filter(has_gone_further).collect()
            })
        };
        let others = |slots: &[Slot]| slots.iter().filter(|other| **other != slot).count();
        let fits_among = |slots: &[Slot]| others(slots) < plan.concurrency() as usize;
        // Hundreds of slots may ask in one pass. While all fit, their phases matter only if a node is down.
        if fits_among(&plan.slots()) || fits_among(&further()) {
            return self.leaves_room(plan, &[], || others(&further()));
        }
        let further = further();
        // A released node that goes down before it is labelled settles again, after its place was given to this slot.
        let settling = further.iter().filter(|other| other.phase() == Phase::Settling).map(|other| other.node());
        let down: Vec<_> = settling.filter(|node| !node.is_ready()).collect();
        self.leaves_room(plan, &down, || others(&further) - down.len())
    }

    /// After a firing those nodes would be pending, and no longer count. The Plan could then kill one more each night.
    pub fn none_is_down(&self, plan: Plan) -> Verdict {
        let down = self.casualties.get(plan, || casualties(plan));
        let Some(first) = down.first() else { return Ok(()) };
        let are = if down.len() == 1 { "is" } else { "are" };
        let wait = Wait::new(format!("{} {are} not Ready after the last run", words::list(&down[..])));
        Err(wait.awaits_nodes(down.iter().copied()).awaits_person(remedy(plan, *first)))
    }

    fn leaves_room(&self, plan: Plan, also_down: &[Node], slots: impl FnOnce() -> usize) -> Verdict {
        let down = [&self.casualties.get(plan, || casualties(plan))[..], also_down].concat();
        let Some(first) = down.first() else { return Ok(()) };
        let concurrency = plan.concurrency().max(1);
        if down.len() + slots() < concurrency as usize {
            return Ok(());
        }
        let (names, verbs) = (words::list(&down), if down.len() == 1 { ["is", "counts"] } else { ["are", "count"] });
        let [are, count] = verbs;
        let wait = Wait::new(format!(
            "{names} {are} not Ready after the upgrade, and {count} against concurrency {concurrency}"
        ));
        Err(wait.awaits_nodes(down.iter().copied()).awaits_person(remedy(plan, *first)))
    }
}

fn remedy(plan: Plan, down: Node) -> String {
    format!("mend or delete {down}, or run `usher skip {plan} {down}`")
}

/// The nodes that went down soon after the Plan had done them, and are not back.
fn casualties(plan: Plan) -> Vec<Node> {
    // A rollout that has yet to begin has done no node, and most Plans that wait are spared the count.
    if plan.last_release().is_none() {
        return Vec::new();
    }
    let suspects = fleet::count().standing(plan, &[Standing::Done]).state(&[State::NotReady]);
    let mut nodes = if suspects.total() == 0 { Vec::new() } else { suspects.nodes() };
    // A dead node's condition changes again, from False to Unknown, and then no longer says when it went down.
    let noted = plan.note().unwrap_or_default();
    nodes.retain(|node| {
        let is_excused = node.mark(plan).is_none_or(|mark| mark.excused);
        !is_excused && (went_down_after_its_run(plan, *node) || noted.contains(&short_name(*node)))
    });
    // Sorted, or two controllers that number the nodes differently would rewrite each other's note for ever.
    let names: BTreeSet<_> = nodes.iter().map(|node| short_name(*node)).collect();
    let note = Vec::from_iter(names.into_iter().take(MOST_NOTED)).join(" ");
    if note != noted {
        plan.set_note(note);
    }
    nodes
}

fn went_down_after_its_run(plan: Plan, node: Node) -> bool {
    let seen = node.condition("Ready").map_or_else(Time::now, |ready| ready.since);
    let went_down = node.condition_changed("Ready").map_or(seen, |changed| changed.min(seen));
    node.mark(plan).is_some_and(|mark| !mark.not_needed && went_down <= mark.at + BLAMED_FOR)
}

/// A node that is down would only block a slot. One that the Plan itself may have broken gets its chance of a repair.
pub fn is_up(plan: Plan, node: Node, is_retry: bool) -> Verdict {
    if is_retry || node.is_ready() || went_down_after_its_run(plan, node) {
        return Ok(());
    }
    Err(Wait::new("it is not Ready, so it is passed over until it is back").awaits_fact("a node that is not Ready"))
}

/// The 32-bit FNV-1a hash of its name.
fn short_name(node: Node) -> String {
    let hash =
        node.name().bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{hash:08x}")
}

/// Whether a person has run `usher release` for it.
pub fn is_released(slot: Slot) -> bool {
    slot.node().annotation(RELEASE).is_some_and(|plans| plans.split(',').any(|name| name.trim() == slot.plan().name()))
}

pub fn node_recovered(slot: Slot, after: Time) -> Verdict {
    let node = slot.node();
    let since = condition_since(node, "Ready", Status::True).map_err(|doubt| wait(slot, doubt))?;
    alive_after(node, after.max(since.unwrap_or(after))).map_err(|doubt| {
        // Every node waits some seconds for its Lease. Until that is overdue, one sentence serves them all.
        let overdue = after + RENEWED_WITHIN;
        overdue.wake();
        if overdue.has_come() { wait(slot, doubt) } else { plain_wait(doubt) }
    })
}

pub fn workloads_recovered(slot: Slot) -> Verdict {
    workloads_since(slot).map(drop).map_err(|doubt| wait(slot, doubt))
}

/// Such a wait is routine, so it gives the way out without asking for a person.
fn wait(slot: Slot, doubt: Doubt) -> Wait {
    let (what, node) = (describe(doubt), slot.node().name());
    Wait::new(format!("{what} (`usher release {} {node}` ends this wait)", slot.plan())).awaits_fact(what)
}

fn plain_wait(doubt: Doubt) -> Wait {
    let what = describe(doubt);
    Wait::new(what.clone()).awaits_fact(what)
}

fn describe(doubt: Doubt) -> String {
    match doubt {
        Doubt::Unhealthy(what) => what,
        Doubt::Unknown(wait) => wait.reason().into(),
    }
}
