//! usher lifts only the cordons that it made or adopted, and keeps that of a failed node.

use std::collections::HashSet;

use usher::facts::Text;
use usher::simulate::world::{Actor, Happening, World};

use super::{Checker, Verdict, ensure};

const CLAIMS: &str = "usher.upgrade.cattle.io/cordon";

pub struct Cordons {
    /// The UIDs of the nodes that usher has cordoned, or SUC.
    pub ushers: HashSet<Text>,
    /// Those that a person cordoned again while a claim on the cordon before was still there to mislead.
    ambiguous: HashSet<Text>,
    inherited: Option<Text>,
    /// The Plans that have been deleted at some time, which lifts their cordons.
    deleted: HashSet<Text>,
    pub first_node: Text,
}

impl Cordons {
    pub fn new(world: &World) -> Self {
        let inherited = world.jobs.values().find(|job| job.facts.cordons);
        let inherited = inherited.map(|job| world.nodes[&job.facts.node].object.uid.clone());
        let first_node = world.nodes.values().next().map(|node| node.object.uid.clone()).unwrap_or_default();
        Self {
            ushers: HashSet::new(),
            ambiguous: inherited.iter().cloned().collect(),
            inherited,
            deleted: HashSet::new(),
            first_node,
        }
    }
}

impl Checker {
    pub(super) fn check_cordons(&mut self, world: &World, happening: &Happening) -> Verdict {
        if let Happening::PlanDeleted(name) = happening {
            self.cordons.deleted.insert(name.clone());
        }
        let Happening::Node { by, before, after } = happening else { return Ok(()) };
        let (cordons, uid, name) = (&mut self.cordons, &after.uid, &after.name);
        match (by, before.unschedulable, after.unschedulable) {
            (Actor::Usher(_), _, true) if after.annotations.get(CLAIMS).is_some() => {
                // SUC's Job cordons whichever node has that name.
                let inherits = world.jobs.values().any(|job| job.facts.cordons && job.facts.node == *name);
                let may_claim = (inherits && cordons.inherited.as_ref() != Some(uid))
                    || !before.unschedulable
                    || cordons.ushers.contains(uid)
                    || cordons.ambiguous.contains(uid);
                ensure!(may_claim, "only its own cordons", "usher claimed a person's cordon of {name}");
                cordons.ushers.insert(uid.clone());
            }
            (Actor::Usher(_), true, false) => {
                let is_its_own = cordons.ushers.remove(uid) | cordons.ambiguous.remove(uid);
                ensure!(is_its_own, "only its own cordons", "usher lifted a person's cordon of {name}");
                for slot in
                    self.ledgers.slots().iter().filter(|slot| slot.phase == "failed" && !self.ledgers.was_forged)
                {
                    let claimed = before.annotations.list(CLAIMS).any(|claim| claim.ends_with(&*slot.id));
                    let is_half_done = slot.failure.as_ref().is_some_and(|it| it.started && it.stage != "release");
                    let was_let_go = !slot.cordon && cordons.deleted.contains(&slot.plan);
                    let is_kept = claimed && is_half_done && !was_let_go && self.limits.of(&slot.plan).cordons;
                    ensure!(
                        !is_kept,
                        "a failed node stays cordoned",
                        "{name} was uncordoned with {} failed",
                        slot.plan
                    );
                }
            }
            (Actor::Person, true, false) => {
                cordons.ushers.remove(uid);
                cordons.ambiguous.remove(uid);
            }
            (Actor::Person, false, true)
                if after.annotations.get(CLAIMS).is_some() || cordons.inherited.as_ref() == Some(uid) =>
            {
                cordons.ambiguous.insert(uid.clone());
            }
            _ => {}
        }
        Ok(())
    }
}
